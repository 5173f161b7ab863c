//! The parts that several pages use.

use maud::{Markup, Render, html};

use crate::arguments;
use mini_catalog::{Format, Properties};

/// A titled box. Its `id` is the title in lower case, with hyphens.
pub(crate) fn section(title: &str, body: Markup) -> Markup {
    html! { section id=(title.to_lowercase().replace(' ', "-")) { h2 { (title) } (body) } }
}

/// Padding for what is not a table.
pub(crate) fn card(body: Markup) -> Markup {
    html! { div.card.stack { (body) } }
}

/// `rows` are `tr` elements. A heading that begins with `#` is for a column of `td.number`.
pub(crate) fn table(headings: &[&str], rows: Markup, if_empty: &str) -> Markup {
    html! {
        @if rows.0.is_empty() {
            p.card.muted { (if_empty) }
        } @else {
            div.sheet tabindex="0" {
                table {
                    thead { tr { @for it in headings {
                        th.number[it.starts_with('#')] { (it.trim_start_matches('#')) }
                    } } }
                    tbody { (rows) }
                }
            }
        }
    }
}

/// Names with their values.
pub(crate) fn facts<N: Render, V: Render>(all: impl IntoIterator<Item = (N, V)>) -> Markup {
    html! { dl.card { @for (name, value) in all { dt { (name) } dd { (value) } } } }
}

/// One large figure, for a `div.tiles`.
pub(crate) fn tile(name: &str, value: impl Render) -> Markup {
    html! { div.tile { span { (name) } strong { (value) } } }
}

/// A user's text, line for line. HTML drops a line break that comes first in a `pre`, but not in
/// `code`.
pub(crate) fn text(text: &str) -> Markup {
    html! { pre.text { code { (text) } } }
}

/// The message keeps its case, since it may begin with a name.
pub(crate) fn problem(message: impl ToString) -> Markup {
    html! { p.problem role="alert" { (message.to_string()) } }
}

/// Ticked, it sends `value` as an item of the [list](crate::arguments::Fields::list) `name`.
pub(crate) fn checkbox(name: &str, at: usize, value: &str, is_ticked: bool) -> Markup {
    let name = format!("{name}.{at}");
    let (name, sent) = arguments::exact(&name, value);
    html! { input type="checkbox" name=(name) value=(sent) aria-label=(value) checked[is_ticked]; }
}

/// Nothing if there are none.
pub(crate) fn properties(title: &str, all: &Properties) -> Markup {
    let shown = all.iter().map(|(name, value)| (name, html! { code { (value) } }));
    html! { @if !all.is_empty() { (section(title, facts(shown))) } }
}

/// `None` is a plain bucket.
pub(crate) fn format_badge(format: Option<Format>) -> Markup {
    match format {
        Some(Format::Lance) => html! { span.badge.lance { "Lance" } },
        Some(Format::Iceberg) => html! { span.badge.iceberg { "Iceberg" } },
        None => html! { span.badge { "Plain" } },
    }
}
