//! Files on their way into the trash, and out of it. The caller's fences stand around both.
//!
//! They go in by rename, and come back as links, so the trash holds the whole table until the
//! catalog has named it again.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::record::Record;
use crate::files::tree::remove_dir_if_present;
use crate::handles::{Files, Mounts, Repairs};
use crate::index::unsaved::Locked;
use crate::limits::check_key;
use crate::objects::commit::NewVersion;
use crate::{
    Attributes, BucketName, Buckets, Context, Error, ListQuery, Listed, ObjectInfo, Objects,
    Precondition, Result, Scans, Staged, TrashHold, TrashMoves, Versions,
};
use mini_util::fail;

const PAGE: usize = 1024;

/// One directory of a table that is being dropped.
pub struct DroppedDir {
    /// It ends in a slash.
    pub dir: String,
    /// The keys in it that are not the table's.
    pub others: BTreeSet<String>,
    /// The table's keys that other tables read. They are put in the trash, and stay too.
    pub borrowed: BTreeSet<String>,
    /// Files that got there after this time are not the table's either.
    pub as_of: Option<i64>,
}

impl DroppedDir {
    pub fn keeps(&self, key: &str) -> bool {
        self.others.contains(key) || self.borrowed.contains(key)
    }
}

/// Where a table's files go back to. Those outside `from` keep their keys.
pub struct TrashRestore {
    pub hold: TrashHold,
    pub bucket: BucketName,
    pub from: String,
    pub to: String,
}

impl TrashRestore {
    fn key_of(&self, key: &str) -> String {
        key.strip_prefix(&self.from).map_or_else(|| key.to_owned(), |it| [&self.to, it].concat())
    }
}

