//! Keeps Lance tables compact, indexed and, if asked, short of old versions.
//!
//! [`schedule`] and [`Maintenance::request`] decide when; [`run`] takes one table through the jobs.

mod cleanup;
mod compact;
mod expiry;
mod history;
mod pending;
mod preview;
mod readable;
mod reindex;
mod run;
mod schedule;
mod survey;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub(super) use history::SCHEMA;
use parking_lot::Mutex;
pub(super) use pending::Pending;
pub(crate) use preview::Preview;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use super::handle::Tables;
use super::threads::{Priority, Threads};
use crate::core::catalog::{self, Location, Table};
use crate::maintenance::{Policy, Progress, Report};
use crate::server::settings::Settings;
use crate::util::{clock, random};
use history::History;

/// A fragment with fewer rows is small, as LanceDB counts.
const SMALL_FRAGMENT_ROWS: u64 = 100_000;
/// So many small fragments are worth compacting unasked.
const ENOUGH_SMALL_FRAGMENTS: usize = 8;
/// Requests whose progress is remembered, and so the most that may be unfinished.
const MAX_REQUESTS: usize = 64;
/// Tables that requests work on at once. The scheduler adds one.
const REQUESTED_AT_ONCE: usize = 2;

#[derive(Debug, thiserror::Error)]
#[error("{MAX_REQUESTS} requests for maintenance are unfinished; wait for one to end")]
pub(crate) struct TooManyRequests;

/// Which old versions a run removes.
#[derive(Clone)]
pub(crate) enum Cleanup {
    None,
    /// Those that had been replaced for this long when the run was asked for.
    Older(Duration),
    Previewed(Arc<Preview>),
}

/// What a run is to do.
#[derive(Clone)]
pub(crate) struct Order {
    pub(crate) cleanup: Cleanup,
    /// From before the tables were looked up. One that took the place of any since is left alone.
    pub(crate) decided_nanos: i64,
    pub(crate) dry_run: bool,
    /// The table was asked for by name, which overrules its own switch.
    pub(crate) by_name: bool,
}

pub(crate) struct Maintenance {
    policy: Policy,
    tables: Tables,
    threads: Threads,
    history: History,
    pending: Arc<Pending>,
    /// The tables that have a run under way, and what it is doing.
    busy: Mutex<HashMap<Location, String>>,
    released: Notify,
    requests: Mutex<VecDeque<Arc<Request>>>,
    request_slots: Semaphore,
    previews: Mutex<VecDeque<Arc<Preview>>>,
    stop: CancellationToken,
}

struct Request {
    id: String,
    tables: Vec<Table>,
    reports: Mutex<Vec<Report>>,
}

impl Request {
    fn is_finished(&self) -> bool {
        self.reports.lock().len() == self.tables.len()
    }
}

impl Maintenance {
    /// `pending` must be told of the store's changes.
    pub(super) fn start(settings: &Settings, tables: Tables, pending: Arc<Pending>) -> Arc<Self> {
        let this = Arc::new(Self {
            policy: settings.maintenance,
            history: History::new(&settings.dir, tables.catalog.clone()),
            tables,
            threads: Threads::new(Priority::Background),
            pending,
            busy: Mutex::default(),
            released: Notify::new(),
            requests: Mutex::default(),
            request_slots: Semaphore::new(REQUESTED_AT_ONCE),
            previews: Mutex::default(),
            stop: CancellationToken::new(),
        });
        if let Some(quiet) = this.policy.quiet {
            // Nothing can come due sooner, and a short-lived server is spared the look at every table.
            let schedule = schedule::for_ever(Arc::clone(&this), clock::instant() + quiet);
            tokio::spawn(this.stop.clone().run_until_cancelled_owned(schedule));
        }
        this
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    /// The cleanup for a retention, or for the server's if none is given.
    pub(crate) fn cleanup(&self, retain: Option<Duration>) -> Cleanup {
        retain.or(self.policy.retain).map_or(Cleanup::None, Cleanup::Older)
    }

    /// Starts on `tables`, one after another, and returns the id for [`Maintenance::progress`].
    pub(crate) fn request(
        self: &Arc<Self>,
        tables: Vec<Table>,
        order: Order,
    ) -> Result<String, TooManyRequests> {
        let request = Arc::new(Request { id: random::hex(8), tables, reports: Mutex::default() });
        let mut requests = self.requests.lock();
        if requests.len() == MAX_REQUESTS {
            let oldest = requests.iter().position(|it| it.is_finished()).ok_or(TooManyRequests)?;
            requests.remove(oldest);
        }
        requests.push_back(Arc::clone(&request));

        let (this, id) = (Arc::clone(self), request.id.clone());
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
            for table in &request.tables {
                let _slot = this.request_slots.acquire().await;
                let report = run::requested(&this, table.clone(), order.clone()).await;
                request.reports.lock().push(report);
            }
        }));
        Ok(id)
    }

    /// Leaves out the first `skip` reports. `None` for a request that is not remembered.
    pub(crate) fn progress(&self, id: &str, skip: usize) -> Option<Progress> {
        let request = self.requests.lock().iter().find(|it| it.id == id).cloned()?;
        let reports = request.reports.lock();
        let current = request.tables.get(reports.len());
        Some(Progress {
            tables: request.tables.len(),
            activity: current.map(|table| {
                let activity = self.busy.lock().get(&table.location).cloned();
                format!("{}: {}", table.id, activity.as_deref().unwrap_or("waiting"))
            }),
            reports: reports.iter().skip(skip).cloned().collect(),
        })
    }

    /// What is being done to a table, if a run is under way or has been asked for.
    pub(crate) fn activity(&self, location: &Location) -> Option<String> {
        let awaits = |request: &Arc<Request>| {
            request.tables[request.reports.lock().len()..].iter().any(|it| it.location == *location)
        };
        let running = self.busy.lock().get(location).cloned();
        running.or_else(|| self.requests.lock().iter().any(awaits).then(|| "waiting".to_owned()))
    }

    /// A table's past runs, the latest first. Blocks.
    pub(crate) fn history(&self, location: &Location) -> catalog::Result<Vec<Report>> {
        self.history.of(location)
    }

    /// Waits until no other run has the table.
    async fn claim(self: &Arc<Self>, location: &Location) -> Claim {
        loop {
            let released = self.released.notified();
            if let Entry::Vacant(free) = self.busy.lock().entry(location.clone()) {
                free.insert("inspecting".to_owned());
                return Claim { maintenance: Arc::clone(self), location: location.clone() };
            }
            released.await;
        }
    }
}

/// The sole right to run jobs on a table.
struct Claim {
    maintenance: Arc<Maintenance>,
    location: Location,
}

impl Claim {
    fn announce(&self, activity: String) {
        self.maintenance.busy.lock().insert(self.location.clone(), activity);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.maintenance.busy.lock().remove(&self.location);
        self.maintenance.released.notify_waiters();
    }
}

/// `1 row`, `2 rows`.
fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}
