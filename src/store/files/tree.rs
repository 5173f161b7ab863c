//! The directories under `buckets/`. Every step goes through a descriptor with `O_NOFOLLOW`, so
//! no path is ever resolved through a symlink, and none is too long.
//!
//! A directory is named by its path from `buckets/`, without a trailing slash.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::spelling::{Edit, Spellings, folds_names};
use super::watches::{ABSENT, Watch, Watches};
use crate::model::object::Fingerprint;
use mini_util::disk;

const DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// Where bodies are staged on a [mount](crate::files::mounts). A key with this name in it goes to
/// the overflow.
pub const WORK_DIR: &str = ".mini-staging-5b1e7c94";

pub(crate) struct Tree {
    root: OwnedFd,
    /// The buckets that are [folders](crate::buckets::folders) elsewhere.
    grafts: Vec<(String, OwnedFd)>,
    /// Some filesystem under the root may answer for one spelling of a name with another.
    may_fold_names: AtomicBool,
    spellings: Spellings,
    fsync: bool,
    watched: Mutex<Watches>,
}

impl Tree {
    /// `scratch` is a directory on the same filesystem, to ask it how it treats names.
    pub(crate) fn open(root: &Path, scratch: &Path, fsync: bool) -> io::Result<Self> {
        Ok(Self {
            root: fs::open(root, DIRECTORY, Mode::empty())?,
            grafts: Vec::new(),
            may_fold_names: folds_names(scratch).into(),
            spellings: Spellings::default(),
            fsync,
            watched: Mutex::default(),
        })
    }

    pub(crate) fn graft(&mut self, bucket: &str, dir: &Path) -> io::Result<()> {
        self.grafts.push((bucket.to_owned(), fs::open(dir, DIRECTORY, Mode::empty())?));
        self.expect_folded_names();
        Ok(())
    }

