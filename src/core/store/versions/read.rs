//! Reading a version. The latest needs no lock, as long as its row describes the plain file.

use super::VersionId;
use super::rows::{self, State};
use crate::core::store::commit::check_key;
use crate::core::store::error::Context;
use crate::core::store::object::Fingerprint;
use crate::core::store::{BucketName, Error, Object, ObjectInfo, PartInfo, Result, Store};
use crate::util::task::Work;

impl Store {
    /// Like [`Store::get`], for a version or without an `id` the latest, and says which it is.
    pub(crate) fn get_version(
        &self,
        bucket: &BucketName,
        key: &str,
        id: Option<VersionId>,
    ) -> Work<Result<Object>> {
        if self.versioning(bucket).is_none() && id.is_none_or(|id| id == VersionId::Null) {
            return self.get(bucket, key);
        }
        if let Ok(Some(mut object)) = self.get_if_settled(bucket, key)
            && let Ok(Some(info)) = self.recorded_as(bucket, key, object.info.fingerprint)
            && id.is_none_or(|id| Some(id) == info.version)
        {
            object.info = info;
            return Work::Done(Ok(object));
        }
        let (store, bucket, key) = (self.clone(), bucket.clone(), key.to_owned());
        Work::slow(move || store.rebuilding(|| store.get_version_locked(&bucket, &key, id)))
    }

    fn get_version_locked(
        &self,
        bucket: &BucketName,
        key: &str,
        id: Option<VersionId>,
    ) -> Result<Object> {
        check_key(key)?;
        self.require_bucket(bucket)?;
        let locked = self.0.index.lock();
        let (file, chain) = self.chain(&locked, bucket, key, id)?;
        locked.save_if_possible();
        let (at, info) = chain.object(id)?;
        if chain.rows[at].state == State::Archived {
            return Ok(Object::new(info, self.open_archived(bucket, key, &chain.rows[at])?));
        }
        let opened = self.open_file(bucket, key, file.is_some_and(|it| it.in_overflow));
        let opened = opened.context("open", format_args!("{bucket}/{key}"))?;
        let (file, found) = opened.ok_or_else(|| Error::NoSuchKey(key.to_owned()))?;
        Ok(Object::as_found(info, file, found))
    }

    /// The key's latest version, if `file` is that.
    pub(in crate::core::store) fn recorded_as(
        &self,
        bucket: &BucketName,
        key: &str,
        file: Fingerprint,
    ) -> Result<Option<ObjectInfo>> {
        if self.versioning(bucket).is_none() {
            return Ok(None);
        }
        let latest = self.0.versions.read(|db| rows::latest(db, bucket, key))?;
        Ok(latest.filter(|row| row.describes(file)).and_then(|row| row.info(key)))
    }

    pub(in crate::core::store) fn archived_parts(&self, upload_id: &str) -> Result<Vec<PartInfo>> {
        self.0.versions.read(|db| rows::parts(db, upload_id))
    }
}
