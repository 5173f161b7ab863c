//! The page that sets latency and rules, and shows usage.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::{Html, IntoResponse, Redirect, Response};
use http::StatusCode;
use maud::{Markup, html};

use super::api::{self, Bill, NewLatency, Rules};
use crate::error::Result;
use crate::html::{self, Tab, card, count, section};
use crate::visit::{Input, Visit};
use mini_http::simulation::{ACTIONS, Spec};
use mini_http::usage::{Report, Sum};
use mini_util::clock;

const MAX_TABLES: usize = 50;

fn back<T>(outcome: Result<T>) -> Result<Redirect> {
    outcome.map(|_| Redirect::to("/cloud"))
}

pub(super) async fn set_latency(visit: Visit, asked: Input<NewLatency>) -> Result<Redirect> {
    back(api::set_latency(visit, asked).await)
}

pub(super) async fn release(visit: Visit, asked: Input<Rules>) -> Result<Redirect> {
    back(api::release(visit, asked).await)
}

pub(super) async fn clear(visit: Visit, asked: Input<Rules>) -> Result<Redirect> {
    back(api::clear(visit, asked).await)
}

pub(super) async fn reset_usage(visit: Visit) -> Result<Redirect> {
    back(api::reset_usage(visit, Input(Bill::default())).await)
}

/// A mistake is shown above the form, which keeps what was typed.
pub(super) async fn add(visit: Visit, Input(spec): Input<Spec>) -> Response {
    match visit.services.simulation.add(spec.clone()) {
        Ok(_) => Redirect::to("/cloud").into_response(),
        Err(problem) => {
            (StatusCode::BAD_REQUEST, render(&visit, &spec, html::problem(problem))).into_response()
        }
    }
}

pub(super) async fn show(visit: Visit) -> Html<String> {
    render(&visit, &Spec { times: "1".to_owned(), ..Spec::default() }, html! {})
}

fn render(visit: &Visit, typed: &Spec, problem: Markup) -> Html<String> {
    let main = html! {
        div.row { h1.grow { "Simulate the cloud" } a.button href="/timeline" { "Timeline" } }
        (section("Latency", card(html::form(visit, "/cloud/latency", latency(visit)))))
        (section("Fault rules", rules(visit)))
        (section("New rule", card(html! { (problem) (html::form(visit, "/cloud/fault/add", new_rule(visit, typed))) })))
        (section("Usage", usage(visit)))
    };
    html::page(visit, Tab::Cloud, "Cloud", main)
}

fn latency(visit: &Visit) -> Markup {
    let now = visit.services.simulation.latency();
    html! {
        div.fields {
            label { "Latency" input name="latency" value=(now.latency) list="latencies" required autocomplete="off"; }
            datalist #latencies { @for it in ["off", "s3", "s3-express", "80ms"] { option value=(it) {} } }
            label { "Seed" input name="seed" value=[now.seed] size="8" inputmode="numeric" placeholder="random"; }
            button.primary { "Set latency" }
            span.muted { "s3, s3-express, a time such as 80ms, or off" }
        }
    }
}

fn rules(visit: &Visit) -> Markup {
    let button = |path: &str, id: u64, text: &str| {
        html::form(visit, path, html! { button name="id" value=(id) { (text) } })
    };
    let rows = html! {
        @for it in visit.services.simulation.rules() {
            tr {
                td { (it.id) } td { code { (it.text) } }
                @for number in [it.matched, it.fired, it.held as u64] { td.number { (count(number)) } }
                td.number {
                    @if it.held > 0 { (button("/cloud/fault/release", it.id, "Release")) " " }
                    (button("/cloud/fault/clear", it.id, "Remove"))
                }
            }
        }
    };
    html::table(&["Rule", "Is", "#Matched", "#Fired", "#Held", "#"], rows, "There are none.")
}

fn new_rule(visit: &Visit, typed: &Spec) -> Markup {
    let operations: BTreeSet<_> = visit.services.simulation.operations().collect();
    let field = |label: &str, name: &str, value: &str, hint: &str| {
        html! { label { (label) input name=(name) value=(value) placeholder=(hint) size=(hint.len().max(6)) autocomplete="off"; } }
    };
    html! {
        div.fields {
            label { "Operation" input name="op" value=(typed.op) list="operations" placeholder="any" autocomplete="off"; }
            datalist #operations { @for it in operations { option value=(it) {} } }
            (field("Key", "key", &typed.key, "bucket/path/_versions/*"))
            (field("Table", "table", &typed.table, "bucket/namespace/table"))
            @if !visit.services.auth.is_open() { (field("Identity", "identity", &typed.identity, "any")) }
            label { "Action" select name="do" { @for (_, names) in ACTIONS { option selected[names[0] == typed.action] { (names[0]) } } } }
            (field("Delay", "delay", &typed.delay, "e.g. 2s"))
            (field("Times", "times", &typed.times, "always"))
            (field("Skip first", "skip", &typed.skip, "0"))
            (field("Probability", "probability", &typed.probability, "1"))
            (field("Its seed", "seed", &typed.seed, "random"))
            button.primary { "Add rule" }
        }
    }
}

fn usage(visit: &Visit) -> Markup {
    let usage = &visit.services.usage;
    let report =
        usage.report("", usage.prices, false).with_mounts(&visit.services.store, "", false);
    let row = |name: &str, sum: &Sum| html! { tr { td.name { (name) } @for it in sum.cells() { td.number { (it) } } } };
    let table = |first: &str, sums: &BTreeMap<String, Sum>, most: usize| {
        let numbers = Sum::HEADINGS.map(|it| format!("#{it}"));
        let headings: Vec<_> =
            [first].into_iter().chain(numbers.iter().map(String::as_str)).collect();
        let rows = html! {
            @for (name, sum) in sums.iter().take(most) { (row(name, sum)) }
            @if sums.len() > most { tr { td.muted colspan="5" { "There are more, which mini usage shows." } } }
        };
        html! { @if !sums.is_empty() { (html::table(&headings, rows, "")) } }
    };
    html! {
        div.stack {
            div.tiles { @for (name, value) in Sum::HEADINGS.iter().zip(report.total.cells()) { (html::tile(name, value)) } }
            (table("Operation", &report.operations, usize::MAX))
            (table("Bucket", &report.buckets, MAX_TABLES))
            (table("Table", &report.tables, MAX_TABLES))
            (mounts(&report))
            div.row {
                span.muted.grow { "Since " (html::moment(clock::millis_of(&report.since).unwrap_or(0))) ". The cost is that of S3's requests, without storage." }
                (html::form(visit, "/cloud/usage/reset", html! { button { "Reset usage" } }))
            }
        }
    }
}

fn mounts(report: &Report) -> Markup {
    let numbers = Report::MOUNT_HEADINGS.map(|it| format!("#{it}"));
    let headings: Vec<_> =
        ["Mount"].into_iter().chain(numbers.iter().map(String::as_str)).collect();
    let rows = html! {
        @for (name, cells) in report.mount_rows() { tr { td.name { (name) } @for it in cells { td.number { (it) } } } }
    };
    html! {
        @if let Some(cache) = report.cache_sentence() {
            div #mounts { (html::table(&headings, rows, "")) p.muted { (cache) } }
        }
    }
}
