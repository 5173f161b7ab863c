//! Commits a snapshot that has the same rows in other files or manifests, on top of whatever
//! writers have done meanwhile, unless that touched those files. One that changes rows stands only
//! on the very snapshot that it read.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::files::Files;
use super::halt::{Halt, Result};
use super::manifests::{self, Content, Entry, Listing, Manifest, Reader, Status};
use super::rows::delete_index;
use super::state::State;
use mini_formats::iceberg::commit::{Outline, Update};
use mini_formats::iceberg::model::{MAIN, Reference, Snapshot};
use mini_store::Moment;
use mini_util::clock;

/// An attempt after the first writes only a manifest list, so most lose no more than a moment.
pub(super) const MAX_ATTEMPTS: usize = 50;
/// A manifest with fewer than half as many is small.
pub(super) const ENTRIES_PER_MANIFEST: usize = 10_000;

type Identity = (String, Option<i64>);

fn owned(entry: &Entry) -> Identity {
    (entry.path.clone(), entry.identity().1)
}

pub(crate) fn new_snapshot_id() -> i64 {
    (uuid::Uuid::new_v4().as_u64_pair().1 >> 1) as i64
}

pub(crate) struct Rewrite {
    pub(crate) snapshot_id: i64,
    pub(crate) added: Vec<Entry>,
    /// The snapshot that was read, and the table's format version then.
    start: (i64, u8),
    start_number: i64,
    /// If it changes rows, the table's last sequence number, which those of `added` follow.
    pub(crate) changes_rows_after: Option<i64>,
    /// Each rewritten file's deletes, as they were applied.
    applied: HashMap<String, HashSet<Identity>>,
}

impl Rewrite {
    pub(crate) fn from(start: &Snapshot, version: u8) -> Self {
        Self {
            snapshot_id: new_snapshot_id(),
            added: Vec::new(),
            start: (start.snapshot_id, version),
            start_number: start.sequence_number.unwrap_or(0),
            changes_rows_after: None,
            applied: HashMap::new(),
        }
    }

    pub(crate) fn note(&mut self, file: &Entry, deletes: &[&Entry]) {
        self.applied.insert(file.path.clone(), deletes.iter().map(|it| owned(it)).collect());
    }

    /// The live files that it does away with, or a lost race if the new files no longer stand for
    /// them.
    fn removed(
        &self,
        outline: &Outline,
        current: &Snapshot,
        manifests: &[Manifest],
    ) -> Result<HashSet<Identity>> {
        let head = (current.snapshot_id, outline.last_sequence_number);
        if self.changes_rows_after.is_some_and(|number| head != (self.start.0, number)) {
            return Err(Halt::lost_race());
        }
        let follows = outline
            .ancestry(current.snapshot_id)
            .any(|it| (it.snapshot_id, outline.version) == self.start);
        let (index, mut removed, mut in_use) =
            (delete_index(manifests, outline), HashSet::new(), HashSet::new());
        let live = || manifests.iter().flat_map(Manifest::live);
        for file in live().filter(|it| it.content == Content::Data) {
            let deletes = index.for_file(file).into_iter();
            let Some(applied) = self.applied.get(&file.path) else {
                in_use.extend(deletes.map(Entry::identity));
                continue;
            };
            let applies_still = |it: &&Entry| {
                it.content == Content::EqualityDeletes && it.sequence_number > self.start_number
            };
            let (later, earlier): (Vec<_>, Vec<_>) = deletes.partition(applies_still);
            in_use.extend(later.into_iter().map(Entry::identity));
            if earlier.into_iter().map(owned).collect::<HashSet<_>>() != *applied
                || !removed.insert(owned(file))
            {
                return Err(Halt::lost_race());
            }
        }
        if !follows || removed.len() != self.applied.len() {
            return Err(Halt::lost_race());
        }
        // A later delete by value may apply to a new file alone, so only those from before can go.
        let is_spent = |it: &&Entry| {
            it.content != Content::Data
                && it.sequence_number <= self.start_number
                && !in_use.contains(&it.identity())
        };
        removed.extend(live().filter(is_spent).map(owned));
        Ok(removed)
    }
}

