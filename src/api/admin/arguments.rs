//! A form's fields, on their way through a browser and back.
//!
//! A browser rewrites the line breaks in a field, and a key may have some. So such a value travels
//! percent-encoded, under its name with a star.

use std::borrow::Cow;
use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;

/// The name and the value to give an `input`.
pub(super) fn exact<'a>(name: &'a str, value: &'a str) -> (Cow<'a, str>, Cow<'a, str>) {
    match value.contains(char::is_control) {
        true => (format!("{name}*").into(), utf8_percent_encode(value, NON_ALPHANUMERIC).into()),
        false => (name.into(), value.into()),
    }
}

/// Of a query, or of a form's body.
pub(super) fn decoded(encoded: &[u8]) -> impl Iterator<Item = (String, String)> {
    form_urlencoded::parse(encoded).map(|(name, value)| match name.strip_suffix('*') {
        Some(name) => (name.to_owned(), percent_decode_str(&value).decode_utf8_lossy().into()),
        None => (name.into(), value.into()),
    })
}

/// For a form that is sent on whole, or that has a list.
#[derive(Clone, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Fields(pub(super) BTreeMap<String, String>);

impl Fields {
    /// Empty if there is none.
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// The values of `name.0`, `name.1` and so on.
    pub(super) fn list(&self, name: &str) -> impl Iterator<Item = &String> {
        let is_item = move |it: &str| it.split_once('.').is_some_and(|(list, _)| list == name);
        self.0.iter().filter(move |(it, _)| is_item(it)).map(|(_, value)| value)
    }

    /// All but `left_out` and the form's token.
    pub(super) fn without(&self, left_out: &[&str]) -> Vec<(&str, &str)> {
        let all = self.0.iter().map(|(name, value)| (&**name, &**value));
        all.filter(|(name, _)| *name != "csrf" && !left_out.contains(name)).collect()
    }
}
