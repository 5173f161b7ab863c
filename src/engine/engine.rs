//! The engine's state: the tables that it can reach, its threads and its maintainers.

use std::sync::Arc;
use std::time::Duration;

use crate::cell::Value;
use crate::handle::Tables;
use crate::jobs::iceberg::IcebergMaintainer;
use crate::jobs::lance::LanceMaintainer;
use crate::memory::{Budget, Operation};
use crate::messages::plain_message;
use crate::sample::Sample;
use crate::threads::{Priority, Threads, compute};
use crate::{data, iceberg};
use mini_catalog::{Catalog, Location};
use mini_maintenance::jobs::IcebergFlags;
use mini_store::Store;

pub struct Engine {
    pub(crate) tables: Tables,
    threads: Threads,
    pub(crate) uploads: data::multipart::Uploads,
    pub maintainer: Arc<LanceMaintainer>,
    pub iceberg_maintainer: Arc<IcebergMaintainer>,
}

impl Engine {
    /// Starts no thread and reads no table: that waits for the first need.
    pub fn start(
        memory_bytes: u64,
        (retain, iceberg): (Option<Duration>, IcebergFlags),
        store: &Store,
        catalog: &Catalog,
    ) -> Self {
        let budget = Budget::new(memory_bytes, store.data_dir());
        budget.take_over_temporary_files();
        let caches = Arc::clone(&budget.caches);
        store.observe(move |bucket, key| caches.changed(bucket, key));
        let tables = Tables::new(store.clone(), catalog.clone(), budget);
        let maintainer = Arc::new(LanceMaintainer::new(retain, tables.clone()));
        let iceberg_maintainer = Arc::new(IcebergMaintainer::new(iceberg, tables.clone()));
        let (threads, uploads) = (Threads::new(Priority::Normal), Default::default());
        Self { tables, threads, uploads, maintainer, iceberg_maintainer }
    }

    /// What to call after a restore.
    pub fn forgetter(&self) -> impl Fn() + Send + Sync + use<> {
        let caches = Arc::clone(&self.tables.budget.caches);
        move || caches.forget()
    }

    /// Lets requests on `table` read in `lenders`, and in no other table of a remote mount.
    pub fn lend(&self, table: Location, lenders: Vec<Location>) {
        let mut all = self.tables.lenders.lock();
        match lenders.is_empty() {
            true => all.remove(&table),
            false => all.insert(table, lenders),
        };
    }

    pub fn stop(&self) {
        self.tables.budget.remove_temporary_files();
    }

    /// The first rows of an Iceberg table. The error is for people to read.
    pub async fn sample_iceberg(
        &self,
        location: &Location,
        first_column: usize,
    ) -> Result<Sample, String> {
        let location = location.clone();
        self.sample(move |tables| iceberg::first_rows(tables, &location, first_column)).await
    }

    /// One value of those rows, with one of its [pieces](crate::Cell::images).
    pub async fn iceberg_value(
        &self,
        location: &Location,
        (column, row, piece): (String, u64, usize),
    ) -> Result<Option<Value>, String> {
        let location = location.clone();
        self.sample(move |it| iceberg::sampled_value(it, &location, (&column, row, piece))).await
    }

    async fn sample<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Tables) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let tables = self.tables.clone();
        let read = async move { compute(|| read(&tables)) };
        let sampled = async { self.threads.spawn(read)?.await }.await;
        sampled.map_err(|error| plain_message(&error))?
    }

    /// Starts to account for one request's memory.
    pub fn begin(&self) -> Arc<Operation> {
        self.tables.budget.begin()
    }

    /// Starts `work` on the engine's threads, as a part of `operation`. Dropping the returned
    /// future cancels it. A panic inside Lance becomes an error.
    pub fn run<T, F>(
        &self,
        operation: Arc<Operation>,
        work: F,
    ) -> impl Future<Output = data::Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = data::Result<T>> + Send + 'static,
    {
        let task = self.threads.spawn(async move {
            let result = Arc::clone(&operation).perform(work).await?;
            result.map_err(|error| error.or_disk_full(&operation))
        });
        async { task.map_err(lance::Error::from)?.await? }
    }
}
