//! Updates a table's rows by key and adds the others, as one snapshot.
//!
//! Each file that has such a row is written anew, which every format version and reader allows. If
//! another writer commits first, the merge begins again, since that commit may have brought a key.

use futures::TryStreamExt;

use super::files::Files;
use super::halt::{Halt, Result};
use super::load::{self, ALWAYS_LATE, Loader, refusal};
use super::manifests::{Content, Manifest, Reader};
use super::replace::{self, Rewrite, new_snapshot_id};
use super::rows::{Fanout, Keyed, Scan, Shape, Upsert, delete_index};
use crate::data::{self, Rows};
use crate::threads::compute;
use crate::{Need, Operation};
use mini_maintenance::jobs::Outcome;

/// Each reads the whole table.
const MAX_ATTEMPTS: usize = 10;

impl Loader {
    /// `rows` have some of the table's columns and distinct `keys`, and `count` tells how many
    /// have been read. Returns the snapshot's id, and how many of the table's rows it updated.
    pub(crate) async fn merge(
        &self,
        rows: Rows,
        keys: &[String],
        count: impl FnOnce() -> u64,
    ) -> data::Result<(i64, u64)> {
        let (rows, bytes) = rows.gathered_for_merge().await?;
        let (operation, held) = (Operation::current()?, bytes + count() * Keyed::ROW_BYTES);
        operation.budget.allow(held, "the merge")?;
        operation.reserve(Need::of(held + bytes + Fanout::MEMORY_BYTES)).await;
        let batches: Vec<_> = rows.batches.try_collect().await?;
        let merge = || {
            let (given, mut reader) = (Keyed::new(&self.shape, keys, &batches)?, Reader::default());
            for _ in 0..MAX_ATTEMPTS {
                match self.attempt(&self.files(), &given, &mut reader) {
                    Err(halt) if halt.outcome == Outcome::Postponed => {}
                    outcome => return outcome,
                }
            }
            Err(Halt::failed(ALWAYS_LATE))
        };
        compute(merge).map_err(|halt| refusal(&self.state.table, &halt))
    }

    fn attempt(&self, files: &Files, given: &Keyed<'_>, reader: &mut Reader) -> Result<(i64, u64)> {
        let state = self.state_now(files)?;
        let (outline, start) = (&state.outline, state.outline.current());
        let shape = Shape::of(outline, outline.version > 2)?;
        let mut rewrite = start.map(|it| Rewrite::from(it, outline.version));
        let id = rewrite.as_ref().map_or_else(new_snapshot_id, |it| it.snapshot_id);
        let number = if outline.version > 1 { outline.last_sequence_number + 1 } else { 0 };
        let mut fanout = Fanout::new(files, &shape, outline, &self.partitioner, (id, number));
        let mut upsert = Upsert::new(given, &shape);

        let manifests = start.map_or(Ok(Vec::new()), |it| reader.manifests_of(files, it))?;
        let (index, mut scan) = (delete_index(&manifests, outline), Scan::new(files, &shape));
        let live = manifests.iter().flat_map(Manifest::live);
        let mut data: Vec<_> = live.filter(|it| it.content == Content::Data).collect();
        data.sort_by_key(|it| (it.partition.key(), it.sequence_number));
        for file in data {
            let (deletes, mut is_touched) = (index.for_file(file), false);
            scan.read(file, &deletes, |old| {
                is_touched = upsert.touches(&old)?;
                Ok(!is_touched)
            })?;
            if let Some(rewrite) = rewrite.as_mut().filter(|_| is_touched) {
                scan.read(file, &deletes, |old| fanout.write(upsert.update(&old)?).map(|()| true))?;
                rewrite.note(file, &deletes);
            }
        }
        let updated = upsert.updated;
        upsert.inserts().try_for_each(|new| fanout.write(new?))?;

        let mut added = fanout.finish()?;
        if let Some(mut rewrite) = rewrite {
            (rewrite.added, rewrite.changes_rows_after) =
                (added, Some(outline.last_sequence_number));
            replace::commit(files, self.since, &rewrite, reader)?;
        } else if !load::commit(files, &state, id, &mut added, false)? {
            return Err(Halt::lost_race());
        }
        Ok((id, updated))
    }
}
