//! How a location changes hands.
//!
//! A table may be made where a dropped one's files lie, and may move to another location. Either
//! way the files that are there already are [inherited], so that no purge or cleanup takes them for
//! its own.

use rusqlite::Connection;

use crate::layout::DEREGISTERED_MARKER;
use crate::notes::Notes;
use crate::rights::require;
use crate::schema::OF_A_BUCKET;
use crate::{
    Error, Kind, Location, Locations, NewTable, Result, Table, Tables, former, inherited,
    key_in_bucket, notes, rows, staged, states, written,
};
use mini_auth::{Action, Grant};
use mini_store::{BucketName, ListQuery, Precondition};
use mini_util::clock;

impl Tables<'_> {
    /// Like [`Self::plan_table`], but a Lance table may ask for the location of one that was
    /// deregistered before its first commit, as Spark leaves it when a job fails. What that one's
    /// tasks stored is then like any other file that was never committed.
    pub(super) fn plan_declared(
        &self,
        db: &Connection,
        grant: &Grant,
        new: NewTable,
    ) -> Result<Table> {
        let asked = new.location.clone().filter(|it| {
            new.kind == Kind::LanceTable
                && require(grant, Action::Write, it).is_ok()
                && !self.written.read().contains(it)
        });
        let (locations, uncommitted) = (self.locations(), ["data/", "_transactions/"]);
        let location = match asked {
            Some(it) if locations.is_deregistered_with_only(db, &it, &uncommitted)? => it,
            _ => return self.plan_table(db, grant, new),
        };
        let NewTable { id, kind, properties, .. } = new;
        let bucket = self.prepare_name(db, grant, kind, &id)?;
        self.require_free_name(db, &bucket, kind, &id)?;
        self.store.buckets().require_writable(&bucket.name)?;
        release(db, &location)?;
        locations.check_location(db, &bucket, &location)?;
        locations.remove_marker(&location)?;
        Ok(Table { id, kind, location, properties, metadata_location: None })
    }
}

impl Locations<'_> {
    /// Whether what has the location is an Iceberg table or view that was dropped without purge.
    pub(super) fn is_left_behind(&self, db: &Connection, location: &Location) -> Result<bool> {
        let is_iceberg =
            rows::deregistered(db, location)?.is_some_and(|(kind, _)| kind != Kind::LanceTable);
        Ok(is_iceberg && !former::is_held(db, location)?)
    }

    /// Frees the location of a Lance table that was deregistered before anything was written.
    pub(super) fn release_if_unwritten(&self, db: &Connection, location: &Location) -> Result<()> {
        match self.is_deregistered_with_only(db, location, &[])? {
            true => self.remove_marker(location),
            false => Ok(()),
        }
    }

    /// Whether a deregistered Lance table has the location, and nothing there but `folders`.
    fn is_deregistered_with_only(
        &self,
        db: &Connection,
        location: &Location,
        folders: &[&str],
    ) -> Result<bool> {
        if rows::deregistered(db, location)?.is_none_or(|(kind, _)| kind != Kind::LanceTable) {
            return Ok(false);
        }
        let (dir, limit) = (location.dir(), folders.len() + 2);
        self.store.scans().reconcile(&location.bucket, &dir)?;
        let query = ListQuery { prefix: &dir, delimiter: "/", limit, ..ListQuery::default() };
        let found = self.store.objects().list(&location.bucket, query)?.entries;
        let is_expected = |name| name == DEREGISTERED_MARKER || folders.contains(&name);
        Ok(found.iter().all(|it| it.key.strip_prefix(&dir).is_some_and(is_expected)))
    }

    fn remove_marker(&self, location: &Location) -> Result<()> {
        let marker = location.key(DEREGISTERED_MARKER);
        self.store.objects().delete(&location.bucket, &marker, &Precondition::default())?;
        Ok(())
    }

    /// Gives a location to a new Iceberg table or view, whose entry is about to be saved.
    pub(super) fn settle(
        &self,
        db: &Connection,
        location: &Location,
        created_millis: i64,
    ) -> Result<()> {
        end_keys(db, location, &notes::of(db, location)?)?;
        staged::forget(db, location)?;
        former::forget(db, location)?;
        let id = Some(uuid::Uuid::new_v4().to_string());
        Ok(notes::save(
            db,
            location,
            &Notes { id, created_millis: Some(created_millis), ..Notes::default() },
        )?)
    }

    /// Gives a location to a table that is being registered. If its metadata is one of the files
    /// that were set aside, those become its own, and the last owner's are set aside instead.
    pub(super) fn settle_registered(
        &self,
        db: &Connection,
        table: &Table,
        is_new: bool,
    ) -> Result<()> {
        let location = &table.location;
        let own =
            table.metadata_location.as_deref().and_then(|it| key_in_bucket(&location.bucket, it));
        let earlier = own.map(|key| inherited::layer_of(db, location, key)).transpose()?.flatten();
        if let Some(layer) = earlier {
            self.set_files_aside(db, location, None)?;
            inherited::take_over(db, location, layer)?;
        }
        if !is_new {
            return Ok(());
        }
        if former::is_held(db, location)? {
            return Err(Error::Invalid(format!(
                "{location} holds the older files of a table that has moved, and a location has \
                 one name; drop that table first"
            )));
        }
        if table.kind == Kind::LanceTable {
            end_keys(db, location, &notes::of(db, location)?)?;
            former::forget(db, location)?;
            return Ok(notes::forget(db, location)?);
        }
        let former = if earlier.is_some() { Vec::new() } else { former::of(db, location)? };
        self.settle(db, location, clock::now_millis())?;
        former.iter().try_for_each(|place| notes::forget(db, place))?;
        Ok(former::hold(db, location, &former)?)
    }

    /// Moves an entry, whose files stay its own where they are. With `brings_files` the commit has
    /// written at `to` already, as Trino does when it replaces a table.
    pub(super) fn relocate(
        &self,
        db: &Connection,
        grant: &Grant,
        table: &mut Table,
        to: &Location,
        brings_files: bool,
    ) -> Result<()> {
        require(grant, Action::Write, to)?;
        let mut own = notes::of(db, &table.location)?;
        let mut former = former::of(db, &table.location)?;
        if !former.contains(to) {
            if !self.is_left_behind(db, to)? {
                self.check_location(db, &self.buckets().bucket_in(db, &to.bucket)?, to)?;
                self.require_room(to)?;
            }
            let dropped = rows::deregistered(db, to)?.and_then(|(_, file)| file);
            let written = |url: &String| {
                let file = key_in_bucket(&to.bucket, url)
                    .map(|key| self.store.objects().get(&to.bucket, key).wait());
                file.and_then(Result::ok).map_or(i64::MAX, |it| it.info.modified_nanos())
            };
            let since = table.metadata_location.iter().chain(&dropped).map(written).max();
            self.set_files_aside(db, to, brings_files.then(|| since.unwrap_or(i64::MIN)))?;
            end_keys(db, to, &notes::of(db, to)?)?;
        }
        let from = std::mem::replace(&mut table.location, to.clone());
        own.id = Some(own.id(&from));
        states::deregister(db, &from)?;
        notes::forget(db, &from)?;
        former.retain(|it| it != to);
        former.push(from);
        former::forget(db, to)?;
        former::hold(db, to, &former)?;
        Ok(notes::save(db, to, &own)?)
    }

    /// The locations that a table has moved from, the latest last. Never waits for a lock.
    pub fn former(&self, table: &Table) -> Result<Vec<Location>> {
        Ok(self.db.read(|db| former::of(db, &table.location))?)
    }

    /// The last metadata file of every Iceberg table on the server, those dropped without purge
    /// included.
    pub(crate) fn all_metadata_locations(&self) -> Result<Vec<(Location, String)>> {
        self.db.read(|db| Ok([rows::metadata_locations(db)?, inherited::owners(db)?].concat()))
    }
}

