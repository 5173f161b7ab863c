//! A bucket's S3 settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Encryption, Lifecycle, TableSettings};
use mini_auth::Policy;
use mini_store::{Acl, DefaultRetention, Versioning};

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

    /// What the bucket's ACL, or an object's, amounts to under these settings.
    pub fn in_force(&self, acl: Acl) -> Acl {
        if self.disables_acls() || self.blocks().ignores_acls { Acl::Private } else { acl }
    }

    /// Whether `RestrictPublicBuckets` keeps out all callers without keys.
    pub fn is_restricted(&self) -> bool {
        self.blocks().restricts_buckets && self.policy.as_ref().is_some_and(|it| it.is_public())
    }
}
