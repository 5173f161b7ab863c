//! Updates, deletes and merges of one table take turns. Side by side, all but one would lose the
//! race to commit, and do their work again.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use lance::Dataset;
use parking_lot::Mutex;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};

use super::Result;
use crate::engine::Operation;

/// By the URI of a table or a branch.
static QUEUES: Mutex<BTreeMap<String, Weak<Queue<()>>>> = Mutex::new(BTreeMap::new());

/// Waits for the turn, and moves `dataset` on to what those before have committed.
pub(super) async fn take(dataset: &mut Dataset) -> Result<OwnedMutexGuard<()>> {
    let queue = {
        let mut queues = QUEUES.lock();
        queues.get(dataset.uri()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, it| it.strong_count() > 0);
            queues.insert(dataset.uri().to_owned(), Arc::downgrade(&queue));
            queue
        })
    };
    // Whoever has the turn may be waiting for memory.
    Operation::current()?.release();
    let turn = queue.lock_owned().await;
    dataset.checkout_latest().await?;
    Ok(turn)
}
