//! What one operation may touch, and what it has written.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use lance_table::io::commit::ManifestLocation;
use object_store::path::Path;
use object_store::{Error, PutMode, PutResult, Result};
use parking_lot::Mutex;

use super::{failure, refusal};
use crate::Operation;
use crate::caches::{Generation, is_manifest};
use crate::data::{self, Class};
use crate::handle::{Lenders, Tables};
use crate::messages::io_failure;
use mini_catalog::needed::Loans;
use mini_catalog::{self as catalog, Catalog, Format, Location};
use mini_store::{self as store, Attributes, BucketName, Moment, Precondition, Staged, Store};
use mini_util::fail;

pub(crate) struct Scope {
    pub(crate) store: Store,
    catalog: Catalog,
    pub(crate) location: Location,
    dir: String,
    lenders: Arc<Lenders>,
    began: Moment,
    is_for_maintenance: bool,
    /// The key and ETag of the manifest that the operation builds on.
    anchor: Mutex<Option<(String, String)>>,
    /// `None` once the operation is over. Locked throughout each write.
    written: Mutex<Option<BTreeSet<String>>>,
    /// Learnt when the first file of a branch is to go.
    loans: Mutex<Option<Loans>>,
    may_clean_up: AtomicBool,
    scans_unaided: AtomicBool,
    has_met_fence: AtomicBool,
    /// Weak, because cached readers outlive it.
    operation: Weak<Operation>,
}

impl Scope {
    pub(crate) fn new(tables: &Tables, location: &Location, of: &Arc<Operation>) -> Self {
        let began = tables.store.history().now();
        Self {
            store: tables.store.as_of(began),
            catalog: tables.catalog.clone(),
            location: location.clone(),
            dir: location.dir(),
            lenders: Arc::clone(&tables.lenders),
            began,
            is_for_maintenance: tables.is_for_maintenance,
            anchor: Mutex::default(),
            written: Mutex::new(Some(BTreeSet::new())),
            loans: Mutex::default(),
            may_clean_up: AtomicBool::new(false),
            scans_unaided: AtomicBool::new(false),
            has_met_fence: AtomicBool::new(false),
            operation: Arc::downgrade(of),
        }
    }

    pub(crate) fn anchor_at(&self, manifest: &ManifestLocation) {
        *self.anchor.lock() = manifest.e_tag.clone().map(|etag| (manifest.path.to_string(), etag));
    }

    pub(crate) fn allow_cleanup(&self) {
        self.may_clean_up.store(true, Relaxed);
    }

    /// For an operation whose scans Lance sets up itself, with no limit of ours on reading ahead.
    pub(crate) fn expect_unaided_scans(&self) {
        self.scans_unaided.store(true, Relaxed);
    }

    pub(crate) fn scans_unaided(&self) -> bool {
        self.scans_unaided.load(Relaxed)
    }

    /// A fail point, whose error is the store's.
    pub(crate) fn step(&self, point: std::io::Result<()>) -> Result<()> {
        point.map_err(|source| self.write_failure(io_failure("change", &self.dir, source)))
    }

    pub(super) fn write_failure(&self, error: store::Error) -> Error {
        if let Some(operation) = self.operation.upgrade().filter(|_| error.is_disk_full()) {
            operation.note_disk_full(error.to_string());
        }
        self.has_met_fence.fetch_or(matches!(error, store::Error::BeingDropped(_)), Relaxed);
        failure(error)
    }

    /// A drop is the cause of whatever fails after it, though Lance reports only a missing file or
    /// a refused write.
    pub(crate) fn blame_drop(&self, error: data::Error) -> data::Error {
        let (class, what) = match self.was_dropped() {
            _ if self.store.history().was_restored_since(self.began) => (
                Class::Conflict,
                "was restored from a snapshot while this request ran; open it again",
            ),
            Ok(true) => (Class::Dropped, "was dropped while this request ran"),
            _ if self.has_met_fence.load(Relaxed) => {
                (Class::BeingDropped, "is being dropped, so nothing was written; try again")
            }
            _ => return error,
        };
        data::Error::new(class, format!("the table at {} {what}", self.location))
    }

    fn was_dropped(&self) -> catalog::Result<bool> {
        self.catalog.drops().dropped_since(&self.location.bucket, &self.dir, self.began.nanos)
    }

    /// See [`Operation::set_committing`]. A job may be ended even so, as nobody relies on its
    /// reply.
    fn set_committing(&self, is_committing: bool) -> bool {
        let operation = self.operation.upgrade().filter(|_| !self.is_for_maintenance);
        operation.is_none_or(|it| it.set_committing(is_committing))
    }

    /// Refuses further writes, and returns the keys of those made.
    pub(crate) fn close(&self) -> BTreeSet<String> {
        self.written.lock().take().unwrap_or_default()
    }

    pub(super) fn key(&self, path: &Path) -> Result<String> {
        self.confine(path.to_string())
    }

    /// A key or a prefix that may be read: the table's own, or one of its lenders'.
    pub(super) fn readable(&self, bucket: &BucketName, key: String) -> Result<String> {
        if *bucket == self.location.bucket {
            return self.confine(key);
        }
        if self.borrows(bucket, &key) { Ok(key) } else { Err(self.outside(&key)) }
    }

    pub(crate) fn borrows(&self, bucket: &str, key: &str) -> bool {
        let lends = |it: &Location| &*it.bucket == bucket && key.starts_with(&it.dir());
        self.lenders.lock().get(&self.location).is_some_and(|it| it.iter().any(lends))
    }

    pub(crate) fn is_remote(&self, bucket: &str) -> bool {
        self.store.buckets().remote(bucket).is_some()
    }

    fn confine(&self, key: String) -> Result<String> {
        if key.starts_with(&self.dir) { Ok(key) } else { Err(self.outside(&key)) }
    }

