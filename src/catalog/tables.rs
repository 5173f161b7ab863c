//! Looking up, declaring, registering and renaming tables.

use rusqlite::Connection;

use crate::layout::DEREGISTERED_MARKER;
use crate::notes::Notes;
use crate::rights::{Act, require, require_admin};
use crate::transaction::Space;
use crate::{
    Bucket, Catalog, Error, Iceberg, Kind, Location, NewTable, Properties, Result, Table, TableId,
    Tables, inherited, key_inside, names, notes, reservations, resources, rows, states, written,
};
use mini_auth::{Action, Grant};
use mini_store::{self as store, Precondition};
use mini_util::task::Work;
use mini_util::{db, fail};

impl Tables<'_> {
    /// The table, if the caller may do `action` throughout its location.
    pub fn get(
        &self,
        grant: &Grant,
        action: Action,
        kind: Kind,
        id: &TableId,
    ) -> Work<Result<Table>> {
        let is_wanted =
            |it: &Table| it.kind == kind && require(grant, action, &it.location).is_ok();
        if let Ok(Some(entry)) = self.db.read(|db| rows::entry(db, id))
            && is_wanted(&entry)
            && self.store.buckets().has(id.bucket()).unwrap_or(false)
        {
            return Work::Done(Ok(entry));
        }
        // Without an entry it takes the store to answer.
        let (catalog, grant, id) = (self.0.clone(), grant.clone(), id.clone());
        Work::slow(move || {
            catalog.db.read(|db| catalog.tables().table_in(db, &grant, action, kind, &id))
        })
    }

    pub(super) fn table_in(
        &self,
        db: &Connection,
        grant: &Grant,
        action: Action,
        kind: Kind,
        id: &TableId,
    ) -> Result<Table> {
        let found = match self.buckets().bucket_for(db, kind.format(), id.bucket()) {
            Ok(bucket) => self.find_table(db, &bucket, id),
            Err(Error::NoSuchNamespace(_)) => Ok(None),
            Err(error) => Err(error),
        };
        if let Err(unscanned @ Error::Store(store::Error::Unscanned(_))) = found {
            return Err(unscanned);
        }
        // Whether a table exists is told only to those who could reach it if it did.
        let usual = self.locations().usual_location(id, kind);
        let location =
            found.as_ref().ok().and_then(Option::as_ref).map_or(&usual, |it| &it.location);
        require(grant, action, location)?;
        match found? {
            Some(table) if table.kind == kind => Ok(table),
            Some(table) if table.kind.format() != kind.format() => {
                Err(Error::WrongFormat { what: format!("table {id}"), found: table.kind.format() })
            }
            _ => Err(Error::NoSuchTable(id.clone())),
        }
    }

    /// The kind of whatever has that name. Checks no right.
    pub fn kind_of(&self, id: &TableId) -> Result<Option<Kind>> {
        self.db.read(|db| {
            Ok(self
                .find_table(db, &self.buckets().bucket_in(db, id.bucket())?, id)?
                .map(|it| it.kind))
        })
    }

    /// An entry wins a clash of names with a derived table.
    pub(super) fn find_table(
        &self,
        db: &Connection,
        bucket: &Bucket,
        id: &TableId,
    ) -> Result<Option<Table>> {
        match rows::entry(db, id)? {
            Some(entry) => Ok(Some(entry)),
            None => self.derived(db, bucket, id),
        }
    }

    /// The table to be changed, as an entry even if it was only derived.
    pub(super) fn adopt_table(
        &self,
        db: &Connection,
        grant: &Grant,
        kind: Kind,
        id: &TableId,
    ) -> Result<Table> {
        let table = self.table_in(db, grant, Action::Write, kind, id)?;
        self.namespaces().adopt_namespace(
            db,
            &self.buckets().bucket_in(db, id.bucket())?,
            &id.namespace,
        )?;
        states::make_live(db, &table)?;
        Ok(table)
    }

    /// Reserves a name and an empty location.
    pub fn declare(&self, grant: &Grant, new: NewTable) -> Result<Table> {
        let record = |catalog: &Catalog, db: &Connection| {
            let table = catalog.tables().plan_declared(db, grant, new.clone())?;
            written::forget(db, &table.location)?;
            states::make_live(db, &table)?;
            Ok(table)
        };
        self.transact(Space::Takes, record, |table| {
            self.written.write().remove(&table.location);
            Ok(table)
        })
    }

    /// The entry that declaring `new` would make.
    pub(super) fn plan_table(
        &self,
        db: &Connection,
        grant: &Grant,
        new: NewTable,
    ) -> Result<Table> {
        let NewTable { id, kind, location, properties } = new;
        let bucket = self.prepare_name(db, grant, kind, &id)?;
        self.require_free_name(db, &bucket, kind, &id)?;
        self.store.buckets().require_writable(&bucket.name)?;
        let location = match location {
            Some(location) => {
                require(grant, Action::Write, &location)?;
                self.locations().release_if_unwritten(db, &location)?;
                self.locations().check_new_location(db, &bucket, &location).map(|()| location)?
            }
            None => self.locations().choose_location(db, grant, &bucket, &id, kind)?,
        };
        require(grant, Action::Write, &location)?;
        Ok(Table { id, kind, location, properties, metadata_location: None })
    }

    /// Names files that exist. With `replace`, a table of that name is deregistered first.
    pub fn register(&self, grant: &Grant, table: Table, replace: bool) -> Result<Table> {
        let Table { id, kind, location, .. } = &table;
        require(grant, Action::Write, location)?;
        if replace {
            require_admin(grant, id.bucket())?;
        }
        let record = |catalog: &Catalog, db: &Connection| {
            let bucket = catalog.tables().prepare_name(db, grant, *kind, id)?;
            let (recorded, named) =
                (rows::entry(db, id)?.is_some(), catalog.tables().find_table(db, &bucket, id)?);
            let stays =
                named.as_ref().is_some_and(|it| it.location == *location && it.kind == *kind);
            // Registering a derived table under its own name only records it.
            if !replace && (recorded || !stays) {
                catalog.tables().require_free_name(db, &bucket, *kind, id)?;
            }
            if let Some(replaced) = named.as_ref().filter(|_| replace) {
                catalog.policies().authorize(db, grant, replaced, Act::Drop)?;
            }
            if !stays {
                catalog.tables().check_registrable(db, &bucket, &table)?;
                if named.is_some() {
                    catalog.drops().deregister_in(db, grant, *kind, id)?;
                }
            }
            let mut table = table.clone();
            let kept = if stays { None } else { catalog.tables().kept_for(db, &table)? };
            catalog.locations().settle_registered(db, &table, !stays)?;
            if let Some((properties, notes)) = kept {
                // What the server obeys stays even beside other properties, until it is given anew.
                let takes_all = table.properties.is_empty();
                for (name, value) in properties {
                    if takes_all || name.starts_with("mini.") {
                        table.properties.entry(name).or_insert(value);
                    }
                }
                notes.map(|it| notes::save(db, location, &it)).transpose()?;
            }
            states::make_live(db, &table)?;
            Ok(table)
        };
        // After the entry, or the dataset could show under its directory's name. Under the lock,
        // or it could remove the marker of a deregistration that follows.
        let table = self.transact(Space::Takes, record, |table| {
            let marker = location.key(DEREGISTERED_MARKER);
            if self.store.buckets().remote(&location.bucket).is_none() {
                self.store.objects().delete(&location.bucket, &marker, &Precondition::default())?;
            }
            Ok(table)
        })?;
        self.announce(location);
        Ok(table)
    }

    /// What `table` had when it was deregistered, if its files are that table's.
    fn kept_for(
        &self,
        db: &Connection,
        table: &Table,
    ) -> Result<Option<(Properties, Option<Notes>)>> {
        let Table { kind, location, metadata_location, .. } = table;
        let is_same = match metadata_location.as_deref().and_then(|it| key_inside(location, it)) {
            Some(key) => inherited::layer_of(db, location, key)?.is_none(),
            // Without the marker, its files were deleted and others written.
            None => {
                self.store.objects().has(&location.bucket, &location.key(DEREGISTERED_MARKER))?
            }
        };
        let properties = rows::kept_properties(db, *kind, location)?.filter(|_| is_same);
        Ok(properties.zip(Some(notes::kept(db, location)?)))
    }

    fn check_registrable(&self, db: &Connection, bucket: &Bucket, table: &Table) -> Result<()> {
        let location = &table.location;
        let held = reservations::around(db, location)?;
        let held = held.into_iter().find(|it| it.location == *location);
        let derived = self.derived_at(db, bucket, &location.path)?.map(|it| it.id);
        if let Some(owner) = held.as_ref().and_then(|it| it.table.clone()).or(derived) {
            return Err(Error::Invalid(format!(
                "{location} is already table {owner}, and a location has one name; rename that \
                 table, or deregister it first"
            )));
        }
        let (former, is_lance) =
            (rows::deregistered(db, location)?, table.kind == Kind::LanceTable);
        let has_dataset = self.locations().has_dataset(location)?;
        match &former {
            None => self.locations().check_location(db, bucket, location)?,
            Some((Kind::LanceTable, _)) if !is_lance && has_dataset => {
                return Err(Error::Invalid(format!(
                    "{location} holds a deregistered Lance table, which dropping this one would \
                     delete; register that through the Lance catalog, or delete its files"
                )));
            }
            Some((_, Some(file))) if is_lance && !has_dataset => {
                return Err(Error::Invalid(format!(
                    "{location} holds an Iceberg table or view, not a Lance dataset; register \
                     {file} through the Iceberg catalog"
                )));
            }
            Some(_) => {}
        }
        // A table that was only declared has nothing but its marker.
        let marker = location.key(DEREGISTERED_MARKER);
        if is_lance
            && !has_dataset
            && !(former.is_some() && self.store.objects().has(&bucket.name, &marker)?)
        {
            return Err(Error::Invalid(format!(
                "there is no Lance dataset at {location}; check the location, or declare the \
                 table to create one"
            )));
        }
        Ok(())
    }

    /// The table at `location`, under whatever name it has now. Checks no right.
    pub fn at(&self, kind: Kind, location: &Location) -> Result<Option<Table>> {
        self.db.read(|db| {
            let bucket = match self.buckets().bucket_in(db, &location.bucket) {
                Err(Error::NoSuchNamespace(_)) => return Ok(None),
                bucket => bucket?,
            };
            let held = reservations::around(db, location)?;
            let id =
                match held.into_iter().find(|it| it.location == *location && it.table.is_some()) {
                    Some(entry) => entry.table,
                    None => self.derived_at(db, &bucket, &location.path)?.map(|it| it.id),
                };
            let found = id.map_or(Ok(None), |id| self.find_table(db, &bucket, &id))?;
            Ok(found.filter(|it| it.location == *location && it.kind == kind))
        })
    }

    /// Moves only the entry. Moving files is not atomic, and would break open readers, vended
    /// keys and Iceberg's absolute paths.
    pub fn rename(&self, grant: &Grant, kind: Kind, from: &TableId, to: &TableId) -> Result<()> {
        self.rename_at_version(grant, kind, (from, None), to)
    }

    /// With a version token, only if that is the table's.
    pub fn rename_at_version(
        &self,
        grant: &Grant,
        kind: Kind,
        (from, token): (&TableId, Option<&str>),
        to: &TableId,
    ) -> Result<()> {
        self.write(|catalog, db| {
            let table = catalog.tables().adopt_table(db, grant, kind, from)?;
            resources::check_token(db, &table, token)?;
            if from.bucket() != to.bucket() {
                return Err(Error::Invalid(format!(
                    "a table's files stay where they are, so it cannot leave bucket {}; copy its \
                     files to the other bucket and register them there",
                    from.bucket()
                )));
            }
            catalog.policies().authorize(db, grant, &table, Act::Rename(to))?;
            let bucket = catalog.tables().prepare_name(db, grant, kind, to)?;
            catalog.tables().require_free_name(db, &bucket, kind, to)?;
            fail::point("rename.record").map_err(db::injected)?;
            Ok(states::make_live(db, &Table { id: to.clone(), ..table })?)
        })
    }

    /// Checks that the caller may use `id` as a name, and that its namespace exists.
    pub(super) fn prepare_name(
        &self,
        db: &Connection,
        grant: &Grant,
        kind: Kind,
        id: &TableId,
    ) -> Result<Bucket> {
        require(grant, Action::Write, &self.locations().usual_location(id, kind))?;
        names::check_new("table", &id.name)?;
        let bucket = self.buckets().bucket_for(db, kind.format(), id.bucket())?;
        self.namespaces().adopt_namespace(db, &bucket, &id.namespace)?;
        self.release_if_emptied(db, grant, id)?;
        Ok(bucket)
    }

    pub(super) fn require_free_name(
        &self,
        db: &Connection,
        bucket: &Bucket,
        kind: Kind,
        id: &TableId,
    ) -> Result<()> {
        match self.find_table(db, bucket, id)?.map(|table| table.kind.format()) {
            None => Ok(()),
            Some(found) if found == kind.format() => Err(Error::TableExists(id.clone())),
            Some(found) => Err(Error::WrongFormat { what: format!("table {id}"), found }),
        }
    }
}

impl Iceberg<'_> {
    /// The metadata file that was current when the Iceberg table or view at `location` lost its
    /// name.
    pub fn deregistered_metadata(&self, location: &Location) -> Result<Option<String>> {
        Ok(self.db.read(|db| rows::deregistered(db, location))?.and_then(|(_, file)| file))
    }
}
