//! Creating and replacing views.

use std::collections::HashMap;

use axum::response::Response;
use bytes::Bytes;
use iceberg::ViewUpdate;
use iceberg::spec::{Schema, ViewFormatVersion, ViewMetadata, ViewMetadataBuilder, ViewVersion};
use serde::Deserialize;
use serde_json::json;

use super::call::{Call, Identifier, Target};
use super::error::{Error, Result};
use super::table_metadata::sort;
use super::{commits, entries, json};
use crate::auth::Action;
use crate::catalog::Location;
use crate::catalog::metadata::Change;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct CreateRequest {
    name: String,
    location: Option<String>,
    schema: Schema,
    view_version: ViewVersion,
    properties: Option<HashMap<String, String>>,
}

pub(super) async fn create(Call(target, request): Call<CreateRequest>) -> Result<Response> {
    let create = move |target: &Target| {
        let new = target.new_entry(&request.name, request.location.as_deref())?;
        commits::check_timestamp(request.view_version.timestamp_ms())?;
        entries::create(target, new, false, |location| {
            encode(ViewMetadataBuilder::new(
                location.to_string(),
                request.schema,
                request.view_version,
                ViewFormatVersion::V1,
                request.properties.unwrap_or_default(),
            )?)
        })
    };
    target.run(create).await
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Requirement {
    #[serde(rename = "assert-view-uuid")]
    Uuid { uuid: String },
}

#[derive(Deserialize)]
pub(super) struct CommitRequest {
    identifier: Option<Identifier>,
    requirements: Option<Vec<Requirement>>,
    updates: Vec<ViewUpdate>,
}

pub(super) async fn commit(Call(target, request): Call<CommitRequest>) -> Result<Response> {
    let commit = move |target: &Target| {
        let id = commits::subject(target, request.identifier.as_ref())?;
        let committed = commits::commit(target, || {
            let (base, contents) = target.catalog().current_metadata(
                &target.grant,
                Action::Write,
                target.kind,
                &id,
            )?;
            let current = json::parse(&contents, &json::describe_file(&base))?;
            let contents = update(current, &base.location, &request)?;
            Ok(vec![Change { base, contents, expired: Vec::new() }])
        })?;
        let (view, contents) = &committed[0];
        Ok(json::with_metadata(view, contents, json!({ "config": {} })))
    };
    target.run(commit).await
}

fn update(current: ViewMetadata, at: &Location, request: &CommitRequest) -> Result<Bytes> {
    let current_uuid = current.uuid();
    for Requirement::Uuid { uuid } in request.requirements.iter().flatten() {
        if uuid.parse() != Ok(current_uuid) {
            return Err(Error::conflict(format!(
                "the view's UUID is {current_uuid}, not {uuid:?}"
            )));
        }
    }
    let mut builder = current.into_builder();
    for update in request.updates.iter().cloned() {
        builder = match update {
            ViewUpdate::AssignUuid { uuid } => {
                commits::keep_uuid(current_uuid, uuid).map(|()| builder)?
            }
            ViewUpdate::SetLocation { location } => {
                commits::keep_location(at, &location).map(|()| builder)?
            }
            ViewUpdate::UpgradeFormatVersion { format_version } => {
                builder.upgrade_format_version(format_version)?
            }
            ViewUpdate::AddSchema { schema, .. } => builder.add_schema(schema),
            ViewUpdate::SetProperties { updates } => builder.set_properties(updates)?,
            ViewUpdate::RemoveProperties { removals } => builder.remove_properties(&removals),
            ViewUpdate::AddViewVersion { view_version } => {
                commits::check_timestamp(view_version.timestamp_ms())?;
                builder.add_version(view_version)?
            }
            ViewUpdate::SetCurrentViewVersion { view_version_id } => {
                builder.set_current_version_id(view_version_id)?
            }
        };
    }
    encode(builder)
}

fn encode(builder: ViewMetadataBuilder) -> Result<Bytes> {
    let mut value = serde_json::to_value(builder.build()?.metadata)?;
    sort(&mut value["versions"], &["version-id"]);
    sort(&mut value["schemas"], &["schema-id"]);
    Ok(serde_json::to_vec(&value)?.into())
}
