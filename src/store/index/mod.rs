//! The index's schema, and its statements on objects.

mod hot_rows;
pub(crate) mod loss;
mod rebuild;
mod repair;
pub(crate) mod unsaved;
pub(crate) mod upload_rows;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use crate::model::object::Fingerprint;
use crate::{Attributes, BucketName, ObjectInfo};
use mini_util::db::{RowSet, Schema, from_json, to_json};
use unsaved::View;

pub const SCHEMA: Schema = Schema {
    file_name: crate::data_dir::INDEX_DB,
    migrations: &[FORMAT_1, FORMAT_2],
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

// A row of format 1 has no time of arrival, and its mtime stands for that. The modules `loss` and
// `volumes` describe their tables.
const FORMAT_2: &str = "
ALTER TABLE objects ADD COLUMN arrived INTEGER;
ALTER TABLE pending ADD COLUMN arrived INTEGER;
CREATE TABLE loss (id INTEGER PRIMARY KEY CHECK (id = 0));
INSERT INTO loss SELECT 0
    WHERE NOT EXISTS (SELECT 1 FROM objects) AND NOT EXISTS (SELECT 1 FROM pending);
CREATE TABLE recovered (bucket TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE volumes (
    path TEXT PRIMARY KEY, folder BLOB, device INTEGER NOT NULL
) WITHOUT ROWID;
";

/// All that the index has on the objects of the buckets in `list`, which is an SQL list.
pub fn rows_of(list: &str) -> RowSet {
    let of_bucket = format!("bucket IN {list}");
    let uploads =
        format!("SELECT attributes ->> 'upload_id' FROM {{db}}.objects WHERE {of_bucket}");
    RowSet(vec![
        ("objects", of_bucket.clone()),
        ("parts", format!("upload IN ({uploads})")),
        ("recovered", of_bucket),
        ("volumes", format!("substr(path, 1, instr(path || '/', '/') - 1) IN {list}")),
    ])
}

/// Statements that end the bucket's unfinished uploads. The next walk removes their files.
pub fn ending_uploads_of(bucket: &BucketName) -> String {
    format!(
        "DELETE FROM parts WHERE upload IN (SELECT id FROM uploads WHERE bucket = '{bucket}');
         DELETE FROM uploads WHERE bucket = '{bucket}';"
    )
}

/// The keys, sizes and mtimes of a bucket's first plain files.
pub fn some_files_of(
    db: &Connection,
    bucket: &BucketName,
    limit: usize,
) -> Result<Vec<(String, i64, i64)>> {
    db.prepare("SELECT key, size, mtime FROM objects WHERE bucket = ?1 AND NOT in_overflow")?
        .query_map([bucket], |row| Ok((key_in(row, 0)?.to_owned(), row.get(1)?, row.get(2)?)))?
        .take(limit)
        .collect()
}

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

/// Reads six columns from `first` on: size, mtime, in_overflow, etag, attributes and arrived.
fn info_in(row: &Row<'_>, first: usize) -> Result<ObjectInfo> {
    let size = row.get::<_, i64>(first)?.cast_unsigned();
    let mtime_nanos = row.get(first + 1)?;
    Ok(ObjectInfo {
        fingerprint: Fingerprint { size, mtime_nanos },
        arrived_nanos: row.get::<_, Option<i64>>(first + 5)?.unwrap_or(mtime_nanos),
        in_overflow: row.get(first + 2)?,
        etag: row.get(first + 3)?,
        attributes: from_json(row, first + 4)?,
        version: None,
    })
}

/// Whether a whole row of `objects` or `pending` can be read. They end in the same eight columns.
pub(super) fn is_sound(row: &Row<'_>) -> bool {
    let first = row.as_ref().column_count() - 8;
    row.get::<_, BucketName>(first).is_ok()
        && key_in(row, first + 1).is_ok()
        && info_in(row, first + 2).is_ok()
}

pub(super) fn get(view: View<'_>, bucket: &BucketName, key: &str) -> Result<Option<ObjectInfo>> {
    match view.unsaved.get(bucket, key) {
        Some(unsaved) => Ok(unsaved.clone()),
        None => saved(view.db, bucket, key.as_bytes()),
    }
}

fn saved(db: &Connection, bucket: &BucketName, key: &[u8]) -> Result<Option<ObjectInfo>> {
    db.prepare_cached(
        "SELECT size, mtime, in_overflow, etag, attributes, arrived FROM objects
         WHERE bucket = ?1 AND key = ?2",
    )?
    .query_row(params![bucket, key], |row| info_in(row, 0))
    .optional()
}

/// Goes through the objects from `from` and below `until`, in order, while `visit` returns true.
pub(super) fn visit(
    view: View<'_>,
    bucket: &BucketName,
    (from, until): (&[u8], &[u8]),
    mut visit: impl FnMut(&str, &dyn Fn() -> Result<ObjectInfo>) -> Result<bool>,
) -> Result<()> {
    let mut statement = view.db.prepare_cached(
        "SELECT size, mtime, in_overflow, etag, attributes, arrived, key FROM objects
         WHERE bucket = ?1 AND key >= ?2 AND key < ?3 ORDER BY key",
    )?;
    let mut rows = statement.query(params![bucket, from, until])?;
    let mut unsaved = view.unsaved.between(bucket, from, until).peekable();
    loop {
        let row = rows.next()?;
        let key = row.map(|row| key_in(row, 6)).transpose()?;
        let mut is_replaced = false;
        while let Some((newer, info)) =
            unsaved.next_if(|(newer, _)| key.is_none_or(|key| *newer <= key.as_bytes()))
        {
            is_replaced = key.map(str::as_bytes) == Some(newer);
            if let Some(info) = info
                && !visit(&String::from_utf8_lossy(newer), &|| Ok(info.clone()))?
            {
                return Ok(());
            }
        }
        let (Some(row), Some(key)) = (row, key) else { return Ok(()) };
        if !is_replaced && !visit(key, &|| info_in(row, 0))? {
            return Ok(());
        }
    }
}

pub(super) fn first_under(
    view: View<'_>,
    bucket: &BucketName,
    prefix: &str,
) -> Result<Option<String>> {
    first_between(view, bucket, prefix.as_bytes(), &past(prefix))
}

pub(super) fn first_between(
    view: View<'_>,
    bucket: &BucketName,
    from: &[u8],
    until: &[u8],
) -> Result<Option<String>> {
    let mut first = None;
    visit(view, bucket, (from, until), |key, _| {
        first = Some(key.to_owned());
        Ok(false)
    })?;
    Ok(first)
}

pub(super) fn any_under(view: View<'_>, bucket: &BucketName, prefix: &str) -> Result<bool> {
    Ok(first_under(view, bucket, prefix)?.is_some())
}

/// The number of objects under `prefix`, and their bytes.
pub(super) fn totals(view: View<'_>, bucket: &BucketName, prefix: &str) -> Result<(u64, u64)> {
    let (from, until) = (prefix.as_bytes(), past(prefix));
    let _snapshot = view.db.unchecked_transaction()?;
    let select = "SELECT count(*), coalesce(sum(size), 0) FROM objects
                  WHERE bucket = ?1 AND key >= ?2 AND key < ?3";
    let (mut objects, mut bytes): (i64, i64) = (view.db.prepare_cached(select)?)
        .query_row(params![bucket, from, until], |row| row.try_into())?;
    for (key, new) in view.unsaved.between(bucket, from, &until) {
        let old = saved(view.db, bucket, key)?;
        let size = |info: Option<&ObjectInfo>| info.map_or(0, |it| it.size().cast_signed());
        objects += i64::from(new.is_some()) - i64::from(old.is_some());
        bytes += size(new) - size(old.as_ref());
    }
    Ok((objects.cast_unsigned(), bytes.cast_unsigned()))
}

pub(super) fn set(
    db: &Connection,
    bucket: &BucketName,
    key: &[u8],
    info: &ObjectInfo,
) -> Result<()> {
    write(db, "INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?)", bucket, key, info)
}

/// Records the commit about to happen. It replaces the last one, whose row must be saved.
pub(super) fn set_pending(
    db: &Connection,
    bucket: &BucketName,
    key: &str,
    info: &ObjectInfo,
) -> Result<()> {
    let statement = "INSERT OR REPLACE INTO pending VALUES (0, ?, ?, ?, ?, ?, ?, ?, ?)";
    write(db, statement, bucket, key.as_bytes(), info)
}

/// For a key whose row is saved and about to change. If that row were lost, the pending one would
/// bring back what the change took away, such as a public ACL.
pub(super) fn forget_pending(db: &Connection, bucket: &BucketName, key: &str) -> Result<()> {
    db.prepare_cached("DELETE FROM pending WHERE bucket = ?1 AND key = ?2")?
        .execute(params![bucket, key.as_bytes()])
        .map(drop)
}

pub(super) fn pending(db: &Connection) -> Result<Option<(BucketName, String, ObjectInfo)>> {
    db.prepare_cached(
        "SELECT size, mtime, in_overflow, etag, attributes, arrived, bucket, key FROM pending",
    )?
    .query_row([], |row| Ok((row.get(6)?, key_in(row, 7)?.to_owned(), info_in(row, 0)?)))
    .optional()
}

fn write(
    db: &Connection,
    statement: &str,
    bucket: &BucketName,
    key: &[u8],
    info: &ObjectInfo,
) -> Result<()> {
    let ObjectInfo { fingerprint, in_overflow, etag, attributes, arrived_nanos, .. } = info;
    let attributes = (*attributes != Attributes::default()).then(|| to_json(attributes));
    db.prepare_cached(statement)?.execute(params![
        bucket,
        key,
        fingerprint.size.cast_signed(),
        fingerprint.mtime_nanos,
        in_overflow,
        etag,
        attributes.transpose()?,
        arrived_nanos
    ])?;
    Ok(())
}

pub(super) fn remove(db: &Connection, bucket: &BucketName, key: &[u8]) -> Result<()> {
    db.prepare_cached("DELETE FROM objects WHERE bucket = ?1 AND key = ?2")?
        .execute(params![bucket, key])?;
    Ok(())
}
