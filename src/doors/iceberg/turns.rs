//! Commits to one table take turns, so that none is prepared on metadata that another then replaces.
//!
//! The catalog's own check is what makes a commit safe. This only saves the losers' work.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::core::catalog::TableId;

type Queue = Arc<tokio::sync::Mutex<()>>;

/// Only tables with a commit under way are here.
static QUEUES: Mutex<BTreeMap<TableId, Queue>> = Mutex::new(BTreeMap::new());

pub(super) struct Turn {
    id: TableId,
    guard: Option<OwnedMutexGuard<()>>,
}

/// Waits for each table in the order of names, so that no two transactions wait for each other.
/// The caller must hold none of the memory budget.
pub(super) async fn take(mut ids: Vec<TableId>) -> Vec<Turn> {
    ids.sort();
    ids.dedup();
    let mut turns = Vec::new();
    for id in ids {
        let queue = Arc::clone(QUEUES.lock().entry(id.clone()).or_default());
        turns.push(Turn { id, guard: Some(queue.lock_owned().await) });
    }
    turns
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.guard = None;
        let mut queues = QUEUES.lock();
        if queues.get(&self.id).is_some_and(|queue| Arc::strong_count(queue) == 1) {
            queues.remove(&self.id);
        }
    }
}
