//! The `lance` crate, inside the process.

mod caches;
pub(crate) mod data;
mod discard;
mod handle;
mod maintenance;
mod objects;
mod sample;
#[cfg(test)]
mod tests;
mod threads;

use std::sync::Arc;

pub(crate) use handle::TableHandle;
pub(crate) use maintenance::{Maintenance, Order};
pub(crate) use sample::Sample;
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::{Catalog, Location};
use crate::settings::Settings;
use crate::store::Store;
use caches::Caches;
use handle::Tables;
use maintenance::Pending;
use threads::{Priority, Threads};

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) struct StartError(#[from] crate::db::OpenError);

pub(crate) struct Engine {
    tables: Tables,
    threads: Threads,
    pub(crate) maintenance: Arc<Maintenance>,
}

impl Engine {
    /// Starts no thread and reads no table: that waits for the first need. Needs a tokio runtime.
    pub(crate) fn start(
        settings: &Settings,
        store: &Store,
        catalog: &Catalog,
    ) -> Result<Self, StartError> {
        maintenance::SCHEMA.check(&settings.dir)?;
        let caches = Arc::new(Caches::default());
        let pending = Arc::new(Pending::new(settings.maintenance.quiet));
        let tables =
            Tables { store: store.clone(), catalog: catalog.clone(), caches: Arc::clone(&caches) };
        let maintenance = Maintenance::start(settings, tables.clone(), Arc::clone(&pending));
        let for_catalog = Arc::clone(&pending);
        catalog.observe_registrations(move |location| for_catalog.committed(location));
        store.observe(move |bucket, key| {
            caches.changed(bucket, key);
            // Or a job that commits and still leaves a need would run again and again.
            if !threads::is_background() {
                pending.changed(bucket, key);
            }
        });
        Ok(Self { tables, threads: Threads::new(Priority::Normal), maintenance })
    }

    /// Abandons maintenance. A job that is cut short has changed nothing that readers can see.
    pub(crate) fn stop(&self) {
        self.maintenance.stop();
    }

    /// The first rows of the table at `location`; `None` if it is only declared. The error is for
    /// people to read.
    pub(crate) async fn sample(&self, location: &Location) -> Result<Option<Sample>, String> {
        let table = self.table(location);
        match self.run(async move { sample::of(&table.open().await?).await }).await {
            Ok(sample) => Ok(Some(sample)),
            Err(lance::Error::DatasetNotFound { .. }) => Ok(None),
            Err(error) => Err(plain_message(&error)),
        }
    }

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

/// An error's text, bounded, and without the places in Lance's source that it passed through.
fn plain_message(error: &lance::Error) -> String {
    const MAX_CHARACTERS: usize = 1000;
    let is_place = |part: &&str| {
        let path = part.trim_start_matches("location: ").split_once(".rs:");
        path.is_some_and(|(path, _)| path.contains("/src/") || path.starts_with("src/"))
    };
    let text = error.to_string();
    let parts: Vec<_> = text.split(", ").filter(|part| !is_place(part)).collect();
    parts.join(", ").chars().take(MAX_CHARACTERS).collect()
}
