//! Brings indices up to date, all in one commit.

use lance::Dataset;
use lance::index::optimize::{IndexSegmentResult, commit_optimize_indices, plan_optimize_indices};
use lance::index::{DatasetIndexExt, DatasetIndexInternalExt};
use lance_index::optimize::OptimizeOptions;
use lance_index::scalar::ScalarIndexParams;
use lance_table::format::{Fragment, IndexMetadata};
use parking_lot::Mutex;
use uuid::Uuid;

use super::survey::SMALL_FRAGMENT_ROWS;
use super::{commits, newer, partitions};
use crate::data::extent::Extent;
use crate::data::indices::{all_segments, covers, is_readable, reserve_for_indexing};
use crate::messages::counted;

/// New rows join the last segments of an index until those cover this many. Rewriting a larger one
/// for a few rows costs more than searching one segment more. An automatic run stops much sooner,
/// because every rewrite stays on disk until a cleanup.
const FULL_SEGMENT_ROWS: u64 = 1 << 20;
/// With this many segments, all are merged.
const MAX_SEGMENTS: usize = 16;
const UNKNOWN_INDEX: &str = "this server's Lance cannot read or build this kind of index, nor \
    compact the rows in it; upgrade mini, or maintain it with the Lance that wrote it";

/// The indices of one job.
pub(super) struct Batch {
    pub(super) names: Vec<String>,
    /// Whether an index that is up to date must still be made readable, for its rows to move.
    before_compacting: bool,
    /// The one that is being worked on.
    current: Mutex<Option<String>>,
}

enum Work {
    /// Adds the unindexed rows to that many of the last segments.
    Merge(usize),
    Rebuild(ScalarIndexParams),
}

struct Update {
    segments: Vec<IndexMetadata>,
    unindexed: Vec<Fragment>,
    work: Work,
}

impl Batch {
    pub(super) fn new(names: Vec<String>, before_compacting: bool) -> Self {
        Self { names, before_compacting, current: Mutex::default() }
    }

    /// After a run that failed, the index that it failed on, unless it was no one's fault.
    pub(super) fn culprit(&self) -> Option<String> {
        self.current.lock().clone()
    }

    pub(super) async fn run(
        &self,
        dataset: &Dataset,
        automatic: bool,
        dry_run: bool,
    ) -> lance::Result<Option<String>> {
        let work_on = |name: Option<&String>| *self.current.lock() = name.cloned();
        work_on(None);
        let mut dataset = commits::reopen(dataset, commits::REINDEX).await?;
        let (all, mut updates) = (all_segments(&dataset).await?, Vec::new());
        for name in &self.names {
            work_on(Some(name));
            let segments = all.iter().filter(|it| it.name == *name).cloned().collect();
            updates.extend(self.plan(&dataset, segments, automatic).await?);
        }
        let (mut done, mut built) = (Vec::new(), Vec::new());
        for update in &updates {
            work_on(Some(&update.segments[0].name));
            if !dry_run {
                let segments = update.build(&dataset).await?;
                if segments.is_empty() {
                    continue;
                }
                built.extend(segments);
            }
            done.push(update.describe());
        }
        work_on(None);
        if !built.is_empty() {
            let mut options = OptimizeOptions::new();
            options.transaction_properties = commits::label(commits::REINDEX);
            commit_optimize_indices(&mut dataset, built, &options).await?;
        }
        Ok((!done.is_empty()).then(|| done.join(", ")))
    }

    async fn plan(
        &self,
        dataset: &Dataset,
        segments: Vec<IndexMetadata>,
        automatic: bool,
    ) -> lance::Result<Option<Update>> {
        // It may have been dropped since the run began.
        let Some(first) = segments.first() else { return Ok(None) };
        if let Some(unreadable) = segments.iter().find(|it| !is_readable(it)) {
            let is_left = |fragment: &&Fragment| !segments.iter().any(|it| covers(it, fragment));
            let unindexed: Vec<_> = dataset.fragments().iter().filter(is_left).cloned().collect();
            if unindexed.is_empty() && !self.before_compacting {
                return Ok(None);
            }
            let params = newer::params(unreadable);
            let params = params.ok_or_else(|| lance::Error::not_supported(UNKNOWN_INDEX))?;
            return Ok(Some(Update { segments, unindexed, work: Work::Rebuild(params) }));
        }
        // These know the fragments that a compaction has moved their rows to.
        let unindexed = dataset.unindexed_fragments(&first.name).await?;
        let segments = dataset.load_indices_by_name(&first.name).await?;
        let full = if automatic { SMALL_FRAGMENT_ROWS } else { FULL_SEGMENT_ROWS };
        let is_open = |segment: &&IndexMetadata| covered_rows(dataset, segment) < full;
        let to_merge = match segments.len() {
            0 => return Err(lance::Error::not_supported(UNKNOWN_INDEX)),
            all @ MAX_SEGMENTS.. => all,
            _ => segments.iter().rev().take_while(is_open).count(),
        };
        let is_needed = !unindexed.is_empty() || to_merge > 1;
        Ok(is_needed.then_some(Update { segments, unindexed, work: Work::Merge(to_merge) }))
    }
}

