//! The parts of a table's page that each format fills in.

use maud::{Markup, html};

use crate::html::{self, Point, Series, section};

/// What a format has to say about a table.
#[derive(Default)]
pub(super) struct Contents {
    /// Why something is missing from the page.
    pub(super) notice: Markup,
    pub(super) tiles: Vec<(&'static str, String)>,
    pub(super) facts: Vec<(&'static str, Markup)>,
    pub(super) structure: Markup,
    pub(super) history: Markup,
    /// The values that its own files give the switch of maintenance.
    pub(super) switches: Vec<String>,
}

impl Contents {
    pub(super) fn unreadable(reason: impl ToString) -> Self {
        Self { notice: html::problem(reason), ..Self::default() }
    }
}

/// `columns` are names, types and whether they may be null.
pub(super) fn schema<'a>(columns: impl Iterator<Item = (&'a str, String, bool)>) -> Markup {
    let rows = html! {
        @for (name, kind, nullable) in columns {
            tr { td.name { (name) } td { code { (kind) } } td.muted { (if nullable { "yes" } else { "no" }) } }
        }
    };
    section("Schema", html::table(&["Column", "Type", "Nullable"], rows, "No columns."))
}

/// Plots above one page of versions. `points` are newest first, like the list.
pub(super) fn history(
    id: impl ToString,
    (series, mut points): (&[Series; 3], Vec<Point>),
    list: Markup,
    [after, next]: [Option<u64>; 2],
) -> Markup {
    points.reverse();
    let [after, next] = [after, next].map(|it| it.map(|number| number.to_string()));
    let cursor = ("after", after.as_deref().unwrap_or_default());
    html! {
        div.stack { (html::plots(series, &points)) (list) }
        (html::pager("/table", &[("id", &id.to_string())], cursor, next.as_deref()))
    }
}
