//! Reading a version. It needs the lock only while its key changes, or after an edit.

use super::chain::Chain;
use super::rows::{self, Row, State};
use crate::handles::Files;
use crate::limits::check_key;
use crate::model::object::Fingerprint;
use crate::{
    BucketName, Buckets, Context, Error, Object, ObjectInfo, Objects, PartInfo, Result, VersionId,
    Versions,
};
use mini_util::task::Work;

impl Versions<'_> {
    /// Like [`Objects::get`], for a version or without an `id` the latest, and says which it is.
    pub fn get(
        &self,
        bucket: &BucketName,
        key: &str,
        id: Option<VersionId>,
    ) -> Work<Result<Object>> {
        if self.mode(bucket).is_none() && id.is_none_or(|id| id == VersionId::Null) {
            return Objects(self.0).get(bucket, key);
        }
        if let Ok(Some(mut object)) = Objects(self.0).get_if_settled(bucket, key)
            && let Ok(Some(info)) = self.recorded_as(bucket, key, object.info.fingerprint)
            && id.is_none_or(|id| Some(id) == info.version)
        {
            object.info = info;
            return Work::Done(Ok(object));
        }
        let peeked = self.peek(bucket, key, id, |chain| {
            Ok(chain.object(id).map(|(at, info)| (chain.rows[at].clone(), info)))
        });
        let archived = match peeked {
            Some((_, Err(absent))) => return Work::Done(Err(absent)),
            Some((Some(mut object), Ok((row, info)))) if row.state == State::Current => {
                object.info = info;
                return Work::Done(Ok(object));
            }
            Some((_, Ok(archived))) => Some(archived),
            None => None,
        };
        let (core, bucket, key) = (self.0.clone(), bucket.clone(), key.to_owned());
        Work::slow(move || {
            // It may have been deleted since, or have become the latest.
            let opened = archived.and_then(|(row, info)| {
                Some((
                    Object::new(info, Versions(&core).open_archived(&bucket, &key, &row).ok()?),
                    Some(row),
                ))
            });
            let locked =
                || core.rebuilding(|| Versions(&core).find_version_locked(&bucket, &key, id));
            let (object, row) = opened.map_or_else(locked, Ok)?;
            row.iter().zip(object.file()).try_for_each(|(row, file)| {
                Versions(&core).check_archived(&bucket, &key, row, file)
            })?;
            Ok(object)
        })
    }

    /// The key's plain file, and what `read` makes of its versions, without the lock. `None` if
    /// that takes the lock, since the key is changing or has been edited.
    pub(super) fn peek<T>(
        &self,
        bucket: &BucketName,
        key: &str,
        wanted: Option<VersionId>,
        read: impl FnOnce(&Chain) -> Result<T>,
    ) -> Option<(Option<Object>, T)> {
        let turn = || self.0.restores.era().zip(self.0.versions.changes.of(bucket, key));
        let before = turn()?;
        let object = match Objects(self.0).get_if_settled(bucket, key) {
            Err(Error::NoSuchKey(_)) => None,
            found => Some(found.ok()??),
        };
        let loaded = self.0.versions.read(|db| Chain::load(db, bucket, key, wanted)).ok()?;
        let mut chain = Chain { key: key.to_owned(), ..loaded };
        chain.follow(object.as_ref().map(|it| &it.info));
        let read = read(&chain).ok()?;
        (turn() == Some(before)).then_some((object, read))
    }

    /// With its row, if it is an old version.
    fn find_version_locked(
        &self,
        bucket: &BucketName,
        key: &str,
        id: Option<VersionId>,
    ) -> Result<(Object, Option<Row>)> {
        check_key(key)?;
        let locked = self.0.index.lock();
        Buckets(self.0).require(bucket)?;
        let (file, chain) = self.chain(&locked, bucket, key, id)?;
        locked.save_if_possible();
        let (at, info) = chain.object(id)?;
        let row = &chain.rows[at];
        if row.state == State::Archived {
            let object = Object::new(info, self.open_archived(bucket, key, row)?);
            return Ok((object, Some(row.clone())));
        }
        let opened = Files(self.0).open_file(bucket, key, file.is_some_and(|it| it.in_overflow));
        let opened = opened.context("open", format_args!("{bucket}/{key}"))?;
        let (file, found) = opened.ok_or_else(|| Error::NoSuchKey(key.to_owned()))?;
        Ok((Object::as_found(info, file, found), None))
    }

    /// The key's latest version, if `file` is that.
    pub(crate) fn recorded_as(
        &self,
        bucket: &BucketName,
        key: &str,
        file: Fingerprint,
    ) -> Result<Option<ObjectInfo>> {
        if self.mode(bucket).is_none() {
            return Ok(None);
        }
        let latest = self.0.versions.read(|db| rows::latest(db, bucket, key))?;
        Ok(latest.filter(|row| row.describes(file)).and_then(|row| row.info(key)))
    }

    pub(crate) fn archived_parts(&self, upload_id: &str) -> Result<Vec<PartInfo>> {
        self.0.versions.read(|db| rows::parts(db, upload_id))
    }
}
