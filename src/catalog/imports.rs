//! Lance tables whose files are ready before they have a name.
//!
//! Their entries are recorded first, marked as [emptied](super::emptied), and so count only once
//! their directories have been renamed into place. A crash in between leaves no table.

use rusqlite::Connection;

use crate::transaction::Space;
use crate::{
    Catalog, Kind, Location, NamespaceId, Namespaces, NewTable, Properties, Result, Table, TableId,
    Tables, names, states, written,
};
use mini_auth::Grant;
use mini_store::StagedDir;

impl Tables<'_> {
    /// Fails as importing these would, and changes nothing. Returns where they would go.
    pub fn check_import(
        &self,
        grant: &Grant,
        kind: Kind,
        ids: &[TableId],
    ) -> Result<Vec<Location>> {
        self.write(|catalog, db| {
            db.execute_batch("SAVEPOINT trial")?;
            let plan = |id| {
                let table = catalog.tables().plan_import(db, grant, kind, id, None)?;
                states::make_live(db, &table)?;
                Ok(table.location)
            };
            let locations = ids.iter().map(plan).collect::<Result<_>>()?;
            db.execute_batch("ROLLBACK TO trial")?;
            Ok(locations)
        })
    }

    /// Creates the namespaces that they lack. The locations are from [`Self::check_import`].
    pub fn import(
        &self,
        grant: &Grant,
        staged: &[(TableId, StagedDir)],
        locations: &[Location],
    ) -> Result<Vec<Table>> {
        staged.iter().try_for_each(|(_, files)| self.store.dirs().seal(files))?;
        let record = |catalog: &Catalog, db: &Connection| {
            let save = |((id, _), at): (&(TableId, _), &Location)| {
                let table = catalog.tables().plan_import(
                    db,
                    grant,
                    Kind::LanceTable,
                    id,
                    Some(at.clone()),
                )?;
                states::make_live(db, &table)?;
                written::mark(db, &table.location)?;
                Ok(table)
            };
            let tables = staged.iter().zip(locations).map(save).collect::<Result<Vec<_>>>()?;
            catalog.written.write().extend(tables.iter().map(|it| it.location.clone()));
            Ok(tables)
        };
        let tables = self.transact(Space::Takes, record, |tables| {
            for (Table { location, .. }, (_, files)) in tables.iter().zip(staged) {
                self.store.dirs().install(files, &location.bucket, &location.path)?;
            }
            Ok(tables)
        })?;
        // They are whole whatever becomes of this, which only saves later requests some work.
        for Table { location, .. } in &tables {
            let settled = self.store.scans().reconcile(&location.bucket, &location.dir());
            if settled.is_ok() && written::forget(&self.db.writer(), location).is_ok() {
                self.written.write().remove(location);
            }
        }
        for Table { location, .. } in &tables {
            self.store.versions().adopt(&location.bucket, &location.dir())?;
        }
        Ok(tables)
    }

    /// Adds `properties` to a Lance table that is being copied file by file. With `declare`, that
    /// is a new one, in namespaces that are made if need be.
    pub fn note_copy(
        &self,
        grant: &Grant,
        id: &TableId,
        declare: bool,
        properties: &Properties,
    ) -> Result<Table> {
        self.store.buckets().require_writable(id.bucket())?;
        let record = |catalog: &Catalog, db: &Connection| {
            let mut table = if declare {
                let table = catalog.tables().plan_import(db, grant, Kind::LanceTable, id, None)?;
                written::forget(db, &table.location).map(|()| table)?
            } else {
                catalog.tables().adopt_table(db, grant, Kind::LanceTable, id)?
            };
            table.properties.extend(properties.clone());
            states::make_live(db, &table)?;
            Ok(table)
        };
        self.transact(Space::Takes, record, |table| {
            if declare {
                self.written.write().remove(&table.location);
            }
            Ok(table)
        })
    }

    /// Points an Iceberg table at files that have been copied in, if it is still at the metadata
    /// file `base`. Without one it is a new table, in namespaces that are made if need be.
    pub fn adopt_copy(&self, grant: &Grant, table: Table, base: Option<&str>) -> Result<()> {
        let Some(base) = base else {
            let namespace = &table.id.namespace;
            self.write(|catalog, db| {
                catalog.namespaces().add_namespaces(db, table.kind, namespace)
            })?;
            return self.register(grant, table, false).map(drop);
        };
        self.write(|catalog, db| {
            let now = catalog.tables().adopt_table(db, grant, table.kind, &table.id)?;
            if now.metadata_location.as_deref() != Some(base) || now.location != table.location {
                return Err(crate::Error::Changed(now.id));
            }
            let metadata_location = table.metadata_location.clone();
            Ok(states::make_live(db, &Table { metadata_location, ..now })?)
        })
    }

    fn plan_import(
        &self,
        db: &Connection,
        grant: &Grant,
        kind: Kind,
        id: &TableId,
        location: Option<Location>,
    ) -> Result<Table> {
        self.namespaces().add_namespaces(db, kind, &id.namespace)?;
        let new = NewTable { id: id.clone(), kind, location, properties: Properties::new() };
        self.plan_table(db, grant, new)
    }
}

impl Namespaces<'_> {
    /// Creates the namespace and those above it, as far as they are missing.
    pub(super) fn add_namespaces(
        &self,
        db: &Connection,
        kind: Kind,
        id: &NamespaceId,
    ) -> Result<()> {
        let bucket = self.buckets().bucket_for(db, kind.format(), &id.bucket)?;
        let Some(parent) = id.parent() else { return Ok(()) };
        if self.find_namespace(db, &bucket, id)?.is_some() {
            return Ok(());
        }
        self.add_namespaces(db, kind, &parent)?;
        names::check_new("namespace", id.levels().next_back().unwrap_or_default())?;
        self.adopt_namespace(db, &bucket, &parent)?;
        self.locations().check_namespace_dir(db, &bucket, id)?;
        self.save_properties(db, id, &Properties::new())
    }
}
