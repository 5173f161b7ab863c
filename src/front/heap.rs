//! Makes memory that a large request has freed leave the process.
//!
//! glibc keeps what a thread frees for that thread's arena, up to 64 MiB at its end and any amount
//! inside. Requests that take turns on different threads would then add up as if they ran at once.

use std::sync::Once;

use tokio::runtime::Handle;

/// Above the buffers of streamed bodies, which are used again at once and so best kept.
const LARGE_BYTES: usize = 2 << 20;

/// Call before taking `bytes`. A server that never sees a large request keeps malloc's defaults.
pub(super) fn prepare_for(bytes: usize) {
    static TUNED: Once = Once::new();
    if bytes >= LARGE_BYTES {
        TUNED.call_once(malloc::keep_little);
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

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "malloc's settings have no safe interface")]
mod malloc {
    pub(super) fn keep_little() {
        for threshold in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
            // SAFETY: it takes no pointer, and sets a number that malloc itself changes as it runs.
            unsafe { libc::mallopt(threshold, super::LARGE_BYTES as libc::c_int) };
        }
    }

    pub(super) fn trim() {
        // SAFETY: it takes no pointer, and locks each arena in turn.
        unsafe { libc::malloc_trim(0) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod malloc {
    pub(super) fn keep_little() {}

    pub(super) fn trim() {}
}
