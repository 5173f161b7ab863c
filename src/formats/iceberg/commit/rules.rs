//! What a commit may not do, to a table or to a view.

use uuid::Uuid;

use super::weight;
use crate::core::catalog::Location;
use crate::formats::iceberg::{Error, Result};

/// The crate compares each update with those before it.
const MAX_UPDATES: usize = 10_000;
/// Metadata that took the whole budget to parse would leave no room for the next commit.
const MAX_PARSED_BYTES: usize = 128 << 20;

pub(super) fn check_update_count(count: usize) -> Result<()> {
    if count <= MAX_UPDATES {
        return Ok(());
    }
    Err(Error::invalid(format!("a commit can have at most {MAX_UPDATES} updates; split it")))
}

/// The weight of the part of new metadata that later commits will parse, if they can.
pub(super) fn check_weight(text: &[u8]) -> Result<usize> {
    match weight::of(text)? {
        bytes @ ..=MAX_PARSED_BYTES => Ok(bytes),
        bytes => Err(Error::invalid(format!(
            "the metadata would take {} MiB of memory to parse, and the limit is {} MiB; use \
             fewer columns, tags or versions",
            bytes.div_ceil(1 << 20),
            MAX_PARSED_BYTES >> 20
        ))),
    }
}

/// `assign-uuid` may only repeat the UUID, by which clients tell a table from its successor.
pub(super) fn keep_uuid(current: Uuid, assigned: Uuid) -> Result<()> {
    if assigned == current {
        return Ok(());
    }
    Err(Error::invalid(format!("the UUID is {current} and cannot change; leave out assign-uuid")))
}

/// `set-location` may only repeat the location. Rights, vended keys and purging all go by it, and
/// the files that are there would be left without an owner.
pub(super) fn keep_location(current: &Location, given: &str) -> Result<()> {
    if Location::parse(given, &current.bucket).is_ok_and(|it| it == *current) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the location is {current} and cannot change to {given:?}; create a table there and copy \
         the rows"
    )))
}
