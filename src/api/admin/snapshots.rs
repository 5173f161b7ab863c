//! Snapshots: their page, and what `mini snapshot` and `mini reset` call.

use axum::Json;
use axum::response::{Html, Redirect};
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Caller;
use super::error::{Error, Result};
use super::html::{self, Tab, bytes, count};
use super::operations::admin;
use super::visit::Visit;
use mini_api_common::call::{blocking, bodiless};
use mini_http::routes::{Routes, get, post};
use mini_snapshots::{self as snapshots, Restored, Snapshot};

pub(super) fn add_to(routes: Routes<Caller>) -> Routes<Caller> {
    routes
        .route("/api/v1/snapshots", get(admin("ListSnapshots"), bodiless(list)))
        .route("/api/v1/snapshot/save", post(admin("SaveSnapshot"), blocking(save)))
        .route("/api/v1/snapshot/restore", post(admin("RestoreSnapshot"), blocking(restore)))
        .route("/api/v1/snapshot/delete", post(admin("DeleteSnapshot"), blocking(delete)))
        .route("/api/v1/reset", post(admin("Reset"), blocking(reset)))
        .route("/snapshots", get(admin("SnapshotsPage"), bodiless(page)))
        .route("/snapshot/save", post(admin("SaveSnapshot"), blocking(save_by_form)))
        .route("/snapshot/restore", get(admin("RestoreSnapshotPage"), blocking(ask_to_restore)))
        .route("/snapshot/restore", post(admin("RestoreSnapshot"), blocking(restore_by_form)))
        .route("/snapshot/delete", get(admin("DeleteSnapshotPage"), blocking(ask_to_delete)))
        .route("/snapshot/delete", post(admin("DeleteSnapshot"), blocking(delete_by_form)))
}

impl From<snapshots::Error> for Error {
    fn from(error: snapshots::Error) -> Self {
        match error {
            snapshots::Error::NoSuchSnapshot(_) => Self::new(StatusCode::NOT_FOUND, error),
            snapshots::Error::Exists(_) => Self::new(StatusCode::CONFLICT, error),
            snapshots::Error::Invalid(_) => Self::invalid(error),
            snapshots::Error::Catalog(error) => error.into(),
        }
    }
}

#[derive(Deserialize)]
struct Named {
    name: String,
    save: Option<bool>,
}

#[derive(Deserialize)]
struct Reset {
    save: Option<bool>,
}

fn list(visit: &Visit) -> Result<Json<Vec<Snapshot>>> {
    Ok(Json(visit.services.snapshots.list()))
}

fn save(visit: &Visit, asked: Named) -> Result<Json<Snapshot>> {
    Ok(Json(visit.services.snapshots.save(asked.name.trim())?))
}

fn restore(visit: &Visit, asked: Named) -> Result<Json<Restored>> {
    go_back(visit, Some(asked.name), asked.save)
}

fn reset(visit: &Visit, asked: Reset) -> Result<Json<Restored>> {
    go_back(visit, None, asked.save)
}

fn go_back(visit: &Visit, name: Option<String>, save: Option<bool>) -> Result<Json<Restored>> {
    Ok(Json(visit.services.snapshots.restore(name.as_deref(), save != Some(false))?))
}

fn delete(visit: &Visit, asked: Named) -> Result<Json<Value>> {
    visit.services.snapshots.delete(&asked.name)?;
    Ok(Json(json!({})))
}

fn page(visit: &Visit) -> Result<Html<String>> {
    Ok(render(visit, html! {}))
}

fn render(visit: &Visit, outcome: Markup) -> Html<String> {
    let link = |verb: &str, name: &str| html::url(&format!("/snapshot/{verb}"), &[("name", name)]);
    let rows = html! {
        @for it in visit.services.snapshots.list().iter().rev() {
            tr {
                td.name { (it.name) }
                @match &it.problem {
                    Some(problem) => td.reason colspan="3" { (problem) },
                    None => {
                        td.muted { (html::moment(it.saved_millis)) }
                        td.number { (count(it.files)) }
                        td.number { (bytes(it.bytes)) }
                    }
                }
                td.number {
                    @if it.problem.is_none() { a href=(link("restore", &it.name)) { "Restore" } " · " }
                    a href=(link("delete", &it.name)) { "Delete" }
                }
            }
        }
    };
    let form = html::Form::new(visit, "/snapshot/save", &[]);
    let fields = html! {
        div.row {
            input name="name" value=(form.typed("name", "")) placeholder="Snapshot name" aria-label="Snapshot name" required;
            button.primary { "Save a snapshot" }
        }
    };
    let main = html! {
        div.row.top { h1.grow { "Snapshots" } (form.with(fields)) }
        (outcome)
        div #snapshots { (html::table(&["Name", "Saved", "#Files", "#Size", "#"], rows, "There are no snapshots yet.")) }
        p.muted { "A snapshot holds the objects, their versions and both catalogs. It shares tables' files and old versions, and copies the rest. Of those that a restore or a reset saves, the last " (snapshots::AUTOMATIC_KEPT) " are kept." }
    };
    html::page(visit, Tab::Snapshots, "Snapshots", main)
}

fn save_by_form(visit: &Visit, asked: Named) -> Result<Redirect> {
    save(visit, asked).map(|_| Redirect::to("/snapshots"))
}

fn delete_by_form(visit: &Visit, asked: Named) -> Result<Redirect> {
    delete(visit, asked).map(|_| Redirect::to("/snapshots"))
}

fn restore_by_form(visit: &Visit, asked: Named) -> Result<Html<String>> {
    let Json(restored) = go_back(visit, Some(asked.name.clone()), None)?;
    let outcome = html! {
        p.notice role="status" data-lands-at="/snapshots" {
            "Restored " (asked.name) ". The state before is saved as " (restored.saved_as.as_deref().unwrap_or_default()) "."
        }
        @for caveat in restored.caveats() { (html::problem(caveat)) }
    };
    Ok(render(&Visit { address: "/snapshots".to_owned(), ..visit.clone() }, outcome))
}

fn ask_to_restore(visit: &Visit, Named { name, .. }: Named) -> Result<Html<String>> {
    let saved = html::moment(visit.services.snapshots.find(&name)?.saved_millis);
    let effects = visit.services.snapshots.effects_of(&name)?;
    let effect = html! {
        @for effect in effects { (html::problem(effect)) }
        p.notice { "The present is saved as a snapshot first. The last " (snapshots::AUTOMATIC_KEPT) " such snapshots are kept." }
        p { "All buckets and both catalogs go back to " (saved) ". Mounts stay as they are. Clients must open their tables again." }
    };
    Ok(question(visit, "Restore", &name, effect, html! { button.primary { "Restore" } }))
}

fn ask_to_delete(visit: &Visit, Named { name, .. }: Named) -> Result<Html<String>> {
    let effect = html! {
        p.problem { strong { "Whatever only this snapshot holds is deleted." } " This cannot be undone." }
    };
    Ok(question(visit, "Delete", &name, effect, html! { button.danger { "Delete the snapshot" } }))
}

fn question(visit: &Visit, verb: &str, name: &str, effect: Markup, button: Markup) -> Html<String> {
    html::question(
        visit,
        Tab::Snapshots,
        html::Question {
            title: format!("{verb} the snapshot {name}?"),
            effect,
            action: format!("/snapshot/{}", verb.to_lowercase()),
            fields: html! { input type="hidden" name="name" value=(name); },
            back: "/snapshots".to_owned(),
            button,
        },
    )
}
