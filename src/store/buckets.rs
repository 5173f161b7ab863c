//! A bucket is a directory under `buckets/`, so one that is copied in is served too.

use std::os::fd::AsFd;

use rustix::fs::{self, AtFlags};
use rustix::io::Errno;

use super::error::Context;
use super::object::Fingerprint;
use super::{BucketName, Error, Result, Store, index, tree};

impl Store {
    /// Every bucket, in order of name.
    pub(crate) fn buckets(&self) -> Result<Vec<BucketName>> {
        let mut names = Vec::new();
        for entry in tree::entries(self.0.tree.root()).context("list", "buckets/")? {
            let (name, kind) = entry.context("list", "buckets/")?;
            names.extend(name.parse::<BucketName>().ok().filter(|_| kind.is_dir()));
        }
        names.sort();
        Ok(names)
    }

    /// Never waits for a lock.
    pub(crate) fn has_bucket(&self, bucket: &BucketName) -> Result<bool> {
        Ok(self.0.tree.open_dir(bucket).context("open", bucket)?.is_some())
    }

    /// Never waits for a lock.
    pub(crate) fn require_bucket(&self, bucket: &BucketName) -> Result<()> {
        if self.has_bucket(bucket)? { Ok(()) } else { Err(Error::NoSuchBucket(bucket.clone())) }
    }

    /// When the bucket's directory last changed, in nanoseconds since 1970.
    pub(crate) fn bucket_mtime(&self, bucket: &BucketName) -> Result<i64> {
        let stat = tree::stat(self.0.tree.root(), bucket).context("inspect", bucket)?;
        Ok(Fingerprint::of(&stat.ok_or_else(|| Error::NoSuchBucket(bucket.clone()))?).mtime_nanos)
    }

    /// Creates the bucket unless it exists.
    pub(crate) fn create_bucket(&self, bucket: &BucketName) -> Result<()> {
        let (db, root) = (self.0.index.writer(), self.0.tree.root());
        match fs::mkdirat(root, &**bucket, 0o777.into()) {
            Err(Errno::EXIST) if self.has_bucket(bucket)? => return Ok(()),
            made => made.context("create the directory", format_args!("buckets/{bucket}"))?,
        }
        self.0.tree.sync(root).context("sync", "buckets/")?;
        // A directory removed by hand leaves its rows and its overflow behind.
        self.forget_bucket(&db, bucket)
    }

    /// Removes a bucket that holds no object, with its unfinished uploads.
    pub(crate) fn delete_bucket(&self, bucket: &BucketName) -> Result<()> {
        self.require_bucket(bucket)?;
        self.reconcile(bucket, "")?;
        let db = self.0.index.writer();
        if index::any_under(&db, bucket, "")? {
            return Err(Error::BucketNotEmpty(bucket.clone()));
        }
        self.prune_empty_dirs(bucket).context("list", bucket)?;
        match fs::unlinkat(self.0.tree.root(), &**bucket, AtFlags::REMOVEDIR) {
            // Something that is not an object is in there, such as a symlink.
            Err(Errno::NOTEMPTY | Errno::EXIST) => {
                return Err(Error::BucketNotEmpty(bucket.clone()));
            }
            removed => removed.context("remove", bucket)?,
        }
        self.0.tree.sync(self.0.tree.root()).context("sync", "buckets/")?;
        self.forget_bucket(&db, bucket)
    }

    fn forget_bucket(&self, db: &rusqlite::Connection, bucket: &BucketName) -> Result<()> {
        db.execute("DELETE FROM objects WHERE bucket = ?1", [bucket])?;
        self.abort_uploads_in(db, bucket)?;
        self.remove_overflow_dir(bucket).context("remove the overflow of", bucket)
    }

    fn prune_empty_dirs(&self, bucket: &BucketName) -> std::io::Result<()> {
        let mut to_visit = vec![bucket.to_string()];
        while let Some(path) = to_visit.pop() {
            let Some(dir) = self.0.tree.open_dir(&path)? else { continue };
            for entry in tree::entries(dir.as_fd())? {
                let (name, kind) = entry?;
                to_visit.extend(kind.is_dir().then(|| format!("{path}/{name}")));
            }
            self.0.tree.prune(&path);
        }
        Ok(())
    }
}
