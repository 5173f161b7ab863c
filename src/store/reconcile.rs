//! Brings the index up to date with files that were added, changed or removed directly.
//!
//! A scan runs without the commit lock and only finds suspects. Each is then repaired under the
//! lock, from a fresh look at the disk, so a scan cannot undo a concurrent commit.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};

use parking_lot::Mutex;
use rustix::fs::FileType;

use super::error::Context;
use super::object::Fingerprint;
use super::{BucketName, Error, ListQuery, Listed, MAX_KEY_BYTES, Result, Store, index, tree};

const BATCH: usize = 256;

/// Until the start-up walk ends: the directories that requests have already walked for themselves.
pub(super) struct Unwalked(Mutex<Option<HashSet<String>>>);

impl Default for Unwalked {
    fn default() -> Self {
        Self(Mutex::new(Some(HashSet::new())))
    }
}

impl Unwalked {
    fn includes(&self, path: &str) -> bool {
        let mut ancestors = path.match_indices('/').map(|(at, _)| &path[..at]).chain([path]);
        self.0.lock().as_ref().is_some_and(|done| !ancestors.any(|it| done.contains(it)))
    }

    fn exclude(&self, path: String) {
        if let Some(done) = self.0.lock().as_mut() {
            done.insert(path);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Everything,
    /// Only into directories that appeared or vanished.
    NewOrGone,
}

impl Store {
    /// Finds every edit made while the server was off. Requests need not wait for it.
    pub(crate) fn reconcile_all(&self) -> Result<()> {
        for bucket in self.buckets()? {
            if self.0.unwalked.includes(&bucket) {
                self.reconcile(&bucket, "")?;
            }
        }
        *self.0.unwalked.0.lock() = None;
        self.remove_orphaned_parts()
    }

    /// Walks `dir`, which is empty or ends in a slash, and everything below it.
    pub(crate) fn reconcile(&self, bucket: &BucketName, dir: &str) -> Result<()> {
        let path = disk_path(bucket, dir);
        // Nobody adds to the overflow while the server runs, so once is enough.
        let first_walk = self.0.unwalked.includes(&path);
        if first_walk {
            let mut keys = self.overflow_keys(bucket).context("list the overflow of", bucket)?;
            keys.retain(|key| key.starts_with(dir) && (1..=MAX_KEY_BYTES).contains(&key.len()));
            self.repair_all(bucket, &mut keys)?;
        }
        self.walk(bucket, dir, Depth::Everything)?;
        if first_walk {
            self.0.unwalked.exclude(path);
        }
        Ok(())
    }

    /// Rescans the directory that a listing of `prefix` reads, if someone else has changed it.
    pub(super) fn refresh_for_listing(&self, bucket: &BucketName, prefix: &str) -> Result<()> {
        let dir = &prefix[..prefix.rfind('/').map_or(0, |at| at + 1)];
        let (tree, path) = (&self.0.tree, disk_path(bucket, dir));
        let Some(handle) = tree.open_dir(&path).context("open", &path)? else {
            self.require_bucket(bucket)?;
            return self.reconcile(bucket, dir);
        };
        let unchanged = || tree.is_unchanged(handle.as_fd(), &path).context("inspect", &path);
        if unchanged()? {
            return Ok(());
        }
        {
            // The new mtime may be that of a commit under way.
            let _commits = self.0.index.writer();
            if unchanged()? {
                return Ok(());
            }
            tree.watch(handle.as_fd(), &path).context("inspect", &path)?;
        }
        if self.0.unwalked.includes(&path) {
            self.reconcile(bucket, dir)?;
        } else {
            self.walk(bucket, dir, Depth::NewOrGone)?;
        }
        tree.mark_scanned(&path);
        Ok(())
    }

    fn walk(&self, bucket: &BucketName, top: &str, depth: Depth) -> Result<()> {
        let mut to_visit = vec![top.to_owned()];
        while let Some(dir) = to_visit.pop() {
            match self.scan(bucket, &dir, depth, &mut to_visit) {
                Err(Error::Io { source, path, .. })
                    if source.kind() == ErrorKind::PermissionDenied =>
                {
                    tracing::warn!("not serving {path:?}: {source}");
                }
                result => result?,
            }
        }
        Ok(())
    }

    /// Reconciles one directory's own files, and adds to `to_visit` the children that need it.
    fn scan(
        &self,
        bucket: &BucketName,
        dir: &str,
        depth: Depth,
        to_visit: &mut Vec<String>,
    ) -> Result<()> {
        let path = disk_path(bucket, dir);
        let handle = self.0.tree.open_dir(&path).context("open", &path)?;
        let handle = handle.as_ref().map(AsFd::as_fd);
        self.check_rows(bucket, dir, handle, to_visit)?;

        let Some(handle) = handle else { return Ok(()) };
        let mut suspects = Vec::new();
        for entry in tree::entries(handle).context("list", &path)? {
            let (name, kind) = entry.context("list", &path)?;
            let key = format!("{dir}{name}");
            if key.len() > MAX_KEY_BYTES {
                continue;
            }
            if kind.is_dir() {
                let child = key + "/";
                if depth == Depth::Everything
                    || !self.0.index.read(|db| index::any_under(db, bucket, &child))?
                {
                    to_visit.push(child);
                }
            } else if kind.is_file() {
                let row = self.0.index.read(|db| index::get(db, bucket, &key))?;
                if row.is_none_or(|row| row.in_overflow) {
                    suspects.push(key);
                }
            }
            if suspects.len() == BATCH {
                self.repair_all(bucket, &mut suspects)?;
            }
        }
        self.repair_all(bucket, &mut suspects)
    }

    /// Repairs the directory's rows whose files changed or vanished.
    fn check_rows(
        &self,
        bucket: &BucketName,
        dir: &str,
        handle: Option<BorrowedFd<'_>>,
        to_visit: &mut Vec<String>,
    ) -> Result<()> {
        let stat = |name: &str| match handle.filter(|_| tree::is_file_name(name)) {
            Some(handle) => tree::stat(handle, name).context("inspect", disk_path(bucket, dir)),
            None => Ok(None),
        };
        let mut after = String::new();
        loop {
            let query = ListQuery { prefix: dir, delimiter: "/", after: &after, limit: BATCH };
            let page = self.list_index(bucket, query)?;
            let mut suspects = Vec::new();
            for Listed { key, info } in &page.entries {
                let name = &key[dir.len()..];
                let found = stat(name.strip_suffix('/').unwrap_or(name))?;
                match info {
                    Some(info) => {
                        if found.as_ref().and_then(Fingerprint::of_file) != Some(info.fingerprint) {
                            suspects.push(key.clone());
                        }
                    }
                    None if found
                        .is_some_and(|it| FileType::from_raw_mode(it.st_mode).is_dir()) => {}
                    None => to_visit.push(key.clone()),
                }
            }
            self.repair_all(bucket, &mut suspects)?;
            match page.next_after() {
                Some(next) => after = next.to_owned(),
                None => return Ok(()),
            }
        }
    }

    fn repair_all(&self, bucket: &BucketName, keys: &mut Vec<String>) -> Result<()> {
        for batch in keys.chunks(BATCH) {
            let mut db = self.0.index.writer();
            let transaction = db.transaction()?;
            for key in batch {
                self.repair(&transaction, bucket, key)?;
            }
            transaction.commit()?;
        }
        keys.clear();
        Ok(())
    }
}

fn disk_path(bucket: &BucketName, dir: &str) -> String {
    match dir.strip_suffix('/') {
        Some(dir) => format!("{bucket}/{dir}"),
        None => bucket.to_string(),
    }
}
