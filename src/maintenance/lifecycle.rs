//! Carries out buckets' lifecycle rules: after the start, when rules change, and at each midnight.
//! While no bucket has any, it does nothing.
//!
//! A sweep is of a bucket and goes by the calendar. It takes no table's turn and makes no report,
//! so it is no job of the runner's.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use mini_catalog::{self as catalog, BucketSettings, Catalog, Day, Lifecycle, Rule, Step};
use mini_store::{self as store, Attributes, BucketName, Governance, ListQuery, ListedUpload};
use mini_store::{ObjectInfo, Store, Version, VersionEntry};
use mini_util::task::blocking;
use mini_util::{clock, fail};

const PAGE: usize = 256;
/// A laptop's timers stand still while it sleeps, so a long wait looks at the date in between.
const LONGEST_NAP: Duration = Duration::from_secs(600);
/// An object moves only to a later class than its own.
const CLASSES: [&str; 8] = [
    "STANDARD",
    "REDUCED_REDUNDANCY",
    "STANDARD_IA",
    "INTELLIGENT_TIERING",
    "ONEZONE_IA",
    "GLACIER_IR",
    "GLACIER",
    "DEEP_ARCHIVE",
];

pub struct Sweeper {
    pub day: Day,
    store: Store,
    catalog: Catalog,
    changed: Notify,
    stop: CancellationToken,
}

impl Sweeper {
    pub(super) fn start(
        day: Day,
        store: &Store,
        catalog: &Catalog,
        stop: &CancellationToken,
    ) -> Arc<Self> {
        let (store, catalog) = (store.clone(), catalog.clone());
        let this =
            Arc::new(Self { day, store, catalog, changed: Notify::new(), stop: stop.clone() });
        tokio::spawn(stop.clone().run_until_cancelled_owned(Arc::clone(&this).run()));
        this
    }

    /// Call when a bucket's rules have changed.
    pub fn wake(&self) {
        self.changed.notify_one();
    }

    async fn run(self: Arc<Self>) {
        loop {
            let (buckets, began) =
                (self.catalog.settings().buckets_with_lifecycle(), clock::now_millis());
            let has_rules = !buckets.is_empty();
            for bucket in buckets {
                let this = Arc::clone(&self);
                blocking(move || this.sweep(&bucket)).await;
            }
            let midnight = async {
                let at = self.day.midnight_after(began);
                while let Ok(left @ 1..) = u64::try_from(at - clock::now_millis()) {
                    clock::sleep(Duration::from_millis(left).min(LONGEST_NAP)).await;
                }
            };
            tokio::select! {
                () = self.changed.notified() => {}
                () = midnight, if has_rules => {}
            }
        }
    }

    fn sweep(&self, bucket: &BucketName) {
        if self.store.buckets().folder(bucket).is_some() {
            return;
        }
        let store = self.store.as_of(self.store.history().now());
        let Some(settings) = self.catalog.settings().of_bucket(bucket) else { return };
        let Some(rules) = &settings.lifecycle else { return };
        let now = clock::now_millis();
        let mut sweep = Sweep {
            of: self,
            store,
            bucket,
            settings: &settings,
            rules,
            now,
            done: 0,
            failure: None,
        };
        let walked = sweep.objects().and(sweep.uploads());
        if sweep.done > 0 {
            tracing::info!("the lifecycle rules of {bucket} expired or moved {} items", sweep.done);
        }
        match walked.map_err(catalog::Error::from).err().or(sweep.failure) {
            None
            | Some(catalog::Error::Store(store::Error::NoSuchBucket(_) | store::Error::Restored)) =>
                {}
            Some(error) => tracing::warn!("the lifecycle rules of {bucket} are behind: {error}"),
        }
    }
}

/// One pass over one bucket. What it cannot do now, the next one does.
struct Sweep<'a> {
    of: &'a Sweeper,
    store: Store,
    bucket: &'a BucketName,
    settings: &'a Arc<BucketSettings>,
    rules: &'a Lifecycle,
    now: i64,
    done: u64,
    failure: Option<catalog::Error>,
}

/// Where a walk is among one key's versions.
struct Place {
    key: String,
    /// When the version before arrived, which is when the next was replaced.
    replaced_nanos: i64,
    older_seen: u32,
    /// The key's locked file is missing. Any change would put its loss on record.
    is_spared: bool,
    /// The key's latest version, if that is a marker and nothing older has been kept.
    lone_marker: Option<Version>,
}

