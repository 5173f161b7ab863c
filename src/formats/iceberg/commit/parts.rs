//! A metadata file on its way out: partly the old file's text, and partly new values.

use std::borrow::Cow;
use std::collections::BTreeMap;

use iceberg::spec::{MetadataLog, SnapshotLog};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::formats::iceberg::json::Members;
use crate::formats::iceberg::listed::Item;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Part<'a> {
    Text(&'a RawValue),
    Texts(Vec<&'a RawValue>),
    Value(Value),
    Items(Vec<Item<'a>>),
    Properties(BTreeMap<Cow<'a, str>, Part<'a>>),
    SnapshotLog(Vec<SnapshotLog>),
    MetadataLog(Vec<MetadataLog>),
}

pub(super) type Parts<'a> = BTreeMap<Cow<'a, str>, Part<'a>>;

pub(super) fn parts_of(members: Members<'_>) -> Parts<'_> {
    members.into_iter().map(|(name, text)| (name, Part::Text(text))).collect()
}
