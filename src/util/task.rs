//! The bridge from async handlers to the synchronous core.

use std::collections::BTreeMap;
use std::future::{Future, pending};
use std::panic::resume_unwind;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::task::{JoinError, JoinHandle};

use crate::util::clock;

/// Starts `work` on a blocking thread at once. It runs to its end even if the returned future is
/// dropped, so a client that disconnects cannot cut a commit short.
pub(crate) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> + Send {
    outcome_of(tokio::task::spawn_blocking(work))
}

/// Like [`blocking`], for work that must first wait without holding a thread.
#[cfg(feature = "iceberg")]
pub(crate) fn detached<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> + Send {
    outcome_of(tokio::spawn(work))
}

async fn outcome_of<T>(running: JoinHandle<T>) -> T {
    match running.await.map_err(JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => pending().await,
    }
}

/// Polls `work` on blocking threads, for a library that computes at length inside a future. No
/// thread is held while it waits, as it may be waiting for one.
pub(crate) async fn off_workers<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    struct Woken(Notify);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.notify_one();
        }
    }
    let (mut work, woken) = (Box::pin(work), Arc::new(Woken(Notify::new())));
    loop {
        let waker = Waker::from(Arc::clone(&woken));
        let poll = move || (work.as_mut().poll(&mut Context::from_waker(&waker)), work);
        match blocking(poll).await {
            (Poll::Ready(value), _) => return value,
            (Poll::Pending, unfinished) => work = unfinished,
        }
        woken.0.notified().await;
    }
}

/// `None` if `work` takes longer than `limit` by the [`clock`], which is read only if it must wait.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        value = work => Some(value),
        () = async { clock::sleep(limit).await } => None,
    }
}

/// A line for each key that someone is waiting for. Waiters hold no thread, and are served in order.
pub(crate) struct Lines<K>(parking_lot::Mutex<BTreeMap<K, Weak<Mutex<()>>>>);

impl<K: Ord> Lines<K> {
    pub(crate) const fn new() -> Self {
        Self(parking_lot::Mutex::new(BTreeMap::new()))
    }

    pub(crate) fn of(&self, key: K) -> Arc<Mutex<()>> {
        let mut lines = self.0.lock();
        lines.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::default();
            lines.retain(|_, line| line.strong_count() > 0);
            lines.insert(key, Arc::downgrade(&line));
            line
        })
    }
}
