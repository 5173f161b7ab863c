//! The schema of `versions.db`, and its statements.

use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::{Deserialize, Serialize};

use super::change::Journal;
use crate::error::VERSIONS_REMEDY;
use crate::model::object::Fingerprint;
use crate::{Attributes, BucketName, ObjectInfo, PartInfo, VersionId, index};
use mini_util::db::{Schema, from_json, to_json};

pub const SCHEMA: Schema = Schema {
    file_name: crate::data_dir::VERSIONS_DB,
    migrations: &[FORMAT_1, FORMAT_2],
    remedy: VERSIONS_REMEDY,
};

const FORMAT_1: &str = "
CREATE TABLE versions (
    bucket TEXT NOT NULL, key BLOB NOT NULL, sequence INTEGER NOT NULL, is_null INTEGER NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('current', 'archived', 'marker')),
    size INTEGER NOT NULL, mtime INTEGER NOT NULL, etag TEXT NOT NULL, attributes TEXT,
    PRIMARY KEY (bucket, key, sequence DESC)
) WITHOUT ROWID;
CREATE UNIQUE INDEX null_versions ON versions (bucket, key) WHERE is_null;
CREATE TABLE parts (upload TEXT PRIMARY KEY, parts TEXT NOT NULL);
CREATE TABLE journal (id INTEGER PRIMARY KEY CHECK (id = 0), bucket TEXT NOT NULL, change TEXT NOT NULL);
";

const FORMAT_2: &str = "ALTER TABLE versions ADD COLUMN arrived INTEGER;";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    /// Its bytes are the key's plain file.
    Current,
    Archived,
    Marker,
}

impl State {
    const ALL: [Self; 3] = [Self::Current, Self::Archived, Self::Marker];

    fn name(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Archived => "archived",
            Self::Marker => "marker",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) sequence: i64,
    pub(super) is_null: bool,
    pub(super) state: State,
    /// A marker has only its time.
    pub(super) fingerprint: Fingerprint,
    pub(super) etag: String,
    pub(super) attributes: Attributes,
    /// `None` in format 1.
    pub(super) arrived: Option<i64>,
}

impl Row {
    pub(super) fn current(sequence: i64, is_null: bool, info: &ObjectInfo) -> Self {
        let ObjectInfo { fingerprint, etag, attributes, .. } = info.clone();
        let arrived = Some(info.arrived_nanos);
        Self { sequence, is_null, state: State::Current, fingerprint, etag, attributes, arrived }
    }

    pub(super) fn marker(sequence: i64, is_null: bool, mtime_nanos: i64) -> Self {
        let (fingerprint, (etag, attributes)) =
            (Fingerprint { size: 0, mtime_nanos }, Default::default());
        let arrived = Some(mtime_nanos);
        Self { sequence, is_null, state: State::Marker, fingerprint, etag, attributes, arrived }
    }

    pub(super) fn arrived_nanos(&self) -> i64 {
        self.arrived.unwrap_or(self.fingerprint.mtime_nanos)
    }

    pub(super) fn id(&self, key: &str) -> VersionId {
        if self.is_null { VersionId::Null } else { VersionId::unique(key, self.sequence) }
    }

    pub(super) fn describes(&self, file: Fingerprint) -> bool {
        self.state == State::Current && self.fingerprint == file
    }

    /// `None` for a marker.
    pub(super) fn info(&self, key: &str) -> Option<ObjectInfo> {
        (self.state != State::Marker).then(|| ObjectInfo {
            version: Some(self.id(key)),
            arrived_nanos: self.arrived_nanos(),
            ..ObjectInfo::new(self.fingerprint, self.etag.clone(), self.attributes.clone())
        })
    }
}

const SELECT: &str =
    "SELECT sequence, is_null, state, size, mtime, etag, attributes, arrived FROM versions";

fn row_in(row: &rusqlite::Row<'_>) -> Result<Row> {
    let name = row.get_ref(2)?.as_str()?;
    let state = State::ALL.into_iter().find(|it| it.name() == name);
    let size = row.get::<_, i64>(3)?.cast_unsigned();
    Ok(Row {
        sequence: row.get(0)?,
        is_null: row.get(1)?,
        state: state.ok_or(rusqlite::types::FromSqlError::InvalidType)?,
        fingerprint: Fingerprint { size, mtime_nanos: row.get(4)? },
        etag: row.get(5)?,
        attributes: from_json(row, 6)?,
        arrived: row.get(7)?,
    })
}

/// Up to `limit` of a key's rows, from `newest` backwards.
pub(super) fn from(
    db: &Connection,
    bucket: &BucketName,
    key: &str,
    newest: i64,
    limit: usize,
) -> Result<Vec<Row>> {
    let select = format!(
        "{SELECT} WHERE bucket = ?1 AND key = ?2 AND sequence <= ?3 ORDER BY sequence DESC"
    );
    let mut select = db.prepare_cached(&select)?;
    select.query_map(params![bucket, key.as_bytes(), newest], row_in)?.take(limit).collect()
}

pub(super) fn latest(db: &Connection, bucket: &BucketName, key: &str) -> Result<Option<Row>> {
    Ok(from(db, bucket, key, i64::MAX, 1)?.pop())
}

