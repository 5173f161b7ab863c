//! A whole directory on its way in. One rename makes all of its files objects.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use tempfile::TempDir;

use crate::files::mounts::WorkDir;
use crate::files::tree;
use crate::handles::{Files, Mounts};
use crate::model::object::Fingerprint;
use crate::{BucketName, Buckets, Context, Dirs, Error, Result};
use mini_util::{disk, fail};

/// Removed with what it holds when dropped.
pub struct StagedDir {
    /// What is renamed lies inside, since only its owner may read a temporary directory.
    holder: TempDir,
    /// The files that have another name too, as they were when they came.
    linked: Vec<(String, Fingerprint)>,
    _work_dir: Option<WorkDir>,
}

impl StagedDir {
    pub fn path(&self) -> PathBuf {
        self.holder.path().join("files")
    }

    /// A new file at `name`, which may have slashes.
    pub fn create(&self, name: &str) -> Result<File> {
        let create = || {
            if !name.split('/').all(tree::is_file_name) {
                return Err(ErrorKind::InvalidFilename.into());
            }
            let path = self.path().join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create_new(path)
        };
        fail::point("import.file").and_then(|()| create()).context("create", format!("{name:?}"))
    }

    /// Takes stock of what another program has put beside the file `marker`, and removes that.
    /// Returns the names of the files.
    pub fn take_back(&mut self, marker: &str) -> Result<Vec<String>> {
        let (root, mut names) = (self.path(), Vec::new());
        let mut walk = || {
            fs::remove_file(root.join(marker))?;
            let mut to_visit = vec![String::new()];
            while let Some(dir) = to_visit.pop() {
                for entry in fs::read_dir(root.join(&dir))? {
                    let entry = entry?;
                    let name = entry.file_name().into_string().ok();
                    let name = name.filter(|it| tree::is_file_name(it));
                    let name = format!("{dir}{}", name.ok_or(ErrorKind::InvalidFilename)?);
                    let found = entry.metadata()?;
                    if found.is_dir() {
                        to_visit.push(name + "/");
                        continue;
                    }
                    let not_a_file = || io::Error::other(format!("{name:?} is not a plain file"));
                    let fingerprint = fingerprint_at(&entry.path()).ok_or_else(not_a_file)?;
                    self.linked.extend((found.nlink() > 1).then(|| (name.clone(), fingerprint)));
                    names.push(name);
                }
            }
            io::Result::Ok(())
        };
        walk().context("take in", "the files that were handed over")?;
        Ok(names)
    }

    /// Whether some of its files are a user's own. Those may only be read.
    pub fn has_links(&self) -> bool {
        !self.linked.is_empty()
    }

    /// Call after reading its files, since their user may have edited them meanwhile. The error is
    /// for people to read.
    pub fn require_unchanged(&self) -> Result<(), String> {
        let root = self.path();
        match self.linked.iter().find(|(name, was)| fingerprint_at(&root.join(name)) != Some(*was))
        {
            Some((name, _)) => Err(format!("{name} changed while it was being read; import again")),
            None => Ok(()),
        }
    }
}

fn fingerprint_at(path: &Path) -> Option<Fingerprint> {
    Fingerprint::of_file(&rustix::fs::lstat(path).ok()?)
}

impl Dirs<'_> {
    /// On the filesystem of `parent`, a directory of the bucket that need not exist yet.
    pub fn stage(&self, bucket: &BucketName, parent: &str) -> Result<StagedDir> {
        Buckets(self.0).require_writable(bucket)?;
        self.0.reserve.top_up();
        let path = format!("{bucket}/{parent}");
        let create = || {
            let mount = Mounts(self.0).find_mount(path.trim_end_matches('/'))?;
            let work_dir = mount.map(|it| Mounts(self.0).work_dir(it)).transpose()?.flatten();
            let inside = work_dir.as_ref().map_or_else(|| self.0.dir.imports(), WorkDir::path);
            fs::create_dir_all(&inside)?;
            let holder = tempfile::tempdir_in(inside)?;
            let staged = StagedDir { holder, linked: Vec::new(), _work_dir: work_dir };
            fs::create_dir(staged.path()).map(|()| staged)
        };
        create().context("create a directory for", &path)
    }

    /// Where the plain files under `dir` lie.
    pub fn disk_path(&self, bucket: &BucketName, dir: &str) -> PathBuf {
        Files(self.0).disk_path(&format!("{bucket}/{dir}"))
    }

    /// Makes its files survive power loss, if `-fsync` is on.
    pub fn seal(&self, staged: &StagedDir) -> Result<()> {
        fn sync_all(path: &Path) -> io::Result<()> {
            if path.is_dir() {
                fs::read_dir(path)?.try_for_each(|entry| sync_all(&entry?.path()))?;
            }
            disk::sync(&File::open(path)?)
        }
        let synced = if self.0.fsync { sync_all(&staged.path()) } else { Ok(()) };
        synced.context("sync", "the new files")
    }

    /// Moves `staged` to `path`, where no object may be. Follow it with [`Scans::reconcile`].
    pub fn install(&self, staged: &StagedDir, bucket: &BucketName, path: &str) -> Result<()> {
        let whole = format!("{bucket}/{path}");
        Files(self.0).prune_empty_dirs(&whole).context("list", &whole)?;
        let (parent, name) = whole.rsplit_once('/').unwrap_or_default();
        let _commits = self.0.index.lock();
        self.0.require_unfenced(bucket, &format!("{path}/"))?;
        let dir = self.0.tree.make_dir(parent).context("create", parent)?;
        let dir = dir.ok_or_else(|| Error::FileInTheWay(parent.to_owned()))?;
        // Not as a change of ours, so that listings of the parent look again.
        let moved = fail::point("import.rename")
            .and_then(|()| Ok(rustix::fs::renameat(CWD, staged.path(), &dir, name)?))
            .and_then(|()| self.0.tree.sync(dir.as_fd()));
        moved.inspect_err(|_| self.0.tree.prune(parent)).context("write", &whole)
    }
}
