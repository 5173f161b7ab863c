//! One value of one row, in full.

use axum::response::{Html, Response};
use maud::html;
use serde::Deserialize;

use super::grid::bars;
use super::source::{Source, TIME_LIMIT};
use crate::download;
use crate::error::{Error, Result};
use crate::html::{self, Tab, url_of};
use crate::visit::{Input, Visit};
use mini_engine::Value;
use mini_engine::data::browse;
use mini_formats::image;
use mini_util::task::within;

#[derive(Deserialize)]
pub(super) struct Query {
    id: String,
    #[serde(default)]
    branch: String,
    #[serde(default)]
    version: String,
    column: String,
    /// A Lance row's id, or a place among an Iceberg table's first rows.
    row: u64,
    #[serde(default)]
    piece: usize,
}

async fn read(visit: &Visit, query: &Query) -> Result<(Source, Value)> {
    let source = Source::find(visit, &query.id, &query.branch, &query.version).await?;
    let (column, row, piece) = (query.column.clone(), query.row, query.piece);
    let value = if source.is_lance() {
        source.read(visit, move |dataset| browse::value(dataset, column, row, piece)).await?
    } else {
        let value =
            visit.services.engine.iceberg_value(&source.table.location, (column, row, piece));
        let value = within(TIME_LIMIT, value).await;
        let value = value.unwrap_or_else(|| Err(format!("it takes over {TIME_LIMIT:?}")));
        let missing =
            || Error::invalid("the table's first rows have no such value; choose it again");
        value.map_err(Error::invalid)?.ok_or_else(missing)?
    };
    Ok((source, value))
}

pub(super) async fn page(visit: Visit, Input(query): Input<Query>) -> Result<Html<String>> {
    let (source, value) = read(&visit, &query).await?;
    let (id, title) = (&source.table.id, format!("{} of row {}", query.column, query.row));
    let raw = |piece| source.bytes_url(&query.column, query.row, piece);
    let mut trail = html::trail(Some(&id.namespace));
    trail.push((id.name().to_owned(), url_of("/table", id)));
    trail.extend(source.is_lance().then(|| ("Rows".to_owned(), source.url("/table/rows", &[]))));
    let actions = html! {
        @if value.bytes.is_some() && value.pieces == 1 { a.button href=(raw(0)) download { "Download" } }
        @if let Some((_, above)) = trail.last() { a.button href=(above) data-back { "Back" } }
    };
    let main = html! {
        (html::heading(&trail, &title, html! {}, actions))
        div.card.stack #value {
            @match &value.cell {
                None => p.muted { "null" },
                Some(cell) => {
                    @for piece in &cell.images { img.picture src=(raw(*piece)) alt=(title) loading="lazy"; }
                    (bars(cell))
                    (html::text(&cell.text))
                    @if cell.is_cut { p.muted { "This is its beginning. Read the rest in Python." } }
                }
            }
        }
    };
    Ok(html::page(&visit, Tab::Tables, &title, main))
}

pub(super) async fn bytes(visit: Visit, Input(query): Input<Query>) -> Result<Response> {
    let (_, value) = read(&visit, &query).await?;
    let bytes = value
        .bytes
        .ok_or_else(|| Error::invalid("this value holds no bytes to show; read it in Python"))?;
    Ok(match image::media_type(&bytes) {
        Some(media_type) => download::as_image(media_type, bytes),
        None => download::as_file(&query.column, bytes),
    })
}
