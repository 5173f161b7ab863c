//! A commit is a function from a metadata file, a request and the time to the next file.

mod logs;
mod parts;
mod rules;
mod stored;
pub(crate) mod table;
#[cfg(test)]
mod tests;
mod times;
mod typed;
pub(crate) mod view;
mod weight;

use bytes::Bytes;
pub(crate) use logs::write_if_ahead;
pub(crate) use typed::parse;

use super::Error;
use crate::core::catalog::Location;

/// What a commit knows of its table or view, beside the file's contents.
pub(crate) struct Base<'a> {
    pub(crate) location: &'a Location,
    /// Of the current file, if there is one.
    pub(crate) url: Option<&'a str>,
    pub(crate) now_millis: i64,
}

impl Base<'_> {
    /// For an error.
    pub(crate) fn describe_file(&self) -> String {
        format!("the metadata file {}", self.url.unwrap_or_default())
    }
}

pub(crate) struct Next {
    pub(crate) contents: Bytes,
    /// The URLs of earlier files, which are to be deleted.
    pub(crate) expired: Vec<String>,
}

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        match error.kind() {
            iceberg::ErrorKind::CatalogCommitConflicts => Self::conflict(error.message()),
            _ => Self::invalid(error.message()),
        }
    }
}
