//! From the columns that the files have to those of a table that is there. No value may change on
//! the way, but that a float is rounded to the table's width.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type, Schema, TimeUnit};
use arrow::util::display::array_value_to_string;

use super::batches::Batches;
use super::reporter::{Reporter, type_name};
use super::source::excerpt;
use super::vectors::conform;
use crate::data::{Error, Result};

/// What becomes of the table's columns that the files lack.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lacking {
    Null,
    LeftOut,
    Refused,
}

impl Batches {
    pub(super) fn fitted(self, to: &Fields, lacking: Lacking, reporter: &Reporter) -> Result<Self> {
        let given = self.schema.fields();
        require_known(given, to).map_err(Error::invalid)?;
        let mut fields = Vec::new();
        for field in to {
            let (name, is_given) = (field.name(), given.find(field.name()).is_some());
            match lacking {
                _ if is_given => {}
                Lacking::LeftOut => continue,
                Lacking::Null if field.is_nullable() => {
                    reporter.note(format!("the files lack column {name:?}, which is left null"));
                }
                _ => {
                    return Err(Error::invalid(format!(
                        "the table needs a value in column {name:?}, which the files lack"
                    )));
                }
            }
            fields.push(Arc::clone(field));
        }
        let schema = Arc::new(Schema::new(fields));
        let wanted = Arc::clone(&schema);
        let fit = move |batch: Result<RecordBatch>| {
            let columns = members(&batch?.into(), wanted.fields()).map_err(|cause| {
                Error::invalid(format!("{cause}. Nothing was imported; convert it first"))
            })?;
            Ok(RecordBatch::try_new(Arc::clone(&wanted), columns)?)
        };
        Ok(Self { schema, rows: Box::new(self.rows.map(fit)) })
    }
}

fn require_known(given: &Fields, to: &Fields) -> Result<(), String> {
    let Some(extra) = given.iter().find(|it| to.find(it.name()).is_none()) else { return Ok(()) };
    let names: Vec<_> = to.iter().take(40).map(|it| it.name()).collect();
    Err(format!("the table has no column {:?}, but only {names:?}; add it first", extra.name()))
}

/// By name. Arrow's own cast would go by place.
fn members(given: &StructArray, to: &Fields) -> Result<Vec<ArrayRef>, String> {
    require_known(given.fields(), to)?;
    let member = |field: &FieldRef| {
        let (name, kind) = (field.name(), field.data_type());
        let Some(column) = given.column_by_name(name) else {
            return Ok(new_null_array(kind, given.len()));
        };
        let fitted = fit(column, kind).map_err(|cause| {
            format!("column {name:?} is {} in the table, and {cause}", type_name(kind))
        })?;
        match !field.is_nullable() && fitted.null_count() > given.null_count() {
            true => {
                Err(format!("column {name:?} takes no null in the table, and the files have one"))
            }
            false => Ok(fitted),
        }
    };
    to.iter().map(member).collect()
}

fn fit(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    use DataType::*;
    let cast = |array: &ArrayRef, to: &DataType| {
        conform(array, to).map_err(|it| format!("the files' values do not fit that ({it})"))
    };
    let list_of = |item: &DataType| List(Arc::new(Field::new_list_field(item.clone(), true)));
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(Arc::clone(array)),
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(to, array.len())),
        (Dictionary(_, values), _) => fit(&cast(array, values)?, to),
        (_, Dictionary(_, values)) => cast(&fit(array, values)?, to),
        (Struct(_), Struct(fields)) => {
            let (columns, nulls) = (members(array.as_struct(), fields)?, array.nulls().cloned());
            let built = StructArray::try_new(fields.clone(), columns, nulls);
            Ok(Arc::new(built.map_err(|it| it.to_string())?))
        }
        (
            List(from) | LargeList(from) | FixedSizeList(from, _),
            List(item) | LargeList(item) | FixedSizeList(item, _),
        ) => {
            let lists = cast(array, &list_of(from.data_type()))?;
            let (_, offsets, values, nulls) = lists.as_list::<i32>().clone().into_parts();
            let values = fit(&values, item.data_type())?;
            let field = Arc::new(Field::new_list_field(item.data_type().clone(), true));
            let lists = ListArray::try_new(field, offsets, values, nulls);
            cast(&(Arc::new(lists.map_err(|it| it.to_string())?) as _), to)
        }
        // Lance's blob, which holds either bytes or a URL.
        (Binary | LargeBinary | BinaryView, Struct(fields)) if fields.find("uri").is_some() => {
            let data = Field::new("data", array.data_type().clone(), true);
            let (columns, nulls) = (vec![Arc::clone(array)], array.nulls().cloned());
            fit(&(Arc::new(StructArray::new(vec![data].into(), columns, nulls)) as _), to)
        }
        (Map(..), Map(..)) => exact(array, cast(array, to)?, cast),
        (from, _) if from.is_nested() || to.is_nested() => {
            Err(format!("{} in the files", type_name(from)))
        }
        (from, _) if from.is_floating() && to.is_floating() => {
            let (rounded, infinite) = (cast(array, to)?, |it: &ArrayRef| {
                let wide = cast(it, &Float64)?;
                let values = wide.as_primitive::<Float64Type>().iter().flatten();
                Ok::<_, String>(values.filter(|it| it.is_infinite()).count())
            });
            match infinite(&rounded)? == infinite(array)? {
                true => Ok(rounded),
                false => Err("the files have a number that is too large for that".to_owned()),
            }
        }
        // Parsing would round without a word, so it is given room for every digit first.
        (Utf8 | LargeUtf8 | Utf8View, _) => match to {
            Decimal32(..) | Decimal64(..) | Decimal128(..) => {
                fit(&cast(array, &Decimal256(76, 38))?, to)
            }
            Date32 | Date64 => fit(&cast(array, &Timestamp(TimeUnit::Microsecond, None))?, to),
            Timestamp(unit, zone) if *unit < TimeUnit::Microsecond => {
                fit(&cast(array, &Timestamp(TimeUnit::Microsecond, zone.clone()))?, to)
            }
            Time32(_) => fit(&cast(array, &Time64(TimeUnit::Nanosecond))?, to),
            _ => cast(array, to),
        },
        // Arrow would take the number for a count of whichever unit the table has.
        (from, _)
            if from.is_numeric() && to.is_temporal() || from.is_temporal() && to.is_numeric() =>
        {
            Err(format!("{} in the files", type_name(from)))
        }
        _ => exact(array, cast(array, to)?, cast),
    }
}

/// `converted`, if it gives `array` back.
fn exact(
    array: &ArrayRef,
    converted: ArrayRef,
    cast: impl Fn(&ArrayRef, &DataType) -> Result<ArrayRef, String>,
) -> Result<ArrayRef, String> {
    let back = cast(&converted, array.data_type())?;
    if *back == **array {
        return Ok(converted);
    }
    let row = (0..array.len()).find(|row| *back.slice(*row, 1) != *array.slice(*row, 1));
    let value = row.and_then(|row| array_value_to_string(array, row).ok()).unwrap_or_default();
    Err(format!("the value {} would change", excerpt(&value)))
}
