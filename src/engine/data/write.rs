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
use lance::dataset::{
    CommitBuilder, DeleteBuilder, InsertBuilder, MergeInsertBuilder, MergeStats, UpdateBuilder,
    WhenMatched, WhenNotMatched, WhenNotMatchedBySource, WriteParams,
};
use parking_lot::Mutex;

use super::{Error, Fault, Result, Rows, columns, sql};
use crate::engine::TableHandle;

/// Lance joins the new rows to the table in memory.
const MAX_MERGED_MIB: usize = 512;

pub(crate) struct Written {
    pub(crate) version: u64,
    pub(crate) rows: u64,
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
        Err(_) if handle.open().await.is_ok() => Err(Error::new(Fault::TableExists, uri)),
        committed => Ok(committed?.version_id()),
    }
}

/// Which rows an arm of a merge applies to.
pub(crate) enum When {
    Never,
    Always,
    If(String),
}

pub(crate) struct Merge {
    pub(crate) on: Vec<String>,
    pub(crate) update_matched: When,
    pub(crate) insert_unmatched: bool,
    pub(crate) delete_missing: When,
    pub(crate) use_index: bool,
    pub(crate) timeout: Option<Duration>,
}

impl Merge {
    /// Returns the version that holds the result.
    pub(crate) async fn run(self, dataset: Dataset, rows: Rows) -> Result<(u64, MergeStats)> {
        for key in &self.on {
            columns::resolve(&dataset, key)?;
        }
        let matched = match &self.update_matched {
            When::Never => WhenMatched::DoNothing,
            When::Always => WhenMatched::UpdateAll,
            When::If(filter) => WhenMatched::update_if(&dataset, sql::checked(filter)?)?,
        };
        let missing = match &self.delete_missing {
            When::Never => WhenNotMatchedBySource::Keep,
            When::Always => WhenNotMatchedBySource::Delete,
            When::If(filter) => WhenNotMatchedBySource::delete_if(&dataset, sql::checked(filter)?)?,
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
        let refusal = format!("one merge takes {MAX_MERGED_MIB} MiB of rows; merge them in parts");
        let (tally, batches) = Tally::watch(rows.at_most(MAX_MERGED_MIB << 20, refusal))?;
        let merged = merge.try_build()?.execute(batches);
        let merged = tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), merged).await;
        let (dataset, stats) = merged
            .map_err(|_| Error::invalid("the merge ran out of time; give it a longer timeout"))?
            .map_err(|error| tally.blame(error))?;
        Ok((dataset.version_id(), stats))
    }
}

/// `values` pairs each column with an SQL expression.
pub(crate) async fn update(
    dataset: Dataset,
    filter: Option<String>,
    values: Vec<(String, String)>,
) -> Result<Written> {
    let dataset = Arc::new(dataset);
    let mut update = UpdateBuilder::new(Arc::clone(&dataset));
    if let Some(filter) = &filter {
        update = update.update_where(sql::checked(filter)?)?;
    }
    for (column, value) in &values {
        columns::resolve(&dataset, column)?;
        update = update.set(column, sql::checked(value)?)?;
    }
    let updated = update.build()?.execute().await?;
    Ok(Written { version: updated.new_dataset.version_id(), rows: updated.rows_updated })
}

pub(crate) async fn delete(dataset: Dataset, filter: String) -> Result<Written> {
    if filter.trim().is_empty() {
        return Err(Error::invalid("the predicate is empty; `true` deletes every row"));
    }
    let deleted = DeleteBuilder::new(Arc::new(dataset), sql::checked(&filter)?).execute().await?;
    Ok(Written { version: deleted.new_dataset.version_id(), rows: deleted.num_deleted_rows })
}
