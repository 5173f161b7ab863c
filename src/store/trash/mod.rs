//! The trash: the files of dropped tables, each table's in a directory of its own.
//!
//! The catalog knows what the tables were. This knows how old and how large they are, and lets the
//! oldest go. That needs no free space and takes no other lock, so any write can ask for room.

mod moves;
mod record;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use crate::files::tree::remove_dir_if_present;
use mini_util::{clock, db, fail};

pub use moves::{DroppedDir, TrashRestore};

const PREFIX: &str = "dropped-";
/// What the trash leaves free, for the small writes that do not ask for room.
const MAX_MARGIN_BYTES: u64 = 32 << 20;

/// A later drop has a higher one. They follow the clock, so that a restart uses none again.
pub type TrashId = i64;

#[derive(Clone, Copy, Debug)]
pub struct TrashLimits {
    /// `None` for a quarter of the disk.
    pub bytes: Option<u64>,
    pub retain: Duration,
}

impl Default for TrashLimits {
    fn default() -> Self {
        Self { bytes: None, retain: Duration::from_secs(24 * 3600) }
    }
}

/// What is known of a table once all its files are in.
#[derive(Clone, Copy)]
pub struct Trashed {
    pub dropped_nanos: i64,
    pub bytes: u64,
}

#[derive(Default)]
struct Ledger {
    limits: TrashLimits,
    kept: BTreeMap<TrashId, Trashed>,
    /// Of all in `kept`.
    bytes: u64,
    held: BTreeSet<TrashId>,
    /// What a crash left of tables that have gone, or have been restored.
    leftovers: Vec<TrashId>,
    last_id: TrashId,
}

impl Ledger {
    fn keep(&mut self, id: TrashId, table: Trashed) {
        self.forget(id);
        self.bytes += table.bytes;
        self.kept.insert(id, table);
    }

    fn forget(&mut self, id: TrashId) {
        self.bytes -= self.kept.remove(&id).map_or(0, |it| it.bytes);
    }

    fn expiry_nanos(&self, table: &Trashed) -> i64 {
        let retain = self.limits.retain.as_nanos().try_into().unwrap_or(i64::MAX);
        table.dropped_nanos.saturating_add(retain)
    }
}

pub struct Trash {
    dir: PathBuf,
    disk_bytes: u64,
    margin_bytes: u64,
    ledger: Mutex<Ledger>,
    is_empty: AtomicBool,
    /// So that whoever needs room finds what another is freeing, and takes no more.
    clearing: Mutex<()>,
    /// The cache of remote mounts gives way before any table does.
    cache: Option<Arc<dyn crate::Remote>>,
}

/// Keeps a table that is on its way in or out from being let go.
pub struct TrashHold {
    trash: Arc<Trash>,
    pub id: TrashId,
}

impl Trash {
    pub(super) fn new(dir: PathBuf, cache: Option<Arc<dyn crate::Remote>>) -> Self {
        let on_disk = dir.parent().unwrap_or(&dir);
        Self {
            disk_bytes: db::share_of_disk(on_disk, u64::MAX).saturating_mul(32),
            margin_bytes: db::share_of_disk(on_disk, MAX_MARGIN_BYTES),
            dir,
            ledger: Mutex::default(),
            is_empty: AtomicBool::new(true),
            clearing: Mutex::default(),
            cache,
        }
    }

    pub fn set_limits(&self, limits: TrashLimits) {
        self.ledger.lock().limits = limits;
    }

    pub fn retain(&self) -> Duration {
        self.ledger.lock().limits.retain
    }

    /// 0 if the trash is off.
    pub fn max_bytes(&self) -> u64 {
        let TrashLimits { bytes, retain } = self.ledger.lock().limits;
        if retain.is_zero() { 0 } else { bytes.unwrap_or(self.disk_bytes / 4) }
    }

    /// Takes over from the last run. `known` are the catalog's tables, with `None` for one whose
    /// drop has not ended.
    pub fn take_stock(&self, known: &BTreeMap<TrashId, Option<Trashed>>) {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let found = entries.filter_map(|entry| {
            let id = entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse().ok()?;
            (entry.path() == self.dir_of(id) && entry.file_type().ok()?.is_dir()).then_some(id)
        });
        self.edit(|ledger| {
            ledger.last_id = known.keys().next_back().copied().unwrap_or(0);
            for id in found {
                ledger.last_id = ledger.last_id.max(id);
                match known.get(&id) {
                    Some(None) => {}
                    Some(Some(table)) if self.record_of(id).exists() => ledger.keep(id, *table),
                    _ => ledger.leftovers.push(id),
                }
            }
        });
    }

