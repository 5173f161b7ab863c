//! The operations that change rows.

use std::sync::Arc;

use axum::Json;
use http::HeaderMap;
use lance::dataset::WriteMode;
use serde_json::{Value, json};

use super::fields::Fields;
use super::request::{ArrowCall, DataCall, branch_head};
use super::{Dialect, maps, multipart};
use crate::call::{Target, choose};
use crate::error::{Code, Error, Result};
use crate::namespaces::create_scope;
use crate::vending;
use mini_api_common::call::Protocol;
use mini_catalog::{self as catalog, Kind, NewTable, Properties, Table};
use mini_engine::data::write::{self, Merge, When};
use mini_engine::data::{Class, DataTable, IfWritten};
use mini_http::header;
use mini_util::clock;

/// If the rows fail to arrive, the name stays declared: a second creator may be writing there.
pub(super) async fn create(ArrowCall(call, upload): ArrowCall) -> Result<Json<Value>> {
    let DataCall { target, mut fields, .. } = call;
    let modes = [
        ("Create", IfWritten::Fail),
        ("ExistOk", IfWritten::Keep),
        ("Overwrite", IfWritten::Overwrite),
    ];
    let if_written = choose("mode", fields.take::<String>("mode")?.as_deref(), &modes)?;
    let properties: Properties = fields.take("properties")?.unwrap_or_default();
    fields.allow_unset("storage_options")?;
    fields.finish()?;

    let (services, seen_at) = (Arc::clone(&target.services), clock::now_nanos());
    let operation = services.engine.begin();
    let rows = services.engine.run(Arc::clone(&operation), maps::restored(upload.rows())).await?;
    let declare = move |target: &Target| {
        let table = declared(target, properties, if_written)?;
        Ok((vending::storage_options(target, (&table.location, &[]), None, seen_at), table))
    };
    let (storage_options, table) = target.run(declare).await?;
    let created = DataTable::within(&services.engine, &table.location, operation);
    let version = created.create(if_written, rows).await.map_err(|error| match error.class {
        // LanceDB looks for these words.
        Class::TableExists => Error::new(
            Code::TableAlreadyExists,
            format!("table {} already exists; use the mode overwrite or exist_ok", table.id),
        ),
        _ => error.into(),
    })?;
    Ok(Json(json!({
        "location": table.location.to_string(),
        "version": version,
        "storage_options": storage_options,
        "properties": table.properties,
    })))
}

/// The table of that name, which is declared now if there is none.
fn declared(target: &Target, properties: Properties, if_written: IfWritten) -> Result<Table> {
    let id = target.new_table_id()?;
    create_scope(target, &id.namespace)?;
    let new =
        NewTable { id, kind: Kind::LanceTable, location: None, properties: properties.clone() };
    let table = match target.catalog().tables().declare(&target.grant, new) {
        Err(catalog::Error::TableExists(_)) => target.table().wait()?,
        declared => return Ok(declared?),
    };
    let is_written = target.catalog().locations().has_dataset(&table.location)?;
    if is_written && if_written == IfWritten::Overwrite {
        target.catalog().policies().require_replaceable(&target.grant, &table)?;
    }
    let will_write = if_written == IfWritten::Overwrite || !is_written;
    if will_write && !properties.is_empty() && properties != table.properties {
        return Err(Error::new(
            Code::Unsupported,
            format!("table {} has other properties; drop it first to change them", table.id),
        ));
    }
    Ok(table)
}

pub(super) async fn insert(ArrowCall(mut call, upload): ArrowCall) -> Result<Json<Value>> {
    let modes = [("Append", WriteMode::Append), ("Overwrite", WriteMode::Overwrite)];
    let mode = choose("mode", call.fields.take::<String>("mode")?.as_deref(), &modes)?;
    if let Some(id) = call.fields.take("upload_id")? {
        return multipart::add_part(call, id, mode, upload).await;
    }
    let revision = branch_head(&mut call.fields)?;
    let (services, table) = call.writable_table().await?;
    let table = DataTable::new(&services.engine, &table.location);
    let written = table.insert(revision, mode, maps::restored(upload.rows())).await?;
    Ok(Json(json!({ "version": written.version, "num_inserted_rows": written.rows })))
}

pub(super) async fn merge(
    headers: HeaderMap,
    ArrowCall(mut call, upload): ArrowCall,
) -> Result<Json<Value>> {
    let fields = &mut call.fields;
    // LanceDB sends it as a header.
    let in_header = header(&headers, "x-request-timeout-ms").map(|it| format!("{it}ms"));
    let timeout = fields.take("timeout")?.or(in_header).map(|it| humantime::parse_duration(&it));
    let merge = Merge {
        on: fields.take_all("on")?,
        update_matched: when(fields, "when_matched_update_all")?,
        insert_unmatched: fields.flag("when_not_matched_insert_all")?,
        delete_missing: when(fields, "when_not_matched_by_source_delete")?,
        bypasses_real_time: fields.bypasses_real_time()?,
        use_index: fields.take("use_index")?.unwrap_or(true),
        timeout: timeout
            .transpose()
            .map_err(|_| Error::invalid("timeout must be a duration, such as 30s or 5m"))?,
    };
    let rows = maps::restored(upload.rows());
    let (version, stats) =
        call.change(|dataset| async { merge.run(dataset, rows.await?).await }).await?;
    Ok(Json(json!({
        "version": version,
        "num_inserted_rows": stats.num_inserted_rows,
        "num_updated_rows": stats.num_updated_rows,
        "num_deleted_rows": stats.num_deleted_rows,
        "num_attempts": stats.num_attempts,
        "num_rows": stats.num_inserted_rows + stats.num_updated_rows,
    })))
}

fn when(fields: &mut Fields, arm: &str) -> Result<When> {
    let condition = format!("{arm}_filt");
    match (fields.take(arm)?, fields.take(&condition)?) {
        (Some(false), Some(_)) => {
            Err(Error::invalid(format!("{condition} has no effect while {arm} is false")))
        }
        (_, Some(filter)) => Ok(When::If(filter)),
        (Some(true), None) => Ok(When::Always),
        (_, None) => Ok(When::Never),
    }
}

pub(super) async fn update(mut call: DataCall) -> Result<Json<Value>> {
    let (filter, values) = (call.fields.take("predicate")?, call.fields.require_some("updates")?);
    call.fields.allow_unset("properties")?;
    let count_name = match call.dialect {
        Dialect::Spec => "updated_rows",
        Dialect::LanceDb => "rows_updated",
    };
    let written = call.change(|dataset| write::update(dataset, filter, values)).await?;
    Ok(Json(json!({ "version": written.version, count_name: written.rows })))
}

pub(super) async fn delete(mut call: DataCall) -> Result<Json<Value>> {
    let filter = call.fields.require("predicate")?;
    let written = call.change(|dataset| write::delete(dataset, filter)).await?;
    Ok(Json(json!({ "version": written.version, "num_deleted_rows": written.rows })))
}
