//! The canned ACLs that differ where there is one account.

use serde::{Deserialize, Serialize};

/// Each allows more than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Acl {
    #[default]
    Private,
    AuthenticatedRead,
    PublicRead,
    PublicReadWrite,
}

impl Acl {
    pub const ALL: [Self; 4] =
        [Self::Private, Self::AuthenticatedRead, Self::PublicRead, Self::PublicReadWrite];

    /// As `x-amz-acl` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::AuthenticatedRead => "authenticated-read",
            Self::PublicRead => "public-read",
            Self::PublicReadWrite => "public-read-write",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    /// AWS calls all the others public.
    pub fn is_private(&self) -> bool {
        *self == Self::Private
    }

    /// Whether it lets in callers without keys.
    pub fn is_for_anyone(self) -> bool {
        matches!(self, Self::PublicRead | Self::PublicReadWrite)
    }
}
