//! Reading JSON so that a refusal names its cause, and replies that carry a metadata file.

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use iceberg::spec::Type;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::error::{Error, Result};
use crate::catalog::Table;

/// `what` names the text in an error.
pub(super) fn parse<T: DeserializeOwned>(text: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(text).map_err(|error| {
        let value = serde_json::from_slice(text).unwrap_or(Value::Null);
        Error::invalid(match unsupported_part(&value) {
            Some(part) => format!("{what} has {part}"),
            None if text.starts_with(&[0x1f, 0x8b]) => {
                format!("{what} is compressed, and this catalog reads plain JSON; gunzip it")
            }
            None => format!("{what} is not valid: {error}"),
        })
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

/// Refuses a stored file that is not one JSON value, as it would corrupt a reply.
pub(super) fn check_stored(table: &Table, contents: &[u8]) -> Result<()> {
    parse::<IgnoredAny>(contents, &describe_file(table)).map(|_| ())
}

pub(super) fn describe_file(table: &Table) -> String {
    format!("the metadata file {}", table.metadata_location.as_deref().unwrap_or_default())
}

/// The object `fields`, with the entry's pointer and its metadata. That is passed on as it is
/// stored, which is quick and keeps the fields that this catalog does not know.
pub(super) fn with_metadata(table: &Table, contents: &Bytes, mut fields: Value) -> Response {
    if let Some(url) = &table.metadata_location {
        fields["metadata-location"] = url.as_str().into();
    }
    let fields = fields.to_string();
    let body = [br#"{"metadata":"#, &contents[..], b",", &fields.as_bytes()[1..]].concat();
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}
