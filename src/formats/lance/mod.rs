//! Reads what a Lance table says about itself, without the `lance` crate.
//!
//! [`Dataset`] is the entry point, and [`TableFiles`] its only way to storage. Every call blocks.
//!
//! A number is exact or absent: what an old writer didn't record is `None`, and a file that is
//! damaged, too large or in a newer format is [`Error::Unreadable`]. Manifests carry no checksum,
//! so damage that leaves one well-formed and consistent goes unnoticed, as it does in Lance.

mod bases;
mod clone;
mod copy;
mod data_type;
mod dataset;
mod error;
mod features;
mod files;
mod fragments;
mod increment;
mod indices;
mod json_schema;
mod lineage;
mod local;
mod manifest;
mod overruling;
mod proto;
mod refs;
mod schema;
mod scratch;
mod stats;
mod stored;
#[cfg(test)]
mod tests;
mod versions;
mod wire;

pub(crate) use bases::borrowed;
pub use clone::{Original, mounted_bases};
pub use copy::{settle_copy, settle_metadata};
pub use dataset::Dataset;
pub use error::{Cause, Error};
pub use features::ADDRESSING_INDICES;
pub use files::{FileInfo, TableFiles};
pub use increment::{Needed, Role, commit_digest, pointed_at};
pub use indices::Index;
pub use lineage::{Break, find_break, version_at};
pub use local::is_table_dir;
pub use manifest::{MAINTENANCE_JOB, Manifest};
pub use overruling::{manifest_after, overrule, overrules};
pub use refs::Tag;
pub use schema::{Field, Schema};
pub use scratch::is_scratch;
pub use stats::Stats;
pub use stored::StoredTable;
pub(crate) use versions::VersionPage;
pub use versions::{Order, VersionFile};
pub use wire::clear_writer_flags;
