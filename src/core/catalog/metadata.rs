//! Entries that point at a metadata file: Iceberg's tables and views.
//!
//! A commit puts the new file on disk, unseen, with no lock held. Then, in one transaction, it checks
//! that the pointer has not moved, gives the file its name and moves the pointer. So a loser leaves
//! nothing, no file appears in a location that was dropped meanwhile, and a crash leaves at worst a
//! file that nothing points at.

use bytes::Bytes;
use rusqlite::Connection;
use uuid::Uuid;

use super::tables::require;
use super::transaction::Space;
use super::{Catalog, Error, Format, Kind, Location, NamespaceId, NewTable, Properties, Result};
use super::{MAX_METADATA_BYTES, Table, TableId, key_in_bucket, rows};
use crate::core::auth::{Action, Grant, Need};
use crate::core::store::{self, BucketName, Precondition, Prepared};
use crate::util::{db, fail};

/// Marks a location that was empty when a staged create took it. Being a file, it also makes other
/// creates choose another place.
const STAGED_MARKER: &str = ".iceberg-staged";

/// New metadata for one table or view.
pub(crate) struct Change {
    /// The entry that `contents` builds on. Without a pointer, the change creates it.
    pub(crate) base: Table,
    pub(crate) contents: Bytes,
    /// The URLs of earlier metadata files to delete afterwards.
    pub(crate) expired: Vec<String>,
}

impl Catalog {
    /// An entry and the contents of the file that it points at.
    pub(crate) fn current_metadata(
        &self,
        grant: &Grant,
        action: Action,
        kind: Kind,
        id: &TableId,
    ) -> Result<(Table, Bytes)> {
        let mut table = self.table(grant, action, kind, id).wait()?;
        loop {
            let url = table.metadata_location.as_deref().unwrap_or_default();
            let key = key_inside(&table.location, url).unwrap_or_default();
            if let Some(contents) = self.read_metadata(id.bucket(), key)? {
                return Ok((table, contents));
            }
            // A drop or a later commit may have deleted the file since the look-up.
            let again = self.table(grant, action, kind, id).wait()?;
            if again == table {
                return Err(Error::Invalid(format!(
                    "the metadata file of {id}, {url}, was deleted; restore it, register an \
                     earlier one with overwrite, or drop the table"
                )));
            }
            table = again;
        }
    }

    /// The contents of a file that is to be registered, if the caller may read it.
    pub(crate) fn metadata_at(
        &self,
        grant: &Grant,
        bucket: &BucketName,
        url: &str,
    ) -> Result<Bytes> {
        let key = key_in_bucket(bucket, url).ok_or_else(|| {
            Error::Invalid(format!(
                "{url:?} is not in this warehouse; a table's files must be under s3://{bucket}/"
            ))
        })?;
        grant.authorize(Need::key(Action::Read), bucket, key)?;
        self.db.read(|db| self.bucket_for(db, Format::Iceberg, bucket))?;
        self.read_metadata(bucket, key)?.ok_or_else(|| {
            Error::Invalid(format!("there is no file {url:?}; name a table's metadata file"))
        })
    }

