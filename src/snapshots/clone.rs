//! The three ways to have a file twice.
//!
//! A reflink is a copy that costs nothing. A hard link is the same file, so an edit in place
//! reaches both names: it will do only for what nobody edits.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, AtFlags, OFlags, RawMode, Stat, Timespec, Timestamps};
use rustix::io::Errno;

use crate::files::{Fingerprint, keep_access, open};
use crate::walk::Found;
use mini_store::Store;
use mini_util::disk;

pub(super) const PROBES: [&CStr; 2] = [c"reflink-from", c"reflink-to"];

/// A name in a directory.
pub(super) type At<'a> = (BorrowedFd<'a>, &'a CStr);

/// Copying this much of small tables takes no time to speak of, and puts them out of harm's way.
pub(super) struct Allowance {
    files: u32,
    bytes: u64,
}

impl Allowance {
    pub(super) fn new(free_bytes: u64) -> Self {
        Self { files: 1000, bytes: (free_bytes / 16).min(64 << 20) }
    }

    pub(super) fn take(&mut self, stat: &Stat) -> bool {
        let size = u64::try_from(stat.st_size).unwrap_or(0);
        let fits = self.files > 0 && size <= self.bytes.min(8 << 20);
        if fits {
            (self.files, self.bytes) = (self.files - 1, self.bytes - size);
        }
        fits
    }
}

/// What a new file is to be like, beside its bytes.
#[derive(Clone, Copy)]
pub(super) struct Likeness {
    pub(super) fingerprint: Fingerprint,
    pub(super) mode: RawMode,
}

pub(super) struct Cloner {
    pub(super) has_reflinks: bool,
    fsync: bool,
    store: Store,
}

impl Cloner {
    /// Asks the filesystem of `scratch`, a directory that is ours alone.
    pub(super) fn new(scratch: &std::path::Path, store: &Store, fsync: bool) -> io::Result<Self> {
        let (dir, names) = (File::open(scratch)?, PROBES);
        create((dir.as_fd(), names[0]))?;
        let has_reflinks = reflink((dir.as_fd(), names[0]), (dir.as_fd(), names[1])).is_ok();
        names.iter().for_each(|name| _ = fs::unlinkat(&dir, *name, AtFlags::empty()));
        Ok(Self { has_reflinks, fsync, store: store.clone() })
    }

    pub(super) fn copy(&self, file: &Found<'_>, to: At<'_>, like: Likeness) -> io::Result<()> {
        let copy = if self.has_reflinks && reflink((file.dir, file.name), to).is_ok() {
            File::from(open(to.0, to.1, OFlags::empty())?)
        } else {
            self.store.trash().make_room(file.stat.st_size.try_into().unwrap_or(0));
            let mut source = File::from(open(file.dir, file.name, OFlags::NONBLOCK)?);
            let mut copy = File::from(create(to)?);
            io::copy(&mut source, &mut copy).map(|_| copy)?
        };
        let (_, seconds, nanos) = like.fingerprint;
        let mtime = Timespec { tv_sec: seconds as _, tv_nsec: nanos as _ };
        fs::futimens(&copy, &Timestamps { last_access: mtime, last_modification: mtime })?;
        keep_access(copy.as_fd(), file.stat, like.mode)?;
        if self.fsync { disk::sync(&copy) } else { Ok(()) }
    }

    /// For a file that nobody edits.
    pub(super) fn link(&self, file: &Found<'_>, to: At<'_>, like: Likeness) -> io::Result<()> {
        if self.has_reflinks {
            return self.copy(file, to, like);
        }
        match fs::linkat(file.dir, file.name, to.0, to.1, AtFlags::empty()) {
            // It is another user's, has too many names, or the filesystem has no hard links.
            Err(Errno::PERM | Errno::MLINK | Errno::NOTSUP | Errno::NOSYS | Errno::XDEV) => {
                self.copy(file, to, like)
            }
            linked => Ok(linked?),
        }
    }
}

pub(super) fn have_same_bytes(one: impl Read, other: impl Read) -> io::Result<bool> {
    let mut one = BufReader::with_capacity(128 << 10, one);
    let mut other = BufReader::with_capacity(128 << 10, other);
    loop {
        let (these, those) = (one.fill_buf()?, other.fill_buf()?);
        let length = these.len().min(those.len());
        if length == 0 || these[..length] != those[..length] {
            return Ok(these.is_empty() && those.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}

fn create((dir, name): At<'_>) -> Result<OwnedFd, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    fs::openat(dir, name, flags, 0o600.into())
}

#[cfg(target_os = "linux")]
fn reflink(from: At<'_>, to: At<'_>) -> Result<(), Errno> {
    let source = open(from.0, from.1, OFlags::NONBLOCK)?;
    fs::ioctl_ficlone(create(to)?, source)
        .inspect_err(|_| _ = fs::unlinkat(to.0, to.1, AtFlags::empty()))
}

#[cfg(not(target_os = "linux"))]
fn reflink(from: At<'_>, to: At<'_>) -> Result<(), Errno> {
    let source = open(from.0, from.1, OFlags::NONBLOCK)?;
    fs::fclonefileat(source, to.0, to.1, fs::CloneFlags::empty())
}
