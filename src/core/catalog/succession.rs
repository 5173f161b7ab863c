//! How a location changes hands.
//!
//! A table may be made where a dropped one's files lie, and may move to another location. Either way
//! the files that are there already are listed, so that no purge or cleanup takes them for its own.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::derived::DEREGISTERED_MARKER;
use super::notes::{self, Found, Layer, Notes, Staged, Written};
use super::tables::require;
use super::{Catalog, Error, Kind, Location, Result, Table, key_in_bucket, rows};
use crate::core::auth::{Action, Grant};
use crate::core::store::{BucketName, ListQuery, ObjectInfo, Precondition};
use crate::util::clock;

/// The directories in which writers put a table's files unless they are told otherwise.
const WRITERS_DIRS: [&str; 2] = ["data/", "metadata/"];

impl Catalog {
    /// Whether what has the location is an Iceberg table or view that was dropped without purge.
    pub(super) fn is_left_behind(&self, db: &Connection, location: &Location) -> Result<bool> {
        let is_iceberg =
            rows::deregistered(db, location)?.is_some_and(|(kind, _)| kind != Kind::LanceTable);
        Ok(is_iceberg && !notes::of::<Notes>(db, location)?.is_held())
    }

    /// Frees the location of a Lance table that was deregistered before anything was written.
    pub(super) fn release_if_unwritten(&self, db: &Connection, location: &Location) -> Result<()> {
        if rows::deregistered(db, location)?.is_none_or(|(kind, _)| kind != Kind::LanceTable) {
            return Ok(());
        }
        let (dir, marker) = (location.dir(), location.key(DEREGISTERED_MARKER));
        self.store.reconcile(&location.bucket, &dir)?;
        let query = ListQuery { prefix: &dir, limit: 2, ..ListQuery::default() };
        if self.store.list(&location.bucket, query)?.entries.iter().all(|it| it.key == marker) {
            self.store.delete(&location.bucket, &marker, &Precondition::default())?;
        }
        Ok(())
    }

    /// Lists the files at `location` as not its next table's, but for those that `is_own` takes.
    pub(super) fn set_files_aside(
        &self,
        db: &Connection,
        location: &Location,
        is_own: impl Fn(&str, &ObjectInfo) -> bool,
    ) -> Result<()> {
        let (bucket, dir) = (&location.bucket, location.dir());
        if !self.store.holds_anything(bucket, &dir)? {
            return Ok(notes::forget::<Found>(db, location)?);
        }
        self.store.reconcile(bucket, &dir)?;
        let query = ListQuery { prefix: &dir, limit: usize::MAX, ..ListQuery::default() };
        let present = self.store.list(bucket, query)?.entries.into_iter();
        let is_others = |key: &str, info: Option<&_>| info.is_none_or(|info| !is_own(key, info));
        let mut keys: BTreeSet<_> =
            present.filter(|it| is_others(&it.key, it.info.as_ref())).map(|it| it.key).collect();
        let Found(mut layers) = notes::of(db, location)?;
        layers.iter_mut().for_each(|layer| layer.keys.retain(|key| keys.remove(key)));
        let metadata_location = rows::deregistered(db, location)?.and_then(|(_, file)| file);
        layers.push(Layer { metadata_location, keys });
        layers.retain(|layer| !layer.keys.is_empty());
        save_found(db, location, layers)
    }

    /// Gives a location to a new Iceberg table or view, whose entry is about to be saved.
    pub(super) fn settle(
        &self,
        db: &Connection,
        location: &Location,
        created_millis: i64,
    ) -> Result<()> {
        end_keys(db, location, &notes::of(db, location)?)?;
        notes::forget::<Staged>(db, location)?;
        let id = Some(uuid::Uuid::new_v4().to_string());
        Ok(notes::save(
            db,
            location,
            &Notes { id, created_millis: Some(created_millis), ..Notes::default() },
        )?)
    }

