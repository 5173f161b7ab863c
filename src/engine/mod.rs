//! The `lance` crate, inside the process.

mod caches;
pub(crate) mod data;
mod handle;
mod objects;
mod threads;

use std::sync::Arc;

pub(crate) use handle::TableHandle;
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::{Catalog, Location};
use crate::settings::Settings;
use crate::store::Store;
use caches::Caches;
use handle::Tables;
use threads::{Priority, Threads};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {}

pub(crate) struct Engine {
    tables: Tables,
    threads: Threads,
}

impl Engine {
    pub(crate) fn start(
        _: &Settings,
        store: &Store,
        catalog: &Catalog,
    ) -> Result<Self, StartError> {
        let caches = Arc::new(Caches::default());
        let tables =
            Tables { store: store.clone(), catalog: catalog.clone(), caches: Arc::clone(&caches) };
        store.observe(move |bucket, key| caches.changed(bucket, key));
        Ok(Self { tables, threads: Threads::new(Priority::Normal) })
    }

    pub(crate) fn stop(&self) {}

    /// A handle for one operation on the table at `location`. Never waits.
    pub(crate) fn table(&self, location: &Location) -> TableHandle {
        self.tables.handle(location)
    }

    /// Runs `work` on the engine's threads, and cancels it if the returned future is dropped. A
    /// panic inside Lance becomes an error.
    pub(crate) async fn run<T, E>(
        &self,
        work: impl Future<Output = Result<T, E>> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<lance::Error> + Send + 'static,
    {
        threads::outcome(self.spawn(work)?).await?
    }

    /// Starts `work` on the engine's threads. Dropping the handle cancels it.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> lance::Result<AbortOnDropHandle<T>> {
        Ok(AbortOnDropHandle::new(self.threads.spawn(work)?))
    }
}
