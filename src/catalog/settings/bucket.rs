//! A bucket's S3 settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Encryption, Lifecycle, TableSettings};
use mini_auth::Policy;
use mini_store::{Acl, Attributes, DefaultRetention, Versioning};

/// Those that are stored as JSON documents may only get more fields.
#[derive(Clone, Debug, Default)]
pub struct BucketSettings {
    /// `None` until it is first set, and then whether it is enabled.
    pub versioning: Option<bool>,
    pub has_object_lock: bool,
    pub default_retention: Option<DefaultRetention>,
    pub lifecycle: Option<Lifecycle>,
    pub policy: Option<Arc<Policy>>,
    pub public_access_block: Option<PublicAccessBlock>,
    pub acl: Acl,
    /// When it first got an object with a public ACL. Each such object bears this number. If these
    /// settings are lost, with the block, policy or table that kept one shut, its ACL lapses too.
    pub acl_epoch: Option<i64>,
    pub tags: BTreeMap<String, String>,
    pub ownership: Option<String>,
    pub encryption: Option<Encryption>,
    pub tables: TableSettings,
    /// Whether any of its tables has ever had a policy of its own.
    pub has_table_policies: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PublicAccessBlock {
    pub blocks_acls: bool,
    pub ignores_acls: bool,
    pub blocks_policy: bool,
    pub restricts_buckets: bool,
}

impl BucketSettings {
    pub(super) fn mode(&self) -> Option<Versioning> {
        self.versioning.map(|is_enabled| match is_enabled {
            true => Versioning::Enabled(self.default_retention),
            false => Versioning::Suspended,
        })
    }

    pub fn blocks(&self) -> PublicAccessBlock {
        self.public_access_block.unwrap_or_default()
    }

    pub fn disables_acls(&self) -> bool {
        self.ownership.as_deref() == Some("BucketOwnerEnforced")
    }

    /// What an ACL amounts to under these settings.
    pub fn in_force(&self, acl: Acl) -> Acl {
        if self.disables_acls() || self.blocks().ignores_acls { Acl::Private } else { acl }
    }

    /// What the ACL of one of its objects amounts to.
    pub fn acl_of(&self, object: &Attributes) -> Acl {
        let is_of_this_epoch = self.acl_epoch.is_some() && object.acl_epoch == self.acl_epoch;
        if is_of_this_epoch { self.in_force(object.acl) } else { Acl::Private }
    }

    /// Whether `RestrictPublicBuckets` keeps out all callers without keys.
    pub fn is_restricted(&self) -> bool {
        self.blocks().restricts_buckets && self.policy.as_ref().is_some_and(|it| it.is_public())
    }
}
