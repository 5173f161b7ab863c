//! Multipart uploads in progress. Their rows are in the index and their parts in `uploads/<id>/`.
//!
//! A completed upload's part rows stay as long as its object does, to answer reads by part.

use std::fs;
use std::path::PathBuf;

use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};

use super::commit::check_key;
use super::error::Context;
use super::place::remove_dir_if_present;
use super::stage::Place;
use super::{Algorithm, Attributes, BucketName, Checksum, Error, ObjectInfo, PartInfo};
use super::{Result, Staged, Store, assembly, index};
use crate::db::{from_json, to_json};
use crate::{clock, random};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UploadChecksum {
    pub(crate) algorithm: Algorithm,
    /// The object gets the checksum of its bytes, not that of its parts' checksums.
    pub(crate) full_object: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Upload {
    pub(crate) id: String,
    pub(crate) bucket: BucketName,
    pub(crate) key: String,
    pub(crate) started_nanos: i64,
    pub(crate) attributes: Attributes,
    pub(crate) checksum: Option<UploadChecksum>,
}

impl Store {
    pub(crate) fn create_upload(
        &self,
        bucket: &BucketName,
        key: &str,
        attributes: Attributes,
        checksum: Option<UploadChecksum>,
    ) -> Result<Upload> {
        check_key(key)?;
        let db = self.0.index.writer();
        self.require_bucket(bucket)?;
        let started_nanos = clock::now_nanos();
        // The time comes first so that one key's uploads list in the order they began.
        let id = format!("{started_nanos:016x}{}", random::hex(12));
        let dir = self.parts_dir(&id);
        fs::create_dir(&dir)
            .and_then(|()| self.sync_dir(&self.0.parts))
            .context("create", dir.display())?;
        db.prepare_cached("INSERT INTO uploads VALUES (?, ?, ?, ?, ?, ?)")?.execute(params![
            id,
            bucket,
            key.as_bytes(),
            started_nanos,
            to_json(&attributes)?,
            to_json(&checksum)?
        ])?;
        self.0.assemblies.open(&id);
        Ok(Upload {
            id,
            bucket: bucket.clone(),
            key: key.into(),
            started_nanos,
            attributes,
            checksum,
        })
    }

    /// An id is only good for the key that it was created for. Never waits for a lock.
    pub(crate) fn upload(&self, bucket: &BucketName, key: &str, id: &str) -> Result<Upload> {
        self.require_bucket(bucket)?;
        self.0.index.read(|db| find(db, bucket, key, id))
    }

    /// The uploads under `prefix`, in order of key and then id.
    pub(crate) fn uploads(&self, bucket: &BucketName, prefix: &str) -> Result<Vec<Upload>> {
        self.require_bucket(bucket)?;
        Ok(self.0.index.read(|db| {
            db.prepare_cached(
                "SELECT * FROM uploads WHERE bucket = ?1 AND key >= ?2 AND key < ?3
                 ORDER BY key, id",
            )?
            .query_map(params![bucket, prefix.as_bytes(), index::past(prefix)], upload_in)?
            .collect::<rusqlite::Result<_>>()
        })?)
    }

    /// Adds a part, replacing any with the same number.
    pub(crate) fn put_part(
        &self,
        upload: &Upload,
        number: u32,
        mut staged: Staged,
        etag: String,
        checksum: Option<Checksum>,
    ) -> Result<PartInfo> {
        let dir = self.parts_dir(&upload.id);
        self.sync_file(&staged.file).context("sync a part in", dir.display())?;
        let part = PartInfo {
            number,
            size: staged.written,
            etag,
            checksum,
            modified_nanos: clock::now_nanos(),
        };
        let file = match &staged.place {
            Place::Slot(slot) if slot.remaining == 0 => assembly::FILE_NAME.to_owned(),
            Place::Slot(_) => {
                return Err(Error::InvalidPart("the part is shorter than it declared".into()));
            }
            // A new name for each version of a part, so that its row never describes another's bytes.
            Place::Own(_) => format!("{number}-{}", random::hex(8)),
        };

        let db = self.0.index.writer();
        find(&db, &upload.bucket, &upload.key, &upload.id)?;
        let replaced: Option<String> = db
            .prepare_cached("SELECT file FROM parts WHERE upload = ?1 AND number = ?2")?
            .query_row(params![upload.id, number], |row| row.get(0))
            .optional()?;
        if file != assembly::FILE_NAME {
            staged
                .persist(|path| fs::rename(path, dir.join(&file)))
                .context("write to", dir.display())?;
        }
        self.sync_dir(&dir).context("sync", dir.display())?;
        db.prepare_cached("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?)")?.execute(params![
            upload.id,
            number,
            file,
            to_json(&part)?
        ])?;
        drop(db);

        if let Some(replaced) = replaced.filter(|it| it != assembly::FILE_NAME) {
            // If this fails, the file goes with its directory.
            let _ = fs::remove_file(dir.join(replaced));
        }
        Ok(part)
    }

    /// The parts of an upload, or of the object that it became, in order.
    pub(crate) fn parts(&self, upload_id: &str) -> Result<Vec<PartInfo>> {
        Ok(self.parts_with_files(upload_id)?.into_iter().map(|(part, _)| part).collect())
    }

    pub(super) fn parts_with_files(&self, upload_id: &str) -> Result<Vec<(PartInfo, PathBuf)>> {
        let dir = self.parts_dir(upload_id);
        let read = |row: &Row<'_>| {
            let file = dir.join(row.get::<_, String>(1)?);
            Ok(from_json::<Option<PartInfo>>(row, 0)?.map(|part| (part, file)))
        };
        Ok(self.0.index.read(|db| {
            db.prepare_cached("SELECT info, file FROM parts WHERE upload = ?1 ORDER BY number")?
                .query_map([upload_id], read)?
                .filter_map(rusqlite::Result::transpose)
                .collect::<rusqlite::Result<_>>()
        })?)
    }

    pub(crate) fn abort_upload(&self, upload: &Upload) -> Result<()> {
        let db = self.0.index.writer();
        find(&db, &upload.bucket, &upload.key, &upload.id)?;
        end(&db, &upload.id, &[])?;
        drop(db);
        self.remove_part_files(&upload.id)
    }

    pub(super) fn abort_uploads_in(&self, db: &Connection, bucket: &BucketName) -> Result<()> {
        let mut statement = db.prepare_cached("SELECT id FROM uploads WHERE bucket = ?1")?;
        let ids = statement.query_map([bucket], |row| row.get(0))?;
        for id in ids.collect::<rusqlite::Result<Vec<String>>>()? {
            end(db, &id, &[])?;
            self.remove_part_files(&id)?;
        }
        Ok(())
    }

    /// Removes the parts that a crash left without an upload.
    pub(super) fn remove_orphaned_parts(&self) -> Result<()> {
        let entries = fs::read_dir(&self.0.parts).context("list", self.0.parts.display())?;
        for id in entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()) {
            // The writer, because an upload being created has its directory before its row.
            let db = self.0.index.writer();
            let alive = db.prepare_cached("SELECT 1 FROM uploads WHERE id = ?1")?.exists([&id])?;
            drop(db);
            if !alive && self.parts_dir(&id).is_dir() {
                self.remove_part_files(&id)?;
            }
        }
        Ok(())
    }

    pub(super) fn remove_part_files(&self, upload_id: &str) -> Result<()> {
        self.0.assemblies.close(upload_id);
        let dir = self.parts_dir(upload_id);
        remove_dir_if_present(&dir).context("remove", dir.display())
    }

    pub(super) fn parts_dir(&self, upload_id: &str) -> PathBuf {
        self.0.parts.join(upload_id)
    }
}