    /// A place for a table that is being dropped, under the id that it was given before, if any.
    pub fn admit(self: &Arc<Self>, id: Option<TrashId>) -> TrashHold {
        let mut ledger = self.ledger.lock();
        let next = ledger.last_id.saturating_add(1).max(clock::now_millis() / 1000);
        let id = id.unwrap_or(next);
        ledger.last_id = ledger.last_id.max(id);
        ledger.held.insert(id);
        TrashHold { trash: Arc::clone(self), id }
    }

    /// `None` if the table has gone, or is held already.
    pub fn hold(self: &Arc<Self>, id: TrashId) -> Option<TrashHold> {
        let mut ledger = self.ledger.lock();
        let is_free = ledger.kept.contains_key(&id) && ledger.held.insert(id);
        is_free.then(|| TrashHold { trash: Arc::clone(self), id })
    }

    /// When the table will go at the latest. `None` if it has gone, or its time is up.
    pub fn expiry_nanos(&self, id: TrashId) -> Option<i64> {
        let ledger = self.ledger.lock();
        ledger.kept.get(&id).map(|it| ledger.expiry_nanos(it)).filter(|it| *it > clock::now_nanos())
    }

    /// No table with a lower id is left, or will come.
    pub fn first_id(&self) -> TrashId {
        let ledger = self.ledger.lock();
        let firsts = [ledger.kept.keys().next(), ledger.held.first()];
        firsts.into_iter().flatten().min().map_or(ledger.last_id.saturating_add(1), |it| *it)
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty.load(Relaxed)
    }

    /// Call before writing `bytes`. It costs nothing while the trash is empty and nothing remote is
    /// mounted.
    pub fn make_room(&self, bytes: u64) {
        let is_short = || {
            let data_dir = self.dir.parent().unwrap_or(&self.dir);
            let disk = rustix::fs::statvfs(data_dir).ok().filter(|it| it.f_blocks > 0);
            let free = disk.map_or(u64::MAX, |it| it.f_bavail.saturating_mul(it.f_frsize));
            free < bytes.saturating_add(self.margin_bytes)
        };
        while self.cache.as_ref().is_some_and(|it| is_short() && it.give_way()) {}
        while !self.is_empty() && is_short() && self.let_oldest_go(|_, _| is_short()) {}
    }

    /// For a write that has met a full disk, or a quota. Returns whether it should try again.
    pub fn give_way(&self) -> bool {
        self.cache.as_ref().is_some_and(|it| it.give_way())
            || !self.is_empty() && self.let_oldest_go(|_, _| true)
    }

    /// Lets go what the limits or the disk no longer allow.
    pub fn tidy(&self) {
        let (max_bytes, now) = (self.max_bytes(), clock::now_nanos());
        while self.let_oldest_go(|ledger, oldest| {
            max_bytes == 0 || ledger.bytes > max_bytes || ledger.expiry_nanos(oldest) <= now
        }) {}
        self.make_room(0);
    }

    fn let_oldest_go(&self, is_due: impl Fn(&Ledger, &Trashed) -> bool) -> bool {
        let _alone = self.clearing.lock();
        let doomed = self.edit(|ledger| {
            ledger.leftovers.pop().or_else(|| {
                let (&id, oldest) = ledger.kept.iter().find(|(id, _)| !ledger.held.contains(id))?;
                is_due(ledger, oldest).then(|| ledger.forget(id)).map(|()| id)
            })
        });
        doomed.inspect(|id| self.remove(*id)).is_some()
    }

    /// The record goes first, so that what a crash leaves is not taken for a table.
    fn remove(&self, id: TrashId) {
        let _ = fs::remove_file(self.record_of(id));
        let dir = self.dir_of(id);
        if let Err(error) = fail::point("trash.remove").and_then(|()| remove_dir_if_present(&dir)) {
            tracing::warn!("cannot remove {} until the next start: {error}", dir.display());
        }
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let result = change(&mut ledger);
        self.is_empty.store(ledger.kept.is_empty() && ledger.leftovers.is_empty(), Relaxed);
        result
    }

    fn dir_of(&self, id: TrashId) -> PathBuf {
        self.dir.join(format!("{PREFIX}{id}"))
    }

    fn record_of(&self, id: TrashId) -> PathBuf {
        self.dir_of(id).join(record::SCHEMA.file_name)
    }
}

impl TrashHold {
    /// All the table's files are in, and the catalog says so.
    pub fn keep(self, table: Trashed) {
        self.trash.edit(|ledger| ledger.keep(self.id, table));
    }

    pub fn discard(self) {
        self.trash.edit(|ledger| ledger.forget(self.id));
        self.trash.remove(self.id);
    }
}

impl Drop for TrashHold {
    fn drop(&mut self) {
        self.trash.ledger.lock().held.remove(&self.id);
    }
}
