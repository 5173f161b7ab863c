//! Finds the tables on the server, named by the catalog or not, and learns what they borrow.
//!
//! The first review lists each bucket. From then on the store says which tables have changed, and
//! only their new versions are read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::needed::findings::{Key, Progress, signs_of};
use crate::needed::loans::{Borrowed, Borrower, Loan, Reader, split_url};
use crate::{Format, Location, Needs, Result};
use mini_store::{self as store, BucketName, ListQuery};

const PAGE: usize = 1024;

impl Needs<'_> {
    /// Must precede the first request.
    pub fn watch(&self, reader: Reader) {
        let first = self.needs.reader.set(reader).is_ok();
        debug_assert!(first, "the catalog takes one reader");
        let needs = Arc::clone(&self.needs);
        self.store.observe(move |bucket, key| needs.note(bucket, key));
    }

    /// Catches up with the tables of one format, or of both. Blocks; hold no lock.
    pub fn review(&self, only: Option<Format>) -> Result<()> {
        let progress = &mut *self.needs.progress.lock();
        if self.needs.is_outdated.swap(false, SeqCst) {
            progress.listed.clear();
            progress.read.clear();
            for found in [&self.needs.lance, &self.needs.iceberg] {
                found.0.lock().values_mut().for_each(|is_changed| *is_changed = true);
            }
        }
        if only != Some(Format::Iceberg) {
            self.find_tables(progress)?;
            self.review_lance(progress);
        }
        if only != Some(Format::Lance) {
            self.review_iceberg(progress)?;
        }
        if only.is_none() {
            for at in self.needs.iceberg.take_changed() {
                self.confirm(Format::Iceberg, &at);
            }
        }
        Ok(())
    }

    /// A bucket that cannot be listed is tried again, and holds up no other.
    fn find_tables(&self, progress: &mut Progress) -> Result<()> {
        for bucket in self.store.buckets().list()? {
            // What a remote table borrows is on the far side.
            if progress.listed.contains(&bucket) || self.store.buckets().remote(&bucket).is_some() {
                continue;
            }
            let listed = self.any_key(&bucket, "", "/_versions/", |key| {
                match key.strip_suffix("_versions/").filter(|dir| dir.ends_with('/')) {
                    Some(dir) => self.needs.lance.mark(&bucket, dir),
                    None => self.needs.note(&bucket, key),
                }
                false
            });
            match listed {
                Ok(_) => _ = progress.listed.insert(bucket),
                Err(error) => tracing::warn!("cannot look for tables in {bucket}: {error}"),
            }
        }
        Ok(())
    }

    fn any_key(
        &self,
        bucket: &BucketName,
        prefix: &str,
        delimiter: &str,
        is_sought: impl Fn(&str) -> bool,
    ) -> store::Result<bool> {
        let (mut after, mut limit) = (String::new(), 4);
        loop {
            let query = ListQuery { prefix, delimiter, after: &after, limit };
            let page = match self.store.objects().list(bucket, query) {
                Err(store::Error::NoSuchBucket(_)) => return Ok(false),
                page => page?,
            };
            if page.entries.iter().any(|it| is_sought(&it.key)) {
                return Ok(true);
            }
            let Some(next) = page.next_after() else { return Ok(false) };
            (after, limit) = (next.to_owned(), PAGE);
        }
    }

    /// Whether the directory still has a version. If that cannot be told, it counts as having one.
    fn confirm(&self, format: Format, at: &(BucketName, String)) -> bool {
        let ((versions, ending), found) = (signs_of(format), self.needs.found(format));
        let prefix = format!("{}{versions}", at.1);
        let has_version = self.any_key(&at.0, &prefix, "/", |key| key.ends_with(ending));
        match has_version {
            Ok(true) => {}
            Ok(false) => found.remove_unless_changed(at),
            Err(_) => found.mark(&at.0, &at.1),
        }
        has_version.unwrap_or(true)
    }

    fn review_lance(&self, progress: &mut Progress) {
        for at in self.needs.lance.take_changed() {
            let is_table = self.confirm(Format::Lance, &at);
            let Some(path) = at.1.strip_suffix('/') else { continue };
            let key = (Location { bucket: at.0.clone(), path: path.to_owned() }, None);
            let earlier = progress.read.remove(&key).unwrap_or_default();
            if !is_table {
                self.needs.loans.write().remove(&key);
            } else if !self.read_borrower(progress, key, earlier) {
                self.needs.lance.mark(&at.0, &at.1);
            }
        }
    }

    fn review_iceberg(&self, progress: &mut Progress) -> Result<()> {
        let all = self.locations().all_metadata_locations()?.into_iter();
        let all: HashSet<Key> = all.map(|(location, url)| (location, Some(url))).collect();
        let is_gone = |key: &Key| key.1.is_some() && !all.contains(key);
        let gone = progress.read.extract_if(|key, _| is_gone(key));
        let mut earlier: HashMap<_, _> = gone.map(|(key, it)| (key.0, it)).collect();
        for key in &all {
            if progress.read.get(key).is_none_or(|it| it.has_gaps) {
                let earlier = earlier.remove(&key.0).unwrap_or_default();
                self.read_borrower(progress, key.clone(), earlier);
            }
        }
        // Only now, so that a table is never without its loan.
        self.needs.loans.write().retain(|key, _| !is_gone(key));
        Ok(())
    }

    /// Returns whether all of it could be read.
    fn read_borrower(&self, progress: &mut Progress, key: Key, mut borrowed: Borrowed) -> bool {
        let Some(read) = self.needs.reader.get() else { return true };
        let borrower = Borrower { location: &key.0, metadata_url: key.1.as_deref() };
        let doubt = read(&self.store, &borrower, &mut borrowed).err();
        borrowed.has_gaps |= doubt.is_some();
        if borrowed.urls.is_empty() && doubt.is_none() {
            self.needs.loans.write().remove(&key);
        } else {
            let format = if key.1.is_some() { Format::Iceberg } else { Format::Lance };
            let places = self.places_of(&borrowed).into_iter().collect();
            let loan = Arc::new(Loan { to: key.0.clone(), format, places, doubt: doubt.clone() });
            let before = self.needs.loans.write().insert(key.clone(), loan);
            if let Some(cause) = doubt.filter(|_| before.is_none_or(|it| it.doubt.is_none())) {
                tracing::warn!(
                    "cannot tell which files the table at {} needs, so lifecycle rules and \
                     maintenance spare all that it might: {cause}",
                    key.0
                );
            }
        }
        let is_whole = !borrowed.has_gaps;
        progress.read.insert(key, borrowed);
        is_whole
    }

    /// All that the URLs may mean here: a table also opens by local path, and by its `.lance`
    /// alias.
    fn places_of(&self, borrowed: &Borrowed) -> Vec<String> {
        let buckets = self.store.buckets().list().unwrap_or_default();
        let folders: Vec<_> =
            buckets.iter().filter_map(|it| self.store.buckets().folder(it)).collect();
        let mut places = Vec::new();
        for url in &borrowed.urls {
            if let Some((bucket, key)) = split_url(url) {
                places.push(format!("{bucket}/{key}"));
                continue;
            }
            places
                .extend(url.match_indices("buckets/").map(|(at, it)| url[at + it.len()..].into()));
            places.extend(folders.iter().filter_map(|it| {
                let key = url.trim_start_matches("file://").strip_prefix(it.path.to_str()?)?;
                key.starts_with('/').then(|| format!("{}{key}", it.bucket))
            }));
        }
        let aliased = places.iter().filter_map(|it| it.rsplit_once(".lance/"));
        let real: Vec<_> = aliased.map(|(dir, rest)| format!("{dir}/{rest}")).collect();
        [places, real].concat()
    }
}
