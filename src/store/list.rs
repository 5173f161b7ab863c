//! Listings, served from the index in byte order.

use rusqlite::{Connection, params};

use super::error::Context;
use super::{BucketName, ObjectInfo, Precondition, Result, Store, index};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ListQuery<'a> {
    pub(crate) prefix: &'a str,
    /// Keys that hold it after the prefix are rolled up into one entry. Empty for none.
    pub(crate) delimiter: &'a str,
    /// Only entries that sort after this are listed.
    pub(crate) after: &'a str,
    pub(crate) limit: usize,
}

impl ListQuery<'_> {
    /// The common prefix that `key` is rolled up into, if any.
    pub(crate) fn common_prefix<'key>(&self, key: &'key str) -> Option<&'key str> {
        let rest = key.strip_prefix(self.prefix).filter(|_| !self.delimiter.is_empty())?;
        Some(&key[..self.prefix.len() + rest.find(self.delimiter)? + self.delimiter.len()])
    }
}

#[derive(Debug)]
pub(crate) struct Listed {
    pub(crate) key: String,
    /// `None` for a common prefix.
    pub(crate) info: Option<ObjectInfo>,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) entries: Vec<Listed>,
    pub(crate) truncated: bool,
}

impl Listing {
    /// Where the next page starts, if there is one.
    pub(crate) fn next_after(&self) -> Option<&str> {
        self.entries.last().filter(|_| self.truncated).map(|entry| entry.key.as_str())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    pub(crate) objects: u64,
    pub(crate) bytes: u64,
}

impl Store {
    pub(crate) fn list(&self, bucket: &BucketName, query: ListQuery<'_>) -> Result<Listing> {
        self.refresh_for_listing(bucket, query.prefix)?;
        self.list_index(bucket, query)
    }

    pub(super) fn list_index(&self, bucket: &BucketName, query: ListQuery<'_>) -> Result<Listing> {
        self.0.index.read(|db| {
            let snapshot = db.unchecked_transaction()?;
            Ok(scan(&snapshot, bucket, query)?)
        })
    }

    /// Whether any key starts with `prefix`, with a listing's freshness.
    pub(crate) fn has_objects(&self, bucket: &BucketName, prefix: &str) -> Result<bool> {
        self.refresh_for_listing(bucket, prefix)?;
        Ok(self.0.index.read(|db| index::any_under(db, bucket, prefix))?)
    }

    /// Whether nothing is at or under `path`, not even files that only the disk knows of.
    pub(crate) fn is_vacant(&self, bucket: &BucketName, path: &str) -> Result<bool> {
        let (tree, on_disk) = (&self.0.tree, format!("{bucket}/{path}"));
        if tree.open_dir_or_twin(&on_disk).context("open", &on_disk)?.is_some()
            && tree.open_dir(&on_disk).context("open", &on_disk)?.is_none()
        {
            return Ok(false);
        }
        let dir = format!("{path}/");
        self.reconcile(bucket, &dir)?;
        Ok(!self.0.index.read(|db| index::any_under(db, bucket, &dir))?
            && !self.has(bucket, path)?)
    }

    /// Adds up the objects under `prefix`, in time proportional to their number.
    pub(crate) fn usage(&self, bucket: &BucketName, prefix: &str) -> Result<Usage> {
        self.refresh_for_listing(bucket, prefix)?;
        let (objects, bytes): (i64, i64) = self.0.index.read(|db| {
            db.prepare_cached(
                "SELECT count(*), coalesce(sum(size), 0) FROM objects
                 WHERE bucket = ?1 AND key >= ?2 AND key < ?3",
            )?
            .query_row(params![bucket, prefix.as_bytes(), index::past(prefix)], |row| {
                row.try_into()
            })
        })?;
        Ok(Usage { objects: objects.cast_unsigned(), bytes: bytes.cast_unsigned() })
    }

    /// Deletes everything under `dir`, which ends in a slash, whoever put it there.
    pub(crate) fn delete_under(&self, bucket: &BucketName, dir: &str) -> Result<()> {
        self.reconcile(bucket, dir)?;
        let (always, mut after) = (Precondition::default(), String::new());
        loop {
            let query = ListQuery { prefix: dir, delimiter: "", after: &after, limit: 1000 };
            let page = self.list_index(bucket, query)?;
            let keys: Vec<_> = page.entries.iter().map(|it| (it.key.as_str(), &always)).collect();
            self.delete_many(bucket, &keys)?.into_iter().collect::<Result<()>>()?;
            match page.next_after() {
                Some(next) => after = next.to_owned(),
                None => return Ok(()),
            }
        }
    }
}

fn scan(db: &Connection, bucket: &BucketName, query: ListQuery<'_>) -> rusqlite::Result<Listing> {
    let mut listing = Listing::default();
    let resume = match query.common_prefix(query.after) {
        // That prefix sorts no later than `after`, so it is left out with all its keys.
        Some(prefix) => index::past(prefix),
        None if query.after.is_empty() => Vec::new(),
        None => index::after(query.after),
    };
    let (mut from, until) = (resume.max(query.prefix.into()), index::past(query.prefix));
    let mut statement = db.prepare_cached(
        "SELECT size, mtime, in_overflow, etag, attributes, key FROM objects
         WHERE bucket = ?1 AND key >= ?2 AND key < ?3 ORDER BY key",
    )?;
    'seek: loop {
        let mut rows = statement.query(params![bucket, from, until])?;
        while let Some(row) = rows.next()? {
            if listing.entries.len() == query.limit {
                listing.truncated = query.limit > 0;
                return Ok(listing);
            }
            let key = index::key_in(row, 5)?;
            if let Some(prefix) = query.common_prefix(key) {
                from = index::past(prefix);
                listing.entries.push(Listed { key: prefix.to_owned(), info: None });
                continue 'seek;
            }
            listing.entries.push(Listed { key: key.to_owned(), info: Some(index::info_in(row)?) });
        }
        return Ok(listing);
    }
}
