//! From the columns that a file has to those that the table has now.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int32Array,
    Int64Array,
};
use arrow::array::{ListArray, MapArray, StructArray, UInt32Array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use iceberg::metadata_columns::{
    RESERVED_COL_NAME_LAST_UPDATED_SEQUENCE_NUMBER, RESERVED_COL_NAME_ROW_ID,
};
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_LAST_UPDATED_SEQUENCE_NUMBER, RESERVED_FIELD_ID_ROW_ID,
};
use iceberg::spec::{Literal, PrimitiveLiteral, PrimitiveType, Schema};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::Deserialize;

use crate::iceberg::halt::{Halt, Result};
use crate::iceberg::manifests::{Atom, Partition};
use mini_formats::iceberg::commit::Outline;

const EXACT: CastOptions<'_> =
    CastOptions { safe: false, format_options: arrow::util::display::FormatOptions::new() };

/// Gives ids to the columns of a file that has none.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Mapped {
    field_id: Option<i32>,
    names: Vec<String>,
    #[serde(default)]
    fields: Vec<Mapped>,
}

/// The table's current schema.
pub(crate) struct Shape {
    pub(super) schema: Schema,
    /// If it has lineage, the row id and the sequence number of the last update are the last two.
    pub(crate) fields: Fields,
    pub(super) has_lineage: bool,
    pub(super) mapping: Vec<Mapped>,
    /// For each spec, the source columns of its identity fields, with those fields' places.
    identities: HashMap<i32, HashMap<i32, usize>>,
}

pub(super) fn id_of(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

pub(super) fn field_with_id(id: i32, name: &str, kind: DataType) -> FieldRef {
    Arc::new(
        Field::new(name, kind, true)
            .with_metadata([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())].into()),
    )
}

impl Shape {
    /// Arrow has only its bytes.
    pub(crate) fn is_uuid(&self, field: &Field) -> bool {
        let own = id_of(field).and_then(|id| self.schema.field_by_id(id));
        own.is_some_and(|it| it.field_type.as_primitive_type() == Some(&PrimitiveType::Uuid))
    }

    pub(crate) fn of(outline: &Outline, has_lineage: bool) -> Result<Self> {
        let unknown = || {
            Halt::skipped(
                "it has a column of the type variant, geometry, geography or unknown, which this server cannot read",
            )
        };
        let schema: Schema = serde_json::from_str(&outline.schema.1).map_err(|_| unknown())?;
        if schema
            .field_id_to_fields()
            .values()
            .any(|it| matches!(*it.field_type, iceberg::spec::Type::Variant(_)))
        {
            return Err(unknown());
        }
        let mut fields = iceberg::arrow::schema_to_arrow_schema(&schema)
            .map_err(Halt::skipped)?
            .fields()
            .to_vec();
        let lineage = [
            (RESERVED_FIELD_ID_ROW_ID, RESERVED_COL_NAME_ROW_ID),
            (
                RESERVED_FIELD_ID_LAST_UPDATED_SEQUENCE_NUMBER,
                RESERVED_COL_NAME_LAST_UPDATED_SEQUENCE_NUMBER,
            ),
        ];
        fields.extend(
            lineage
                .into_iter()
                .filter(|_| has_lineage)
                .map(|(id, name)| field_with_id(id, name, DataType::Int64)),
        );
        let mapping = outline
            .properties
            .get("schema.name-mapping.default")
            .map(|it| serde_json::from_str(it));
        let mapping = mapping
            .transpose()
            .map_err(|it| Halt::skipped(format!("its name mapping is not valid: {it}")))?;
        let identities = outline.specs.iter().map(|(id, spec)| {
            let fields =
                spec.fields.iter().enumerate().filter(|(_, it)| it.transform == "identity");
            (*id, fields.filter_map(|(at, it)| Some((it.source_id?, at))).collect())
        });
        Ok(Self {
            schema,
            fields: fields.into(),
            has_lineage,
            mapping: mapping.unwrap_or_default(),
            identities: identities.collect(),
        })
    }

    /// The columns `wanted`, out of those of `source`.
    pub(super) fn columns(
        &self,
        wanted: &Fields,
        source: &StructArray,
        mapping: &[Mapped],
        partition: &Partition,
    ) -> Result<Vec<ArrayRef>> {
        let mapped = |field: &Field| mapping.iter().find(|it| it.names.contains(field.name()));
        let mut by_id = HashMap::new();
        for (field, column) in source.fields().iter().zip(source.columns()) {
            let (own, mapped) = (id_of(field), mapped(field));
            if own.is_none() && self.mapping.is_empty() {
                return Err(Halt::skipped(format!(
                    "column {:?} has no field id, and the table has no name mapping",
                    field.name()
                )));
            }
            by_id.extend(
                own.or(mapped.and_then(|it| it.field_id))
                    .map(|id| (id, (column, mapped.map_or(&[][..], |it| &it.fields)))),
            );
        }
        let column = |field: &FieldRef| match id_of(field).and_then(|id| by_id.get(&id)) {
            Some((column, mapping)) => self.converted(field, column, mapping, partition),
            None => self.stand_in(field, source.len(), partition),
        };
        wanted.iter().map(column).collect()
    }

