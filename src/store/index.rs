//! The index's schema, and its statements on objects.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::object::Fingerprint;
use super::{Attributes, BucketName, ObjectInfo};
use crate::db::{Schema, from_json, to_json};

pub(crate) const SCHEMA: Schema = Schema {
    file_name: "index.db",
    migrations: &[FORMAT_1],
    remedy: "If it is damaged, delete index.db and index.db-wal: mini rebuilds them from the files, \
             and loses only content headers, tags, checksums and unfinished uploads",
};

// Keys are blobs so that they sort by byte, and so that `key || 0xFF` bounds a prefix.
const FORMAT_1: &str = "
CREATE TABLE objects (
    bucket TEXT NOT NULL, key BLOB NOT NULL, size INTEGER NOT NULL, mtime INTEGER NOT NULL,
    in_overflow INTEGER NOT NULL, etag TEXT NOT NULL, attributes TEXT,
    PRIMARY KEY (bucket, key)
) WITHOUT ROWID;
CREATE TABLE pending (
    id INTEGER PRIMARY KEY CHECK (id = 0),
    bucket TEXT NOT NULL, key BLOB NOT NULL, size INTEGER NOT NULL, mtime INTEGER NOT NULL,
    in_overflow INTEGER NOT NULL, etag TEXT NOT NULL, attributes TEXT
);
CREATE TABLE uploads (
    id TEXT PRIMARY KEY, bucket TEXT NOT NULL, key BLOB NOT NULL, started INTEGER NOT NULL,
    attributes TEXT, checksum TEXT
) WITHOUT ROWID;
CREATE INDEX uploads_by_key ON uploads (bucket, key, id);
CREATE TABLE parts (
    upload TEXT NOT NULL, number INTEGER NOT NULL, file TEXT NOT NULL, info TEXT NOT NULL,
    PRIMARY KEY (upload, number)
) WITHOUT ROWID;
";

/// The bound above every key that starts with `prefix`. UTF-8 never holds the byte 0xFF.
pub(super) fn past(prefix: &str) -> Vec<u8> {
    [prefix.as_bytes(), &[0xFF]].concat()
}

/// The least bound above `key` alone.
pub(super) fn after(key: &str) -> Vec<u8> {
    [key.as_bytes(), &[0]].concat()
}

pub(super) fn key_in<'row>(row: &'row Row<'_>, column: usize) -> Result<&'row str> {
    str::from_utf8(row.get_ref(column)?.as_blob()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Blob, error.into())
    })
}

/// Reads the first five columns: size, mtime, in_overflow, etag and attributes.
pub(super) fn info_in(row: &Row<'_>) -> Result<ObjectInfo> {
    let size = row.get::<_, i64>(0)?.cast_unsigned();
    Ok(ObjectInfo {
        fingerprint: Fingerprint { size, mtime_nanos: row.get(1)? },
        in_overflow: row.get(2)?,
        etag: row.get(3)?,
        attributes: from_json(row, 4)?,
    })
}

pub(super) fn get(db: &Connection, bucket: &BucketName, key: &str) -> Result<Option<ObjectInfo>> {
    db.prepare_cached(
        "SELECT size, mtime, in_overflow, etag, attributes FROM objects
         WHERE bucket = ?1 AND key = ?2",
    )?
    .query_row(params![bucket, key.as_bytes()], info_in)
    .optional()
}

pub(super) fn any_under(db: &Connection, bucket: &BucketName, prefix: &str) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM objects WHERE bucket = ?1 AND key >= ?2 AND key < ?3")?
        .exists(params![bucket, prefix.as_bytes(), past(prefix)])
}

pub(super) fn set(
    db: &Connection,
    bucket: &BucketName,
    key: &str,
    info: &ObjectInfo,
) -> Result<()> {
    write(db, "INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?)", bucket, key, info)
}

/// Records the commit about to happen. One commit runs at a time, so it replaces the last one.
pub(super) fn set_pending(
    db: &Connection,
    bucket: &BucketName,
    key: &str,
    info: &ObjectInfo,
) -> Result<()> {
    write(db, "INSERT OR REPLACE INTO pending VALUES (0, ?, ?, ?, ?, ?, ?, ?)", bucket, key, info)
}

pub(super) fn pending(db: &Connection) -> Result<Option<(BucketName, String, ObjectInfo)>> {
    db.prepare_cached(
        "SELECT size, mtime, in_overflow, etag, attributes, bucket, key FROM pending",
    )?
    .query_row([], |row| Ok((row.get(5)?, key_in(row, 6)?.to_owned(), info_in(row)?)))
    .optional()
}

fn write(
    db: &Connection,
    statement: &str,
    bucket: &BucketName,
    key: &str,
    info: &ObjectInfo,
) -> Result<()> {
    let ObjectInfo { fingerprint, in_overflow, etag, attributes } = info;
    let attributes = (*attributes != Attributes::default()).then(|| to_json(attributes));
    db.prepare_cached(statement)?.execute(params![
        bucket,
        key.as_bytes(),
        fingerprint.size.cast_signed(),
        fingerprint.mtime_nanos,
        in_overflow,
        etag,
        attributes.transpose()?
    ])?;
    Ok(())
}

pub(super) fn remove(db: &Connection, bucket: &BucketName, key: &str) -> Result<()> {
    db.prepare_cached("DELETE FROM objects WHERE bucket = ?1 AND key = ?2")?
        .execute(params![bucket, key.as_bytes()])?;
    Ok(())
}
