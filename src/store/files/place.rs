//! Where a key's file is: at `buckets/<bucket>/<key>`, or, if a filesystem cannot hold that name,
//! at `overflow/<bucket>/<hash of the key>` with the key in a file beside it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::spelling::Edit;
use super::tree::{self, if_present, is_file_name};
use crate::data_dir::sweep;
use crate::handles::Files;
use crate::model::object::Fingerprint;
use crate::{BucketName, Context, ObjectInfo, Result, Scan, Scans};
use mini_util::{disk, fail};

const KEY_FILE_EXTENSION: &str = "key";

/// The directory and the name of a key's plain file.
pub(crate) struct PlainPath<'key> {
    pub(crate) dir: String,
    name: &'key str,
}

impl<'key> PlainPath<'key> {
    pub(crate) fn of(bucket: &BucketName, key: &'key str) -> Option<Self> {
        key.split('/').all(is_file_name).then(|| match key.rsplit_once('/') {
            Some((dir, name)) => Self { dir: format!("{bucket}/{dir}"), name },
            None => Self { dir: bucket.to_string(), name: key },
        })
    }
}

/// Where a commit will put its file.
pub(crate) enum Destination<'key> {
    Plain(OwnedFd, PlainPath<'key>),
    Overflow,
}

/// A file found on disk for a key.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Found {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) in_overflow: bool,
}

impl ObjectInfo {
    pub(crate) fn file(&self) -> Found {
        Found { fingerprint: self.fingerprint, in_overflow: self.in_overflow }
    }
}

