//! Changes to rows. Each is one commit, or none.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use lance::Dataset;
use lance::dataset::transaction::Transaction;
use lance::dataset::{
    CommitBuilder, DeleteBuilder, InsertBuilder, MergeInsertBuilder, MergeStats, UpdateBuilder,
    WhenMatched, WhenNotMatched, WhenNotMatchedBySource, WriteParams,
};
use parking_lot::Mutex;

use super::extent::{BATCH_ROWS, Extent, for_pages};
use super::{Class, Error, Result, Rows, columns, query, sql, turns};
use crate::handle::TableHandle;
use crate::memory::MIB;
use crate::{Need, Operation};

/// What a join holds for each row, beside its key.
const JOINED_ROW_BYTES: u64 = 48;
/// How far the scans that Lance sets up itself read ahead.
const UNAIDED_READ_AHEAD: u64 = 64 * MIB;

/// Waits for the memory to read a table through and write it anew, and for `more`.
pub(crate) async fn reserve_for_rewriting(dataset: &Dataset, more: u64) -> lance::Result<()> {
    let (operation, bytes) = (Operation::current()?, Extent::of(dataset).bytes());
    let budget = &operation.budget;
    let reading = budget.for_scan(bytes)
        + bytes.min(UNAIDED_READ_AHEAD)
        + for_pages(dataset, bytes, budget.read_ahead_bytes()).await;
    operation.reserve(Need::of((reading + budget.for_writing(bytes)).saturating_add(more))).await;
    Ok(())
}

pub struct Written {
    pub version: u64,
    pub rows: u64,
}

/// What passed through a stream that Lance consumed.
#[derive(Default)]
struct Tally {
    rows: AtomicUsize,
    /// Lance would rewrap the stream's own error beyond recognition.
    failure: Mutex<Option<Error>>,
}

impl Tally {
    fn watch(rows: Rows) -> Result<(Arc<Self>, SendableRecordBatchStream)> {
        if rows.schema.fields().is_empty() {
            return Err(Error::invalid("the Arrow stream has no columns; send at least one"));
        }
        let tally = Arc::new(Self::default());
        let watching = Arc::clone(&tally);
        let batches = rows.batches.map(move |batch| match batch {
            Ok(batch) => {
                watching.rows.fetch_add(batch.num_rows(), Relaxed);
                Ok(batch)
            }
            Err(error) => {
                *watching.failure.lock() = Some(error.clone());
                Err(DataFusionError::External(error.into()))
            }
        });
        Ok((tally, Box::pin(RecordBatchStreamAdapter::new(rows.schema, batches))))
    }

    fn blame(&self, error: lance::Error) -> Error {
        self.failure.lock().take().unwrap_or_else(|| error.into())
    }
}

/// Appends to `dataset`, or overwrites it.
pub(super) async fn insert(dataset: Dataset, params: &WriteParams, rows: Rows) -> Result<Written> {
    let (tally, batches) = Tally::watch(rows)?;
    let insert = InsertBuilder::new(Arc::new(dataset)).with_params(params);
    let dataset = insert.execute_stream(batches).await.map_err(|error| tally.blame(error))?;
    Ok(Written { version: dataset.version_id(), rows: tally.rows.load(Relaxed) as u64 })
}

/// Like [`insert`], but leaves the commit to the caller.
pub(super) async fn uncommitted(
    dataset: Dataset,
    params: &WriteParams,
    rows: Rows,
) -> Result<Transaction> {
    let (tally, batches) = Tally::watch(rows)?;
    let insert = InsertBuilder::new(Arc::new(dataset)).with_params(params);
    insert.execute_uncommitted_stream(batches).await.map_err(|error| tally.blame(error))
}

/// Commits a table's first version, or fails if there is one by the time that the rows are written.
pub(super) async fn create(handle: &TableHandle, rows: Rows) -> Result<u64> {
    let (uri, params) = (handle.uri(), handle.write_params());
    let (tally, batches) = Tally::watch(rows)?;
    let insert = InsertBuilder::new(uri.as_str()).with_params(&params);
    let written = insert.execute_uncommitted_stream(batches).await;
    let transaction = written.map_err(|error| tally.blame(error))?;
    // With retries, Lance would overwrite the table of a creator who finished first.
    let mut commit = CommitBuilder::new(uri.as_str()).with_max_retries(0);
    if let Some(session) = params.session.clone() {
        commit = commit.with_session(session);
    }
    match commit.execute(transaction).await {
        Err(_) if handle.open().await.is_ok() => Err(Error::new(Class::TableExists, uri)),
        committed => Ok(committed?.version_id()),
    }
}

/// Which rows an arm of a merge applies to.
pub enum When {
    Never,
    Always,
    If(String),
}

pub struct Merge {
    pub on: Vec<String>,
    pub update_matched: When,
    pub insert_unmatched: bool,
    pub delete_missing: When,
    pub use_index: bool,
    pub bypasses_real_time: bool,
    pub timeout: Option<Duration>,
}