impl Update {
    fn rows_behind(&self) -> usize {
        self.unindexed.iter().map(|fragment| fragment.num_rows().unwrap_or(1)).sum()
    }

    fn describe(&self) -> String {
        let name = &self.segments[0].name;
        match (&self.work, self.rows_behind()) {
            (Work::Rebuild(_), _) => format!("{name} built anew"),
            (Work::Merge(count), 0) => format!("{} of {name} into 1", counted(*count, "segment")),
            (Work::Merge(_), rows) => format!("{} into {name}", counted(rows, "row")),
        }
    }

    /// Waits for the memory to rewrite that many of the last segments.
    async fn reserve(&self, dataset: &Dataset, segments: usize) -> lance::Result<()> {
        let kept = self.segments.iter().rev().take(segments).map(|it| covered_rows(dataset, it));
        let rows = kept.sum::<u64>() + self.rows_behind() as u64;
        let ids = &self.segments[0].fields;
        let fields = ids.iter().filter_map(|id| dataset.schema().field_by_id(*id));
        let width = Extent::of(dataset).width(fields);
        reserve_for_indexing(dataset, rows.saturating_mul(width), 0).await
    }

    async fn rebuild(
        &self,
        dataset: &Dataset,
        params: &ScalarIndexParams,
    ) -> lance::Result<Vec<IndexSegmentResult>> {
        self.reserve(dataset, self.segments.len()).await?;
        Ok(vec![IndexSegmentResult {
            plan_id: Uuid::nil(),
            read_version: dataset.version_id(),
            group: 0,
            segment: newer::rebuild(dataset, &self.segments[0], params).await?,
            replaces: self.segments.iter().map(|it| it.uuid).collect(),
        }])
    }

    async fn merge(
        &self,
        dataset: &Dataset,
        count: usize,
    ) -> lance::Result<Vec<IndexSegmentResult>> {
        self.reserve(dataset, count).await?;
        let optimize = |options| optimize(dataset, &self.segments[0].name, options);
        let last = &self.segments[self.segments.len() - count..];
        let mut merging = OptimizeOptions::merge(count);
        if partitions::need_splitting(dataset, last, self.rows_behind()).await? {
            merging = merging.with_partition_rebalancing();
        }
        match optimize(merging).await {
            // Segments that were trained apart can't be merged, but can be added to.
            Err(_) if count > 1 => optimize(OptimizeOptions::new()).await,
            built => built,
        }
    }

    async fn build(&self, dataset: &Dataset) -> lance::Result<Vec<IndexSegmentResult>> {
        let built = match &self.work {
            Work::Rebuild(params) => self.rebuild(dataset, params).await?,
            Work::Merge(count) => {
                match (self.merge(dataset, *count).await, newer::params(&self.segments[0])) {
                    // Lance can build a JSON index of bitmaps, for one, but not add to it.
                    (Err(lance::Error::NotSupported { .. }), Some(params)) => {
                        self.rebuild(dataset, &params).await?
                    }
                    (built, _) => built?,
                }
            }
        };
        let behind = self.rows_behind();
        let is_taken = |it: &Fragment| built.iter().any(|new| covers(&new.segment, it));
        if behind > 0 && !self.unindexed.iter().any(is_taken) {
            return Err(lance::Error::not_supported(format!(
                "Lance left {} out of it; a vector index takes none until there are enough to train it",
                counted(behind, "row")
            )));
        }
        Ok(built)
    }
}

/// `Dataset::optimize_indices` for one index, short of its commit.
async fn optimize(
    dataset: &Dataset,
    name: &str,
    options: OptimizeOptions,
) -> lance::Result<Vec<IndexSegmentResult>> {
    let plan = plan_optimize_indices(dataset, &options.index_names(vec![name.to_owned()])).await?;
    let (mut parts, mut merged) = (Vec::new(), Vec::new());
    for task in &plan.tasks {
        parts.extend(task.execute(dataset).await?);
    }
    for merge in &plan.merges {
        merged.extend(merge.execute(dataset, &parts).await?);
    }
    Ok(merged)
}

fn covered_rows(dataset: &Dataset, segment: &IndexMetadata) -> u64 {
    let covered = dataset.fragments().iter().filter(|fragment| covers(segment, fragment));
    covered.filter_map(|fragment| fragment.physical_rows).map(|rows| rows as u64).sum()
}
