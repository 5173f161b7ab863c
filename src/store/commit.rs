//! Every change to an object, each made under the commit lock.
//!
//! There is one lock for the whole store because keys collide in more ways than by being equal:
//! `a` against `a/b`, or `K` against `k`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::Duration;

use bytes::Bytes;
use rusqlite::Connection;

use super::error::Context;
use super::object::Fingerprint;
use super::place::Destination;
use super::{Attributes, BucketName, Error, MAX_KEY_BYTES, ObjectInfo, Result, Staged, Store};
use super::{index, uploads};
use crate::db::without_sync;
use crate::task::blocking;

/// Freeing a larger file's blocks takes long enough to be kept out of the lock and the reply.
const SLOW_TO_FREE_BYTES: u64 = 4 << 20;
/// Several small commits long.
const BRIEF_WAIT: Duration = Duration::from_millis(1);

/// What must be true of an object for a change to go ahead. An ETag of `*` matches any object.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Precondition {
    pub(crate) if_match: Option<String>,
    pub(crate) if_none_match: Option<String>,
    pub(crate) if_size: Option<u64>,
    pub(crate) if_modified_at_second: Option<i64>,
}

impl Precondition {
    pub(crate) fn absent() -> Self {
        Self { if_none_match: Some("*".to_owned()), ..Self::default() }
    }

    pub(super) fn check(&self, key: &str, current: Option<&ObjectInfo>) -> Result<()> {
        let Some(current) = current else {
            return self.if_match.as_ref().map_or(Ok(()), |_| Err(Error::NoSuchKey(key.into())));
        };
        let matches = |etag: &str| etag == "*" || etag == current.etag;
        let second = current.fingerprint.mtime_nanos / 1_000_000_000;
        let holds = self.if_match.as_deref().is_none_or(matches)
            && !self.if_none_match.as_deref().is_some_and(matches)
            && self.if_size.is_none_or(|size| size == current.size())
            && self.if_modified_at_second.is_none_or(|expected| expected == second);
        if holds { Ok(()) } else { Err(Error::PreconditionFailed) }
    }
}

/// A sealed file and the row that will describe it.
pub(super) struct NewVersion {
    pub(super) staged: Staged,
    pub(super) info: ObjectInfo,
}

impl Store {
    /// Makes `staged` the object at `key`, atomically with the check of `precondition`. Without an
    /// `etag`, it gets one from its fingerprint.
    pub(crate) fn commit(
        &self,
        bucket: &BucketName,
        key: &str,
        staged: Staged,
        etag: Option<String>,
        attributes: Attributes,
        precondition: &Precondition,
    ) -> Result<ObjectInfo> {
        let version = self.new_version(staged, etag, attributes)?;
        self.commit_locked(&self.0.index.writer(), bucket, key, version, precondition)
    }

    /// Like [`Store::commit`], for async code with a small body. Handing each to a thread of its own
    /// would cost as much as the commit, so it runs on the caller's unless that means waiting.
    pub(crate) async fn commit_small(
        &self,
        bucket: BucketName,
        key: String,
        staged: Staged,
        etag: String,
        attributes: Attributes,
        precondition: Precondition,
    ) -> Result<ObjectInfo> {
        let store = self.clone();
        if self.0.fsync {
            return blocking(move || {
                store.commit(&bucket, &key, staged, Some(etag), attributes, &precondition)
            })
            .await;
        }
        let version = self.new_version(staged, Some(etag), attributes)?;
        if let Some(db) = self.0.index.writer_within(BRIEF_WAIT) {
            return self.commit_locked(&db, &bucket, &key, version, &precondition);
        }
        blocking(move || {
            store.commit_locked(&store.0.index.writer(), &bucket, &key, version, &precondition)
        })
        .await
    }

    /// Stages and commits a body that is already in memory.
    pub(crate) fn put(
        &self,
        bucket: &BucketName,
        key: &str,
        body: &Bytes,
        precondition: &Precondition,
    ) -> Result<ObjectInfo> {
        let mut staged = self.stage(bucket, key)?;
        staged.write(body)?;
        let etag = hex::encode(fast_md5::digest(body));
        self.commit(bucket, key, staged, Some(etag), Attributes::default(), precondition)
    }

