//! The page that sets latency and rules, and shows usage.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::{Html, Redirect};
use maud::{Markup, html};

use super::api::{self, Bill, NewLatency, Rules};
use crate::error::{Error, Field, Result};
use crate::html::{self, Form, Tab, card, count, section};
use crate::visit::{Input, Visit};
use mini_http::simulation::{ACTIONS, BadRule, Spec};
use mini_http::usage::{Report, Sum};
use mini_util::clock;

const MAX_TABLES: usize = 50;
/// A rule's fields, which are the flags of `mini fault add`.
const LABELS: [(&str, &str); 10] = [
    ("op", "Operation"),
    ("key", "Key"),
    ("table", "Table"),
    ("identity", "Identity"),
    ("do", "Action"),
    ("delay", "Delay"),
    ("times", "Times"),
    ("skip", "Skip first"),
    ("probability", "Probability"),
    ("seed", "Its seed"),
];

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

pub(super) async fn add(visit: Visit, Input(spec): Input<Spec>) -> Result<Redirect> {
    back(visit.services.simulation.add(spec).map_err(|BadRule { field, message }| Error {
        field: field.map(Field),
        ..Error::invalid(in_the_forms_words(&message))
    }))
}

/// With labels for flags, and without the list of names that the field offers anyway.
fn in_the_forms_words(message: &str) -> String {
    let reworded = |word: &str| {
        let flagged = LABELS.iter().find_map(|(name, label)| {
            let rest = word.strip_prefix('-')?.strip_prefix(name)?;
            matches!(rest.chars().next(), None | Some(',' | '=')).then_some((label, rest))
        });
        flagged
            .map_or(word.to_owned(), |(label, rest)| format!("{label}{}", rest.replace('=', " ")))
    };
    message
        .lines()
        .next()
        .unwrap_or_default()
        .split(' ')
        .map(reworded)
        .collect::<Vec<_>>()
        .join(" ")
}

pub(super) async fn show(visit: Visit) -> Html<String> {
    let main = html! {
        div.row { h1.grow { "Simulate the cloud" } a.button href="/timeline" { "Timeline" } }
        (section("Latency", card(latency(&visit))))
        (section("Fault rules", rules(&visit)))
        (section("New rule", card(new_rule(&visit))))
        (section("Usage", usage(&visit)))
    };
    html::page(&visit, Tab::Cloud, "Cloud", main)
}

fn latency(visit: &Visit) -> Markup {
    let (now, form) =
        (visit.services.simulation.latency(), Form::new(visit, "/cloud/latency", &[]));
    form.with(html! {
        div.fields {
            (form.field("latency", html! {
                label { "Latency" input name="latency" value=(form.typed("latency", &now.latency)) list="latencies" required autocomplete="off"; }
            }))
            datalist #latencies { @for it in ["off", "s3", "s3-express", "80ms"] { option value=(it) {} } }
            (form.input("seed", "Seed", &now.seed.map(|it| it.to_string()).unwrap_or_default(), "random"))
            button.primary { "Set latency" }
            span.muted { "s3, s3-express, a time such as 80ms, or off" }
        }
    })
}

fn rules(visit: &Visit) -> Markup {
    let button = |path: &str, id: u64, text: &str| {
        html::form(visit, path, html! { button name="id" value=(id) { (text) } })
    };
    let rows = html! {
        @for it in visit.services.simulation.rules() {
            tr {
                td { (it.id) } td.wide { code { (it.text) } @if it.is_used_up { " " span.badge { "used up" } } }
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

fn new_rule(visit: &Visit) -> Markup {
    let operations: BTreeSet<_> = visit.services.simulation.operations().collect();
    let form = Form::new(visit, "/cloud/fault/add", &[]);
    let label = |name: &str| LABELS.iter().find(|it| it.0 == name).map_or("", |it| it.1);
    let input = |name, at_first, hint| form.input(name, label(name), at_first, hint);
    form.with(html! {
        div.fields {
            (form.field("op", html! {
                label { (label("op")) input name="op" value=(form.typed("op", "")) list="operations" placeholder="any" autocomplete="off"; }
            }))
            datalist #operations { @for it in operations { option value=(it) {} } }
            (input("key", "", "bucket/path/_versions/*"))
            (input("table", "", "bucket/namespace/table"))
            @if !visit.services.auth.is_open() { (input("identity", "", "any")) }
            (form.select("do", label("do"), "", &ACTIONS.map(|(_, names)| (names[0], names[0]))))
            (input("delay", "", "e.g. 2s"))
            (input("times", "1", "always"))
            (input("skip", "", "0"))
            (input("probability", "", "1"))
            (input("seed", "", "random"))
            button.primary { "Add rule" }
        }
    })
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
