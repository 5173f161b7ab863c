//! The maintenance button on a table's page.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::api::{request, retention};
use super::question;
use crate::error::{Error, Result};
use crate::html::{Form, card, url_of};
use crate::lookup::maintainable;
use crate::visit::{Input, Visit};
use mini_catalog::{Kind, Table};
use mini_engine::{Cleanup, IcebergCleanup};
use mini_maintenance::jobs::{IcebergJobs, Request};

pub(super) const PATH: &str = "/table/maintenance";

pub(super) fn controls(visit: &Visit, table: &Table, exemption: Option<String>) -> Markup {
    let is_lance = table.kind == Kind::LanceTable;
    let form = Form::new(visit, PATH, &[("id", &table.id.to_string())]);
    let fields = html! {
        div.row {
            button.primary { @if is_lance { "Maintain now" } @else { "Compact now" } }
            @if is_lance {
                label {
                    "Optionally, remove versions replaced longer ago than "
                    input name="retain" value=(form.typed("retain", "")) size="8" placeholder="e.g. 168h" autocomplete="off";
                }
            }
        }
    };
    let policy = match exemption {
        Some(exemption) => exemption,
        None if is_lance => visit.services.maintenance.settings.to_string(),
        None => iceberg_policy(visit, table),
    };
    html! {
        div.stack {
            (card(html! { p.muted { (policy) } (form.with(fields)) }))
            div.stack data-load=(url_of(PATH, &table.id)) { p.card.muted { "Loading…" } }
        }
    }
}

fn iceberg_policy(visit: &Visit, table: &Table) -> String {
    let (catalog, flags) = (&visit.services.catalog, visit.services.maintenance.settings);
    let settings = catalog.tables().describe(table).map(|it| it.settings).unwrap_or_default();
    let jobs = IcebergJobs::of(
        flags.iceberg.unasked(),
        &settings,
        &catalog.settings().of_tables(table.id.bucket()),
    );
    let Some(quiet) = flags.quiet.filter(|_| !jobs.is_empty()).map(humantime::format_duration)
    else {
        return "Automatic maintenance is off for this table. The button compacts it, and deletes nothing.".to_owned();
    };
    let parts = [
        jobs.compacts.then(|| "is compacted".to_owned()),
        jobs.expiry.map(|it| {
            format!("loses snapshots replaced over {} ago", humantime::format_duration(it.age))
        }),
        jobs.orphan_grace
            .map(|it| format!("loses orphan files over {} old", humantime::format_duration(it))),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    format!(
        "Once unwritten for {quiet}, this table {}. The button compacts it, and deletes nothing.",
        parts.join(", and ")
    )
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
    let (decided, id) = (visit.services.store.history().now(), start.id.clone());
    let table = visit.clone().run(move |visit| maintainable(&visit.services.catalog, &id)).await?;
    let page =
        Redirect::to(&format!("{}#maintenance", url_of("/table", &start.id))).into_response();
    if table.kind == Kind::IcebergTable {
        let asked = Request { retain: None, decided, dry_run: false, by_name: true };
        let task = Arc::clone(&visit.services.engine.iceberg_maintainer).task(
            table,
            asked,
            IcebergCleanup::None,
        );
        return request(&visit, vec![task]).map(|_| page);
    }
    let retain = retention(Some(start.retain.trim()).filter(|it| !it.is_empty()))?;
    let maintainer = Arc::clone(&visit.services.engine.maintainer);
    if let (None, Some(retain)) =
        (&start.remove, retain.or(visit.services.maintenance.settings.retain))
    {
        let preview = maintainer.preview(&table.location, retain).await;
        return Ok(question::page(&visit, &table, retain, preview.as_deref()).into_response());
    }
    let started = visit.run(move |visit| {
        let cleanup = match start.remove.as_deref() {
            None | Some(question::KEEP_ALL) => Cleanup::None,
            Some(id) => {
                let preview = maintainer.previewed(id, &table.location)?;
                let stale = "it has changed; look again. Nothing was removed";
                Cleanup::Previewed(preview.ok_or_else(|| Error::new(StatusCode::CONFLICT, stale))?)
            }
        };
        let asked = Request { retain, decided, dry_run: false, by_name: true };
        request(visit, vec![maintainer.task(table, asked, cleanup)])
    });
    started.await?;
    Ok(page)
}
