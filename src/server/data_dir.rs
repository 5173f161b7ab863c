//! The data directory's lock, and its record of the ports in use.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::core::store::is_disk_full;
use crate::front::Ports;

const LOCK_FILE: &str = "mini.lock";
const PORTS_FILE: &str = "ports.json";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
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

/// Ours alone until dropped. The kernel releases the lock after a crash.
pub(crate) struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    pub(crate) fn lock(path: &Path) -> Result<Self, Error> {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let open = || {
            fs::create_dir_all(&path)?;
            rustix::fs::access(&path, rustix::fs::Access::WRITE_OK)?;
            File::options().create(true).append(true).open(path.join(LOCK_FILE))
        };
        match open().map(|file| (file.try_lock(), file)) {
            Ok((Ok(()), file)) => Ok(Self { path, _lock: file }),
            Ok((Err(TryLockError::WouldBlock), _)) => Err(Error::InUse(path)),
            Err(source) if is_disk_full(&source) => Err(Error::DiskFull(path)),
            Ok((Err(TryLockError::Error(source)), _)) | Err(source) => {
                Err(Error::Unwritable { path, source })
            }
        }
    }

    pub(crate) fn record_ports(&self, ports: &Ports) -> Result<(), Error> {
        let (path, unfinished) = (self.path.join(PORTS_FILE), self.path.join("ports.json.new"));
        let record = || {
            let json = serde_json::to_vec(ports)?;
            match fs::write(&unfinished, &json).and_then(|()| fs::rename(&unfinished, &path)) {
                Err(error) if is_disk_full(&error) => {
                    let _ = fs::remove_file(&unfinished);
                    // The old record's block has room for the new one.
                    let mut old = File::options().write(true).open(&path).or(Err(error))?;
                    old.write_all(&json).and_then(|()| old.set_len(json.len() as u64))
                }
                replaced => replaced,
            }
        };
        match record() {
            Err(error) if is_disk_full(&error) => {
                tracing::warn!(
                    "disk full: cannot write {PORTS_FILE}, so subcommands need the ports"
                );
                Ok(())
            }
            recorded => {
                recorded.map_err(|source| Error::Unwritable { path: self.path.clone(), source })
            }
        }
    }
}

/// The ports of the server that last ran in `dir`.
pub(crate) fn recorded_ports(dir: &Path) -> Option<Ports> {
    serde_json::from_slice(&fs::read(dir.join(PORTS_FILE)).ok()?).ok()
}

pub(crate) fn is_in_use(dir: &Path) -> bool {
    let lock = File::open(dir.join(LOCK_FILE));
    lock.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
