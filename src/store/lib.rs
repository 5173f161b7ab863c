//! The object store, and the [data directory](data_dir) that it lies in. Plain files are the truth,
//! and an SQLite index mirrors them.
//!
//! [`Store`] opens it, and leads to its parts: [`Objects`], [`Versions`], [`Uploads`], [`Buckets`],
//! [`Dirs`], [`TrashMoves`], [`Scans`] and [`History`]. A change to a key is one rename or unlink,
//! atomic with the check of its precondition, so a crash or a full disk leaves the old object or
//! the new. No symlink is followed.
//!
//! The methods are synchronous: call them through [`mini_util::task::blocking`], unless they say
//! that they never wait. The index's writer connection doubles as the one commit lock.

mod buckets;
pub mod data_dir;
mod dirs;
mod error;
mod files;
mod handles;
mod history;
mod index;
mod limits;
mod model;
mod objects;
mod scans;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod trash;
mod uploads;
mod versions;

pub use buckets::RemovedBucket;
pub use dirs::fence::Fence;
pub use dirs::staged_dir::StagedDir;
pub use error::{Class, Context, Error, Result};
pub use files::stage::Staged;
pub use files::tree::WORK_DIR;
pub use handles::{Buckets, Dirs, History, Objects, Scans, TrashMoves, Uploads, Versions};
pub use history::pause::Paused;
pub use history::restores::Moment;
pub use history::saved_index::SavedIndex;
pub use index::{SCHEMA, ending_uploads_of, rows_of, some_files_of};
pub use limits::MAX_KEY_BYTES;
pub use mini_util::disk::is_disk_full;
pub use model::acl::Acl;
pub use model::bucket_name::BucketName;
pub use model::checksum::{Algorithm, Checksum, Hasher};
pub use model::folder::Folder;
pub use model::listing::{ListQuery, Listed, Listing};
pub use model::object::{Attributes, ObjectInfo, PartInfo};
pub use model::precondition::Precondition;
pub use model::remote::{Remote, RemoteBytes, RemoteUsage};
pub use model::restoration::{Restoration, RestoredCopy};
pub use model::retention::{
    DAY_MILLIS, DefaultRetention, Governance, Lock, Period, Retention, RetentionMode,
};
pub use model::scan::Scan;
pub use model::upload::{ListedUpload, Upload, UploadChecksum};
pub use model::version_id::VersionId;
pub use model::versioning::Versioning;
pub use objects::commit::Prepared;
pub use objects::delete::Deletion;
pub use objects::read::Object;
pub use store::Store;
pub use trash::{DroppedDir, Trash, TrashHold, TrashId, TrashLimits, TrashRestore, Trashed};
pub use uploads::complete::{ChosenPart, Completion};
pub use versions::{Noncurrent, Removed, SCHEMA as VERSIONS_SCHEMA, Version, VersionEntry};
