//! The object store. Plain files are the truth, and an SQLite index mirrors them.
//!
//! The methods are synchronous: call them through [`crate::task::blocking`], unless they say that
//! they never wait. The index's writer connection doubles as the one commit lock.

mod assembly;
mod bucket_name;
mod buckets;
mod checksum;
mod commit;
mod error;
mod index;
mod list;
mod multipart;
mod object;
mod place;
mod read;
mod reconcile;
mod stage;
#[cfg(test)]
mod tests;
mod tree;
mod uploads;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, OnceLock};

pub(crate) use bucket_name::BucketName;
pub(crate) use checksum::{Algorithm, Checksum, Hasher};
pub(crate) use commit::Precondition;
pub(crate) use error::{Error, Result};
pub(crate) use index::SCHEMA;
pub(crate) use list::{ListQuery, Listed};
pub(crate) use multipart::{ChosenPart, Completion};
pub(crate) use object::{Attributes, ObjectInfo, PartInfo};
pub(crate) use read::Object;
pub(crate) use stage::Staged;
pub(crate) use uploads::{Upload, UploadChecksum};

use crate::db::Database;
use error::Context;

/// The longest key that S3 allows, in bytes.
pub(crate) const MAX_KEY_BYTES: usize = 1024;

type Observer = Box<dyn Fn(&BucketName, &str) + Send + Sync>;

/// A cheap handle to the store.
#[derive(Clone)]
pub(crate) struct Store(Arc<Inner>);

struct Inner {
    index: Database,
    tree: tree::Tree,
    overflow: PathBuf,
    staging: PathBuf,
    parts: PathBuf,
    assemblies: assembly::Assemblies,
    fsync: bool,
    last_mtime: AtomicI64,
    unwalked: reconcile::Unwalked,
    observer: OnceLock<Observer>,
}

impl Store {
    /// Opens the store in `dir` and finishes what a crash interrupted. It does not look for files
    /// edited meanwhile: run [`Store::reconcile_all`] in the background for that.
    pub(crate) fn open(dir: &Path, fsync: bool) -> Result<Self> {
        let [buckets, overflow, staging, parts] =
            ["buckets", "overflow", "staging", "uploads"].map(|name| dir.join(name));
        for path in [&buckets, &overflow, &staging, &parts] {
            fs::create_dir_all(path).context("create", path.display())?;
        }
        for leftover in fs::read_dir(&staging).context("list", staging.display())?.flatten() {
            fs::remove_file(leftover.path()).context("remove", leftover.path().display())?;
        }
        let store = Self(Arc::new(Inner {
            index: Database::open(dir, &SCHEMA, fsync)?,
            tree: tree::Tree::open(&buckets, &staging, fsync).context("open", buckets.display())?,
            overflow,
            staging,
            parts,
            assemblies: assembly::Assemblies::default(),
            fsync,
            last_mtime: AtomicI64::new(0),
            unwalked: reconcile::Unwalked::default(),
            observer: OnceLock::new(),
        }));
        store.recover_pending_commit()?;
        Ok(store)
    }

    /// Has `observer` called with every key that is written, deleted or found changed on disk. It
    /// runs under the commit lock, so it must be quick and must not call the store.
    #[cfg(feature = "engine")]
    pub(crate) fn observe(&self, observer: impl Fn(&BucketName, &str) + Send + Sync + 'static) {
        let first = self.0.observer.set(Box::new(observer)).is_ok();
        debug_assert!(first, "the store takes one observer");
    }

    fn changed(&self, bucket: &BucketName, key: &str) {
        if let Some(observer) = self.0.observer.get() {
            observer(bucket, key);
        }
    }
}