impl Sweep<'_> {
    /// A rule that has been taken back must stop at once, not at the end of a long pass.
    fn is_wanted(&self) -> bool {
        let current = self.of.catalog.settings().of_bucket(self.bucket);
        !self.of.stop.is_cancelled() && current.is_some_and(|it| Arc::ptr_eq(&it, self.settings))
    }

    fn objects(&mut self) -> store::Result<()> {
        let acts = |rule: &&Rule| {
            rule.removes_lone_markers || !rule.current.is_empty() || !rule.noncurrent.is_empty()
        };
        let all: BTreeSet<&str> =
            self.rules.enabled().filter(acts).map(|it| &*it.filter.prefix).collect();
        let is_within = |it: &str| all.iter().any(|outer| it != *outer && it.starts_with(outer));
        all.iter().filter(|it| !is_within(it)).try_for_each(|prefix| self.objects_under(prefix))
    }

    fn objects_under(&mut self, prefix: &str) -> store::Result<()> {
        let (mut after, mut after_id, mut place) = (String::new(), None, None::<Place>);
        while self.is_wanted() {
            let query = ListQuery { prefix, delimiter: "", after: &after, limit: PAGE };
            let page = self.store.versions().list(self.bucket, query, after_id)?;
            if let Err(error) = self.of.catalog.needs().review(None) {
                self.failure = Some(error);
                return Ok(());
            }
            for VersionEntry { key, version } in &page.entries {
                let Some(version) = version else { continue };
                match &mut place {
                    Some(place) if place.key == *key && !version.is_latest => {
                        self.older(place, version)
                    }
                    _ => {
                        self.leave(place.take());
                        place = Some(self.latest(key, version));
                    }
                }
            }
            match page.next_after() {
                Some((key, id)) => (after, after_id) = (key.to_owned(), id),
                None => {
                    self.leave(place);
                    return Ok(());
                }
            }
        }
        // Whatever changed the settings, the pass is owed.
        self.of.wake();
        Ok(())
    }

    fn latest(&mut self, key: &str, version: &Version) -> Place {
        if let Some(info) = version.info.as_ref().filter(|_| version.is_latest) {
            match self.due(key, version, |rule| &rule.current, info.arrived_nanos(), 0) {
                Some(Step { class: None, .. }) => self.attempt(|it| it.expire(key, info)),
                Some(Step { class: Some(class), .. }) => {
                    self.attempt(|it| it.relabel(key, version, &class))
                }
                None => {}
            }
        }
        Place {
            key: key.to_owned(),
            replaced_nanos: version.arrived_nanos,
            older_seen: 0,
            is_spared: version.is_missed,
            lone_marker: Some(version.clone()).filter(|it| it.is_latest && it.info.is_none()),
        }
    }

    fn older(&mut self, place: &mut Place, version: &Version) {
        if place.is_spared {
            return;
        }
        let key = &place.key;
        match self.due(
            key,
            version,
            |rule| &rule.noncurrent,
            place.replaced_nanos,
            place.older_seen,
        ) {
            Some(Step { class: None, .. }) => self.attempt(|it| it.remove(key, version)),
            Some(Step { class: Some(class), .. }) => {
                self.attempt(|it| it.relabel(key, version, &class))
            }
            None => {}
        }
        // If this one has gone, the next pass finds the marker alone.
        place.lone_marker = None;
        place.replaced_nanos = version.arrived_nanos;
        place.older_seen = place.older_seen.saturating_add(1);
    }

    /// A marker with nothing behind it goes by its own rule, or at the age at which objects expire.
    fn leave(&mut self, place: Option<Place>) {
        let Some(Place { key, lone_marker: Some(marker), is_spared: false, .. }) = place else {
            return;
        };
        let expires = |step: &Step| {
            step.class.is_none() && self.of.day.due(step.when, marker.arrived_nanos) <= self.now
        };
        let mut rules = self.rules.enabled().filter(|rule| rule.filter.matches(&key, None));
        if rules.any(|rule| rule.removes_lone_markers || rule.current.iter().any(expires)) {
            self.attempt(|it| it.remove(&key, &marker));
        }
    }

    /// Of the steps that are due, expiry comes first, and then the move to the latest class.
    fn due(
        &self,
        key: &str,
        version: &Version,
        steps: fn(&Rule) -> &[Step],
        since_nanos: i64,
        newer: u32,
    ) -> Option<Step> {
        let rank = |class: &str| CLASSES.iter().position(|it| *it == class);
        let fits = |step: &Step| match (&step.class, &version.info) {
            (None, _) => true,
            (Some(class), Some(info)) => {
                info.size() >= step.least_bytes
                    && rank(class) > rank(info.attributes.storage_class())
            }
            (Some(_), None) => false,
        };
        let is_allowed = |step: &&Step| step.class.as_ref().is_none_or(|it| self.may_move(key, it));
        let rules = self.rules.enabled().filter(|it| it.filter.matches(key, version.info.as_ref()));
        (rules.flat_map(steps))
            .filter(|it| {
                fits(it) && newer >= it.spares && self.of.day.due(it.when, since_nanos) <= self.now
            })
            .filter(is_allowed)
            .max_by_key(|step| step.class.as_deref().map_or(Some(usize::MAX), rank))
            .cloned()
    }

    /// A table's clients could not read a file of it that is archived.
    fn may_move(&self, key: &str, class: &str) -> bool {
        !Attributes::ARCHIVE_CLASSES.contains(&class)
            || self.of.catalog.needs().is_needed(self.bucket, key).is_ok_and(|it| !it)
    }

    /// `act` returns whether it found things as they were listed. One failure holds up nothing
    /// else.
    fn attempt(&mut self, act: impl FnOnce(&Self) -> catalog::Result<bool>) {
        let step = fail::point("lifecycle.step").map_err(mini_util::db::injected);
        match step
            .map_err(Into::into)
            .and_then(|()| if self.is_wanted() { act(self) } else { Ok(false) })
        {
            Ok(is_done) => self.done += u64::from(is_done),
            Err(catalog::Error::Store(
                store::Error::Locked(_)
                | store::Error::NoSuchKey(_)
                | store::Error::NoSuchVersion(..)
                | store::Error::NoSuchUpload
                | store::Error::PreconditionFailed,
            )) => {}
            Err(error) => self.failure = Some(error),
        }
    }

    fn expire(&self, key: &str, listed: &ObjectInfo) -> catalog::Result<bool> {
        let is_in_table = || self.of.catalog.needs().is_needed(self.bucket, key);
        if is_in_table()? {
            return Ok(false);
        }
        // Again under the commit lock, for a table that has been registered meanwhile.
        let is_doomed = |now: &ObjectInfo| now.is_like(listed) && is_in_table().is_ok_and(|it| !it);
        self.store.objects().delete_if(self.bucket, key, |now| {
            match now.is_some_and(is_doomed) {
                true => Ok(true),
                false => Err(store::Error::PreconditionFailed),
            }
        })?;
        Ok(true)
    }

    fn remove(&self, key: &str, listed: &Version) -> catalog::Result<bool> {
        self.store.versions().delete((self.bucket, key, listed.id), Governance::Holds, |now| {
            if now == Some(listed) { Ok(true) } else { Err(store::Error::PreconditionFailed) }
        })?;
        Ok(true)
    }

    fn relabel(&self, key: &str, listed: &Version, class: &str) -> catalog::Result<bool> {
        self.store.versions().amend(self.bucket, key, Some(listed.id), |now| {
            let is_as_listed = listed.info.as_ref().is_some_and(|listed| now.is_like(listed));
            if !is_as_listed || !self.may_move(key, class) {
                return Err(store::Error::PreconditionFailed);
            }
            let mut attributes = now.attributes.clone();
            attributes.labels.insert(Attributes::STORAGE_CLASS.to_owned(), class.to_owned());
            Ok(attributes)
        })?;
        Ok(true)
    }

    fn uploads(&mut self) -> store::Result<()> {
        let (mut after, mut after_id) = (String::new(), String::new());
        let mut has_more = self.rules.enabled().any(|rule| rule.upload_days.is_some());
        while has_more && self.is_wanted() {
            let query = ListQuery { after: &after, limit: PAGE, ..ListQuery::default() };
            let page;
            (page, has_more) = self.store.uploads().list(self.bucket, query, &after_id)?;
            for entry in page {
                let ListedUpload::Upload(upload) = entry else { continue };
                let due = self.rules.abortion(self.of.day, &upload.key, upload.started_nanos);
                if due.is_some_and(|(at, _)| at <= self.now) {
                    self.attempt(|it| Ok(it.store.uploads().abort(&upload).map(|()| true)?));
                }
                (after, after_id) = (upload.key, upload.id);
            }
        }
        Ok(())
    }
}
