//! The partition that each row belongs in.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, RecordBatch, StructArray};
use arrow::compute::{cast, is_null, nullif};
use arrow::datatypes::DataType;
use iceberg::spec::{PrimitiveType, Transform};
use iceberg::transform::create_transform_function;

use super::conform::{Shape, id_of};
use crate::iceberg::halt::{Halt, Result};
use crate::iceberg::manifests::Layout;
use mini_formats::iceberg::model::Spec;

pub(crate) struct Partitioner {
    pub(super) layout: Layout,
    fields: Vec<Derived>,
}

struct Derived {
    name: String,
    source_id: i32,
    transform: Transform,
}

impl Partitioner {
    pub(crate) fn of(spec: &Spec, shape: &Shape) -> Result<Self> {
        let (mut fields, mut kinds) = (Vec::new(), Vec::new());
        for field in &spec.fields {
            let (name, source_id) = (field.name.clone(), field.source_id.unwrap_or(-1));
            let transform = field.transform.parse().unwrap_or(Transform::Unknown);
            let source = shape.schema.field_by_id(source_id);
            let kind = match (transform, source) {
                (Transform::Unknown | Transform::Bucket(0) | Transform::Truncate(0), _) => None,
                // Its column has been dropped.
                (Transform::Void, None) => Some(PrimitiveType::Int),
                _ => source.and_then(|it| {
                    transform.result_type(&it.field_type).ok()?.as_primitive_type().cloned()
                }),
            };
            kinds.push(kind.ok_or_else(|| {
                Halt::skipped(format!(
                    "this server cannot work out its partition field {name:?}, which is by {}",
                    field.transform
                ))
            })?);
            fields.push(Derived { name, source_id, transform });
        }
        Ok(Self { layout: Layout::of(spec, kinds), fields })
    }

    pub(crate) fn is_whole_table(&self) -> bool {
        self.fields.is_empty()
    }

    /// A column for each field of the spec.
    pub(super) fn values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let rows = StructArray::from(batch.clone());
        self.fields.iter().map(|it| it.values(&rows)).collect()
    }
}

impl Derived {
    fn values(&self, rows: &StructArray) -> Result<ArrayRef> {
        let unfit = |cause: &dyn std::fmt::Display| {
            Halt::failed(format!("partition field {:?} has no value for a row: {cause}", self.name))
        };
        if self.transform == Transform::Void {
            return Ok(Arc::new(NullArray::new(rows.len())));
        }
        let mut source = column(rows, self.source_id)?
            .ok_or_else(|| unfit(&"its column is in a list or map"))?;
        if *source.data_type() == DataType::LargeBinary {
            source = cast(&source, &DataType::Binary)?;
        }
        let values = match self.transform {
            // The crate's own puts the last second of a day before 1970 in the next day.
            Transform::Day => cast(&source, &DataType::Date32).map_err(|it| unfit(&it))?,
            _ => create_transform_function(&self.transform)
                .and_then(|it| it.transform(Arc::clone(&source)))
                .map_err(|it| unfit(&it))?,
        };
        match values.null_count() == source.null_count() {
            true => Ok(values),
            false => Err(unfit(&"its time is beyond the calendar")),
        }
    }
}

/// At any depth of structs, and null where one of those is.
fn column(rows: &StructArray, id: i32) -> Result<Option<ArrayRef>> {
    for (field, array) in rows.fields().iter().zip(rows.columns()) {
        let found = match array.as_struct_opt() {
            _ if id_of(field) == Some(id) => Some(Arc::clone(array)),
            Some(inner) => column(inner, id)?,
            None => None,
        };
        if let Some(found) = found {
            return Ok(Some(nullif(&found, &is_null(rows)?)?));
        }
    }
    Ok(None)
}
