//! What the pages are made of. maud escapes whatever is spliced in, and nothing here bypasses that.

mod form;
mod layout;
mod navigation;
mod plot;
mod values;
mod widgets;

pub(super) use form::{Form, form, hidden};
pub(super) use layout::{Question, Tab, brand, document, error_page, page, question};
pub(super) use mini_util::units::{bytes, count, counted};
pub(super) use navigation::{files_url, heading, pager, search, trail};
pub(super) use plot::{Point, Series, plots};
pub(super) use values::{known, moment};
pub(super) use widgets::{
    card, checkbox, facts, format_badge, problem, properties, section, table, text, tile,
};

/// `path` with those of the parameters that are not empty.
pub(super) fn url(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    // Slashes are fine in a query, and ids are easier to read with them.
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{}", query.replace("%2F", "/")) }
}

/// The folder that holds `key`, with its slash.
pub(super) fn folder_of(key: &str) -> &str {
    &key[..key.rfind('/').map_or(0, |at| at + 1)]
}

/// The address of a route that takes a namespace's or a table's id.
pub(super) fn url_of(path: &str, id: impl ToString) -> String {
    url(path, &[("id", &id.to_string())])
}
