//! Iceberg's metadata files. Nothing here does I/O: a file comes in as bytes, and goes out as bytes.
//!
//! [`metadata`] reads one, without the `iceberg` crate. A [`Summary`] for people is made from that
//! in every build, and so is the next file, by a commit.
#![cfg_attr(not(feature = "iceberg"), expect(dead_code, reason = "much is there for commits"))]

#[cfg(feature = "iceberg")]
pub(crate) mod commit;
mod json;
mod listed;
mod metadata;
mod summary;

pub(crate) use summary::{Snapshot, Summary};

use crate::util::budget::Refusal;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Invalid(String),
    /// The commit lost to another, and may succeed on the metadata as it is now.
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Memory(#[from] Refusal),
}

impl Error {
    fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    fn conflict(message: impl Into<String>) -> Self {
        Self::Conflict(message.into())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid(format!("the metadata would not be valid: {error}"))
    }
}
