//! Adding a version, and changing what is kept beside one.

use std::fs;

use super::change::Space;
use super::rows::{Row, State};
use crate::index::unsaved::Locked;
use crate::limits::check_key;
use crate::{
    Attributes, BucketName, Buckets, Context, DefaultRetention, Error, ListQuery, Listed,
    ObjectInfo, Objects, Result, VersionId, Versioning, Versions, index,
};
use mini_util::task::in_background;
use mini_util::{db, fail};

impl Versions<'_> {
    /// Keeps `old` as a version of its own while `install` replaces it with `new`.
    pub(crate) fn add(
        &self,
        locked: &Locked<'_>,
        (bucket, key, mode): (&BucketName, &str, Versioning),
        old: Option<&ObjectInfo>,
        new: &ObjectInfo,
        install: impl FnOnce() -> Result<()>,
    ) -> Result<VersionId> {
        let mut chain = self.chain_beside(bucket, key, None, old)?;
        let id = chain.push(mode, Some(new))?;
        let kept = chain.displaced().zip(old);
        let twin = kept.map(|(row, old)| self.twin_of(bucket, key, old).map(|it| (row, it)));
        let (twin, mut to_free) = (twin.transpose()?, Vec::new());
        let changed =
            self.change(locked, (bucket, &chain, old), Space::Takes, &mut to_free, || {
                if let Some((row, mut twin)) = twin {
                    self.archive((bucket, key, row), |to| {
                        twin.persist(|from| fs::rename(from, to))
                    })
                    .context("keep the old version of", format_args!("{bucket}/{key}"))?;
                }
                install()
            });
        if !to_free.is_empty() {
            in_background(move || drop(to_free));
        }
        changed.map(|()| id)
    }

    /// Gives the files of a directory that has been [installed](crate::Dirs::install) what a write
    /// would have: an id each, and the bucket's default retention.
    pub fn adopt(&self, bucket: &BucketName, dir: &str) -> Result<()> {
        let Some(Versioning::Enabled(default)) = self.mode(bucket) else { return Ok(()) };
        let query = ListQuery { prefix: dir, limit: usize::MAX, ..ListQuery::default() };
        for Listed { key, .. } in Objects(self.0).list(bucket, query)?.entries {
            self.0.rebuilding(|| {
                let locked = self.0.index.lock();
                self.0.require_same_history()?;
                let (file, mut chain) = self.chain(&locked, bucket, &key, None)?;
                let is_found =
                    |row: &&mut Row| row.state == State::Current && !chain.stored.contains(row);
                let Some(row) = chain.rows.first_mut().filter(is_found) else { return Ok(()) };
                row.is_null = false;
                row.attributes.lock.retention = default.map(DefaultRetention::starting_now);
                let target = (bucket, &chain, file.as_ref());
                self.change(&locked, target, Space::Takes, &mut Vec::new(), || Ok(()))
            })?;
        }
        Ok(())
    }

    /// Changes the tags, labels, ACL or lock of a version, or without an `id` of the latest. `change`
    /// sees the version under the commit lock. Returns its id, if the bucket has had versioning.
    pub fn amend<E: From<Error>>(
        &self,
        bucket: &BucketName,
        key: &str,
        id: Option<VersionId>,
        change: impl Fn(&ObjectInfo) -> Result<Attributes, E>,
    ) -> Result<Option<VersionId>, E> {
        Buckets(self.0).require(bucket)?;
        Buckets(self.0).require_writable(bucket)?;
        check_key(key)?;
        self.0.rebuilding(|| {
            let locked = self.0.index.lock();
            self.0.require_same_history()?;
            let (file, mut chain) = self.chain(&locked, bucket, key, id)?;
            let is_versioned = self.mode(bucket).is_some();
            let (at, mut info) =
                chain.object(id.filter(|id| is_versioned || *id != VersionId::Null))?;
            let attributes = match change(&info) {
                Ok(attributes) => attributes,
                Err(refusal) => return Ok(Err(refusal)),
            };
            (info.attributes, chain.rows[at].attributes) = (attributes.clone(), attributes);
            info.in_overflow = file.as_ref().is_some_and(|file| file.in_overflow);
            if !is_versioned {
                // No file holds these, so they count only once they are saved.
                locked.save()?;
                locked.write(|db| index::forget_pending(db, bucket, key))?;
                fail::point("index.amend").map_err(db::injected)?;
                locked.write(|db| index::set(db, bucket, key.as_bytes(), &info))?;
                return Ok(Ok(None));
            }
            // Lifting a lock may be the only way to make room.
            let target = (bucket, &chain, file.as_ref());
            self.change(&locked, target, Space::Frees, &mut Vec::new(), || Ok(()))?;
            let id = info.version.take();
            if chain.rows[at].state == State::Current {
                locked.note(|unsaved| unsaved.set(bucket, key, Some(info)));
                locked.save_if_possible();
            }
            Ok(Ok(id))
        })?
    }
}
