//! Many clients look for the table `t` only under `t.lance/`. While nothing is stored there, that
//! directory stands for the location of the catalog's table.

use super::derived::{SUFFIX, namespace_of_dir};
use super::{Catalog, Kind, Location, Result, TableId, namespaces, placement, rows};
use crate::core::store::BucketName;
use crate::util::task::Work;

#[derive(Clone)]
pub(crate) struct Alias {
    /// It ends in a slash.
    pub(crate) dir: String,
    pub(crate) location: Location,
}

impl Alias {
    /// The key that `key` stands for, if it is under the alias.
    pub(crate) fn resolve(&self, key: &str) -> Option<String> {
        Some(self.location.key(key.strip_prefix(&self.dir)?))
    }

    /// The reverse of [`Alias::resolve`].
    pub(crate) fn spell(&self, key: &str) -> Option<String> {
        Some([&self.dir, key.strip_prefix(&self.location.dir())?].concat())
    }
}

impl Catalog {
    /// The alias that a key or a prefix is under. Checks no right.
    pub(crate) fn alias_of(&self, bucket: &BucketName, key: &str) -> Work<Result<Option<Alias>>> {
        let Some((id, path)) = table_spelt_by(bucket, key) else { return Work::Done(Ok(None)) };
        let location = match self.db.read(|db| rows::entry(db, &id)) {
            Ok(Some(it)) if it.kind == Kind::LanceTable && it.location.path != path => it.location,
            other => return Work::Done(other.map(|_| None).map_err(Into::into)),
        };
        let spelt = Location { bucket: bucket.clone(), path: path.to_owned() };
        let catalog = self.clone();
        Work::slow(move || {
            let is_free = catalog.is_unclaimed(&spelt)?;
            Ok(is_free.then(|| Alias { dir: spelt.dir(), location }))
        })
    }

    fn is_unclaimed(&self, place: &Location) -> Result<bool> {
        let is_reserved = self.db.read(|db| -> Result<bool> {
            let namespace = namespace_of_dir(&place.bucket, &place.path);
            Ok(!placement::reservations(db, place)?.is_empty()
                || namespace.map_or(Ok(None), |it| namespaces::row(db, &it))?.is_some())
        })?;
        let has_bucket = self.store.has_bucket(&place.bucket)?;
        Ok(has_bucket && !is_reserved && !self.store.holds_anything(&place.bucket, &place.dir())?)
    }
}

/// The table whose `<name>.lance` directory holds `key`, and that directory.
pub(super) fn table_spelt_by<'a>(bucket: &BucketName, key: &'a str) -> Option<(TableId, &'a str)> {
    let mut dirs = key.match_indices('/').take(2).map(|(end, _)| &key[..end]);
    let path = dirs.find(|dir| dir.ends_with(SUFFIX))?;
    let stem = path.strip_suffix(SUFFIX)?;
    let (dir, name) = stem.rsplit_once('/').unwrap_or(("", stem));
    Some((namespace_of_dir(bucket, dir)?.table(name).ok()?, path))
}