    fn converted(
        &self,
        field: &Field,
        source: &ArrayRef,
        mapping: &[Mapped],
        partition: &Partition,
    ) -> Result<ArrayRef> {
        let nulls = source.nulls().cloned();
        let part = |field: &Field, column| {
            let inner = mapping.iter().find(|it| it.field_id == id_of(field));
            self.converted(field, column, inner.map_or(&[], |it| &it.fields), partition)
        };
        Ok(match (field.data_type(), source.data_type()) {
            (DataType::Struct(fields), DataType::Struct(_)) => {
                let columns = self.columns(fields, source.as_struct(), mapping, partition)?;
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns,
                    nulls,
                    source.len(),
                )?)
            }
            (DataType::List(element), DataType::List(_)) => {
                let list = source.as_list::<i32>();
                Arc::new(ListArray::try_new(
                    Arc::clone(element),
                    list.offsets().clone(),
                    part(element, list.values())?,
                    nulls,
                )?)
            }
            (DataType::Map(entries, is_sorted), DataType::Map(..))
                if let DataType::Struct(pair) = entries.data_type() =>
            {
                let map = source.as_map();
                let pairs = StructArray::try_new(
                    pair.clone(),
                    vec![part(&pair[0], map.keys())?, part(&pair[1], map.values())?],
                    None,
                )?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entries),
                    map.offsets().clone(),
                    pairs,
                    nulls,
                    *is_sorted,
                )?)
            }
            (to, from) if is_lossless(from, to) => cast_with_options(source, to, &EXACT)?,
            (to, from) => {
                return Err(Halt::skipped(format!(
                    "column {:?} is stored as {from}, which may not convert exactly to {to}",
                    field.name()
                )));
            }
        })
    }

    /// For a column that a file lacks: its partition's value, or else its initial default.
    fn stand_in(&self, field: &Field, rows: usize, partition: &Partition) -> Result<ArrayRef> {
        let id = id_of(field).unwrap_or_default();
        let place = self.identities.get(&partition.spec_id).and_then(|it| it.get(&id));
        let default = self.schema.field_by_id(id).and_then(|it| it.initial_default.as_ref());
        let unfit = || {
            Halt::skipped(format!(
                "column {:?} has a default that this server cannot write out",
                field.name()
            ))
        };
        let atom = match place.and_then(|at| partition.values.get(*at)) {
            Some(value) => value.clone(),
            None => default.map(|it| atom_of(it).ok_or_else(unfit)).transpose()?,
        };
        let Some(atom) = atom else { return Ok(new_null_array(field.data_type(), rows)) };
        let one = single(&atom, field.data_type()).ok_or_else(unfit)?;
        Ok(take(
            &cast_with_options(&one, field.data_type(), &EXACT)?,
            &UInt32Array::from(vec![0; rows]),
            None,
        )?)
    }
}

/// The format's promotions, and the narrower types that files from elsewhere have.
fn is_lossless(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Null, _)
        | (Float32, Float64)
        | (Utf8 | Binary, Utf8 | LargeBinary)
        | (Time32(_), Time64(TimeUnit::Microsecond))
        | (Date32, Timestamp(_, None)) => true,
        (Timestamp(from, _), Timestamp(to, _)) => from <= to,
        (Decimal128(_, from), Decimal128(_, to)) => from == to,
        // The cast fails on a value that does not fit.
        _ if from.is_integer() && to.is_integer() => true,
        _ => from == to && !from.is_nested(),
    }
}

fn atom_of(literal: &Literal) -> Option<Atom> {
    Some(match literal.as_primitive_literal()? {
        PrimitiveLiteral::Boolean(it) => Atom::Integer(it.into()),
        PrimitiveLiteral::Int(it) => Atom::Integer(it.into()),
        PrimitiveLiteral::Long(it) => Atom::Integer(it.into()),
        PrimitiveLiteral::Int128(it) => Atom::Integer(it),
        PrimitiveLiteral::Float(it) => Atom::of_float(it.0.into()),
        PrimitiveLiteral::Double(it) => Atom::of_float(it.0),
        PrimitiveLiteral::String(it) => Atom::Bytes(it.into()),
        PrimitiveLiteral::Binary(it) => Atom::Bytes(it),
        PrimitiveLiteral::UInt128(it) => Atom::Bytes(it.to_be_bytes().into()),
        _ => return None,
    })
}

/// An array of one value, of a type that casts to `kind` unchanged.
fn single(atom: &Atom, kind: &DataType) -> Option<ArrayRef> {
    Some(match (atom, kind) {
        (Atom::Integer(it), DataType::Boolean) => Arc::new(BooleanArray::from(vec![*it != 0])),
        (Atom::Integer(it), DataType::Decimal128(..)) => {
            Arc::new(Decimal128Array::from(vec![*it]).with_data_type(kind.clone()))
        }
        (Atom::Integer(it), DataType::Int32 | DataType::Date32) => {
            Arc::new(Int32Array::from(vec![i32::try_from(*it).ok()?]))
        }
        (Atom::Integer(it), _) => Arc::new(Int64Array::from(vec![i64::try_from(*it).ok()?])),
        (Atom::Float(_), _) => Arc::new(Float64Array::from(vec![atom.as_float()?])),
        (Atom::Bytes(it), _) => Arc::new(BinaryArray::from_vec(vec![it])),
    })
}
