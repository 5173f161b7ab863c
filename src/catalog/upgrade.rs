//! What an upgrade from an earlier format takes beside `format_3.sql`.

use std::fs::{self, File};

use crate::staged::Staged;
use crate::{Catalog, Location, Result, SCHEMA, staged};
use mini_store::data_dir::{CATALOG_BACKUP, DataDir};
use mini_store::{self as store, BucketName, Context, ListQuery, Precondition, Store};
use mini_util::db::{Database, OpenError, Schema};
use mini_util::{clock, db, disk, fail};

/// With which format 1 marked the location of a staged create.
const STAGED_MARKER: &str = "/.iceberg-staged";
const PAGE: usize = 1024;

/// Opens the catalog's database, which is first backed up and migrated if that is due.
pub(super) fn open(store: &Store, fsync: bool) -> Result<Database> {
    let dir = store.data_dir();
    let mut has_backup = back_up(dir)?;
    loop {
        match Database::open(dir.path(), &SCHEMA, fsync) {
            // A migration needs a little room.
            Err(OpenError::NoRoomToMigrate { .. }) if store.reserve().release() => {}
            Err(OpenError::NoRoomToMigrate { .. }) if std::mem::take(&mut has_backup) => {
                do_without_backup(dir);
            }
            opened => return Ok(opened.map_err(store::Error::from)?),
        }
    }
}

/// Copies a catalog of an earlier format, and returns whether it did. A copy that a crash cuts
/// short is made again, since the migration has not begun.
pub(super) fn back_up(dir: &DataDir) -> store::Result<bool> {
    let (path, backup) = (dir.database(SCHEMA.file_name), dir.database(CATALOG_BACKUP));
    let earlier =
        Schema { migrations: &SCHEMA.migrations[..SCHEMA.migrations.len() - 1], ..SCHEMA };
    if !path.metadata().is_ok_and(|it| it.len() > 0) || earlier.check(dir.path()).is_err() {
        return Ok(false);
    }
    let _ = fs::remove_file(&backup);
    let copy = |old: &Database| {
        db::copy_to_file(&old.writer(), &backup)?;
        fail::point("migration.backup").map_err(db::injected)
    };
    let copied = match Database::open(dir.path(), &Schema { migrations: &[], ..SCHEMA }, true) {
        Err(OpenError::NoRoomToMigrate { .. } | OpenError::DiskFull(_)) => false,
        opened => match copy(&opened?) {
            Err(error) if db::lacks_room(&error) => false,
            copied => copied.map(|()| true).map_err(|it| SCHEMA.unreadable(&backup, it))?,
        },
    };
    if copied {
        File::open(&backup).and_then(|it| disk::sync(&it)).context("sync", backup.display())?;
    } else {
        do_without_backup(dir);
    }
    Ok(copied)
}

/// The migration is one transaction, so it is safe without. Refusing to start would keep the user
/// from dropping anything to make room.
fn do_without_backup(dir: &DataDir) {
    let _ = fs::remove_file(dir.database(CATALOG_BACKUP));
    tracing::warn!("the disk has no room for a backup of catalog.db before its upgrade");
}

/// Turns the markers of staged creates into rows. What fails is tried again at the next start.
pub(super) fn convert_staged_markers(catalog: &Catalog) -> Result<()> {
    let due: Vec<BucketName> = {
        let db = catalog.db.writer();
        let mut select = db.prepare("SELECT bucket FROM buckets_to_upgrade")?;
        select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?
    };
    for bucket in due {
        if let Err(error) = convert_markers_in(catalog, &bucket) {
            tracing::warn!("cannot look for staged creates in bucket {bucket} yet: {error}");
        }
    }
    Ok(())
}

fn convert_markers_in(catalog: &Catalog, bucket: &BucketName) -> Result<()> {
    // Format 1 had no mounts.
    let is_own =
        catalog.store.buckets().has(bucket)? && catalog.store.buckets().folder(bucket).is_none();
    let mut next = is_own.then(String::new);
    while let Some(after) = next {
        let query = ListQuery { after: &after, limit: PAGE, ..ListQuery::default() };
        let page = catalog.store.objects().list(bucket, query)?;
        for key in page.entries.iter().map(|it| &it.key) {
            let Some(path) = key.strip_suffix(STAGED_MARKER) else { continue };
            let location = Location { bucket: bucket.clone(), path: path.to_owned() };
            let create = Staged { table: None, at_millis: clock::now_millis() };
            catalog.write(|_, db| Ok(staged::save(db, &location, &create)?))?;
            catalog.store.objects().delete(bucket, key, &Precondition::default())?;
        }
        next = page.next_after().map(str::to_owned);
    }
    let done = "DELETE FROM buckets_to_upgrade WHERE bucket = ?1";
    Ok(catalog.db.writer().execute(done, [bucket]).map(drop)?)
}