fn is_small(manifest: &Manifest) -> bool {
    manifest.entries.len() < ENTRIES_PER_MANIFEST / 2
}

/// The entries that one manifest can hold have the same.
pub(super) fn family(entry: &Entry) -> (bool, (i32, String)) {
    (entry.content != Content::Data, entry.partition.family())
}

/// How many fewer there would be after merging the small ones.
pub(crate) fn manifests_to_save(manifests: &[Manifest]) -> usize {
    let (small, mut families) =
        (|| manifests.iter().filter(|it| is_small(it)), BTreeMap::<_, usize>::new());
    for manifest in small() {
        manifest
            .live()
            .take(1)
            .for_each(|it| *families.entry(family(it)).or_default() += manifest.live().count());
    }
    // One that only records deletions is no reason for a commit.
    let with_files = small().filter(|it| it.live().next().is_some()).count();
    with_files - families.values().map(|it| it.div_ceil(ENTRIES_PER_MANIFEST)).sum::<usize>()
}

/// New manifests, and the old ones that they stand for.
struct Written {
    new: Vec<Listing>,
    replaced: HashSet<String>,
    removed: HashSet<Identity>,
}

fn write_manifests(
    files: &Files,
    outline: &Outline,
    rewrite: &Rewrite,
    manifests: &[Manifest],
    removed: HashSet<Identity>,
) -> Result<Written> {
    let is_removed = |it: &Entry| removed.contains(&owned(it));
    let (mut families, mut replaced) = (BTreeMap::<_, Vec<Entry>>::new(), HashSet::new());
    for manifest in manifests.iter().filter(|it| is_small(it) || it.live().any(is_removed)) {
        replaced.insert(manifest.listing.path.clone());
        let Some(first) = manifest.live().next() else { continue };
        families.entry(family(first)).or_default().extend(manifest.live().map(
            |it| match is_removed(it) {
                true => Entry {
                    status: Status::Deleted,
                    snapshot_id: rewrite.snapshot_id,
                    ..it.clone()
                },
                false => Entry { status: Status::Existing, ..it.clone() },
            },
        ));
    }
    rewrite.added.iter().for_each(|it| families.entry(family(it)).or_default().push(it.clone()));
    let mut new = Vec::new();
    for entries in families.into_values() {
        // Apart, so that the next commit of any writer can drop the record of what was removed.
        let (gone, mut live): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|it| it.status == Status::Deleted);
        live.sort_by(|one, other| one.partition.key().cmp(&other.partition.key()));
        for chunk in live.chunks(ENTRIES_PER_MANIFEST).chain(gone.chunks(ENTRIES_PER_MANIFEST)) {
            new.push(manifests::write(files, outline, rewrite.snapshot_id, chunk)?);
        }
    }
    Ok(Written { new, replaced, removed })
}

pub(crate) struct Committed {
    pub(crate) delete_files: usize,
    pub(crate) manifests_saved: usize,
}

