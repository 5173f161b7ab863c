//! A runtime for Lance's work, so that it cannot stall the doors. It starts at its first use.

use std::cell::Cell;
use std::io;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinError, JoinHandle};

/// Planning a query recurses deeply. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 64 << 20;

thread_local! {
    static IS_BACKGROUND: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Priority {
    Normal,
    /// One thread that, on Linux, yields the processor to everything else.
    Background,
}

pub(super) struct Threads {
    priority: Priority,
    runtime: Mutex<Option<Runtime>>,
}

impl Threads {
    pub(super) fn new(priority: Priority) -> Self {
        Self { priority, runtime: Mutex::default() }
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let mut slot = self.runtime.lock();
        let runtime = slot.take().map_or_else(|| self.build(), Ok)?;
        Ok(slot.insert(runtime).spawn(Box::pin(work)))
    }

    fn build(&self) -> io::Result<Runtime> {
        let mut builder = Builder::new_multi_thread();
        builder.thread_name("engine").thread_stack_size(STACK_BYTES).enable_all();
        if self.priority == Priority::Background {
            builder.thread_name("maintenance").worker_threads(1).on_thread_start(enter_background);
        }
        builder.build()
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // The usual drop waits, which is not allowed inside another runtime.
        if let Some(runtime) = self.runtime.get_mut().take() {
            runtime.shutdown_background();
        }
    }
}

/// Whether the caller is one of the threads of a [`Priority::Background`] runtime.
pub(super) fn is_background() -> bool {
    IS_BACKGROUND.get()
}

fn enter_background() {
    IS_BACKGROUND.set(true);
    // Elsewhere the call would slow the whole process, not one thread.
    if cfg!(target_os = "linux") {
        let _ = rustix::process::setpriority_process(None, 5);
    }
}

/// A task's result, with a panic as an error.
pub(super) async fn outcome<T>(
    task: impl Future<Output = Result<T, JoinError>>,
) -> lance::Result<T> {
    task.await.map_err(|error| lance::Error::internal(format!("the engine failed: {error}")))
}
