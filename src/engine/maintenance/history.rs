//! Past runs, kept by location so that they follow a table through a rename.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rusqlite::{Connection, params};

use crate::catalog::{Catalog, Location, Result};
use crate::db::{Database, Schema, from_json, to_json};
use crate::maintenance::Report;
use crate::store;

pub(in crate::engine) const SCHEMA: Schema = Schema {
    file_name: "maintenance.db",
    migrations: &["
CREATE TABLE runs (id INTEGER PRIMARY KEY, location TEXT NOT NULL, report TEXT NOT NULL);
CREATE INDEX runs_by_location ON runs (location, id);
"],
    remedy: "It holds only the history of maintenance; if it is damaged, delete it and \
             maintenance.db-wal",
};

const RUNS_PER_TABLE: u32 = 20;
/// Lets the runs of dropped tables go in the end.
const RUNS_IN_ALL: u32 = 50_000;

pub(super) struct History {
    dir: PathBuf,
    catalog: Catalog,
    /// Opened at its first use, which most servers never reach.
    db: Mutex<Option<Database>>,
}

impl History {
    pub(super) fn new(dir: &Path, catalog: Catalog) -> Self {
        Self { dir: dir.to_owned(), catalog, db: Mutex::default() }
    }

    pub(super) fn add(&self, location: &Location, report: &Report) -> Result<()> {
        let location = location.to_string();
        self.with(|db| {
            let insert = "INSERT INTO runs (location, report) VALUES (?1, ?2)";
            db.execute(insert, params![location, to_json(report)?])?;
            db.execute(
                "DELETE FROM runs WHERE id <= last_insert_rowid() - ?3 OR id IN (
                     SELECT id FROM runs WHERE location = ?1 ORDER BY id DESC LIMIT -1 OFFSET ?2)",
                params![location, RUNS_PER_TABLE, RUNS_IN_ALL],
            )
            .map(drop)
        })
    }

    pub(super) fn of(&self, location: &Location) -> Result<Vec<Report>> {
        let mut reports: Vec<Report> = self.with(|db| {
            db.prepare_cached("SELECT report FROM runs WHERE location = ?1 ORDER BY id DESC")?
                .query_map([location.to_string()], |row| from_json(row, 0))?
                .collect()
        })?;
        // Runs from before a drop were another table's.
        for (at, report) in reports.iter().enumerate() {
            let started_nanos = report.started_millis.saturating_mul(1_000_000);
            if self.catalog.dropped_since(&location.bucket, &location.dir(), started_nanos)? {
                reports.truncate(at);
                break;
            }
        }
        Ok(reports)
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut slot = self.db.lock();
        let open = || Database::open(&self.dir, &SCHEMA, false).map_err(store::Error::from);
        let db = slot.take().map_or_else(open, Ok)?;
        Ok(work(&slot.insert(db).writer())?)
    }
}
