//! Small operations on files and directories.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, Gid, Mode, OFlags, RawMode, Stat, Uid};
use rustix::io::Errno;

use crate::Result;
use mini_store::BucketName;
use mini_util::disk;

/// A size, and an mtime in seconds and nanoseconds.
pub(super) type Fingerprint = (i128, i128, i128);

pub(super) fn fingerprint(stat: &Stat) -> Fingerprint {
    (stat.st_size.into(), stat.st_mtime.into(), stat.st_mtime_nsec.into())
}

/// An inode and its ctime. Any change to a file gives it another, and no program can set it.
pub(super) type Origin = (i128, i128, i128);

pub(super) fn origin(stat: &Stat) -> Origin {
    (stat.st_ino.into(), stat.st_ctime.into(), stat.st_ctime_nsec.into())
}

pub(super) fn open(dir: BorrowedFd<'_>, name: &CStr, flags: OFlags) -> Result<OwnedFd, Errno> {
    let always = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(dir, name, always | flags, Mode::empty())
}

/// Gives `file` the owner of `like`, where that is allowed, and `mode`.
pub(super) fn keep_access(file: BorrowedFd<'_>, like: &Stat, mode: RawMode) -> io::Result<()> {
    let own = fs::fstat(file)?;
    if (own.st_uid, own.st_gid) != (like.st_uid, like.st_gid) {
        let (owner, group) = (Uid::from_raw(like.st_uid), Some(Gid::from_raw(like.st_gid)));
        let _ = fs::fchown(file, Some(owner), group).or_else(|_| fs::fchown(file, None, group));
    }
    match fs::fchmod(file, Mode::from_raw_mode(mode)) {
        // The filesystem has no modes.
        Err(Errno::PERM | Errno::NOTSUP | Errno::NOSYS) => Ok(()),
        changed => Ok(changed?),
    }
}

/// The directories in `area` that have a bucket's name. Whatever else is there stays there.
pub(super) fn buckets_in(area: &Path) -> io::Result<BTreeSet<BucketName>> {
    let mut names = BTreeSet::new();
    let entries = match std::fs::read_dir(area) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(names),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            names.extend(entry.file_name().to_str().and_then(|name| name.parse().ok()));
        }
    }
    Ok(names)
}

pub(super) fn sync(path: &Path, fsync: bool) -> io::Result<()> {
    if fsync { disk::sync(&File::open(path)?) } else { Ok(()) }
}

pub(super) fn sync_files_in(dir: &Path, fsync: bool) -> io::Result<()> {
    std::fs::read_dir(dir)?.try_for_each(|entry| sync(&entry?.path(), fsync))?;
    sync(dir, fsync)
}
