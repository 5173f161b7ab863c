use std::fmt::Display;
use std::io;

use super::BucketName;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no bucket {0}; create it first, or start mini with -bucket={0}")]
    NoSuchBucket(BucketName),
    #[error("bucket {0} still holds objects; delete them first")]
    BucketNotEmpty(BucketName),
    #[error("there is no object with the key {0:?}")]
    NoSuchKey(String),
    #[error("a key must have 1 to 1024 bytes, and this one has {0}")]
    BadKeyLength(usize),
    #[error("the object is not in the state that the request's condition requires; read it again")]
    PreconditionFailed,
    #[error("there is no such upload for this key; it may have been completed or aborted")]
    NoSuchUpload,
    #[error("{0}")]
    InvalidPart(String),
    #[error("the parts must be listed once each, in ascending order of their numbers")]
    InvalidPartOrder,
    #[error("part {0} is smaller than 5 MiB, which only the last part may be")]
    PartTooSmall(u32),
    #[error("{0}")]
    BadDigest(String),
    #[error("cannot {action} {path}: {source}")]
    Io { action: &'static str, path: String, source: io::Error },
    #[error("the index failed: {0}")]
    Index(#[from] rusqlite::Error),
    #[error(transparent)]
    Open(#[from] crate::db::OpenError),
}

impl Error {
    pub(crate) fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match self {
            Self::Io { source, .. } => {
                matches!(source.kind(), StorageFull | QuotaExceeded | FileTooLarge)
            }
            Self::Index(error) => error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull),
            _ => false,
        }
    }
}

/// Names the action and the path that an I/O error came from.
pub(super) trait Context<T> {
    fn context(self, action: &'static str, path: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: &'static str, path: impl Display) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.to_string(), source: source.into() })
    }
}
