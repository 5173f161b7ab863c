//! Gives a tree of files a second set of names, with their mtimes, at a cost that follows their number.
//!
//! A reflink is a file of its own. A hard link is the same file, so an edit in place reaches both
//! names. Where the filesystem has neither, the file is copied.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat, Timespec, Timestamps};
use rustix::io::Errno;

use super::{AREAS, swap};
use crate::core::store::{self, BucketName, Context};
use crate::util::fail;

/// Told of each file, by its path from the top, with what its clone is like.
pub(super) type OnFile<'a> = &'a mut dyn FnMut(&str, &Stat) -> io::Result<()>;

/// Two directories that are laid out like the data directory.
pub(super) struct Areas<'a> {
    pub(super) from: &'a Path,
    pub(super) to: &'a Path,
    pub(super) fsync: bool,
}

impl Areas<'_> {
    pub(super) fn clone_without(
        &self,
        left_out: &BTreeSet<BucketName>,
        on_file: OnFile<'_>,
    ) -> store::Result<()> {
        let mut walk = Walk { on_file, path: String::new(), may_reflink: true, fsync: self.fsync };
        for area in AREAS {
            let (from, to) = (self.from.join(area), self.to.join(area));
            let mut clone_area = || {
                fail::point("snapshot.clone")?;
                std::fs::create_dir_all(&to)?;
                for bucket in swap::buckets_in(&from)?.difference(left_out) {
                    walk.path = format!("{area}/{bucket}");
                    let (from, to) = (File::open(&from)?, File::open(&to)?);
                    walk.dir(from.as_fd(), to.as_fd(), &CString::new(&**bucket)?)?;
                }
                swap::sync(&to, self.fsync)
            };
            let cloned = clone_area();
            cloned.context("clone", if walk.path.is_empty() { area } else { &walk.path })?;
        }
        Ok(())
    }
}

/// It goes by descriptors, so that no symlink is followed and no path is too long.
struct Walk<'a> {
    on_file: OnFile<'a>,
    /// Of the entry at hand.
    path: String,
    may_reflink: bool,
    fsync: bool,
}

impl Walk<'_> {
    fn dir(&mut self, from: BorrowedFd<'_>, to: BorrowedFd<'_>, name: &CStr) -> io::Result<()> {
        fs::mkdirat(to, name, 0o777.into())?;
        let (from, to) = (open(from, name, OFlags::DIRECTORY)?, open(to, name, OFlags::DIRECTORY)?);
        let length = self.path.len();
        for entry in fs::Dir::read_from(&from)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == c"." || name == c".." || name.to_bytes() == store::WORK_DIR.as_bytes() {
                continue;
            }
            self.path.extend(["/", &name.to_string_lossy()]);
            match self.entry(from.as_fd(), to.as_fd(), name) {
                // Another program has removed it meanwhile.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                cloned => cloned?,
            }
            self.path.truncate(length);
        }
        if self.fsync { File::from(to).sync_all() } else { Ok(()) }
    }

    fn entry(&mut self, from: BorrowedFd<'_>, to: BorrowedFd<'_>, name: &CStr) -> io::Result<()> {
        let stat = fs::statat(from, name, AtFlags::SYMLINK_NOFOLLOW)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => self.dir(from, to, name),
            FileType::Symlink => Ok(fs::symlinkat(fs::readlinkat(from, name, [])?, to, name)?),
            FileType::RegularFile => {
                self.file(from, to, name, &stat)?;
                (self.on_file)(&self.path, &stat)
            }
            _ => Ok(()),
        }
    }

    fn file(
        &mut self,
        from: BorrowedFd<'_>,
        to: BorrowedFd<'_>,
        name: &CStr,
        stat: &Stat,
    ) -> io::Result<()> {
        self.may_reflink = self.may_reflink && reflink(from, to, name, stat).is_ok();
        if !self.may_reflink {
            match fs::linkat(from, name, to, name, AtFlags::empty()) {
                // It is another user's, has too many names, or the filesystem has no hard links.
                Err(Errno::PERM | Errno::MLINK | Errno::NOTSUP | Errno::NOSYS | Errno::XDEV) => {
                    let mut source = File::from(open(from, name, OFlags::empty())?);
                    io::copy(&mut source, &mut File::from(create(to, name, stat)?))?;
                }
                linked => return Ok(linked?),
            }
        }
        let mtime = Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ };
        let times = Timestamps { last_access: mtime, last_modification: mtime };
        fs::utimensat(to, name, &times, AtFlags::empty())?;
        if self.fsync { File::from(open(to, name, OFlags::empty())?).sync_all() } else { Ok(()) }
    }
}

fn open(dir: BorrowedFd<'_>, name: &CStr, flags: OFlags) -> Result<OwnedFd, Errno> {
    let always = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(dir, name, always | flags, Mode::empty())
}

fn create(dir: BorrowedFd<'_>, name: &CStr, like: &Stat) -> Result<OwnedFd, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    fs::openat(dir, name, flags, Mode::from_raw_mode(like.st_mode))
}

#[cfg(target_os = "linux")]
fn reflink(
    from: BorrowedFd<'_>,
    to: BorrowedFd<'_>,
    name: &CStr,
    stat: &Stat,
) -> Result<(), Errno> {
    let source = open(from, name, OFlags::empty())?;
    fs::ioctl_ficlone(create(to, name, stat)?, source)
        .inspect_err(|_| _ = fs::unlinkat(to, name, AtFlags::empty()))
}

#[cfg(not(target_os = "linux"))]
fn reflink(from: BorrowedFd<'_>, to: BorrowedFd<'_>, name: &CStr, _: &Stat) -> Result<(), Errno> {
    fs::fclonefileat(open(from, name, OFlags::empty())?, to, name, fs::CloneFlags::empty())
}
