//! A commit is a function from a metadata file, a request and the time to the next file.

mod common;
mod draft;
mod history;
mod layout;
mod logs;
mod numbered;
#[cfg(feature = "engine")]
mod outline;
mod parts;
mod rules;
mod served;
pub(crate) mod table;
#[cfg(test)]
mod tests;
mod times;
mod update;
pub(crate) mod view;
mod weight;

use bytes::Bytes;
#[cfg(feature = "engine")]
pub(crate) use outline::Outline;
use serde::de::DeserializeOwned;
pub(crate) use served::write_if_altered;
pub(crate) use update::{Requirement, Update};

use super::{Result, json};
use crate::core::catalog::metadata::Change;
use crate::core::catalog::{Location, Table};
use crate::util::budget::Lease;
use crate::util::clock;

/// What a commit knows of its table or view, beside the file's contents.
pub(crate) struct Base<'a> {
    pub(crate) location: &'a Location,
    /// Of the current file, if there is one.
    pub(crate) url: Option<&'a str>,
    pub(crate) now_millis: i64,
}

impl<'a> Base<'a> {
    pub(crate) fn of(entry: &'a Table) -> Self {
        let (location, url) = (&entry.location, entry.metadata_location.as_deref());
        Self { location, url, now_millis: clock::now_millis() }
    }

    /// For an error.
    pub(crate) fn describe_file(&self) -> String {
        format!("the metadata file {}", self.url.unwrap_or_default())
    }
}

pub(crate) struct Next {
    pub(crate) contents: Bytes,
    /// The URLs of earlier files, which are to be deleted.
    expired: Vec<String>,
    moves_to: Option<Location>,
    brings_files: bool,
}

/// Hands what `commit` makes of an entry to the catalog.
pub(crate) fn change(
    base: Table,
    commit: impl FnOnce(&Base<'_>) -> Result<Next>,
) -> Result<Change> {
    let Next { contents, expired, moves_to, brings_files } = commit(&Base::of(&base))?;
    Ok(Change { expired, moves_to, brings_files, ..Change::new(base, contents) })
}

/// What a file from elsewhere says of its place.
pub(crate) struct Registrable {
    pub(crate) location: String,
    /// Where its writer was told to put metadata files.
    pub(crate) metadata_path: Option<String>,
}

impl Registrable {
    fn of(common: common::Common<'_>) -> Self {
        let metadata_path = common.property("write.metadata.path").map(str::to_owned);
        Self { location: common.stated_location, metadata_path }
    }
}

/// Refuses a file that would corrupt a reply that has it inside.
pub(crate) fn check_object(text: &[u8], what: &str) -> Result<()> {
    json::for_each(text, what, |_, _| Ok(()))
}

/// `what` names the text in an error. `lease` is charged for all that a request does with the result.
pub(crate) fn parse<T: DeserializeOwned>(text: &[u8], what: &str, lease: &mut Lease) -> Result<T> {
    lease.need(weight::of(text).map_err(|error| json::not_valid(text, what, &error))?)?;
    json::parse_flat(text, what)
}
