//! What commits to tables and to views have in common.

use bytes::Bytes;
use uuid::Uuid;

use super::call::{Identifier, Target};
use super::error::{Error, Result};
use crate::catalog::metadata::Change;
use crate::catalog::{Location, Table, TableId};

/// Each failed attempt means that another commit went through.
const MAX_ATTEMPTS: usize = 64;

/// Commits what `prepare` makes of the current metadata. If another commit comes in between, it
/// starts over: only a requirement that no longer holds is a conflict. Blocks.
pub(super) fn commit(
    target: &Target,
    prepare: impl Fn() -> Result<Vec<Change>>,
) -> Result<Vec<(Table, Bytes)>> {
    for _ in 0..MAX_ATTEMPTS {
        let changes = prepare()?;
        if let Some(tables) = target.catalog().commit_metadata(&target.grant, &changes)? {
            return Ok(tables.into_iter().zip(changes.into_iter().map(|it| it.contents)).collect());
        }
    }
    Err(Error::conflict("other commits kept coming first"))
}

/// The table or view in the route. The body may repeat it.
pub(super) fn subject(target: &Target, in_body: Option<&Identifier>) -> Result<TableId> {
    let id = target.id()?;
    match in_body.map(|it| it.resolve(target)).transpose()? {
        Some(other) if other != id => {
            Err(Error::invalid(format!("the body names {other} and the route {id}; name one")))
        }
        _ => Ok(id),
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

/// The format refuses a time that is over a minute before the one before it, so a time far ahead
/// would block every later commit.
pub(super) fn check_timestamp(millis: i64) -> Result<()> {
    const MAX_AHEAD_MILLIS: i64 = 3_600_000;
    if (0..=crate::clock::now_millis() + MAX_AHEAD_MILLIS).contains(&millis) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "timestamp-ms {millis} is before 1970 or over an hour ahead of the server; check the \
         client's clock"
    )))
}
