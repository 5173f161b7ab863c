//! Automatic maintenance. It sleeps until a table that changed has been quiet for long enough.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::survey::{self, Survey};
use super::{ENOUGH_SMALL_FRAGMENTS, Maintenance, run};
use crate::core::auth::Grant;
use crate::core::catalog::{self, Kind, Location, Paging, Table};
use crate::formats::lance as manifest;
use crate::maintenance::Outcome;
use crate::util::clock;
use crate::util::task::blocking;

/// Does nothing before `first_look`.
pub(super) async fn for_ever(maintenance: Arc<Maintenance>, first_look: Instant) {
    clock::sleep_until(first_look).await;
    let this = Arc::clone(&maintenance);
    if let Err(error) = blocking(move || list_every_table(&this)).await {
        tracing::warn!("cannot list the tables to maintain: {error}");
    }
    loop {
        let due = maintenance.pending.next().await;
        let (this, location) = (Arc::clone(&maintenance), due.location.clone());
        match blocking(move || in_need(&this, &location)).await {
            Ok(Some(table)) => {
                if run::automatic(&maintenance, table).await.has(Outcome::Postponed) {
                    maintenance.pending.back_off(&due.location, due.lost_races.saturating_add(1));
                }
            }
            Ok(None) => {}
            Err(error) => tracing::warn!("cannot maintain {}: {error}", due.location),
        }
    }
}

/// Any of them may have changed while the server was off, or just before it stopped.
fn list_every_table(maintenance: &Maintenance) -> catalog::Result<()> {
    let (catalog, all) = (&maintenance.tables.catalog, Grant::unrestricted());
    for table in catalog.all_tables(&all, Kind::LanceTable, None, false, Paging::ALL)?.items {
        maintenance.pending.revisit(&table.location, Duration::ZERO);
    }
    Ok(())
}

/// The table at `location`, if it is worth waking the engine for.
fn in_need(maintenance: &Maintenance, location: &Location) -> catalog::Result<Option<Table>> {
    let Some(table) = survey::table_at(&maintenance.tables, location)? else {
        return Ok(None);
    };
    let survey = match Survey::of(&maintenance.tables.store, location) {
        Ok(survey) => survey,
        Err(manifest::Error::NoVersions) => return Ok(None),
        // The run puts the reason in the history.
        Err(_) => return Ok(Some(table)),
    };
    revisit_for_cleanup(maintenance, location, &survey);
    let is_needy = survey.small_fragments >= ENOUGH_SMALL_FRAGMENTS
        || survey.figures.unindexed_rows > 0
        || maintenance
            .policy
            .retain
            .is_some_and(|it| !survey.versions.expired(it, clock::now_millis()).is_empty());
    Ok(is_needy.then_some(table))
}

/// Versions expire without any write to say so.
pub(super) fn revisit_for_cleanup(maintenance: &Maintenance, location: &Location, survey: &Survey) {
    if let Some(retain) = maintenance.policy.retain
        && let Some(wait) = survey.versions.next_expiry(retain)
    {
        // Not once for each version of a table that was written often.
        maintenance.pending.revisit(location, wait.max(retain / 24));
    }
}