    fn grafted(&self, bucket: &str) -> Option<BorrowedFd<'_>> {
        self.grafts.iter().find(|(name, _)| name == bucket).map(|(_, dir)| dir.as_fd())
    }

    /// For a mount, which is not probed because it is the user's own folder.
    pub(super) fn expect_folded_names(&self) {
        self.may_fold_names.store(true, Relaxed);
    }

    pub(crate) fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    /// Opens a file or directory as the filesystem resolves `path`, which may be to a twin.
    pub(super) fn open_or_twin(&self, path: &str, flags: OFlags) -> io::Result<Option<OwnedFd>> {
        if path.contains('\0') || !path.as_bytes().split(|it| *it == b'/').all(is_name_without_nul)
        {
            return Ok(None);
        }
        // Linux can do the whole walk in one call, where the kernel and any sandbox know that call.
        #[cfg(target_os = "linux")]
        {
            let (bucket, below) = path.split_once('/').unwrap_or((path, "."));
            let (top, path) = self.grafted(bucket).map_or((self.root(), path), |top| (top, below));
            match fs::openat2(top, path, flags, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
                Err(Errno::NOSYS | Errno::PERM) => {}
                opened => return if_present(opened),
            }
        }
        self.descend(path, |parent, name, parent_path| {
            let is_last =
                path.len() == name.len() + parent_path.len() + usize::from(!parent_path.is_empty());
            let flags = if is_last { flags } else { DIRECTORY };
            if_present(fs::openat(parent, name, flags | OFlags::NOFOLLOW, Mode::empty()))
        })
    }

    pub(crate) fn open_dir_or_twin(&self, path: &str) -> io::Result<Option<OwnedFd>> {
        self.open_or_twin(path, DIRECTORY)
    }

    /// Opens `path` if it exists under exactly that spelling.
    pub(crate) fn open_dir(&self, path: &str) -> io::Result<Option<OwnedFd>> {
        if !self.may_fold_names.load(Relaxed) {
            return self.open_dir_or_twin(path);
        }
        self.descend(path, |parent, name, _| self.open_exact_child(parent, name))
    }

    /// Opens `path`, creating it below the bucket. `None` if something else has one of its names.
    pub(crate) fn make_dir(&self, path: &str) -> io::Result<Option<OwnedFd>> {
        if let Some(existing) = self.open_dir(path)? {
            return Ok(Some(existing));
        }
        self.descend(path, |parent, name, parent_path| {
            let existing = self.open_exact_child(parent, name)?;
            if existing.is_some() || parent_path.is_empty() {
                return Ok(existing);
            }
            mini_util::fail::point("commit.mkdir")?;
            let make = || fs::mkdirat(parent, name, 0o777.into());
            match self.change(parent, parent_path, Edit::Adds(name), make) {
                Ok(()) => {
                    self.watched.lock().remove(&path[..parent_path.len() + 1 + name.len()]);
                    self.sync(parent)?;
                }
                Err(error) if error == Errno::EXIST || is_unholdable_name(error) => {}
                Err(error) => return Err(error.into()),
            }
            self.open_exact_child(parent, name)
        })
    }

    fn descend(
        &self,
        path: &str,
        step: impl Fn(BorrowedFd<'_>, &str, &str) -> io::Result<Option<OwnedFd>>,
    ) -> io::Result<Option<OwnedFd>> {
        let mut current: Option<OwnedFd> = None;
        let mut walked = 0_usize;
        for name in path.split('/') {
            if !is_file_name(name) {
                return Ok(None);
            }
            let parent = current.as_ref().map_or(self.root(), OwnedFd::as_fd);
            let child = match self.grafted(name).filter(|_| walked == 0) {
                Some(folder) => open_child(folder, ".")?,
                None => step(parent, name, &path[..walked.saturating_sub(1)])?,
            };
            match child {
                Some(child) => current = Some(child),
                None => return Ok(None),
            }
            walked += name.len() + 1;
        }
        Ok(current)
    }

    fn open_exact_child(&self, parent: BorrowedFd<'_>, name: &str) -> io::Result<Option<OwnedFd>> {
        match open_child(parent, name)? {
            Some(child) if self.is_spelled(parent, name)? => Ok(Some(child)),
            _ => Ok(None),
        }
    }

    /// Whether the entry that answers to `name` really has that name.
    pub(super) fn is_spelled(&self, dir: BorrowedFd<'_>, name: &str) -> io::Result<bool> {
        Ok(!self.may_fold_names.load(Relaxed) || self.spellings.is_spelled(dir, name)?)
    }

    /// Removes `path` and its parents below the bucket, as far as they are empty.
    pub(crate) fn prune(&self, mut path: &str) {
        while let Some((parent_path, name)) = path.rsplit_once('/') {
            let Ok(Some(parent)) = self.open_dir_or_twin(parent_path) else { return };
            let remove = || fs::unlinkat(&parent, name, AtFlags::REMOVEDIR);
            if self.change(parent.as_fd(), parent_path, Edit::Removes(name), remove).is_err() {
                return;
            }
            path = parent_path;
        }
    }

    /// Runs a change to a directory's entries, so that its new mtime is not taken for someone
    /// else's edit.
    pub(crate) fn change(
        &self,
        dir: BorrowedFd<'_>,
        path: &str,
        edit: Edit<'_>,
        run: impl FnOnce() -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let expected = self.watched.lock().get(path).map(|watch| watch.mtime_nanos);
        let accounted_for = expected.is_some() && expected == mtime(dir).ok();
        let result = match self.may_fold_names.load(Relaxed) {
            true => self.spellings.change(dir, edit, run),
            false => run(),
        };
        if accounted_for
            && let Ok(now) = mtime(dir)
            && let Some(watch) = self.watched.lock().get(path)
        {
            watch.mtime_nanos = now;
        }
        result
    }

    /// Whether nobody else has changed the directory's entries since it was scanned. `dir` is
    /// `None` if it does not exist.
    pub(crate) fn is_unchanged(&self, dir: Option<BorrowedFd<'_>>, path: &str) -> io::Result<bool> {
        let now = dir.map_or(Ok(ABSENT), mtime)?;
        Ok(self.watched.lock().get(path).is_some_and(|w| w.scanned && w.mtime_nanos == now))
    }

    pub(crate) fn is_watched(&self, path: &str) -> bool {
        self.watched.lock().get(path).is_some()
    }

    /// Call before a scan, so that our own changes during it are accounted for.
    pub(crate) fn watch(&self, dir: Option<BorrowedFd<'_>>, path: &str) -> io::Result<()> {
        let watch = Watch { mtime_nanos: dir.map_or(Ok(ABSENT), mtime)?, scanned: false };
        self.watched.lock().insert(path, watch);
        Ok(())
    }

    pub(crate) fn forget_scans(&self) {
        *self.watched.lock() = Watches::default();
    }

    pub(crate) fn mark_scanned(&self, path: &str) {
        if let Some(watch) = self.watched.lock().get(path) {
            watch.scanned = true;
        }
    }

    /// Makes a directory's entries survive power loss, if `-fsync` is on.
    pub(crate) fn sync(&self, dir: BorrowedFd<'_>) -> io::Result<()> {
        if self.fsync { disk::sync(&dir.try_clone_to_owned()?.into()) } else { Ok(()) }
    }
}

