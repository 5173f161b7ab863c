//! Queries and changes that the server makes on a caller's behalf.
//!
//! An operation is a function of an open dataset. [`DataTable`] opens it anew each time, so that it
//! sees the latest commit, and runs it on the engine's threads until the caller stops waiting.

pub(crate) mod columns;
mod error;
pub(crate) mod history;
pub(crate) mod indices;
pub(crate) mod query;
mod sql;
pub(crate) mod write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
pub(crate) use error::{Error, Fault, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use history::Revision;
use lance::Dataset;
use lance::dataset::{WriteMode, WriteParams};
use query::Query;
use tokio::sync::{mpsc, oneshot};
use write::Written;

use super::{Engine, TableHandle, threads};
use crate::catalog::Location;

pub(crate) struct Rows {
    pub(crate) schema: SchemaRef,
    pub(crate) batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Rows {
    /// For a reader that keeps them all: the rows fail with `refusal` once they exceed `bytes`.
    pub(crate) fn at_most(self, bytes: usize, refusal: String) -> Self {
        let mut total = 0;
        let batches = self.batches.map(move |batch| {
            let batch = batch?;
            for column in batch.columns() {
                total += column.to_data().get_slice_memory_size()?;
            }
            if total > bytes { Err(Error::invalid(&refusal)) } else { Ok(batch) }
        });
        Self { batches: batches.boxed(), ..self }
    }
}

/// What creating a table does about one that has been written already.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfWritten {
    Fail,
    Keep,
    Overwrite,
}

/// One table, for one operation.
pub(crate) struct DataTable<'a> {
    engine: &'a Engine,
    handle: TableHandle,
}

impl<'a> DataTable<'a> {
    pub(crate) fn new(engine: &'a Engine, location: &Location) -> Self {
        Self { engine, handle: engine.table(location) }
    }

    /// Like [`DataTable::run`]. If it fails or is cancelled, the files that it wrote are deleted.
    pub(crate) async fn change<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        self,
        revision: Revision,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> Result<T> {
        let _discard = self.handle.discard_on_drop();
        self.run(revision, work).await
    }

    pub(crate) async fn run<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        self,
        revision: Revision,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> Result<T> {
        let Self { engine, handle } = self;
        engine.run(async move { work(open(&handle, &revision).await?).await }).await
    }

    /// The query runs one batch ahead of the reader, and stops when the rows are dropped.
    pub(crate) async fn query(self, revision: Revision, query: Query) -> Result<Rows> {
        let Self { engine, handle } = self;
        let (send_schema, schema) = oneshot::channel();
        let (send_batch, mut batches) = mpsc::channel(1);
        let producer = engine.spawn(async move {
            let mut rows = query.run(open(&handle, &revision).await?).await?;
            let _ = send_schema.send(rows.schema);
            while let Some(batch) = rows.batches.try_next().await?
                && send_batch.send(batch).await.is_ok()
            {}
            Ok::<_, Error>(())
        })?;
        let outcome = async { threads::outcome(producer).await? };
        let Ok(schema) = schema.await else {
            let silent = || Error::new(Fault::Internal, "the query ended without a result");
            return Err(outcome.await.err().unwrap_or_else(silent));
        };
        let failure = stream::once(outcome).filter_map(|it| async { it.err().map(Err) });
        let batches = stream::poll_fn(move |cx| batches.poll_recv(cx)).map(Ok).chain(failure);
        Ok(Rows { schema, batches: batches.boxed() })
    }

    pub(crate) async fn insert(
        self,
        revision: Revision,
        mode: WriteMode,
        rows: impl Future<Output = Result<Rows>> + Send + 'static,
    ) -> Result<Written> {
        let params = WriteParams { mode, ..self.handle.write_params() };
        let insert = |dataset| async move { write::insert(dataset, &params, rows.await?).await };
        self.change(revision, insert).await
    }

    /// Returns the table's version.
    pub(crate) async fn create(self, if_written: IfWritten, rows: Rows) -> Result<u64> {
        let Self { engine, handle } = self;
        let _discard = handle.discard_on_drop();
        let create = async move {
            let created = match (open(&handle, &Revision::default()).await, if_written) {
                (Err(Error { fault: Fault::Unwritten, .. }), _) => {
                    write::create(&handle, rows).await
                }
                (Err(error), _) => Err(error),
                (Ok(dataset), IfWritten::Overwrite) => {
                    let params =
                        WriteParams { mode: WriteMode::Overwrite, ..handle.write_params() };
                    Ok(write::insert(dataset, &params, rows).await?.version)
                }
                (Ok(_), _) => Err(Error::new(Fault::TableExists, handle.uri())),
            };
            let existed = created.as_ref().is_err_and(|error| error.fault == Fault::TableExists);
            match if_written {
                IfWritten::Keep if existed => Ok(handle.open().await?.version_id()),
                IfWritten::Overwrite if existed => Err(Error::new(
                    Fault::Conflict,
                    "someone else created the table meanwhile; send the rows again to overwrite it",
                )),
                _ => created,
            }
        };
        engine.run(create).await
    }
}

async fn open(handle: &TableHandle, revision: &Revision) -> Result<Dataset> {
    match handle.open().await {
        Err(lance::Error::DatasetNotFound { .. }) => Err(Error::new(
            Fault::Unwritten,
            "the table is only declared; create it with its first rows or its schema",
        )),
        main => revision.check_out(main?).await,
    }
}
