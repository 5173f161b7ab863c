//! Adds rows to a table that is there, or puts them in the place of its own, as one snapshot on top
//! of whatever writers have done meanwhile.

use std::collections::BTreeMap;

use arrow::datatypes::Fields;
use serde::Deserialize;

use super::create::{main_at, write_rows};
use super::files::Files;
use super::halt::{Halt, Result};
use super::manifests::{self, Entry, Listing, Manifest, Partition, Reader, Status};
use super::replace::{ENTRIES_PER_MANIFEST, MAX_ATTEMPTS, family, new_snapshot_id, summary};
use super::rows::{Fanout, Partitioner, Shape};
use super::state::State;
use crate::data;
use crate::handle::Tables;
use crate::import::Batches;
use mini_catalog::{Location, Table};
use mini_formats::iceberg::commit::Update;
use mini_formats::iceberg::model::{MAIN, Snapshot};
use mini_store::Moment;
use mini_util::clock;

pub(super) const ALWAYS_LATE: &str = "other writers kept committing first; import again";

pub(crate) struct Loader {
    tables: Tables,
    pub(super) since: Moment,
    former: Vec<Location>,
    pub(super) state: State,
    pub(super) shape: Shape,
    pub(super) partitioner: Partitioner,
    spec_id: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Defaults {
    #[serde(default)]
    default_spec_id: i32,
}

impl Loader {
    pub(crate) fn of(tables: &Tables, table: &Table) -> data::Result<Self> {
        let since = tables.store.history().now();
        let open = || -> Result<_> {
            let tables = tables.as_of(since);
            let state = State::load(&Files::anywhere(&tables, &table.location), since)?;
            let spec_id = serde_json::from_slice::<Defaults>(&state.contents)?.default_spec_id;
            let spec = state.outline.specs.get(&spec_id);
            let spec = spec.ok_or_else(|| Halt::failed("it lacks its own partition spec"))?;
            let former = tables.catalog.locations().former(&state.table)?;
            let shape = Shape::of(&state.outline, false)?;
            let partitioner = Partitioner::of(spec, &shape)?;
            Ok(Self { tables, since, former, state, shape, partitioner, spec_id })
        };
        open().map_err(|halt| refusal(table, &halt))
    }

    pub(crate) fn columns(&self) -> &Fields {
        &self.shape.fields
    }

    /// What writing holds, beyond what it does for a new table.
    pub(crate) fn memory_bytes(&self) -> u64 {
        if self.partitioner.is_whole_table() { 0 } else { Fanout::MEMORY_BYTES }
    }

    /// Whether a column that is left out may stand for another value than null.
    pub(crate) fn has_defaults(&self) -> bool {
        self.state.outline.schema.1.contains("\"write-default\"")
    }

    /// `batches` have the table's [`Self::columns`]. Returns the snapshot's id. Blocks.
    pub(crate) fn load(
        &self,
        batches: Batches,
        overwrites: bool,
        threads: usize,
    ) -> data::Result<i64> {
        let (files, id) = (self.files(), new_snapshot_id());
        let load = || {
            let mut added = self.write(&files, id, batches, threads)?;
            let before_manifests = files.mark();
            for _ in 0..MAX_ATTEMPTS {
                if commit(&files, &self.state_now(&files)?, id, &mut added, overwrites)? {
                    return Ok(id);
                }
                files.discard_from(before_manifests);
            }
            Err(Halt::failed(ALWAYS_LATE))
        };
        load().map_err(|halt| refusal(&self.state.table, &halt))
    }

    pub(super) fn files(&self) -> Files {
        Files::confined(&self.tables, &self.state.table.location, self.former.clone())
    }

    pub(super) fn state_now(&self, files: &Files) -> Result<State> {
        let state = State::load(files, self.since)?;
        match state.outline.schema.0 == self.state.outline.schema.0 {
            true => Ok(state),
            false => Err(Halt::failed("its schema has changed meanwhile; import again")),
        }
    }

