//! The object browser.

use maud::{Markup, html};
use serde::Deserialize;

use super::{PAGE_SIZE, Page, deletion};
use crate::error::Error;
use crate::exposure;
use crate::html::{self, Form, Tab, files_url};
use crate::visit::Visit;
use mini_catalog::NamespaceId;
use mini_store::{BucketName, ListQuery, Listed};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Query {
    bucket: String,
    prefix: String,
    /// What the names in `prefix` begin with.
    q: String,
    after: String,
}

pub(crate) fn page(visit: &Visit, query: Query) -> Page {
    let Query { bucket, prefix, q, after } = &query;
    let bucket: BucketName = bucket.parse().map_err(Error::invalid)?;
    visit.services.store.buckets().require(&bucket)?;
    if prefix.len() + q.len() > mini_store::MAX_KEY_BYTES {
        return Err(Error::invalid("a prefix, like a key, has at most 1024 bytes"));
    }
    let wanted = format!("{prefix}{q}");
    let query = ListQuery { prefix: &wanted, delimiter: "/", after, limit: PAGE_SIZE };
    let listing = visit.services.store.objects().list(&bucket, query)?;
    let has_versions = visit.services.store.versions().mode(&bucket).is_some();
    let is_writable = visit.services.store.buckets().require_writable(&bucket).is_ok();
    // The empty object that stands for this folder is no file in it.
    let is_marker =
        |it: &Listed| it.key == *prefix && it.info.as_ref().is_some_and(|it| it.size() == 0);
    let rows = html! {
        @for (at, entry) in listing.entries.iter().filter(|it| !is_marker(it)).enumerate() {
            @let name = entry.key.strip_prefix(prefix).filter(|it| !it.is_empty()).unwrap_or(".");
            @let place = [("bucket", &*bucket), ("key", &entry.key)];
            @let list = if entry.info.is_some() { "key" } else { "folder" };
            @let tick = html! { @if is_writable { (html::checkbox(list, at, &entry.key, false)) } };
            tr {
                @if let Some(info) = &entry.info {
                    td.name { (tick) a href=(html::url("/object", &place)) { (name) } }
                    td.number { (html::bytes(info.size())) }
                    td.number.muted { (html::moment(info.modified_nanos() / 1_000_000)) }
                    td.number {
                        @if has_versions { a href=(html::url("/versions", &place)) { "Versions" } " · " }
                        a href=(html::url("/download", &place)) { "Download" }
                    }
                } @else {
                    td.name colspan="4" { (tick) a href=(files_url(&bucket, &entry.key)) { (name) } }
                }
            }
        }
    };

    let mut trail = trail(&bucket, prefix);
    let (title, _) = trail.pop().unwrap_or_default();
    let place = [("bucket", &*bucket), ("prefix", prefix)];
    let is_mounted = visit.services.store.buckets().folder(&bucket).is_some();
    let actions = html! {
        (html::search("/objects", &place, q, "Names that begin with"))
        @if has_versions { a.button href=(html::url("/versions", &place)) { "All versions" } }
        a.button href=(html::url("/settings", &place[..1])) { "Settings" }
        @if is_writable && prefix.ends_with('/') {
            @let above = html::folder_of(&prefix[..prefix.len() - 1]);
            a.button.danger href=(html::url(deletion::PATH, &[place[0], ("prefix", above), ("folder.0", prefix)])) { "Delete the folder" }
        } @else if is_writable && !is_mounted && prefix.is_empty() {
            a.button.danger href=(deletion::emptying_url(&bucket)) { "Empty the bucket" }
            a.button.danger href=(html::url_of("/namespace/drop", &bucket)) { "Drop the bucket" }
        }
    };
    let has_rows = !rows.0.is_empty();
    let list = html! {
        (html::table(&["Name", "#Size", "#Modified", "#"], rows, "No objects here."))
        @if is_writable && has_rows {
            div.row.selection {
                label { input type="checkbox" data-tick-all; "All on this page" }
                button data-needs-ticks { "Delete the ticked" }
            }
        }
    };
    let main = html! {
        (html::heading(&trail, &title, exposure::bucket_badge(visit, &bucket), actions))
        @if is_writable { (additions(visit, &place)) }
        div #objects {
            (Form::new(visit, deletion::PATH, &place).with(list))
            (html::pager("/objects", &[place[0], place[1], ("q", q)], ("after", after), listing.next_after()))
        }
    };
    Ok(html::page(visit, Tab::Buckets, &format!("{bucket}/{prefix}"), main))
}

/// `place` has the bucket and the prefix.
fn additions(visit: &Visit, place: &[(&str, &str)]) -> Markup {
    let form = Form::new(visit, "/folder/create", place);
    let folder = html! {
        div.row {
            input name="name" value=(form.typed("name", "")) placeholder="Folder name" aria-label="Folder name" required;
            button { "Create folder" }
        }
    };
    html! {
        div.stack {
            div.row.top {
                label.row.grow { "Upload files here" input type="file" multiple data-upload=(html::url("/object/upload", place)); }
                (form.with(folder))
            }
            div #uploading role="status" hidden {}
        }
    }
}

/// The way to each segment of a key or a prefix.
pub(super) fn trail(bucket: &BucketName, prefix: &str) -> Vec<(String, String)> {
    let mut trail = html::trail(Some(&NamespaceId::of_bucket(bucket.clone())));
    trail.push(("Files".to_owned(), files_url(bucket, "")));
    let mut end = 0;
    for segment in prefix.split_inclusive('/') {
        end += segment.len();
        trail.push((segment.trim_end_matches('/').to_owned(), files_url(bucket, &prefix[..end])));
    }
    trail
}
