//! Tables that nobody declared. In a LANCE bucket, a `<name>.lance` dataset that no entry owns is a
//! table too, and implies its namespace. They are read from the store at each request.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::{Bucket, Catalog, Format, Kind, Location, NamespaceId, Properties, Result};
use super::{Table, TableId, namespaces, placement};
use crate::store::{BucketName, ListQuery};

pub(super) const SUFFIX: &str = ".lance";
/// Keeps a deregistered dataset hidden even if it is copied to a server with another catalog.
pub(super) const DEREGISTERED_MARKER: &str = ".lance-deregistered";

impl Catalog {
    /// Whether a Lance writer has committed a version there.
    pub(crate) fn has_dataset(&self, location: &Location) -> Result<bool> {
        Ok(self.store.has_objects(&location.bucket, &location.key("_versions/"))?)
    }

    /// The table at `id`'s directory, if that is an unowned dataset. Ignores entries named `id`.
    pub(super) fn derived(
        &self,
        db: &Connection,
        bucket: &Bucket,
        id: &TableId,
    ) -> Result<Option<Table>> {
        let path = format!("{}{}{SUFFIX}", id.namespace.dir(), id.name);
        let Ok(location) = Location::parse(&path, &bucket.name) else { return Ok(None) };
        let is_table = bucket.format == Some(Format::Lance)
            && !is_owned(db, &location)?
            && self.has_dataset(&location)?
            && !self.store.has(&bucket.name, &location.key(DEREGISTERED_MARKER))?
            && self.derived_at(db, bucket, &id.namespace.path)?.is_none();
        Ok(is_table.then(|| Table {
            id: id.clone(),
            kind: Kind::LanceTable,
            location,
            properties: Properties::new(),
            metadata_location: None,
        }))
    }

    /// The derived table whose directory is exactly `path`.
    pub(super) fn derived_at(
        &self,
        db: &Connection,
        bucket: &Bucket,
        path: &str,
    ) -> Result<Option<Table>> {
        let Some(stem) = path.strip_suffix(SUFFIX) else { return Ok(None) };
        let (dir, name) = stem.rsplit_once('/').unwrap_or(("", stem));
        match namespace_of_dir(&bucket.name, dir).and_then(|it| it.table(name).ok()) {
            Some(id) => self.derived(db, bucket, &id),
            None => Ok(None),
        }
    }

    /// The names in `(after, until]` that have a `.lance` directory in the namespace, and perhaps a
    /// few that have none. [`Catalog::derived`] decides which are tables.
    pub(super) fn candidate_names(
        &self,
        bucket: &Bucket,
        namespace: &NamespaceId,
        after: &str,
        until: Option<&str>,
    ) -> Result<BTreeSet<String>> {
        if bucket.format != Some(Format::Lance) {
            return Ok(BTreeSet::new());
        }
        let dirs = self.directories(&bucket.name, &namespace.dir(), after, until)?;
        let mut names: BTreeSet<_> =
            dirs.iter().filter_map(|dir| dir.strip_suffix(SUFFIX)).map(str::to_owned).collect();
        if let Some(until) = until {
            // `a` sorts before `a-b`, but `a.lance` after it.
            names.extend(until.match_indices(|c| c <= '.').map(|(at, _)| until[..at].to_owned()));
        }
        names.retain(|name| name.as_str() > after && until.is_none_or(|it| name.as_str() <= it));
        Ok(names)
    }

    pub(super) fn first_derived(
        &self,
        db: &Connection,
        bucket: &Bucket,
        namespace: &NamespaceId,
    ) -> Result<Option<Table>> {
        let names = self.candidate_names(bucket, namespace, "", None)?;
        let ids = names.iter().filter_map(|name| namespace.table(name).ok());
        ids.map(|id| self.derived(db, bucket, &id)).find_map(Result::transpose).transpose()
    }

    /// The namespaces at and below `top` that derived tables imply, less some that have a row.
    pub(super) fn implied_namespaces(
        &self,
        db: &Connection,
        bucket: &Bucket,
        top: &NamespaceId,
    ) -> Result<BTreeSet<NamespaceId>> {
        let mut implied = BTreeSet::new();
        if bucket.format != Some(Format::Lance) {
            return Ok(implied);
        }
        let until = (!top.is_bucket()).then_some(top.path.as_str());
        for dir in self.directories(&bucket.name, "", &top.path, until)? {
            let id = namespace_of_dir(&bucket.name, &dir)
                .filter(|id| top.contains(id) && !id.is_bucket());
            let Some(id) = id else { continue };
            if namespaces::row(db, &id)?.is_none() && self.first_derived(db, bucket, &id)?.is_some()
            {
                let ancestors = std::iter::successors(Some(id), NamespaceId::parent);
                implied.extend(ancestors.take_while(|it| top.contains(it)));
            }
        }
        Ok(implied)
    }

    /// The directories in `parent`, from those named `from` to those that begin with `until`.
    fn directories(
        &self,
        bucket: &BucketName,
        parent: &str,
        from: &str,
        until: Option<&str>,
    ) -> Result<Vec<String>> {
        let (mut names, mut after) = (Vec::new(), format!("{parent}{from}"));
        loop {
            let query = ListQuery { prefix: parent, delimiter: "/", after: &after, limit: 256 };
            let page = self.store.list(bucket, query)?;
            for name in page.entries.iter().map(|entry| &entry.key[parent.len()..]) {
                if until.is_some_and(|until| name > until && !name.starts_with(until)) {
                    return Ok(names);
                }
                names.extend(name.strip_suffix('/').map(str::to_owned));
            }
            match page.next_after() {
                Some(next) => after = next.to_owned(),
                None => return Ok(names),
            }
        }
    }
}

/// Whether an entry or a namespace has a claim on files at `location`. Case matters here: the store
/// keeps twins apart, and a table must not vanish because its twin got an entry.
fn is_owned(db: &Connection, location: &Location) -> Result<bool> {
    // The marker speaks for a deregistered dataset, which may since have been replaced through S3.
    let claims = |held: &placement::Reservation| {
        held.location.overlaps(location) && !(held.deregistered && held.location == *location)
    };
    if placement::reservations(db, location)?.iter().any(claims) {
        return Ok(true);
    }
    match namespace_of_dir(&location.bucket, &location.path) {
        Some(namespace) => Ok(namespaces::row(db, &namespace)?.is_some()),
        None => Ok(false),
    }
}

pub(super) fn namespace_of_dir(bucket: &BucketName, dir: &str) -> Option<NamespaceId> {
    let levels: Vec<_> = if dir.is_empty() { Vec::new() } else { dir.split('.').collect() };
    NamespaceId::new(bucket.clone(), &levels).ok()
}
