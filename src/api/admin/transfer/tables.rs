//! The tables at the server's end of a copy to or from another S3 service.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use super::objects::bucket_name;
use super::rights;
use crate::error::{Error, Result};
use crate::lookup;
use crate::visit::{ById, Input, Visit, table_id};
use mini_api_common::policy::{CREATING, WRITING};
use mini_catalog::{self as catalog, Kind, Location, Properties, Table};
use mini_formats::transfer::{Described, HOLD_LASTS, IMPORTED_VERSION, Since};

/// The Lance table of that name, or null if one could be imported under it.
pub(super) fn find(visit: &Visit, ById { id }: ById) -> Result<Json<Option<Described>>> {
    let (catalog, id) = (&visit.services.catalog, table_id(&id)?);
    match lookup::table(catalog, &id) {
        Ok(table) if table.kind == Kind::LanceTable => Ok(Json(Some(describe(table)))),
        _ => match catalog.tables().check_import(&visit.grant, Kind::LanceTable, &[id]) {
            Err(taken @ catalog::Error::TableExists(_)) => {
                Err(Error::invalid(format!("{taken}; import under another name")))
            }
            checked => Ok(checked.map(|_| Json(None))?),
        },
    }
}

#[derive(Deserialize)]
pub(super) struct Noted {
    id: String,
    /// Whether to declare it if it is missing.
    #[serde(default)]
    declare: bool,
    #[serde(default)]
    properties: Properties,
}

pub(super) fn note(visit: &Visit, noted: Noted) -> Result<Json<Described>> {
    let (tables, id) = (visit.services.catalog.tables(), table_id(&noted.id)?);
    if noted.properties.contains_key(IMPORTED_VERSION) {
        rights::require(visit, if noted.declare { CREATING } else { WRITING }, &id)?;
    }
    Ok(Json(describe(tables.note_copy(&visit.grant, &id, noted.declare, &noted.properties)?)))
}

fn describe(Table { location, properties, .. }: Table) -> Described {
    Described { bucket: location.bucket.to_string(), path: location.dir(), properties }
}

/// The Iceberg table of that name, or null if one could be imported under it.
pub(super) fn find_iceberg(visit: &Visit, ById { id }: ById) -> Result<Json<Value>> {
    let (catalog, id) = (&visit.services.catalog, table_id(&id)?);
    Ok(Json(match lookup::table(catalog, &id) {
        Ok(table) if table.kind == Kind::IcebergTable => {
            json!({ "path": table.location.dir(), "metadata": table.metadata_location })
        }
        _ => {
            catalog.tables().check_import(&visit.grant, Kind::IcebergTable, &[id])?;
            Value::Null
        }
    }))
}

#[derive(Deserialize)]
pub(super) struct Copied {
    id: String,
    path: String,
    metadata: String,
    /// The metadata file that the table is expected to be at, if it exists.
    base: Option<String>,
}

pub(super) fn adopt_iceberg(visit: &Visit, copied: Copied) -> Result<Json<Value>> {
    let id = table_id(&copied.id)?;
    rights::require(visit, if copied.base.is_some() { WRITING } else { CREATING }, &id)?;
    let location = Location::parse(&copied.path, id.bucket())?;
    let key = catalog::key_inside(&location, &copied.metadata);
    if !key.map_or(Ok(false), |key| visit.services.store.objects().has(id.bucket(), key))? {
        return Err(Error::invalid("the table's metadata file is not in its location"));
    }
    let table = Table::new(id, Kind::IcebergTable, location);
    let table = Table { metadata_location: Some(copied.metadata), ..table };
    visit.services.catalog.tables().adopt_copy(&visit.grant, table, copied.base.as_deref())?;
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
pub(super) struct Holding {
    bucket: String,
    path: String,
    /// Any text that no other run uses.
    token: String,
    #[serde(default)]
    release: bool,
}

/// Keeps maintenance from the table, for a while. It answers once no job is under way there.
pub(super) async fn hold(visit: Visit, Input(asked): Input<Holding>) -> Result<Json<Since>> {
    let location = Location::parse(&asked.path, &bucket_name(&asked.bucket)?)?;
    let (maintenance, now) = (&visit.services.maintenance, visit.services.store.history().now());
    match asked.release {
        true => maintenance.release(&asked.token),
        false => maintenance.hold(&location, asked.token, HOLD_LASTS).await,
    }
    Ok(Json(Since { dir: location.dir(), restores: now.restores, nanos: now.nanos }))
}
