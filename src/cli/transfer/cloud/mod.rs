//! `mini import` and `mini export` with `s3://` on the far side.
//!
//! Every byte passes through the command, which alone has the far side's keys. A format plans which
//! files one [`place`] lacks of another, has the [`copier`] add them, and commits last by adding a
//! file where there is none. So a run can stop anywhere, and the next plan is what is left.

mod access;
mod batches;
mod buffers;
mod commit;
mod copier;
mod entry;
mod error;
mod export;
mod file;
mod flags;
mod folder;
mod history;
mod iceberg;
mod iceberg_catalog;
mod iceberg_tables;
mod import;
mod journal;
mod lance;
mod meter;
mod namespace;
mod objects;
mod pattern;
mod place;
mod run;
mod server;
mod tables;

pub(super) use export::{export, export_iceberg, export_objects};
pub(super) use file::export_file;
pub(super) use flags::{Catalog, Flags, Url};
pub(super) use import::{Reading, import, import_from_catalog};
