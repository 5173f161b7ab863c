//! What needs Lance, Arrow or Parquet: queries and changes of rows, imports, and the jobs that
//! maintain tables.
//!
//! [`Engine`] is the entry point. Its work runs on threads of its own, within one memory budget,
//! and ends when the caller stops waiting. An operation on a Lance table reaches only that table's
//! files, and commits by the same conditional write as any client.

mod caches;
mod cell;
pub mod data;
mod discard;
mod engine;
mod error_text;
mod export;
mod handle;
mod iceberg;
mod import;
mod jobs;
mod memory;
mod messages;
mod objects;
mod parallel;
mod sample;
#[cfg(test)]
mod tests;
mod threads;

pub use self::iceberg::moved_deletes::move_deletes;
pub use cell::{Cell, Value};
pub use engine::Engine;
pub use import::Import;
pub use jobs::iceberg::IcebergCleanup;
pub use jobs::lance::{Cleanup, Preview};
pub use memory::{Budget, Need, Operation, Patience};
pub use sample::{SAMPLE_COLUMNS, SAMPLE_ROWS, Sample};
pub use threads::{compute, compute_on_every_core};
