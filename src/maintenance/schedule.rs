//! Automatic maintenance. It sleeps until a table that changed has been quiet for long enough.

use std::sync::Arc;
use std::time::Duration;

use super::Maintenance;
use crate::jobs::{Outcome, Task};
use mini_catalog::{self as catalog, Catalog, Location};
use mini_store::Store;
use mini_util::clock;
use mini_util::task::blocking;

const HELD_TABLES_WAIT: Duration = Duration::from_secs(10);

pub(super) fn start(maintenance: &Arc<Maintenance>, store: &Store, catalog: &Catalog) {
    let Some(quiet) = maintenance.settings.quiet else { return };
    let pending = Arc::clone(&maintenance.runner.pending);
    catalog.observe_registrations(move |location| pending.committed(location));
    let (pending, maintainers) =
        (Arc::clone(&maintenance.runner.pending), maintenance.maintainers.clone());
    // Not a run's own: a job that commits and still leaves a need must not run again and again.
    store.observe_clients(move |bucket, key| {
        match maintainers.iter().find_map(|it| it.committed_table(bucket, key)) {
            Some(location) => pending.committed(&location),
            None => pending.written(bucket, key),
        }
    });
    // Nothing can come due sooner, and a short-lived server is spared the look at every table.
    let (first_look, this, catalog) =
        (clock::sleep(quiet), Arc::clone(maintenance), catalog.clone());
    let store = store.clone();
    maintenance.spawn(async move {
        first_look.await;
        let for_listing = Arc::clone(&this);
        blocking(move || list_every_table(&for_listing, &catalog, Duration::ZERO)).await;
        for_ever(this, store).await;
    });
}

impl Maintenance {
    /// Keeps every run from a table for `time`, or until the `token` is released. Waits for one
    /// that is under way.
    pub async fn hold(&self, location: &Location, token: String, time: Duration) {
        self.runner.turns.hold(location, token, time).await;
    }

    pub fn release(&self, token: &str) {
        self.runner.turns.release(token);
    }
}

async fn for_ever(maintenance: Arc<Maintenance>, store: Store) {
    loop {
        let due = maintenance.runner.pending.next().await;
        if store.buckets().folder(&due.location.bucket).is_some() {
            continue;
        }
        // To wait for it would keep the other tables waiting too.
        if maintenance.runner.turns.held_until(&due.location).is_some() {
            maintenance.runner.pending.revisit(&due.location, HELD_TABLES_WAIT);
            continue;
        }
        let (this, location) = (Arc::clone(&maintenance), due.location.clone());
        match blocking(move || needed(&this, &location)).await {
            Ok(Some(task)) => {
                if maintenance.runner.perform(task, true).await.has(Outcome::Postponed) {
                    maintenance
                        .runner
                        .pending
                        .back_off(&due.location, due.lost_races.saturating_add(1));
                }
            }
            Ok(None) => {}
            Err(error) => tracing::warn!("cannot maintain {}: {error}", due.location),
        }
    }
}

/// Any of them may have changed while the server was off, or just before it stopped.
pub(super) fn list_every_table(maintenance: &Maintenance, catalog: &Catalog, wait: Duration) {
    for maintainer in
        maintenance.maintainers.iter().filter(|it| maintenance.settings.looks_at(it.kind()))
    {
        match catalog.tables().list_local(maintainer.kind(), false) {
            Ok(all) => {
                all.iter().for_each(|it| maintenance.runner.pending.revisit(&it.location, wait))
            }
            Err(error) => tracing::warn!("cannot list the tables to maintain: {error}"),
        }
    }
}

fn needed(maintenance: &Maintenance, location: &Location) -> catalog::Result<Option<Task>> {
    for maintainer in
        maintenance.maintainers.iter().filter(|it| maintenance.settings.looks_at(it.kind()))
    {
        let look = Arc::clone(maintainer).look(location)?;
        look.again_after
            .into_iter()
            .for_each(|wait| maintenance.runner.pending.revisit(location, wait));
        if look.needed.is_some() {
            return Ok(look.needed);
        }
    }
    Ok(None)
}
