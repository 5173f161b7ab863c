//! Partition values, in a form that is the same whichever writer encoded them.

use std::sync::Arc;

use apache_avro::types::Value;
use serde_json::{Value as Json, json};

use super::avro::{Record, number};
use crate::iceberg::halt::{Halt, Result};

/// A primitive value. Those of one field are in the order that Iceberg gives them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Atom {
    /// Also a boolean, a date, a time, or a decimal without its scale.
    Integer(i128),
    /// See [`Atom::of_float`].
    Float(i64),
    Bytes(Vec<u8>),
}

impl Atom {
    /// The bits, turned so that they sort as the numbers do. All NaNs are one.
    pub(crate) fn of_float(value: f64) -> Self {
        Self::Float(turned(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64))
    }

    pub(crate) fn as_float(&self) -> Option<f64> {
        let Self::Float(bits) = self else { return None };
        Some(f64::from_bits(turned(*bits) as u64))
    }

    /// From big-endian two's complement.
    pub(crate) fn of_decimal(bytes: &[u8]) -> Self {
        let sign = if bytes.first().is_some_and(|it| *it >= 0x80) { -1 } else { 0 };
        Self::Integer(bytes.iter().fold(sign, |number, byte| number << 8 | i128::from(*byte)))
    }

    /// The fewest such bytes, as a bound has them.
    pub(crate) fn decimal_bytes(number: i128) -> Vec<u8> {
        let spare = (if number < 0 { !number } else { number }.leading_zeros() - 1) / 8;
        number.to_be_bytes()[spare as usize..].to_vec()
    }
}

fn not_null(kind: &Json) -> &Json {
    kind.as_array().and_then(|it| it.iter().find(|it| *it != "null")).unwrap_or(kind)
}

fn turned(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// How one manifest encodes the partitions of one spec.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Encoding {
    /// An Avro record's.
    pub(super) schema: Json,
    is_decimal: Vec<bool>,
}

impl Encoding {
    pub(super) fn in_manifest(entry_schema: &Json) -> Result<Self> {
        fn field<'a>(record: &'a Json, name: &str) -> Option<&'a Json> {
            Some(not_null(
                &record["fields"].as_array()?.iter().find(|it| it["name"] == name)?["type"],
            ))
        }
        let record = field(entry_schema, "data_file").and_then(|it| field(it, "partition"));
        let fields = record.and_then(|it| it["fields"].as_array());
        fields.map(|it| Self::of(it)).ok_or_else(|| Halt::failed("it is not a manifest"))
    }

    /// `fields` are those of an Avro record.
    pub(super) fn of(fields: &[Json]) -> Self {
        let is_decimal =
            fields.iter().map(|it| not_null(&it["type"])["logicalType"] == "decimal").collect();
        Self { schema: json!({ "type": "record", "name": "r102", "fields": fields }), is_decimal }
    }
}

#[derive(Clone)]
pub(crate) struct Partition {
    pub(crate) spec_id: i32,
    /// In the order of the spec's fields.
    pub(crate) values: Vec<Option<Atom>>,
    pub(super) encoding: Arc<Encoding>,
    pub(super) encoded: Vec<(String, Value)>,
}

impl Partition {
    /// The only one of a spec that has no fields.
    pub(crate) fn whole_table(spec_id: i32) -> Self {
        let encoding = Arc::new(Encoding::of(&[]));
        Self { spec_id, values: Vec::new(), encoding, encoded: Vec::new() }
    }

    pub(super) fn read(
        value: Option<Value>,
        spec_id: i32,
        encoding: &Arc<Encoding>,
    ) -> Result<Self> {
        let encoded = if let Some(Value::Record(fields)) = value { fields } else { Vec::new() };
        let atom = |((_, value), is_decimal): (&(String, Value), &bool)| {
            Ok(Some(match value {
                Value::Null => return Ok(None),
                Value::Boolean(it) => Atom::Integer((*it).into()),
                Value::Float(it) => Atom::of_float((*it).into()),
                Value::Double(it) => Atom::of_float(*it),
                Value::String(it) => Atom::Bytes(it.clone().into()),
                Value::Bytes(it) | Value::Fixed(_, it) if *is_decimal => Atom::of_decimal(it),
                Value::Bytes(it) | Value::Fixed(_, it) => Atom::Bytes(it.clone()),
                other => Atom::Integer(
                    number(other)
                        .ok_or_else(|| Halt::failed("a partition value is not primitive"))?
                        .into(),
                ),
            }))
        };
        let values = encoded.iter().zip(&encoding.is_decimal).map(atom).collect::<Result<_>>()?;
        Ok(Self { spec_id, values, encoding: Arc::clone(encoding), encoded })
    }

    /// Equal for the files of one partition.
    pub(crate) fn key(&self) -> (i32, &[Option<Atom>]) {
        (self.spec_id, &self.values)
    }

    /// Equal for the entries that one manifest can hold.
    pub(crate) fn family(&self) -> (i32, String) {
        (self.spec_id, self.encoding.schema.to_string())
    }

    fn bound(&self, at: usize) -> Vec<u8> {
        match (&self.encoded[at].1, &self.values[at]) {
            (Value::Boolean(it), _) => vec![(*it).into()],
            (Value::Int(it), _) => it.to_le_bytes().into(),
            (Value::Long(it), _) => it.to_le_bytes().into(),
            (Value::Float(it), _) => it.to_le_bytes().into(),
            (Value::Double(it), _) => it.to_le_bytes().into(),
            (_, Some(Atom::Integer(it))) => Atom::decimal_bytes(*it),
            (_, Some(Atom::Bytes(it))) => it.clone(),
            _ => Vec::new(),
        }
    }
}

/// What a manifest list says of each field, by which readers pass over whole manifests.
pub(super) fn summaries(all: &[&Partition]) -> Value {
    let summary = |at: usize| {
        let is_nan = |it: &&&Partition| {
            it.values[at].as_ref().and_then(Atom::as_float).is_some_and(f64::is_nan)
        };
        let plain = || all.iter().filter(|it| it.values[at].is_some() && !is_nan(it));
        let mut record = Record::default();
        record.set("contains_null", all.iter().any(|it| it.values[at].is_none()));
        record.set("contains_nan", all.iter().any(|it| is_nan(&it)));
        let ends = [
            ("lower_bound", plain().min_by_key(|it| &it.values[at])),
            ("upper_bound", plain().max_by_key(|it| &it.values[at])),
        ];
        ends.into_iter()
            .for_each(|(name, end)| end.into_iter().for_each(|it| record.set(name, it.bound(at))));
        record.into_value()
    };
    Value::Array((0..all.first().map_or(0, |it| it.values.len())).map(summary).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Atom;

    proptest! {
        #![proptest_config(mini_util::testing::seeded(256))]

        #[test]
        fn a_decimal_takes_the_fewest_bytes_that_give_it_back(number: i128, shift in 0..128_u32) {
            let (number, bytes) = (number >> shift, Atom::decimal_bytes(number >> shift));
            prop_assert_eq!(Atom::of_decimal(&bytes), Atom::Integer(number));
            prop_assert!(bytes.len() == 1 || Atom::of_decimal(&bytes[1..]) != Atom::Integer(number));
        }

        #[test]
        fn floats_keep_their_value_and_their_order(one: f64, other: f64) {
            prop_assert_eq!(Atom::of_float(one).as_float().map(f64::to_bits), Some(one.to_bits()));
            prop_assert_eq!(Atom::of_float(one).cmp(&Atom::of_float(other)), one.total_cmp(&other));
        }
    }
}
