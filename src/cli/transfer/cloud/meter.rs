//! The progress bar of a transfer, and the lines that are printed beside it.

use std::io::Write;
use std::time::Instant;

use parking_lot::Mutex;

use super::entry::Entry;
use crate::cli::output::{printable, say};
use crate::cli::transfer::progress::Progress;
use mini_util::units::{bytes, count};

const BAR_WIDTH: u64 = 20;

pub(super) struct Meter(Mutex<State>);

struct State {
    line: Progress,
    began: Instant,
    has_ended: bool,
    /// Each as what is done, and what is expected.
    files: (u64, u64),
    bytes: (u64, u64),
}

impl Meter {
    pub(super) fn new() -> Self {
        let (line, began) = (Progress::new(), Instant::now());
        Self(Mutex::new(State { line, began, has_ended: false, files: (0, 0), bytes: (0, 0) }))
    }

    pub(super) fn expect<'a>(&self, files: impl IntoIterator<Item = &'a Entry>) {
        let state = &mut *self.0.lock();
        if state.bytes.0 == 0 {
            state.began = Instant::now();
        }
        for file in files {
            state.files.1 += 1;
            state.bytes.1 += file.size;
        }
    }

    pub(super) fn advance(&self, files: u64, bytes: u64) {
        let state = &mut *self.0.lock();
        state.files.0 += files;
        state.bytes.0 += bytes;
    }

    pub(super) fn show(&self) {
        let State { line, began, has_ended: false, files, bytes: (done, total) } =
            &mut *self.0.lock()
        else {
            return;
        };
        line.show(|| {
            if files.1 == 0 {
                return match *done {
                    0 => "Preparing".to_owned(),
                    done => format!("Wrote {}", bytes(done)),
                };
            }
            let (done, width) = ((*done).min(*total), BAR_WIDTH as usize);
            let bar = "#".repeat((BAR_WIDTH * done / (*total).max(1)) as usize);
            let rate = bytes((done as f64 / began.elapsed().as_secs_f64()) as u64);
            let files = format!("{} of {} files", count(files.0.min(files.1)), count(files.1));
            format!("[{bar:width$}] {} of {}, {files}, {rate}/s", bytes(done), bytes(*total))
        });
    }

    /// Leaves the line to another step.
    pub(super) fn end(&self) {
        self.0.lock().has_ended = true;
        self.clear();
    }

    fn clear(&self) {
        self.0.lock().line.clear();
    }

    /// A result, on standard output.
    pub(super) fn say(&self, text: &str) {
        self.clear();
        say(&printable(text));
    }

    pub(super) fn note(&self, text: &str) {
        self.clear();
        let _ = writeln!(std::io::stderr(), "note: {}", printable(text));
    }
}