    pub(super) fn new_version(
        &self,
        staged: Staged,
        etag: Option<String>,
        attributes: Attributes,
    ) -> Result<NewVersion> {
        let fingerprint = self.seal(&staged)?;
        let etag = etag.unwrap_or_else(|| fingerprint.etag());
        Ok(NewVersion {
            staged,
            info: ObjectInfo { fingerprint, in_overflow: false, etag, attributes },
        })
    }

    pub(super) fn commit_locked(
        &self,
        db: &Connection,
        bucket: &BucketName,
        key: &str,
        NewVersion { mut staged, mut info }: NewVersion,
        precondition: &Precondition,
    ) -> Result<ObjectInfo> {
        check_key(key)?;
        let path = || format!("{bucket}/{key}");
        let current = self.repair(db, bucket, key)?;
        let destination = precondition.check(key, current.as_ref()).and_then(|()| {
            self.choose_destination(bucket, key, current.as_ref()).context("make room for", path())
        });
        if !matches!(destination, Ok(Destination::Plain(..))) {
            self.require_bucket(bucket)?;
        }
        if let Some(current) = current.as_ref().filter(|it| it.fingerprint == info.fingerprint) {
            // The filesystem's clock is too coarse to tell the two versions apart.
            info.fingerprint = staged.set_mtime(current.fingerprint.mtime_nanos + 2_000_000_000)?;
        }
        let destination = destination?;
        let replaced = current.as_ref().and_then(|old| self.hold_if_large(bucket, key, old));

        index::set_pending(db, bucket, key, &info)?;
        // A rename that never replaces also wins or loses cleanly against a writer outside the
        // server, such as Lance committing by local path.
        let replace = current.is_some() || precondition.if_none_match.is_none();
        info.in_overflow =
            match staged.persist(|from| self.install(from, bucket, key, destination, replace)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    self.repair(db, bucket, key)?;
                    return Err(Error::PreconditionFailed);
                }
                installed => installed.context("write", path())?,
            };
        self.changed(bucket, key);

