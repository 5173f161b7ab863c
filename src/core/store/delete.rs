//! Deleting objects. It needs no free space.

use std::fs::File;

use super::commit::check_key;
use super::error::Context;
use super::unsaved::Locked;
use super::{BATCH, BucketName, ListQuery, ObjectInfo, Precondition, Result, Store};

impl Store {
    /// Deletes an object. One that does not exist is deleted already, unless `If-Match` names it.
    pub(crate) fn delete(
        &self,
        bucket: &BucketName,
        key: &str,
        precondition: &Precondition,
    ) -> Result<()> {
        self.require_bucket(bucket)?;
        let mut to_free = Vec::new();
        self.rebuilding(|| {
            let locked = self.0.index.lock();
            let allows = |current: Option<&_>| precondition.check(key, current).map(|()| true);
            let deleted = self.delete_locked(&locked, bucket, key, allows, &mut to_free);
            locked.save_if_possible();
            deleted
        })
    }

    /// Deletes objects one by one, and returns the outcome of each.
    pub(crate) fn delete_many(
        &self,
        bucket: &BucketName,
        keys: &[(&str, &Precondition)],
    ) -> Result<Vec<Result<()>>> {
        self.require_bucket(bucket)?;
        let (mut outcomes, mut to_free) = (Vec::with_capacity(keys.len()), Vec::new());
        while outcomes.len() < keys.len() {
            self.rebuilding(|| {
                self.in_bulk(|locked| {
                    for (key, condition) in keys[outcomes.len()..].iter().take(BATCH) {
                        let allows =
                            |current: Option<&_>| condition.check(key, current).map(|()| true);
                        match self.delete_locked(locked, bucket, key, allows, &mut to_free) {
                            Err(error) if error.is_damage() => return Err(error),
                            outcome => outcomes.push(outcome),
                        }
                    }
                    Ok(())
                })
            })?;
            to_free.clear();
        }
        Ok(outcomes)
    }

    /// Deletes everything under `dir`, which ends in a slash, whoever put it there.
    pub(crate) fn delete_under(&self, bucket: &BucketName, dir: &str) -> Result<()> {
        self.delete_under_if(bucket, dir, |_, _| Ok(true))
    }

    /// Like [`Store::delete_under`], but spares the files that got there after `nanos`, and returns
    /// how many. It goes by their ctimes, which a copy cannot carry over.
    pub(crate) fn delete_under_as_of(
        &self,
        bucket: &BucketName,
        dir: &str,
        nanos: i64,
    ) -> Result<u64> {
        let mut spared = 0;
        self.delete_under_if(bucket, dir, |key, info| {
            let ctime = self.ctime_nanos(bucket, key, info).context("inspect", key)?;
            spared += u64::from(ctime > Some(nanos));
            Ok(ctime <= Some(nanos))
        })?;
        Ok(spared)
    }

    fn delete_under_if(
        &self,
        bucket: &BucketName,
        dir: &str,
        mut is_doomed: impl FnMut(&str, &ObjectInfo) -> Result<bool>,
    ) -> Result<()> {
        // Waits out a commit that has passed the caller's fence.
        drop(self.0.index.lock());
        self.rebuilding(|| {
            self.reconcile(bucket, dir)?;
            let mut after = String::new();
            loop {
                let query = ListQuery { prefix: dir, delimiter: "", after: &after, limit: BATCH };
                let (page, mut to_free) = (self.list_index(bucket, query)?, Vec::new());
                self.in_bulk(|locked| {
                    page.entries.iter().map(|entry| &*entry.key).try_for_each(|key| {
                        let allows = |it: Option<&_>| it.map_or(Ok(false), |it| is_doomed(key, it));
                        self.delete_locked(locked, bucket, key, allows, &mut to_free)
                    })
                })?;
                match page.next_after() {
                    Some(next) => after = next.to_owned(),
                    None => return Ok(()),
                }
            }
        })
    }

    /// A large file goes to `to_free`, to be closed after the lock but before the reply: whoever
    /// deletes to make room must find it there.
    fn delete_locked(
        &self,
        locked: &Locked<'_>,
        bucket: &BucketName,
        key: &str,
        allows: impl FnOnce(Option<&ObjectInfo>) -> Result<bool>,
        to_free: &mut Vec<File>,
    ) -> Result<()> {
        check_key(key)?;
        let current = self.repair(locked, bucket, key)?;
        let (true, Some(current)) = (allows(current.as_ref())?, current) else { return Ok(()) };
        to_free.extend(self.hold_if_large(bucket, key, &current));
        if let Err(error) = self.unlink(bucket, key, &current) {
            // It may be gone all the same.
            self.repair(locked, bucket, key)?;
            return Err(error).context("delete", format_args!("{bucket}/{key}"));
        }
        self.note_change(locked, bucket, key, Some(&current), None);
        Ok(())
    }
}
