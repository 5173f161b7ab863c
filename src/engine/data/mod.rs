//! Queries and changes that the server makes on a caller's behalf.
//!
//! An operation is a function of an open dataset. [`DataTable`] looks for the latest commit each
//! time, and runs it on the engine's threads until the caller stops waiting.

pub mod blobs;
pub mod branch_diff;
pub mod browse;
pub mod columns;
pub(crate) mod dictionaries;
mod error;
pub(crate) mod extent;
pub mod history;
pub mod indices;
pub mod multipart;
mod outlet;
mod pacing;
mod plans;
pub mod prewarm;
pub mod query;
mod ranking;
pub mod real_time;
mod rows;
mod sort;
mod sql;
pub mod statement;
mod stretches;
mod turns;
pub mod write;

use std::sync::Arc;

use bytes::Bytes;
pub use error::{Class, Error, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use history::Revision;
use lance::Dataset;
use lance::dataset::{WriteMode, WriteParams};
pub use outlet::Outlet;
pub use rows::Rows;
use write::Written;

use crate::handle::TableHandle;
use crate::{Engine, Operation};
use mini_catalog::Location;

/// What creating a table does about one that has been written already.
#[derive(Clone, Copy, PartialEq)]
pub enum IfWritten {
    Fail,
    Keep,
    Overwrite,
}

/// One table, for one operation.
pub struct DataTable<'a> {
    engine: &'a Engine,
    handle: TableHandle,
}

impl<'a> DataTable<'a> {
    pub fn new(engine: &'a Engine, location: &Location) -> Self {
        Self::within(engine, location, engine.begin())
    }

    /// For an operation that began before its table was known.
    pub fn within(engine: &'a Engine, location: &Location, of: Arc<Operation>) -> Self {
        Self { engine, handle: engine.tables.handle_within(location, of) }
    }

    /// Like [`DataTable::run`]. If it fails or is cancelled, the files that it wrote are deleted.
    pub async fn change<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        self,
        revision: Revision,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> Result<T> {
        let discard = self.handle.discard_on_drop();
        self.handle.scope.expect_unaided_scans();
        self.run(revision, work).await.inspect(|_| discard.unless_committed())
    }

    pub async fn run<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        self,
        revision: Revision,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> Result<T> {
        let Self { engine, handle } = self;
        let on = handle.clone();
        run_on(engine, on, async move { work(open(&handle, &revision).await?).await }).await
    }

    /// What `encode` makes of the rows that `read` gives, on the engine's threads. Dropping the
    /// stream stops both.
    pub fn stream<R, F>(
        self,
        revision: Revision,
        read: impl FnOnce(Dataset) -> R + Send + 'static,
        encode: impl FnOnce(Rows, Outlet) -> F + Send + 'static,
    ) -> BoxStream<'static, Result<Bytes>>
    where
        R: Future<Output = Result<Rows>> + Send,
        F: Future<Output = Result<()>> + Send,
    {
        let Self { engine, handle } = self;
        let (outlet, bytes) = outlet::open(Arc::clone(&handle.operation));
        let outcome = run_on(engine, handle.clone(), async move {
            let opened = handle.or_from_cache(handle.open_to_read().await, revision.version).await;
            let dataset = at(&revision, opened).await?;
            encode(read(dataset).await?, outlet).await
        });
        bytes.chain(stream::once(outcome).filter_map(|it| async { it.err().map(Err) })).boxed()
    }

    pub async fn insert(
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
    pub async fn create(self, if_written: IfWritten, rows: Rows) -> Result<u64> {
        let Self { engine, handle } = self;
        let (_discard, on) = (handle.discard_on_drop(), handle.clone());
        let create = async move {
            let created = match (open(&handle, &Revision::default()).await, if_written) {
                (Err(Error { class: Class::Unwritten, .. }), _) => {
                    write::create(&handle, rows).await
                }
                (Err(error), _) => Err(error),
                (Ok(dataset), IfWritten::Overwrite) => {
                    let params =
                        WriteParams { mode: WriteMode::Overwrite, ..handle.write_params() };
                    Ok(write::insert(dataset, &params, rows).await?.version)
                }
                (Ok(_), _) => Err(Error::new(Class::TableExists, handle.uri())),
            };
            let existed = created.as_ref().is_err_and(|error| error.class == Class::TableExists);
            match if_written {
                IfWritten::Keep if existed => Ok(handle.open().await?.version_id()),
                IfWritten::Overwrite if existed => Err(Error::new(
                    Class::Conflict,
                    "someone else created the table meanwhile; send the rows again to overwrite it",
                )),
                _ => created,
            }
        };
        run_on(engine, on, create).await
    }
}

fn run_on<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    engine: &Engine,
    TableHandle { operation, scope }: TableHandle,
    work: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    engine.run(operation, work).map_err(move |error| scope.blame_drop(error))
}

async fn open(handle: &TableHandle, revision: &Revision) -> Result<Dataset> {
    at(revision, handle.or_from_cache(handle.open().await, revision.version).await).await
}

async fn at(revision: &Revision, opened: lance::Result<Dataset>) -> Result<Dataset> {
    match opened {
        Err(lance::Error::DatasetNotFound { .. }) => Err(Error::new(
            Class::Unwritten,
            "the table is only declared; create it with its first rows or its schema",
        )),
        main => {
            let dataset = revision.check_out(main?).await?;
            dictionaries::vet(&dataset).await?;
            Ok(dataset)
        }
    }
}
