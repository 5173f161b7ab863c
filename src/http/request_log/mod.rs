//! The record of requests: a line in the log, the most recent ones in memory, and totals.

mod entry;
mod kept;
mod under_way;

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::StatusCode;
use parking_lot::Mutex;

use crate::address::site::Port;
pub use entry::{Entry, Stage};
use kept::Kept;
pub use kept::{ANSWERED_KEPT, REFUSED_KEPT, SLOWEST_KEPT};
use under_way::UnderWay;

/// The upper bounds of the histogram of durations.
pub const DURATION_BOUNDS: [Duration; 9] = [
    Duration::from_micros(250),
    Duration::from_millis(1),
    Duration::from_millis(5),
    Duration::from_millis(25),
    Duration::from_millis(100),
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(5),
    Duration::from_secs(30),
];

/// What one API has answered since the start.
#[derive(Clone, Default)]
pub struct Totals {
    pub by_operation: Vec<(&'static str, Vec<(StatusCode, u64)>)>,
    /// Each request is counted under the first bound that it does not exceed, or in the last place.
    pub by_duration: [u64; DURATION_BOUNDS.len() + 1],
    pub duration: Duration,
}

#[derive(Default)]
pub struct RequestLog {
    kept: Arc<Mutex<Kept>>,
    totals: Mutex<Vec<(&'static str, Totals)>>,
}

impl RequestLog {
    /// Call once the headers are ready. A long reply tells the list when it has ended.
    pub(crate) fn record(&self, entry: Entry, response: &mut Response) {
        let is_refusal = entry.is_refusal;
        if is_refusal {
            tracing::warn!("{}", entry.line());
        } else {
            tracing::debug!("{}", entry.line());
        }
        self.count(&entry);
        let is_admins = entry.api == Port::Admin.name();
        if !is_admins && under_way::takes_time(&entry, response) {
            UnderWay::begin(&self.kept, entry, Stage::Sending).follow(response);
        // Looking at the list must not fill it.
        } else if is_refusal || !is_admins || !entry.method.is_safe() {
            let displaced = self.kept.lock().add(entry);
            // Its strings are freed outside the lock.
            drop(displaced);
        }
    }

    /// Lists a request that a fault rule keeps waiting.
    pub(crate) fn hold(&self, entry: &Entry) -> UnderWay {
        UnderWay::begin(&self.kept, entry.clone(), Stage::Held)
    }

    fn count(&self, entry: &Entry) {
        let bound = DURATION_BOUNDS.partition_point(|bound| *bound < entry.duration);
        let mut all = self.totals.lock();
        let totals = slot(&mut all, entry.api);
        *slot(slot(&mut totals.by_operation, entry.operation), entry.status) += 1;
        totals.by_duration[bound] += 1;
        totals.duration += entry.duration;
    }

    /// Newest first, with those that are under way.
    pub fn recent(&self) -> Vec<Entry> {
        let mut all = self.kept.lock().all();
        all.sort_by_key(|entry| std::cmp::Reverse(entry.started_nanos));
        all
    }

    /// By the API's name.
    pub fn totals(&self) -> Vec<(&'static str, Totals)> {
        self.totals.lock().clone()
    }
}

/// With a handful of keys, a scan costs less than a hash.
fn slot<K: PartialEq, V: Default>(pairs: &mut Vec<(K, V)>, key: K) -> &mut V {
    let at = pairs.iter().position(|(it, _)| *it == key).unwrap_or_else(|| {
        pairs.push((key, V::default()));
        pairs.len() - 1
    });
    &mut pairs[at].1
}
