//! Many clients look for a table only under a directory whose name ends in `.lance`. While nothing
//! is stored there, `X.lance/` is another spelling of the location `X/`.
//!
//! So is the percent-encoded path. Older Lance clients, DuckDB's among them, encode the spaces and
//! non-ASCII characters of a location, and take the result for the key.
//!
//! A spelling follows the location and not the table's name, so that a rename cannot point a client's open
//! table at another.

use percent_encoding::percent_decode_str;

use crate::layout::{SUFFIX, namespace_of_dir, table_spelt_by};
use crate::states::State::Live;
use crate::{Kind, Location, Locations, Result, Table, namespaces, reservations, rows};
use mini_store::BucketName;
use mini_util::task::Work;

#[derive(Clone)]
pub struct Alias {
    /// It ends in a slash.
    pub dir: String,
    pub location: Location,
}

impl Alias {
    /// The key that `key` stands for, if it is under the alias.
    pub fn resolve(&self, key: &str) -> Option<String> {
        Some(self.location.key(key.strip_prefix(&self.dir)?))
    }

    /// The reverse of [`Alias::resolve`].
    pub fn spell(&self, key: &str) -> Option<String> {
        Some([&self.dir, key.strip_prefix(&self.location.dir())?].concat())
    }
}

impl Locations<'_> {
    /// The alias that a key or a prefix is under. Checks no right.
    pub fn alias_of(&self, bucket: &BucketName, key: &str) -> Work<Result<Option<Alias>>> {
        let Some(decoded) = decode_dirs(key) else { return self.by_suffix(bucket, key) };
        match self.table_holding(bucket, &decoded) {
            Ok(Some(_)) => {}
            Ok(None) => return self.by_suffix(bucket, key),
            Err(error) => return Work::Done(Err(error)),
        }
        let (catalog, bucket, key) = (self.0.clone(), bucket.clone(), key.to_owned());
        Work::slow(move || match catalog.locations().by_encoding(&bucket, &key, &decoded)? {
            None => catalog.locations().by_suffix(&bucket, &key).wait(),
            found => Ok(found),
        })
    }

    fn by_encoding(&self, bucket: &BucketName, key: &str, decoded: &str) -> Result<Option<Alias>> {
        let location = match self.by_suffix(bucket, decoded).wait()? {
            Some(alias) => Some(alias.location),
            None => self.lance_location_of(bucket, decoded)?,
        };
        let Some(location) = location else { return Ok(None) };
        let levels: Vec<_> = key.split('/').take(location.path.split('/').count()).collect();
        let spelt = Location { bucket: bucket.clone(), path: levels.join("/") };
        let is_free = spelt.path.contains('%') && self.is_unclaimed(&spelt)?;
        Ok(is_free.then(|| Alias { dir: spelt.dir(), location }))
    }

    /// The location of the Lance table that `key` is in, declared or not.
    fn lance_location_of(&self, bucket: &BucketName, key: &str) -> Result<Option<Location>> {
        if let Some(held) = self.db.read(|db| reservations::of_key(db, bucket, key))?.pop() {
            let is_lance = self.db.read(|db| has_lance_table(db, &held.location))?;
            return Ok(is_lance.then_some(held.location));
        }
        let Some((_, path)) = table_spelt_by(bucket, key) else { return Ok(None) };
        let location = Location { bucket: bucket.clone(), path: path.to_owned() };
        let exists = self.store.buckets().has(bucket)? && self.has_dataset(&location)?;
        Ok(exists.then_some(location))
    }

    fn by_suffix(&self, bucket: &BucketName, key: &str) -> Work<Result<Option<Alias>>> {
        let Some((path, rest)) = key.split_once(".lance/") else { return Work::Done(Ok(None)) };
        let location = Location { bucket: bucket.clone(), path: path.to_owned() };
        let is_in_use = match self.db.read(|db| has_lance_table(db, &location)) {
            Ok(true) => Work::Done(Ok(true)),
            Ok(false) if self.store.buckets().remote(bucket).is_some() => {
                return Work::Done(Ok(None));
            }
            // A dropped table leaves the files that its clones read.
            Ok(false) => match self.needs().is_lent(&location, location.key(rest)) {
                Work::Done(lent) => return Work::Done(lent.map(|_| None)),
                slow => slow,
            },
            Err(error) => return Work::Done(Err(error.into())),
        };
        let spelt = Location { bucket: bucket.clone(), path: format!("{path}{SUFFIX}") };
        let catalog = self.0.clone();
        Work::slow(move || {
            let is_free = is_in_use.wait()? && catalog.locations().is_unclaimed(&spelt)?;
            Ok(is_free.then(|| Alias { dir: spelt.dir(), location }))
        })
    }

    /// The table whose name a new dataset would take, if `key` were its first file: one that is
    /// named `t`, and lives elsewhere than at `t.lance/`. Checks no right.
    pub fn namesake_of(&self, bucket: &BucketName, key: &str) -> Work<Result<Option<Table>>> {
        let Some((id, path)) = table_spelt_by(bucket, key) else { return Work::Done(Ok(None)) };
        let table = match self.db.read(|db| rows::entry(db, &id)) {
            Ok(Some(it)) if it.kind == Kind::LanceTable && it.location.path != path => it,
            other => return Work::Done(other.map(|_| None).map_err(Into::into)),
        };
        let spelt = Location { bucket: bucket.clone(), path: path.to_owned() };
        let catalog = self.0.clone();
        Work::slow(move || {
            let is_hidden = catalog.locations().is_unclaimed(&spelt)?
                && !catalog.tables().is_emptied(&table)?;
            Ok(is_hidden.then_some(table))
        })
    }

    fn is_unclaimed(&self, place: &Location) -> Result<bool> {
        let is_reserved = self.db.read(|db| -> Result<bool> {
            let namespace = namespace_of_dir(&place.bucket, &place.path);
            Ok(!reservations::around(db, place)?.is_empty()
                || namespace.map_or(Ok(None), |it| namespaces::row(db, &it))?.is_some())
        })?;
        let has_bucket = self.store.buckets().has(&place.bucket)?;
        Ok(has_bucket
            && !is_reserved
            && !self.store.dirs().holds_anything(&place.bucket, &place.dir())?)
    }
}

/// The directories of `key` with their escapes decoded, if they have any. No escape may add a level.
fn decode_dirs(key: &str) -> Option<String> {
    let dirs = Some(&key[..=key.rfind('/')?]).filter(|it| it.contains('%'))?;
    let decoded = percent_decode_str(dirs).decode_utf8().ok()?;
    (decoded.matches('/').count() == dirs.matches('/').count()).then(|| decoded.into_owned())
}

fn has_lance_table(db: &rusqlite::Connection, location: &Location) -> rusqlite::Result<bool> {
    db.prepare_cached(&format!(
        "SELECT 1 FROM entries
         WHERE bucket = ?1 AND place = ?2 AND location = ?3 AND kind = ?4 AND state = {Live}"
    ))?
    .exists(rusqlite::params![
        location.bucket,
        location.place(),
        location.path,
        Kind::LanceTable
    ])
}
