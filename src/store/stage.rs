//! A body on its way to disk. No reader sees it until it is committed.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::Ordering::Relaxed;

use tempfile::TempPath;

use super::assembly::Slot;
use super::error::Context;
use super::object::Fingerprint;
use super::{BucketName, Error, Result, Store};
use crate::clock;

const NAME: &str = "a staged file";

pub(crate) struct Staged {
    pub(super) file: File,
    pub(super) place: Place,
    pub(super) written: u64,
}

pub(super) enum Place {
    /// In `staging/`, and removed when dropped.
    Own(TempPath),
    /// A part's slot in its upload's shared file.
    Slot(Slot),
}

impl Staged {
    pub(super) fn at(file: File, path: TempPath) -> Self {
        Self { file, place: Place::Own(path), written: 0 }
    }

    pub(super) fn in_slot(file: File, slot: Slot) -> Self {
        Self { file, place: Place::Slot(slot), written: 0 }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if let Place::Slot(slot) = &mut self.place {
            let too_long = || Error::InvalidPart("the part is longer than it declared".to_owned());
            slot.remaining = slot.remaining.checked_sub(bytes.len() as u64).ok_or_else(too_long)?;
        }
        self.written += bytes.len() as u64;
        self.file.write_all(bytes).context("write", NAME)
    }

    /// Copies `source` to `offset`, inside the kernel where it can. Returns how much there was.
    pub(super) fn copy_to(&mut self, offset: u64, mut source: io::Take<impl Read>) -> Result<u64> {
        self.file.seek(SeekFrom::Start(offset)).context("write", NAME)?;
        io::copy(&mut source, &mut self.file).context("write", NAME)
    }

    /// Sets the mtime, and returns the fingerprint as the filesystem rounded it.
    pub(super) fn set_mtime(&self, nanos: i64) -> Result<Fingerprint> {
        self.file.set_modified(clock::from_nanos(nanos)).context("set the time of", NAME)?;
        Ok(Fingerprint::of(&rustix::fs::fstat(&self.file).context("inspect", NAME)?))
    }

    /// Has `rename` move the file, after which it is no longer removed when dropped.
    pub(super) fn persist<T>(
        &mut self,
        rename: impl FnOnce(&TempPath) -> io::Result<T>,
    ) -> io::Result<T> {
        let Place::Own(path) = &mut self.place else {
            return Err(io::Error::other("a slot is not a file of its own"));
        };
        rename(path).inspect(|_| path.disable_cleanup(true))
    }
}

impl Store {
    /// Where to write the next version of an object.
    pub(crate) fn stage(&self, _bucket: &BucketName, _key: &str) -> Result<Staged> {
        self.stage_in_data_dir()
    }

    pub(super) fn stage_in_data_dir(&self) -> Result<Staged> {
        crate::fail::point("stage.create").context("create", NAME)?;
        // tempfile's own mode, 0600, would hide a container's files from its host.
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.0.staging);
        let (file, path) = file.context("create a file in", self.0.staging.display())?.into_parts();
        Ok(Staged::at(file, path))
    }

    /// Ends the writing: gives the file an mtime that no other write has, and syncs it if asked to.
    pub(super) fn seal(&self, staged: &Staged) -> Result<Fingerprint> {
        let now = clock::now_nanos();
        // A step of a microsecond survives filesystems that keep no nanoseconds.
        let next = |last: i64| now.max(last.saturating_add(1000));
        let last = self.0.last_mtime.fetch_update(Relaxed, Relaxed, |last| Some(next(last)));
        let fingerprint = staged.set_mtime(next(last.unwrap_or_else(|last| last)))?;
        self.sync_file(&staged.file).context("sync", NAME)?;
        Ok(fingerprint)
    }
}
