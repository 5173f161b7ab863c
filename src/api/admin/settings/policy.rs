//! A bucket's policy as a list of statements, each of which keeps its own text.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use mini_formats::json::indented;

/// What a policy's resource takes for a wildcard or a variable.
pub(super) const SPECIAL: [char; 3] = ['*', '?', '$'];

pub(super) struct Policy {
    /// `Version` and `Id`.
    others: BTreeMap<String, Box<RawValue>>,
    pub(super) statements: Vec<Statement>,
}

pub(super) struct Statement(Box<RawValue>);

impl Policy {
    pub(super) fn of(text: Option<&str>) -> Result<Self> {
        let text = text.unwrap_or(r#"{"Version": "2012-10-17", "Statement": []}"#);
        let read = || -> serde_json::Result<_> {
            let mut others: BTreeMap<String, Box<RawValue>> =
                serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
            let statements = match others.remove("Statement") {
                Some(list) if list.get().starts_with('[') => serde_json::from_str(list.get())?,
                only => Vec::from_iter(only),
            };
            Ok(Self { others, statements: statements.into_iter().map(Statement).collect() })
        };
        read().map_err(Error::invalid)
    }

    /// `None` if it has no statement.
    pub(super) fn text(&self) -> Option<String> {
        let others = self.others.iter().map(|(name, it)| format!("{}:{it},", json!(name)));
        let statements: Vec<_> = self.statements.iter().map(|it| it.0.get()).collect();
        let (others, list) = (others.collect::<String>(), statements.join(","));
        (!statements.is_empty()).then(|| format!(r#"{{{others}"Statement":[{list}]}}"#))
    }
}

impl Statement {
    pub(super) fn opening(bucket: &str, prefix: &str) -> Result<Self> {
        let resource = format!("arn:aws:s3:::{bucket}/{prefix}*");
        let statement = json!({
            "Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": resource
        });
        to_raw_value(&statement).map(Self).map_err(Error::invalid)
    }

    pub(super) fn value(&self) -> Value {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }

    pub(super) fn text(&self) -> String {
        indented(self.0.get()).unwrap_or_default()
    }

    /// Its prefix, if all that it does is to let anyone read the files under one.
    pub(super) fn opened_prefix(&self, bucket: &str) -> Option<String> {
        fn only(value: &Value) -> Option<&str> {
            match value.as_array().map(Vec::as_slice) {
                Some([only]) => only.as_str(),
                _ => value.as_str(),
            }
        }
        let it = self.value();
        let principal = match it["Principal"].as_object() {
            Some(kinds) if kinds.len() == 1 => kinds.get("AWS")?,
            _ => &it["Principal"],
        };
        let known = ["Sid", "Effect", "Principal", "Action", "Resource"];
        let is_plain = it.as_object()?.keys().all(|name| known.contains(&&**name))
            && it["Effect"] == "Allow"
            && only(principal)? == "*"
            && only(&it["Action"])?.eq_ignore_ascii_case("s3:GetObject");
        let path = only(&it["Resource"])?.strip_prefix(&format!("arn:aws:s3:::{bucket}/"))?;
        let prefix = path.strip_suffix('*').filter(|it| is_plain && !it.contains(SPECIAL));
        prefix.map(str::to_owned)
    }
}
