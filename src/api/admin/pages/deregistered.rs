//! The tables that have lost their names, on their namespace's page.

use maud::{Markup, html};

use super::PAGE_SIZE;
use crate::error::Result;
use crate::html;
use crate::visit::Visit;
use mini_catalog::{Deregistered, NamespaceId};

const MAX_READ: usize = 10_000;

/// A notice if the one at the location `latest` is among them, and the list. Either may be empty.
pub(super) fn notice_and_list(
    visit: &Visit,
    top: &NamespaceId,
    latest: &str,
) -> Result<(Markup, Markup)> {
    let mut all = visit.services.catalog.locations().deregistered_in(top, MAX_READ)?;
    let is_latest = |it: &Deregistered| it.location.to_string() == latest;
    all.sort_by_key(|(_, it)| !is_latest(it));
    let notice = html! {
        @if let Some((_, it)) = all.first().filter(|(_, it)| is_latest(it)) {
            p.notice role="status" { strong { (it.name) " is deregistered." } " Its data stays, and you can " a href="#deregistered" { "restore it below" } "." }
        }
    };
    let rows = html! {
        @for (namespace, it) in all.iter().take(PAGE_SIZE) { (row(visit, namespace, it)) }
        @if all.len() > PAGE_SIZE { tr { td.muted colspan="3" { "There are more. Register those by their location." } } }
    };
    let list = html! {
        @if !all.is_empty() { (html::section("Deregistered", html::table(&["Location", "Format", "#"], rows, ""))) }
    };
    Ok((notice, list))
}

fn row(
    visit: &Visit,
    namespace: &NamespaceId,
    Deregistered { name, kind, location }: &Deregistered,
) -> Markup {
    let (id, url) = (namespace.to_string(), location.to_string());
    let subject = [("id", &*id), ("location", &url), ("form", "deregistered")];
    let form = html::Form::new(visit, "/table/register", &subject);
    let fields = html! {
        input name="name" value=(form.typed("name", name)) size="14" aria-label="Name to restore it under" required; " " button { "Restore" }
    };
    html! {
        tr {
            td { code { (location.to_string()) } }
            td { (html::format_badge(Some(kind.format()))) }
            td.number { (form.with(fields)) }
        }
    }
}
