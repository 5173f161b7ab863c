//! From a table's metadata to its next, with no I/O. The `iceberg` crate does the work; this adds
//! the checks that it leaves to a catalog.

use std::collections::HashMap;

use bytes::Bytes;
use iceberg::spec::{
    FormatVersion, MAIN_BRANCH, Schema, Snapshot, SnapshotReference, SortOrder, TableMetadata,
    TableMetadataBuilder, UnboundPartitionSpec,
};
use iceberg::{TableRequirement, TableUpdate};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::error::{Error, Result};
use super::{commits, json};
use crate::catalog::metadata::{Change, key_inside};
use crate::catalog::{Location, Table};

const DEFAULT_VERSION: FormatVersion = FormatVersion::V2;

/// The properties that tell writers where to put files.
const PATH_PROPERTIES: [&str; 4] = [
    "write.data.path",
    "write.metadata.path",
    "write.object-storage.path",
    "write.folder-storage.path",
];

/// What a create request says about the table.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Definition {
    schema: Schema,
    partition_spec: Option<UnboundPartitionSpec>,
    write_order: Option<SortOrder>,
    properties: Option<HashMap<String, String>>,
}

/// A new table's metadata. Columns are numbered afresh, as the protocol expects.
pub(super) fn create(definition: Definition, location: &Location) -> Result<Bytes> {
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
        properties,
    )?;
    encode(&builder.build()?.metadata)
}

/// The commit that ends a staged create. The client has written files by now, so its ids must be
/// kept, which the crate's own way of starting a table would not do.
pub(super) fn create_by_updates(base: Table, updates: &[TableUpdate]) -> Result<Change> {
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
    apply(base, &empty, empty.clone().into_builder(None), updates)
}

/// A commit to the table `base`, whose metadata file holds `contents`.
pub(super) fn update(
    base: Table,
    contents: &[u8],
    requirements: &[TableRequirement],
    updates: &[TableUpdate],
) -> Result<Change> {
    let mut current: TableMetadata = json::parse(contents, &json::describe_file(&base))?;
    let mut builder = current.clone().into_builder(base.metadata_location.clone());
    if current.format_version() == FormatVersion::V1 {
        builder = restore_refs(builder, contents)?;
        current = builder.clone().build()?.metadata;
    }
    requirements.iter().try_for_each(|requirement| requirement.check(Some(&current)))?;
    apply(base, &current, builder, updates)
}

fn apply(
    base: Table,
    current: &TableMetadata,
    mut builder: TableMetadataBuilder,
    updates: &[TableUpdate],
) -> Result<Change> {
    for update in updates {
        match update {
            TableUpdate::AssignUuid { uuid } => commits::keep_uuid(current.uuid(), *uuid)?,
            TableUpdate::SetLocation { location } => {
                commits::keep_location(&base.location, location)?;
                continue;
            }
            TableUpdate::SetProperties { updates } => check_paths(updates, &base.location)?,
            TableUpdate::AddSnapshot { snapshot } => check_snapshot(current, snapshot)?,
            _ => {}
        }
        builder = update.clone().apply(builder)?;
    }
    let built = builder.build()?;
    let deletes = built.metadata.properties().get("write.metadata.delete-after-commit.enabled");
    let deletes = deletes.is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let expired = built.expired_metadata_logs.into_iter().map(|entry| entry.metadata_file);
    let expired = expired.filter(|url| deletes && url.ends_with(".metadata.json")).collect();
    Ok(Change { base, contents: encode(&built.metadata)?, expired })
}

/// A commit to another branch uses up a sequence number and row ids without breaking any
/// requirement. That is a lost race, which the client can retry, and not a bad request.
fn check_snapshot(current: &TableMetadata, snapshot: &Snapshot) -> Result<()> {
    commits::check_timestamp(snapshot.timestamp_ms())?;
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

fn encode(metadata: &TableMetadata) -> Result<Bytes> {
    let mut value = serde_json::to_value(metadata)?;
    if metadata.format_version() == FormatVersion::V1 {
        let upgraded =
            metadata.clone().into_builder(None).upgrade_format_version(FormatVersion::V2)?;
        value["refs"] = serde_json::to_value(upgraded.build()?.metadata)?["refs"].take();
    }
    // The crate keeps these in hash maps, and clients show them in the file's order.
    sort(&mut value["snapshots"], &["sequence-number", "timestamp-ms"]);
    sort(&mut value["schemas"], &["schema-id"]);
    sort(&mut value["partition-specs"], &["spec-id"]);
    sort(&mut value["sort-orders"], &["order-id"]);
    // The crate checks more on reading than on building. What it cannot read would end all commits.
    TableMetadata::deserialize(&value)?;
    Ok(serde_json::to_vec(&value)?.into())
}

/// Sorts a list of objects by their numeric `fields`. A missing list becomes an empty one.
pub(super) fn sort(list: &mut Value, fields: &[&str]) {
    match list {
        Value::Array(items) => items.sort_by_cached_key(|item| {
            fields.iter().map(|field| item[field].as_i64()).collect::<Vec<_>>()
        }),
        _ => *list = json!([]),
    }
}
