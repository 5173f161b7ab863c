//! Reading JSON into the `iceberg` crate's types, within the memory budget.

use iceberg::spec::Type;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::weight;
use crate::formats::iceberg::json::not_valid;
use crate::formats::iceberg::{Error, Result};
use crate::util::budget::Lease;

/// `what` names the text in an error. `lease` is charged for all that a request does with the result.
pub(crate) fn parse<T: DeserializeOwned>(text: &[u8], what: &str, lease: &mut Lease) -> Result<T> {
    lease.need(weight::of(text).map_err(|error| not_valid(text, what, &error))?)?;
    serde_json::from_slice(text).map_err(|error| {
        match unsupported_part(&serde_json::from_slice(text).unwrap_or(Value::Null)) {
            Some(part) => Error::invalid(format!("{what} has {part}")),
            None => not_valid(text, what, &error),
        }
    })
}

/// The `iceberg` crate says only that "data did not match any variant", so look for the usual causes.
fn unsupported_part(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items.iter().find_map(unsupported_part),
        Value::Object(object) => {
            if let Some(version @ 4..) = value["format-version"].as_u64() {
                return Some(format!("format version {version}; this catalog supports 1 to 3"));
            }
            let column = value["name"].as_str().filter(|_| value["id"].is_number());
            if let Some((column, name)) = column.zip(unsupported_type(&value["type"])) {
                return Some(format!(
                    "the type {name:?} in column {column:?}, which this catalog does not support; \
                     use another type, such as binary or string"
                ));
            }
            object.values().find_map(unsupported_part)
        }
        _ => None,
    }
}

fn unsupported_type(column_type: &Value) -> Option<&str> {
    match column_type {
        Value::String(name) => Type::deserialize(column_type).is_err().then_some(name),
        Value::Object(nested) => {
            ["element", "key", "value"].iter().find_map(|part| unsupported_type(nested.get(*part)?))
        }
        _ => None,
    }
}