/// Notes that an entry has lost its name and kept its files.
pub(super) fn leave(db: &Connection, table: &Table) -> Result<()> {
    let (location, last_name) = (&table.location, Some(table.id.name.clone()));
    let own = notes::of(db, location)?;
    notes::keep(db, location, &own)?;
    if table.kind == Kind::LanceTable {
        return Ok(notes::save(db, location, &Notes { last_name, ..Notes::default() })?);
    }
    let dropped_nanos = Some(clock::now_nanos());
    for place in former::of(db, location)? {
        notes::save(db, &place, &Notes { dropped_nanos, ..Notes::default() })?;
    }
    former::let_go(db, location)?;
    let left = Notes { id: own.id, dropped_nanos, last_name, ..Notes::default() };
    Ok(notes::save(db, location, &left)?)
}

/// Engines delete a dropped table's files themselves, with its keys. So those last until now, when
/// the location has a new owner.
fn end_keys(db: &Connection, location: &Location, notes: &Notes) -> Result<()> {
    Ok(notes.dropped_nanos.map_or(Ok(()), |nanos| rows::record_drop_at(db, location, nanos))?)
}

/// Forgets a location at which nothing is left to protect.
pub(super) fn release(db: &Connection, location: &Location) -> Result<()> {
    end_keys(db, location, &notes::of(db, location)?)?;
    notes::forget(db, location)?;
    former::forget(db, location)?;
    inherited::forget(db, location)?;
    written::forget(db, location)?;
    Ok(states::free(db, location)?)
}

/// After a purge, the location goes back to the dropped table whose files it spared, if there is
/// one.
pub(super) fn release_purged(db: &Connection, location: &Location) -> Result<()> {
    let Some(file) = inherited::last_owner(db, location)? else { return release(db, location) };
    former::forget(db, location)?;
    notes::forget(db, location)?;
    Ok(states::leave_to(db, location, &file)?)
}

pub(super) fn forget_bucket(db: &Connection, bucket: &BucketName) -> Result<()> {
    for (location, notes) in notes::all_in(db, bucket)? {
        end_keys(db, &location, &notes)?;
    }
    for table in OF_A_BUCKET {
        db.execute(&format!("DELETE FROM {table} WHERE bucket = ?1"), [bucket])?;
    }
    Ok(())
}