/// Whether one segment of a key can be the name of a file.
pub(crate) fn is_file_name(name: &str) -> bool {
    is_name_without_nul(name.as_bytes()) && !name.contains('\0')
}

fn is_name_without_nul(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && name != WORK_DIR.as_bytes() && name.len() <= 255
}

/// The errors with which a filesystem turns down a name that others would hold. exFAT's is `NOENT`.
pub(super) fn is_unholdable_name(error: Errno) -> bool {
    matches!(error, Errno::NAMETOOLONG | Errno::ILSEQ | Errno::INVAL | Errno::NOENT)
}

/// Turns the errors that mean "nothing of that kind is there" into `None`.
pub(crate) fn if_present<T>(result: Result<T, Errno>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Errno::NOTDIR | Errno::LOOP | Errno::NXIO) => Ok(None),
        // For a socket, where Linux says `NXIO`.
        Err(Errno::OPNOTSUPP) if cfg!(target_os = "macos") => Ok(None),
        Err(error) if is_unholdable_name(error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn stat(dir: BorrowedFd<'_>, name: &str) -> io::Result<Option<fs::Stat>> {
    if_present(fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW))
}

/// A directory's entries with their types. Names that are not UTF-8 cannot be keys, and are left
/// out.
pub(crate) fn entries(
    dir: BorrowedFd<'_>,
) -> io::Result<impl Iterator<Item = io::Result<(String, FileType)>>> {
    let describe = move |entry: Result<fs::DirEntry, Errno>| {
        let entry = entry?;
        let name = entry.file_name().to_str().ok();
        let Some(name) = name.filter(|name| is_file_name(name) || *name == WORK_DIR) else {
            return Ok(None);
        };
        let kind = match entry.file_type() {
            FileType::Unknown => stat(dir, name)?.map(|s| FileType::from_raw_mode(s.st_mode)),
            known => Some(known),
        };
        Ok(kind.map(|kind| (name.to_owned(), kind)))
    };
    Ok(fs::Dir::read_from(dir)?.map(describe).filter_map(Result::transpose))
}

pub(crate) fn open_child(
    parent: BorrowedFd<'_>,
    name: impl rustix::path::Arg,
) -> io::Result<Option<OwnedFd>> {
    if_present(fs::openat(parent, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty()))
}

fn mtime(dir: BorrowedFd<'_>) -> io::Result<i64> {
    Ok(Fingerprint::of(&fs::fstat(dir)?).mtime_nanos)
}

/// Equal for directories between which a file can be renamed. A bind mount may be of the same
/// device, and only Linux since 5.8 tells it apart.
pub(crate) fn identity(dir: BorrowedFd<'_>) -> io::Result<(i128, u64)> {
    #[cfg(target_os = "linux")]
    let mount = fs::statx(dir, "", AtFlags::EMPTY_PATH, fs::StatxFlags::MNT_ID)
        .map_or(0, |found| found.stx_mnt_id);
    #[cfg(not(target_os = "linux"))]
    let mount = 0;
    Ok((fs::fstat(dir)?.st_dev.into(), mount))
}

pub(crate) fn remove_dir_if_present(dir: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
