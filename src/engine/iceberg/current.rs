//! The rows of an Iceberg table's current snapshot. The errors are for people to read.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use serde::Deserialize;
use serde_json::Value;

use super::files::Files;
use super::halt::{Halt, Result};
use super::manifests::{Content, Manifest, Reader};
use super::rows::{Scan, Shape, delete_index};
use super::state::State;
use crate::handle::Tables;
use mini_catalog::{Location, Table};
use mini_formats::iceberg::model::MAIN;

/// Reads only the table's own files, so it may serve anyone who can read the table.
pub(crate) struct Current {
    pub(crate) schema: SchemaRef,
    pub(crate) location: Location,
    former: Vec<Location>,
    tables: Tables,
    state: State,
    shape: Shape,
}

impl Current {
    pub(crate) fn load(tables: &Tables, table: &Table) -> Result<Self, String> {
        Self::at(tables, table, None, None)
    }

    /// As if that `snapshot`, or the one of that tag or branch, were current.
    pub(crate) fn at(
        tables: &Tables,
        table: &Table,
        snapshot: Option<i64>,
        reference: Option<&str>,
    ) -> Result<Self, String> {
        let load = || -> Result<_> {
            let location = table.location.clone();
            let mut state =
                State::load(&Files::anywhere(tables, &location), tables.store.history().now())?;
            let unknown = |name| Halt::failed(format!("it has no tag or branch {name:?}"));
            let named = reference.map(|it| state.outline.refs.get(it).ok_or_else(|| unknown(it)));
            if let Some(id) = snapshot.or(named.transpose()?.map(|it| it.snapshot_id)) {
                go_back(&mut state, id)?;
            }
            let former = tables.catalog.locations().former(&state.table)?;
            let shape = Shape::of(&state.outline, false)?;
            let schema = Arc::new(Schema::new(shape.fields.clone()));
            Ok(Self { schema, location, former, tables: tables.clone(), state, shape })
        };
        load().map_err(|halt| halt.detail)
    }

    /// Gives `take` each batch until it returns false.
    pub(crate) fn read(&self, take: impl FnMut(RecordBatch) -> bool) -> Result<(), String> {
        let files = Files::confined(&self.tables, &self.location, self.former.clone());
        let read = read_current(&files, &self.state, &self.shape, take);
        read.map_err(|halt| format!("{}: {}", self.state.table.id, halt.detail))
    }
}

/// With the schema that the snapshot had.
fn go_back(State { outline, contents, .. }: &mut State, id: i64) -> Result<()> {
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(default)]
        schemas: Vec<Value>,
    }
    let snapshot = outline.snapshots.get(&id);
    let snapshot = snapshot.ok_or_else(|| Halt::failed(format!("it has no snapshot {id}")))?;
    let Metadata { schemas } = serde_json::from_slice(contents)?;
    let schema_id = snapshot.schema_id.unwrap_or(outline.schema.0);
    if let Some(schema) = schemas.iter().find(|it| it["schema-id"] == schema_id) {
        outline.schema = (schema_id, schema.to_string());
    }
    outline.refs.entry(MAIN.to_owned()).or_default().snapshot_id = id;
    Ok(())
}

/// The oldest rows first.
pub(super) fn read_current(
    files: &Files,
    State { outline, .. }: &State,
    shape: &Shape,
    mut take: impl FnMut(RecordBatch) -> bool,
) -> Result<()> {
    let Some(current) = outline.current() else { return Ok(()) };
    let manifests = Reader::default().manifests_of(files, current)?;
    let (index, mut scan) = (delete_index(&manifests, outline), Scan::new(files, shape));
    let live = manifests.iter().flat_map(Manifest::live);
    let mut data: Vec<_> = live.filter(|it| it.content == Content::Data).collect();
    data.sort_by_key(|it| it.sequence_number);
    let mut wants_more = true;
    for file in data {
        scan.read(file, &index.for_file(file), |batch| {
            wants_more = take(batch);
            Ok(wants_more)
        })?;
        if !wants_more {
            break;
        }
    }
    Ok(())
}
