//! The tables in remote mounts that a clone reads its older rows from.
//!
//! Whoever can write a table can name any place in its manifest. So a clone gives no right to
//! them: each caller reads there with their own.

use mini_catalog::Location;
use mini_formats::lance::mounted_bases;
use mini_store::Store;
use mini_util::task::Work;

/// Reads nothing on a server without a remote mount.
pub fn of(store: &Store, table: &Location) -> Work<Vec<Location>> {
    if store.buckets().remotes().next().is_none() || store.buckets().remote(&table.bucket).is_some()
    {
        return Work::Done(Vec::new());
    }
    let (store, table) = (store.clone(), table.clone());
    Work::slow(move || mounted_bases(&store, &table))
}

/// Stands before the engine reads `table` for `grant`, and lets it into the table's lenders.
#[cfg(feature = "engine")]
pub fn admit(
    services: &std::sync::Arc<crate::Services>,
    grant: &mini_auth::Grant,
    table: &Location,
) -> Work<mini_catalog::Result<()>> {
    use mini_auth::{Action, Need};
    use mini_catalog::{Kind, Subject};

    let lenders @ Work::Slow(_) = of(&services.store, table) else { return Work::Done(Ok(())) };
    let (services, grant, table) = (services.clone(), grant.afresh(), table.clone());
    lenders.map(move |lenders| {
        let (catalog, policies) = (&services.catalog, services.catalog.policies());
        for lender in &lenders {
            let mut grant = grant.clone();
            if policies.has_table_policies(&grant, &lender.bucket)
                && let Some(found) = catalog.tables().at(Kind::LanceTable, lender)?
            {
                grant =
                    policies.decide(grant, crate::policy::READING, &Subject::Table(found.id))?;
            }
            grant.authorize(Need::all_under(Action::Read), &lender.bucket, &lender.dir())?;
        }
        services.engine.lend(table, lenders);
        Ok(())
    })
}
