//! The catalog's operations, by the names that an S3 Tables policy has for them.

use http::request::Parts;

use mini_api_common::Context;
use mini_api_common::policy::{CREATING, READING, WRITING};
use mini_auth::Action;
use mini_catalog::Result;
use mini_http::Operation;

/// The request, under the policies that speak of its operation.
pub(super) fn apply(context: Context, parts: &Parts) -> Result<Context> {
    let Context { operation, grant, .. } = &context;
    let bucket = operation.entry().first();
    let has_policies =
        bucket.is_none_or(|it| context.catalog().policies().has_table_policies(grant, it));
    // A change may meet a policy that is put while it runs.
    // A clone may meet that of the remote mount which it reads through.
    let has_mounts = context.services.store.buckets().remotes().next().is_some();
    if !has_policies && !has_mounts && operation.action() != Action::Write {
        return Ok(context);
    }
    let is_bucket = operation.entry().len() == 1;
    let (actions, is_table): (&[&str], _) = match operation.name {
        Operation::UNKNOWN | "GetServerInfo" => (&[], false),
        "CreateNamespace" if is_bucket => (&["CreateTableBucket"], false),
        "DropNamespace" if is_bucket => (&["DeleteTableBucket"], false),
        "CreateNamespace" => (&["CreateNamespace"], false),
        "ListNamespaces" => (&["ListNamespaces"], false),
        "DescribeNamespace" | "NamespaceExists" => (&["GetNamespace"], false),
        "DropNamespace" => (&["DeleteNamespace"], false),
        "ListTables" | "ListAllTables" => (&["ListTables"], false),
        "DeclareTable" | "CreateTable" | "RegisterTable" | "CloneTable" => (CREATING, true),
        "TableExists" => (&["GetTable"], true),
        "RenameTable" => (&["RenameTable"], true),
        "DropTable" | "DeregisterTable" => (&["DeleteTable"], true),
        _ if operation.action() == Action::Write => (WRITING, true),
        _ => (READING, true),
    };
    context.with_facts(parts).decide_route(actions, is_table)
}
