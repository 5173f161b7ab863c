//! From a table's metadata to its next, with no I/O. The `iceberg` crate works on the part that a
//! commit [concerns](super::stored); this adds the checks that it leaves to a catalog.

use std::collections::HashMap;

use iceberg::spec::{
    FormatVersion, MAIN_BRANCH, Schema, Snapshot, SnapshotReference, SortOrder, TableMetadata,
    TableMetadataBuilder, TableProperties, UnboundPartitionSpec,
};
use iceberg::{TableRequirement, TableUpdate};
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use super::stored::Stored;
use super::{Base, Next, parse, rules, times};
use crate::core::catalog::Location;
use crate::core::catalog::metadata::key_inside;
use crate::formats::iceberg::{Error, Result, json};
use crate::util::budget::Lease;

const DEFAULT_VERSION: FormatVersion = FormatVersion::V2;

/// The properties that tell writers where to put files.
const PATH_PROPERTIES: [&str; 4] = [
    "write.data.path",
    "write.metadata.path",
    "write.object-storage.path",
    "write.folder-storage.path",
];

/// What a create request says about the table.
pub(crate) struct Definition {
    pub(crate) schema: Schema,
    pub(crate) partition_spec: Option<UnboundPartitionSpec>,
    pub(crate) write_order: Option<SortOrder>,
    pub(crate) properties: Option<HashMap<String, String>>,
}

/// A new table's metadata. Columns are numbered afresh, as the protocol expects.
pub(crate) fn create(definition: Definition, base: &Base<'_>, lease: &mut Lease) -> Result<Next> {
    let location = base.location;
    let mut properties = definition.properties.unwrap_or_default();
    let version = match properties.remove("format-version") {
        None => DEFAULT_VERSION,
        Some(text) => serde_json::from_str(&text).map_err(|_| {
            Error::invalid(format!("format-version is {text:?}; this catalog supports 1 to 3"))
        })?,
    };
    check_paths(&properties, location)?;
    let builder = TableMetadataBuilder::new(
        definition.schema,
        definition.partition_spec.unwrap_or_default(),
        definition.write_order.unwrap_or_else(SortOrder::unsorted_order),
        location.to_string(),
        version,
        reserved_in(&properties),
    )?;
    let mut stored = Stored::default();
    stored.set_properties(properties);
    encode(stored, builder, version, base, lease)
}

/// The commit that ends a staged create. The client has written files by now, so its ids must be
/// kept, which the crate's own way of starting a table would not do.
pub(crate) fn create_by_updates(
    base: &Base<'_>,
    requirements: &[TableRequirement],
    updates: Vec<TableUpdate>,
    lease: &mut Lease,
) -> Result<Next> {
    requirements.iter().try_for_each(|requirement| requirement.check(None))?;
    let (mut uuid, mut version, mut schema, mut spec, mut order) = (None, None, None, None, None);
    // In reverse, so that the first of each kind counts.
    for update in updates.iter().rev() {
        match update {
            TableUpdate::AssignUuid { uuid: it } => uuid = Some(*it),
            TableUpdate::UpgradeFormatVersion { format_version } => version = Some(*format_version),
            TableUpdate::AddSchema { schema: it } => schema = Some(it),
            TableUpdate::AddSpec { spec: it } => spec = Some(it.clone()),
            TableUpdate::AddSortOrder { sort_order } => order = Some(sort_order.clone()),
            _ => {}
        }
    }
    let schema =
        schema.ok_or_else(|| Error::invalid("a commit that creates a table needs add-schema"))?;
    let spec = spec.unwrap_or_default().bind(schema.clone())?;
    let order = order.unwrap_or_else(SortOrder::unsorted_order);
    let empty = json!({
        "format-version": version.unwrap_or(DEFAULT_VERSION),
        "table-uuid": uuid.unwrap_or_else(Uuid::new_v4).to_string(),
        "location": base.location.to_string(),
        "last-sequence-number": 0,
        "last-updated-ms": 0,
        "next-row-id": 0,
        "last-column-id": schema.highest_field_id(),
        "current-schema-id": schema.schema_id(),
        "schemas": [schema],
        // Partition fields are numbered from 1000.
        "last-partition-id": spec.highest_field_id().unwrap_or(999),
        "default-spec-id": spec.spec_id(),
        "partition-specs": [spec],
        "default-sort-order-id": order.order_id,
        "sort-orders": [order],
    });
    let empty: TableMetadata = serde_json::from_value(empty)?;
    apply(base, Stored::default(), empty, updates, lease)
}

/// A commit to the table whose metadata file holds `contents`.
pub(crate) fn update(
    base: &Base<'_>,
    contents: &[u8],
    requirements: &[TableRequirement],
    updates: Vec<TableUpdate>,
    lease: &mut Lease,
) -> Result<Next> {
    let what = base.describe_file();
    let mut stored = Stored::parse(contents, &what, lease)?;
    stored.bring_out_for(&updates, &what, lease)?;
    let current = parse_core(&stored, &what, lease)?;
    requirements.iter().try_for_each(|requirement| requirement.check(Some(&current)))?;
    // For the copy in the new file.
    lease.need(contents.len())?;
    apply(base, stored, current, updates, lease)
}

/// The location that a file to be registered names, if clients and commits can read the file.
pub(crate) fn checked_location(contents: &[u8], what: &str, lease: &mut Lease) -> Result<String> {
    let stored = Stored::parse(contents, what, lease)?;
    let location = lease.briefly(|it| parse_core(&stored, what, it))?.location().to_owned();
    stored.check_the_rest(what, lease).map(|()| location)
}

