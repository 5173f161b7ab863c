//! The catalog's operations on tables. None reads a manifest, unless a describe asks for details.

use std::sync::Arc;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::{Nothing, PageRequest, Target, choose, split};
use super::details::{self, Details, Revision};
use super::error::{Error, Result};
use super::namespaces::create_scope;
use super::vending::{self, StorageOptions};
use mini_api_common::call::{Parsed, Protocol};
use mini_api_common::lenders;
use mini_catalog::{self as catalog, Kind, Location, NewTable, Page, Properties, Table};
use mini_util::clock;

const KIND: Kind = Kind::LanceTable;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ListRequest {
    #[serde(flatten)]
    page: PageRequest,
    pub(super) include_declared: Option<bool>,
}

/// Lists bare names: clients put the namespace before each of them again.
pub(super) fn list(target: &Target, request: ListRequest) -> Result<Json<Value>> {
    let only_written = request.include_declared == Some(false);
    let page = match target.namespace()? {
        None => Page::default(),
        Some(id) => target.or_empty_scope(target.catalog().tables().list(
            &target.grant,
            KIND,
            &id,
            only_written,
            request.page.paging()?,
        ))?,
    };
    let names: Vec<_> = page.items.iter().map(|table| table.id.name()).collect();
    Ok(Json(json!({ "tables": names, "page_token": page.next })))
}

pub(super) fn list_all(target: &Target, request: ListRequest) -> Result<Json<Value>> {
    let (top, only_written) = (target.namespace()?, request.include_declared == Some(false));
    let page = target.catalog().tables().list_all(
        &target.grant,
        KIND,
        top.as_ref(),
        only_written,
        request.page.paging()?,
    );
    let page = target.or_empty_scope(page)?;
    let ids: Vec<_> = page
        .items
        .iter()
        .map(|it| target.unscoped(it.id.parts()).join(&target.address.delimiter))
        .collect();
    Ok(Json(json!({ "tables": ids, "page_token": page.next })))
}

/// The reply to declare and to describe.
#[derive(Serialize)]
pub(super) struct Description {
    location: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    table_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    storage_options: Option<StorageOptions>,
    properties: Properties,
    /// A Lance commit is a conditional PUT, which S3 here makes atomic, so a dataset keeps its own
    /// versions.
    managed_versioning: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_only_declared: Option<bool>,
    #[serde(flatten)]
    details: Option<Details>,
}

