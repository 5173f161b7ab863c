//! Reading a data file's rows, less those that are deleted.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StructArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Fields, Int64Type, Schema};
use arrow::row::{RowConverter, SortField};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as Physical;
use parquet::file::reader::ChunkReader;
use roaring::RoaringTreemap;

use super::conform::{Shape, id_of};
use crate::iceberg::files::Files;
use crate::iceberg::halt::{Halt, Result};
use crate::iceberg::manifests::{Content, Entry};

const MOST_ROWS_IN_A_BATCH: u64 = 8192;
/// A deletion vector begins with its length and these, and ends in a checksum.
const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
/// What a deleted key takes in memory beside its bytes.
const KEY_OVERHEAD_BYTES: u64 = 48;

/// The rows that one file deletes by their values.
struct Keys {
    /// Their columns' places among the table's.
    columns: Vec<usize>,
    converter: RowConverter,
    deleted: HashSet<Box<[u8]>>,
}

/// Reads each delete file once, for as long as it lives.
pub(crate) struct Scan<'a> {
    files: &'a Files,
    shape: &'a Shape,
    /// By delete file, and then by data file.
    positions: HashMap<String, HashMap<String, RoaringTreemap>>,
    keys: HashMap<String, Rc<Keys>>,
    key_bytes: u64,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(files: &'a Files, shape: &'a Shape) -> Self {
        Self { files, shape, positions: HashMap::new(), keys: HashMap::new(), key_bytes: 0 }
    }

    /// Gives `take` each batch until it returns false.
    pub(crate) fn read(
        &mut self,
        data: &Entry,
        deletes: &[&Entry],
        mut take: impl FnMut(RecordBatch) -> Result<bool>,
    ) -> Result<()> {
        let (gone, mut keys) = (self.deleted_positions(data, deletes)?, Vec::new());
        for file in deletes.iter().filter(|it| it.content == Content::EqualityDeletes) {
            keys.push(self.deleted_keys(file)?);
        }
        let (shape, mut start) = (self.shape, 0);
        let schema = Arc::new(Schema::new(shape.fields.clone()));
        for_each_batch(self.files, data, |source| {
            let rows = start..start + source.num_rows() as u64;
            let mut columns = shape.columns(
                &shape.fields,
                &StructArray::from(source),
                &shape.mapping,
                &data.partition,
            )?;
            if let (true, [.., row_ids, updates]) = (shape.has_lineage, &mut columns[..])
                && let Some(first) = data.file.number("first_row_id")
            {
                *row_ids = filled_in(row_ids, |at| first + (start + at) as i64);
                *updates = filled_in(updates, |_| data.sequence_number);
            }
            start = rows.end;
            let mut stays: Vec<_> = rows.map(|position| !gone.contains(position)).collect();
            for Keys { columns: places, converter, deleted } in keys.iter().map(Rc::as_ref) {
                let values = converter.convert_columns(
                    &places.iter().map(|at| Arc::clone(&columns[*at])).collect::<Vec<_>>(),
                )?;
                stays
                    .iter_mut()
                    .zip(&values)
                    .for_each(|(stays, key)| *stays &= !deleted.contains(key.as_ref()));
            }
            take(filter_record_batch(
                &RecordBatch::try_new(Arc::clone(&schema), columns)?,
                &BooleanArray::from(stays),
            )?)
        })
    }

    fn deleted_positions(&mut self, data: &Entry, deletes: &[&Entry]) -> Result<RoaringTreemap> {
        // A deletion vector has all that earlier files deleted.
        if let Some(vector) = deletes.iter().find(|it| it.has_format("puffin")) {
            return read_vector(self.files, vector).map_err(|it| it.in_file(&vector.path));
        }
        let mut gone = RoaringTreemap::new();
        for file in deletes.iter().filter(|it| it.content == Content::PositionDeletes) {
            if !self.positions.contains_key(&file.path) {
                self.positions.insert(file.path.clone(), read_positions(self.files, file)?);
            }
            self.positions[&file.path].get(&data.path).into_iter().for_each(|it| gone |= it);
        }
        Ok(gone)
    }

    fn deleted_keys(&mut self, file: &Entry) -> Result<Rc<Keys>> {
        if let Some(known) = self.keys.get(&file.path) {
            return Ok(Rc::clone(known));
        }
        let Self { files, shape, key_bytes, .. } = self;
        let place = |id| shape.fields.iter().position(|it| id_of(it).map(i64::from) == Some(id));
        let columns: Option<Vec<_>> = file.equality_ids().into_iter().map(place).collect();
        let columns = columns
            .filter(|it| !it.is_empty())
            .ok_or_else(|| Halt::skipped("it has deletes by a column that is nested or dropped"))?;
        let wanted: Fields = columns.iter().map(|at| Arc::clone(&shape.fields[*at])).collect();
        let converter = RowConverter::new(
            wanted.iter().map(|it| SortField::new(it.data_type().clone())).collect(),
        )?;
        let mut deleted = HashSet::new();
        for_each_batch(files, file, |source| {
            let keys = converter.convert_columns(&shape.columns(
                &wanted,
                &source.into(),
                &shape.mapping,
                &file.partition,
            )?)?;
            *key_bytes += keys.size() as u64 + keys.num_rows() as u64 * KEY_OVERHEAD_BYTES;
            files.require_room(*key_bytes, "applying the deletes")?;
            deleted.extend(keys.iter().map(|key| key.as_ref().into()));
            Ok(true)
        })?;
        let keys = Rc::new(Keys { columns, converter, deleted });
        self.keys.insert(file.path.clone(), Rc::clone(&keys));
        Ok(keys)
    }
}

