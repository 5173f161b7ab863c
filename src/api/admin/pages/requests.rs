//! The requests that are kept, with the reason for each failure.

use std::cmp::Reverse;

use axum::response::Html;
use maud::{Markup, html};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::html::{self, Tab, count};
use crate::visit::{Input, Visit};
use mini_http::request_log::{ANSWERED_KEPT, Entry, REFUSED_KEPT, SLOWEST_KEPT, Stage};

const PATH: &str = "/requests";
const PAGE_SIZE: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Query {
    refused: bool,
    /// Words that a request must all have.
    q: String,
    /// `slowest`, or else the newest come first.
    first: String,
    skip: usize,
}

pub(crate) async fn page(visit: Visit, Input(query): Input<Query>) -> Html<String> {
    let mut entries = visit.services.log.recent();
    let words: Vec<_> = query.q.split_whitespace().map(str::to_lowercase).collect();
    entries.retain(|it| has_words(it, &words));
    let refusals = entries.iter().filter(|entry| entry.is_refusal).count();
    entries.retain(|it| it.is_refusal || !query.refused);
    match &*query.first {
        "slowest" => entries.sort_by_key(|it| Reverse(it.duration)),
        _ => entries.sort_by_key(|it| !matches!(it.stage, Stage::Held | Stage::Sending)),
    }
    let rows = html! { @for it in entries.iter().skip(query.skip).take(PAGE_SIZE) { (row(it)) } };
    let next = Some(query.skip.saturating_add(PAGE_SIZE)).filter(|it| *it < entries.len());
    let [skip, next] =
        [Some(query.skip).filter(|it| *it > 0), next].map(|it| Some(it?.to_string()));

    let refused = if query.refused { "true" } else { "" };
    let kept = [("q", &*query.q), ("first", &query.first), ("refused", refused)];
    let choice = |name: &str, value: &str, text: &str| {
        let chosen = kept.map(|it| if it.0 == name { (name, value) } else { it });
        html! { a.button href=(html::url(PATH, &chosen)) aria-current=[(chosen == kept).then_some("page")] { (text) } }
    };
    let sent_along: Vec<_> = kept[1..].iter().copied().filter(|it| !it.1.is_empty()).collect();
    let if_empty = match query.refused || !words.is_empty() {
        true => "No request matches.",
        false => "None since the server started.",
    };
    let headings = ["Time", "API", "Status", "Request", "Identity", "#Took"];
    let main = html! {
        div.row {
            div.grow {
                h1 { "Recent requests" }
                p.muted {
                    "The last " (count(ANSWERED_KEPT as u64)) " that were answered, the " (SLOWEST_KEPT) " slowest before those, and the last "
                    (count(REFUSED_KEPT as u64)) " that were refused or cut off."
                }
            }
            a.button href="/timeline" { "Timeline" }
        }
        div.row {
            div.grow { (html::search(PATH, &sent_along, &query.q, "Operation, key, status or user")) }
            div.row { (choice("refused", "", "All")) (choice("refused", "true", &format!("Refused ({refusals})"))) }
            div.row { (choice("first", "", "Newest first")) (choice("first", "slowest", "Slowest first")) }
        }
        div #requests {
            (html::table(&headings, rows, if_empty))
            (html::pager(PATH, &kept, ("skip", skip.as_deref().unwrap_or_default()), next.as_deref()))
        }
    };
    html::page(&visit, Tab::Requests, "Requests", main)
}

fn status(entry: &Entry) -> &str {
    match entry.stage {
        Stage::Held => "held",
        Stage::Abandoned => "no reply",
        Stage::Sending => "sending",
        Stage::Answered => entry.status.as_str(),
    }
}

fn has_words(entry: &Entry, words: &[String]) -> bool {
    if words.is_empty() {
        return true;
    }
    let target = percent_decode_str(&entry.target).decode_utf8_lossy();
    let always = [entry.api, entry.operation, entry.method.as_str(), &target, status(entry)];
    let at_times = [entry.identity.as_deref(), entry.reason.as_deref(), entry.fault()];
    let text =
        [&always[..], &at_times.map(Option::unwrap_or_default)].concat().join(" ").to_lowercase();
    words.iter().all(|word| text.contains(word))
}

fn row(entry: &Entry) -> Markup {
    let is_refusal = entry.is_refusal;
    let is_under_way = matches!(entry.stage, Stage::Held | Stage::Sending);
    let is_good = entry.status.is_success() && !is_under_way && !is_refusal;
    html! {
        tr {
            td.muted { (html::moment(entry.started_nanos / 1_000_000)) }
            td { (entry.api) }
            td { span.badge.bad[is_refusal].good[is_good].warning[is_under_way] { (status(entry)) } }
            td.wide {
                b { (entry.operation) } " "
                code { (entry.method.as_str()) " " (percent_decode_str(&entry.target).decode_utf8_lossy()) }
                @if let Some(rule) = entry.fault() { " " span.badge.warning { "injected by " (rule) } }
                @if let Some(reason) = entry.reason.as_ref().filter(|_| is_refusal) { p.reason { (reason) } }
            }
            td { (entry.identity.as_deref().unwrap_or_default()) }
            td.number.muted { (format!("{:.1} ms", entry.duration.as_secs_f64() * 1000.0)) @if is_under_way { " so far" } }
        }
    }
}
