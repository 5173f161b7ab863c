//! Makes a key's row agree with the disk. It never changes a file.

use super::loss;
use super::unsaved::{Kept, Locked};
use crate::files::digest;
use crate::handles::{Files, Mounts, Repairs};
use crate::limits::BATCH;
use crate::model::object::Fingerprint;
use crate::{Attributes, BucketName, Buckets, Context, Error, ObjectInfo, Result, Versions, index};
use mini_util::clock;

/// Writes wait while so much is hashed.
const MAX_HASHED_BYTES: u64 = 16 << 20;

impl Repairs<'_> {
    /// Returns the row. A change to it is only noted: the caller saves it.
    pub(crate) fn repair(
        &self,
        locked: &Locked<'_>,
        bucket: &BucketName,
        key: &str,
    ) -> Result<Option<ObjectInfo>> {
        Mounts(self.0).require_available(bucket, key)?;
        let row = locked.read(|view| index::get(view, bucket, key))?;
        let found = Files(self.0).find_file(bucket, key, row.as_ref());
        let found = found.context("inspect", format_args!("{bucket}/{key}"))?;
        if found.is_none() && (row.is_some() || Versions(self.0).mode(bucket).is_some()) {
            // A missing directory says nothing of its files.
            Buckets(self.0).require(bucket)?;
        }
        if found == row.as_ref().map(ObjectInfo::file) {
            return Ok(row);
        }
        let repaired = match found {
            Some(found) => {
                let recorded = Versions(self.0).recorded_as(bucket, key, found.fingerprint)?;
                let info = match recorded
                    .or_else(|| self.if_only_touched(bucket, key, row.as_ref()?))
                {
                    Some(recorded) => recorded,
                    None => describe_file(locked, bucket, key, found.fingerprint, row.as_ref())?,
                };
                Some(ObjectInfo { in_overflow: found.in_overflow, version: None, ..info })
            }
            None => None,
        };
        self.note_change(locked, bucket, key, row.as_ref(), repaired.clone());
        Ok(repaired)
    }

    /// The row for a version whose file has `old`'s bytes under another mtime, as after `cp -r`. It
    /// stays that version.
    fn if_only_touched(
        &self,
        bucket: &BucketName,
        key: &str,
        old: &ObjectInfo,
    ) -> Option<ObjectInfo> {
        Versions(self.0).mode(bucket).filter(|_| old.size() <= MAX_HASHED_BYTES)?;
        let (file, fingerprint) = Files(self.0).open_file(bucket, key, old.in_overflow).ok()??;
        let is_same = digest::matches(&file, old, &[]).ok()??;
        is_same.then(|| ObjectInfo { fingerprint, ..old.clone() })
    }

    /// Notes that the key's file, once `old`, is now `new`. That ends the upload which made `new`,
    /// and the rows of `old`'s parts.
    pub(crate) fn note_change(
        &self,
        locked: &Locked<'_>,
        bucket: &BucketName,
        key: &str,
        old: Option<&ObjectInfo>,
        new: Option<ObjectInfo>,
    ) {
        if let Some(observer) = self.0.on_removal.get().filter(|_| new.is_none()) {
            observer(bucket, key);
        }
        let upload_of = |info: Option<&ObjectInfo>| info?.attributes.upload_id.clone();
        let (old_upload, new_upload) = (upload_of(old), upload_of(new.as_ref()));
        locked.note(|unsaved| {
            if let Some(id) = old_upload.filter(|id| Some(id) != new_upload.as_ref()) {
                unsaved.ended_uploads.insert(id, Kept::Only(Vec::new()));
            }
            if let Some(id) = new_upload {
                unsaved.ended_uploads.entry(id).or_insert(Kept::All);
            }
            unsaved.set(bucket, key, new);
        });
        for observer in self.0.observers.read().iter() {
            observer(bucket, key);
        }
        if !self.0.is_maintenance {
            self.0.client_observers.read().iter().for_each(|observer| observer(bucket, key));
        }
    }

    /// Notes that the key's file went from `old` to `new`, or after a failure whatever it is now.
    pub(crate) fn note_outcome(
        &self,
        locked: &Locked<'_>,
        (bucket, key): (&BucketName, &str),
        outcome: Result<()>,
        old: Option<&ObjectInfo>,
        new: Option<ObjectInfo>,
    ) -> Result<()> {
        match outcome {
            Ok(()) if old.is_none() && new.is_none() => {}
            Ok(()) => self.note_change(locked, bucket, key, old, new),
            Err(_) => drop(self.repair(locked, bucket, key)?),
        }
        outcome
    }

    /// Repairs `keys` and empties it.
    pub(crate) fn repair_all(&self, bucket: &BucketName, keys: &mut Vec<String>) -> Result<()> {
        for batch in keys.chunks(BATCH) {
            self.0.in_bulk(|locked| {
                batch.iter().try_for_each(|key| self.repair(locked, bucket, key).map(drop))
            })?;
        }
        keys.clear();
        Ok(())
    }

    /// Promotes the last pending row if its rename happened. If not, no file matches it.
    pub(crate) fn recover_pending_commit(&self) -> Result<()> {
        let locked = self.0.index.lock();
        let Some((bucket, key, _)) = index::pending(&locked.db)? else { return Ok(()) };
        match self.repair(&locked, &bucket, &key) {
            Err(error @ Error::Io { .. }) => tracing::warn!("{error}"),
            Err(Error::NoSuchBucket(_) | Error::Unavailable { .. }) => {}
            repaired => drop(repaired?),
        }
        locked.save_if_possible();
        Ok(())
    }
}

/// The row for a file that its key's row does not describe: ours, if its commit was interrupted
/// after the rename, or else someone's edit, which keeps the headers and tags that the key had.
fn describe_file(
    locked: &Locked<'_>,
    bucket: &BucketName,
    key: &str,
    fingerprint: Fingerprint,
    old: Option<&ObjectInfo>,
) -> Result<ObjectInfo> {
    if let Some((pending_bucket, pending_key, pending)) = index::pending(&locked.db)?
        && (&pending_bucket, pending_key.as_str(), pending.fingerprint)
            == (bucket, key, fingerprint)
    {
        return Ok(pending);
    }
    let mut attributes = match old {
        Some(old) => old.attributes.clone(),
        None => Attributes { has_lost_tags: loss::affects(&locked.db, bucket)?, ..<_>::default() },
    };
    attributes.forget_bytes();
    let info = ObjectInfo::new(fingerprint, fingerprint.etag(), attributes);
    Ok(ObjectInfo { arrived_nanos: clock::now_nanos(), ..info })
}