pub(super) fn find(db: &Connection, bucket: &BucketName, key: &str, id: &str) -> Result<Upload> {
    db.prepare_cached("SELECT * FROM uploads WHERE id = ?1 AND bucket = ?2 AND key = ?3")?
        .query_row(params![id, bucket, key.as_bytes()], upload_in)
        .optional()?
        .ok_or(Error::NoSuchUpload)
}

/// Removes an upload's row, and leaves it exactly the parts in `kept`.
pub(super) fn end(db: &Connection, id: &str, kept: &[PartInfo]) -> rusqlite::Result<()> {
    let transaction = db.unchecked_transaction()?;
    db.prepare_cached("DELETE FROM uploads WHERE id = ?1")?.execute([id])?;
    db.prepare_cached("DELETE FROM parts WHERE upload = ?1")?.execute([id])?;
    for part in kept {
        db.prepare_cached("INSERT INTO parts VALUES (?, ?, '', ?)")?.execute(params![
            id,
            part.number,
            to_json(part)?
        ])?;
    }
    transaction.commit()
}

/// Drops the part rows of an object that `new` has replaced, or that is gone.
pub(super) fn forget_parts_of(
    db: &Connection,
    old: &ObjectInfo,
    new: Option<&ObjectInfo>,
) -> rusqlite::Result<()> {
    if let Some(id) = &old.attributes.upload_id
        && new.is_none_or(|new| new.attributes.upload_id.as_ref() != Some(id))
    {
        db.prepare_cached("DELETE FROM parts WHERE upload = ?1")?.execute([id])?;
    }
    Ok(())
}

fn upload_in(row: &Row<'_>) -> rusqlite::Result<Upload> {
    Ok(Upload {
        id: row.get(0)?,
        bucket: row.get(1)?,
        key: index::key_in(row, 2)?.to_owned(),
        started_nanos: row.get(3)?,
        attributes: from_json(row, 4)?,
        checksum: from_json(row, 5)?,
    })
}
