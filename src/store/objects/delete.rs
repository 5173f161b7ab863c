//! Deleting objects. It needs no free space, unless it must record a delete marker.

use std::fs::File;

use crate::handles::{Files, Repairs};
use crate::index::unsaved::Locked;
use crate::limits::{BATCH, check_key};
use crate::{
    BucketName, Buckets, Governance, ObjectInfo, Objects, Precondition, Removed, Result, Version,
    VersionId, Versions,
};

/// A delete as S3 has it.
#[derive(Clone, Default)]
pub struct Deletion {
    pub key: String,
    /// To be deleted for good. Without one, a bucket that has had versioning gets a delete marker,
    /// even for a key that is not there.
    pub version: Option<VersionId>,
    pub precondition: Precondition,
    pub governance: Governance,
}

impl Objects<'_> {
    /// Deletes an object. One that does not exist is deleted already, unless `If-Match` names it.
    pub fn delete(
        &self,
        bucket: &BucketName,
        key: &str,
        precondition: &Precondition,
    ) -> Result<()> {
        let allows = |it: Option<&_>| precondition.check(key, it).map(|()| it.is_some());
        self.delete_if(bucket, key, allows).map(drop)
    }

    /// Deletes an object if `allows` says so, which sees it under the commit lock.
    pub fn delete_if(
        &self,
        bucket: &BucketName,
        key: &str,
        allows: impl Fn(Option<&ObjectInfo>) -> Result<bool>,
    ) -> Result<Removed> {
        Buckets(self.0).require(bucket)?;
        let mut to_free = Vec::new();
        self.0.retrying(|| {
            let locked = self.0.index.lock();
            let deleted = self.delete_locked(&locked, bucket, key, &allows, &mut to_free);
            locked.save_if_possible();
            deleted
        })
    }

    pub fn delete_one(&self, bucket: &BucketName, deletion: &Deletion) -> Result<Removed> {
        let Deletion { key, version, precondition, governance } = deletion;
        let allows = |it: Option<&ObjectInfo>| precondition.check(key, it).map(|()| true);
        match *version {
            None => self.delete_if(bucket, key, allows),
            Some(id) => {
                Versions(self.0).delete((bucket, key, id), *governance, |it: Option<&Version>| {
                    allows(it.and_then(|it| it.info.as_ref()))
                })
            }
        }
    }

    /// Deletes objects one by one, and returns the outcome of each.
    pub fn delete_many(
        &self,
        bucket: &BucketName,
        deletions: &[Deletion],
    ) -> Result<Vec<Result<Removed>>> {
        Buckets(self.0).require(bucket)?;
        let (mut outcomes, mut to_free) = (Vec::with_capacity(deletions.len()), Vec::new());
        while let Some(next) = deletions.get(outcomes.len()) {
            if next.version.is_some() {
                outcomes.push(self.delete_one(bucket, next));
                continue;
            }
            self.0.retrying(|| {
                self.0.in_bulk(|locked| {
                    let batch = deletions[outcomes.len()..].iter().take(BATCH);
                    for Deletion { key, precondition, .. } in
                        batch.take_while(|it| it.version.is_none())
                    {
                        let allows = |it: Option<&_>| precondition.check(key, it).map(|()| true);
                        match self.delete_locked(locked, bucket, key, allows, &mut to_free) {
                            Err(error) if error.needs_lock_free() => return Err(error),
                            outcome => outcomes.push(outcome),
                        }
                    }
                    Ok(())
                })
            })?;
            to_free.clear();
        }
        Ok(outcomes)
    }

    /// A large file goes to `to_free`, to be closed after the lock but before the reply: whoever
    /// deletes to make room must find it there.
    pub(crate) fn delete_locked(
        &self,
        locked: &Locked<'_>,
        bucket: &BucketName,
        key: &str,
        allows: impl FnOnce(Option<&ObjectInfo>) -> Result<bool>,
        to_free: &mut Vec<File>,
    ) -> Result<Removed> {
        check_key(key)?;
        self.0.require_same_history()?;
        let current = Repairs(self.0).repair(locked, bucket, key)?;
        if current.is_some() || Buckets(self.0).remote(bucket).is_some() {
            Buckets(self.0).require_writable(bucket)?;
        }
        match (allows(current.as_ref())?, Versions(self.0).mode(bucket), &current) {
            (true, Some(mode), _) => {
                return Versions(self.0).add_marker(
                    locked,
                    (bucket, key, mode),
                    current.as_ref(),
                    to_free,
                );
            }
            (true, None, Some(file)) => {
                let removed = Files(self.0).remove_file(bucket, key, file, to_free);
                Repairs(self.0).note_outcome(locked, (bucket, key), removed, Some(file), None)?;
            }
            _ => {}
        }
        Ok(Removed::default())
    }
}
