//! Goes through the files of a directory that is laid out like the data directory, and can make its
//! directories and symlinks again in another.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, OFlags, Stat};

use crate::files::{self, keep_access, open};
use crate::layout::{Nature, Place};
use mini_store::data_dir::BUCKET_AREAS as AREAS;
use mini_store::{self as store, BucketName, Context};
use mini_util::{disk, fail};

pub(super) struct Found<'a> {
    pub(super) dir: BorrowedFd<'a>,
    pub(super) name: &'a CStr,
    /// From the top.
    pub(super) path: &'a str,
    pub(super) stat: &'a Stat,
    pub(super) nature: Nature,
}

pub(super) struct Walk<'a> {
    pub(super) top: &'a Path,
    pub(super) left_out: &'a BTreeSet<BucketName>,
    pub(super) fsync: bool,
}

impl Walk<'_> {
    pub(super) fn visit(
        &self,
        mut on_file: impl FnMut(&Found<'_>) -> io::Result<()>,
    ) -> store::Result<()> {
        self.run(None, &mut |file, _| on_file(file))
    }

    /// `on_file` also gets the directory under `to` in which the file belongs.
    pub(super) fn mirror(
        &self,
        to: &Path,
        mut on_file: impl FnMut(&Found<'_>, BorrowedFd<'_>) -> io::Result<()>,
    ) -> store::Result<()> {
        self.run(Some(to), &mut |file, dir| dir.map_or(Ok(()), |dir| on_file(file, dir)))
    }

    fn run(&self, to: Option<&Path>, on_file: OnFile<'_>) -> store::Result<()> {
        let mut descent = Descent { on_file, path: String::new(), fsync: self.fsync };
        for (area, place) in AREAS.into_iter().zip(Place::OF_AREAS) {
            area.clone_into(&mut descent.path);
            let mut walk_area = || {
                fail::point("snapshot.clone")?;
                let (from, to) = (self.top.join(area), to.map(|it| it.join(area)));
                let to = to.map(|it| std::fs::create_dir_all(&it).and_then(|()| File::open(it)));
                let (to, buckets) = (to.transpose()?, files::buckets_in(&from)?);
                if let Some((to, Ok(like))) = to.as_ref().zip(Some(fs::stat(&from))) {
                    keep_access(to.as_fd(), &like, like.st_mode | 0o700)?;
                }
                for bucket in buckets.difference(self.left_out) {
                    descent.path = format!("{area}/{bucket}");
                    let (from, name) = (File::open(&from)?, CString::new(&**bucket)?);
                    descent.entry(from.as_fd(), to.as_ref().map(AsFd::as_fd), &name, place)?;
                }
                to.filter(|_| self.fsync).map_or(Ok(()), |it| disk::sync(&it))
            };
            let walked = walk_area();
            walked.context("copy", &descent.path)?;
        }
        Ok(())
    }
}

type OnFile<'a> = &'a mut dyn FnMut(&Found<'_>, Option<BorrowedFd<'_>>) -> io::Result<()>;

/// It goes by descriptors, so that no symlink is followed and no path is too long.
struct Descent<'a> {
    on_file: OnFile<'a>,
    /// Of the entry at hand.
    path: String,
    fsync: bool,
}

impl Descent<'_> {
    /// `place` is that of the directory `from`.
    fn entry(
        &mut self,
        from: BorrowedFd<'_>,
        to: Option<BorrowedFd<'_>>,
        name: &CStr,
        place: Place,
    ) -> io::Result<()> {
        let mut visit = || {
            let stat = fs::statat(from, name, AtFlags::SYMLINK_NOFOLLOW)?;
            match (FileType::from_raw_mode(stat.st_mode), to) {
                (FileType::Directory, _) => self.dir(from, to, name, &stat, place),
                (FileType::Symlink, Some(to)) => {
                    Ok(fs::symlinkat(fs::readlinkat(from, name, [])?, to, name)?)
                }
                (FileType::RegularFile, _) => {
                    let (path, nature) = (&self.path, place.nature_of(name.to_bytes()));
                    (self.on_file)(&Found { dir: from, name, path, stat: &stat, nature }, to)
                }
                _ => Ok(()),
            }
        };
        match visit() {
            // It has been removed or replaced meanwhile.
            Err(it)
                if matches!(it.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
            {
                Ok(())
            }
            visited => visited,
        }
    }

    fn dir(
        &mut self,
        from: BorrowedFd<'_>,
        to: Option<BorrowedFd<'_>>,
        name: &CStr,
        stat: &Stat,
        above: Place,
    ) -> io::Result<()> {
        let from = open(from, name, OFlags::DIRECTORY)?;
        let make = |to| {
            fs::mkdirat(to, name, 0o700.into()).and_then(|()| open(to, name, OFlags::DIRECTORY))
        };
        let to = to.map(make).transpose()?;
        let (place, length) = (above.enter(name.to_bytes(), from.as_fd()), self.path.len());
        for entry in fs::Dir::read_from(&from)? {
            let entry = entry?;
            let (name, text) = (entry.file_name(), entry.file_name().to_string_lossy());
            if !matches!(&*text, "." | ".." | store::WORK_DIR) && place.takes(&text) {
                self.path.extend(["/", &text]);
                self.entry(from.as_fd(), to.as_ref().map(AsFd::as_fd), name, place)?;
                self.path.truncate(length);
            }
        }
        let Some(to) = to else { return Ok(()) };
        keep_access(to.as_fd(), stat, stat.st_mode)?;
        if self.fsync { disk::sync(&File::from(to)) } else { Ok(()) }
    }
}
