//! What a cleanup would remove, kept so that a confirmation removes that and no more.

use std::sync::Arc;
use std::time::Duration;

use super::cleanup::{self, Plan};
use super::obstacles::obstacle;
use super::survey::Survey;
use super::{LanceMaintainer, readable};
use crate::handle::TableHandle;
use crate::messages::plain_message;
use mini_catalog::{self as catalog, Location};
use mini_store as store;
use mini_store::Moment;
use mini_util::random;
use mini_util::task::blocking;

/// Previews that can still be confirmed.
const MAX_PREVIEWS: usize = 16;

pub struct Preview {
    pub id: String,
    location: Location,
    made: Moment,
    /// The key and ETag of the manifest that was the latest.
    latest: (String, Option<String>),
    pub versions_in_all: usize,
    pub(super) plan: Plan,
}

impl Preview {
    /// The versions that would go, the oldest first, each with the time of its writing.
    pub fn versions(&self) -> Vec<(u64, i64)> {
        let manifests = self.plan.manifests.iter();
        manifests.map(|(version, file)| (*version, file.last_modified.timestamp_millis())).collect()
    }

    pub fn latest_version(&self) -> u64 {
        self.plan.latest
    }

    pub fn files(&self) -> u64 {
        (self.plan.manifests.len() + self.plan.files.len()) as u64
    }

    pub fn bytes(&self) -> u64 {
        self.plan.bytes()
    }

    async fn of(table: TableHandle, retain: Duration) -> lance::Result<Self> {
        let (made, scope) = (table.scope.store.history().now(), Arc::clone(&table.scope));
        let dataset = table.open().await?;
        if let Some(reason) = obstacle(&table, &dataset) {
            return Err(lance::Error::not_supported(reason));
        }
        let survey = blocking(move || Survey::of(&scope.store, &scope.location)).await;
        let versions = survey.map_err(|error| lance::Error::io(error.to_string()))?.versions;
        let expired = versions.expired(retain, made.nanos / 1_000_000);
        let plan = Plan::new(&table, &dataset, expired).await?;
        if plan.bytes() == 0 {
            readable::check(&dataset, &cleanup::list(&dataset).await?).await?;
        }
        let latest = dataset.manifest_location();
        Ok(Self {
            id: random::hex(16),
            location: table.scope.location.clone(),
            made,
            latest: (latest.path.to_string(), latest.e_tag.clone()),
            versions_in_all: versions.0.len(),
            plan,
        })
    }
}

impl LanceMaintainer {
    /// Changes nothing. The error says, for people to read, why there can be no cleanup.
    pub async fn preview(
        &self,
        location: &Location,
        retain: Duration,
    ) -> Result<Arc<Preview>, String> {
        let table = self.tables.as_maintenance().handle(location);
        let work = Arc::clone(&table.operation).perform(Preview::of(table, retain));
        let preview = match async { self.threads.spawn(work)?.await?? }.await {
            Ok(preview) => Arc::new(preview),
            Err(lance::Error::DatasetNotFound { .. }) => {
                return Err("the table is not written yet".to_owned());
            }
            Err(error) => return Err(plain_message(&error)),
        };
        let mut previews = self.previews.lock();
        if previews.len() == MAX_PREVIEWS {
            previews.pop_front();
        }
        previews.push_back(Arc::clone(&preview));
        Ok(preview)
    }

    /// The preview with that id, if it is remembered and is of the table that is at `location` now.
    /// Blocks.
    pub fn previewed(
        &self,
        id: &str,
        location: &Location,
    ) -> catalog::Result<Option<Arc<Preview>>> {
        let found = self.previews.lock().iter().find(|it| it.id == id).cloned();
        let Some(preview) = found.filter(|it| it.location == *location) else { return Ok(None) };
        let (bucket, (key, etag)) = (&location.bucket, &preview.latest);
        let is_same = match self.tables.store.objects().get(bucket, key).wait() {
            Ok(manifest) => etag.as_ref().is_none_or(|etag| *etag == manifest.info.etag),
            Err(store::Error::NoSuchKey(_)) => false,
            Err(error) => return Err(error.into()),
        };
        let catalog = &self.tables.catalog;
        let was_dropped = catalog.drops().replaced_since(bucket, &location.dir(), preview.made)?;
        Ok((is_same && !was_dropped).then_some(preview))
    }
}