fn parse_core(stored: &Stored<'_>, what: &str, lease: &mut Lease) -> Result<TableMetadata> {
    let core = stored.core(lease)?;
    let metadata: TableMetadata = parse(&core, what, lease)?;
    match metadata.format_version() {
        FormatVersion::V1 => {
            Ok(restore_refs(metadata.into_builder(None), &core)?.build()?.metadata)
        }
        _ => Ok(metadata),
    }
}

fn apply(
    base: &Base<'_>,
    mut stored: Stored<'_>,
    current: TableMetadata,
    updates: Vec<TableUpdate>,
    lease: &mut Lease,
) -> Result<Next> {
    // Some clients send one of these for each expired snapshot, and the crate keeps no note of most.
    let counts = |update: &&TableUpdate| !matches!(update, TableUpdate::RemoveSnapshots { .. });
    rules::check_update_count(updates.iter().filter(counts).count())?;
    let (mut builder, mut version) = (current.clone().into_builder(None), current.format_version());
    for mut update in updates {
        match &mut update {
            TableUpdate::AssignUuid { uuid } => rules::keep_uuid(current.uuid(), *uuid)?,
            TableUpdate::SetLocation { location } => {
                rules::keep_location(base.location, location)?;
                continue;
            }
            TableUpdate::SetProperties { updates } => {
                check_paths(updates, base.location)?;
                let reserved = reserved_in(updates);
                stored.set_properties(std::mem::replace(updates, reserved));
            }
            TableUpdate::UpgradeFormatVersion { format_version } => version = *format_version,
            TableUpdate::RemoveProperties { removals } => stored.remove_properties(removals),
            TableUpdate::AddSnapshot { snapshot } => {
                check_snapshot(&current, snapshot)?;
                stored.note_time_of(snapshot);
                update = stamped_last(&update)?;
            }
            _ => {}
        }
        builder = update.apply(builder)?;
    }
    drop(current);
    encode(stored, builder, version, base, lease)
}

/// The properties that the crate must see, to refuse them.
fn reserved_in(properties: &HashMap<String, String>) -> HashMap<String, String> {
    let names = TableProperties::RESERVED_PROPERTIES.into_iter();
    names
        .filter(|name| properties.contains_key(*name))
        .map(|it| (it.into(), String::new()))
        .collect()
}

/// The crate holds a snapshot's time against its own clock and against other snapshots'. The latest
/// time of all passes, and the new file gets the true one back.
fn stamped_last(add_snapshot: &TableUpdate) -> Result<TableUpdate> {
    let mut update = serde_json::to_value(add_snapshot)?;
    update["snapshot"]["timestamp-ms"] = times::LATEST.into();
    Ok(serde_json::from_value(update)?)
}

/// A commit to another branch uses up a sequence number and row ids without breaking any
/// requirement. That is a lost race, which the client can retry, and not a bad request.
fn check_snapshot(current: &TableMetadata, snapshot: &Snapshot) -> Result<()> {
    times::check(snapshot.timestamp_ms())?;
    let (number, last) = (snapshot.sequence_number(), current.last_sequence_number());
    if last > 0 && number <= last {
        return Err(Error::conflict(format!(
            "the snapshot has sequence number {number}, and the table has reached {last}"
        )));
    }
    if snapshot.first_row_id().is_some_and(|first| first < current.next_row_id()) {
        return Err(Error::conflict("another commit has taken the snapshot's row ids"));
    }
    Ok(())
}

/// Vended keys would not reach files elsewhere, and another table's purge might delete them.
fn check_paths(properties: &HashMap<String, String>, location: &Location) -> Result<()> {
    for (name, url) in PATH_PROPERTIES.iter().filter_map(|name| properties.get_key_value(*name)) {
        if key_inside(location, &format!("{url}/")).is_none() {
            return Err(Error::invalid(format!(
                "{name} is {url:?}, but a table's files must be inside its location, {location}; \
                 leave the property out, or name a directory there"
            )));
        }
    }
    Ok(())
}

/// The crate neither reads nor writes the tags and branches of a version 1 table.
fn restore_refs(builder: TableMetadataBuilder, contents: &[u8]) -> Result<TableMetadataBuilder> {
    #[derive(Deserialize)]
    struct Refs {
        refs: Option<HashMap<String, SnapshotReference>>,
    }
    let refs = serde_json::from_slice::<Refs>(contents)?.refs.unwrap_or_default();
    let mut others = refs.into_iter().filter(|(name, _)| name != MAIN_BRANCH);
    Ok(others.try_fold(builder, |builder, (name, reference)| builder.set_ref(&name, reference))?)
}

fn encode(
    stored: Stored<'_>,
    builder: TableMetadataBuilder,
    version: FormatVersion,
    base: &Base<'_>,
    lease: &mut Lease,
) -> Result<Next> {
    const WHAT: &str = "the new metadata";
    let text_of = |builder: TableMetadataBuilder| -> Result<_> {
        let metadata = builder.build()?.metadata;
        Ok(serde_json::to_vec(&metadata)?)
    };
    let with_refs = (version == FormatVersion::V1)
        .then(|| text_of(builder.clone().upgrade_format_version(FormatVersion::V2)?))
        .transpose()?;
    let core = text_of(builder)?;
    let weight = rules::check_weight(&core)?;
    let mut members = json::members(&core, WHAT, lease)?;
    if let Some(with_refs) = &with_refs {
        members.extend(json::members(with_refs, WHAT, lease)?.remove_entry("refs"));
        // Such a file has the current schema twice.
        lease.briefly(|it| it.need_up_to(weight / 2))?;
    }
    // The crate checks more on reading than on building. What it cannot read would end all commits.
    serde_json::from_slice::<TableMetadata>(&core)?;
    stored.into_next(members, version, base, lease)
}
