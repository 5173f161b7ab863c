//! An SQLite file with a format version, one writer and a pool of readers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rusqlite::config::DbConfig;
use rusqlite::types::Type;
use rusqlite::{Connection, OpenFlags, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// More readers are opened under load, and closed again afterwards.
const IDLE_READERS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error(
        "{} has format {found}, but this mini reads formats up to {supported}; it was left \
         untouched. Upgrade mini, or choose another -dir", path.display()
    )]
    NewerFormat { path: PathBuf, found: u32, supported: u32 },
    #[error("cannot open {}: {source}. {remedy}", path.display())]
    Unreadable { path: PathBuf, source: rusqlite::Error, remedy: &'static str },
}

pub(crate) struct Schema {
    pub(crate) file_name: &'static str,
    /// Step `n` takes format `n` to `n + 1`. Released steps are never edited.
    pub(crate) migrations: &'static [&'static str],
    /// What to do when the file is damaged.
    pub(crate) remedy: &'static str,
}

impl Schema {
    /// Refuses a file from a later release, without writing to it.
    pub(crate) fn check(&self, dir: &Path) -> Result<(), OpenError> {
        let path = dir.join(self.file_name);
        if !path.exists() {
            return Ok(());
        }
        let read = || {
            let connection = connect(&path)?;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            format_of(&connection)
        };
        let found = read().map_err(|source| self.unreadable(&path, source))?;
        let supported = self.migrations.len() as u32;
        if found > supported {
            return Err(OpenError::NewerFormat { path, found, supported });
        }
        Ok(())
    }

    fn unreadable(&self, path: &Path, source: rusqlite::Error) -> OpenError {
        OpenError::Unreadable { path: path.to_owned(), source, remedy: self.remedy }
    }
}

pub(crate) struct Database {
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    writer: Mutex<Connection>,
}

impl Database {
    /// Opens a file that has passed [`Schema::check`], creating or migrating it as needed.
    pub(crate) fn open(dir: &Path, schema: &Schema, fsync: bool) -> Result<Self, OpenError> {
        let path = dir.join(schema.file_name);
        let writer = open_writer(&path, schema.migrations, fsync)
            .map_err(|source| schema.unreadable(&path, source))?;
        Ok(Self { path, readers: Mutex::default(), writer: Mutex::new(writer) })
    }

    /// Runs `query` beside the writer, without waiting for it.
    pub(crate) fn read<T, E: From<rusqlite::Error>>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, E>,
    ) -> Result<T, E> {
        let idle = self.readers.lock().pop();
        let connection = idle.map_or_else(|| connect(&self.path), Ok)?;
        let result = query(&connection);
        let mut readers = self.readers.lock();
        if readers.len() < IDLE_READERS {
            readers.push(connection);
        }
        result
    }

    pub(crate) fn writer(&self) -> MutexGuard<'_, Connection> {
        self.writer.lock()
    }

    pub(crate) fn writer_within(&self, wait: Duration) -> Option<MutexGuard<'_, Connection>> {
        self.writer.try_lock_for(wait)
    }
}

/// On a writer that syncs each change, leaves these to be synced with the next one.
pub(crate) fn without_sync(
    writer: &Connection,
    change: impl FnOnce() -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    writer.pragma_update(None, "synchronous", "NORMAL")?;
    let changed = change();
    writer.pragma_update(None, "synchronous", "FULL").and(changed)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    // `unix-excl` keeps the WAL index on the heap. A `-shm` file needs a shared memory map, which
    // Docker Desktop's mounts do not provide reliably.
    let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI);
    let connection = Connection::open_with_flags_and_vfs(path, flags, "unix-excl")?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch("PRAGMA cache_size = -1024; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

fn open_writer(path: &Path, migrations: &[&str], fsync: bool) -> rusqlite::Result<Connection> {
    let mut connection = connect(path)?;
    let format = format_of(&connection)?;
    if format == 0 && !fsync {
        // A new file has nothing to lose, and syncing it would be most of the start-up time.
        connection.pragma_update(None, "synchronous", "OFF")?;
    }
    connection.pragma_update(None, "journal_mode", "WAL")?;
    for (step, next_format) in migrations.iter().zip(1_u32..).skip(format as usize) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(step)?;
        transaction.pragma_update(None, "user_version", next_format)?;
        transaction.commit()?;
    }
    connection.pragma_update(None, "synchronous", if fsync { "FULL" } else { "NORMAL" })?;
    connection.pragma_update(None, "fullfsync", fsync)?;
    connection.pragma_update(None, "wal_autocheckpoint", 8192)?;
    Ok(connection)
}

fn format_of(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

pub(crate) fn to_json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|e| rusqlite::Error::ToSqlConversionFailure(e.into()))
}

/// Reads a JSON column; NULL is the type's default.
pub(crate) fn from_json<T: DeserializeOwned + Default>(
    row: &Row<'_>,
    column: usize,
) -> rusqlite::Result<T> {
    match row.get_ref(column)?.as_str_or_null()? {
        None => Ok(T::default()),
        Some(text) => serde_json::from_str(text)
            .map_err(|e| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, e.into())),
    }
}
