//! What the store knows about an object.

use std::collections::BTreeMap;
use std::time::SystemTime;

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

use crate::{Acl, Checksum, Lock, Restoration, RestoredCopy, VersionId};
use mini_util::clock;

/// Tells one version of a file from another. Each write gets an mtime of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub(crate) size: u64,
    pub(crate) mtime_nanos: i64,
}

impl Fingerprint {
    /// `None` for anything but a regular file.
    pub(crate) fn of_file(stat: &Stat) -> Option<Self> {
        FileType::from_raw_mode(stat.st_mode).is_file().then(|| Self::of(stat))
    }

    pub(crate) fn of(stat: &Stat) -> Self {
        let nanos = i128::from(stat.st_mtime) * 1_000_000_000 + i128::from(stat.st_mtime_nsec);
        Self { size: stat.st_size.try_into().unwrap_or(0), mtime_nanos: nanos as i64 }
    }

    /// Freeing a large file's blocks takes long enough to be kept out of the commit lock.
    pub(crate) fn is_slow_to_free(self) -> bool {
        self.size >= 4 << 20
    }

    /// The ETag of a file that was never hashed. The dash keeps clients from taking it for an MD5.
    pub(crate) fn etag(self) -> String {
        format!("{:016x}{:016x}-1", self.mtime_nanos, self.size)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectInfo {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) in_overflow: bool,
    pub(crate) arrived_nanos: i64,
    /// Without quotes.
    pub etag: String,
    pub attributes: Attributes,
    /// Given by a write and by a read of a version, in a bucket that has had versioning.
    pub version: Option<VersionId>,
}

impl ObjectInfo {
    pub(crate) fn new(fingerprint: Fingerprint, etag: String, attributes: Attributes) -> Self {
        let arrived_nanos = fingerprint.mtime_nanos;
        Self { fingerprint, in_overflow: false, arrived_nanos, etag, attributes, version: None }
    }

    /// When this server wrote it, first saw it or restored it. Its age counts from then, since a
    /// file that is moved in keeps its mtime.
    pub fn arrived_nanos(&self) -> i64 {
        self.arrived_nanos
    }

    /// Whether both are of the same write, with the same tags.
    pub fn is_like(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint && self.attributes.tags == other.attributes.tags
    }

    pub fn modified_nanos(&self) -> i64 {
        self.fingerprint.mtime_nanos
    }

    pub fn size(&self) -> u64 {
        self.fingerprint.size
    }

    pub fn modified(&self) -> SystemTime {
        clock::from_nanos(self.fingerprint.mtime_nanos)
    }
}

/// What a plain file cannot hold. Stored as JSON in the index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attributes {
    /// Content headers and user metadata, by lower-case header name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    /// It may have had tags, which were [lost](crate::index::loss) with its row.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_tags: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
    /// The multipart upload that made the object, which lets its completion be repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upload_id: Option<String>,
    /// The storage class and the encryption that were asked for, by header name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Lock::is_unset")]
    pub lock: Lock,
    #[serde(skip_serializing_if = "Acl::is_private")]
    pub acl: Acl,
    /// Its bucket's epoch when it got a public ACL, which counts in no other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acl_epoch: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored: Option<RestoredCopy>,
    /// Of an upload: its bucket's ACL, and no other right, allowed it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_by_guest: bool,
}

impl Attributes {
    /// The label of any class but the standard one.
    pub const STORAGE_CLASS: &str = "x-amz-storage-class";
    /// S3 serves an object in one of these only while it is restored. The store always does.
    pub const ARCHIVE_CLASSES: [&str; 2] = ["GLACIER", "DEEP_ARCHIVE"];
    pub const CONTENT_HEADERS: [&str; 6] = [
        "cache-control",
        "content-disposition",
        "content-encoding",
        "content-language",
        "content-type",
        "expires",
    ];

    /// Whether `name` can be among [`Self::headers`].
    pub fn is_header(name: &str) -> bool {
        name.starts_with("x-amz-meta-") || Self::CONTENT_HEADERS.contains(&name)
    }

    /// For other bytes that someone has put in the object's file. Nobody has made those public.
    pub(crate) fn forget_bytes(&mut self) {
        (self.checksum, self.upload_id) = (None, None);
        (self.acl, self.acl_epoch) = (Acl::Private, None);
    }

    /// Without what belongs to one version alone. As on S3, a copy is private and not archived.
    pub fn for_a_copy(mut self) -> Self {
        if self.is_archived() {
            self.labels.remove(Self::STORAGE_CLASS);
        }
        (self.acl, self.acl_epoch) = (Acl::Private, None);
        Self { upload_id: None, lock: Lock::default(), restored: None, ..self }
    }

    /// `None` if they were lost, so that nothing can be said of them until they are set again.
    pub fn known_tags(&self) -> Option<&BTreeMap<String, String>> {
        (!self.has_lost_tags).then_some(&self.tags)
    }

    pub fn set_tags(&mut self, tags: &BTreeMap<String, String>) {
        (self.tags, self.has_lost_tags) = (tags.clone(), false);
    }

    pub fn copy_tags_from(&mut self, source: &Self) {
        (self.tags, self.has_lost_tags) = (source.tags.clone(), source.has_lost_tags);
    }

    pub fn storage_class(&self) -> &str {
        self.labels.get(Self::STORAGE_CLASS).map_or("STANDARD", |class| class)
    }

    pub fn is_archived(&self) -> bool {
        Self::ARCHIVE_CLASSES.contains(&self.storage_class())
    }

    pub fn restoration_at(&self, millis: i64) -> Option<Restoration> {
        self.restored?.at(millis)
    }
}

/// One part of an upload, or of the object that it became.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartInfo {
    pub number: u32,
    pub size: u64,
    pub etag: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
    pub modified_nanos: i64,
}
