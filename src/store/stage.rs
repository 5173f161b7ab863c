//! A body on its way to disk. No reader sees it until it is committed.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::Ordering::Relaxed;

use tempfile::NamedTempFile;

use super::error::Context;
use super::object::Fingerprint;
use super::{Result, Store};
use crate::clock;

/// A file in `staging/`, removed when dropped.
pub(crate) struct Staged(pub(super) NamedTempFile);

impl Staged {
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.as_file_mut().write_all(bytes).context("write", self.0.path().display())
    }

    /// Appends a whole file, inside the kernel where it can.
    pub(super) fn append_file(&mut self, source: &mut File) -> Result<u64> {
        io::copy(source, self.0.as_file_mut()).context("write", self.0.path().display())
    }

    /// Sets the mtime, and returns the fingerprint as the filesystem rounded it.
    pub(super) fn set_mtime(&self, nanos: i64) -> Result<Fingerprint> {
        let (file, path) = (self.0.as_file(), self.0.path().display());
        file.set_modified(clock::from_nanos(nanos)).context("set the time of", &path)?;
        Ok(Fingerprint::of(&rustix::fs::fstat(file).context("inspect", &path)?))
    }
}

impl Store {
    pub(crate) fn stage(&self) -> Result<Staged> {
        // tempfile's own mode, 0600, would hide a container's files from its host.
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.0.staging);
        Ok(Staged(file.context("create a file in", self.0.staging.display())?))
    }

    /// Ends the writing: gives the file an mtime that no other write has, and syncs it if asked to.
    pub(super) fn seal(&self, staged: &Staged) -> Result<Fingerprint> {
        let now = clock::now_nanos();
        // A step of a microsecond survives filesystems that keep no nanoseconds.
        let next = |last: i64| now.max(last.saturating_add(1000));
        let last = self.0.last_mtime.fetch_update(Relaxed, Relaxed, |last| Some(next(last)));
        let fingerprint = staged.set_mtime(next(last.unwrap_or_else(|last| last)))?;
        self.sync_file(staged.0.as_file()).context("sync", staged.0.path().display())?;
        Ok(fingerprint)
    }
}