pub(crate) fn commit(
    files: &Files,
    since: Moment,
    rewrite: &Rewrite,
    reader: &mut Reader,
) -> Result<Committed> {
    let (before_manifests, mut written) = (files.mark(), None::<Written>);
    for _ in 0..MAX_ATTEMPTS {
        let state = State::load(files, since)?;
        let (outline, current) =
            (&state.outline, state.outline.current().ok_or_else(Halt::lost_race)?);
        if current.manifest_list.is_none() {
            return Err(Halt::skipped(
                "its snapshot has no manifest list; write to it once with any engine",
            ));
        }
        let manifests = reader.manifests_of(files, current)?;
        let removed = rewrite.removed(outline, current, &manifests)?;
        let stands = |it: &Written| {
            it.removed == removed
                && manifests
                    .iter()
                    .filter(|manifest| it.replaced.contains(&manifest.listing.path))
                    .count()
                    == it.replaced.len()
        };
        let ready = match written.take().filter(stands) {
            Some(ready) => ready,
            None => {
                files.discard_from(before_manifests);
                write_manifests(files, outline, rewrite, &manifests, removed)?
            }
        };
        let kept =
            manifests.iter().map(|it| &it.listing).filter(|it| !ready.replaced.contains(&it.path));
        let mut listings: Vec<_> = ready.new.iter().chain(kept).collect();
        listings.sort_by_key(|it| it.is_of_deletes());
        let (gone, staying): (Vec<_>, Vec<_>) = manifests
            .iter()
            .flat_map(Manifest::live)
            .partition(|it| ready.removed.contains(&owned(it)));
        let operation = match rewrite.changes_rows_after {
            None => "replace",
            Some(_) if gone.is_empty() => "append",
            Some(_) => "overwrite",
        };
        let mut snapshot = Snapshot {
            snapshot_id: rewrite.snapshot_id,
            parent_snapshot_id: Some(current.snapshot_id),
            sequence_number: (outline.version > 1).then_some(outline.last_sequence_number + 1),
            timestamp_ms: clock::now_millis(),
            summary: summary(operation, &rewrite.added, &gone, &staying),
            schema_id: Some(outline.schema.0),
            first_row_id: (outline.version > 2).then_some(outline.next_row_id),
            ..Snapshot::default()
        };
        let before_list = files.mark();
        manifests::write_list(files, outline.version, &mut snapshot, &listings)?;
        let mut main: Reference = outline.refs[MAIN].clone();
        main.snapshot_id = rewrite.snapshot_id;
        if state.commit(
            files,
            vec![
                Update::AddSnapshot(snapshot.into()),
                Update::SetRef(MAIN.to_owned(), main.into()),
            ],
        )? {
            let delete_files = gone.iter().filter(|it| it.content != Content::Data).count();
            return Ok(Committed {
                delete_files,
                manifests_saved: manifests.len().saturating_sub(listings.len()),
            });
        }
        files.discard_from(before_list);
        written = Some(ready);
    }
    Err(Halt::lost_race())
}

/// Engines plan by the totals, and the next writer adds to them.
pub(crate) fn summary(
    operation: &str,
    added: &[Entry],
    gone: &[&Entry],
    staying: &[&Entry],
) -> BTreeMap<String, String> {
    let (added, mut figures): (Vec<_>, _) =
        (added.iter().collect(), BTreeMap::<String, i64>::new());
    for name in [
        "records",
        "files-size",
        "data-files",
        "delete-files",
        "position-deletes",
        "equality-deletes",
    ] {
        figures.insert(format!("total-{name}"), 0);
    }
    for ([of_data, of_others], entries) in [
        (["added"; 2], &*added),
        (["deleted", "removed"], gone),
        (["total"; 2], &added),
        (["total"; 2], staying),
    ] {
        for entry in entries {
            let (verb, files, rows) = match entry.content {
                Content::Data => (of_data, "data-files", "records"),
                Content::PositionDeletes => (of_others, "delete-files", "position-deletes"),
                Content::EqualityDeletes => (of_others, "delete-files", "equality-deletes"),
            };
            let bytes = entry.file.number("content_size_in_bytes").unwrap_or(entry.bytes);
            for (name, amount) in [
                (format!("{verb}-{files}"), 1),
                (format!("{verb}-{rows}"), entry.rows),
                (format!("{of_others}-files-size"), bytes),
            ] {
                *figures.entry(name).or_default() += amount;
            }
        }
    }
    let fixed = [("operation", operation), ("engine-name", "mini")]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    figures.into_iter().map(|(name, amount)| (name, amount.to_string())).chain(fixed).collect()
}
