//! Deregistering and dropping.
//!
//! A drop first takes the entry's name, which is what makes it happen. The location stays reserved
//! while the files are deleted outside the catalog's lock, and the next start finishes the job if
//! a crash interrupts it.

use bytes::Bytes;
use rusqlite::{Connection, params};

use super::derived::DEREGISTERED_MARKER;
use super::{Catalog, Error, Format, Kind, Location, NamespaceId, Result, Table, TableId};
use super::{placement, rows};
use crate::auth::{Action, Grant, MAX_LIFETIME};
use crate::clock;
use crate::store::{BucketName, ListQuery, Precondition};

impl Catalog {
    /// Removes the name and keeps the files, which no later drop or cascade will touch.
    pub(crate) fn deregister(&self, grant: &Grant, kind: Kind, id: &TableId) -> Result<Table> {
        self.write(|db| self.deregister_in(db, grant, kind, id))
    }

    pub(super) fn deregister_in(
        &self,
        db: &Connection,
        grant: &Grant,
        kind: Kind,
        id: &TableId,
    ) -> Result<Table> {
        let table = self.adopt_table(db, grant, kind, id)?;
        if kind == Kind::LanceTable {
            let marker = table.location.key(DEREGISTERED_MARKER);
            self.store.put(id.bucket(), &marker, &Bytes::new(), &Precondition::default())?;
        }
        rows::unname(db, &table.location, "deregistered")?;
        Ok(table)
    }

    /// Removes the name and the files.
    pub(crate) fn drop_table(&self, grant: &Grant, kind: Kind, id: &TableId) -> Result<Table> {
        let table = self.write(|db| {
            let table = self.adopt_table(db, grant, kind, id)?;
            rows::unname(db, &table.location, "dropping")?;
            Ok(table)
        })?;
        self.finish_drop(&table.location)?;
        Ok(table)
    }

    /// Drops a namespace or a bucket: an empty one, or with `cascade` all that it contains.
    pub(crate) fn drop_namespace(
        &self,
        grant: &Grant,
        format: Format,
        id: &NamespaceId,
        cascade: bool,
    ) -> Result<()> {
        if cascade || id.is_bucket() {
            grant.require_all(Action::Admin, &id.bucket, "")?;
        } else {
            grant.require_all(Action::Write, &id.bucket, &id.dir())?;
        }
        if cascade {
            if id.is_bucket() {
                self.require_only_tables(format, id)?;
            }
            self.empty_namespace(format, id, |db| remove_namespace(db, id))?;
        } else {
            self.write(|db| {
                let (namespaces, tables) = self.contents(db, format, id)?;
                if namespaces.len() > 1 || !tables.is_empty() {
                    let advice = "drop its tables and namespaces first, or drop it with Cascade";
                    return Err(Error::NamespaceNotEmpty(id.clone(), advice.to_owned()));
                }
                remove_namespace(db, id)
            })?;
        }
        if id.is_bucket() { self.delete_bucket(grant, &id.bucket) } else { Ok(()) }
    }

