//! Makes memory that a large request has freed leave the process.

use tokio::runtime::Handle;

use crate::util::malloc;

/// Above the buffers of streamed bodies, which are used again at once and so best kept.
const LARGE_BYTES: usize = 2 << 20;

/// Call before taking `bytes`.
pub(super) fn prepare_for(bytes: usize) {
    if bytes >= LARGE_BYTES {
        malloc::keep_little();
    }
}

/// Drops `claim` once the `bytes` that it stood for, which are free by now, have left the process.
pub(super) fn give_back(bytes: usize, claim: impl Send + 'static) {
    if bytes >= LARGE_BYTES
        && let Ok(runtime) = Handle::try_current()
    {
        runtime.spawn_blocking(move || {
            malloc::trim();
            drop(claim);
        });
    }
}
