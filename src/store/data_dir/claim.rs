//! Taking the data directory for one server: its lock, its marker, and its record of the ports.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ownership::{Owner, marker_text};
use super::{DataDir, FORMAT, PORTS};
use mini_util::db::{self, Schema};
use mini_util::disk::is_disk_full;

/// How many of a foreign folder's names a refusal shows.
const MAX_NAMED: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{path} holds {}, and is not a data directory of mini's; it was left untouched. For mini's \
         own data, give a new or empty folder, such as {path}/mini-data. To serve a folder where it \
         lies, add -mount=vectors=DIR; to copy tables in, use `mini import`. Files to start with \
         go in buckets/BUCKET/ of the data directory",
        some_of(names), path = path.display()
    )]
    Foreign { path: PathBuf, names: Vec<String> },
    #[error("{} is a file, and was left untouched; give a new or empty folder for the data", .0.display())]
    NotAFolder(PathBuf),
    #[error(transparent)]
    Database(#[from] db::OpenError),
    #[error("the data directory {} is in use by another mini; stop that one, or choose another -dir", .0.display())]
    InUse(PathBuf),
    #[error(
        "cannot write the data directory {} as uid {uid}: {source}. Give that user the directory \
         (chown -R {uid}), run as its owner (docker run --user), or choose another -dir",
        path.display(), uid = rustix::process::geteuid().as_raw()
    )]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("disk full: cannot set up the data directory {}; free some space, or choose another -dir", .0.display())]
    DiskFull(PathBuf),
}

fn some_of(names: &[String]) -> String {
    let shown: Vec<_> = names.iter().take(MAX_NAMED).map(|name| format!("{name:?}")).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The directory is ours alone until this is dropped. The kernel releases the lock after a crash.
pub struct Claim {
    dir: DataDir,
    _lock: File,
}

impl DataDir {
    /// Refuses a folder that is another's, or of a newer format, without changing it. An empty
    /// folder in it does not make it another's if it `is_bucket`.
    pub fn claim(
        &self,
        databases: &[&Schema],
        is_bucket: impl Fn(&str) -> bool,
    ) -> Result<Claim, Error> {
        let path = self.path().to_owned();
        if path.is_file() {
            return Err(Error::NotAFolder(path));
        }
        let owner = self.owner(is_bucket).map_err(|it| self.unwritable(it))?;
        match owner {
            Owner::SomeoneElse(names) => return Err(Error::Foreign { path, names }),
            Owner::Mini(Some(found)) if found > FORMAT => {
                return Err(db::OpenError::NewerFormat { path, found, supported: FORMAT }.into());
            }
            _ => {}
        }
        let claim = self.take_lock()?;
        databases.iter().try_for_each(|schema| schema.check(self.path()))?;
        if owner != Owner::Mini(Some(FORMAT)) {
            match self.mark() {
                // Its other files show whose it is, and it must open so that room can be made.
                Err(error) if is_disk_full(&error) && owner != Owner::Nobody => {}
                marked => marked.map_err(|it| self.unwritable(it))?,
            }
        }
        Ok(claim)
    }

    fn take_lock(&self) -> Result<Claim, Error> {
        let open = || {
            fs::create_dir_all(self.path())?;
            rustix::fs::access(self.path(), rustix::fs::Access::WRITE_OK)?;
            File::options().create(true).append(true).open(self.lock())
        };
        let file = open().map_err(|it| self.unwritable(it))?;
        match file.try_lock() {
            Ok(()) => Ok(Claim { dir: self.clone(), _lock: file }),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(self.path().to_owned())),
            Err(TryLockError::Error(source)) => Err(self.unwritable(source)),
        }
    }

    fn mark(&self) -> io::Result<()> {
        overwrite(&self.marker(), marker_text().as_bytes())
    }

    fn unwritable(&self, source: io::Error) -> Error {
        let path = self.path().to_owned();
        if is_disk_full(&source) {
            Error::DiskFull(path)
        } else {
            Error::Unwritable { path, source }
        }
    }

    /// The ports of the server that last ran here.
    pub fn recorded_ports<P: DeserializeOwned>(&self) -> Option<P> {
        serde_json::from_slice(&fs::read(self.ports()).ok()?).ok()
    }

    /// The uid and gid of whoever ran a server here, or else of the directory's owner. Never root's.
    pub fn user(&self) -> Option<(u32, u32)> {
        let found = [self.lock().symlink_metadata(), self.path().metadata()];
        found.into_iter().flatten().map(|it| (it.uid(), it.gid())).find(|(uid, _)| *uid != 0)
    }

    pub fn is_in_use(&self) -> bool {
        let lock = File::open(self.lock());
        lock.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

impl Claim {
    pub fn record_ports(&self, ports: &impl Serialize) -> Result<(), Error> {
        let (path, unfinished) = (self.dir.ports(), self.dir.unfinished_ports());
        let record = || {
            let json = serde_json::to_vec(ports)?;
            let _ = fs::remove_file(&unfinished);
            match overwrite(&unfinished, &json).and_then(|()| fs::rename(&unfinished, &path)) {
                Err(error) if is_disk_full(&error) => {
                    let _ = fs::remove_file(&unfinished);
                    // The old record's block has room for the new one.
                    if path.exists() { overwrite(&path, &json) } else { Err(error) }
                }
                replaced => replaced,
            }
        };
        match record() {
            Err(error) if is_disk_full(&error) => {
                tracing::warn!("disk full: cannot write {PORTS}, so subcommands need the ports");
                Ok(())
            }
            recorded => recorded.map_err(|source| self.dir.unwritable(source)),
        }
    }
}

/// In the blocks that the file has, and never through a symlink.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    let options = options.write(true).create(true).truncate(false).custom_flags(libc::O_NOFOLLOW);
    let mut file = options.open(path)?;
    file.write_all(bytes).and_then(|()| file.set_len(bytes.len() as u64))
}
