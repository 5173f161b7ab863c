//! A Lance table's values as cells, and one in full.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Field, UInt64Type};
use futures::TryStreamExt;
use lance::Dataset;

use crate::cell::{self, Cell, Value};
use crate::data::query::{Projection, Query};
use crate::data::{Class, Error, Result};
use crate::sample::Sample;
use mini_formats::image;
use mini_util::units;

pub(super) const ROW_ID: &str = "_rowid";
/// Of a blob that is read whole.
const MAX_BLOB_BYTES: u64 = 32 << 20;

pub fn quoted(name: &str) -> String {
    match name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        true => name.to_owned(),
        false => format!("`{}`", name.replace('`', "``")),
    }
}

/// Projected by its path, a column would be named with the quotes around it.
pub(super) fn under_its_name(column: &str) -> (String, String) {
    (column.to_owned(), format!("`{}`", column.replace('`', "``")))
}

pub(super) fn ids_in(batch: &RecordBatch) -> Result<Vec<u64>> {
    let ids = batch.column_by_name(ROW_ID).and_then(|it| it.as_primitive_opt::<UInt64Type>());
    Ok(ids
        .ok_or_else(|| Error::new(Class::Internal, "the rows came without ids"))?
        .values()
        .to_vec())
}

fn is_blob(dataset: &Dataset, column: &str) -> bool {
    dataset.schema().fields.iter().any(|it| it.name == column && it.is_blob())
}

fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

/// A projection loses the name of its extension type.
fn as_stored(dataset: &Dataset, projected: &Field) -> Field {
    let stored = dataset.schema().fields.iter().find(|it| it.name == *projected.name());
    projected.clone().with_metadata(stored.map(|it| it.metadata.clone()).unwrap_or_default())
}

pub(super) fn cells(
    dataset: &Dataset,
    batch: &RecordBatch,
    columns: &[String],
    row: usize,
) -> Vec<Option<Cell>> {
    let cell = |name: &String| {
        let (at, field) = batch.schema_ref().column_with_name(name)?;
        let column = batch.column(at);
        // A scan yields only a blob's description.
        let description =
            column.as_struct_opt().filter(|it| is_blob(dataset, name) && it.is_valid(row));
        match description.and_then(|it| it.column_by_name("size")?.as_primitive_opt::<UInt64Type>())
        {
            Some(sizes) => Some(Cell {
                text: format!("blob ({} bytes)", sizes.value(row)),
                is_cut: true,
                ..Cell::default()
            }),
            None => Cell::of(&is_uuid, &as_stored(dataset, field), column, row),
        }
    };
    columns.iter().map(cell).collect()
}

/// One that cannot be read just has no picture.
pub(super) async fn find_images_in_blobs(dataset: &Dataset, sample: &mut Sample, row_ids: &[u64]) {
    let shared = Arc::new(dataset.clone());
    for (at, name) in sample.columns.iter().enumerate().filter(|(_, name)| is_blob(dataset, name)) {
        let blobs = shared.take_blobs(row_ids, quoted(name)).await.unwrap_or_default();
        for (row, blob) in sample.rows.iter_mut().zip(blobs) {
            if let (Some(cell), Some(blob)) =
                (&mut row[at], blob.filter(|it| it.size() <= MAX_BLOB_BYTES))
            {
                let start = blob.read_range(0..blob.size().min(image::SIGNATURE_BYTES)).await;
                cell.images.extend(start.ok().and_then(|it| image::media_type(&it)).map(|_| 0));
            }
        }
    }
}

/// A batch of one row, whose first column is `column`.
async fn one_row(dataset: &Dataset, column: &str, row_id: u64) -> Result<RecordBatch> {
    if !dataset.schema().fields.iter().any(|it| it.name == column) {
        return Err(Error::new(
            Class::NoSuchColumn,
            format!("this version has no column {column:?}"),
        ));
    }
    let query = Query {
        filter: Some(format!("{ROW_ID} = {row_id}")),
        projection: Projection::Expressions(vec![under_its_name(column)]),
        limit: Some(1),
        ..Query::default()
    };
    let batches: Vec<_> = query.run(dataset.clone()).await?.batches.try_collect().await?;
    let missing = || Error::invalid("this version does not have that row; choose the row again");
    batches.into_iter().find(|it| it.num_rows() > 0).ok_or_else(missing)
}

pub(super) async fn vector_at(dataset: &Dataset, column: &str, row_id: u64) -> Result<Vec<f32>> {
    let batch = one_row(dataset, column, row_id).await?;
    let values = cell::items(batch.column(0), 0).filter(|_| batch.column(0).is_valid(0));
    let vector = values.and_then(|(item, values)| cell::floats(&item, &values));
    vector.ok_or_else(|| {
        Error::invalid(format!("that row has no vector in {column:?}; choose another"))
    })
}

/// With one of its [pieces](Cell::images).
pub async fn value(dataset: Dataset, column: String, row_id: u64, piece: usize) -> Result<Value> {
    let batch = one_row(&dataset, &column, row_id).await?;
    if !is_blob(&dataset, &column) {
        let (field, array) = (batch.schema_ref().field(0), batch.column(0));
        return Ok(Value::of(&is_uuid, (&as_stored(&dataset, field), array, 0), piece));
    }
    let Some(blob) =
        Arc::new(dataset).take_blobs(&[row_id], quoted(&column)).await?.pop().flatten()
    else {
        return Ok(Value { cell: None, bytes: None, pieces: 0 });
    };
    let bytes = if blob.size() <= MAX_BLOB_BYTES { Some(blob.read().await?) } else { None };
    let advice = if bytes.is_some() {
        ""
    } else {
        ", which is too large to show; read it with take_blobs in pylance"
    };
    let cell = Cell {
        text: format!("A blob of {}{advice}", units::bytes(blob.size())),
        images: Vec::from_iter(bytes.as_deref().and_then(image::media_type).map(|_| 0)),
        ..Cell::default()
    };
    Ok(Value { cell: Some(cell), bytes, pieces: 1 })
}
