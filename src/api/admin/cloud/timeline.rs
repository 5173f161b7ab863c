//! Recent requests as bars in time. Round trips that follow each other make a staircase, and
//! parallel ones a stack.

use std::collections::BTreeSet;

use axum::response::Html;
use maud::{Markup, html};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::html::{self, Tab};
use crate::visit::{Input, Visit};
use mini_http::request_log::{ANSWERED_KEPT, Entry, Stage};
use mini_util::units::counted;

/// A silence this long begins a new burst, which gets a scale of its own.
const GAP_NANOS: i64 = 500_000_000;

/// Of the latest requests.
const MAX_BARS: usize = 400;

#[derive(Deserialize)]
pub(super) struct Query {
    #[serde(default)]
    table: String,
}

fn end(entry: &Entry) -> i64 {
    entry.started_nanos + entry.duration.as_nanos() as i64
}

fn millis(nanos: i64) -> String {
    format!("{:.1} ms", nanos as f64 / 1e6)
}

pub(super) async fn page(visit: Visit, Input(Query { table }): Input<Query>) -> Html<String> {
    let mut entries = visit.services.log.recent();
    // Before those, only the slow and the failed are known.
    entries.truncate(ANSWERED_KEPT);
    let owners = entries.iter().filter_map(Entry::owner);
    let mut choices: BTreeSet<_> =
        owners.flat_map(|it| it.bucket.as_deref().into_iter().chain(it.table.as_deref())).collect();
    choices.extend(Some(&*table).filter(|it| !it.is_empty()));
    let (mut bursts, mut busy_until) = (Vec::<Vec<&Entry>>::new(), i64::MIN);
    let chosen = entries.iter().filter(|it| it.owner().is_some_and(|it| it.is_in(&table)));
    for entry in chosen.take(MAX_BARS).collect::<Vec<_>>().into_iter().rev() {
        match bursts.last_mut() {
            Some(burst) if entry.started_nanos < busy_until.saturating_add(GAP_NANOS) => {
                burst.push(entry)
            }
            _ => bursts.push(vec![entry]),
        }
        busy_until = busy_until.max(end(entry));
    }
    let main = html! {
        div.row {
            div.grow { h1 { "Timeline" } p.muted { "Each bar lasts until the last byte of its reply. The latest burst is first." } }
            form.row action="/timeline" {
                select name="table" aria-label="Table or bucket" {
                    option value="" { "Everything" }
                    @for it in choices { option value=(it) selected[it == table] { (it) } }
                }
                button { "Show" }
            }
        }
        @for it in bursts.iter().rev() { (burst(it)) }
        @if bursts.is_empty() { p.card.muted { "There has been no such request lately." } }
    };
    html::page(&visit, Tab::Requests, "Timeline", main)
}

/// The most requests of which each began after the one before had ended.
fn round_trips(entries: &[&Entry]) -> u64 {
    let mut by_end = entries.to_vec();
    by_end.sort_by_key(|it| end(it));
    let follow = |(count, free_at), it: &&Entry| {
        if it.started_nanos >= free_at { (count + 1, end(it)) } else { (count, free_at) }
    };
    by_end.iter().fold((0, i64::MIN), follow).0
}

/// `entries` are in order of their starts, and there is at least one.
fn burst(entries: &[&Entry]) -> Markup {
    let start = entries[0].started_nanos;
    let span = entries.iter().map(|it| end(it) - start).max().unwrap_or(0).max(1);
    let percent = |nanos: i64| format!("{:.2}%", (100.0 * nanos as f64 / span as f64).max(0.3));
    html! {
        section.burst {
            h2 {
                (counted(entries.len() as u64, "request")) " in " (counted(round_trips(entries), "round trip")) ", " (millis(span))
                " " span.muted { (html::moment(start / 1_000_000)) }
            }
            ol.card {
                @for it in entries {
                    @let (target, took) = (percent_decode_str(&it.target).decode_utf8_lossy(), end(it) - it.started_nanos);
                    li title={ (it.method.as_str()) " " (target) @if matches!(it.stage, Stage::Sending | Stage::Answered) { ": " (it.status.as_u16()) } } {
                        span { b { (it.operation) } " " (it.fault().unwrap_or(target.trim_end_matches('/').rsplit('/').next().unwrap_or_default())) }
                        svg role="img" aria-label={ "from " (millis(it.started_nanos - start)) } {
                            rect.bad[it.is_refusal] x=(percent(it.started_nanos - start)) width=(percent(took)) height="100%" rx="2" {}
                        }
                        span.number.muted { (millis(took)) }
                    }
                }
            }
        }
    }
}
