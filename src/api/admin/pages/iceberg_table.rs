//! What an Iceberg table's or view's metadata says.

use std::collections::HashMap;

use maud::{Markup, html};

use super::PAGE_SIZE;
use super::contents::{self, Contents};
use crate::html::{self, Series, count, known, section};
use crate::iceberg_metadata;
use mini_catalog::Table;
use mini_formats::iceberg::{Snapshot, Summary};
use mini_maintenance::jobs::SWITCH;
use mini_store::Store;

const SERIES: [Series; 3] = [
    Series { name: "Rows", unit: " rows", show: count },
    Series { name: "Data files", unit: " data files", show: count },
    Series { name: "Size of the files", unit: "", show: html::bytes },
];

/// `skipped` is the number of snapshots on earlier pages.
pub(super) fn contents(store: &Store, table: &Table, skipped: Option<u64>) -> Contents {
    let (metadata, _lease) = match iceberg_metadata::of(store, table) {
        Ok(read) => read,
        Err(error) => return Contents::unreadable(error.message),
    };
    let mut facts = vec![
        ("Metadata", html! { code { (table.metadata_location.as_deref().unwrap_or_default()) } }),
        ("Format version", html! { (metadata.format_version) }),
    ];
    let partitions = metadata.partition_fields.iter();
    let partitions: Vec<_> =
        partitions.map(|it| format!("{} ({})", it.name, it.transform)).collect();
    facts.extend(
        (!partitions.is_empty()).then(|| ("Partitioned by", html! { (partitions.join(", ")) })),
    );
    let changed =
        metadata.last_updated_ms.or(metadata.view_version.as_ref().map(|it| it.timestamp_ms));
    facts.extend(changed.map(|millis| ("Changed", html::moment(millis))));

    let columns = metadata.fields.iter().map(|it| (&*it.name, it.type_name(), !it.required));
    let structure = html! {
        (contents::schema(columns))
        (html::properties("Properties", &metadata.properties))
    };
    let switches = Vec::from_iter(metadata.properties.get(SWITCH).map(|it| it.trim().to_owned()));
    let shared = Contents { facts, structure, switches, ..Contents::default() };
    if let Some(view) = metadata.view_version.as_ref() {
        let queries = view.representations.iter().map(|it| (&it.dialect, html::text(&it.sql)));
        return Contents { history: section("SQL", html::facts(queries)), ..shared };
    }
    let current = metadata.current_snapshot();
    Contents {
        tiles: vec![
            ("Rows", iceberg_metadata::rows(&metadata)),
            ("Data files", known(current.map_or(Some(0), Snapshot::data_files))),
            ("Snapshots", count(metadata.snapshots.len() as u64)),
        ],
        history: section("Snapshots", snapshots(&metadata, table, skipped)),
        ..shared
    }
}

fn snapshots(metadata: &Summary, table: &Table, skipped: Option<u64>) -> Markup {
    let mut all: Vec<_> = metadata.snapshots.iter().collect();
    all.sort_by_key(|it| it.timestamp_ms);
    let start = skipped.unwrap_or(0) as usize;
    let shown: Vec<_> = all.iter().rev().skip(start).take(PAGE_SIZE).copied().collect();
    let next = (all.len().saturating_sub(start) > PAGE_SIZE).then(|| (start + PAGE_SIZE) as u64);

    // Only the current snapshot's ancestors are plotted: another branch's rows would zigzag.
    let mut parents: HashMap<_, _> =
        all.iter().map(|it| (it.snapshot_id, it.parent_snapshot_id)).collect();
    let mut ancestor = metadata.current_snapshot_id;
    while let Some(id) = ancestor {
        ancestor = parents.remove(&id).flatten();
    }
    let point = |it: &&Snapshot| {
        (format!("snapshot {}", it.snapshot_id), [it.exact_rows(), it.data_files(), it.bytes()])
    };
    let points = shown.iter().filter(|it| !parents.contains_key(&it.snapshot_id)).map(point);

    let rows = html! {
        @for snapshot in &shown {
            tr {
                td {
                    code.whole { (snapshot.snapshot_id) }
                    @for (name, _) in metadata.refs.iter().filter(|(_, it)| it.snapshot_id == snapshot.snapshot_id) {
                        " " span.badge.iceberg { (name) }
                    }
                }
                td.muted { (html::moment(snapshot.timestamp_ms)) }
                td { (snapshot.operation()) }
                td.number { (iceberg_metadata::rows_of(snapshot)) }
            }
        }
    };
    let list = html::table(&["Snapshot", "Committed", "Operation", "#Rows"], rows, "No snapshots.");
    contents::history(&table.id, (&SERIES, points.collect()), list, [skipped, next])
}