    pub(super) fn outside(&self, key: &str) -> Error {
        let location = &self.location;
        refusal(key, format!("the server reads only the table's own files, in {location}"))
    }

    pub(super) fn stage(&self, key: &str) -> Result<Staged> {
        self.store
            .objects()
            .stage(&self.location.bucket, key)
            .map_err(|error| self.write_failure(error))
    }

    pub(super) fn commit(
        &self,
        key: &str,
        staged: Staged,
        mode: PutMode,
        generation: &Generation,
    ) -> Result<PutResult> {
        let precondition = match mode {
            PutMode::Overwrite => Precondition::default(),
            PutMode::Create => Precondition::absent(),
            PutMode::Update(expected) => with_etag(expected.e_tag.unwrap_or_default()),
        };
        let mut written = self.written.lock();
        let written = written.as_mut().ok_or_else(|| refusal(key, "the operation has ended"))?;
        self.require_table(key)?;
        if is_manifest(key) {
            self.require_anchor(key)?;
            self.step(fail::point("engine.put.manifest"))?;
        } else {
            self.step(fail::point("engine.put.file"))?;
        }
        let is_visible = is_manifest(key) || key.starts_with(&self.location.key("_refs/"));
        if is_visible && !self.set_committing(true) {
            return Err(refusal(key, "the operation has ended"));
        }
        let bucket = &self.location.bucket;
        // Recorded first: a commit that reports a failure may still have happened.
        let is_new = written.insert(key.to_owned());
        let committed = self
            .store
            .objects()
            .commit(bucket, key, staged, None, Attributes::default(), &precondition)
            .wait();
        let info = committed.map_err(|error| match error {
            store::Error::PreconditionFailed | store::Error::NoSuchKey(_) => {
                if is_new {
                    written.remove(key);
                }
                self.set_committing(false);
                let (path, source) = (key.to_owned(), error.into());
                match precondition.if_match {
                    Some(_) => Error::Precondition { path, source },
                    None => Error::AlreadyExists { path, source },
                }
            }
            other => self.write_failure(other),
        })?;
        generation.depend_on(key);
        if let Err(dropped) = self.require_table(key) {
            // The drop may have passed this key already.
            let _ = self.store.objects().delete(bucket, key, &with_etag(info.etag));
            return Err(dropped);
        }
        Ok(PutResult { e_tag: Some(info.etag), version: None, extensions: Default::default() })
    }

    /// Lance cleans up after any commit if a table's config says so, as older clients made it do by
    /// default. So only a cleanup job may delete more than tags, branches and its own files.
    pub(crate) fn delete(&self, key: &str, etag: Option<String>) -> Result<()> {
        // A shallow clone may have been made of a branch that is being deleted.
        if key.starts_with(&self.location.key("tree/")) {
            let mut loans = self.loans.lock();
            let loans = match &mut *loans {
                Some(loans) => loans,
                unknown => unknown.insert(self.loans()?),
            };
            if loans.include(&self.location, key) && !self.has_written(key) {
                return Ok(());
            }
        }
        self.delete_if_there(key, etag).map(drop)
    }

    /// What other tables, and this one's branches, borrow now. Blocks.
    pub(crate) fn loans(&self) -> Result<Loans> {
        let loans = self.catalog.needs().loans_to_others(Format::Lance, &self.location);
        loans.map_err(|error| Error::Generic { store: "mini", source: error.into() })
    }

    pub(crate) fn has_committed(&self) -> bool {
        self.written.lock().iter().flatten().any(|it| is_manifest(it))
    }

    fn has_written(&self, key: &str) -> bool {
        self.written.lock().as_ref().is_some_and(|written| written.contains(key))
    }

    /// With an `etag`, a file that has been replaced or removed is left alone, and the result is
    /// false.
    pub(crate) fn delete_if_there(&self, key: &str, etag: Option<String>) -> Result<bool> {
        let may_delete = self.may_clean_up.load(Relaxed)
            || key.starts_with(&self.location.key("_refs/"))
            || key.starts_with(&self.location.key("tree/")) && !self.has_committed()
            || self.has_written(key);
        if !may_delete {
            return Err(refusal(key, "only a cleanup removes old versions"));
        }
        self.require_table(key)?;
        self.require_anchor(key)?;
        self.step(fail::point("engine.delete"))?;
        let condition = etag.map_or_else(Precondition::default, with_etag);
        match self.store.objects().delete(&self.location.bucket, key, &condition) {
            Err(store::Error::PreconditionFailed | store::Error::NoSuchKey(_)) => Ok(false),
            deleted => deleted.map(|()| true).map_err(|error| self.write_failure(error)),
        }
    }

    fn require_table(&self, key: &str) -> Result<()> {
        match self.was_dropped() {
            Ok(false) => Ok(()),
            Ok(true) => Err(refusal(key, "the table was dropped meanwhile")),
            Err(error) => Err(Error::Generic { store: "mini", source: error.into() }),
        }
    }

    /// A table can also be removed and re-created through S3 alone. A commit that continued the old
    /// one's history would hide the new one's rows.
    fn require_anchor(&self, key: &str) -> Result<()> {
        let Some((manifest, etag)) = self.anchor.lock().clone() else { return Ok(()) };
        match self.store.objects().get(&self.location.bucket, &manifest).wait() {
            Ok(found) if found.info.etag == etag => Ok(()),
            Ok(_) | Err(store::Error::NoSuchKey(_)) => {
                Err(refusal(key, "the version that was read has been removed meanwhile; try again"))
            }
            Err(error) => Err(failure(error)),
        }
    }
}

fn with_etag(etag: String) -> Precondition {
    Precondition { if_match: Some(etag), ..Precondition::default() }
}