impl Files<'_> {
    fn overflow_dir(&self, bucket: &BucketName) -> PathBuf {
        self.0.overflow.join(&**bucket)
    }

    fn overflow_path(&self, bucket: &BucketName, key: &str) -> PathBuf {
        self.overflow_dir(bucket).join(hex::encode(Sha256::digest(key)))
    }

    /// Opens what answers to the key in one of its two places. It may be a twin's file, which
    /// comparing fingerprints shows.
    pub(crate) fn open_file(
        &self,
        bucket: &BucketName,
        key: &str,
        in_overflow: bool,
    ) -> io::Result<Option<(File, Fingerprint)>> {
        // Without NONBLOCK, opening a FIFO that someone copied in would never return.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let opened = if in_overflow {
            if_present(rustix::fs::open(self.overflow_path(bucket, key), flags, Mode::empty()))?
        } else {
            self.0.tree.open_or_twin(&[bucket, "/", key].concat(), flags)?
        };
        let Some(file) = opened else { return Ok(None) };
        Ok(Fingerprint::of_file(&rustix::fs::fstat(&file)?).map(|found| (file.into(), found)))
    }

    /// When the object's file got its name, or was last changed in any other way.
    pub(crate) fn ctime_nanos(
        &self,
        bucket: &BucketName,
        key: &str,
        info: &ObjectInfo,
    ) -> io::Result<Option<i64>> {
        use std::os::unix::fs::MetadataExt;
        let opened = self.open_file(bucket, key, info.in_overflow)?;
        let found = opened.map(|(file, _)| file.metadata()).transpose()?;
        Ok(found.map(|it| it.ctime().saturating_mul(1_000_000_000).saturating_add(it.ctime_nsec())))
    }

    /// The file that holds `key` now. If both places have one, the newer wins.
    pub(crate) fn find_file(
        &self,
        bucket: &BucketName,
        key: &str,
        known: Option<&ObjectInfo>,
    ) -> io::Result<Option<Found>> {
        let plain = self.find_plain(bucket, key, known.map(|info| info.fingerprint))?;
        let plain = plain.map(|(.., fingerprint)| Found { fingerprint, in_overflow: false });
        let overflow = if_present(rustix::fs::lstat(self.overflow_path(bucket, key)))?
            .and_then(|stat| Fingerprint::of_file(&stat))
            .map(|fingerprint| Found { fingerprint, in_overflow: true });
        Ok(plain.into_iter().chain(overflow).max_by_key(|found| found.fingerprint.mtime_nanos))
    }

    /// A file with the `known` fingerprint is no twin's, which saves asking for its spelling.
    fn find_plain<'key>(
        &self,
        bucket: &BucketName,
        key: &'key str,
        known: Option<Fingerprint>,
    ) -> io::Result<Option<(OwnedFd, PlainPath<'key>, Fingerprint)>> {
        let Some(path) = PlainPath::of(bucket, key) else { return Ok(None) };
        let Some(dir) = self.0.tree.open_dir(&path.dir)? else { return Ok(None) };
        let stat = tree::stat(dir.as_fd(), path.name)?;
        let Some(found) = stat.as_ref().and_then(Fingerprint::of_file) else { return Ok(None) };
        let ours = known == Some(found) || self.0.tree.is_spelled(dir.as_fd(), path.name)?;
        Ok(ours.then_some((dir, path, found)))
    }

    /// Chooses the place for a new version of `key`, and creates its directories. A key that
    /// exists stays where it is, so that one rename replaces it.
    pub(crate) fn choose_destination<'key>(
        &self,
        bucket: &BucketName,
        key: &'key str,
        current: Option<&ObjectInfo>,
    ) -> io::Result<Destination<'key>> {
        let tree = &self.0.tree;
        let stays_in_overflow = current.is_some_and(|info| info.in_overflow);
        let Some(path) = PlainPath::of(bucket, key).filter(|_| !stays_in_overflow) else {
            return Ok(Destination::Overflow);
        };
        let Some(dir) = tree.make_dir(&path.dir)? else { return Ok(Destination::Overflow) };
        let usable = current.is_some()
            || match tree::stat(dir.as_fd(), path.name)? {
                None => true,
                Some(stat) if FileType::from_raw_mode(stat.st_mode).is_dir() => {
                    let remove = || rustix::fs::unlinkat(&dir, path.name, AtFlags::REMOVEDIR);
                    tree.change(dir.as_fd(), &path.dir, Edit::Removes(path.name), remove).is_ok()
                }
                Some(stat) => {
                    Fingerprint::of_file(&stat).is_some()
                        && tree.is_spelled(dir.as_fd(), path.name)?
                }
            };
        Ok(if usable { Destination::Plain(dir, path) } else { Destination::Overflow })
    }

    /// Removes the directories that were made for a commit that is not to be.
    pub(crate) fn abandon(&self, destination: &Destination<'_>) {
        if let Destination::Plain(_, path) = destination {
            self.0.tree.prune(&path.dir);
        }
    }

    /// The rename that commits. Without `replace` it fails with `AlreadyExists` if a file is there.
    /// Sets `in_overflow` if the filesystem turns the plain name down.
    pub(crate) fn install(
        &self,
        staged: &Path,
        bucket: &BucketName,
        key: &str,
        destination: &Destination<'_>,
        replace: bool,
        in_overflow: &mut bool,
    ) -> io::Result<()> {
        fail::point("commit.rename")?;
        if let Destination::Plain(dir, path) = destination {
            let commit = || rename(staged, dir, path.name, replace);
            match self.0.tree.change(dir.as_fd(), &path.dir, Edit::Adds(path.name), commit) {
                Ok(()) => {
                    return fail::point("commit.sync").and_then(|()| self.0.tree.sync(dir.as_fd()));
                }
                Err(error) if tree::is_unholdable_name(error) => self.0.tree.prune(&path.dir),
                Err(error) => return Err(error.into()),
            }
        }
        *in_overflow = true;
        let (dir, path) = (self.overflow_dir(bucket), self.overflow_path(bucket, key));
        self.create_dir_like(bucket, &dir)?;
        let (is_new, key_path) = (!path.exists(), path.with_extension(KEY_FILE_EXTENSION));
        let move_in = || {
            if is_new {
                let mut key_file = File::create(&key_path)?;
                fail::point("overflow.key")?;
                key_file.write_all(key.as_bytes())?;
                self.sync_file(&key_file)?;
            }
            fail::point("overflow.rename")?;
            fs::rename(staged, &path)
        };
        move_in().inspect_err(|_| drop(is_new.then(|| fs::remove_file(&key_path))))?;
        self.sync_dir(&dir)?;
        self.sync_dir(&self.0.overflow)
    }

    /// Unlinks the key's file in both places, the one in use last. That one is moved to
    /// `keep_at`, if there is one.
    pub(crate) fn unlink(
        &self,
        bucket: &BucketName,
        key: &str,
        info: &ObjectInfo,
        keep_at: Option<&Path>,
    ) -> io::Result<()> {
        let plain = || -> io::Result<()> {
            let found = self.find_plain(bucket, key, Some(info.fingerprint))?;
            let Some((dir, path, _)) = found else { return Ok(()) };
            let unlink = || match keep_at.filter(|_| !info.in_overflow) {
                Some(to) => rustix::fs::renameat(&dir, path.name, CWD, to),
                None => rustix::fs::unlinkat(&dir, path.name, AtFlags::empty()),
            };
            let edit = Edit::Removes(path.name);
            if_present(self.0.tree.change(dir.as_fd(), &path.dir, edit, unlink))?;
            fail::point("delete.sync")?;
            self.0.tree.sync(dir.as_fd())?;
            self.0.tree.prune(&path.dir);
            Ok(())
        };
        let overflow = || -> io::Result<()> {
            let path = self.overflow_path(bucket, key);
            let unlinked = match keep_at.filter(|_| info.in_overflow) {
                Some(to) => rustix::fs::rename(&path, to),
                None => rustix::fs::unlink(&path),
            };
            if if_present(unlinked)?.is_some() {
                fail::point("overflow.unlink_key")?;
                if_present(rustix::fs::unlink(path.with_extension(KEY_FILE_EXTENSION)))?;
                self.sync_dir(&self.overflow_dir(bucket))?;
            }
            Ok(())
        };
        fail::point("delete.unlink")?;
        if info.in_overflow {
            plain().and_then(|()| overflow())
        } else {
            overflow().and_then(|()| plain())
        }
    }

    /// Gives the key's file a second name.
    pub(crate) fn link_file(
        &self,
        bucket: &BucketName,
        key: &str,
        info: &ObjectInfo,
        to: &Path,
    ) -> io::Result<()> {
        if info.in_overflow {
            return fs::hard_link(self.overflow_path(bucket, key), to);
        }
        let found = self.find_plain(bucket, key, Some(info.fingerprint))?;
        let (dir, path, _) = found.ok_or(ErrorKind::NotFound)?;
        Ok(rustix::fs::linkat(&dir, path.name, CWD, to, AtFlags::empty())?)
    }

    /// The keys that the bucket's overflow directory names.
    pub(crate) fn overflow_keys(&self, bucket: &BucketName, scan: &Scan) -> Result<Vec<String>> {
        let entries = match fs::read_dir(self.overflow_dir(bucket)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.context("list the overflow of", bucket)?,
        };
        let key_files = entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|it| it == KEY_FILE_EXTENSION));
        let keys = key_files.filter_map(|path| fs::read_to_string(path).ok());
        keys.map(|key| Scans(self.0).count(scan, 1).map(|()| key)).collect()
    }

    pub(crate) fn remove_overflow_dir(&self, bucket: &BucketName) -> io::Result<()> {
        let is_ours = |name: &str| sweep::is_hex(name.strip_suffix(".key").unwrap_or(name), 64);
        sweep::remove(&self.overflow_dir(bucket), is_ours)
    }

    /// Makes a directory for files of `bucket`, closed to whomever the bucket's own is closed.
    pub(crate) fn create_dir_like(&self, bucket: &BucketName, dir: &Path) -> io::Result<()> {
        use std::os::unix::fs::{DirBuilderExt, MetadataExt};
        if dir.is_dir() {
            return Ok(());
        }
        dir.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mode = fs::metadata(self.disk_path(bucket))?.mode() & 0o777 | 0o700;
        fs::DirBuilder::new().recursive(true).mode(mode).create(dir)
    }

    pub(crate) fn sync_file(&self, file: &File) -> io::Result<()> {
        if self.0.fsync { disk::sync(file) } else { Ok(()) }
    }

    pub(crate) fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        if self.0.fsync { self.0.tree.sync(File::open(dir)?.as_fd()) } else { Ok(()) }
    }

    pub(crate) fn remove_file(
        &self,
        bucket: &BucketName,
        key: &str,
        file: &ObjectInfo,
        to_free: &mut Vec<File>,
    ) -> Result<()> {
        to_free.extend(self.hold_if_large(bucket, key, file));
        self.unlink(bucket, key, file, None).context("delete", format_args!("{bucket}/{key}"))
    }

    /// An open file keeps its blocks when it loses its name.
    pub(crate) fn hold_if_large(
        &self,
        bucket: &BucketName,
        key: &str,
        info: &ObjectInfo,
    ) -> Option<File> {
        if !info.fingerprint.is_slow_to_free() {
            return None;
        }
        self.open_file(bucket, key, info.in_overflow).ok()?.map(|(file, _)| file)
    }

    pub(crate) fn prune_empty_dirs(&self, top: &str) -> io::Result<()> {
        let mut to_visit = vec![top.to_owned()];
        while let Some(path) = to_visit.pop() {
            let Some(dir) = self.0.tree.open_dir(&path)? else { continue };
            for entry in tree::entries(dir.as_fd())? {
                let (name, kind) = entry?;
                to_visit.extend(kind.is_dir().then(|| format!("{path}/{name}")));
            }
            // Or a commit could lose the directory that it has just made.
            let _commits = self.0.index.lock();
            self.0.tree.prune(&path);
        }
        Ok(())
    }
}

fn rename(from: &Path, dir: &OwnedFd, name: &str, replace: bool) -> Result<(), Errno> {
    if replace {
        return rustix::fs::renameat(CWD, from, dir, name);
    }
    match rustix::fs::renameat_with(CWD, from, dir, name, RenameFlags::NOREPLACE) {
        // Network and FUSE filesystems lack the flag, but a hard link never replaces either.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            match rustix::fs::linkat(CWD, from, dir, name, AtFlags::empty()) {
                Ok(()) => rustix::fs::unlink(from).or(Ok(())),
                // With neither, only the commit lock protects the name.
                Err(Errno::PERM | Errno::NOSYS | Errno::NOTSUP) => rename(from, dir, name, true),
                Err(error) => Err(error),
            }
        }
        result => result,
    }
}
