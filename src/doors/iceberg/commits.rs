//! What commits to tables and to views have in common.

use std::sync::Arc;

use axum::response::Response;
use serde_json::Value;
use uuid::Uuid;

use super::call::{Identifier, Target};
use super::error::{Error, Result};
use super::reply::Served;
use super::{turns, weight};
use crate::core::catalog::metadata::Change;
use crate::core::catalog::{Location, Table, TableId};
use crate::front::budget::Lease;
use crate::util::task::detached;

/// Commits take turns, so only a rename, a drop or a register can make one start over.
const MAX_ATTEMPTS: usize = 64;
/// The crate compares each update with those before it.
const MAX_UPDATES: usize = 10_000;
/// A transaction keeps its tables' names while it waits, outside the budget.
const MAX_TABLES: usize = 1000;
/// Metadata that took the whole budget to parse would leave no room for the next commit.
const MAX_PARSED_BYTES: usize = 128 << 20;

/// Runs `work` once the earlier commits to `ids` have ended, whether or not the client stays.
pub(super) async fn in_turn<T: Send + 'static>(
    target: Arc<Target>,
    ids: Vec<TableId>,
    work: impl FnMut(&Target, &mut Lease) -> Result<T> + Send + 'static,
) -> Result<T> {
    detached(async move {
        let _turns = turns::take(ids).await;
        target.run_in_budget(work).await
    })
    .await
}

/// Commits the changes that `prepare` makes of the current metadata, and returns the entries with
/// its second result. Only a requirement that no longer holds is a conflict. Blocks.
pub(super) fn commit<T>(
    target: &Target,
    lease: &mut Lease,
    prepare: impl Fn(&mut Lease) -> Result<(Vec<Change>, T)>,
) -> Result<(Vec<Table>, T)> {
    for _ in 0..MAX_ATTEMPTS {
        let (changes, rest) = lease.briefly(&prepare)?;
        if let Some(tables) = target.catalog().commit_metadata(&target.grant, &changes)? {
            return Ok((tables, rest));
        }
    }
    Err(Error::conflict("other changes kept coming first"))
}

/// Commits to the table or view in the route, and replies with its metadata and `fields`.
pub(super) async fn commit_one(
    target: Arc<Target>,
    fields: Value,
    prepare: impl Fn(&Target, &mut Lease) -> Result<Change> + Send + 'static,
) -> Result<Response> {
    let ids = target.id().into_iter().collect();
    let work = move |target: &Target, lease: &mut Lease| {
        let (tables, served) = commit(target, lease, |lease| {
            let change = lease.briefly(|lease| prepare(target, lease))?;
            lease.need(change.contents.len())?;
            let served = Served::of(change.contents.clone(), "the new metadata", lease)?;
            Ok((vec![change], served))
        })?;
        Ok(served.reply(target, &tables[0], fields.clone()))
    };
    in_turn(target, ids, work).await
}

pub(super) fn check_update_count(count: usize) -> Result<()> {
    if count <= MAX_UPDATES {
        return Ok(());
    }
    Err(Error::invalid(format!("a commit can have at most {MAX_UPDATES} updates; split it")))
}

pub(super) fn check_table_count(count: usize) -> Result<()> {
    if count <= MAX_TABLES {
        return Ok(());
    }
    Err(Error::invalid(format!("a transaction can change at most {MAX_TABLES} tables; split it")))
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
