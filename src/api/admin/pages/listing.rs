//! Lists of namespaces and tables.

use maud::{Markup, html};
use serde::Deserialize;

use super::{PAGE_SIZE, Page, deregistered};
use crate::error::Result;
use crate::html::{self, Form, Tab, section, url_of};
use crate::visit::{Visit, namespace_id};
use crate::{exposure, iceberg_metadata, lookup, snippets};
use mini_catalog::{Format, Kind, NamespaceId, Paging, Table};
use mini_formats::lance::{self as manifest, Dataset, StoredTable};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Query {
    id: String,
    q: String,
    after: String,
    after_namespace: String,
    /// The location of the table that has just been deregistered.
    deregistered: String,
}

impl Query {
    fn matches(&self, path: &str) -> bool {
        path.to_lowercase().contains(&self.q.trim().to_lowercase())
    }

    fn pager(&self, path: &str, cursor: (&str, &str), next: Option<&str>) -> Markup {
        html::pager(path, &[("id", &self.id), ("q", &self.q)], cursor, next)
    }

    fn if_empty(&self) -> &'static str {
        if self.q.is_empty() { "None yet." } else { "Nothing matches." }
    }
}

pub(crate) fn all_tables(visit: &Visit, query: Query) -> Page {
    let main = html! {
        div.row { h1.grow { "Tables" } (html::search("/tables", &[], &query.q, "Search all buckets")) }
        div #tables { (tables(visit, "/tables", None, &query)?) }
    };
    Ok(html::page(visit, Tab::Tables, "Tables", main))
}

/// A bucket's or a namespace's page, with all that is below it.
pub(crate) fn namespace(visit: &Visit, query: Query) -> Page {
    let (catalog, id) = (&visit.services.catalog, namespace_id(&query.id)?);
    let format = catalog.buckets().get(&id.bucket)?.format;
    let properties = lookup::properties(catalog, &id)?;
    let name = id.levels().next_back().unwrap_or(&id.bucket);
    let (notice, deregistered) = deregistered::notice_and_list(visit, &id, &query.deregistered)?;
    let badges = html! { (html::format_badge(format)) (exposure::bucket_badge(visit, &id.bucket)) };
    let actions = html! {
        (html::search("/namespace", &[("id", &query.id)], &query.q, "Search in here"))
        a.button href=(html::files_url(&id.bucket, &id.dir())) { "Files" }
        @if id.is_bucket() { a.button href=(html::url("/settings", &[("bucket", &id.bucket)])) { "Settings" } }
        a.button.danger href=(url_of("/namespace/drop", &id)) { "Drop" }
    };
    let main = html! {
        (html::heading(&html::trail(id.parent().as_ref()), name, badges, actions))
        (notice)
        (section("Tables", tables(visit, "/namespace", Some(&id), &query)?))
        (deregistered)
        @if let Some(format) = format { (section("Write a table here", snippets::starting(visit, format, &id))) }
        div.columns {
            (section("Namespaces", namespaces(visit, &id, &query)?))
            div.column { (forms(visit, &id, format)) (html::properties("Properties", &properties)) }
        }
    };
    Ok(html::page(visit, Tab::Buckets, &id.to_string(), main))
}

/// The part of an id that lies below `top`.
fn below(top: Option<&NamespaceId>, parts: &[&str]) -> String {
    parts[top.map_or(0, |top| top.parts().len())..].join("/")
}

fn namespaces(visit: &Visit, top: &NamespaceId, query: &Query) -> Result<Markup> {
    let after = namespace_id(&query.after_namespace).ok();
    let matches = |it: &NamespaceId| query.matches(&below(Some(top), &it.parts()));
    let range = (after.as_ref(), PAGE_SIZE + 1);
    let all = lookup::namespaces(&visit.services.catalog, top, range, matches)?;
    let next = (all.len() > PAGE_SIZE).then(|| all[PAGE_SIZE - 1].to_string());
    let rows = html! {
        @for id in all.iter().take(PAGE_SIZE) {
            tr { td.name { a href=(url_of("/namespace", id)) { (below(Some(top), &id.parts())) } } }
        }
    };
    Ok(html! {
        (html::table(&["Name"], rows, query.if_empty()))
        (query.pager("/namespace", ("after_namespace", &query.after_namespace), next.as_deref()))
    })
}

