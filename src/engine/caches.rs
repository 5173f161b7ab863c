//! One pair of Lance caches for all tables.
//!
//! Lance keys much of what it caches by location and version number, and both come round again when
//! a table or a branch is removed and re-created. So each table's keys are salted, and the salt is
//! replaced as soon as a manifest that was read under it changes or disappears.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures::FutureExt;
use lance::Dataset;
use lance::session::{CacheSpec, Session};
use lance_core::cache::{CacheBackend, CacheCodec, CacheEntry, InternalCacheKey};
use lance_core::cache::{QuickCacheBackend, QuickCacheShardPolicy};
use lance_core::deepsize::DeepSizeOf;
use lance_io::object_store::ObjectStoreRegistry;
use parking_lot::Mutex;

use mini_catalog::Location;
use mini_store::BucketName;

/// Past either of these the bookkeeping starts afresh, which costs only cache misses.
const MAX_TABLES: usize = 1024;
const MAX_MANIFESTS: usize = 1024;

/// About what an open table takes, besides its manifest.
const OPEN_TABLE_BYTES: usize = 16 << 10;

pub(super) struct Caches {
    /// For indices and for metadata.
    bytes: [u64; 2],
    backends: OnceLock<[Arc<QuickCacheBackend>; 2]>,
    /// By `bucket/path/`.
    current: Mutex<HashMap<String, Arc<Generation>>>,
}

/// A stretch of a table's life in which its history only grew.
#[derive(Default)]
pub(super) struct Generation {
    salt: u128,
    manifests: Mutex<HashSet<String>>,
    /// In a remote mount, the ETag of the first file in each `_versions/`.
    firsts: Mutex<HashMap<String, String>>,
    has_ended: AtomicBool,
}

impl Generation {
    /// Records that cached data may come from the manifest at `key`. Returns whether that is new.
    pub(super) fn depend_on(&self, key: &str) -> bool {
        is_manifest(key) && self.manifests.lock().insert(key.to_owned())
    }

    pub(super) fn forget(&self, key: &str) {
        self.manifests.lock().remove(key);
    }

    /// Nobody reports a far side's changes. So any change to the start of a listing of versions is
    /// taken for a new history.
    pub(super) fn saw_first(&self, dir: &str, etag: &str) {
        let earlier = self.firsts.lock().insert(dir.to_owned(), etag.to_owned());
        self.has_ended.fetch_or(earlier.is_some_and(|it| it != etag), Relaxed);
    }

    fn goes_on(&self) -> bool {
        !self.has_ended.load(Relaxed) && self.manifests.lock().len() < MAX_MANIFESTS
    }

    fn own_key(&self) -> InternalCacheKey {
        InternalCacheKey::from_bytes(self.salt.to_le_bytes())
    }
}

impl Caches {
    pub(super) fn new(bytes: [u64; 2]) -> Self {
        Self { bytes, backends: OnceLock::new(), current: Mutex::default() }
    }

    pub(super) fn clear(&self) {
        for backend in self.backends.get().into_iter().flatten() {
            // It never waits.
            backend.clear().now_or_never();
        }
    }

    /// For when any file may have changed.
    pub(super) fn forget(&self) {
        self.current.lock().clear();
        self.clear();
    }

    pub(super) fn generation(&self, location: &Location) -> Arc<Generation> {
        let name = format!("{}/{}", location.bucket, location.dir());
        let mut current = self.current.lock();
        if let Some(known) = current.get(&name).filter(|it| it.goes_on()) {
            return Arc::clone(known);
        }
        if current.len() >= MAX_TABLES {
            current.clear();
        }
        let salt = RandomState::new().hash_one(&name).into();
        let fresh = Arc::new(Generation { salt, ..Generation::default() });
        current.insert(name, Arc::clone(&fresh));
        fresh
    }

    /// To be told of every key that changes in the store.
    pub(super) fn changed(&self, bucket: &BucketName, key: &str) {
        if !is_manifest(key) {
            return;
        }
        let (path, mut current) = (format!("{bucket}/{key}"), self.current.lock());
        for (slash, _) in path.match_indices('/') {
            let dir = &path[..=slash];
            if current.get(dir).is_some_and(|it| it.manifests.lock().contains(key)) {
                current.remove(dir);
            }
        }
    }

    /// The dataset that was last given to [`Caches::keep_open`], unless it has been evicted.
    pub(super) async fn kept_open(&self, generation: &Generation) -> Option<Arc<Dataset>> {
        let [_, metadata] = self.backends();
        metadata.get(&generation.own_key(), None).await?.downcast().ok()
    }

    pub(super) async fn keep_open(&self, generation: &Generation, dataset: Dataset) {
        let [_, metadata] = self.backends();
        let bytes = OPEN_TABLE_BYTES + dataset.manifest().deep_size_of();
        metadata.insert(&generation.own_key(), Arc::new(dataset), bytes, None).await;
    }

    fn backends(&self) -> &[Arc<QuickCacheBackend>; 2] {
        self.backends.get_or_init(|| {
            // An entry must fit in a shard, and one index may take most of the cache.
            self.bytes.map(|bytes| bytes as usize).map(|bytes| {
                Arc::new(QuickCacheBackend::with_shard_policy(bytes, QuickCacheShardPolicy::Single))
            })
        })
    }

    pub(super) fn session(&self, generation: &Generation, stores: ObjectStoreRegistry) -> Session {
        let [indices, metadata] = self
            .backends()
            .clone()
            .map(|shared| CacheSpec::Backend(Arc::new(Salted { shared, salt: generation.salt })));
        Session::with_cache_backends(indices, metadata, Arc::new(stores))
    }
}

pub(super) fn is_manifest(key: &str) -> bool {
    key.ends_with(".manifest")
}

#[derive(Debug)]
struct Salted {
    shared: Arc<QuickCacheBackend>,
    salt: u128,
}

impl Salted {
    fn key(&self, plain: &InternalCacheKey) -> InternalCacheKey {
        let salted = u128::from_le_bytes(*plain.as_bytes()) ^ self.salt;
        InternalCacheKey::from_bytes(salted.to_le_bytes())
    }
}

#[async_trait]
impl CacheBackend for Salted {
    async fn get_resident(&self, key: &InternalCacheKey) -> Option<CacheEntry> {
        self.shared.get_resident(&self.key(key)).await
    }

    async fn get(&self, key: &InternalCacheKey, codec: Option<CacheCodec>) -> Option<CacheEntry> {
        self.shared.get(&self.key(key), codec).await
    }

    async fn insert(
        &self,
        key: &InternalCacheKey,
        entry: CacheEntry,
        size_bytes: usize,
        codec: Option<CacheCodec>,
    ) {
        self.shared.insert(&self.key(key), entry, size_bytes, codec).await;
    }

    async fn get_or_insert<'a>(
        &self,
        key: &InternalCacheKey,
        loader: Pin<Box<dyn Future<Output = lance::Result<(CacheEntry, usize)>> + Send + 'a>>,
        codec: Option<CacheCodec>,
    ) -> lance::Result<(CacheEntry, bool)> {
        self.shared.get_or_insert(&self.key(key), loader, codec).await
    }

    async fn clear(&self) {
        self.shared.clear().await;
    }

    async fn num_entries(&self) -> usize {
        self.shared.num_entries().await
    }

    async fn size_bytes(&self) -> usize {
        self.shared.size_bytes().await
    }

    fn capacity_bytes(&self) -> Option<usize> {
        self.shared.capacity_bytes()
    }
}
