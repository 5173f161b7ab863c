//! From a view's metadata to its next.

use std::collections::HashMap;

use iceberg::ViewUpdate;
use iceberg::spec::{
    Schema, ViewFormatVersion, ViewMetadata, ViewMetadataBuilder, ViewVersion, ViewVersionLog,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::times::{self, Timeline};
use super::{Base, Next, parse, rules};
use crate::core::catalog::Location;
use crate::formats::iceberg::{Error, Result};
use crate::util::budget::Lease;

/// Unlike a table's, a view's properties pass through the crate, which makes this many more copies
/// of a request and of a file.
pub(crate) const PROPERTY_COPIES: usize = 4;

#[derive(Deserialize)]
#[serde(tag = "type")]
pub(crate) enum Requirement {
    #[serde(rename = "assert-view-uuid")]
    Uuid { uuid: String },
}

pub(crate) fn create(
    schema: Schema,
    version: ViewVersion,
    properties: HashMap<String, String>,
    base: &Base<'_>,
) -> Result<Next> {
    times::check(version.timestamp_ms())?;
    let (location, format) = (base.location.to_string(), ViewFormatVersion::V1);
    let builder = ViewMetadataBuilder::new(location, schema, version, format, properties)?;
    encode(builder, Vec::new(), base)
}

/// A commit to the view whose metadata file holds `contents`, by a request of `request_bytes`.
pub(crate) fn update(
    base: &Base<'_>,
    contents: &[u8],
    requirements: &[Requirement],
    updates: Vec<ViewUpdate>,
    request_bytes: usize,
    lease: &mut Lease,
) -> Result<Next> {
    let mut current: Value = parse(contents, &base.describe_file(), lease)?;
    lease.need_up_to(PROPERTY_COPIES * (request_bytes + contents.len()))?;
    // The crate would refuse a version that is stamped earlier than the log's last entry.
    let log = current.get_mut("version-log").map(|log| std::mem::replace(log, json!([])));
    let log = serde_json::from_value(log.unwrap_or_default())?;
    let builder = apply(serde_json::from_value(current)?, base.location, requirements, updates)?;
    encode(builder, log, base)
}

fn apply(
    current: ViewMetadata,
    at: &Location,
    requirements: &[Requirement],
    updates: Vec<ViewUpdate>,
) -> Result<ViewMetadataBuilder> {
    rules::check_update_count(updates.len())?;
    let current_uuid = current.uuid();
    for Requirement::Uuid { uuid } in requirements {
        if uuid.parse() != Ok(current_uuid) {
            return Err(Error::conflict(format!(
                "the view's UUID is {current_uuid}, not {uuid:?}"
            )));
        }
    }
    let mut builder = current.into_builder();
    for update in updates {
        builder = match update {
            ViewUpdate::AssignUuid { uuid } => {
                rules::keep_uuid(current_uuid, uuid).map(|()| builder)?
            }
            ViewUpdate::SetLocation { location } => {
                rules::keep_location(at, &location).map(|()| builder)?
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
fn encode(builder: ViewMetadataBuilder, log: Vec<ViewVersionLog>, base: &Base<'_>) -> Result<Next> {
    let view = builder.build()?.metadata;
    let mut log: Vec<_> = log.iter().map(|it| (it.version_id(), it.timestamp_ms())).collect();
    if let Some(entry) = view.history().last() {
        let stated = Some(entry.timestamp_ms());
        let times = [log.iter_mut().map(|(_, time)| time)];
        let time = Timeline::after(times, stated, base.now_millis).place(stated);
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
    rules::check_weight(&text)?;
    Ok(Next { contents: text.into(), expired: Vec::new() })
}
