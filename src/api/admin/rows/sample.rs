//! A table's first rows, fetched once its page is open.

use axum::response::Html;
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::grid::{Links, grid};
use super::source::{Source, TIME_LIMIT};
use crate::error::{Error, Result};
use crate::html::url_of;
use crate::visit::{Input, Visit};
use mini_catalog::Table;
use mini_engine::data::Class;
use mini_engine::data::browse::{Found, Search};
use mini_engine::{SAMPLE_COLUMNS, SAMPLE_ROWS};
use mini_util::task::within;

const NO_ROWS: &str = "The table has no rows.";

pub(crate) fn placeholder(table: &Table) -> Markup {
    html! { div data-load=(url_of("/table/sample", &table.id)) { p.card.muted { "Loading…" } } }
}

#[derive(Deserialize)]
pub(super) struct Query {
    id: String,
    /// The place of the first column to show, of an Iceberg table.
    #[serde(default)]
    column: usize,
}

pub(super) async fn rows(visit: Visit, Input(query): Input<Query>) -> Result<Html<String>> {
    let Query { id, column } = query;
    let latest = Source::find(&visit, &id, "", "").await?;
    let read = match latest.is_lance() {
        true => of_lance(&visit, latest).await,
        false => of_iceberg(&visit, &latest, column).await,
    };
    let unreadable = |cause| {
        Error::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot read the rows: {cause}"))
    };
    Ok(Html(read.map_err(unreadable)?.into_string()))
}

async fn of_lance(visit: &Visit, latest: Source) -> Result<Markup, String> {
    let search = Search { limit: SAMPLE_ROWS, ..Search::default() };
    match latest.read(visit, |dataset| search.run(dataset)).await {
        Ok(Found { version, sample, row_ids, vector_columns, .. }) => {
            let source = &Source { version: Some(version), ..latest };
            let links =
                Links { source, row_ids: &row_ids, vector_columns: &vector_columns, kept: &[] };
            Ok(html! {
                (grid(&sample, &links, NO_ROWS))
                @if sample.columns_left_out > 0 {
                    p.row.more.muted {
                        "Columns not shown: " (sample.columns_left_out) a.button href=(source.url("/table/rows", &[])) { "Choose columns" }
                    }
                }
            })
        }
        Err(error) if error.class == Class::Unwritten => {
            Ok(html! { p.card.muted { "Nothing has been written yet." } })
        }
        Err(error) => Err(error.message),
    }
}

async fn of_iceberg(visit: &Visit, source: &Source, first: usize) -> Result<Markup, String> {
    let sample = visit.services.engine.sample_iceberg(&source.table.location, first);
    let sample = within(TIME_LIMIT, sample).await;
    let sample = sample.ok_or_else(|| format!("it takes over {TIME_LIMIT:?}"))??;
    let places: Vec<_> = (0..SAMPLE_ROWS as u64).collect();
    let links = Links { source, row_ids: &places, vector_columns: &[], kept: &[] };
    let button = |column: usize, text: &str| {
        html! { button data-instead=(source.url("/table/sample", &[("column", &column.to_string())])) { (text) } }
    };
    Ok(html! {
        (grid(&sample, &links, NO_ROWS))
        @if sample.columns_left_out > 0 {
            p.row.more {
                span.muted { "Columns not shown: " (sample.columns_left_out) }
                @if first > 0 { (button(first.saturating_sub(SAMPLE_COLUMNS), "Previous columns")) }
                @if sample.columns_left_out > first { (button(first + SAMPLE_COLUMNS, "Next columns")) }
            }
        }
    })
}
