//! Tables that nobody declared. In a LANCE bucket, a `<name>.lance` dataset that no entry owns is a
//! table too, and implies its namespace. They are read from the store at each request.

use std::collections::BTreeSet;

use rusqlite::Connection;

use crate::layout::{DEREGISTERED_MARKER, SUFFIX, namespace_of_dir};
use crate::reservations::Reservation;
use crate::states::State;
use crate::{
    Bucket, Format, Kind, Location, Locations, NamespaceId, Properties, Result, Table, TableId,
    Tables, namespaces, reservations,
};
use mini_store::ListQuery;

/// The directories gone through at a time, in a search for any table.
const SEARCH_BATCH: usize = 16;

/// One stretch of the names that directories may stand for.
#[derive(Default)]
pub(super) struct Candidates {
    pub(super) names: BTreeSet<String>,
    /// Where the stretch ends, unless it goes on to the last name.
    pub(super) until: Option<String>,
}

impl Locations<'_> {
    /// Whether a Lance writer has committed a version there.
    pub fn has_dataset(&self, location: &Location) -> Result<bool> {
        Ok(match self.store.buckets().remote(&location.bucket) {
            Some(remote) => remote.has_versions(&location.dir())?,
            None => {
                self.store.objects().any_under(&location.bucket, &location.key("_versions/"))?
            }
        })
    }
}

