//! The tables and files that `mini export` asks for.

use axum::Json;
use axum::response::Response;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rights;
use crate::error::{Error, Result};
use crate::visit::{ById, Input, Visit, namespace_id, table_id};
use crate::{download, loans, lookup};
use mini_api_common::policy::READING;
use mini_catalog::{Kind, Table};
use mini_formats::handover::OnDisk;
use mini_store::{self as store, ListQuery};

pub(super) fn tables(visit: &Visit, ById { id }: ById) -> Result<Json<Value>> {
    let catalog = &visit.services.catalog;
    let (all, is_one) = lookup::selection(catalog, Some(&id))?;
    let above = if is_one { table_id(&id)?.namespace } else { namespace_id(&id)? };
    let mut found = Vec::new();
    for Table { id, kind, location, metadata_location, .. } in all {
        let is_iceberg = kind == Kind::IcebergTable && metadata_location.is_some();
        if is_iceberg || kind == Kind::LanceTable && catalog.locations().has_dataset(&location)? {
            rights::require(visit, READING, &id)?;
            let names = &id.parts()[above.parts().len()..];
            found.push(json!({ "id": id.to_string(), "names": names, "is_iceberg": is_iceberg }));
        }
    }
    match found.is_empty() {
        true => Err(Error::invalid(format!(
            "{id} has no Lance table that has been written, and no Iceberg table"
        ))),
        false => Ok(Json(found.into())),
    }
}

/// In one listing, so that they are of one moment.
pub(super) fn files(visit: &Visit, ById { id }: ById) -> Result<Json<Value>> {
    let Table { location, .. } = lookup::table(&visit.services.catalog, &table_id(&id)?)?;
    let (store, bucket, dir) = (&visit.services.store, &location.bucket, location.dir());
    store.scans().reconcile(bucket, &dir)?;
    let all = store
        .objects()
        .list(bucket, ListQuery { prefix: &dir, limit: usize::MAX, ..ListQuery::default() })?;
    let objects = all.entries.iter().filter(|it| !it.key.ends_with('/'));
    let (files, modified_nanos): (Vec<_>, Vec<_>) = objects
        .filter_map(|it| Some((&it.key[dir.len()..], it.info.as_ref()?)))
        .map(|(name, info)| ((name, info.size(), &info.etag), info.modified_nanos()))
        .unzip();
    let folder = loans::folder_at(&store.dirs().disk_path(bucket, &dir)).ok();
    let on_disk = folder.map(|folder| OnDisk { folder, modified_nanos });
    Ok(Json(json!({ "bucket": bucket, "dir": dir, "files": files, "on_disk": on_disk })))
}

#[derive(Deserialize)]
pub(super) struct Listed {
    bucket: String,
    key: String,
    etag: Option<String>,
}

pub(super) async fn file(visit: Visit, Input(listed): Input<Listed>) -> Result<Response> {
    let Listed { bucket, key, etag } = listed;
    match visit.services.store.objects().get(&bucket.parse().map_err(Error::invalid)?, &key).await {
        Ok(object) if etag.is_none_or(|it| it == object.info.etag) => {
            Ok(download::attachment(object, &key))
        }
        Ok(_) | Err(store::Error::NoSuchKey(_)) => Err(Error::new(
            StatusCode::CONFLICT,
            format!(
                "{key:?} has been replaced or removed meanwhile, as by a cleanup; export again"
            ),
        )),
        Err(error) => Err(error.into()),
    }
}
