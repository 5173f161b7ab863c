//! Buckets' settings. All are kept in memory, since requests to a bucket consult its own.

pub(super) mod bucket;
pub(super) mod lifecycle;
pub(super) mod saved;
pub(super) mod stored;
pub(super) mod tables;

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::Connection;

use crate::rights::require_admin;
use crate::transaction::Space;
use crate::{BucketSettings, Catalog, Error, Result, Settings, buckets};
use mini_auth::Grant;
use mini_store::{BucketName, Versioning};
use mini_util::clock;
use mini_util::task::Work;

impl Settings<'_> {
    /// `None` if the bucket has none. Checks no right, and never waits for a lock.
    pub fn of_bucket(&self, bucket: &BucketName) -> Option<Arc<BucketSettings>> {
        self.settings.read().get(bucket).cloned()
    }

    pub fn buckets_with_lifecycle(&self) -> Vec<BucketName> {
        let all = self.settings.read();
        all.iter().filter(|(_, it)| it.lifecycle.is_some()).map(|(name, _)| name.clone()).collect()
    }

    /// Has `change` make the new settings, with no other change beside it. They apply to every
    /// request that begins afterwards.
    pub fn change_bucket<E: From<Error>>(
        &self,
        grant: &Grant,
        name: &BucketName,
        change: impl Fn(&mut BucketSettings) -> Result<(), E>,
    ) -> Result<(), E> {
        require_admin(grant, name)?;
        // Lifting a rule or a policy may be the only way to make room.
        self.change(Space::Frees, name, change)
    }

    /// The bucket's [epoch](BucketSettings::acl_epoch), which begins now if it has none. Checks no
    /// right.
    pub fn acl_epoch(&self, name: &BucketName) -> Work<Result<Option<i64>>> {
        let of =
            |catalog: &Catalog, name: &BucketName| catalog.settings().of_bucket(name)?.acl_epoch;
        if let epoch @ Some(_) = of(self.0, name) {
            return Work::Done(Ok(epoch));
        }
        let (catalog, name) = (self.0.clone(), name.clone());
        Work::slow(move || {
            let begun = catalog.settings().change(Space::Takes, &name, |settings| {
                settings.acl_epoch.get_or_insert_with(clock::now_nanos);
                Ok(())
            });
            begun.map(|()| of(&catalog, &name))
        })
    }

    fn change<E: From<Error>>(
        &self,
        space: Space,
        name: &BucketName,
        change: impl Fn(&mut BucketSettings) -> Result<(), E>,
    ) -> Result<(), E> {
        let record = |catalog: &Catalog, db: &Connection| {
            let bucket = catalog.buckets().bucket_in(db, name)?;
            let mut settings =
                catalog.settings().of_bucket(name).as_deref().cloned().unwrap_or_default();
            if let Err(refusal) = change(&mut settings) {
                return Ok(Err(refusal));
            }
            if let Some(format) = bucket.format
                && (settings.versioning.is_some() || settings.lifecycle.is_some())
            {
                return Err(Error::Invalid(format!(
                    "bucket {name} holds {format} tables, which keep their own versions, so it \
                     takes no versioning, object lock or lifecycle rules; use a plain bucket"
                )));
            }
            if settings.versioning.is_some() {
                catalog.store.versions().prepare()?;
            }
            // With a row of its own, a directory that was copied in stays a plain bucket.
            buckets::save(db, &bucket)?;
            stored::save(db, name, &settings)?;
            Ok(Ok(settings))
        };
        self.transact(space, record, |it| Ok(it.map(|it| self.publish(name, Some(it)))))?
    }

    /// Call under the catalog's lock, once the database has them.
    pub(super) fn publish(&self, name: &BucketName, settings: Option<BucketSettings>) {
        self.store.versions().set_mode(name, settings.as_ref().and_then(BucketSettings::mode));
        match settings {
            Some(settings) => self.settings.write().insert(name.clone(), Arc::new(settings)),
            None => self.settings.write().remove(name),
        };
    }

    pub(super) fn load_settings(&self) -> Result<()> {
        let db = self.db.writer();
        for (name, settings) in stored::all(&db)? {
            if settings.versioning.is_some() {
                self.store.versions().prepare()?;
            }
            self.publish(&name, Some(settings));
        }
        Ok(())
    }

    /// Reads them all again while the store is paused. Returns what that must be told.
    pub(super) fn replace_settings(
        &self,
        db: &Connection,
    ) -> Result<HashMap<BucketName, Versioning>> {
        let all = stored::all(db)?;
        let modes = all.iter().filter_map(|(name, it)| Some((name.clone(), it.mode()?))).collect();
        *self.settings.write() = all.into_iter().map(|(name, it)| (name, Arc::new(it))).collect();
        Ok(modes)
    }
}
