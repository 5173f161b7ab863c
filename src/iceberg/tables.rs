//! The operations that only tables have.

use std::collections::HashSet;

use axum::Json;
use axum::response::Response;
use http::StatusCode;
use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, Identifier, Target};
use super::error::{Error, Result};
use super::table_metadata::{self, Definition};
use super::{commits, entries, json, vending};
use crate::auth::Action;
use crate::catalog::metadata::{Change, key_inside};
use crate::catalog::{self, Kind, Location, Properties, Table, TableId};
use crate::clock;

const KIND: Kind = Kind::IcebergTable;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct CreateRequest {
    name: String,
    location: Option<String>,
    stage_create: Option<bool>,
    #[serde(flatten)]
    definition: Definition,
}

pub(super) async fn create(Call(target, request): Call<CreateRequest>) -> Result<Response> {
    let create = move |target: &Target| {
        let new = target.new_entry(&request.name, request.location.as_deref())?;
        let build = |location: &Location| table_metadata::create(request.definition, location);
        entries::create(target, new, request.stage_create == Some(true), build)
    };
    target.run(create).await
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct RegisterRequest {
    name: String,
    metadata_location: String,
    overwrite: Option<bool>,
}

pub(super) async fn register(Call(target, request): Call<RegisterRequest>) -> Result<Response> {
    let register = move |target: &Target| {
        let (id, url) = (target.namespace()?.table(&request.name)?, request.metadata_location);
        let (catalog, seen_at) = (target.catalog(), clock::now_nanos());
        let contents = catalog.metadata_at(&target.grant, id.bucket(), &url)?;
        let metadata: TableMetadata = json::parse(&contents, &format!("the metadata file {url}"))?;
        let location = Location::parse(metadata.location(), id.bucket())?;
        // Otherwise a load would show the file to people who may only read the location.
        if key_inside(&location, &url).is_none() {
            return Err(Error::invalid(format!(
                "{url} describes a table at {location}, and must be inside that; Iceberg's paths \
                 are absolute, so put the table's files back there"
            )));
        }
        let table = Table { metadata_location: Some(url), ..entry(id, location) };
        let table = catalog.register(&target.grant, table, request.overwrite == Some(true))?;
        Ok(entries::loaded(target, &table, &contents, seen_at))
    };
    target.run(register).await
}

fn entry(id: TableId, location: Location) -> Table {
    Table { id, kind: KIND, location, properties: Properties::new(), metadata_location: None }
}

pub(super) async fn credentials(target: Target) -> Result<Json<Value>> {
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

pub(super) async fn commit(Call(target, request): Call<CommitRequest>) -> Result<Response> {
    let commit = move |target: &Target| {
        let id = commits::subject(target, request.identifier.as_ref())?;
        let committed = commits::commit(target, || Ok(vec![prepare(target, &id, &request)?]))?;
        let (table, contents) = &committed[0];
        Ok(json::with_metadata(table, contents, json!({})))
    };
    target.run(commit).await
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TransactionRequest {
    table_changes: Vec<CommitRequest>,
}

pub(super) async fn commit_many(
    Call(target, request): Call<TransactionRequest>,
) -> Result<StatusCode> {
    let commit = move |target: &Target| {
        let (mut seen, mut changes) = (HashSet::new(), Vec::new());
        for change in &request.table_changes {
            let identifier = change.identifier.as_ref();
            let id = identifier.ok_or_else(|| Error::invalid("each change needs an identifier"))?;
            let id = id.resolve(target)?;
            if !seen.insert(id.clone()) {
                return Err(Error::invalid(format!(
                    "table {id} has two changes; join them into one"
                )));
            }
            changes.push((id, change));
        }
        commits::commit(target, || changes.iter().map(|(id, it)| prepare(target, id, it)).collect())
    };
    target.run(commit).await.map(|_| StatusCode::NO_CONTENT)
}

fn prepare(target: &Target, id: &TableId, request: &CommitRequest) -> Result<Change> {
    let CommitRequest { requirements, updates, .. } = request;
    match target.catalog().current_metadata(&target.grant, Action::Write, KIND, id) {
        Ok((base, contents)) => table_metadata::update(base, &contents, requirements, updates),
        Err(catalog::Error::NoSuchTable(_))
            if requirements.contains(&TableRequirement::NotExist) =>
        {
            requirements.iter().try_for_each(|requirement| requirement.check(None))?;
            let given = updates.iter().find_map(|update| match update {
                TableUpdate::SetLocation { location } => {
                    Some(Location::parse(location, id.bucket()))
                }
                _ => None,
            });
            let usual = || target.catalog().usual_location(id, KIND);
            let location = given.transpose()?.unwrap_or_else(usual);
            table_metadata::create_by_updates(entry(id.clone(), location), updates)
        }
        Err(error) => Err(error.into()),
    }
}