fn filled_in(column: &ArrayRef, value_at: impl Fn(u64) -> i64) -> ArrayRef {
    let values = (0..)
        .zip(column.as_primitive::<Int64Type>())
        .map(|(at, own)| own.unwrap_or_else(|| value_at(at)));
    Arc::new(Int64Array::from_iter_values(values))
}

fn for_each_batch(
    files: &Files,
    entry: &Entry,
    mut take: impl FnMut(RecordBatch) -> Result<bool>,
) -> Result<()> {
    if !entry.has_format("parquet") || entry.is_encrypted() {
        let kind =
            entry.file.text("file_format").filter(|_| !entry.is_encrypted()).unwrap_or("encrypted");
        return Err(Halt::skipped(format!(
            "{} is {kind}, and this server reads only plain Parquet",
            entry.path
        )));
    }
    let file = files.open(&entry.path)?;
    let read = || {
        // The types that a writer had in memory would only add ways to spell the same column.
        let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(
            file,
            ArrowReaderOptions::new().with_skip_arrow_metadata(true),
        )?;
        let (rows, groups) =
            (builder.metadata().file_metadata().num_rows(), builder.metadata().row_groups());
        if rows != entry.rows {
            return Err(Halt::failed(format!(
                "it has {rows} rows, and its manifest says {}",
                entry.rows
            )));
        }
        if builder.parquet_schema().columns().iter().any(|it| it.physical_type() == Physical::INT96)
        {
            return Err(Halt::skipped("it has INT96 timestamps, which may not convert exactly"));
        }
        let row_bytes =
            groups.iter().map(|it| it.total_byte_size() / it.num_rows().max(1)).max().unwrap_or(0);
        let batch_rows = (files.budget.batch_bytes() / row_bytes.max(1).unsigned_abs())
            .clamp(1, MOST_ROWS_IN_A_BATCH);
        for batch in builder.with_batch_size(batch_rows as usize).build()? {
            if !take(batch?)? {
                break;
            }
        }
        Ok(())
    };
    read().map_err(|it: Halt| it.in_file(&entry.path))
}

fn read_positions(files: &Files, file: &Entry) -> Result<HashMap<String, RoaringTreemap>> {
    let mut all = HashMap::<String, RoaringTreemap>::new();
    for_each_batch(files, file, |batch| {
        let paths = batch.column_by_name("file_path").and_then(|it| it.as_string_opt::<i32>());
        let positions =
            batch.column_by_name("pos").and_then(|it| it.as_primitive_opt::<Int64Type>());
        let (paths, positions) =
            paths.zip(positions).ok_or_else(|| Halt::failed("it lacks file_path or pos"))?;
        for (path, position) in
            paths.iter().zip(positions).filter_map(|(path, at)| path.zip(u64::try_from(at?).ok()))
        {
            match all.get_mut(path) {
                Some(known) => _ = known.insert(position),
                None => _ = all.insert(path.to_owned(), RoaringTreemap::from([position])),
            }
        }
        Ok(true)
    })?;
    Ok(all)
}

fn read_vector(files: &Files, entry: &Entry) -> Result<RoaringTreemap> {
    let [offset, length] = ["content_offset", "content_size_in_bytes"]
        .map(|it| entry.file.number(it).unwrap_or(0).unsigned_abs());
    let blob = files.open(&entry.path)?.get_bytes(offset, length as usize)?;
    let damaged = || Halt::failed("its deletion vector is damaged");
    let (vector, checksum) =
        blob.get(4..).and_then(|it| it.split_last_chunk::<4>()).ok_or_else(damaged)?;
    let is_whole = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32IsoHdlc, vector)
        == u64::from(u32::from_be_bytes(*checksum));
    let positions = RoaringTreemap::deserialize_from(
        vector.strip_prefix(&VECTOR_MAGIC).filter(|_| is_whole).ok_or_else(damaged)?,
    )?;
    (positions.len() == entry.rows.unsigned_abs()).then_some(positions).ok_or_else(damaged)
}