pub(super) fn with_id(
    db: &Connection,
    bucket: &BucketName,
    key: &str,
    id: VersionId,
) -> Result<Option<Row>> {
    if let VersionId::Unique { sequence, .. } = id {
        return Ok(from(db, bucket, key, sequence, 1)?.pop().filter(|it| it.id(key) == id));
    }
    let select =
        format!("{SELECT} INDEXED BY null_versions WHERE bucket = ?1 AND key = ?2 AND is_null");
    db.prepare_cached(&select)?.query_row(params![bucket, key.as_bytes()], row_in).optional()
}

/// The least key with a row, from `from` and below `until`.
pub(super) fn first_key(
    db: &Connection,
    bucket: &BucketName,
    from: &[u8],
    until: &[u8],
) -> Result<Option<String>> {
    let select =
        "SELECT key FROM versions WHERE bucket = ?1 AND key >= ?2 AND key < ?3 ORDER BY key";
    db.prepare_cached(select)?
        .query_row(params![bucket, from, until], |row| index::key_in(row, 0).map(str::to_owned))
        .optional()
}

/// What a listing of objects does not show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Noncurrent {
    pub versions: u64,
    pub markers: u64,
    pub bytes: u64,
}

pub(super) fn noncurrent(db: &Connection, bucket: &BucketName) -> Result<Noncurrent> {
    let mut select = db.prepare_cached(
        "SELECT count(*) FILTER (WHERE state = 'archived'), count(*) FILTER (WHERE state = 'marker'),
                coalesce(sum(size), 0)
         FROM versions WHERE bucket = ?1 AND state != 'current'",
    )?;
    select.query_row([bucket], |row| {
        let number = |at| row.get(at).map(i64::cast_unsigned);
        Ok(Noncurrent { versions: number(0)?, markers: number(1)?, bytes: number(2)? })
    })
}

pub(super) fn first_current(
    db: &Connection,
    bucket: &BucketName,
    prefix: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Option<String>> {
    let mut select = db.prepare_cached(
        "SELECT key FROM versions WHERE bucket = ?1 AND key >= ?2 AND key < ?3 AND state = 'current'",
    )?;
    let range = params![bucket, prefix.as_bytes(), index::past(prefix)];
    let mut keys = select.query_map(range, |row| index::key_in(row, 0).map(str::to_owned))?;
    keys.find(|key| key.as_deref().map_or(true, &is_wanted)).transpose()
}

/// The buckets that have rows, found without reading them all.
pub(super) fn buckets(db: &Connection) -> Result<Vec<BucketName>> {
    let mut select = db.prepare("SELECT min(bucket) FROM versions WHERE bucket > ?1")?;
    let mut found = Vec::<BucketName>::new();
    while let Some(next) = select.query_row([found.last().map_or("", |it| it)], |row| row.get(0))? {
        found.push(next);
    }
    Ok(found)
}

pub(super) fn replace(
    db: &Connection,
    bucket: &BucketName,
    key: &str,
    old: &[Row],
    new: &[Row],
) -> Result<()> {
    for row in old {
        db.prepare_cached("DELETE FROM versions WHERE bucket = ?1 AND key = ?2 AND sequence = ?3")?
            .execute(params![bucket, key.as_bytes(), row.sequence])?;
    }
    for Row { sequence, is_null, state, fingerprint, etag, attributes, arrived } in new {
        db.prepare_cached("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(
            params![
                bucket,
                key.as_bytes(),
                sequence,
                is_null,
                state.name(),
                fingerprint.size.cast_signed(),
                fingerprint.mtime_nanos,
                etag,
                to_json(attributes)?,
                arrived,
            ],
        )?;
    }
    Ok(())
}

pub(super) fn journal(db: &Connection) -> Result<Option<(BucketName, Journal)>> {
    let read = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, from_json(row, 1)?));
    db.prepare_cached("SELECT bucket, change FROM journal")?.query_row([], read).optional()
}

pub(super) fn set_journal(db: &Connection, bucket: &BucketName, change: &Journal) -> Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO journal VALUES (0, ?, ?)")?
        .execute(params![bucket, to_json(change)?])
        .map(drop)
}

pub(super) fn clear_journal(db: &Connection) -> Result<()> {
    db.prepare_cached("DELETE FROM journal")?.execute([]).map(drop)
}

/// The parts of a version that an upload made. The index forgets them once it is not the latest.
pub(super) fn parts(db: &Connection, upload: &str) -> Result<Vec<PartInfo>> {
    let mut select = db.prepare_cached("SELECT parts FROM parts WHERE upload = ?1")?;
    Ok(select.query_row([upload], |row| from_json(row, 0)).optional()?.unwrap_or_default())
}

pub(super) fn keep_parts(db: &Connection, upload: &str, parts: &[PartInfo]) -> Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO parts VALUES (?, ?)")?
        .execute(params![upload, to_json(&parts)?])
        .map(drop)
}

pub(super) fn forget_parts(db: &Connection, upload: &str) -> Result<()> {
    db.prepare_cached("DELETE FROM parts WHERE upload = ?1")?.execute([upload]).map(drop)
}
