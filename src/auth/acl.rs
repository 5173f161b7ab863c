//! What canned ACLs open to one request, by AWS's mapping of their permissions to actions. They
//! only allow, so any policy's Deny beats them.

use crate::Grant;

#[derive(Clone, Debug)]
pub struct Opening {
    pub bucket: String,
    pub permission: Permission,
    /// Otherwise it is for callers with an identity's keys.
    pub is_for_anyone: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Permission {
    /// `READ` on the bucket.
    List,
    /// `READ` on the version of this key that the request names.
    Read(String),
    /// `WRITE` on the bucket, for this key. The write must replace nothing.
    Create(String),
}

impl Permission {
    fn gives(&self, action: &str, path: &str, is_anew: bool) -> bool {
        match (self, action) {
            (Self::List, "ListBucket" | "ListBucketVersions" | "ListBucketMultipartUploads") => {
                true
            }
            (Self::Read(key), "GetObject" | "GetObjectVersion") => key == path,
            // Whoever makes an object has control of its upload, and chooses its ACL.
            (
                Self::Create(key),
                "PutObject" | "AbortMultipartUpload" | "ListMultipartUploadParts",
            ) => key == path,
            (Self::Create(key), "PutObjectAcl") => key == path && is_anew,
            _ => false,
        }
    }
}

impl Grant {
    /// Adds those that are for this caller. Keys that were vended for a table reach nothing else.
    pub fn open(&mut self, openings: impl IntoIterator<Item = Opening>) {
        if !self.is_vended() {
            let is_identity = self.is_authenticated();
            self.openings.extend(openings.into_iter().filter(|it| it.is_for_anyone || is_identity));
        }
    }

    /// The same caller, once the version that they read is known to have `opening`.
    pub fn reading_by(mut self, opening: Option<Opening>) -> Self {
        self.openings.retain(|it| !matches!(it.permission, Permission::Read(_)));
        self.open(opening);
        self
    }

    pub fn reads_by_acl(&self) -> bool {
        self.openings.iter().any(|it| matches!(it.permission, Permission::Read(_)))
    }

    pub fn creates_by_acl(&self) -> bool {
        self.openings.iter().any(|it| matches!(it.permission, Permission::Create(_)))
    }

    pub(super) fn is_opened(&self, action: &str, bucket: &str, path: &str, is_anew: bool) -> bool {
        self.openings
            .iter()
            .any(|it| it.bucket == bucket && it.permission.gives(action, path, is_anew))
    }
}
