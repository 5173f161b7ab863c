//! One key's versions, as far as a change needs them. It does no I/O once it is loaded.

use rusqlite::Connection;

use super::rows::{self, Row, State};
use crate::model::object::Fingerprint;
use crate::{BucketName, Error, Governance, ObjectInfo, Result, VersionId, Versioning};
use mini_util::clock;

#[derive(Default)]
pub(super) struct Chain {
    pub(super) key: String,
    /// As they are in the database: the latest two, the null version, and one that was asked for.
    pub(super) stored: Vec<Row>,
    /// As they are, or will be. The latest comes first.
    pub(super) rows: Vec<Row>,
}

impl Chain {
    /// No change may be under way.
    pub(super) fn load(
        db: &Connection,
        bucket: &BucketName,
        key: &str,
        wanted: Option<VersionId>,
    ) -> rusqlite::Result<Self> {
        let mut stored = rows::from(db, bucket, key, i64::MAX, 2)?;
        if stored.len() == 2 {
            for id in wanted.into_iter().chain([VersionId::Null]) {
                stored.extend(rows::with_id(db, bucket, key, id)?);
            }
            stored.sort_by_key(|row| std::cmp::Reverse(row.sequence));
            stored.dedup();
        }
        Ok(Self { key: key.to_owned(), rows: stored.clone(), stored })
    }

    /// Takes in what has happened to the plain file without a row: a write before versioning, or an
    /// edit outside the server. The same file always gives the same result, so a read saves
    /// nothing.
    pub(super) fn follow(&mut self, file: Option<&ObjectInfo>) {
        let has_null = self.rows.iter().any(|row| row.is_null);
        match (self.rows.first_mut().filter(|row| row.state == State::Current), file) {
            (Some(row), Some(file)) if row.fingerprint != file.fingerprint => {
                let Fingerprint { size, mtime_nanos } = file.fingerprint;
                row.fingerprint = file.fingerprint;
                if row.etag != file.etag {
                    // Other bytes are another version. So are each of several files that are
                    // moved here in turn, though all are older than the row.
                    let step = (mtime_nanos ^ size.cast_signed()).rem_euclid(999_983) + 1;
                    let least = row.sequence.saturating_add(step);
                    row.sequence = mtime_nanos.min(i64::MAX / 2).max(least);
                    (row.etag, row.arrived) = (file.etag.clone(), Some(file.arrived_nanos));
                    row.attributes.forget_bytes();
                }
            }
            (Some(row), None) => {
                let marker = Row::marker(row.sequence, row.is_null, row.fingerprint.mtime_nanos);
                *row = Row { arrived: row.arrived, ..marker };
            }
            (None, Some(file)) => {
                // A file's own time may be anything, and must leave room for later versions.
                let sequence = self.next_sequence(file.fingerprint.mtime_nanos.min(i64::MAX / 2));
                self.rows.insert(0, Row::current(sequence, !has_null, file));
            }
            _ => {}
        }
    }

    /// Whether the latest version is a marker only because a file that is locked has gone missing.
    pub(super) fn misses_locked_file(&self) -> bool {
        self.stored.first().zip(self.rows.first()).is_some_and(|(stored, row)| {
            (stored.state, row.state) == (State::Current, State::Marker)
                && stored.attributes.lock.permit_deletion(Governance::Holds).is_err()
        })
    }

    fn next_sequence(&self, nanos: i64) -> i64 {
        nanos.max(self.rows.first().map_or(0, |row| row.sequence).saturating_add(1))
    }

    /// Where the version is in `rows`. Without an id, the latest.
    pub(super) fn position(&self, id: Option<VersionId>) -> Option<usize> {
        self.rows.iter().position(|row| id.is_none_or(|id| row.id(&self.key) == id))
    }

    /// Like [`Chain::position`], for an operation that needs an object.
    pub(super) fn object(&self, id: Option<VersionId>) -> Result<(usize, ObjectInfo)> {
        let key = || self.key.clone();
        let at = self.position(id).ok_or_else(|| match id {
            Some(id) => Error::NoSuchVersion(key(), id),
            None => Error::NoSuchKey(key()),
        })?;
        let row = &self.rows[at];
        let info = row.info(&self.key).ok_or_else(|| Error::DeleteMarker {
            key: key(),
            marker: row.id(&self.key),
            modified_nanos: row.fingerprint.mtime_nanos,
            was_named: id.is_some(),
        })?;
        Ok((at, info))
    }

    /// Adds a version, or without `info` a delete marker.
    pub(super) fn push(
        &mut self,
        mode: Versioning,
        info: Option<&ObjectInfo>,
    ) -> Result<VersionId> {
        let (now, is_null) = (clock::now_nanos(), mode == Versioning::Suspended);
        let sequence = self.next_sequence(now);
        if let Some(at) = self.position(Some(VersionId::Null)).filter(|_| is_null) {
            self.rows[at].attributes.lock.permit_deletion(Governance::Holds)?;
            self.rows.remove(at);
        }
        if let Some(replaced) = self.rows.first_mut().filter(|row| row.state == State::Current) {
            replaced.state = State::Archived;
        }
        let row = match info {
            Some(info) => Row::current(sequence, is_null, info),
            None => Row::marker(sequence, is_null, now),
        };
        let id = row.id(&self.key);
        self.rows.insert(0, row);
        Ok(id)
    }

    /// The version that has just lost its place as the plain file, if it is kept.
    pub(super) fn displaced(&self) -> Option<&Row> {
        newly_archived(&self.stored, &self.rows).next()
    }
}

/// The rows in `new` that need a file under `versions/` which those in `old` do not.
pub(super) fn newly_archived<'a>(old: &'a [Row], new: &'a [Row]) -> impl Iterator<Item = &'a Row> {
    let is_archived = |row: &&Row| row.state == State::Archived;
    let is_new =
        move |row: &&Row| !old.iter().filter(is_archived).any(|it| it.sequence == row.sequence);
    new.iter().filter(is_archived).filter(is_new)
}
