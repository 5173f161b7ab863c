//! What is known of the far side's objects and tables, apart from their bytes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::cache::{Cache, Name};
use crate::lifetime::VERSIONS;
use mini_s3client::{Headers, Object};
use mini_store::{Attributes, ObjectInfo};

/// Past this the sightings start afresh, which costs only questions.
const MAX_SIGHTINGS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) size: u64,
    etag: String,
    modified_millis: i64,
    /// A listing gives none.
    headers: Option<Headers>,
}

impl Head {
    pub(crate) fn new(object: Object, headers: Option<Headers>) -> Self {
        let Object { size, etag, modified_millis, .. } = object;
        Self { size, etag, modified_millis, headers }
    }

    /// Equal for equal bytes.
    pub(crate) fn version(&self) -> String {
        // Only listings have the milliseconds.
        let time = if self.etag.is_empty() { self.modified_millis / 1000 } else { 0 };
        format!("{} {} {time}", self.etag, self.size)
    }

    pub(crate) fn info(&self) -> ObjectInfo {
        let headers = self.headers.clone().unwrap_or_default();
        let attributes = Attributes { headers, ..Attributes::default() };
        ObjectInfo::remote(self.size, self.modified_millis, self.etag.clone(), attributes)
    }
}

pub(crate) struct Heads {
    cache: Arc<Cache>,
    /// Of the mount.
    identity: String,
    /// By key, with when the request began that showed it.
    sightings: Mutex<HashMap<String, (Arc<Head>, Instant)>>,
    /// Likewise by directory, whether it had versions.
    tables: Mutex<HashMap<String, (bool, Instant)>>,
    /// The files that were taken to be permanent, and have changed since their table was opened.
    replaced: Mutex<HashMap<String, Instant>>,
}

impl Heads {
    pub(crate) fn new(cache: Arc<Cache>, identity: String) -> Self {
        let (sightings, tables, replaced) = Default::default();
        Self { cache, identity, sightings, tables, replaced }
    }

    fn name(&self, kind: &str, key: &str) -> Name {
        Name::of(&[kind, &self.identity, key])
    }

    fn stored(&self, key: &str) -> Option<Head> {
        serde_json::from_slice(&self.cache.read(&self.name("head", key), 0)?).ok()
    }

    /// The object as it was last seen and, if that was lately, when.
    pub(crate) fn get(&self, key: &str) -> Option<(Arc<Head>, Option<Instant>)> {
        // Read in any case, so that it counts as used for as long as the object's blocks do.
        let stored = self.stored(key).map(Arc::new);
        let Some((seen, at)) = self.sightings.lock().get(key).cloned() else {
            return stored.map(|it| (it, None));
        };
        let fuller = stored.filter(|it| seen.headers.is_none() && it.version() == seen.version());
        Some((fuller.unwrap_or(seen), Some(at)))
    }

    /// In memory only. A request that began later knows better.
    pub(crate) fn see(&self, key: &str, head: &Arc<Head>, at: Instant) {
        let mut sightings = with_room(&self.sightings);
        if sightings.get(key).is_none_or(|(_, earlier)| *earlier <= at) {
            sightings.insert(key.to_owned(), (Arc::clone(head), at));
        }
    }

    pub(crate) fn save(&self, key: &str, head: &Head) {
        if self.stored(key).as_ref() != Some(head) {
            let record = serde_json::to_vec(head).unwrap_or_default();
            self.cache.write(&self.name("head", key), 0, &record);
        }
    }

    pub(crate) fn forget(&self, key: &str) {
        self.sightings.lock().remove(key);
        self.cache.remove(&self.name("head", key));
    }

    pub(crate) fn note_replaced(&self, key: &str, at: Instant) {
        with_room(&self.replaced).insert(key.to_owned(), at);
    }

    pub(crate) fn found_replaced(&self, key: &str) -> Option<Instant> {
        self.replaced.lock().get(key).copied()
    }

    /// A reader starts afresh with the table at `dir`, by a listing that may lack manifests.
    pub(crate) fn note_opening(&self, dir: &str) {
        let is_manifest =
            |key: &str| key.strip_prefix(dir).is_some_and(|it| it.starts_with(VERSIONS));
        self.sightings.lock().retain(|key, _| !is_manifest(key));
        self.replaced.lock().retain(|key, _| !key.starts_with(dir));
    }

    pub(crate) fn last_listed(&self, dir: &str) -> Option<(bool, Instant)> {
        self.tables.lock().get(dir).copied()
    }

    /// However long ago that was.
    pub(crate) fn had_versions(&self, dir: &str) -> Option<bool> {
        self.cache.read(&self.name("table", dir), 0).map(|it| *it == [1])
    }

    /// The key of the table's newest manifest when it was last opened.
    pub(crate) fn latest(&self, dir: &str) -> Option<String> {
        String::from_utf8(self.cache.read(&self.name("latest", dir), 0)?.into()).ok()
    }

    pub(crate) fn note_latest(&self, dir: &str, key: &str) {
        if self.latest(dir).as_deref() != Some(key) {
            self.cache.write(&self.name("latest", dir), 0, key.as_bytes());
        }
    }

    pub(crate) fn note_versions(&self, dir: &str, has_any: bool, at: Instant) {
        with_room(&self.tables).insert(dir.to_owned(), (has_any, at));
        if self.had_versions(dir) != Some(has_any) {
            self.cache.write(&self.name("table", dir), 0, &[has_any.into()]);
        }
    }
}

fn with_room<T>(map: &Mutex<HashMap<String, T>>) -> MutexGuard<'_, HashMap<String, T>> {
    let mut map = map.lock();
    if map.len() >= MAX_SIGHTINGS {
        map.clear();
    }
    map
}
