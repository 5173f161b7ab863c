//! Whole SQL statements, which DataFusion runs over the tables that their caller supplies.
//!
//! A statement is first read, which tells what tables it names. The engine checks no rights, and
//! reaches nothing but the [`Sources`] that it is then given: no other table, file or URL.

mod commands;
mod context;
mod execution;
mod failure;
mod outline;
mod scan;
mod size;
mod sources;
mod spelling;
mod text;
mod yielding;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
pub use commands::Statement;
pub use execution::Query;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
pub use outline::{Listing, Name};
pub(crate) use sources::schema_for_clients;
pub use sources::{Listed, Sources};
pub use text::Select;

use super::{Outlet, Result, Rows, outlet};
pub use crate::jobs::lance::Tuning;
use crate::{Engine, Operation};
use execution::Planned;
use mini_catalog::Table;
use sources::Opener;

pub async fn read(engine: &Engine, text: String) -> Result<Statement> {
    engine.run(engine.begin(), async move { text::read(&text).await }).await
}

/// `None` for a table that cannot be opened.
pub async fn schemas_of(engine: &Engine, tables: Vec<Table>) -> Result<Vec<Option<SchemaRef>>> {
    run_with_tables(engine, engine.begin(), |opener| async move {
        let mut schemas = Vec::new();
        for table in &tables {
            schemas.push(opener.schema_of(table).await);
        }
        Ok(schemas)
    })
    .await
}

impl Query {
    /// That of its result. Its placeholders need no values for this.
    pub async fn schema(self, engine: &Engine) -> Result<SchemaRef> {
        let describe =
            |opener: Arc<Opener>| async move { Ok(Planned::new(self, &opener).await?.schema()) };
        run_with_tables(engine, engine.begin(), describe).await
    }

    /// What `encode` makes of the rows, on the engine's threads. Dropping the stream stops the
    /// query.
    pub fn run<F: Future<Output = Result<()>> + Send>(
        self,
        engine: &Engine,
        encode: impl FnOnce(Rows, Outlet) -> F + Send + 'static,
    ) -> BoxStream<'static, Result<Bytes>> {
        let operation = engine.begin();
        let (outlet, bytes) = outlet::open(Arc::clone(&operation));
        let outcome = run_with_tables(engine, operation, |opener| async move {
            encode(Planned::new(self, &opener).await?.run().await?, outlet).await
        });
        bytes.chain(stream::once(outcome).filter_map(|it| async { it.err().map(Err) })).boxed()
    }

    /// Reads the rows, which fills the caches. Returns the version of the table.
    pub async fn prewarm(self, engine: &Engine) -> Result<u64> {
        run_with_tables(engine, engine.begin(), |opener| async move {
            let planned = Planned::new(self, &opener).await?;
            let mut rows = planned.run().await?;
            while rows.batches.try_next().await?.is_some() {}
            Ok(planned.version())
        })
        .await
    }
}

fn run_with_tables<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static, W>(
    engine: &Engine,
    operation: Arc<Operation>,
    work: W,
) -> impl Future<Output = Result<T>> + use<T, F, W>
where
    W: FnOnce(Arc<Opener>) -> F,
{
    let opener = Arc::new(Opener::new(engine.tables.clone(), Arc::clone(&operation)));
    let outcome = engine.run(operation, work(Arc::clone(&opener)));
    async move { outcome.await.map_err(|error| opener.blame_drop(error)) }
}
