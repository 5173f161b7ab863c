//! A table's page: what all formats share.

use maud::html;
use serde::Deserialize;

use super::contents::Contents;
use super::{Page, iceberg_table, lance_table};
use crate::html::{self, Tab, section, url_of};
use crate::visit::{Visit, table_id};
use crate::{lookup, maintenance, rows, snippets};
use mini_catalog::Kind;
use mini_util::clock;

#[derive(Deserialize)]
pub(crate) struct Query {
    id: String,
    /// Where this page of the history starts.
    after: Option<u64>,
}

pub(crate) fn page(visit: &Visit, query: Query) -> Page {
    let (id, store) = (table_id(&query.id)?, &visit.services.store);
    let table = lookup::table(&visit.services.catalog, &id)?;
    // Asked first, so that a run which ends while the figures are read still has them read again.
    let is_maintained = visit.services.maintenance.activity(&table.location).is_some();
    let (format, read_at) = (table.kind.format(), clock::now_millis());
    let Contents { notice, tiles, mut facts, structure, history, switches } = match table.kind {
        Kind::LanceTable => lance_table::contents(store, &table, query.after),
        _ => iceberg_table::contents(store, &table, query.after),
    };
    let usage = store.objects().usage(id.bucket(), &table.location.dir())?;
    facts.insert(0, ("Location", html! { code { (table.location.to_string()) } }));
    facts.push(("Read at", html::moment(read_at)));

    let is_view = table.kind == Kind::IcebergView;
    let badges = html! { (html::format_badge(Some(format))) @if is_view { span.badge { "View" } } };
    let actions = html! {
        @if cfg!(feature = "engine") && table.kind == Kind::LanceTable { a.button href=(url_of("/table/rows", &id)) { "Rows" } }
        a.button href=(html::files_url(id.bucket(), &table.location.dir())) { "Files" }
        a.button href=(url_of("/table/deregister", &id)) { "Deregister" }
        a.button.danger href=(url_of("/table/drop", &id)) { "Drop" }
    };
    let main = html! {
        (html::heading(&html::trail(Some(&id.namespace)), id.name(), badges, actions))
        (notice)
        @if !tiles.is_empty() {
            div.tiles {
                @for (name, value) in tiles { (html::tile(name, value)) }
                (html::tile("Size, with history", html::bytes(usage.bytes)))
            }
        }
        div.columns {
            div.column {
                (structure)
                (section("Details", html::facts(facts)))
                (html::properties("Catalog properties", &table.properties))
            }
            div.column { (history) }
        }
        @if !is_view { (section("Open it", snippets::reading(visit, format, &id))) }
        // Rows arrive later, and would push whatever is below them out of view.
        @if !is_view {
            div data-stale[is_maintained] { (maintenance::section(visit, &table, &switches)) }
            (section("Sample rows", rows::placeholder(&table)))
        }
    };
    Ok(html::page(visit, Tab::Tables, &id.to_string(), main))
}
