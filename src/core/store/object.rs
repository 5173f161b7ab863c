//! What the store knows about an object.

use std::collections::BTreeMap;
use std::time::SystemTime;

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

use super::Checksum;
use crate::util::clock;

/// Tells one version of a file from another. Each write gets an mtime of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint {
    pub(super) size: u64,
    pub(super) mtime_nanos: i64,
}

impl Fingerprint {
    /// `None` for anything but a regular file.
    pub(super) fn of_file(stat: &Stat) -> Option<Self> {
        FileType::from_raw_mode(stat.st_mode).is_file().then(|| Self::of(stat))
    }

    pub(super) fn of(stat: &Stat) -> Self {
        let nanos = i128::from(stat.st_mtime) * 1_000_000_000 + i128::from(stat.st_mtime_nsec);
        Self { size: stat.st_size.try_into().unwrap_or(0), mtime_nanos: nanos as i64 }
    }

    /// The ETag of a file that was never hashed. The dash keeps clients from taking it for an MD5.
    pub(super) fn etag(self) -> String {
        format!("{:016x}{:016x}-1", self.mtime_nanos, self.size)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ObjectInfo {
    pub(super) fingerprint: Fingerprint,
    pub(super) in_overflow: bool,
    /// Without quotes.
    pub(crate) etag: String,
    pub(crate) attributes: Attributes,
}

impl ObjectInfo {
    pub(crate) fn size(&self) -> u64 {
        self.fingerprint.size
    }

    pub(crate) fn modified(&self) -> SystemTime {
        clock::from_nanos(self.fingerprint.mtime_nanos)
    }
}

/// What a plain file cannot hold. Stored as JSON in the index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Attributes {
    /// Content headers and user metadata, by lower-case header name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tags: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) checksum: Option<Checksum>,
    /// The multipart upload that made the object, which lets its completion be repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) upload_id: Option<String>,
}

/// One part of an upload, or of the object that it became.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartInfo {
    pub(crate) number: u32,
    pub(crate) size: u64,
    pub(crate) etag: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checksum: Option<Checksum>,
    pub(crate) modified_nanos: i64,
}
