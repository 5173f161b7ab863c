//! The rows that a merge brings, set against the table's by their keys.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::{filter_record_batch, interleave, nullif};
use arrow::datatypes::{FieldRef, Schema};
use arrow::row::{RowConverter, Rows, SortField};

use super::conform::{Shape, id_of};
use crate::iceberg::halt::{Halt, Result};

/// The keys of rows that have some of the table's columns. None is null, or comes twice.
pub(crate) struct Keyed<'a> {
    names: &'a [String],
    batches: &'a [RecordBatch],
    converter: RowConverter,
    keys: Vec<Rows>,
}

impl<'a> Keyed<'a> {
    /// What a row takes beside its values and a copy of its key.
    pub(crate) const ROW_BYTES: u64 = 96;

    pub(crate) fn new(
        shape: &Shape,
        names: &'a [String],
        batches: &'a [RecordBatch],
    ) -> Result<Self> {
        let kinds = names.iter().filter_map(|it| shape.fields.find(it));
        let converter =
            RowConverter::new(kinds.map(|it| SortField::new(it.1.data_type().clone())).collect())?;
        let mut keyed = Self { names, batches, converter, keys: Vec::new() };
        keyed.keys = batches.iter().map(|it| keyed.keys_of(it)).collect::<Result<_>>()?;
        Ok(keyed)
    }

    fn keys_of(&self, batch: &RecordBatch) -> Result<Rows> {
        let columns = self.names.iter().filter_map(|it| batch.column_by_name(it).cloned());
        Ok(self.converter.convert_columns(&Vec::from_iter(columns))?)
    }
}

/// One pass over the table.
pub(crate) struct Upsert<'a> {
    given: &'a Keyed<'a>,
    shape: &'a Shape,
    /// Each key's batch and row.
    places: HashMap<&'a [u8], (usize, usize)>,
    is_new: Vec<Vec<bool>>,
    /// Of the table's rows.
    pub(crate) updated: u64,
}

impl<'a> Upsert<'a> {
    pub(crate) fn new(given: &'a Keyed<'a>, shape: &'a Shape) -> Self {
        let mut places = HashMap::with_capacity(given.keys.iter().map(Rows::num_rows).sum());
        for (batch, keys) in given.keys.iter().enumerate() {
            places.extend(keys.iter().enumerate().map(|(row, key)| (key.data(), (batch, row))));
        }
        let is_new = given.batches.iter().map(|it| vec![true; it.num_rows()]).collect();
        Self { given, shape, places, is_new, updated: 0 }
    }

    fn matches(&self, old: &RecordBatch) -> Result<Vec<Option<(usize, usize)>>> {
        Ok(self.given.keys_of(old)?.iter().map(|it| self.places.get(it.data()).copied()).collect())
    }

    pub(crate) fn touches(&self, old: &RecordBatch) -> Result<bool> {
        Ok(self.matches(old)?.iter().any(Option::is_some))
    }

    /// The table's rows `old`, with the given values in those that match.
    pub(crate) fn update(&mut self, old: &RecordBatch) -> Result<RecordBatch> {
        let (matches, given) = (self.matches(old)?, self.given.batches);
        for (batch, row) in matches.iter().flatten() {
            self.is_new[*batch][*row] = false;
            self.updated += 1;
        }
        let places = matches.iter().enumerate().map(|(row, it)| it.unwrap_or((given.len(), row)));
        let places = Vec::from_iter(places);
        let column = |(field, old): (&FieldRef, &ArrayRef)| {
            let new = given.iter().filter_map(|it| it.column_by_name(field.name()));
            let sources: Vec<&dyn Array> = new.chain([old]).map(AsRef::as_ref).collect();
            if sources.len() == 1 { Ok(Arc::clone(old)) } else { interleave(&sources, &places) }
        };
        let columns = self.shape.fields.iter().zip(old.columns()).map(column);
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        // An updated row keeps its id, and inherits the number of the commit.
        if let (true, [.., updates]) = (self.shape.has_lineage, &mut columns[..]) {
            let is_updated = BooleanArray::from_iter(matches.iter().map(|it| Some(it.is_some())));
            *updates = nullif(updates, &is_updated)?;
        }
        Ok(RecordBatch::try_new(old.schema(), columns)?)
    }

    /// The given rows that matched none, with all of the table's columns.
    pub(crate) fn inserts(self) -> impl Iterator<Item = Result<RecordBatch>> {
        let (shape, batches) = (self.shape, self.given.batches.iter().zip(self.is_new));
        batches.filter(|(_, is_new)| is_new.contains(&true)).map(move |(batch, is_new)| {
            let new = filter_record_batch(batch, &is_new.into())?;
            let column = |field: &FieldRef| match new.column_by_name(field.name()) {
                Some(column) => Ok(Arc::clone(column)),
                None => lacking(shape, field, new.num_rows()),
            };
            let columns = shape.fields.iter().map(column).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(Arc::new(Schema::new(shape.fields.clone())), columns)?)
        })
    }
}

fn lacking(shape: &Shape, field: &FieldRef, rows: usize) -> Result<ArrayRef> {
    let own = id_of(field).and_then(|id| shape.schema.field_by_id(id));
    match own.is_some_and(|it| it.required || it.write_default.is_some()) {
        true => Err(Halt::failed(format!(
            "its new rows need a value in column {:?}, which the files lack",
            field.name()
        ))),
        false => Ok(new_null_array(field.data_type(), rows)),
    }
}
