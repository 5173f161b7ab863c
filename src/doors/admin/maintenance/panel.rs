//! The maintenance button on a table's page.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::api::{lance_table, request, retention};
use super::question;
use crate::core::catalog::Table;
use crate::core::jobs::Request;
use crate::doors::admin::error::{Error, Result};
use crate::doors::admin::html::{card, form, url_of};
use crate::doors::admin::visit::{Input, Visit};
use crate::engine::Cleanup;
use crate::util::clock;

pub(super) const PATH: &str = "/table/maintenance";

pub(super) fn controls(visit: &Visit, table: &Table) -> Markup {
    let fields = html! {
        input type="hidden" name="id" value=(table.id);
        div.row {
            button.primary { "Maintain now" }
            label {
                "Optionally, remove versions replaced longer ago than "
                input name="retain" size="8" placeholder="e.g. 168h" autocomplete="off";
            }
        }
    };
    let policy = visit.services.maintenance.policy;
    html! {
        div.stack {
            (card(html! { p.muted { (policy) } (form(visit, PATH, fields)) }))
            div.stack data-load=(url_of(PATH, &table.id)) { p.card.muted { "Loading…" } }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Start {
    id: String,
    #[serde(default)]
    retain: String,
    /// The answer to the question: a preview's id, or [`question::KEEP_ALL`].
    remove: Option<String>,
}

/// Starts a run at once only if it removes nothing, or what it removes has been shown.
pub(super) async fn start(visit: Visit, Input(start): Input<Start>) -> Result<Response> {
    let (decided_nanos, id) = (clock::now_nanos(), start.id.clone());
    let table = visit.clone().run(move |visit| lance_table(&visit.services.catalog, &id)).await?;
    let retain = retention(Some(start.retain.trim()).filter(|it| !it.is_empty()))?;
    let upkeep = Arc::clone(&visit.services.engine.upkeep);
    if let (None, Some(retain)) =
        (&start.remove, retain.or(visit.services.maintenance.policy.retain))
    {
        let preview = upkeep.preview(&table.location, retain).await;
        return Ok(question::page(&visit, &table, retain, preview.as_deref()).into_response());
    }
    let started = visit.run(move |visit| {
        let cleanup = match start.remove.as_deref() {
            None | Some(question::KEEP_ALL) => Cleanup::None,
            Some(id) => {
                let preview = upkeep.previewed(id, &table.location)?;
                let stale = "it has changed; look again. Nothing was removed";
                Cleanup::Previewed(preview.ok_or_else(|| Error::new(StatusCode::CONFLICT, stale))?)
            }
        };
        let asked = Request { retain, decided_nanos, dry_run: false, by_name: true };
        request(visit, vec![upkeep.task(table, asked, cleanup)])
    });
    started.await?;
    Ok(Redirect::to(&format!("{}#maintenance", url_of("/table", &start.id))).into_response())
}
