//! How Lance is let at a table: through a session that can reach that table's files and no others.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use lance::Dataset;
use lance::dataset::builder::DatasetBuilder;
use lance::dataset::{ReadParams, WriteParams};
use lance::session::Session;
use lance_io::object_store::{DEFAULT_LOCAL_IO_PARALLELISM, ObjectStoreRegistry};
use lance_io::object_store::{ObjectStore, ObjectStoreParams, ObjectStoreProvider};
use parking_lot::Mutex;
use url::Url;

use super::memory::{Budget, Operation};
use super::objects::{Scope, TableObjects};
use mini_catalog::{Catalog, Location};
use mini_store::{Moment, Store};

/// Reads closer together than this are merged. As for a local disk, which is what this is.
const BLOCK_BYTES: usize = 4096;

/// Reads at once, where Lance sets up its own scans. Those read 32 MiB ahead for each.
const UNAIDED_READS: usize = 2;

/// Reads at once in a remote mount, where each may be a round trip.
const REMOTE_READS: usize = 32;

/// For each clone, the tables in remote mounts that its last caller may read.
pub(super) type Lenders = Mutex<HashMap<Location, Vec<Location>>>;

/// The source of [`TableHandle`]s.
#[derive(Clone)]
pub(super) struct Tables {
    pub(super) store: Store,
    pub(super) catalog: Catalog,
    pub(super) budget: Arc<Budget>,
    pub(super) is_for_maintenance: bool,
    pub(super) lenders: Arc<Lenders>,
}

impl Tables {
    pub(super) fn new(store: Store, catalog: Catalog, budget: Arc<Budget>) -> Self {
        Self { store, catalog, budget, is_for_maintenance: false, lenders: Arc::default() }
    }

    /// See [`Store::as_maintenance`].
    pub(super) fn as_maintenance(&self) -> Self {
        let (store, catalog) = (self.store.as_maintenance(), self.catalog.as_maintenance());
        // A job has no right in any mount, unless its caller's is passed on to it.
        Self { store, catalog, is_for_maintenance: true, lenders: Arc::default(), ..self.clone() }
    }

    /// See [`Store::as_of`].
    pub(super) fn as_of(&self, moment: Moment) -> Self {
        let (store, catalog) = (self.store.as_of(moment), self.catalog.as_of(moment));
        Self { store, catalog, ..self.clone() }
    }

    pub(super) fn handle(&self, location: &Location) -> TableHandle {
        self.handle_within(location, self.budget.begin())
    }

    pub(super) fn handle_within(&self, location: &Location, of: Arc<Operation>) -> TableHandle {
        TableHandle { scope: Arc::new(Scope::new(self, location, &of)), operation: of }
    }
}

/// One operation's access to one table. It can write nothing once the table is dropped, and can
/// commit nothing once the version that it opened is gone.
#[derive(Clone)]
pub(crate) struct TableHandle {
    pub(super) operation: Arc<Operation>,
    pub(super) scope: Arc<Scope>,
}

impl TableHandle {
    pub(crate) fn uri(&self) -> String {
        self.scope.location.to_string()
    }

    /// The dataset at its latest commit, whoever made it.
    pub(crate) async fn open(&self) -> lance::Result<Dataset> {
        let (budget, mut attempts_left) = (&self.operation.budget, 3);
        loop {
            let generation = budget.caches.generation(&self.scope.location);
            let dataset = self.builder().load().await?;
            attempts_left -= 1;
            // Files replaced directly on disk are noticed only by the listing that opening makes.
            if Arc::ptr_eq(&generation, &budget.caches.generation(&self.scope.location))
                || attempts_left == 0
            {
                self.scope.anchor_at(dataset.manifest_location());
                return Ok(dataset);
            }
        }
    }

    /// Like [`TableHandle::open`], for work that writes nothing. Such work shares one open dataset,
    /// for as long as a listing shows that its manifest is the latest.
    pub(crate) async fn open_to_read(&self) -> lance::Result<Dataset> {
        let (caches, location) = (&self.operation.budget.caches, &self.scope.location);
        let generation = caches.generation(location);
        let is_current = || Arc::ptr_eq(&generation, &caches.generation(location));
        if let Some(kept) = caches.kept_open(&generation).await
            && let Ok((latest, _)) = kept.latest_manifest().await
            && Arc::ptr_eq(&latest, &kept.manifest)
            && is_current()
        {
            return Ok(Arc::unwrap_or_clone(kept));
        }
        let dataset = self.open().await?;
        if is_current() {
            caches.keep_open(&generation, dataset.clone()).await;
        }
        Ok(dataset)
    }

    /// While the far side of a mount cannot tell its latest version, one that is named may still be
    /// in the cache.
    pub(crate) async fn or_from_cache(
        &self,
        opened: lance::Result<Dataset>,
        version: Option<u64>,
    ) -> lance::Result<Dataset> {
        match version
            .filter(|_| opened.is_err() && self.scope.is_remote(&self.scope.location.bucket))
        {
            Some(version) => self.builder().with_version(version).load().await.or(opened),
            None => opened,
        }
    }

    fn builder(&self) -> DatasetBuilder {
        let mut params = ReadParams { session: Some(self.session()), ..ReadParams::default() };
        params.file_reader_options.get_or_insert_default().batch_size_bytes =
            Some(self.operation.budget.batch_bytes());
        DatasetBuilder::from_uri(self.uri()).with_read_params(params)
    }

    /// For writing to [`TableHandle::uri`], or to a dataset that this handle opened.
    pub(crate) fn write_params(&self) -> WriteParams {
        WriteParams {
            session: Some(self.session()),
            // A table's own settings must not destroy history that nobody asked us to.
            skip_auto_cleanup: true,
            ..WriteParams::default()
        }
    }

    fn session(&self) -> Arc<Session> {
        let caches = &self.operation.budget.caches;
        let generation = caches.generation(&self.scope.location);
        let objects = TableObjects::new(Arc::clone(&self.scope), Arc::clone(&generation));
        // Under any scheme that it does not know, Lance would commit without a condition.
        let stores = ObjectStoreRegistry::empty();
        stores.insert("s3", Arc::new(objects));
        Arc::new(caches.session(&generation, stores))
    }
}

#[async_trait]
impl ObjectStoreProvider for TableObjects {
    async fn new_store(&self, url: Url, _: &ObjectStoreParams) -> lance::Result<ObjectStore> {
        let location = &self.scope.location;
        let Some(objects) = self.in_bucket(url.authority()) else {
            return Err(lance::Error::invalid_input(format!(
                "{url} is outside the table at {location}, and the server reads only a table's own \
                 files"
            )));
        };
        let reads = match self.scope.is_remote(url.authority()) {
            _ if self.scope.scans_unaided() => UNAIDED_READS,
            true => REMOTE_READS,
            false => DEFAULT_LOCAL_IO_PARALLELISM,
        };
        let (constant_size_parts, lists_in_order, download_retries) = (true, true, 0);
        Ok(ObjectStore::new(
            Arc::new(objects),
            url,
            Some(BLOCK_BYTES),
            None,
            constant_size_parts,
            lists_in_order,
            reads,
            download_retries,
            None,
        ))
    }
}
