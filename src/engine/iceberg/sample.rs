//! An Iceberg table's first rows. The errors are for people to read, and both functions block.

use arrow::array::RecordBatch;

use super::current::read_current;
use super::files::Files;
use super::halt::Result;
use super::rows::Shape;
use super::state::State;
use crate::handle::Tables;
use crate::{Cell, SAMPLE_COLUMNS, SAMPLE_ROWS, Sample, Value};
use mini_catalog::Location;

pub(crate) fn first_rows(
    tables: &Tables,
    location: &Location,
    first_column: usize,
) -> Result<Sample, String> {
    let mut rows = Vec::new();
    let shape = each_row(tables, location, |shape, batch, row| {
        let all = batch.schema_ref().fields().iter().zip(batch.columns());
        let shown = all.skip(first_column).take(SAMPLE_COLUMNS);
        let cells = shown.map(|(field, it)| Cell::of(&|it| shape.is_uuid(it), field, it, row));
        rows.push(cells.collect());
        rows.len() < SAMPLE_ROWS
    })?;
    let shown = shape.fields.iter().skip(first_column).take(SAMPLE_COLUMNS);
    let columns: Vec<_> = shown.map(|it| it.name().clone()).collect();
    Ok(Sample { columns_left_out: shape.fields.len() - columns.len(), columns, rows })
}

/// `row` is a place among the first rows. `None` if the table has no such value.
pub(crate) fn sampled_value(
    tables: &Tables,
    location: &Location,
    (column, row, piece): (&str, u64, usize),
) -> Result<Option<Value>, String> {
    let (mut found, mut passed) = (None, 0);
    each_row(tables, location, |shape, batch, at| {
        if passed == row {
            found = batch.schema_ref().column_with_name(column).map(|(place, field)| {
                Value::of(&|it| shape.is_uuid(it), (field, batch.column(place), at), piece)
            });
        }
        passed += 1;
        passed <= row && passed < SAMPLE_ROWS as u64
    })?;
    Ok(found)
}

/// Goes on while `take` returns true.
fn each_row(
    tables: &Tables,
    location: &Location,
    mut take: impl FnMut(&Shape, &RecordBatch, usize) -> bool,
) -> Result<Shape, String> {
    let mut read = || -> Result<_> {
        let files = &Files::anywhere(tables, location);
        let state = State::load(files, files.store.history().now())?;
        let shape = Shape::of(&state.outline, false)?;
        read_current(files, &state, &shape, |batch| {
            (0..batch.num_rows()).all(|row| take(&shape, &batch, row))
        })?;
        Ok(shape)
    };
    read().map_err(|halt| halt.detail)
}
