//! A table's first rows, fetched once its page is open.

use std::time::Duration;

use axum::response::Html;
use http::StatusCode;
use maud::{Markup, html};

use super::api::maintainable;
use crate::core::catalog::Table;
use crate::doors::admin::error::{Error, Result};
use crate::doors::admin::html::{self, url_of};
use crate::doors::admin::visit::{ById, Input, Visit};
use crate::engine::Sample;

const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(super) fn placeholder(table: &Table) -> Markup {
    html! { div data-load=(url_of("/table/sample", &table.id)) { p.card.muted { "Loading…" } } }
}

pub(super) async fn rows(visit: Visit, Input(ById { id }): Input<ById>) -> Result<Html<String>> {
    let table = visit.clone().run(move |visit| maintainable(&visit.services.catalog, &id)).await?;
    let sample = tokio::time::timeout(TIME_LIMIT, visit.services.engine.sample(&table));
    let sample = sample.await.unwrap_or_else(|_| Err(format!("it takes over {TIME_LIMIT:?}")));
    let markup = match sample {
        Ok(Some(sample)) => render(&sample),
        Ok(None) => html! { p.card.muted { "Nothing has been written yet." } },
        Err(cause) => {
            let message = format!("cannot read the rows: {cause}");
            return Err(Error::new(StatusCode::INTERNAL_SERVER_ERROR, message));
        }
    };
    Ok(Html(markup.into_string()))
}

fn render(sample: &Sample) -> Markup {
    // The space keeps a name that begins with # from being taken for an alignment.
    let names: Vec<_> = sample.columns.iter().map(|name| format!(" {name}")).collect();
    let headings: Vec<_> = names.iter().map(String::as_str).collect();
    let rows = html! {
        @for row in &sample.rows {
            tr { @for cell in row {
                td { @match cell { Some(text) => (text), None => span.muted { "null" } } }
            } }
        }
    };
    html! {
        (html::table(&headings, rows, "The table has no rows."))
        @if sample.columns_left_out > 0 {
            p.card.muted { "Columns not shown: " (sample.columns_left_out) }
        }
    }
}