    fn read_metadata(&self, bucket: &BucketName, key: &str) -> Result<Option<Bytes>> {
        match self.store.get(bucket, key).wait() {
            Ok(object) => {
                check_size(object.info.size())?;
                Ok(Some(object.read(0..object.info.size()).wait()?))
            }
            Err(store::Error::NoSuchKey(_) | store::Error::BadKeyLength(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Makes an entry whose first metadata `build` gives, once the location is known.
    ///
    /// A `staged` create makes no entry and takes no name. It marks the location, so that the
    /// client can write there and then create the table by a commit.
    pub(crate) fn create_with_metadata(
        &self,
        grant: &Grant,
        new: NewTable,
        staged: bool,
        build: impl FnOnce(&Location) -> Result<Bytes>,
    ) -> Result<(Table, Bytes)> {
        if staged {
            return self.stage_creation(grant, &new, build);
        }
        let plan = |db: &Connection| self.plan_creation(db, grant, new.clone());
        let (_claim, base) = self.transact(Space::Takes, plan, |it| Ok((self.claim(&it), it)))?;
        let contents = build(&base.location)?;
        let change = Change { base, contents: contents.clone(), expired: Vec::new() };
        let created = self.commit_metadata(grant, &[change])?.and_then(|mut it| it.pop());
        Ok((created.ok_or(Error::TableExists(new.id))?, contents))
    }

    fn stage_creation(
        &self,
        grant: &Grant,
        new: &NewTable,
        build: impl FnOnce(&Location) -> Result<Bytes>,
    ) -> Result<(Table, Bytes)> {
        let bucket = new.id.bucket();
        let (table, new_marker) = self.write(|db| {
            let table = self.plan_creation(db, grant, new.clone())?;
            let marker =
                (!self.is_staged(&table.location)).then(|| table.location.key(STAGED_MARKER));
            if let Some(marker) = &marker {
                self.store.put(bucket, marker, &Bytes::new(), &Precondition::default())?;
            }
            Ok((table, marker))
        })?;
        let contents = build(&table.location);
        if let (Err(_), Some(marker)) = (&contents, new_marker) {
            self.discard(bucket, &marker);
        }
        Ok((table, contents?))
    }

    /// Makes all of `changes` or none, and returns the entries as they then are. `None` means that
    /// one of them is no longer what its change builds on.
    pub(crate) fn commit_metadata(
        &self,
        grant: &Grant,
        changes: &[Change],
    ) -> Result<Option<Vec<Table>>> {
        let check = |db: &Connection| -> Result<bool> {
            for Change { base, .. } in changes.iter().filter(|it| !it.creates()) {
                if self.table_in(db, grant, Action::Write, base.kind, &base.id)? != *base {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        let files: Vec<_> = changes.iter().map(Change::next_file).collect();
        let prepare = |(change, file): (&Change, &String)| {
            // Nothing is put on disk for a caller without the right.
            require(grant, Action::Write, &change.base.location)?;
            check_size(change.contents.len() as u64)?;
            let location = &change.base.location;
            Ok(self.store.prepare(&location.bucket, &location.key(file), &change.contents)?)
        };
        let mut prepared: Vec<Prepared> =
            match changes.iter().zip(&files).map(prepare).collect::<Result<_>>() {
                Ok(prepared) => prepared,
                // The table may have been dropped, which is then what the client should hear. A
                // drop's fence stands before its transaction ends, so this waits for the writer.
                Err(error) => {
                    drop(self.db.writer());
                    return if self.db.read(check)? { Err(error) } else { Ok(None) };
                }
            };

        let committed = self.write(|db| {
            if !check(db)? {
                return Ok(None);
            }
            let point = |(change, file): (_, &String)| self.point_at(db, grant, change, file);
            let tables = changes.iter().zip(&files).map(point).collect::<Result<Vec<_>>>()?;
            for file in prepared.drain(..) {
                fail::point("iceberg.name_file").map_err(db::injected)?;
                file.commit(&Precondition::absent())?;
            }
            Ok(Some(tables))
        });
        // A commit that the database reports as failed may yet be found in its log after a crash.
        let is_certain = !matches!(committed, Err(Error::Database(_)));
        let may_have_names = prepared.is_empty();
        for (change, file) in changes.iter().zip(&files).filter(|_| is_certain && may_have_names) {
            self.clear_up(change, file, committed.is_ok());
        }
        committed
    }

    fn point_at(
        &self,
        db: &Connection,
        grant: &Grant,
        change: &Change,
        file: &str,
    ) -> Result<Table> {
        let mut table = change.base.clone();
        if change.creates() {
            let Table { id, kind, location, properties, .. } = table;
            let new = NewTable { id, kind, location: Some(location), properties };
            table = self.plan_creation(db, grant, new)?;
        }
        table.metadata_location = Some(format!("{}/{file}", table.location));
        fail::point("iceberg.move_pointer").map_err(db::injected)?;
        rows::save(db, &table)?;
        Ok(table)
    }

    /// Keeps other tables from choosing a location while its table's first metadata is made.
    fn claim(&self, table: &Table) -> Claim<'_> {
        let claim = (table.location.clone(), table.id.clone());
        self.claims.lock().push(claim.clone());
        Claim(self, claim)
    }

    /// Deletes what a change has made needless, or its own file if it failed.
    fn clear_up(&self, change: &Change, file: &str, is_committed: bool) {
        let location = &change.base.location;
        if !is_committed {
            return self.discard(&location.bucket, &location.key(file));
        }
        if change.creates() && self.is_staged(location) {
            self.discard(&location.bucket, &location.key(STAGED_MARKER));
        }
        let expired = change.expired.iter().filter_map(|url| key_inside(location, url));
        expired.for_each(|key| self.discard(&location.bucket, key));
    }

    /// Like [`Catalog::plan_table`], but a staged location need not be empty.
    fn plan_creation(&self, db: &Connection, grant: &Grant, new: NewTable) -> Result<Table> {
        let location = match &new.location {
            Some(location) if self.is_staged(location) => location.clone(),
            _ => return self.plan_table(db, grant, new),
        };
        let NewTable { id, kind, properties, .. } = new;
        let bucket = self.prepare_name(db, grant, kind, &id)?;
        self.require_free_name(db, &bucket, kind, &id)?;
        require(grant, Action::Write, &location)?;
        self.check_location(db, &bucket, &location)?;
        Ok(Table { id, kind, location, properties, metadata_location: None })
    }

    fn is_staged(&self, location: &Location) -> bool {
        self.store.has(&location.bucket, &location.key(STAGED_MARKER)).unwrap_or(false)
    }

    /// Deletes a file that nothing needs. Failing to must not change a commit's outcome.
    fn discard(&self, bucket: &BucketName, key: &str) {
        if let Err(error) = self.store.delete(bucket, key, &Precondition::default()) {
            tracing::warn!("cannot delete the unused file {key:?} in bucket {bucket}: {error}");
        }
    }

    /// A drop without purge: the files stay and their location stays reserved, as after
    /// [`Catalog::deregister`], but the keys that were vended for the table end.
    pub(crate) fn drop_keeping_files(&self, grant: &Grant, kind: Kind, id: &TableId) -> Result<()> {
        // Engines delete the files themselves afterwards, so this too is a way to free space.
        let unname = |db: &Connection| {
            Ok(rows::record_drop(db, &self.deregister_in(db, grant, kind, id)?.location)?)
        };
        self.transact(Space::Frees, unname, |_| Ok(()))
    }

    /// Edits a namespace's properties, with no other change beside it.
    pub(crate) fn edit_properties<T>(
        &self,
        grant: &Grant,
        id: &NamespaceId,
        edit: impl Fn(&mut Properties) -> T,
    ) -> Result<T> {
        grant.authorize(Need::all_under(Action::Write), &id.bucket, &id.dir())?;
        self.write(|db| {
            let mut properties = self.properties_of(db, Format::Iceberg, id)?;
            let outcome = edit(&mut properties);
            self.save_properties(db, id, &properties).map(|()| outcome)
        })
    }
}

struct Claim<'a>(&'a Catalog, (Location, TableId));

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut claims = self.0.claims.lock();
        if let Some(at) = claims.iter().position(|it| *it == self.1) {
            claims.swap_remove(at);
        }
    }
}

impl Change {
    fn creates(&self) -> bool {
        self.base.metadata_location.is_none()
    }

    /// A new name for its file, within the location.
    fn next_file(&self) -> String {
        let number = self.base.metadata_location.as_deref().map_or(0, next_number);
        format!("metadata/{number:05}-{}.metadata.json", Uuid::new_v4())
    }
}

/// The key that `url` names, if that is inside `location`.
pub(crate) fn key_inside<'a>(location: &Location, url: &'a str) -> Option<&'a str> {
    key_in_bucket(&location.bucket, url)
        .filter(|key| key.starts_with(&location.dir()) && key.split('/').all(|part| part != ".."))
}

/// Files are named `00007-<uuid>.metadata.json`, or by some other catalogs `v7.metadata.json`.
fn next_number(previous_url: &str) -> u32 {
    let name = previous_url.rsplit('/').next().unwrap_or_default().trim_start_matches('v');
    let number = name.split(['-', '.']).next().and_then(|digits| digits.parse::<u32>().ok());
    number.map_or(0, |number| number.saturating_add(1))
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_METADATA_BYTES {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "a metadata file must fit in {} MiB, and this one has {bytes} bytes; expire old snapshots",
        MAX_METADATA_BYTES >> 20
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_urls_under_the_location_are_inside_it() {
        let location = Location::parse("ns/t", &"lake".parse().unwrap()).unwrap();
        assert_eq!(key_inside(&location, "s3a://lake/ns/t/a"), Some("ns/t/a"));
        for url in ["s3://lake/ns/t2/a", "s3://lake2/ns/t/a", "s3://lake/ns/t/../u/a", "ns/t/a"] {
            assert_eq!(key_inside(&location, url), None, "{url}");
        }
    }

    #[test]
    fn numbers_continue_from_either_naming_scheme() {
        assert_eq!(next_number("s3://lake/t/metadata/00007-1b.metadata.json"), 8);
        assert_eq!(next_number("s3://lake/t/metadata/v12.metadata.json"), 13);
        assert_eq!(next_number("s3://lake/t/copy.json"), 0);
    }
}
