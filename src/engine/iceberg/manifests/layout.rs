//! How the partitions of new files are written in a manifest.

use std::sync::Arc;

use apache_avro::types::Value;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use iceberg::spec::PrimitiveType;
use serde_json::{Value as Json, json};

use super::partition::{Atom, Encoding, Partition};
use crate::iceberg::halt::Result;
use mini_formats::iceberg::model::Spec;

pub(crate) struct Layout {
    spec_id: i32,
    fields: Vec<(String, PrimitiveType)>,
    encoding: Arc<Encoding>,
}

impl Layout {
    /// `kinds` are what the transforms of the spec's fields give.
    pub(crate) fn of(spec: &Spec, kinds: Vec<PrimitiveType>) -> Self {
        let fields: Vec<_> = spec.fields.iter().map(|it| avro_name(&it.name)).zip(kinds).collect();
        let schemas = fields.iter().zip(&spec.fields).map(|((name, kind), field)| {
            let kind = avro_type(kind, field.field_id.unwrap_or_default());
            json!({ "name": name, "type": ["null", kind], "default": null, "field-id": field.field_id })
        });
        let encoding = Arc::new(Encoding::of(&Vec::from_iter(schemas)));
        Self { spec_id: spec.spec_id, fields, encoding }
    }

    /// `columns` have the values of the spec's fields.
    pub(crate) fn partition(&self, columns: &[ArrayRef], row: usize) -> Result<Partition> {
        let value = |((name, kind), column): (&(String, PrimitiveType), &ArrayRef)| {
            Ok((name.clone(), avro_value(kind, &column.slice(row, 1))?))
        };
        let values = self.fields.iter().zip(columns).map(value).collect::<Result<_>>()?;
        Partition::read(Some(Value::Record(values)), self.spec_id, &self.encoding)
    }
}

/// As Iceberg's Java library spells what Avro does not allow.
fn avro_name(name: &str) -> String {
    let spell = |(at, it): (usize, char)| match it {
        '0'..='9' if at == 0 => format!("_{it}"),
        _ if it.is_ascii_alphanumeric() || it == '_' => it.to_string(),
        _ => format!("_x{:X}", u32::from(it)),
    };
    name.char_indices().map(spell).collect()
}

fn decimal_size(precision: u32) -> usize {
    Atom::decimal_bytes(10_i128.pow(precision.min(38)) - 1).len()
}

fn avro_type(kind: &PrimitiveType, field_id: i32) -> Json {
    use PrimitiveType::*;
    let name = format!("fixed_{field_id}");
    let timestamp = |logical| {
        let is_utc = matches!(kind, Timestamptz | TimestamptzNs);
        json!({ "type": "long", "logicalType": logical, "adjust-to-utc": is_utc })
    };
    match kind {
        Boolean | Int | Long | Float | Double | String => kind.to_string().into(),
        Binary => "bytes".into(),
        Date => json!({ "type": "int", "logicalType": "date" }),
        Time => json!({ "type": "long", "logicalType": "time-micros" }),
        Timestamp | Timestamptz => timestamp("timestamp-micros"),
        TimestampNs | TimestamptzNs => timestamp("timestamp-nanos"),
        Uuid => json!({ "type": "fixed", "name": name, "size": 16, "logicalType": "uuid" }),
        Fixed(size) => json!({ "type": "fixed", "name": name, "size": size }),
        Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": decimal_size(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
    }
}

fn avro_value(kind: &PrimitiveType, one: &ArrayRef) -> Result<Value> {
    use PrimitiveType::*;
    let fixed = |bytes: &[u8]| Value::Fixed(bytes.len(), bytes.into());
    Ok(match kind {
        _ if one.logical_null_count() > 0 => Value::Null,
        Boolean => one.as_boolean().value(0).into(),
        Int | Date => cast(one, &DataType::Int32)?.as_primitive::<Int32Type>().value(0).into(),
        Long | Time | Timestamp | Timestamptz | TimestampNs | TimestamptzNs => {
            cast(one, &DataType::Int64)?.as_primitive::<Int64Type>().value(0).into()
        }
        Float => one.as_primitive::<Float32Type>().value(0).into(),
        Double => one.as_primitive::<Float64Type>().value(0).into(),
        String => one.as_string::<i32>().value(0).into(),
        Binary => Value::Bytes(one.as_binary::<i32>().value(0).into()),
        Uuid | Fixed(_) => fixed(one.as_fixed_size_binary().value(0)),
        Decimal { precision, .. } => {
            let bytes = one.as_primitive::<Decimal128Type>().value(0).to_be_bytes();
            fixed(&bytes[bytes.len() - decimal_size(*precision)..])
        }
    })
}
