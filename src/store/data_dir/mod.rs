//! The data directory. Every path in it is named here, and nowhere else.
//!
//! [`DataDir::claim`] decides whether a folder is ours before anything in it changes. Even then it
//! may hold other files, so whatever clears a part of it goes through [`sweep`].

mod claim;
mod ownership;
pub mod sweep;

use std::path::{Path, PathBuf};

pub use claim::{Claim, Error};

/// The format of the directory as a whole. Each database also has a number of its own.
const FORMAT: u32 = 3;

pub const CATALOG_DB: &str = "catalog.db";
/// A copy of the catalog as an earlier release left it, made before it was migrated.
pub const CATALOG_BACKUP: &str = "catalog.db.before-upgrade";
pub const INDEX_DB: &str = "index.db";
pub(crate) const VERSIONS_DB: &str = "versions.db";
pub const MAINTENANCE_DB: &str = "maintenance.db";
pub(crate) const DAMAGED_INDEX_DB: &str = "index.db.damaged";

const MARKER: &str = "mini.format";
const LOCK: &str = "mini.lock";
const PORTS: &str = "ports.json";
const BUCKETS: &str = "buckets";
const OVERFLOW: &str = "overflow";
const VERSIONS: &str = "versions";
const UPLOADS: &str = "uploads";
const STAGING: &str = "staging";
const IMPORTS: &str = "imports";
const TRASH: &str = "trash";
const MOUNTS: &str = "mounts";
const MOUNT_CACHE: &str = "mount-cache";
const SNAPSHOTS: &str = "snapshots";
const RESTORING: &str = "restoring";
const ENGINE_SPILL: &str = "engine-spill";

/// The directories that have one below them for each bucket. A snapshot has them too.
pub const BUCKET_AREAS: [&str; 3] = [BUCKETS, OVERFLOW, VERSIONS];

/// Where things lie. Having one says nothing about what is on disk.
#[derive(Clone, Debug)]
pub struct DataDir(PathBuf);

impl DataDir {
    pub fn at(path: &Path) -> Self {
        Self(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    /// The databases lie directly in it.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether `name`, at the top, is a directory that the server makes.
    pub fn is_own_dir(name: &str) -> bool {
        let others = [UPLOADS, STAGING, IMPORTS, TRASH, MOUNTS, SNAPSHOTS, RESTORING, ENGINE_SPILL];
        BUCKET_AREAS.contains(&name) || others.contains(&name) || name == MOUNT_CACHE
    }

    /// The objects, as plain files.
    pub fn buckets(&self) -> PathBuf {
        self.0.join(BUCKETS)
    }

    /// The objects whose keys cannot be file names.
    pub fn overflow(&self) -> PathBuf {
        self.0.join(OVERFLOW)
    }

    /// Objects' older versions.
    pub fn versions(&self) -> PathBuf {
        self.0.join(VERSIONS)
    }

    /// The parts of multipart uploads.
    pub fn uploads(&self) -> PathBuf {
        self.0.join(UPLOADS)
    }

    /// Bodies on their way in.
    pub fn staging(&self) -> PathBuf {
        self.0.join(STAGING)
    }

    /// Tables on their way in.
    pub fn imports(&self) -> PathBuf {
        self.0.join(IMPORTS)
    }

    /// Dropped tables.
    pub fn trash(&self) -> PathBuf {
        self.0.join(TRASH)
    }

    /// What is known of folders that have been mounted.
    pub fn mounts(&self) -> PathBuf {
        self.0.join(MOUNTS)
    }

    /// The empty folder that stands in for each remote mount.
    pub fn remote_stand_in(&self) -> PathBuf {
        self.mounts().join("remote")
    }

    /// What has been read through remote mounts.
    pub fn mount_cache(&self) -> PathBuf {
        self.0.join(MOUNT_CACHE)
    }

    pub fn snapshots(&self) -> PathBuf {
        self.0.join(SNAPSHOTS)
    }

    /// Both states, during a restore.
    pub fn restoring(&self) -> PathBuf {
        self.0.join(RESTORING)
    }

    /// The engine's work that does not fit in memory.
    pub fn engine_spill(&self) -> PathBuf {
        self.0.join(ENGINE_SPILL)
    }

    /// Space held back for drops on a full disk.
    pub fn reserve(&self) -> PathBuf {
        self.0.join("reserve")
    }

    /// One of the `_DB` files.
    pub fn database(&self, file_name: &str) -> PathBuf {
        self.0.join(file_name)
    }

    fn marker(&self) -> PathBuf {
        self.0.join(MARKER)
    }

    fn lock(&self) -> PathBuf {
        self.0.join(LOCK)
    }

    fn ports(&self) -> PathBuf {
        self.0.join(PORTS)
    }

    fn unfinished_ports(&self) -> PathBuf {
        self.0.join("ports.json.new")
    }
}
