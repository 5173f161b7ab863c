//! The operations that only tables have.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use iceberg::spec::{Schema, SortOrder, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, Identifier, Posted, Target, Targeted};
use super::error::{Error, Result};
use super::reply::Served;
use super::{commits, entries, vending};
use crate::core::catalog::metadata::{Change, key_inside};
use crate::core::catalog::{self, Kind, Location, Properties, Table, TableId};
use crate::formats::iceberg::commit::table::{self, Definition};
use crate::util::budget::Lease;
use crate::util::clock;

const KIND: Kind = Kind::IcebergTable;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct CreateRequest {
    name: String,
    location: Option<String>,
    stage_create: Option<bool>,
    schema: Schema,
    partition_spec: Option<UnboundPartitionSpec>,
    write_order: Option<SortOrder>,
    properties: Option<HashMap<String, String>>,
}

pub(super) async fn create(Posted(target, body): Posted) -> Result<Response> {
    let create = move |target: &Target, lease: &mut Lease| {
        let request: CreateRequest = body.parse(lease)?;
        let new = target.new_entry(&request.name, request.location.as_deref())?;
        let CreateRequest { schema, partition_spec, write_order, properties, .. } = request;
        let definition = Definition { schema, partition_spec, write_order, properties };
        let is_staged = request.stage_create == Some(true);
        entries::create(target, new, is_staged, |base| table::create(definition, base, lease))
    };
    target.run_in_budget(create).await
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct RegisterRequest {
    name: String,
    metadata_location: String,
    overwrite: Option<bool>,
}

pub(super) async fn register(Posted(target, body): Posted) -> Result<Response> {
    let register = move |target: &Target, lease: &mut Lease| {
        let request: RegisterRequest = body.parse(lease)?;
        let (id, url) = (target.namespace()?.table(&request.name)?, request.metadata_location);
        let (catalog, seen_at) = (target.catalog(), clock::now_nanos());
        entries::make_room(target, &id, &url, lease)?;
        let contents = catalog.metadata_at(&target.grant, id.bucket(), &url)?;
        let what = format!("the metadata file {url}");
        let location = lease.briefly(|it| table::checked_location(&contents, &what, it))?;
        let location = Location::parse(&location, id.bucket())?;
        // Otherwise a load would show the file to people who may only read the location.
        if key_inside(&location, &url).is_none() {
            return Err(Error::invalid(format!(
                "{url} describes a table at {location}, and must be inside that; Iceberg's paths \
                 are absolute, so put the table's files back there"
            )));
        }
        let served = Served::of(contents, &what, lease)?;
        let table = Table { metadata_location: Some(url), ..entry(id, location) };
        let table = catalog.register(&target.grant, table, request.overwrite == Some(true))?;
        Ok(entries::loaded(target, &table, served, seen_at))
    };
    target.run_in_budget(register).await
}

fn entry(id: TableId, location: Location) -> Table {
    Table { id, kind: KIND, location, properties: Properties::new(), metadata_location: None }
}

pub(super) async fn credentials(State(target): Targeted) -> Result<Json<Value>> {
    let vend = |target: &Target| {
        let seen_at = clock::now_nanos();
        let access = vending::access(target, &entries::readable(target)?, seen_at);
        Ok(Json(json!({ "storage-credentials": access["storage-credentials"] })))
    };
    target.run(vend).await
}

#[derive(Deserialize)]
pub(super) struct MetricsReport {
    #[serde(rename = "report-type")]
    report_type: String,
}

/// Engines report after every scan and commit. Nothing is kept.
pub(super) async fn report_metrics(
    Call(target, report): Call<MetricsReport>,
) -> Result<StatusCode> {
    let table = target.run(entries::readable).await?;
    tracing::debug!("table {} got a metrics report of type {:?}", table.id, report.report_type);
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub(super) struct CommitRequest {
    identifier: Option<Identifier>,
    #[serde(default)]
    requirements: Vec<TableRequirement>,
    updates: Vec<TableUpdate>,
}

pub(super) async fn commit(Posted(target, body): Posted) -> Result<Response> {
    let prepare = move |target: &Target, lease: &mut Lease| {
        let request: CommitRequest = body.parse(lease)?;
        prepare(target, &commits::subject(target, request.identifier.as_ref())?, request, lease)
    };
    commits::commit_one(target, json!({}), prepare).await
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct TransactionRequest<T> {
    table_changes: Vec<T>,
}

/// As much of a [`CommitRequest`] as it takes to wait for the table's turn.
#[derive(Deserialize)]
struct Subject {
    identifier: Option<Identifier>,
}

pub(super) async fn commit_many(Posted(target, body): Posted) -> Result<StatusCode> {
    let body = Arc::new(body);
    let for_names = Arc::clone(&body);
    let name_all = move |target: &Target, lease: &mut Lease| {
        let request: TransactionRequest<Subject> = for_names.parse(lease)?;
        let mut seen = HashSet::new();
        let name = |Subject { identifier }| {
            let id = identifier.ok_or_else(|| Error::invalid("each change needs an identifier"))?;
            let id = id.resolve(target)?;
            if !seen.insert(id.clone()) {
                return Err(Error::invalid(format!(
                    "table {id} has two changes; join them into one"
                )));
            }
            Ok(id)
        };
        commits::check_table_count(request.table_changes.len())?;
        request.table_changes.into_iter().map(name).collect::<Result<Vec<_>>>()
    };
    let ids = Arc::clone(&target).run_in_budget(name_all).await?;
    let turns = ids.clone();
    let commit = move |target: &Target, lease: &mut Lease| {
        commits::commit(target, lease, |lease| {
            let request: TransactionRequest<CommitRequest> = body.parse(lease)?;
            let mut changes = Vec::new();
            for (id, request) in ids.iter().zip(request.table_changes) {
                let change = lease.briefly(|lease| prepare(target, id, request, lease))?;
                lease.need(change.contents.len())?;
                changes.push(change);
            }
            Ok((changes, ()))
        })
    };
    commits::in_turn(target, turns, commit).await.map(|_| StatusCode::NO_CONTENT)
}

fn prepare(
    target: &Target,
    id: &TableId,
    request: CommitRequest,
    lease: &mut Lease,
) -> Result<Change> {
    let CommitRequest { requirements, updates, .. } = request;
    match entries::current(target, id, lease)? {
        Ok((entry, contents)) => commits::change(entry, |base| {
            table::update(base, &contents, &requirements, updates, lease)
        }),
        Err(catalog::Error::NoSuchTable(_))
            if requirements.contains(&TableRequirement::NotExist) =>
        {
            let given = updates.iter().find_map(|update| match update {
                TableUpdate::SetLocation { location } => {
                    Some(Location::parse(location, id.bucket()))
                }
                _ => None,
            });
            let usual = || target.catalog().usual_location(id, KIND);
            let location = given.transpose()?.unwrap_or_else(usual);
            commits::change(entry(id.clone(), location), |base| {
                table::create_by_updates(base, &requirements, updates, lease)
            })
        }
        Err(error) => Err(error.into()),
    }
}