        let promote = || {
            index::set(db, bucket, key, &info)?;
            current.map_or(Ok(()), |old| uploads::forget_parts_of(db, &old, Some(&info)))
        };
        // A power loss that takes this takes all later writes too, which leaves the pending row.
        let promoted = if self.0.fsync { without_sync(db, promote) } else { promote() };
        if let Err(error) = promoted {
            // The rename was the commit, so the write stands. The next read or listing repairs its row.
            tracing::warn!("cannot index {:?}: {error}", path());
            self.0.tree.forget_scans();
        }
        release_in_background(replaced);
        Ok(info)
    }

    /// Deletes an object. One that does not exist is deleted already, unless `If-Match` names it.
    pub(crate) fn delete(
        &self,
        bucket: &BucketName,
        key: &str,
        precondition: &Precondition,
    ) -> Result<()> {
        self.delete_many(bucket, &[(key, precondition)])?.pop().unwrap_or(Ok(()))
    }

    /// Deletes objects one by one, and returns the outcome of each.
    pub(crate) fn delete_many(
        &self,
        bucket: &BucketName,
        keys: &[(&str, &Precondition)],
    ) -> Result<Vec<Result<()>>> {
        self.require_bucket(bucket)?;
        let mut outcomes = Vec::with_capacity(keys.len());
        // Small batches share a transaction, and let other commits in between.
        for batch in keys.chunks(64) {
            let mut db = self.0.index.writer();
            let transaction = db.transaction()?;
            for (key, precondition) in batch {
                outcomes.push(self.delete_locked(&transaction, bucket, key, precondition));
            }
            transaction.commit()?;
        }
        Ok(outcomes)
    }

    fn delete_locked(
        &self,
        db: &Connection,
        bucket: &BucketName,
        key: &str,
        precondition: &Precondition,
    ) -> Result<()> {
        check_key(key)?;
        let current = self.repair(db, bucket, key)?;
        precondition.check(key, current.as_ref())?;
        let Some(current) = current else { return Ok(()) };
        let deleted = self.hold_if_large(bucket, key, &current);
        self.unlink(bucket, key, &current).context("delete", format_args!("{bucket}/{key}"))?;
        self.changed(bucket, key);
        index::remove(db, bucket, key)?;
        uploads::forget_parts_of(db, &current, None)?;
        release_in_background(deleted);
        Ok(())
    }

    pub(crate) fn set_tags(
        &self,
        bucket: &BucketName,
        key: &str,
        tags: BTreeMap<String, String>,
    ) -> Result<()> {
        self.require_bucket(bucket)?;
        let db = self.0.index.writer();
        let mut info =
            self.repair(&db, bucket, key)?.ok_or_else(|| Error::NoSuchKey(key.into()))?;
        info.attributes.tags = tags;
        Ok(index::set(&db, bucket, key, &info)?)
    }

    /// Makes the key's row agree with the disk, and returns it. Never changes a file.
    pub(super) fn repair(
        &self,
        db: &Connection,
        bucket: &BucketName,
        key: &str,
    ) -> Result<Option<ObjectInfo>> {
        let row = index::get(db, bucket, key)?;
        let found = self.find_file(bucket, key, row.as_ref());
        let found = found.context("inspect", format_args!("{bucket}/{key}"))?;
        if found == row.as_ref().map(ObjectInfo::file) {
            return Ok(row);
        }
        let repaired = match found {
            Some(found) => {
                let mut info = describe_file(db, bucket, key, found.fingerprint, row.as_ref())?;
                info.in_overflow = found.in_overflow;
                index::set(db, bucket, key, &info)?;
                Some(info)
            }
            None => index::remove(db, bucket, key).map(|()| None)?,
        };
        if let Some(old) = row {
            uploads::forget_parts_of(db, &old, repaired.as_ref())?;
        }
        self.changed(bucket, key);
        Ok(repaired)
    }

    /// Promotes the last pending row if its rename happened. If not, no file matches it.
    pub(super) fn recover_pending_commit(&self) -> Result<()> {
        let db = self.0.index.writer();
        let Some((bucket, key, _)) = index::pending(&db)? else { return Ok(()) };
        if let Err(error) = self.repair(&db, &bucket, &key) {
            tracing::warn!("{error}");
        }
        Ok(())
    }

    /// An open file keeps its blocks when it loses its name.
    fn hold_if_large(
        &self,
        bucket: &BucketName,
        key: &str,
        info: &ObjectInfo,
    ) -> Option<std::fs::File> {
        if info.size() < SLOW_TO_FREE_BYTES {
            return None;
        }
        self.open_file(bucket, key, info.in_overflow).ok()?.map(|(file, _)| file)
    }
}

/// The row for a file that its key's row does not describe: ours, if its commit was interrupted
/// after the rename, or else someone's edit, which keeps the headers and tags that the key had.
fn describe_file(
    db: &Connection,
    bucket: &BucketName,
    key: &str,
    fingerprint: Fingerprint,
    old: Option<&ObjectInfo>,
) -> Result<ObjectInfo> {
    if let Some((pending_bucket, pending_key, pending)) = index::pending(db)?
        && (&pending_bucket, pending_key.as_str(), pending.fingerprint)
            == (bucket, key, fingerprint)
    {
        return Ok(pending);
    }
    let kept = old.map(|old| old.attributes.clone()).unwrap_or_default();
    let attributes = Attributes { checksum: None, upload_id: None, ..kept };
    Ok(ObjectInfo { fingerprint, in_overflow: false, etag: fingerprint.etag(), attributes })
}

/// Drops `resource` on another thread, if there is a runtime to lend one.
pub(super) fn release_in_background<T: Send + 'static>(resource: Option<T>) {
    if let Some(resource) = resource
        && let Ok(runtime) = tokio::runtime::Handle::try_current()
    {
        runtime.spawn_blocking(move || drop(resource));
    }
}

pub(super) fn check_key(key: &str) -> Result<()> {
    match key.len() {
        1..=MAX_KEY_BYTES => Ok(()),
        length => Err(Error::BadKeyLength(length)),
    }
}
