//! The trash: its page, and what `mini trash` calls.

use axum::Json;
use axum::response::{Html, Redirect};
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Caller;
use super::error::{Error, Result};
use super::html::{self, Tab, bytes, count, url_of};
use super::operations::admin;
use super::visit::{Visit, table_id};
use mini_api_common::call::{blocking, bodiless};
use mini_catalog::{Dropped, Table};
use mini_http::routes::{Routes, get, post};
use mini_util::units;

/// The page lists no more. The command lists all.
const MAX_SHOWN: usize = 200;

pub(super) fn add_to(routes: Routes<Caller>) -> Routes<Caller> {
    routes
        .route("/api/v1/trash", get(admin("ListTrash"), bodiless(list)))
        .route("/api/v1/trash/restore", post(admin("UndropTable"), blocking(restore)))
        .route("/api/v1/trash/empty", post(admin("EmptyTrash"), blocking(empty)))
        .route("/trash", get(admin("TrashPage"), bodiless(page)))
        .route("/trash/restore", post(admin("UndropTable"), blocking(restore_by_form)))
        .route("/trash/empty", get(admin("EmptyTrashPage"), blocking(ask_to_empty)))
        .route("/trash/empty", post(admin("EmptyTrash"), blocking(empty_by_form)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Restoring {
    /// A number in the trash, or the id that the table had.
    table: String,
    /// A name in its namespace, or a whole id.
    name: Option<String>,
    #[serde(rename = "csrf")]
    _token: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Emptying {
    /// As in [`Restoring`]. Without it, all.
    table: Option<String>,
    /// The highest number that the question was about.
    until: Option<i64>,
    #[serde(rename = "csrf")]
    _token: Option<String>,
}

/// The tables that answer to `wanted`, the latest first. There is at least one.
fn matching(visit: &Visit, wanted: &str) -> Result<Vec<Dropped>> {
    let mut all = visit.services.catalog.trash().list()?;
    all.retain(|it| it.id.to_string() == wanted || it.table.id.to_string() == wanted);
    if !all.is_empty() {
        return Ok(all);
    }
    let advice = match visit.services.store.trash().max_bytes() {
        0 => "the trash is off; see -trash.size",
        _ => "give its number or its bucket/namespace/name, as `mini trash list` shows them",
    };
    Err(Error::new(StatusCode::NOT_FOUND, format!("the trash has no table {wanted:?}; {advice}")))
}

fn describe(it: &Dropped) -> Value {
    json!({
        "number": it.id,
        "table": it.table.id.to_string(),
        "format": it.table.kind.format().name(),
        "location": it.table.location.to_string(),
        "files": it.files,
        "bytes": it.bytes,
        "dropped_millis": it.dropped_millis,
        "expires_millis": it.expires_millis,
    })
}

fn list(visit: &Visit) -> Result<Json<Value>> {
    Ok(Json(visit.services.catalog.trash().list()?.iter().map(describe).collect()))
}

fn undrop(visit: &Visit, asked: Restoring) -> Result<(Dropped, Table)> {
    let dropped = matching(visit, &asked.table)?.swap_remove(0);
    let name = match asked.name.as_deref().map(str::trim) {
        None | Some("") => None,
        Some(id) if id.contains('/') => Some(table_id(id)?),
        Some(name) => Some(dropped.table.id.namespace.table(name)?),
    };
    let table = visit.services.catalog.trash().restore(&dropped, name.as_ref())?;
    Ok((dropped, table))
}

fn restore(visit: &Visit, asked: Restoring) -> Result<Json<Value>> {
    let (dropped, table) = undrop(visit, asked)?;
    let (id, location) = (table.id.to_string(), table.location.to_string());
    Ok(Json(json!({ "table": id, "location": location, "was": describe(&dropped) })))
}

fn restore_by_form(visit: &Visit, asked: Restoring) -> Result<Redirect> {
    undrop(visit, asked).map(|(_, table)| Redirect::to(&url_of("/table", table.id)))
}

fn doomed(visit: &Visit, asked: &Emptying) -> Result<Vec<Dropped>> {
    let mut all = match &asked.table {
        Some(wanted) => matching(visit, wanted)?,
        None => visit.services.catalog.trash().list()?,
    };
    all.retain(|it| asked.until.is_none_or(|last| it.id <= last));
    Ok(all)
}

fn empty(visit: &Visit, asked: Emptying) -> Result<Json<Value>> {
    let deleted = visit.services.catalog.trash().delete(doomed(visit, &asked)?);
    Ok(Json(deleted.iter().map(describe).collect()))
}

fn empty_by_form(visit: &Visit, asked: Emptying) -> Result<Redirect> {
    empty(visit, asked).map(|_| Redirect::to("/trash"))
}

fn ask_to_empty(visit: &Visit, asked: Emptying) -> Result<Html<String>> {
    let all = doomed(visit, &asked)?;
    let what = match &all[..] {
        [only] => only.table.id.to_string(),
        _ => units::counted(all.len() as u64, "dropped table"),
    };
    let question = html::Question {
        title: format!("Delete {what} for good?"),
        effect: html! {
            p.problem { strong { "The data is deleted," } " " (bytes(all.iter().map(|it| it.bytes).sum())) " in all. This cannot be undone." }
        },
        action: "/trash/empty".to_owned(),
        fields: html! {
            @if let Some(table) = &asked.table { input type="hidden" name="table" value=(table); }
            input type="hidden" name="until" value=(all.first().map_or(0, |it| it.id));
        },
        back: "/trash".to_owned(),
        button: html! { button.danger { "Delete for good" } },
    };
    Ok(html::question(visit, Tab::Trash, question))
}

fn page(visit: &Visit) -> Result<Html<String>> {
    let (all, trash) = (visit.services.catalog.trash().list()?, visit.services.store.trash());
    let rows = html! {
        @for it in all.iter().take(MAX_SHOWN) { (row(visit, it)) }
        @if all.len() > MAX_SHOWN {
            tr { td.muted colspan="7" { "There are " (count(all.len() as u64)) " in all. " code { "mini trash list" } " shows the older ones." } }
        }
    };
    let headings = ["Table", "Format", "Dropped", "Kept until", "#Size", "#", "#"];
    let main = html! {
        div.row {
            h1.grow { "Trash" }
            @if !all.is_empty() { a.button href="/trash/empty" { "Empty the trash" } }
        }
        div #trash { (html::table(&headings, rows, "There is no dropped table to bring back.")) }
        p.muted {
            @match trash.max_bytes() {
                0 => { "The trash is off, so every drop is final. See " code { "-trash.size" } "." }
                most => { "A dropped table is kept for " (span(trash.retain())) ". The oldest go sooner if there is more than " (bytes(most)) ", or the disk fills." }
            }
        }
    };
    Ok(html::page(visit, Tab::Trash, "Trash", main))
}

fn row(visit: &Visit, it: &Dropped) -> Markup {
    let form = html::Form::new(visit, "/trash/restore", &[("table", &it.id.to_string())]);
    let fields = html! {
        input name="name" value=(form.typed("name", "")) placeholder=(it.table.id.name()) size="14" aria-label="Another name to restore it under";
        " " button { "Restore" }
    };
    html! {
        tr {
            td.name { (it.table.id.to_string()) }
            td { (html::format_badge(Some(it.table.kind.format()))) }
            td.muted { (html::moment(it.dropped_millis)) }
            td.muted { (html::moment(it.expires_millis)) }
            td.number { (bytes(it.bytes)) }
            td.number { (form.with(fields)) }
            td.number { a href=(html::url("/trash/empty", &[("table", &it.id.to_string())])) { "Delete" } }
        }
    }
}

/// `24 hours`.
pub(super) fn span(time: std::time::Duration) -> String {
    match time.as_secs() {
        seconds if seconds % 3600 == 0 => units::counted(seconds / 3600, "hour"),
        seconds if seconds % 60 == 0 => units::counted(seconds / 60, "minute"),
        seconds => units::counted(seconds, "second"),
    }
}
