//! Makes a table of rows, as a client does: a staged create, the files, and then one commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;

use super::files::Files;
use super::halt::{Halt, Result};
use super::manifests::{self, Entry, Partition};
use super::replace::{new_snapshot_id, summary};
use super::rows::{DataWriter, Encoded, Encoder, Shape, TARGET_BYTES};
use crate::data::{self, extent::bytes_in};
use crate::handle::Tables;
use crate::import::Batches;
use crate::parallel::{Lead, Stream, Task, in_order};
use crate::threads;
use mini_auth::Grant;
use mini_catalog::metadata::Change;
use mini_catalog::{
    self as catalog, Catalog, Format, IfExists, Kind, Location, NamespaceId, NewTable, Properties,
    Table, TableId,
};
use mini_formats::iceberg::commit::table::{self, Definition};
use mini_formats::iceberg::commit::{Base, Outline, Update};
use mini_formats::iceberg::model::{MAIN, Reference, Snapshot};
use mini_util::budget::Lease;
use mini_util::clock;

const METADATA_BYTES: usize = 4 << 20;
/// Of a row group, before it is encoded.
const LEAST_GROUP_BYTES: u64 = 4 << 20;
const MOST_GROUP_BYTES: u64 = 32 << 20;

/// Returns the table and its rows. Blocks.
pub(crate) fn create(
    tables: &Tables,
    id: &TableId,
    batches: Batches,
    threads: usize,
) -> data::Result<(Table, u64)> {
    let (tables, mut made) = (&tables.as_of(tables.store.history().now()), Vec::new());
    let created = add_namespaces(&tables.catalog, &id.namespace, &mut made)
        .and_then(|()| fill(tables, id.clone(), batches, threads));
    for namespace in made.iter().rev().filter(|_| created.is_err()) {
        // One that has got a table meanwhile stays.
        let _ = tables.catalog.namespaces().remove(
            &Grant::unrestricted(),
            Format::Iceberg,
            namespace,
            false,
        );
    }
    created.map_err(|halt| data::Error::invalid(halt.detail))
}

