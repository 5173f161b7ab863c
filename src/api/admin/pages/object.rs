//! One object: what it is, and what it holds.

use axum::response::Response;
use bytes::Bytes;
use maud::{Markup, html};

use super::place::Place;
use super::{Page, deletion, object_access, objects};
use crate::error::Result;
use crate::html::{self, Tab, section};
use crate::visit::{Input, Visit};
use crate::{download, exposure};
use mini_formats::{image, json};
use mini_store::{BucketName, Lock, Object, ObjectInfo};

const PREVIEW_BYTES: u64 = 256 << 10;

pub(crate) async fn download(visit: Visit, Input(place): Input<Place>) -> Result<Response> {
    Ok(download::attachment(place.open(&visit).await?, &place.key))
}

pub(crate) async fn image(visit: Visit, Input(place): Input<Place>) -> Result<Response> {
    let object = place.open(&visit).await?;
    Ok(match image::media_type(&start_of(&object, image::SIGNATURE_BYTES).await?) {
        Some(media_type) => download::as_image(media_type, download::body_of(object)),
        None => download::attachment(object, &place.key),
    })
}

async fn start_of(object: &Object, bytes: u64) -> Result<Bytes> {
    Ok(object.read(0..object.info.size().min(bytes)).await?)
}

pub(crate) async fn page(visit: Visit, Input(place): Input<Place>) -> Page {
    let (object, bucket) = (place.open(&visit).await?, place.bucket()?);
    let (info, store) = (&object.info, &visit.services.store);
    let mut facts = vec![
        ("Size", html! { (html::bytes(info.size())) }),
        ("Modified", html::moment(info.modified_nanos() / 1_000_000)),
        ("ETag", html! { code { (info.etag) } }),
    ];
    let current = store.versions().get(&bucket, &place.key, None).await;
    let is_old =
        place.version.is_some() && !current.is_ok_and(|it| it.info.version == info.version);
    if !is_old {
        facts.extend(expiry(&visit, &bucket, &place.key, info).map(|it| ("Expires", it)));
    }
    facts.extend(Some(("Lock", lock(info.attributes.lock))).filter(|it| !it.1.0.is_empty()));
    facts.extend(object_access::facts(&visit, &place, &info.attributes));
    facts.extend(info.version.map(|id| ("Version", html! { code { (id.to_string()) } })));
    facts.extend(
        info.attributes.headers.iter().map(|(name, value)| (&**name, html! { code { (value) } })),
    );
    let actions = html! {
        a.button href=(place.url("/download")) { "Download" }
        @if store.versions().mode(&bucket).is_some() {
            a.button href=(html::url("/versions", &[("bucket", &bucket), ("key", &place.key)])) { "Versions" }
        }
        @if store.buckets().require_writable(&bucket).is_ok() {
            @if let Some(id) = place.version.as_ref().filter(|_| is_old) {
                (place.restoring(&visit))
                a.button.danger href=(deletion::version_url(&bucket, &place.key, id)) { "Delete this version" }
            } @else {
                a.button.danger href=(place.url("/object/delete")) { "Delete" }
            }
        }
    };
    let version = place.version.as_deref().filter(|_| is_old);
    let is_public = exposure::anyone_reads(&visit, (&bucket, &place.key), version).await;
    let badges = html! {
        @if is_old { span.badge.warning { "old version" } }
        @if info.attributes.is_archived() { span.badge { "archived" } }
        @if is_public { span.badge.warning title="Anyone can read it, without keys" { "public" } }
    };
    let mut trail = objects::trail(&bucket, &place.key);
    let (name, _) = trail.pop().unwrap_or_default();
    let start = start_of(&object, PREVIEW_BYTES).await?;
    let main = html! {
        (html::heading(&trail, &name, badges, actions))
        @if is_old {
            p.notice.caution {
                strong { "This is an old version," } " of " (html::moment(info.modified_nanos() / 1_000_000)) ". Restore makes a copy of it the current file."
            }
        }
        (object_access::archive_notice(&visit, &place, &info.attributes))
        (section("Preview", html::card(preview(&place, &start, info.size()))))
        (section("Details", html::facts(facts)))
        (html::properties("Tags", &info.attributes.tags))
    };
    Ok(html::page(&visit, Tab::Buckets, &format!("{bucket}/{}", place.key), main))
}

/// When a lifecycle rule takes the current file, if one does.
fn expiry(visit: &Visit, bucket: &BucketName, key: &str, info: &ObjectInfo) -> Option<Markup> {
    let (catalog, day) = (&visit.services.catalog, visit.services.maintenance.lifecycle.day);
    let settings = catalog.settings().of_bucket(bucket)?;
    let (millis, rule) = settings.lifecycle.as_ref()?.expiry(day, key, info)?;
    Some(html! {
        @if catalog.needs().is_needed(bucket, key).ok()? {
            "Not while a table needs it"
        } @else {
            (html::moment(millis)) ", by the rule "
            a href={ (html::url("/settings", &[("bucket", bucket)])) "#expiry" } { (rule.id) }
        }
    })
}

/// Nothing if there is none.
pub(super) fn lock(Lock { retention, legal_hold }: Lock) -> Markup {
    html! {
        @if let Some(it) = retention { (it.mode.name().to_lowercase()) " until " (html::moment(it.until_millis)) " " }
        @if legal_hold == Some(true) { span.badge { "legal hold" } }
    }
}

/// HTML and SVG are text like any other.
fn preview(place: &Place, start: &[u8], size: u64) -> Markup {
    let text = String::from_utf8_lossy(start);
    html! {
        @if start.is_empty() {
            p.muted { "The object is empty." }
        } @else if image::media_type(start).is_some() {
            img.picture src=(place.url("/object/image")) alt=(place.key);
        } @else if start.contains(&0) {
            p.muted { "This is neither UTF-8 text nor a picture. Download it to look inside." }
        } @else {
            (html::text(json::indented(&text).as_deref().unwrap_or(&text)))
            @if size > PREVIEW_BYTES { p.muted { "These are the first " (html::bytes(PREVIEW_BYTES)) ". Download it for the rest." } }
        }
    }
}
