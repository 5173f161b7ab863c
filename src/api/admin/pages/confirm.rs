//! The question before something is removed. Each says whether the data goes.

use maud::{Markup, html};

use super::{Page, shown, versions};
use crate::error::Result;
use crate::html::{self, Tab, url_of};
use crate::visit::{ById, Visit, namespace_id, table_id};
use crate::{lookup, trash};
use mini_catalog::Table;
use mini_store::BucketName;

pub(crate) fn drop_table(visit: &Visit, ById { id }: ById) -> Page {
    let (table, shown) = subject(visit, &id)?;
    let usage = visit.services.store.objects().usage(table.id.bucket(), &table.location.dir())?;
    let is_final = visit.services.catalog.trash().why_drop_is_final(&table)?;
    let effect = html! {
        @if let Some(reason) = &is_final {
            p.problem { strong { "The data is deleted," } " with all its versions. This cannot be undone, since " (reason) "." }
        } @else {
            p.notice {
                strong { "The data goes to the trash," } " with all its versions. You can bring it back for "
                (trash::span(visit.services.store.trash().retain())) ", unless its room is needed sooner."
            }
        }
        p {
            "That is everything under " code { (table.location.to_string()) } ": "
            (html::count(usage.objects)) " files, " (html::bytes(usage.bytes)) "."
        }
        p.muted {
            "To remove only the name, " a href=(url_of("/table/deregister", &id)) { "deregister it" } " instead."
        }
    };
    let verb = if is_final.is_some() { "Drop and delete the data" } else { "Drop" };
    let button = html! { (shown) button.danger { (verb) } };
    Ok(ask(visit, "/table", "Drop", &id, effect, button))
}

pub(crate) fn deregister(visit: &Visit, ById { id }: ById) -> Page {
    let (table, shown) = subject(visit, &id)?;
    let effect = html! {
        p.notice { strong { "The data stays." } " Only the name leaves the catalog." }
        p { "To bring the table back, register this location:" }
        code { (table.metadata_location.clone().unwrap_or_else(|| table.location.to_string())) }
    };
    let button = html! { (shown) button.primary { "Deregister and keep the data" } };
    Ok(ask(visit, "/table", "Deregister", &id, effect, button))
}

pub(crate) fn drop_namespace(visit: &Visit, ById { id }: ById) -> Page {
    let namespace = namespace_id(&id)?;
    lookup::properties(&visit.services.catalog, &namespace)?;
    let condition = match namespace.is_bucket() {
        true => {
            "A bucket is dropped only if it holds no namespace, table, file or version. Its settings go with it."
        }
        false => "A namespace is dropped only if it holds no table and no other namespace.",
    };
    let held = if namespace.is_bucket() { held_in(visit, &namespace.bucket)? } else { Vec::new() };
    let effect = html! {
        p.notice { strong { "No data is deleted." } " " (condition) }
        @if !held.is_empty() { p.problem { "It still holds " (held.join(", ")) ", so it must be emptied first." } }
    };
    let button = html! {
        @if held.is_empty() {
            button.danger { "Drop" }
        } @else {
            a.button.danger href=(super::deletion::emptying_url(&namespace.bucket)) { "Empty the bucket" }
        }
    };
    Ok(ask(visit, "/namespace", "Drop", &id, effect, button))
}

fn held_in(visit: &Visit, bucket: &BucketName) -> Result<Vec<String>> {
    let store = &visit.services.store;
    store.buckets().require_no_folder(bucket)?;
    let files = Some(store.objects().usage(bucket, "")?.objects).filter(|it| *it > 0);
    let files = files.map(|it| html::counted(it, "file"));
    Ok(files.into_iter().chain(versions::counts(store.versions().noncurrent(bucket)?)).collect())
}

/// The table, and the fields that tie the answer to it as it is now.
fn subject(visit: &Visit, id: &str) -> Result<(Table, Markup)> {
    let at = visit.services.store.history().now();
    let table = lookup::table(&visit.services.catalog, &table_id(id)?)?;
    let fields = shown::fields(&visit.services.store, &table, at);
    Ok((table, fields))
}

/// The form posts to the page's own path, which is the verb below `subject`.
fn ask(
    visit: &Visit,
    subject: &str,
    verb: &str,
    id: &str,
    effect: Markup,
    button: Markup,
) -> axum::response::Html<String> {
    let question = html::Question {
        title: format!("{verb} {id}?"),
        effect,
        action: format!("{subject}/{}", verb.to_lowercase()),
        fields: html! { input type="hidden" name="id" value=(id); },
        back: url_of(subject, id),
        button,
    };
    html::question(visit, Tab::Buckets, question)
}