fn add_namespaces(catalog: &Catalog, id: &NamespaceId, made: &mut Vec<NamespaceId>) -> Result<()> {
    let Some(parent) = id.parent() else { return Ok(()) };
    add_namespaces(catalog, &parent, made)?;
    match catalog.namespaces().create(
        &Grant::unrestricted(),
        Format::Iceberg,
        id,
        IfExists::Fail,
        Properties::new(),
    ) {
        Ok(_) => made.push(id.clone()),
        Err(catalog::Error::NamespaceExists(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

fn fill(tables: &Tables, id: TableId, batches: Batches, threads: usize) -> Result<(Table, u64)> {
    let (base, contents) = stage(&tables.catalog, id, &batches.schema)?;
    let outline =
        Outline::of(&contents, "the new metadata", &mut Lease::block_for(METADATA_BYTES)?)?;
    let (files, snapshot_id) =
        (Files::confined(tables, &base.location, Vec::new()), new_snapshot_id());
    let partition = Partition::whole_table(0);
    let entries = write_rows(&files, &outline, (snapshot_id, &partition), batches, threads)?;
    let mut updates = Vec::new();
    if !entries.is_empty() {
        let mut snapshot = Snapshot {
            snapshot_id,
            sequence_number: Some(1),
            timestamp_ms: clock::now_millis(),
            summary: summary("append", &entries, &[], &[]),
            schema_id: Some(outline.schema.0),
            ..Snapshot::default()
        };
        let manifest = manifests::write(&files, &outline, snapshot_id, &entries)?;
        manifests::write_list(&files, outline.version, &mut snapshot, &[&manifest])?;
        updates = vec![Update::AddSnapshot(snapshot.into()), main_at(snapshot_id, None)];
    }
    let next = table::update(
        &Base::of(&base),
        &contents,
        &[],
        updates,
        &mut Lease::block_for(METADATA_BYTES)?,
    )?;
    let change = Change { brings_files: !entries.is_empty(), ..Change::new(base, next.contents) };
    let committed = tables.catalog.iceberg().commit(&Grant::unrestricted(), &[change]);
    // One that the database reports as failed may yet be found in its log after a crash.
    if matches!(committed, Ok(Some(_)) | Err(catalog::Error::Database(_))) {
        files.keep_written();
    }
    let table = committed?.and_then(|mut it| it.pop()).ok_or_else(Halt::lost_race)?;
    Ok((table, entries.iter().map(|it| it.rows.unsigned_abs()).sum()))
}

/// Moves the main branch, which keeps the settings that it has `now`.
pub(super) fn main_at(snapshot_id: i64, now: Option<&Reference>) -> Update {
    let mut main = now.cloned().unwrap_or_default();
    main.snapshot_id = snapshot_id;
    Update::SetRef(MAIN.to_owned(), main.into())
}

fn stage(catalog: &Catalog, id: TableId, given: &Schema) -> Result<(Table, Bytes)> {
    let fields: Vec<_> = given.fields().iter().map(storable).collect();
    let schema = iceberg::arrow::arrow_schema_to_schema_auto_assign_ids(&Schema::new(fields))
        .map_err(|cause| {
            Halt::failed(format!(
                "Iceberg cannot hold a column ({cause}); convert it, or import into a Lance bucket"
            ))
        })?;
    let definition = Definition {
        schema: serde_json::from_str(&serde_json::to_string(&schema)?)?,
        spec: Default::default(),
        order: Default::default(),
        properties: BTreeMap::new(),
    };
    let mut lease = Lease::block_for(METADATA_BYTES)?;
    let build = |location: &Location| {
        let base = Base { location, url: None, now_millis: clock::now_millis() };
        let built = table::create(definition, &base, &mut lease);
        built.map(|it| it.contents).map_err(|error| catalog::Error::Invalid(error.to_string()))
    };
    let new =
        NewTable { id, kind: Kind::IcebergTable, location: None, properties: Properties::new() };
    Ok(catalog.iceberg().create_with_metadata(&Grant::unrestricted(), new, true, build)?)
}

/// The nearest that format version 2 has.
fn storable(field: &FieldRef) -> FieldRef {
    use DataType::*;
    let kind = match field.data_type() {
        List(item) | LargeList(item) | FixedSizeList(item, _) => List(storable(item)),
        Struct(fields) => Struct(fields.iter().map(storable).collect()),
        Map(entries, is_sorted) => Map(storable(entries), *is_sorted),
        Dictionary(_, values) => {
            storable(&Arc::new(Field::new("", *values.clone(), true))).data_type().clone()
        }
        Timestamp(_, zone) => {
            Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "+00:00".into()))
        }
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Null | Utf8View | LargeUtf8 => Utf8,
        BinaryView => Binary,
        Int8 | Int16 | UInt8 | UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Float16 => Float32,
        Date64 => Date32,
        other => other.clone(),
    };
    Arc::new(Field::new(field.name(), kind, field.is_nullable()))
}

/// Row groups are encoded side by side, and written in order.
pub(super) fn write_rows(
    files: &Files,
    outline: &Outline,
    (snapshot_id, partition): (i64, &Partition),
    batches: Batches,
    threads: usize,
) -> Result<Vec<Entry>> {
    let shape = Shape::of(outline, false)?;
    let (mut entries, mut writer) = (Vec::new(), DataWriter::new(files, &shape, outline)?);
    let (encoder, schema) =
        (Arc::new(writer.encoder()), Arc::new(Schema::new(shape.fields.clone())));
    let task = move |group: data::Result<Vec<RecordBatch>>| -> data::Result<Task<_>> {
        let (group, encoder, schema) = (group?, Arc::clone(&encoder), Arc::clone(&schema));
        Ok(Box::new(move |give| {
            give(encoded(group, &schema, &encoder));
            Ok(())
        }))
    };
    let lead = Lead { threads, tasks: threads, results: 1 };
    for group in in_order(Box::new(grouped(batches.rows).map(task)), lead).map_err(Halt::failed)? {
        if threads::is_abandoned() {
            return Err(Halt::failed("the import was given up"));
        }
        writer.append(group.map_err(Halt::failed)??)?;
        if writer.bytes() >= TARGET_BYTES as usize {
            let full = std::mem::replace(&mut writer, DataWriter::new(files, &shape, outline)?);
            entries.extend(full.finish(partition, snapshot_id, 1)?);
        }
    }
    entries.extend(writer.finish(partition, snapshot_id, 1)?);
    Ok(entries)
}

/// The batches of each row group. The first groups are small, so that few rows keep all threads busy.
fn grouped(mut rows: Stream<RecordBatch>) -> impl Iterator<Item = data::Result<Vec<RecordBatch>>> {
    let mut total = 0;
    std::iter::from_fn(move || {
        let (end, mut group) =
            (total + (total / 4).clamp(LEAST_GROUP_BYTES, MOST_GROUP_BYTES), Vec::new());
        while total < end {
            match rows.next() {
                Some(Ok(batch)) => {
                    total += batch.columns().iter().map(|it| bytes_in(it)).sum::<u64>();
                    group.push(batch);
                }
                Some(Err(error)) => return Some(Err(error)),
                None => break,
            }
        }
        (!group.is_empty()).then_some(Ok(group))
    })
}

fn encoded(batches: Vec<RecordBatch>, schema: &SchemaRef, encoder: &Encoder) -> Result<Encoded> {
    let mut group = encoder.begin()?;
    for batch in batches {
        let columns = batch.columns().iter().zip(schema.fields());
        let columns = columns.map(|(column, field)| converted(column, field));
        group.write(&RecordBatch::try_new(Arc::clone(schema), columns.collect::<Result<_>>()?)?)?;
    }
    group.close()
}

fn converted(column: &ArrayRef, to: &Field) -> Result<ArrayRef> {
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let unfit = |cause: &dyn std::fmt::Display| {
        Halt::failed(format!(
            "column {:?} does not fit Iceberg's types ({cause}); convert it first",
            to.name()
        ))
    };
    let cast = cast_with_options(column, to.data_type(), &exact).map_err(|it| unfit(&it))?;
    // The cast of a vector to a list keeps the name of its items, and only the next one sets that.
    let cast = cast_with_options(&cast, to.data_type(), &exact)?;
    // A cast drops nanoseconds without a word.
    let may_round = has_nanoseconds(column.data_type());
    if may_round && *cast_with_options(&cast, column.data_type(), &exact)? != **column {
        return Err(unfit(&"it has times finer than a microsecond"));
    }
    Ok(cast)
}

fn has_nanoseconds(kind: &DataType) -> bool {
    use DataType::*;
    match kind {
        Timestamp(unit, _) | Time64(unit) => *unit == TimeUnit::Nanosecond,
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            has_nanoseconds(item.data_type())
        }
        Struct(fields) => fields.iter().any(|it| has_nanoseconds(it.data_type())),
        Dictionary(_, values) => has_nanoseconds(values),
        _ => false,
    }
}
