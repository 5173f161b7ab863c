//! The maintenance button on a table's page, and the runs below it.

use axum::response::{Html, IntoResponse, Redirect, Response};
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::api::{lance_table, request, retention};
use super::question;
use crate::core::catalog::Table;
use crate::doors::admin::error::{Error, Result};
use crate::doors::admin::html::{self, bytes, card, count, form, moment, problem, url_of};
use crate::doors::admin::visit::{ById, Input, Visit};
use crate::engine::{Cleanup, Order};
use crate::maintenance::{Figures, Outcome, Report};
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
    let policy = visit.services.settings.maintenance;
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
    let maintenance = &visit.services.engine.maintenance;
    if let (None, Cleanup::Older(retain)) = (&start.remove, maintenance.cleanup(retain)) {
        let preview = maintenance.preview(&table.location, retain).await;
        return Ok(question::page(&visit, &table, retain, preview.as_deref()).into_response());
    }
    let started = visit.run(move |visit| {
        let cleanup = match start.remove.as_deref() {
            None | Some(question::KEEP_ALL) => Cleanup::None,
            Some(id) => {
                let preview = visit.services.engine.maintenance.previewed(id, &table.location)?;
                let stale = "it has changed; look again. Nothing was removed";
                Cleanup::Previewed(preview.ok_or_else(|| Error::new(StatusCode::CONFLICT, stale))?)
            }
        };
        request(visit, vec![table], Order { cleanup, decided_nanos, dry_run: false, by_name: true })
    });
    started.await?;
    Ok(Redirect::to(&format!("{}#maintenance", url_of("/table", &start.id))).into_response())
}

pub(super) async fn runs(visit: Visit, Input(ById { id }): Input<ById>) -> Result<Html<String>> {
    let found = visit.run(move |visit| {
        let location = lance_table(&visit.services.catalog, &id)?.location;
        let maintenance = &visit.services.engine.maintenance;
        // In this order, a run that ends in between is shown twice rather than not at all.
        Ok((maintenance.activity(&location), maintenance.history(&location)?))
    });
    let (activity, reports) = found.await?;
    let headings = ["Started", "Jobs", "#Fragments", "#Unindexed rows", "#Size", "#Seconds"];
    let latest_jobs = reports.iter().take(1).flat_map(|report| &report.jobs);
    let markup = html! {
        @if let Some(activity) = activity {
            p.notice data-poll role="status" { "Running: " (activity) "…" }
        }
        @for failure in latest_jobs.filter(|job| job.outcome == Outcome::Failed) {
            (problem(format!("{} failed: {}", failure.job, failure.detail)))
        }
        (html::table(&headings, html! { @for it in &reports { (row(it)) } }, "No runs yet."))
    };
    Ok(Html(markup.into_string()))
}

fn row(report: &Report) -> Markup {
    let change = |figure: fn(Figures) -> String| {
        let both = [report.before, report.after].into_iter().flatten().map(figure);
        html! { td.number { (both.collect::<Vec<_>>().join(" → ")) } }
    };
    html! {
        tr {
            td {
                (moment(report.started_millis))
                div.muted { @if report.automatic { "automatic" } @else { "requested" } }
            }
            td {
                @for job in &report.jobs {
                    div { span class=(badge(job.outcome)) { (job.job) " " (job.outcome) } " " (job.detail) }
                }
                @if report.jobs.is_empty() { span.muted { "Nothing to do" } }
            }
            (change(|it| count(it.fragments)))
            (change(|it| count(it.unindexed_rows)))
            (change(|it| bytes(it.bytes)))
            td.number { (format!("{:.1}", report.duration_millis as f64 / 1000.0)) }
        }
    }
}

fn badge(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Done | Outcome::Planned => "badge good",
        Outcome::Skipped | Outcome::Postponed => "badge warning",
        Outcome::Failed => "badge bad",
    }
}
