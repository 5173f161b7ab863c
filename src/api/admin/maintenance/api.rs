//! What `mini maintain` calls.

use axum::Json;
use axum::extract::FromRequestParts;
use http::StatusCode;
use http::request::Parts;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::error::{Error, Result, needs_engine};
use crate::lookup::{self, maintainable};
use crate::visit::{ById, Input, Visit};
use mini_catalog::{Kind, Table};
use mini_maintenance::jobs::{Request, Task};
use mini_maintenance::{Progress, parse_duration};

/// A handler that takes this is refused in a build that maintains nothing.
pub(super) struct WithMaintenance;

impl FromRequestParts<Caller> for WithMaintenance {
    type Rejection = Error;

    async fn from_request_parts(_: &mut Parts, caller: &Caller) -> Result<Self> {
        caller
            .gate
            .services
            .maintenance
            .maintainer(Kind::LanceTable)
            .map(|_| Self)
            .ok_or_else(needs_engine)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    /// A table, a namespace or a bucket. Without one, everything.
    id: Option<String>,
    retain: Option<String>,
    #[serde(default)]
    dry_run: bool,
}

pub(super) async fn run(
    _: WithMaintenance,
    visit: Visit,
    Input(run): Input<Run>,
) -> Result<Json<Value>> {
    let started = visit.run(move |visit| {
        let decided = visit.services.store.history().now();
        let (mut tables, by_name) = lookup::selection(&visit.services.catalog, run.id.as_deref())?;
        match &run.id {
            Some(id) if by_name => _ = maintainable(&visit.services.catalog, id)?,
            Some(_) => {}
            // A folder of the user's is maintained only when it is named.
            None => {
                tables.retain(|it| visit.services.store.buckets().folder(it.id.bucket()).is_none())
            }
        }
        tables
            .iter()
            .try_for_each(|it| visit.services.store.buckets().require_writable(it.id.bucket()))?;
        let retain = retention(run.retain.as_deref())?;
        let asked = Request { retain, decided, dry_run: run.dry_run, by_name };
        request(visit, tasks_for(visit, tables, asked)?)
    });
    Ok(Json(json!({ "run": started.await? })))
}

#[derive(Deserialize)]
pub(super) struct ByRun {
    run: String,
    /// The reports that the caller has already.
    #[serde(default)]
    skip: usize,
}

pub(super) async fn progress(
    _: WithMaintenance,
    visit: Visit,
    Input(asked): Input<ByRun>,
) -> Result<Json<Progress>> {
    let progress = visit.services.maintenance.progress(&asked.run, asked.skip);
    let unknown = "there is no such run; the server may have restarted, so start it again";
    progress.map(Json).ok_or_else(|| Error::new(StatusCode::NOT_FOUND, unknown))
}

pub(super) async fn history(
    _: WithMaintenance,
    visit: Visit,
    Input(ById { id }): Input<ById>,
) -> Result<Json<Value>> {
    let reports = visit.run(move |visit| {
        let table = maintainable(&visit.services.catalog, &id)?;
        Ok(visit.services.maintenance.history(&table.location)?)
    });
    Ok(Json(json!({ "reports": reports.await? })))
}

pub(super) fn tasks_for(visit: &Visit, tables: Vec<Table>, asked: Request) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for table in tables {
        if let Some(maintainer) = visit.services.maintenance.maintainer(table.kind)
            && (asked.by_name || maintainer.takes_part(&table)?)
        {
            #[cfg(feature = "engine")]
            if asked.by_name {
                let admin = mini_auth::Grant::unrestricted();
                mini_api_common::lenders::admit(&visit.services, &admin, &table.location).wait()?;
            }
            tasks.push(maintainer.requested(table, asked));
        }
    }
    Ok(tasks)
}

pub(super) fn retention(text: Option<&str>) -> Result<Option<std::time::Duration>> {
    let parsed = text.map(parse_duration).transpose();
    parsed.map_err(|advice| Error::invalid(format!("the retention is not valid: {advice}")))
}

pub(super) fn request(visit: &Visit, tasks: Vec<Task>) -> Result<String> {
    let started = visit.services.maintenance.request(tasks);
    started.map_err(|error| Error::new(StatusCode::TOO_MANY_REQUESTS, error))
}