impl Description {
    fn of(
        target: &Target,
        (table, lenders): (Table, &[Location]),
        vend: Option<bool>,
        seen_at_nanos: i64,
    ) -> Self {
        Self {
            location: table.location.to_string(),
            table_uri: None,
            storage_options: vending::storage_options(
                target,
                (&table.location, lenders),
                vend,
                seen_at_nanos,
            ),
            properties: table.properties,
            managed_versioning: false,
            is_only_declared: None,
            details: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DeclareRequest {
    location: Option<String>,
    vend_credentials: Option<bool>,
    #[serde(default)]
    properties: Properties,
}

pub(super) fn declare(target: &Target, request: DeclareRequest) -> Result<Json<Description>> {
    let (id, seen_at) = (target.new_table_id()?, clock::now_nanos());
    let location = request.location.filter(|text| !text.is_empty());
    let location = location.map(|text| Location::parse(&text, id.bucket())).transpose()?;
    create_scope(target, &id.namespace)?;
    let new = NewTable { id, kind: KIND, location, properties: request.properties };
    let table = target.catalog().tables().declare(&target.grant, new)?;
    Ok(Json(Description::of(target, (table, &[]), request.vend_credentials, seen_at)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DescribeRequest {
    #[serde(flatten)]
    revision: Revision,
    #[serde(default)]
    with_table_uri: bool,
    #[serde(default)]
    load_detailed_metadata: bool,
    #[serde(default)]
    check_declared: bool,
    vend_credentials: Option<bool>,
}

pub(super) async fn describe(
    Parsed(target, request): Parsed<Target, DescribeRequest>,
) -> Result<Json<Description>> {
    let seen_at = clock::now_nanos();
    let wants_details = request.load_detailed_metadata || request.revision.is_given();
    let mut table = target.table().await?;
    if target.catalog().tables().may_be_emptied(&table) {
        table = Arc::clone(&target).run(move |target| unless_emptied(target, table)).await?;
    }
    let lenders = lenders::of(&target.services.store, &table.location).await;
    let describe = move |target: &Target, table: Table| {
        let description =
            Description::of(target, (table, &lenders), request.vend_credentials, seen_at);
        Description {
            table_uri: request.with_table_uri.then(|| description.location.clone()),
            ..description
        }
    };
    // Every open and every refresh of keys is a plain describe, which reads no file.
    if !wants_details && !request.check_declared {
        return Ok(Json(describe(&target, table)));
    }
    let with_storage = move |target: &Target| {
        let is_only_declared = Some(!target.catalog().locations().has_dataset(&table.location)?);
        let details =
            wants_details.then(|| details::of(target, &table, &request.revision)).transpose()?;
        Ok(Json(Description { is_only_declared, details, ..describe(target, table) }))
    };
    target.run(with_storage).await
}

fn unless_emptied(target: &Target, table: Table) -> Result<Table> {
    match target.catalog().tables().is_emptied(&table)? {
        true => Err(catalog::Error::NoSuchTable(table.id).into()),
        false => Ok(table),
    }
}

pub(super) fn exists(target: &Target, revision: Revision) -> Result<()> {
    let table = unless_emptied(target, target.table().wait()?)?;
    if revision.is_given() { details::of(target, &table, &revision).map(|_| ()) } else { Ok(()) }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RegisterRequest {
    location: String,
    mode: Option<String>,
    #[serde(default)]
    properties: Properties,
}

pub(super) fn register(target: &Target, request: RegisterRequest) -> Result<Json<Value>> {
    let replace =
        choose("mode", request.mode.as_deref(), &[("Create", false), ("Overwrite", true)])?;
    let id = target.new_table_id()?;
    let location = Location::parse(&request.location, id.bucket())?;
    create_scope(target, &id.namespace)?;
    let table =
        Table { id, kind: KIND, location, properties: request.properties, metadata_location: None };
    Ok(summary(target, &target.catalog().tables().register(&target.grant, table, replace)?))
}

pub(super) fn deregister(target: &Target, _: Nothing) -> Result<Json<Value>> {
    Ok(summary(
        target,
        &target.catalog().drops().deregister(&target.grant, KIND, &target.table_id()?)?,
    ))
}

pub(super) fn drop(target: &Target, _: Nothing) -> Result<Json<Value>> {
    match target.catalog().drops().drop_table(&target.grant, KIND, &target.table_id()?) {
        // For `CREATE OR REPLACE` and `DROP TABLE IF EXISTS`, DuckDB drops a table that it has not
        // found in the list, and gives up at any error.
        Err(catalog::Error::NoSuchTable(_) | catalog::Error::NoSuchNamespace(_))
            if target.address.is_spelt_by_duckdb() =>
        {
            Ok(Json(json!({})))
        }
        dropped => Ok(summary(target, &dropped?)),
    }
}

fn summary(target: &Target, table: &Table) -> Json<Value> {
    let id = target.unscoped(table.id.parts());
    Json(
        json!({ "id": id, "location": table.location.to_string(), "properties": table.properties }),
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RenameRequest {
    new_table_name: String,
    pub(super) new_namespace_id: Option<Vec<String>>,
}

pub(super) fn rename(target: &Target, request: RenameRequest) -> Result<Json<Value>> {
    let from = target.table_id()?;
    let moved = request
        .new_namespace_id
        .map(|id| target.resolve(&split(&id, &target.address.delimiter)))
        .transpose()?;
    // The root holds no tables, so an empty id can only mean that the table stays.
    let to =
        moved.flatten().unwrap_or_else(|| from.namespace.clone()).table(&request.new_table_name)?;
    if to.name().contains(&target.address.delimiter) {
        return Err(Error::invalid(format!(
            "the new name holds the delimiter {:?}; choose another",
            target.address.delimiter
        )));
    }
    target.catalog().tables().rename(&target.grant, KIND, &from, &to)?;
    Ok(Json(json!({})))
}
