//! Which folder a mount is. Nothing may be written into it, so the filesystem has to tell.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use mini_store::{BucketName, Folder};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    #[serde(with = "as_text")]
    pub(super) bucket: BucketName,
    pub(super) path: String,
    device: u64,
    inode: u64,
    /// Not every filesystem keeps it.
    born_nanos: Option<u64>,
}

impl Identity {
    pub(super) fn of(folder: &Folder) -> io::Result<Self> {
        if let Some(remote) = &folder.remote {
            return Ok(Self {
                path: remote.identity().to_owned(),
                ..Self::unknown(&folder.bucket)
            });
        }
        let found = fs::metadata(&folder.path)?;
        let born = found.created().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        Ok(Self {
            bucket: folder.bucket.clone(),
            path: folder.path.to_string_lossy().into_owned(),
            device: found.dev(),
            inode: found.ino(),
            born_nanos: born.map(|it| it.as_nanos() as u64).filter(|it| *it > 0),
        })
    }

    /// Of no folder that can be mounted.
    pub(super) fn unknown(bucket: &BucketName) -> Self {
        Self { bucket: bucket.clone(), path: String::new(), device: 0, inode: 0, born_nanos: None }
    }

    /// Whether the folder is no longer at its path.
    pub(super) fn is_gone(&self) -> bool {
        let (bucket, path) = (self.bucket.clone(), self.path.clone().into());
        !Self::of(&Folder { bucket, path, is_writable: false, remote: None })
            .is_ok_and(|it| it.is_same_as(self))
    }

    /// It may have been renamed. A path alone says little, since containers put different folders
    /// at one. So does an inode, whose number is reused.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.inode == other.inode
            && match self.born_nanos.zip(other.born_nanos) {
                Some((ours, theirs)) => ours == theirs,
                None => self.path == other.path,
            }
    }

    /// Whether this may be the bare mount point of the volume that `earlier` was.
    pub(super) fn is_in_place_of(&self, earlier: &Self) -> bool {
        let is_hidden = |it: fs::DirEntry| it.file_name().as_encoded_bytes().starts_with(b".");
        self.path == earlier.path
            && self.device != earlier.device
            && fs::read_dir(&self.path).is_ok_and(|it| it.flatten().all(is_hidden))
    }
}

mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use mini_store::BucketName;

    pub(super) fn serialize<S: Serializer>(name: &BucketName, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(name)
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<BucketName, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}
