//! The data directory's lock, and its record of the ports in use.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::settings::Ports;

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
            Ok((Err(TryLockError::Error(source)), _)) | Err(source) => {
                Err(Error::Unwritable { path, source })
            }
        }
    }

    pub(crate) fn record_ports(&self, ports: &Ports) -> Result<(), Error> {
        let unfinished = self.path.join("ports.json.new");
        let write = || {
            fs::write(&unfinished, serde_json::to_vec(ports)?)?;
            fs::rename(&unfinished, self.path.join(PORTS_FILE))
        };
        write().map_err(|source| Error::Unwritable { path: self.path.clone(), source })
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