fn tables(visit: &Visit, path: &str, top: Option<&NamespaceId>, query: &Query) -> Result<Markup> {
    let paging = Paging { after: &query.after, limit: PAGE_SIZE };
    let page = lookup::tables(&visit.services.catalog, top, paging, |table| {
        query.matches(&below(top, &table.id.parts()))
    })?;
    let rows = html! {
        @for table in &page.items {
            @let (id, (rows, changed)) = (&table.id, glance(visit, table));
            @let usage = visit.services.store.objects().usage(id.bucket(), &table.location.dir())?;
            tr {
                td.name { a href=(url_of("/table", id)) { (id.name()) } }
                td { a.muted href=(url_of("/namespace", &id.namespace)) { (id.namespace.to_string()) } }
                td { (html::format_badge(Some(table.kind.format()))) }
                td.number { (rows) }
                td.number { (html::bytes(usage.bytes)) }
                td.number.muted { @if let Some(millis) = changed { (html::moment(millis)) } }
            }
        }
    };
    let headings = ["Name", "Namespace", "Format", "#Rows", "#Size", "#Changed"];
    Ok(html! {
        (html::table(&headings, rows, query.if_empty()))
        (query.pager(path, ("after", &query.after), page.next.as_deref()))
    })
}

/// A table's rows, and the time of its last commit.
fn glance(visit: &Visit, table: &Table) -> (String, Option<i64>) {
    let store = &visit.services.store;
    let found = match table.kind {
        Kind::IcebergView => Some(("view".to_owned(), None)),
        Kind::IcebergTable => {
            let read = iceberg_metadata::of(store, table).ok();
            read.map(|(it, _)| (iceberg_metadata::rows(&it), it.last_updated_ms))
        }
        Kind::LanceTable => {
            match Dataset::new(&StoredTable { store, location: &table.location }).manifest(None) {
                Err(manifest::Error::NoVersions) => Some(("only declared".to_owned(), None)),
                read => read.ok().map(|it| (html::known(it.rows()), Some(it.committed_millis()))),
            }
        }
    };
    found.unwrap_or_else(|| ("can't read".to_owned(), None))
}

fn forms(visit: &Visit, id: &NamespaceId, format: Option<Format>) -> Markup {
    let [creating, registering] = ["/namespace/create", "/table/register"]
        .map(|action| Form::new(visit, action, &[("id", &id.to_string()), ("form", "new")]));
    let create = html! {
        div.row {
            input.grow name="name" value=(creating.typed("name", "")) placeholder="Namespace name" aria-label="Namespace name" required;
            button { "Create namespace" }
        }
    };
    let (hint, ending) = match format {
        Some(Format::Lance) => ("The directory of a Lance dataset in this bucket", ""),
        Some(Format::Iceberg) => {
            ("The metadata file of an Iceberg table in this bucket", "/metadata/….metadata.json")
        }
        None => ("A Lance dataset's directory, or an Iceberg table's metadata file", ""),
    };
    let register = html! {
        div.stack {
            (registering.field("location", html! {
                input name="location" value=(registering.typed("location", "")) placeholder={ "s3://" (*id.bucket) "/path" (ending) } aria-label="Location" required;
            }))
            (registering.field("name", html! {
                div.row {
                    input.grow name="name" value=(registering.typed("name", "")) placeholder="Table name" aria-label="Table name" required;
                    button { "Register table" }
                }
            }))
            p.muted { (hint) ". No file is moved." }
        }
    };
    html! {
        (section("New namespace", html::card(creating.with(create))))
        (section("Register existing files", html::card(registering.with(register))))
    }
}
