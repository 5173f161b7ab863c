use std::fmt::Display;
use std::io;

use crate::{BucketName, Scan, VersionId};
use mini_util::db;

use mini_util::disk::is_disk_full;

pub(crate) const VERSIONS_REMEDY: &str = "If it is damaged, restore it from a backup. Moving it and \
    versions.db-wal away keeps each key's latest version, and gives up the older ones and all locks";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no bucket {0}; create it first, or start mini with -bucket={0}")]
    NoSuchBucket(BucketName),
    #[error("bucket {0} still holds objects; delete them first")]
    BucketNotEmpty(BucketName),
    #[error("there is no object with the key {0:?}")]
    NoSuchKey(String),
    #[error("bucket {0} still holds old versions or delete markers; delete each by its version id")]
    BucketHasVersions(BucketName),
    #[error("the key {0:?} has no version {1}")]
    NoSuchVersion(String, VersionId),
    #[error(
        "version {marker} of the key {key:?} is a delete marker; delete that, or name another version"
    )]
    DeleteMarker { key: String, marker: VersionId, modified_nanos: i64, was_named: bool },
    #[error("this version is protected by object lock: {0}")]
    Locked(String),
    /// Leaves the store only if the key changes faster than it can be copied.
    #[error("s3://{0}/{1} kept changing while a version of it was being copied; try again")]
    Uncopied(BucketName, String),
    #[error("cannot use versions.db: {0}. {VERSIONS_REMEDY}")]
    Versions(rusqlite::Error),
    #[error("a key must have 1 to 1024 bytes, and this one has {0}")]
    BadKeyLength(usize),
    #[error("the object does not meet the request's pre-conditions; read it again")]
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
    #[error("bucket {0} is a mounted filesystem; it is empty, so unmount it to remove it")]
    BucketIsMount(BucketName),
    #[error(
        "bucket {0} is a folder that is mounted read-only; to change it, start mini with \
         -mount={0}=DIR:rw"
    )]
    ReadOnly(BucketName),
    #[error(
        "bucket {0} is mounted from another service, and mini only reads there; to change a table, \
         clone it into a local bucket, as with LanceDB's clone_table"
    )]
    RemoteIsReadOnly(BucketName),
    #[error("the far side of the mount {bucket}: {cause}")]
    Remote { bucket: BucketName, cause: String },
    #[error(
        "the far side of the mount {bucket} no longer has {url}, as after a cleanup of old versions \
         there. A clone or a version that needs it cannot be read; clone the table again, or use \
         `mini import` for a copy that stands alone"
    )]
    CleanedUp { bucket: BucketName, url: String },
    #[error(
        "bucket {0} is a folder of your own, which mini never empties or removes; start mini \
         without its -mount"
    )]
    BucketIsFolder(BucketName),
    #[error(
        "the data directory has a bucket {0} that is not empty, and -mount would hide it; give the \
         folder another name"
    )]
    FolderHidesBucket(BucketName),
    #[error(
        "another mini is writing in the folder of bucket {0}, {path}, or in one around or inside it, \
         and two writers would lose each other's updates; stop that one, or mount the folder \
         read-only here", path = .1.display()
    )]
    FolderInUse(BucketName, std::path::PathBuf),
    #[error(
        "buckets/{0} is a symlink, and mini follows none; to serve that folder, start mini with \
         -mount={0}=DIR"
    )]
    BucketIsSymlink(BucketName),
    #[error(
        "s3://{path} is unavailable: its files are not in {}, as when a volume is not mounted. \
         Nothing has been forgotten. Mount it or put them back; to go on without them, put any \
         file in that directory", dir.display()
    )]
    Unavailable { path: String, dir: std::path::PathBuf },
    #[error("a snapshot was restored meanwhile, so nothing was changed; start again")]
    Restored,
    #[error("the table at s3://{0} is still being dropped; write there once that has ended")]
    BeingDropped(String),
    #[error(
        "s3://{0} is a file, so a table cannot have it as a directory; delete or move it, or \
         choose another location"
    )]
    FileInTheWay(String),
    #[error(
        "disk full: cannot {0}. Delete objects, abort uploads, drop tables or make room some other \
         way, and try again"
    )]
    DiskFull(String),
    #[error("cannot {action} {path}: {source}")]
    Io { action: &'static str, path: String, source: io::Error },
    #[error("the index failed: {0}")]
    Index(rusqlite::Error),
    #[error("index.db is damaged ({0})")]
    DamagedIndex(String),
    #[error(transparent)]
    Open(#[from] db::OpenError),
    /// Only through a [brief](crate::Store::brief) handle.
    #[error("a directory is still being scanned; try again")]
    Unscanned(Scan),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    DiskFull,
    /// The same request will work later.
    Busy,
    /// The caller must change something first.
    Refused,
    Other,
}

impl Error {
    pub fn is_disk_full(&self) -> bool {
        use db::OpenError::{DiskFull, NoRoomToMigrate};
        matches!(self, Self::DiskFull(_) | Self::Open(DiskFull(_) | NoRoomToMigrate { .. }))
    }

    /// What the catalogs and the admin make of it. S3 has a code for each error.
    pub fn class(&self) -> Class {
        match self {
            _ if self.is_disk_full() => Class::DiskFull,
            Self::BeingDropped(_)
            | Self::Unscanned(_)
            | Self::Uncopied(..)
            | Self::Unavailable { .. } => Class::Busy,
            Self::BucketIsMount(_)
            | Self::ReadOnly(_)
            | Self::RemoteIsReadOnly(_)
            // It has been tried again already.
            | Self::Remote { .. }
            | Self::CleanedUp { .. }
            | Self::BucketIsFolder(_)
            | Self::FolderHidesBucket(_)
            | Self::BucketIsSymlink(_)
            | Self::Restored
            | Self::FileInTheWay(_)
            | Self::BucketHasVersions(_)
            | Self::Locked(_) => Class::Refused,
            _ => Class::Other,
        }
    }

    pub(super) fn is_damage(&self) -> bool {
        matches!(self, Self::DamagedIndex(_))
    }

    /// Whether the same call can work after something that must be done with the commit lock free.
    pub(super) fn needs_lock_free(&self) -> bool {
        matches!(self, Self::DamagedIndex(_) | Self::Uncopied(..))
    }

    pub(super) fn crosses_devices(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::CrossesDevices)
    }

    pub(super) fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Self::Io { source, .. } = self { Some(source.kind()) } else { None }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        if db::is_disk_full(&error) {
            Self::DiskFull("write to index.db".to_owned())
        } else if db::is_damage(&error) {
            Self::DamagedIndex(error.to_string())
        } else {
            Self::Index(error)
        }
    }
}

/// Names the action and the path that an I/O error came from.
pub trait Context<T> {
    fn context(self, action: &'static str, path: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: &'static str, path: impl Display) -> Result<T> {
        self.map_err(|source| match source.into() {
            full if is_disk_full(&full) => Error::DiskFull(format!("{action} {path}: {full}")),
            source => Error::Io { action, path: path.to_string(), source },
        })
    }
}
