//! The log, on standard error.
//!
//! A thread of its own writes it. If nobody reads the other end of the pipe, lines are dropped
//! instead of stalling requests.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const QUEUED_LINES: usize = 8192;
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

enum Message {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

static QUEUE: OnceLock<SyncSender<Message>> = OnceLock::new();

pub(super) fn start(verbose: bool) {
    let (sender, receiver) = sync_channel(QUEUED_LINES);
    QUEUE.get_or_init(|| sender);
    std::thread::spawn(move || {
        for message in receiver {
            match message {
                Message::Line(line) => drop(io::stderr().write_all(&line)),
                Message::Flush(done) => drop(done.send(())),
            }
        }
    });
    // Only our own events: those of libraries quote whole requests, keys included.
    let ours = Targets::new().with_target("mini", if verbose { Level::DEBUG } else { Level::INFO });
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| Queue);
    tracing_subscriber::registry().with(ours).with(lines).init();
}

/// Waits, briefly, until what has been logged is written.
pub(super) fn flush() {
    let (done, written) = sync_channel(1);
    if QUEUE.get().is_some_and(|queue| queue.try_send(Message::Flush(done)).is_ok()) {
        let _ = written.recv_timeout(FLUSH_TIMEOUT);
    }
}

struct Queue;

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(queue) = QUEUE.get() {
            let _ = queue.try_send(Message::Line(line.to_vec()));
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