    /// Gives a location to a table that is being registered. If its metadata is one of the files that
    /// were set aside, those become its own, and the last owner's are set aside instead.
    pub(super) fn settle_registered(
        &self,
        db: &Connection,
        table: &Table,
        is_new: bool,
    ) -> Result<()> {
        let location = &table.location;
        let own =
            table.metadata_location.as_deref().and_then(|it| key_in_bucket(&location.bucket, it));
        let has_own = |layer: &Layer| own.is_some_and(|key| layer.keys.contains(key));
        let is_earlier = notes::of::<Found>(db, location)?.0.iter().any(has_own);
        if is_earlier {
            self.set_files_aside(db, location, |_, _| false)?;
            let Found(layers) = notes::of(db, location)?;
            save_found(db, location, layers.into_iter().filter(|it| !has_own(it)).collect())?;
        }
        if !is_new {
            return Ok(());
        }
        let before: Notes = notes::of(db, location)?;
        if before.is_held() {
            return Err(Error::Invalid(format!(
                "{location} holds the older files of a table that has moved, and a location has \
                 one name; drop that table first"
            )));
        }
        if table.kind == Kind::LanceTable {
            end_keys(db, location, &before)?;
            return Ok(notes::forget::<Notes>(db, location)?);
        }
        let former = if is_earlier { Vec::new() } else { former_of(db, location, &before)? };
        self.settle(db, location, clock::now_millis())?;
        let mut now: Notes = notes::of(db, location)?;
        for place in former {
            notes::save(db, &place, &Notes { part_of: now.id.clone(), ..Notes::default() })?;
            now.former.push(place.path);
        }
        Ok(notes::save(db, location, &now)?)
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
        let mut own: Notes = notes::of(db, &table.location)?;
        let mut former = former_of(db, &table.location, &own)?;
        if !former.contains(to) {
            if !self.is_left_behind(db, to)? {
                self.check_location(db, &self.bucket_in(db, &to.bucket)?, to)?;
                self.require_room(to)?;
            }
            let dropped = rows::deregistered(db, to)?.and_then(|(_, file)| file);
            let written = |url: &String| {
                let file = key_in_bucket(&to.bucket, url)
                    .map(|key| self.store.get(&to.bucket, key).wait());
                file.and_then(Result::ok).map_or(i64::MAX, |it| it.info.modified_nanos())
            };
            let since = table.metadata_location.iter().chain(&dropped).map(written).max();
            self.set_files_aside(db, to, |key, info| {
                brings_files
                    && WRITERS_DIRS.iter().any(|dir| key.starts_with(&to.key(dir)))
                    && Some(info.modified_nanos()) > since
            })?;
            end_keys(db, to, &notes::of(db, to)?)?;
        }
        let from = std::mem::replace(&mut table.location, to.clone());
        own.id = Some(own.id(&from));
        rows::unname(db, &from, "deregistered")?;
        notes::save(db, &from, &Notes { part_of: own.id.clone(), ..Notes::default() })?;
        former.retain(|it| it != to);
        own.former = former.into_iter().chain([from]).map(|it| it.path).collect();
        Ok(notes::save(db, to, &own)?)
    }

    /// The locations that a table has moved from, the latest last. Never waits for a lock.
    pub(crate) fn former_locations(&self, table: &Table) -> Result<Vec<Location>> {
        self.db.read(|db| former_of(db, &table.location, &notes::of(db, &table.location)?))
    }

    /// The keys at `location` that were there before its table.
    pub(crate) fn files_set_aside(&self, location: &Location) -> Result<BTreeSet<String>> {
        let Found(layers) = self.db.read(|db| notes::of(db, location))?;
        Ok(layers.into_iter().flat_map(|layer| layer.keys).collect())
    }

