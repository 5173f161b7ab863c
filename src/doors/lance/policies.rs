//! The catalog's operations, by the names that an S3 Tables policy has for them.

use crate::core::auth::{Action, Facts, Grant};
use crate::core::catalog::{Catalog, Result, Subject};
use crate::doors::rulings::{CREATING, READING, WRITING};
use crate::front::Operation;

/// The grant for this one request.
pub(super) fn ruled(
    catalog: &Catalog,
    operation: &Operation,
    grant: Grant,
    facts: impl FnOnce() -> Facts,
) -> Result<Grant> {
    if !operation.entry().first().is_some_and(|bucket| catalog.has_table_policies(bucket)) {
        return Ok(grant);
    }
    let (actions, is_table): (&[&str], _) = match operation.name {
        Operation::UNKNOWN => (&[], false),
        "CreateNamespace" => (&["CreateNamespace"], false),
        "ListNamespaces" => (&["ListNamespaces"], false),
        "DescribeNamespace" | "NamespaceExists" => (&["GetNamespace"], false),
        "DropNamespace" => (&["DeleteNamespace"], false),
        "ListTables" | "ListAllTables" => (&["ListTables"], false),
        "DeclareTable" | "CreateTable" | "RegisterTable" => (CREATING, true),
        "TableExists" => (&["GetTable"], true),
        "RenameTable" => (&["RenameTable"], true),
        "DropTable" | "DeregisterTable" => (&["DeleteTable"], true),
        _ if operation.action() == Action::Write => (WRITING, true),
        _ => (READING, true),
    };
    match Subject::of(operation.entry(), is_table) {
        Some(subject) => catalog.ruled(grant, facts(), actions, &subject),
        None => Ok(grant),
    }
}