    fn write(
        &self,
        files: &Files,
        id: i64,
        batches: Batches,
        threads: usize,
    ) -> Result<Vec<Entry>> {
        let outline = &self.state.outline;
        if self.partitioner.is_whole_table() {
            let partition = Partition::whole_table(self.spec_id);
            return write_rows(files, outline, (id, &partition), batches, threads);
        }
        let mut fanout = Fanout::new(files, &self.shape, outline, &self.partitioner, (id, 0));
        for batch in batches.rows {
            fanout.write(batch.map_err(Halt::failed)?)?;
        }
        fanout.finish()
    }
}

/// False if another writer was first.
pub(super) fn commit(
    files: &Files,
    state: &State,
    id: i64,
    added: &mut [Entry],
    overwrites: bool,
) -> Result<bool> {
    let (outline, parent) = (&state.outline, state.outline.current());
    if parent.is_some_and(|it| it.manifest_list.is_none()) {
        return Err(Halt::skipped(
            "its snapshot has no manifest list; write to it once with any engine",
        ));
    }
    let number = (outline.version > 1).then_some(outline.last_sequence_number + 1);
    added.iter_mut().for_each(|it| it.sequence_number = number.unwrap_or(0));
    let (mut kept, mut gone) = (Vec::new(), BTreeMap::<_, Vec<Entry>>::new());
    match parent {
        Some(parent) if overwrites => {
            let manifests = Reader::default().manifests_of(files, parent)?;
            for entry in manifests.iter().flat_map(Manifest::live) {
                let entry = Entry { status: Status::Deleted, snapshot_id: id, ..entry.clone() };
                gone.entry(family(&entry)).or_default().push(entry);
            }
        }
        Some(parent) => kept = manifests::listed_in(files, parent)?,
        None => {}
    }
    kept.retain(|it| it.live_files() != Some(0));
    let groups = [&*added].into_iter().chain(gone.values().map(Vec::as_slice));
    let chunks = groups.flat_map(|it| it.chunks(ENTRIES_PER_MANIFEST));
    let new = chunks.map(|it| manifests::write(files, outline, id, it));
    let new = new.collect::<Result<Vec<Listing>>>()?;

    let operation = if overwrites { "overwrite" } else { "append" };
    let gone: Vec<_> = gone.values().flatten().collect();
    let mut summary = summary(operation, added, &gone, &[]);
    if let Some(parent) = parent.filter(|_| !overwrites) {
        add_totals(&mut summary, &parent.summary);
    }
    let mut snapshot = Snapshot {
        snapshot_id: id,
        parent_snapshot_id: parent.map(|it| it.snapshot_id),
        sequence_number: number,
        timestamp_ms: clock::now_millis(),
        summary,
        schema_id: Some(outline.schema.0),
        first_row_id: (outline.version > 2).then_some(outline.next_row_id),
        ..Snapshot::default()
    };
    let mut listings: Vec<_> = new.iter().chain(&kept).collect();
    listings.sort_by_key(|it| it.is_of_deletes());
    manifests::write_list(files, outline.version, &mut snapshot, &listings)?;
    let main = main_at(id, outline.refs.get(MAIN));
    state.commit(files, vec![Update::AddSnapshot(snapshot.into()), main])
}

/// A total that the parent lacks is unknown from then on.
fn add_totals(summary: &mut BTreeMap<String, String>, parent: &BTreeMap<String, String>) {
    summary.retain(|name, value| {
        let sum = || value.parse::<i64>().ok()?.checked_add(parent.get(name)?.parse().ok()?);
        !name.starts_with("total-") || sum().map(|it| *value = it.to_string()).is_some()
    });
}

pub(super) fn refusal(table: &Table, halt: &Halt) -> data::Error {
    data::Error::invalid(format!("cannot import into {}: {}", table.id, halt.detail))
}