    /// The last metadata file of every Iceberg table on the server, dropped ones included.
    #[cfg(feature = "engine")]
    pub(crate) fn all_metadata_locations(&self) -> Result<Vec<(Location, String)>> {
        self.db.read(|db| {
            let mut all = Vec::new();
            for (location, file) in rows::metadata_locations(db)? {
                // Where a table has moved from, the file is only one of its older ones.
                if notes::of::<Notes>(db, &location)?.part_of.is_none() {
                    all.push((location, file));
                }
            }
            for bucket in self.store.buckets()? {
                for (location, Found(layers)) in notes::all_in(db, &bucket)? {
                    let files = layers.into_iter().filter_map(|it| it.metadata_location);
                    all.extend(files.map(|file| (location.clone(), file)));
                }
            }
            Ok(all)
        })
    }
}

fn save_found(db: &Connection, location: &Location, layers: Vec<Layer>) -> Result<()> {
    match layers.is_empty() {
        true => Ok(notes::forget::<Found>(db, location)?),
        false => Ok(notes::save(db, location, &Found(layers))?),
    }
}

/// Those that no other table has taken since.
pub(super) fn former_of(
    db: &Connection,
    location: &Location,
    own: &Notes,
) -> Result<Vec<Location>> {
    let mut held = Vec::new();
    for path in &own.former {
        let place = Location { bucket: location.bucket.clone(), path: path.clone() };
        if notes::of::<Notes>(db, &place)?.part_of == own.id {
            held.push(place);
        }
    }
    Ok(held)
}

/// Notes that an entry has lost its name and kept its files.
pub(super) fn leave(db: &Connection, table: &Table) -> Result<()> {
    let last_name = Some(table.id.name.clone());
    if table.kind == Kind::LanceTable {
        return Ok(notes::save(db, &table.location, &Notes { last_name, ..Notes::default() })?);
    }
    let (own, dropped_nanos) = (notes::of::<Notes>(db, &table.location)?, Some(clock::now_nanos()));
    for place in former_of(db, &table.location, &own)? {
        notes::save(
            db,
            &place,
            &Notes { part_of: own.id.clone(), dropped_nanos, ..Notes::default() },
        )?;
    }
    let Notes { id, former, .. } = own;
    Ok(notes::save(
        db,
        &table.location,
        &Notes { id, former, dropped_nanos, last_name, ..Notes::default() },
    )?)
}

/// Engines delete a dropped table's files themselves, with its keys. So those last until now, when
/// the location has a new owner.
fn end_keys(db: &Connection, location: &Location, notes: &Notes) -> Result<()> {
    Ok(notes.dropped_nanos.map_or(Ok(()), |nanos| rows::record_drop_at(db, location, nanos))?)
}

/// Forgets a location at which nothing is left to protect.
pub(super) fn release(db: &Connection, location: &Location) -> Result<()> {
    end_keys(db, location, &notes::of(db, location)?)?;
    notes::forget::<Notes>(db, location)?;
    notes::forget::<Found>(db, location)?;
    notes::forget::<Written>(db, location)?;
    Ok(rows::remove(db, location)?)
}

/// After a purge, the location goes back to the dropped table whose files it spared, if there is one.
pub(super) fn release_purged(db: &Connection, location: &Location) -> Result<()> {
    let Found(layers) = notes::of(db, location)?;
    let Some(file) = layers.into_iter().rev().find_map(|it| it.metadata_location) else {
        return release(db, location);
    };
    notes::forget::<Notes>(db, location)?;
    Ok(rows::leave_to(db, location, &file)?)
}

pub(super) fn forget_bucket(db: &Connection, bucket: &BucketName) -> Result<()> {
    let noted = notes::all_in::<Notes>(db, bucket)?.into_iter().map(|it| it.0);
    let found = notes::all_in::<Found>(db, bucket)?.into_iter().map(|it| it.0);
    let written = notes::all_in::<Written>(db, bucket)?.into_iter().map(|it| it.0);
    noted.chain(found).chain(written).try_for_each(|location| release(db, &location))?;
    let staged = notes::all_in::<Staged>(db, bucket)?;
    Ok(staged.iter().try_for_each(|(location, _)| notes::forget::<Staged>(db, location))?)
}
