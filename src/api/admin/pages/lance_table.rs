//! What a Lance table's manifests say.

use maud::{Markup, html};

use super::PAGE_SIZE;
use super::contents::{self, Contents};
use crate::html::{self, Series, count, known, section};
use crate::rows;
use mini_catalog::Table;
use mini_formats::lance::{Dataset, Error, Manifest, Order, StoredTable};
use mini_maintenance::jobs::SWITCH;
use mini_store::Store;

/// A manifest lists every fragment, so a page of history ends early once it has read this much.
const HISTORY_BYTES: u64 = 16 << 20;
const MAX_TAGS: usize = 500;
const SERIES: [Series; 3] = [
    Series { name: "Rows", unit: " rows", show: count },
    Series { name: "Fragments", unit: " fragments", show: count },
    Series { name: "Size of the data files", unit: "", show: html::bytes },
];

pub(super) fn contents(store: &Store, table: &Table, after: Option<u64>) -> Contents {
    let files = StoredTable { store, location: &table.location };
    let dataset = Dataset::new(&files);
    let or_problem = |read: Result<Markup, Error>| read.unwrap_or_else(html::problem);
    let history = || {
        html! {
            (section("Versions", or_problem(versions(&dataset, table, after))))
            (section("Tags", or_problem(tags(&dataset, table))))
        }
    };
    let manifest = match dataset.manifest(None) {
        Ok(manifest) => manifest,
        Err(Error::NoVersions) => {
            let notice = html! { p.notice { "This table is declared, and nothing has been written to it yet." } };
            return Contents { notice, ..Contents::default() };
        }
        Err(error) => return Contents { history: history(), ..Contents::unreadable(error) },
    };
    let columns = manifest.schema.fields.iter().map(|it| (&*it.name, it.type_name(), it.nullable));
    Contents {
        notice: html! {},
        tiles: vec![
            ("Rows", known(manifest.rows())),
            ("Deleted rows", known(manifest.deleted_rows())),
            ("Fragments", count(manifest.fragments.len() as u64)),
            ("Version", manifest.file.version.to_string()),
        ],
        facts: facts(&dataset, &manifest),
        structure: html! {
            (contents::schema(columns))
            (section("Indices", or_problem(indices(&dataset, &manifest))))
            (html::properties("Table metadata", &manifest.table_metadata))
            (html::properties("Schema metadata", &manifest.schema.metadata))
        },
        history: history(),
        switches: [&manifest.config, &manifest.table_metadata]
            .into_iter()
            .filter_map(|it| it.get(SWITCH).cloned())
            .collect(),
    }
}

fn facts(dataset: &Dataset<'_>, manifest: &Manifest) -> Vec<(&'static str, Markup)> {
    let list = |names: Vec<String>| (!names.is_empty()).then(|| names.join(", "));
    let texts = [
        ("Written by", manifest.writer.as_ref().map(|it| format!("{} {}", it.library, it.version))),
        ("File format", manifest.storage_format.clone()),
        ("Features", list(manifest.writer_features.names())),
        ("Branches", dataset.branch_names().map_or_else(|error| Some(error.to_string()), list)),
    ];
    texts.into_iter().filter_map(|(name, text)| Some((name, html! { (text?) }))).collect()
}

fn indices(dataset: &Dataset<'_>, manifest: &Manifest) -> Result<Markup, Error> {
    let rows = html! {
        @for index in dataset.indices(manifest)? {
            tr {
                td.name { (index.name) }
                td { code { (index.columns.join(", ")) } }
                td { (index.kind.as_deref().unwrap_or("unknown")) }
                td.number { (index.segments) }
                td.number.warning[index.unindexed_rows != Some(0)] { (known(index.unindexed_rows)) }
            }
        }
    };
    Ok(html::table(
        &["Name", "Columns", "Type", "#Segments", "#Unindexed rows"],
        rows,
        "No indices.",
    ))
}

fn tags(dataset: &Dataset<'_>, table: &Table) -> Result<Markup, Error> {
    let names = dataset.tag_names()?;
    let rows = html! {
        @for name in names.iter().take(MAX_TAGS) {
            tr {
                td.name { (rows::link(&table.id, ("tag", name), name)) }
                @match dataset.tag(name) {
                    Ok(tag) => { td { (tag.branch.as_deref().unwrap_or("main")) } td.number { (tag.version) } }
                    Err(error) => td.reason colspan="2" { (error.to_string()) },
                }
            }
        }
        @if names.len() > MAX_TAGS {
            tr { td.muted colspan="3" { "and " (names.len() - MAX_TAGS) " more" } }
        }
    };
    Ok(html::table(&["Name", "Branch", "#Version"], rows, "No tags."))
}

fn versions(dataset: &Dataset<'_>, table: &Table, after: Option<u64>) -> Result<Markup, Error> {
    let mut page = dataset.versions(Order::NewestFirst, after, PAGE_SIZE)?;
    let mut bytes = 0;
    let too_many = page.versions.iter().position(|file| {
        bytes += file.size;
        bytes > HISTORY_BYTES
    });
    if let Some(last) = too_many.filter(|last| last + 1 < page.versions.len()) {
        page.next = Some(page.versions[last].version);
        page.versions.truncate(last + 1);
    }

    let (mut rows, mut points) = (Vec::new(), Vec::new());
    for file in &page.versions {
        let read = dataset.read(file);
        let known_rows = read.as_ref().ok().and_then(Manifest::rows);
        let figures = |it: &Manifest| [known_rows, Some(it.fragments.len() as u64), it.bytes()];
        points.extend(read.iter().map(|it| (format!("version {}", file.version), figures(it))));
        let version = file.version.to_string();
        rows.push(html! {
            tr {
                td { (rows::link(&table.id, ("version", &version), &version)) }
                @match read {
                    Ok(manifest) => {
                        td.muted {
                            (html::moment(manifest.committed_millis()))
                            @if let Some(job) = dataset.maintenance_job(&manifest) { " by maintenance (" (job) ")" }
                        }
                        td.number { (count(manifest.fragments.len() as u64)) }
                        td.number { (known(known_rows)) }
                    }
                    Err(error) => td.reason colspan="3" { (error.to_string()) },
                }
            }
        });
    }
    let headings = ["Version", "Committed", "#Fragments", "#Rows"];
    let list = html::table(&headings, html! { @for row in rows { (row) } }, "No older versions.");
    Ok(contents::history(&table.id, (&SERIES, points), list, [after, page.next]))
}
