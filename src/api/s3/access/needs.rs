//! The rights that S3's operations need, by the names that policies use.

use mini_auth::Action::{self, Admin, List, Read, Tagging, Write};
use mini_auth::Need;

pub(crate) const GET: Need = versioned(Read, "GetObject", "GetObjectVersion");
pub(crate) const PUT: Need = key(Write, "PutObject").anew();
pub(crate) const PUT_ACL: Need = versioned(Write, "PutObjectAcl", "PutObjectVersionAcl");
/// Of an identity's actions, `Write` alone does not give it.
pub(crate) const PUBLISH: Need = versioned(Read, "PutObjectAcl", "PutObjectVersionAcl");
pub(crate) const GET_TAGS: Need = versioned(Read, "GetObjectTagging", "GetObjectVersionTagging");
pub(crate) const GET_RETENTION: Need = key(Read, "GetObjectRetention");
pub(crate) const GET_HOLD: Need = key(Read, "GetObjectLegalHold");
pub(crate) const PUT_TAGS: Need = versioned(Tagging, "PutObjectTagging", "PutObjectVersionTagging");
pub(crate) const RETAIN: Need = key(Write, "PutObjectRetention");
pub(crate) const HOLD: Need = key(Write, "PutObjectLegalHold");
pub(crate) const DELETE: Need = versioned(Write, "DeleteObject", "DeleteObjectVersion");
pub(crate) const LIST: Need = listing("ListBucket");

pub(crate) const fn key(action: Action, name: &'static str) -> Need {
    Need::key(action).named(name)
}

pub(crate) const fn versioned(
    action: Action,
    name: &'static str,
    for_a_version: &'static str,
) -> Need {
    key(action, name).or_for_a_version(for_a_version)
}

pub(crate) const fn listing(name: &'static str) -> Need {
    Need::all_under(List).named(name)
}

/// Enough to learn that the bucket exists.
pub(crate) const fn sight(name: &'static str) -> Need {
    Need::sight(List).named(name)
}

/// To read a setting.
pub(crate) const fn reader(name: &'static str) -> Need {
    Need::all_under(Read).named(name)
}

/// To change a setting, or to read one that says who has access.
pub(crate) const fn admin(name: &'static str) -> Need {
    Need::all_under(Admin).named(name)
}
