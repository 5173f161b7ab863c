//! The bridge from async handlers to the synchronous core.

use std::future::{Future, pending};
use std::panic::resume_unwind;

/// Starts `work` on a blocking thread at once. It runs to its end even if the returned future is
/// dropped, so a client that disconnects cannot cut a commit short.
pub(crate) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> + Send {
    let running = tokio::task::spawn_blocking(work);
    async move {
        match running.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(value) => value,
            Err(Ok(panic)) => resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this task too.
            Err(Err(_)) => pending().await,
        }
    }
}
