//! Reads and writes an Iceberg table's manifests and rows. All of it blocks.

mod create;
mod current;
pub(crate) mod files;
pub(crate) mod halt;
mod load;
pub(crate) mod manifests;
mod merge;
pub(crate) mod moved_deletes;
pub(crate) mod replace;
pub(crate) mod rows;
mod sample;
pub(crate) mod state;

pub(crate) use create::create;
pub(crate) use current::Current;
pub(crate) use load::Loader;
pub(crate) use sample::{first_rows, sampled_value};
