//! Listings, served from the index in byte order.

use super::remote;
use crate::index::unsaved::View;
use crate::{
    BucketName, Buckets, Error, ListQuery, Listed, Listing, Objects, Result, Scans, index,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub objects: u64,
    pub bytes: u64,
}

impl Objects<'_> {
    pub fn list(&self, bucket: &BucketName, query: ListQuery<'_>) -> Result<Listing> {
        if let Some(remote) = Buckets(self.0).remote(bucket) {
            return remote.list(query);
        }
        self.freshly(bucket, query.prefix, |view| scan(view, bucket, query))
    }

    /// `None` unless the listing costs less than a change of thread, and succeeds.
    pub fn list_if_quick(&self, bucket: &BucketName, query: ListQuery<'_>) -> Option<Listing> {
        const QUICK_ENTRIES: usize = 16;
        let is_quick = query.limit <= QUICK_ENTRIES
            && Buckets(self.0).remote(bucket).is_none()
            && Scans(self.0).is_fresh_for_listing(bucket, query.prefix);
        is_quick.then(|| self.list_index(bucket, query).ok())?
    }

    pub(crate) fn list_index(&self, bucket: &BucketName, query: ListQuery<'_>) -> Result<Listing> {
        Ok(self.0.index.read(|view| scan(view, bucket, query))?)
    }

    /// Whether any key starts with `prefix`, with a listing's freshness.
    pub fn any_under(&self, bucket: &BucketName, prefix: &str) -> Result<bool> {
        if let Some(remote) = Buckets(self.0).remote(bucket) {
            let query = ListQuery { prefix, limit: 1, ..ListQuery::default() };
            return Ok(!remote.list(query)?.entries.is_empty());
        }
        self.freshly(bucket, prefix, |view| index::any_under(view, bucket, prefix))
    }

    /// Adds up the objects under `prefix`, in time proportional to their number. A whole remote
    /// bucket counts as empty: it takes no room here, and may have any number.
    pub fn usage(&self, bucket: &BucketName, prefix: &str) -> Result<Usage> {
        if let Some(remote) = Buckets(self.0).remote(bucket).filter(|_| !prefix.is_empty()) {
            return remote::usage(&**remote, prefix);
        }
        let count = |view: View<'_>| index::totals(view, bucket, prefix);
        let totals = match self.freshly(bucket, prefix, count) {
            // As it was last seen, so that one such bucket spoils no overview of all.
            Err(Error::Unavailable { .. }) => Ok(self.0.index.read(count)?),
            totals => totals,
        };
        totals.map(|(objects, bytes)| Usage { objects, bytes })
    }

    fn freshly<T>(
        &self,
        bucket: &BucketName,
        prefix: &str,
        query: impl Fn(View<'_>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.0.rebuilding(|| {
            Scans(self.0).refresh_for_listing(bucket, prefix)?;
            Ok(self.0.index.read(&query)?)
        })
    }
}

fn scan(view: View<'_>, bucket: &BucketName, query: ListQuery<'_>) -> rusqlite::Result<Listing> {
    let _snapshot = view.db.unchecked_transaction()?;
    let (mut listing, until) = (Listing::default(), index::past(query.prefix));
    let mut seek = Some(query.start());
    while let Some(from) = seek.take() {
        index::visit(view, bucket, (&from, &until), |key, info| {
            if listing.entries.len() == query.limit {
                listing.truncated = query.limit > 0;
                return Ok(false);
            }
            let prefix = query.common_prefix(key);
            seek = prefix.map(index::past);
            listing.entries.push(match prefix {
                Some(prefix) => Listed { key: prefix.to_owned(), info: None },
                None => Listed { key: key.to_owned(), info: Some(info()?) },
            });
            Ok(prefix.is_none())
        })?;
    }
    Ok(listing)
}
