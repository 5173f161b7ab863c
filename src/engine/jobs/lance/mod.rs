//! Keeps Lance tables compact, indexed and, if asked, short of old versions.

mod address_flag;
mod cleanup;
mod commits;
mod compact;
mod expiry;
mod newer;
mod obstacles;
mod partitions;
mod preview;
mod readable;
mod reindex;
mod sequence;
mod survey;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use compact::Tuning;
use parking_lot::Mutex;
pub use preview::Preview;

use super::run_on;
use crate::caches::is_manifest;
use crate::handle::Tables;
use crate::threads::{Priority, Threads};
use mini_catalog::{self as catalog, Kind, Location, Table};
use mini_formats::lance as manifest;
use mini_formats::transfer::IMPORTED_VERSION;
use mini_maintenance::jobs::{Look, Maintainer, Request, Task};
use mini_store::BucketName;
use mini_util::clock;
use sequence::Sequence;
use survey::{ENOUGH_SMALL_FRAGMENTS, Survey};

/// Which old versions a run removes.
#[derive(Clone)]
pub enum Cleanup {
    None,
    /// Those that had been replaced for this long when the run was asked for.
    Older(Duration),
    Previewed(Arc<Preview>),
}

pub struct LanceMaintainer {
    /// The server's retention.
    retain: Option<Duration>,
    tables: Tables,
    threads: Threads,
    previews: Mutex<VecDeque<Arc<Preview>>>,
}

impl LanceMaintainer {
    pub(crate) fn new(retain: Option<Duration>, tables: Tables) -> Self {
        let threads = Threads::new(Priority::Background);
        Self { retain, tables, threads, previews: Mutex::default() }
    }

    /// `cleanup` takes the place of the request's retention.
    pub fn task(self: Arc<Self>, table: Table, request: Request, cleanup: Cleanup) -> Task {
        self.task_of(table, request, Some(Tuning::default()), cleanup)
    }

    /// Updates the indices and compacts, and removes no version.
    pub fn optimize(self: Arc<Self>, table: Table, request: Request, tuning: Tuning) -> Task {
        self.task_of(table, request, Some(tuning), Cleanup::None)
    }

    /// Only cleans up.
    pub fn vacuum(self: Arc<Self>, table: Table, request: Request, retain: Duration) -> Task {
        self.task_of(table, request, None, Cleanup::Older(retain))
    }

    fn task_of(
        self: Arc<Self>,
        table: Table,
        request: Request,
        rewriting: Option<Tuning>,
        cleanup: Cleanup,
    ) -> Task {
        Task::new(Arc::clone(&self) as _, table, request, move |run| async move {
            let sequence = Sequence::new(Arc::clone(&self), run);
            run_on(&self.threads, sequence.all_jobs(rewriting, cleanup)).await
        })
    }

    /// Versions expire without any write to say so.
    fn next_expiry(&self, survey: &Survey) -> Option<Duration> {
        let retain = self.retain?;
        // Not once for each version of a table that was written often.
        Some(survey.versions.next_expiry(retain)?.max(retain / 24))
    }

    fn is_needed(&self, survey: &Survey) -> bool {
        let has_expired = |retain| !survey.versions.expired(retain, clock::now_millis()).is_empty();
        survey.small_fragments >= ENOUGH_SMALL_FRAGMENTS
            || survey.indices.iter().any(|it| it.unindexed_rows > Some(0))
            || self.retain.is_some_and(has_expired)
    }
}

impl Maintainer for LanceMaintainer {
    fn kind(&self) -> Kind {
        Kind::LanceTable
    }

    fn is_written(&self, table: &Table) -> catalog::Result<bool> {
        self.tables.catalog.locations().has_dataset(&table.location)
    }

    fn absence(&self) -> &'static str {
        "the table is not written yet, or has been dropped or deregistered"
    }

    fn committed_table(&self, bucket: &BucketName, key: &str) -> Option<Location> {
        committed_table(bucket, key)
    }

    /// Starts no thread of the engine's.
    fn look(self: Arc<Self>, location: &Location) -> catalog::Result<Look> {
        let table = match self.tables.catalog.tables().at(Kind::LanceTable, location)? {
            Some(table) if self.is_written(&table)? => table,
            _ => return Ok(Look::default()),
        };
        let imported = table.properties.get(IMPORTED_VERSION).and_then(|it| it.parse().ok());
        let (is_needed, again_after) = match Survey::of(&self.tables.store, location) {
            Ok(survey) if imported >= Some(survey.versions.latest()) => (false, None),
            Ok(survey) => (self.is_needed(&survey), self.next_expiry(&survey)),
            Err(manifest::Error::NoVersions) => (false, None),
            // The run puts the reason in the history.
            Err(_) => (true, None),
        };
        let decided = self.tables.store.history().now();
        let request = Request { retain: None, decided, dry_run: false, by_name: false };
        Ok(Look { needed: is_needed.then(|| self.requested(table, request)), again_after })
    }

    fn requested(self: Arc<Self>, table: Table, request: Request) -> Task {
        let cleanup = request.retain.or(self.retain).map_or(Cleanup::None, Cleanup::Older);
        self.task(table, request, cleanup)
    }
}

fn committed_table(bucket: &BucketName, key: &str) -> Option<Location> {
    let (path, _) = key.rsplit_once("/_versions/").filter(|_| is_manifest(key))?;
    Location::parse(path, bucket).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_tables_manifest_is_a_commit() {
        let dir = |key| super::committed_table(&"vectors".parse().unwrap(), key).map(|it| it.dir());
        assert_eq!(dir("ml/t/_versions/2.manifest").as_deref(), Some("ml/t/"));
        for key in ["ml/t/data/a.lance", "notes.manifest", "_versions/1.manifest"] {
            assert_eq!(dir(key), None);
        }
    }
}
