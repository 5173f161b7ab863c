//! Buckets that are a prefix on another service. The store has no file and no row of theirs: to it
//! each is an empty, read-only [folder](crate::Folder), whose reads it hands to a [`Remote`].

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::model::object::Fingerprint;
use crate::{Attributes, ListQuery, Listing, ObjectInfo, Result};

/// Its calls block, and must not be made on an async thread.
pub trait Remote: Debug + Send + Sync {
    /// `s3://bucket/prefix`.
    fn url(&self) -> &str;

    /// Tells it from the same URL on another service.
    fn identity(&self) -> &str;

    /// If bytes are `wanted`, it fails now unless they can be had.
    fn open(
        self: Arc<Self>,
        key: &str,
        wanted: Option<Range<u64>>,
    ) -> Result<(ObjectInfo, Arc<dyn RemoteBytes>)>;

    fn list(&self, query: ListQuery<'_>) -> Result<Listing>;

    /// Whether a Lance table is at `dir`. One that was there seconds ago is taken to be, and so is
    /// whatever was last seen while the far side is out of reach.
    fn has_versions(&self, dir: &str) -> Result<bool>;

    /// The same, if it was found out in the last seconds. Never waits.
    fn had_versions(&self, dir: &str) -> Option<bool>;

    /// With `resets`, the counts then start again.
    fn usage(&self, resets: bool) -> RemoteUsage;

    /// Frees some of the disk, and returns whether there was any to free.
    fn give_way(&self) -> bool;
}

/// One version of a remote object. A read fails rather than give the bytes of another.
pub trait RemoteBytes: Send + Sync {
    /// The bytes from there to `ahead` will be read next.
    fn read(&self, range: Range<u64>, ahead: u64) -> Result<Bytes>;
}

/// `mini usage -json` prints this, so fields may only be added.
#[derive(Serialize, Deserialize)]
pub struct RemoteUsage {
    pub url: String,
    pub reads: u64,
    /// The reads for which nothing had to be fetched.
    pub hits: u64,
    /// What the far side was sent, by `GET`, `HEAD` and `LIST`.
    pub requests: BTreeMap<String, u64>,
    pub bytes_fetched: u64,
    /// All mounts share one cache.
    pub cache_bytes: u64,
    pub cache_limit: u64,
}

impl ObjectInfo {
    pub fn remote(size: u64, modified_millis: i64, etag: String, attributes: Attributes) -> Self {
        let mtime_nanos = modified_millis.saturating_mul(1_000_000);
        Self::new(Fingerprint { size, mtime_nanos }, etag, attributes)
    }
}