impl TrashMoves<'_> {
    /// Whether a rename reaches the trash from `dir`, which ends in a slash.
    pub fn can_take(&self, bucket: &BucketName, dir: &str) -> Result<bool> {
        let path = format!("{bucket}/{}", dir.trim_end_matches('/'));
        Ok(Buckets(self.0).folder(bucket).is_none()
            && Mounts(self.0).find_mount(&path).context("inspect", &path)?.is_none())
    }

    /// Returns the number of files and their bytes, or `None` if the trash cannot take them. It can
    /// be repeated.
    pub fn move_in(
        &self,
        hold: &TrashHold,
        bucket: &BucketName,
        dirs: &[DroppedDir],
    ) -> Result<Option<(u64, u64)>> {
        // Waits out a commit that has passed the caller's fence.
        drop(self.0.index.lock());
        let attempt = || {
            if !hold.record_path().exists() {
                self.write_record(hold, bucket, dirs)?;
            }
            let record = Record::open(&hold.record_path())?;
            let (files, bytes) = record.totals()?;
            if files == 0 || bytes > hold.trash.max_bytes() {
                return Ok(None);
            }
            let stays = |key: &str| dirs.iter().any(|it| it.borrowed.contains(key));
            record.in_batches(|batch| self.move_batch(hold, bucket, batch, stays))?;
            Ok(Some((files, bytes)))
        };
        loop {
            match self.0.rebuilding(attempt) {
                Err(error) if error.is_disk_full() && hold.trash.give_way() => {}
                Err(error) if error.is_disk_full() || is_out_of_reach(&error) => {
                    tracing::warn!("a dropped table cannot be kept in the trash: {error}");
                    return Ok(None);
                }
                outcome => return outcome,
            }
        }
    }

    fn write_record(
        &self,
        hold: &TrashHold,
        bucket: &BucketName,
        dirs: &[DroppedDir],
    ) -> Result<()> {
        let (dir, unfinished) = (hold.dir(), hold.record_path().with_extension("new"));
        remove_dir_if_present(&dir)
            .and_then(|()| fail::point("trash.mkdir"))
            .and_then(|()| fs::create_dir_all(&dir))
            .context("create", dir.display())?;
        let record = Record::open(&unfinished)?;
        for DroppedDir { dir, others, as_of, .. } in dirs {
            self.visit_under(bucket, dir, |page| {
                let mut own = Vec::new();
                for Listed { key, info } in page.iter().filter(|it| !others.contains(&it.key)) {
                    let Some(info) = info else { continue };
                    let ctime =
                        || Files(self.0).ctime_nanos(bucket, key, info).context("inspect", key);
                    if as_of.is_none() || ctime()? <= *as_of {
                        own.push((key.as_str(), info));
                    }
                }
                record.add(own.into_iter()).map(|()| true)
            })?;
        }
        drop(record);
        let name = || {
            Files(self.0).sync_file(&File::open(&unfinished)?)?;
            fail::point("trash.record")?;
            fs::rename(&unfinished, hold.record_path())?;
            dir.ancestors().take(3).try_for_each(|it| Files(self.0).sync_dir(it))
        };
        name().context("write", hold.record_path().display())
    }

    /// Goes through the objects under `dir` while `visit` returns true. Returns whether it did so.
    fn visit_under(
        &self,
        bucket: &BucketName,
        dir: &str,
        mut visit: impl FnMut(&[Listed]) -> Result<bool>,
    ) -> Result<bool> {
        Scans(self.0).reconcile(bucket, dir)?;
        let mut next = Some(String::new());
        while let Some(after) = next {
            let query = ListQuery { prefix: dir, delimiter: "", after: &after, limit: PAGE };
            let page = Objects(self.0).list_index(bucket, query)?;
            if !visit(&page.entries)? {
                return Ok(false);
            }
            next = page.next_after().map(str::to_owned);
        }
        Ok(true)
    }

    fn move_batch(
        &self,
        hold: &TrashHold,
        bucket: &BucketName,
        batch: &[(String, ObjectInfo)],
        stays: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let paths: Vec<_> = batch.iter().map(|(key, info)| hold.path_of(key, info)).collect();
        let parents: BTreeSet<_> = paths.iter().filter_map(|it| it.parent()).collect();
        parents.iter().try_for_each(|it| fs::create_dir_all(it).context("create", it.display()))?;
        let mut to_mark = Vec::new();
        self.0.in_bulk(|locked| {
            for ((key, recorded), to) in batch.iter().zip(&paths) {
                let current = Repairs(self.0).repair(locked, bucket, key)?;
                let Some(file) = current.filter(|it| it.fingerprint == recorded.fingerprint) else {
                    continue;
                };
                let what = || format!("{bucket}/{key} to the trash");
                fail::point("trash.move").context("move", what())?;
                if Versions(self.0).mode(bucket).is_none() && !stays(key) {
                    let moved =
                        Files(self.0).unlink(bucket, key, &file, Some(to)).context("move", what());
                    Repairs(self.0).note_outcome(
                        locked,
                        (bucket, key),
                        moved,
                        Some(&file),
                        None,
                    )?;
                    continue;
                }
                match Files(self.0).link_file(bucket, key, &file, to) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                    // As exFAT says that it has no links.
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                        return Err(ErrorKind::Unsupported).context("link", what());
                    }
                    linked => linked.context("link", what())?,
                }
                to_mark.extend((!stays(key)).then_some((key, recorded)));
            }
            Ok::<_, Error>(())
        })?;
        let top = hold.dir();
        let changed =
            parents.iter().flat_map(|it| it.ancestors()).filter(|it| it.starts_with(&top));
        changed
            .filter(|_| self.0.fsync)
            .try_for_each(|it| Files(self.0).sync_dir(it).context("sync", it.display()))?;
        // Here, since the link has changed the ctime by which a resumed drop knows its own files.
        to_mark
            .into_iter()
            .try_for_each(|(key, recorded)| self.delete_if_like(bucket, key, recorded))
    }

    fn delete_if_like(&self, bucket: &BucketName, key: &str, recorded: &ObjectInfo) -> Result<()> {
        let is_like = |it: &ObjectInfo| it.fingerprint == recorded.fingerprint;
        Objects(self.0).delete_if(bucket, key, |current| Ok(current.is_some_and(is_like))).map(drop)
    }

    /// Whether the table has a file whose key starts with `prefix`.
    pub fn has_under(&self, hold: &TrashHold, prefix: &str) -> Result<bool> {
        Record::open(&hold.record_path())?.has_under(prefix)
    }

    /// Whether `dir` holds files, and only such as the table left there for others to read.
    pub fn holds_only_remains(
        &self,
        hold: &TrashHold,
        bucket: &BucketName,
        dir: &str,
    ) -> Result<bool> {
        let record = Record::open(&hold.record_path())?;
        self.0.rebuilding(|| {
            self.visit_under(bucket, dir, |page| {
                for Listed { key, info } in page {
                    let recorded = record.get(key)?.map(|it| it.fingerprint);
                    if recorded != info.as_ref().map(|it| it.fingerprint) {
                        return Ok(false);
                    }
                }
                Ok(!page.is_empty())
            })
        })
    }

    /// Makes the files objects again, with the ETags, headers and tags that they had.
    pub fn restore(&self, way: &TrashRestore) -> Result<()> {
        Record::open(&way.hold.record_path())?.in_batches(|batch| {
            batch.iter().try_for_each(|(key, info)| self.restore_file(way, key, info))
        })
    }

    fn restore_file(&self, way: &TrashRestore, old_key: &str, old: &ObjectInfo) -> Result<()> {
        let (bucket, key, path) =
            (&way.bucket, way.key_of(old_key), way.hold.path_of(old_key, old));
        check_key(&key)?;
        self.0.reserve.top_up();
        fail::point("trash.restore").context("restore", &key)?;
        let staged = self.stage_from_trash(&path, old)?;
        let fingerprint = staged.fingerprint()?;
        let attributes = old.attributes.clone().for_a_copy();
        let info = match fingerprint == old.fingerprint {
            true => ObjectInfo::new(fingerprint, old.etag.clone(), attributes),
            false => {
                let attributes = Attributes { checksum: None, ..attributes };
                ObjectInfo::new(fingerprint, fingerprint.etag(), attributes)
            }
        };
        let commit = |locked: &Locked<'_>, version: &mut NewVersion| {
            Objects(self.0).commit_past_fence(
                locked,
                bucket,
                &key,
                version,
                &Precondition::absent(),
            )
        };
        match Objects(self.0).commit_with(bucket, &key, NewVersion { staged, info }, commit) {
            Err(Error::PreconditionFailed) => {
                match Objects(self.0).get(bucket, &key).wait()?.info.fingerprint {
                    present if present == fingerprint => Ok(()),
                    _ => Err(ErrorKind::AlreadyExists)
                        .context("restore", format!("s3://{bucket}/{key}")),
                }
            }
            committed => committed.map(drop),
        }
    }

    fn stage_from_trash(&self, path: &Path, old: &ObjectInfo) -> Result<Staged> {
        let link = || -> io::Result<Staged> {
            let make = |to: &Path| fs::hard_link(path, to);
            let link = tempfile::Builder::new().make_in(&self.0.staging, make)?.into_temp_path();
            Ok(Staged::at(File::open(&link)?, link))
        };
        link().or_else(|_| {
            let source = File::open(path).context("open", path.display())?;
            let mut copy = Files(self.0).stage_on(None)?;
            copy.copy_to(0, source.take(old.size()))?;
            copy.set_mtime(old.fingerprint.mtime_nanos)?;
            Files(self.0).sync_file(&copy.file).context("sync", "a copy").map(|()| copy)
        })
    }

    /// Takes back what [`TrashMoves::restore`] has done so far, but for the keys that `stay`.
    pub fn undo_restore(&self, way: &TrashRestore, stays: impl Fn(&str) -> bool) -> Result<()> {
        Record::open(&way.hold.record_path())?.in_batches(|batch| {
            let keys = batch.iter().map(|(key, info)| (way.key_of(key), info));
            keys.filter(|(key, _)| !stays(key))
                .try_for_each(|(key, info)| self.delete_if_like(&way.bucket, &key, info))
        })
    }
}

/// There is a mount in between, or the filesystem has no links.
fn is_out_of_reach(error: &Error) -> bool {
    error.crosses_devices() || error.io_kind() == Some(ErrorKind::Unsupported)
}