    /// Drops everything below `id`. `also` runs in the transaction that takes the names.
    pub(super) fn empty_namespace(
        &self,
        format: Format,
        id: &NamespaceId,
        also: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<()> {
        let dropped = self.write(|db| {
            self.adopt_namespace(db, &self.bucket_for(db, format, &id.bucket)?, id)?;
            let mut dropped = Vec::new();
            // Dropping an entry can uncover a derived table of the same name.
            loop {
                let (namespaces, tables) = self.contents(db, format, id)?;
                if tables.is_empty() {
                    let mut below = namespaces.iter().filter(|it| *it != id);
                    below.try_for_each(|it| remove_namespace(db, it))?;
                    return also(db).map(|()| dropped);
                }
                for table in tables {
                    if table.kind.format() != format {
                        let what = format!("table {}", table.id);
                        return Err(Error::WrongFormat { what, found: table.kind.format() });
                    }
                    rows::save(db, &table)?;
                    rows::unname(db, &table.location, "dropping")?;
                    dropped.push(table.location);
                }
            }
        })?;
        dropped.iter().try_for_each(|location| self.finish_drop(location))
    }

    /// `id` with the namespaces below it, and all their tables of every kind.
    fn contents(
        &self,
        db: &Connection,
        format: Format,
        id: &NamespaceId,
    ) -> Result<(Vec<NamespaceId>, Vec<Table>)> {
        self.properties_of(db, format, id)?;
        let bucket = self.bucket_in(db, &id.bucket)?;
        let (namespaces, mut tables) = (self.subtree(db, &bucket, id)?, Vec::new());
        for namespace in &namespaces {
            self.visit_tables(db, &bucket, namespace, "", usize::MAX, |table| {
                tables.push(table);
                Ok(true)
            })?;
        }
        Ok((namespaces, tables))
    }

    /// A cascade deletes only tables, so a bucket with other files would be emptied but not removed.
    fn require_only_tables(&self, format: Format, id: &NamespaceId) -> Result<()> {
        let bucket = self.db.read(|db| self.bucket_for(db, format, &id.bucket))?;
        self.store.reconcile(&id.bucket, "")?;
        let mut after = String::new();
        loop {
            let query = ListQuery { after: &after, limit: 1, ..ListQuery::default() };
            let Some(entry) = self.store.list(&id.bucket, query)?.entries.pop() else {
                return Ok(());
            };
            let owner = self.db.read(|db| -> Result<_> {
                let file = Location { bucket: id.bucket.clone(), path: entry.key.clone() };
                let held =
                    placement::reservations(db, &file)?.into_iter().filter(|it| !it.deregistered);
                let mut owners: Vec<_> = held.map(|it| it.location).collect();
                for (end, _) in entry.key.match_indices('/').take(2) {
                    owners.extend(
                        self.derived_at(db, &bucket, &entry.key[..end])?.map(|it| it.location),
                    );
                }
                Ok(owners.into_iter().find(|owner| entry.key.starts_with(&owner.dir())))
            })?;
            let Some(owner) = owner else {
                let advice = format!(
                    "{:?} belongs to no table in the catalog, and Cascade deletes only tables. \
                     Nothing was dropped; delete such files through S3 first",
                    entry.key
                );
                return Err(Error::NamespaceNotEmpty(id.clone(), advice));
            };
            after = entry.key.max(owner.key(&char::MAX.to_string()));
        }
    }

    /// Finishes the drops that the last run did not, and forgets those older than any key.
    pub(crate) fn finish_drops(&self) -> Result<()> {
        let unfinished = self.write(|db| {
            let forgettable = clock::now_nanos() - MAX_LIFETIME.as_nanos() as i64;
            db.execute("DELETE FROM drops WHERE dropped < ?1", [forgettable])?;
            let mut select =
                db.prepare("SELECT bucket, location FROM entries WHERE state = 'dropping'")?;
            let rows = select
                .query_map([], |row| Ok(Location { bucket: row.get(0)?, path: row.get(1)? }))?;
            Ok(rows.collect::<rusqlite::Result<Vec<_>>>()?)
        })?;
        unfinished.iter().try_for_each(|location| self.finish_drop(location))
    }

    fn finish_drop(&self, location: &Location) -> Result<()> {
        // Two threads finishing one drop could see the first release the location, and the second
        // delete a new table's files.
        let _one_at_a_time = self.dropping.lock();
        let still_dropping = self.write(|db| {
            let select = "SELECT 1 FROM entries
                          WHERE bucket = ?1 AND place = ?2 AND location = ?3 AND state = 'dropping'";
            let key = params![location.bucket, location.place(), location.path];
            if !db.prepare_cached(select)?.exists(key)? {
                return Ok(false);
            }
            db.prepare_cached("INSERT OR REPLACE INTO drops VALUES (?, ?, ?)")?
                .execute(params![location.bucket, location.dir(), clock::now_nanos()])?;
            Ok(true)
        })?;
        if still_dropping {
            if self.store.has_bucket(&location.bucket)? {
                self.store.delete_under(&location.bucket, &location.dir())?;
            }
            self.write(|db| Ok(rows::remove(db, location)?))?;
        }
        Ok(())
    }

    /// Whether a table at `dir` has been dropped since then, which ends the keys vended for it.
    /// Never waits for a lock.
    pub(crate) fn dropped_since(&self, bucket: &BucketName, dir: &str, nanos: i64) -> Result<bool> {
        let select = "SELECT 1 FROM drops WHERE bucket = ?1 AND location = ?2 AND dropped >= ?3";
        Ok(self.db.read(|db| db.prepare_cached(select)?.exists(params![bucket, dir, nanos]))?)
    }
}

fn remove_namespace(db: &Connection, id: &NamespaceId) -> Result<()> {
    db.prepare_cached("DELETE FROM namespaces WHERE bucket = ?1 AND path = ?2")?
        .execute(params![id.bucket, id.path])?;
    Ok(())
}
