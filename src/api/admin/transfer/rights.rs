//! A table's policy holds for an admin's imports and exports too.

use crate::error::Result;
use crate::visit::Visit;
use mini_catalog::{Subject, TableId};

pub(super) fn require(visit: &Visit, actions: &[&str], id: &TableId) -> Result<()> {
    let (policies, table) = (visit.services.catalog.policies(), Subject::Table(id.clone()));
    Ok(policies.decide(visit.grant.clone(), actions, &table).map(drop)?)
}