impl Merge {
    /// Returns the version that holds the result.
    pub async fn run(self, mut dataset: Dataset, rows: Rows) -> Result<(u64, MergeStats)> {
        if !self.bypasses_real_time {
            super::real_time::require_none(&dataset).await?;
        }
        let extent = Extent::of(&dataset);
        let mut key_bytes = JOINED_ROW_BYTES;
        for key in &self.on {
            key_bytes += extent.width(dataset.schema().field(&columns::resolve(&dataset, key)?));
        }
        let (rows, bytes) = rows.gathered_for_merge().await?;
        let _turn = turns::take(&mut dataset).await?;
        let conditions = [&self.update_matched, &self.delete_missing].map(|when| match when {
            When::If(filter) => Some(filter.as_str()),
            _ => None,
        });
        let conditions: Vec<_> = conditions.into_iter().flatten().collect();
        let cost = sql::vet(&dataset, &extent, &conditions).await?;
        // The join copies the rows into one batch, in one step that nothing can interrupt.
        Operation::current()?.budget.allow(2 * bytes, "the merge")?;
        let joined = extent.rows.saturating_mul(key_bytes).saturating_add(3 * bytes);
        let evaluated = cost.with_batches_of(extent.rows.min(BATCH_ROWS))?;
        reserve_for_rewriting(&dataset, joined.saturating_add(evaluated)).await?;

        let matched = match &self.update_matched {
            When::Never => WhenMatched::DoNothing,
            When::Always => WhenMatched::UpdateAll,
            When::If(filter) => {
                WhenMatched::update_if(&dataset, &sql::condition(&dataset, filter))?
            }
        };
        let missing = match &self.delete_missing {
            When::Never => WhenNotMatchedBySource::Keep,
            When::Always => WhenNotMatchedBySource::Delete,
            When::If(filter) => {
                WhenNotMatchedBySource::delete_if(&dataset, &sql::condition(&dataset, filter))?
            }
        };
        let unmatched = if self.insert_unmatched {
            WhenNotMatched::InsertAll
        } else {
            WhenNotMatched::DoNothing
        };
        let mut merge = MergeInsertBuilder::try_new(Arc::new(dataset), self.on)?;
        merge.when_matched(matched).when_not_matched(unmatched).when_not_matched_by_source(missing);
        merge.use_index(self.use_index);
        if let Some(timeout) = self.timeout {
            merge.retry_timeout(timeout);
        }
        let (tally, batches) = Tally::watch(rows)?;
        let merged = merge.try_build()?.execute(batches);
        let merged = tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), merged).await;
        let (dataset, stats) = merged
            .map_err(|_| Error::invalid("merge insert timed out; give it a longer timeout"))?
            .map_err(|error| tally.blame(error))?;
        Ok((dataset.version_id(), stats))
    }
}

/// `values` pairs each column with an SQL expression.
pub async fn update(
    mut dataset: Dataset,
    filter: Option<String>,
    values: Vec<(String, String)>,
) -> Result<Written> {
    let _turn = turns::take(&mut dataset).await?;
    let extent = Extent::of(&dataset);
    let expressions: Vec<_> = values.iter().map(|(_, it)| it.as_str()).collect();
    let cost = sql::vet(&dataset, &extent, &expressions).await?;
    let mut rows = extent.rows.min(BATCH_ROWS);
    // Lance chooses the batches, but a large value is often for a few rows only.
    if cost.row_bytes.saturating_mul(rows) > 16 * MIB {
        rows = rows.min(query::count(dataset.clone(), filter.clone()).await? as u64);
    }
    let for_filter = cost_of_filter(&dataset, &extent, filter.as_deref()).await?;
    reserve_for_rewriting(&dataset, cost.with_batches_of(rows)? + for_filter).await?;

    let dataset = Arc::new(dataset);
    let mut update = UpdateBuilder::new(Arc::clone(&dataset));
    if let Some(filter) = &filter {
        update = update.update_where(&sql::condition(&dataset, filter))?;
    }
    for (column, value) in &values {
        columns::resolve(&dataset, column)?;
        // Lance finds a column whose name is in backticks, and then looks for it with them.
        let found = dataset.schema().field(column).filter(|it| it.parent_id < 0);
        update = update.set(found.map_or(column, |it| &it.name), &sql::value(&dataset, value))?;
    }
    let updated = update.build()?.execute().await?;
    Ok(Written { version: updated.new_dataset.version_id(), rows: updated.rows_updated })
}

pub async fn delete(mut dataset: Dataset, filter: String) -> Result<Written> {
    if filter.trim().is_empty() {
        return Err(Error::invalid("the predicate is empty; `true` deletes every row"));
    }
    let _turn = turns::take(&mut dataset).await?;
    let evaluated = cost_of_filter(&dataset, &Extent::of(&dataset), Some(&filter)).await?;
    reserve_for_rewriting(&dataset, evaluated).await?;
    let condition = sql::condition(&dataset, &filter);
    let delete = DeleteBuilder::new(Arc::new(dataset), condition);
    let deleted = delete.execute().await?;
    Ok(Written { version: deleted.new_dataset.version_id(), rows: deleted.num_deleted_rows })
}

async fn cost_of_filter(dataset: &Dataset, extent: &Extent, filter: Option<&str>) -> Result<u64> {
    sql::vet(dataset, extent, filter.as_slice()).await?.with_batches_of(extent.rows.min(BATCH_ROWS))
}
