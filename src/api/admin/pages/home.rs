//! The home page: every bucket.

use maud::{Markup, html};

use super::{Page, versions};
use crate::error::Result;
use crate::html::{self, Form, Tab, bytes, count, section};
use crate::visit::Visit;
use crate::{exposure, lookup, snippets};
use mini_auth::Grant;
use mini_catalog::{Bucket, Format, NamespaceId, Paging};
use mini_http::Port;

/// Counting stops here, so that the page stays quick.
const MAX_COUNTED_TABLES: usize = 10_000;

pub(crate) fn page(visit: &Visit) -> Page {
    let buckets = visit.services.catalog.buckets().list(&Grant::unrestricted())?;
    let (mut rows, mut has_tables) = (Vec::new(), false);
    for bucket in &buckets {
        let (markup, tables) = row(visit, bucket)?;
        rows.push(markup);
        has_tables |= tables > 0;
    }
    let apis = [
        ("S3", visit.endpoints.s3()),
        ("Lance catalog", visit.endpoints.url(Port::Lance)),
        ("Iceberg catalog", visit.endpoints.url(Port::Iceberg)),
    ];
    let form = Form::new(visit, "/bucket/create", &[]);
    let formats = [
        (Format::Lance.name(), "Lance tables"),
        (Format::Iceberg.name(), "Iceberg tables"),
        ("", "Plain objects"),
    ];
    let create = html! {
        div.row {
            input name="name" value=(form.typed("name", "")) placeholder="Bucket name" aria-label="Bucket name" required;
            select name="format" aria-label="Format" {
                @for (value, text) in formats { option value=(value) selected[value == form.typed("format", formats[0].0)] { (text) } }
            }
            button.primary { "Create bucket" }
        }
    };
    let headings = ["Name", "Format", "Endpoint", "#Tables", "#Objects", "#Size"];
    let main = html! {
        div.row.top { h1.grow { "Buckets" } (form.with(create)) }
        div.tiles {
            @for (name, url) in apis {
                (html::tile(name, html! { code { (url.as_deref().unwrap_or("off")) } }))
            }
        }
        div #buckets {
            (html::table(&headings, html! { @for row in rows { (row) } }, "There are no buckets yet."))
        }
        @if !has_tables { (section("Get started", how_to_start(visit, &buckets))) }
    };
    Ok(html::page(visit, Tab::Buckets, "Buckets", main))
}

/// Also returns the number of tables.
fn row(visit: &Visit, bucket: &Bucket) -> Result<(Markup, usize)> {
    let id = NamespaceId::of_bucket(bucket.name.clone());
    if let Some(remote) = visit.services.store.buckets().remote(&bucket.name) {
        return Ok((remote_row(visit, bucket, &id, remote.url()), 1));
    }
    let paging = Paging { after: "", limit: MAX_COUNTED_TABLES };
    let tables = lookup::tables(&visit.services.catalog, Some(&id), paging, |_| true)?;
    let usage = visit.services.store.objects().usage(&bucket.name, "")?;
    let old = visit.services.store.versions().noncurrent(&bucket.name)?;
    let endpoint = match bucket.format {
        Some(format) => visit.endpoints.url(Port::of_catalog(format)),
        None => visit.endpoints.s3(),
    };
    let (files, contents) = (html::files_url(&bucket.name, ""), html::url_of("/namespace", &id));
    let is_only_files = bucket.format.is_none() && tables.items.is_empty();
    let markup = html! {
        tr {
            td.name { a href=(if is_only_files { &files } else { &contents }) { (*bucket.name) } }
            td.badges { (html::format_badge(bucket.format)) (exposure::bucket_badge(visit, &bucket.name)) }
            td { code { (endpoint.as_deref().unwrap_or("off")) } }
            td.number { (count(tables.items.len() as u64)) @if tables.next.is_some() { "+" } }
            td.number {
                a href=(files) { (count(usage.objects)) }
                @for it in versions::counts(old) {
                    a.aside href=(html::url("/versions", &[("bucket", &bucket.name)])) { "+ " (it) }
                }
            }
            td.number {
                (bytes(usage.bytes))
                @if old.bytes > 0 { span.aside { "+ " (bytes(old.bytes)) } }
            }
        }
    };
    Ok((markup, tables.items.len()))
}

/// Nothing is counted, so that the page neither waits for the far side nor fails with it.
fn remote_row(visit: &Visit, bucket: &Bucket, id: &NamespaceId, url: &str) -> Markup {
    html! {
        tr {
            td.name { a href=(html::url_of("/namespace", id)) { (*bucket.name) } }
            td.badges { (html::format_badge(bucket.format)) (exposure::bucket_badge(visit, &bucket.name)) }
            td { span.muted { "mounted from " } code { (url) } }
            td.number colspan="3" {
                a href=(html::files_url(&bucket.name, "")) { "Objects" } " · " a href="/cloud#mounts" { "Cache" }
            }
        }
    }
}

fn how_to_start(visit: &Visit, buckets: &[Bucket]) -> Markup {
    let first = |format| Some((format, buckets.iter().find(|it| it.format == Some(format))?));
    match first(Format::Lance).or(first(Format::Iceberg)) {
        Some((format, bucket)) => html! {
            div.stack {
                p.muted { "Write a first table into " code { (*bucket.name) } " from Python, then reload this page." }
                (snippets::starting(visit, format, &NamespaceId::of_bucket(bucket.name.clone())))
            }
        },
        None => html::card(html! {
            p { "Tables live in table buckets. Create one above, or name them when you start the server:" }
            code { "mini -tableBucket=warehouse,vectors:LANCE" }
            p.muted { "This page then shows the code that writes a first table." }
        }),
    }
}
