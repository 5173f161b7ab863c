//! The versions of a bucket's objects.
//!
//! A key's latest version is its plain file, as in any bucket. Older ones are files under
//! `versions/`. `versions.db` has a row for each version and each delete marker, so nothing here
//! depends on the index. It is opened only once some bucket has had versioning.

mod archive;
mod chain;
mod change;
mod counters;
mod list;
mod read;
mod ready;
mod remove;
mod rows;
mod snapshot;
pub(crate) mod state;
#[cfg(test)]
mod tests;
mod write;

use crate::handles::Mounts;
use crate::{BucketName, Buckets, Result, Versioning, Versions};
use mini_util::db::Database;

pub use list::{Version, VersionEntry};
pub use remove::Removed;
pub use rows::{Noncurrent, SCHEMA};

impl Versions<'_> {
    /// Settles the change that a crash interrupted. A bucket that has versions counts as suspended
    /// until the catalog says otherwise, so they stay within reach if its settings were lost.
    pub(super) fn open(&self) -> Result<()> {
        let versions = &self.0.versions;
        if !self.0.dir.database(SCHEMA.file_name).exists() {
            return Ok(());
        }
        self.0.reserve.drawn_on(|| self.prepare())?;
        for bucket in versions.read(rows::buckets)? {
            versions.modes.write().insert(bucket.clone(), Versioning::Suspended);
            Mounts(self.0).suspect_volume(&bucket);
            if let Err(error) = self.0.rebuilding(|| Buckets(self.0).require(&bucket)) {
                tracing::warn!("{error}");
            }
        }
        self.0.rebuilding(|| self.recover_change())
    }

    /// The part of [`Versions::set_mode`] that can fail.
    pub fn prepare(&self) -> Result<()> {
        let (versions, _alone) = (&self.0.versions, self.0.index.lock());
        if versions.db.get().is_none() {
            let db = Database::open(self.0.dir.path(), &SCHEMA, self.0.fsync)?;
            versions.db.get_or_init(|| db);
        }
        Ok(())
    }

    /// Every write that commits after this follows `mode`.
    pub fn set_mode(&self, bucket: &BucketName, mode: Option<Versioning>) {
        if self.mode(bucket) == mode {
            return;
        }
        let _commits = self.0.index.lock();
        let has_versions = || self.any_in(bucket).unwrap_or(true);
        match mode.or_else(|| has_versions().then_some(Versioning::Suspended)) {
            Some(mode) => self.0.versions.modes.write().insert(bucket.clone(), mode),
            None => self.0.versions.modes.write().remove(bucket),
        };
    }

    /// `None` if the bucket has never had versioning. Never waits for a lock.
    pub fn mode(&self, bucket: &BucketName) -> Option<Versioning> {
        self.0.versions.modes.read().get(bucket).copied()
    }

    /// The first key under `dir` that `is_wanted` takes, of those whose latest version has bytes.
    pub(super) fn first_current_version(
        &self,
        bucket: &BucketName,
        dir: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<String>> {
        self.0.versions.read(|db| rows::first_current(db, bucket, dir, is_wanted))
    }

    /// Adds up the old versions and the delete markers, in time proportional to all versions.
    pub fn noncurrent(&self, bucket: &BucketName) -> Result<Noncurrent> {
        self.0.versions.read(|db| rows::noncurrent(db, bucket))
    }

    /// Whether any version or delete marker is on record. Never waits for a lock.
    pub fn any_in(&self, bucket: &BucketName) -> Result<bool> {
        Ok(self.0.versions.read(|db| rows::first_key(db, bucket, &[], &[0xFF]))?.is_some())
    }
}
