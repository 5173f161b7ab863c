//! `mini import` and `mini export`. Files pass over HTTP, so the server need not see this disk.

pub(super) mod export;
pub(super) mod import;
mod progress;
mod source;
