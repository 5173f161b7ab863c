//! Creating and replacing views.

use std::collections::HashMap;

use axum::response::Response;
use bytes::Bytes;
use iceberg::ViewUpdate;
use iceberg::spec::{
    Schema, ViewFormatVersion, ViewMetadata, ViewMetadataBuilder, ViewVersion, ViewVersionLog,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Identifier, Posted, Target};
use super::error::{Error, Result};
use super::times::{self, Timeline};
use super::{commits, entries, json};
use crate::core::auth::Action;
use crate::core::catalog::Location;
use crate::core::catalog::metadata::Change;
use crate::front::budget::Lease;

/// Unlike a table's, a view's properties pass through the crate, which makes this many more copies.
const PROPERTY_COPIES: usize = 4;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct CreateRequest {
    name: String,
    location: Option<String>,
    schema: Schema,
    view_version: ViewVersion,
    properties: Option<HashMap<String, String>>,
}

pub(super) async fn create(Posted(target, body): Posted) -> Result<Response> {
    let create = move |target: &Target, lease: &mut Lease| {
        let request: CreateRequest = body.parse(lease)?;
        lease.need_up_to(PROPERTY_COPIES * body.len())?;
        let new = target.new_entry(&request.name, request.location.as_deref())?;
        times::check(request.view_version.timestamp_ms())?;
        entries::create(target, new, false, |location| {
            let builder = ViewMetadataBuilder::new(
                location.to_string(),
                request.schema,
                request.view_version,
                ViewFormatVersion::V1,
                request.properties.unwrap_or_default(),
            )?;
            encode(builder, Vec::new())
        })
    };
    target.run_in_budget(create).await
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

pub(super) async fn commit(Posted(target, body): Posted) -> Result<Response> {
    let prepare = move |target: &Target, lease: &mut Lease| {
        let request: CommitRequest = body.parse(lease)?;
        let id = commits::subject(target, request.identifier.as_ref())?;
        let (base, contents) = entries::current(target, Action::Write, &id, lease)??;
        let mut current: Value = json::parse(&contents, &json::describe_file(&base), lease)?;
        lease.need_up_to(PROPERTY_COPIES * (body.len() + contents.len()))?;
        // The crate would refuse a version that is stamped earlier than the log's last entry.
        let log = current.get_mut("version-log").map(|log| std::mem::replace(log, json!([])));
        let log = serde_json::from_value(log.unwrap_or_default())?;
        let builder = update(serde_json::from_value(current)?, &base.location, request)?;
        Ok(Change { base, contents: encode(builder, log)?, expired: Vec::new() })
    };
    commits::commit_one(target, json!({ "config": {} }), prepare).await
}

fn update(
    current: ViewMetadata,
    at: &Location,
    request: CommitRequest,
) -> Result<ViewMetadataBuilder> {
    commits::check_update_count(request.updates.len())?;
    let current_uuid = current.uuid();
    for Requirement::Uuid { uuid } in request.requirements.iter().flatten() {
        if uuid.parse() != Ok(current_uuid) {
            return Err(Error::conflict(format!(
                "the view's UUID is {current_uuid}, not {uuid:?}"
            )));
        }
    }
    let mut builder = current.into_builder();
    for update in request.updates {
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
                times::check(view_version.timestamp_ms())?;
                builder.add_version(view_version)?
            }
            ViewUpdate::SetCurrentViewVersion { view_version_id } => {
                builder.set_current_version_id(view_version_id)?
            }
        };
    }
    Ok(builder)
}

/// `log` is the one from before this commit, which `builder` has not seen.
fn encode(builder: ViewMetadataBuilder, log: Vec<ViewVersionLog>) -> Result<Bytes> {
    let view = builder.build()?.metadata;
    let mut log: Vec<_> = log.iter().map(|it| (it.version_id(), it.timestamp_ms())).collect();
    if let Some(entry) = view.history().last() {
        let stated = Some(entry.timestamp_ms());
        let time = Timeline::after([log.iter_mut().map(|(_, time)| time)], stated).place(stated);
        log.push((entry.version_id(), time));
    }
    // A log with gaps would name the wrong version for some times.
    let expired = log.iter().rposition(|(id, _)| view.version_by_id(*id).is_none());
    let log = log[expired.map_or(0, |last| last + 1)..].iter();
    let log: Vec<_> = log.map(|&(id, time)| ViewVersionLog::new(id, time)).collect();

    let mut value = serde_json::to_value(view)?;
    value["version-log"] = serde_json::to_value(log)?;
    // The crate keeps these in hash maps, and clients show them in the file's order.
    for (list, id) in [("versions", "version-id"), ("schemas", "schema-id")] {
        value[list].as_array_mut().into_iter().for_each(|it| it.sort_by_key(|it| it[id].as_i64()));
    }
    let text = serde_json::to_vec(&value)?;
    commits::check_weight(&text)?;
    Ok(text.into())
}
