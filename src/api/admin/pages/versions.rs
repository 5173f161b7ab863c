//! The versions and delete markers of one object, or of all under a prefix.

use maud::{Markup, html};
use serde::Deserialize;

use super::object::lock;
use super::place::Place;
use super::{PAGE_SIZE, Page, deletion};
use crate::error::Error;
use crate::html::{self, Tab, files_url};
use crate::visit::Visit;
use mini_catalog::NamespaceId;
use mini_store::{BucketName, ListQuery, MAX_KEY_BYTES, Noncurrent, Version};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Query {
    bucket: String,
    key: String,
    prefix: String,
    /// A version's id, a colon and its key.
    after: String,
}

pub(crate) fn page(visit: &Visit, query: Query) -> Page {
    let Query { bucket, key, prefix, after } = &query;
    let bucket: BucketName = bucket.parse().map_err(Error::invalid)?;
    visit.services.store.buckets().require(&bucket)?;
    let wanted = if key.is_empty() { prefix } else { key };
    if wanted.len() > MAX_KEY_BYTES {
        return Err(Error::invalid("a prefix, like a key, has at most 1024 bytes"));
    }
    let (after_id, after_key) = after.split_once(':').unzip();
    let after_id = after_id.map(str::parse).transpose().map_err(Error::invalid)?;
    let query = ListQuery {
        prefix: wanted,
        delimiter: "",
        after: after_key.unwrap_or_default(),
        limit: PAGE_SIZE + 1,
    };
    let listing = visit.services.store.versions().list(&bucket, query, after_id)?;
    let found = listing.entries.iter().filter(|it| key.is_empty() || it.key == *key);
    let found: Vec<_> = found.filter_map(|it| Some((&it.key, it.version.as_ref()?))).collect();
    let next = found
        .get(PAGE_SIZE)
        .map(|_| found[PAGE_SIZE - 1])
        .map(|(key, it)| format!("{}:{key}", it.id));
    let rows = html! { @for (key, version) in found.iter().take(PAGE_SIZE) { (row(visit, &bucket, key, version)) } };

    let mut trail = html::trail(Some(&NamespaceId::of_bucket(bucket.clone())));
    trail.push(("Files".to_owned(), files_url(&bucket, html::folder_of(wanted))));
    let title = format!("Versions of {bucket}/{wanted}");
    let list = if key.is_empty() { "folder.0" } else { "key.0" };
    let actions = html! {
        @if found.is_empty() {
        } @else if wanted.is_empty() {
            a.button.danger href=(deletion::emptying_url(&bucket)) { "Empty the bucket" }
        } @else {
            a.button.danger href=(html::url(deletion::PATH, &[("bucket", &bucket), (list, wanted), ("version", deletion::ALL)])) { "Delete all versions" }
        }
    };
    let main = html! {
        (html::heading(&trail, &title, html! {}, actions))
        div #versions {
            (html::table(&["Key", "Version", "Lock", "#Size", "#Modified", "#"], rows, "No versions here."))
            (html::pager("/versions", &[("bucket", &bucket), ("key", key), ("prefix", prefix)], ("after", after), next.as_deref()))
        }
    };
    Ok(html::page(visit, Tab::Buckets, &title, main))
}

fn row(visit: &Visit, bucket: &str, key: &str, version: &Version) -> Markup {
    let id = version.id.to_string();
    let place = Place { bucket: bucket.to_owned(), key: key.to_owned(), version: Some(id.clone()) };
    html! {
        tr {
            td.name { (key) }
            td { code { (id) } @if version.is_latest { " " span.badge { "latest" } } }
            td { @if let Some(info) = &version.info { (lock(info.attributes.lock)) } }
            td.number { (version.info.as_ref().map_or_else(|| "delete marker".to_owned(), |it| html::bytes(it.size()))) }
            td.number.muted { (html::moment(version.modified_nanos / 1_000_000)) }
            td.number {
                @if version.info.is_some() {
                    @if !version.is_latest { (place.restoring(visit)) " " }
                    a href=(place.url("/object")) { "Preview" } " · "
                    a href=(place.url("/download")) { "Download" } " · "
                }
                a href=(deletion::version_url(bucket, key, &id)) { "Delete" }
            }
        }
    }
}

/// Such as `2 old versions`, for those that there are.
pub(super) fn counts(old: Noncurrent) -> impl Iterator<Item = String> {
    let all = [(old.versions, "old version"), (old.markers, "delete marker")];
    all.into_iter().filter(|(count, _)| *count > 0).map(|(count, it)| html::counted(count, it))
}
