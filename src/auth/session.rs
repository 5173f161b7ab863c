//! What temporary keys carry.

use serde::{Deserialize, Serialize};

pub(super) const ACCESS_KEY_PREFIX: &str = "ASIAMINI";

/// What a session token says. Tokens outlive a restart, so fields may only be added.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) parent: Option<String>,
    /// A MAC over the parent's secret.
    pub(super) parent_proof: String,
    pub(super) expires_at_millis: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) scope: Option<Scope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) source_identity: Option<String>,
    /// The keys stand in for the parent's own at a catalog, so what it vends may outlast them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_login: bool,
    /// For such keys, their expiry as a JWT has it. See [`Keys::as_bearer_token`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) exp: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Scope {
    pub(super) bucket: String,
    pub(super) dir: String,
    /// When the table was last known to exist.
    pub(super) seen_at_nanos: i64,
    /// The directories that the table has moved from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) former_dirs: Vec<String>,
    /// Where a clone reads its older rows, each as `bucket/dir/`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) borrowed: Vec<String>,
}

impl Scope {
    pub(super) fn dirs(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.dir).chain(&self.former_dirs)
    }

    pub(super) fn borrows(&self, bucket: &str, key: &str) -> bool {
        let mut places = self.borrowed.iter().filter_map(|it| it.split_once('/'));
        places.any(|(lender, dir)| lender == bucket && key.starts_with(dir))
    }
}

pub(super) fn is_temporary(access_key: &str) -> bool {
    access_key.starts_with(ACCESS_KEY_PREFIX)
}