impl Tables<'_> {
    /// The table at `id`'s directory, if that is an unowned dataset. Ignores entries named `id`.
    pub(super) fn derived(
        &self,
        db: &Connection,
        bucket: &Bucket,
        id: &TableId,
    ) -> Result<Option<Table>> {
        let lately =
            |end| self.had_dataset(bucket, || format!("{}{}{end}", id.namespace.dir(), id.name));
        let is_bare = lately(SUFFIX) == Some(false) && lately("") == Some(true);
        match if is_bare { None } else { self.derived_with(db, bucket, id, SUFFIX)? } {
            None if self.needs_no_suffix(bucket) && !id.name.ends_with(SUFFIX) => {
                self.derived_with(db, bucket, id, "")
            }
            found => Ok(found),
        }
    }

    /// Each look at a remote bucket is a round trip, so those that only rule something out are
    /// spared if they were made in the last seconds.
    fn had_dataset(&self, bucket: &Bucket, path: impl FnOnce() -> String) -> Option<bool> {
        self.store.buckets().remote(&bucket.name)?.had_versions(&(path() + "/"))
    }

    fn is_remote(&self, bucket: &Bucket) -> bool {
        self.store.buckets().remote(&bucket.name).is_some()
    }

    /// In a folder of the user's, a dataset has whatever name pylance was given.
    fn needs_no_suffix(&self, bucket: &Bucket) -> bool {
        self.store.buckets().folder(&bucket.name).is_some()
    }

    fn derived_with(
        &self,
        db: &Connection,
        bucket: &Bucket,
        id: &TableId,
        suffix: &str,
    ) -> Result<Option<Table>> {
        let path = format!("{}{}{suffix}", id.namespace.dir(), id.name);
        let Ok(location) = Location::parse(&path, &bucket.name) else { return Ok(None) };
        let is_table = bucket.format == Some(Format::Lance)
            && !is_owned(db, &location)?
            && self.locations().has_dataset(&location)?
            && (self.is_remote(bucket)
                || !self.store.objects().has(&bucket.name, &location.key(DEREGISTERED_MARKER))?)
            && (self.had_dataset(bucket, || id.namespace.path.clone()) == Some(false)
                || self.derived_at(db, bucket, &id.namespace.path)?.is_none());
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
        let suffix =
            if path.ends_with(SUFFIX) || !self.needs_no_suffix(bucket) { SUFFIX } else { "" };
        let Some(stem) = path.strip_suffix(suffix) else { return Ok(None) };
        let (dir, name) = stem.rsplit_once('/').unwrap_or(("", stem));
        match namespace_of_dir(&bucket.name, dir).and_then(|it| it.table(name).ok()) {
            Some(id) => self.derived_with(db, bucket, &id, suffix),
            None => Ok(None),
        }
    }

    /// The names after `after` that begin with `prefix` and have a directory `<name><suffix>` in
    /// `parent`, as far as `batch` entries reach, and perhaps a few that have none.
    pub(super) fn candidates(
        &self,
        bucket: &Bucket,
        parent: &str,
        prefix: &str,
        suffix: &str,
        after: &str,
        batch: usize,
    ) -> Result<Candidates> {
        if bucket.format != Some(Format::Lance) {
            return Ok(Candidates::default());
        }
        let (prefix, from) = (format!("{parent}{prefix}"), format!("{parent}{after}"));
        let query = ListQuery { prefix: &prefix, delimiter: "/", after: &from, limit: batch };
        let page = self.store.objects().list(&bucket.name, query)?;
        let dirs = page.entries.iter().filter_map(|it| it.key[parent.len()..].strip_suffix('/'));
        // As a namespace, `t.lance` would cost a remote bucket a search of each of its directories.
        let skips_tables = suffix.is_empty() && self.is_remote(bucket);
        let dirs = dirs.filter(|dir| !(skips_tables && dir.ends_with(SUFFIX)));
        let takes_any = self.needs_no_suffix(bucket);
        let mut names: BTreeSet<_> =
            dirs.filter_map(|dir| dir.strip_suffix(suffix).or(takes_any.then_some(dir))).collect();
        let until = page.next_after().map(|key| &key[parent.len()..]);
        if let Some(until) = until {
            // `a` sorts before `a-b`, but `a.lance/` and `a/` after it.
            names.extend(until.match_indices(|c| c <= '/').map(|(at, _)| &until[..at]));
            names.insert(until);
        }
        let names = names.into_iter().filter(|name| *name > after).map(str::to_owned).collect();
        Ok(Candidates { names, until: until.map(str::to_owned) })
    }

    /// The first thing that `find` makes of one of the [`Self::candidates`].
    fn search<T>(
        &self,
        bucket: &Bucket,
        (parent, prefix, suffix): (&str, &str, &str),
        find: impl Fn(&str) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut next = Some(String::new());
        while let Some(after) = next {
            let Candidates { names, until } =
                self.candidates(bucket, parent, prefix, suffix, &after, SEARCH_BATCH)?;
            for name in names.iter().filter(|name| name.starts_with(prefix)) {
                if let Some(found) = find(name)? {
                    return Ok(Some(found));
                }
            }
            next = until;
        }
        Ok(None)
    }

    pub(super) fn first_derived(
        &self,
        db: &Connection,
        bucket: &Bucket,
        namespace: &NamespaceId,
    ) -> Result<Option<Table>> {
        if self.is_remote(bucket) && self.derived_at(db, bucket, &namespace.path)?.is_some() {
            return Ok(None);
        }
        self.search(bucket, (&namespace.dir(), "", SUFFIX), |name| {
            namespace.table(name).map_or(Ok(None), |id| self.derived(db, bucket, &id))
        })
    }

    /// Whether there is a derived table in the namespace, or in one below it.
    pub(super) fn is_implied(
        &self,
        db: &Connection,
        bucket: &Bucket,
        id: &NamespaceId,
    ) -> Result<bool> {
        let in_dir = |dir: &str| {
            namespace_of_dir(&bucket.name, dir)
                .map_or(Ok(None), |it| self.first_derived(db, bucket, &it))
        };
        Ok(in_dir(&id.path)?.is_some()
            || self.search(bucket, ("", &id.prefix_below(), ""), in_dir)?.is_some())
    }
}

/// Whether an entry or a namespace has a claim on files at `location`. Case matters here: the store
/// keeps twins apart, and a table must not vanish because its twin got an entry.
fn is_owned(db: &Connection, location: &Location) -> Result<bool> {
    // The marker speaks for a deregistered dataset, which may since have been replaced through S3.
    let claims = |held: &Reservation| {
        held.location.overlaps(location)
            && !(held.state == State::Deregistered && held.location == *location)
    };
    if reservations::around(db, location)?.iter().any(claims) {
        return Ok(true);
    }
    match namespace_of_dir(&location.bucket, &location.path) {
        Some(namespace) => Ok(namespaces::row(db, &namespace)?.is_some()),
        None => Ok(false),
    }
}
