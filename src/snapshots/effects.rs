//! What a restore does beside bringing data back: what it opens, starts deleting and ends.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use crate::restore::spared_by;
use crate::{Result, Snapshot, Snapshots, files};
use mini_catalog::{
    self as catalog, AllSettings, BucketSettings, PublicAccessBlock, Rule, Step, TableSettings,
    When,
};
use mini_store::data_dir::DataDir;
use mini_store::{self as store, Acl, BucketName, Context, ListQuery, ListedUpload, SavedIndex};
use mini_util::{clock, units};

const MAX_NAMED_KEYS: usize = 5;

impl Snapshots {
    /// Sentences on what restoring `name` would do now.
    pub fn effects_of(&self, name: &str) -> Result<Vec<String>> {
        let (snapshot, scratch) = (self.find(name)?, self.create_hidden()?);
        self.unpack_databases(&snapshot, &[&catalog::SCHEMA], &scratch.0)?;
        let spared = spared_by(Some(&snapshot), &self.store.buckets().apart()?);
        self.effects(Some(&snapshot), &scratch.0, &spared)
    }

    /// `unpacked` has a copy of the snapshot's catalog.
    pub(super) fn effects(
        &self,
        snapshot: Option<&Snapshot>,
        unpacked: &Path,
        spared: &BTreeSet<BucketName>,
    ) -> Result<Vec<String>> {
        let mut effects = Vec::new();
        if let Some(snapshot) = snapshot {
            let mut saved = catalog::Settings::all_in(unpacked)?;
            // A restore may be the remedy for a catalog that is damaged.
            let mut present = self.catalog.settings().all().unwrap_or_default();
            let dir = self.dir().join(&snapshot.name);
            let area = DataDir::at(&dir).buckets();
            for name in files::buckets_in(&area).context("list", area.display())?.difference(spared)
            {
                let [now, then] =
                    [&mut present, &mut saved].map(|it| it.remove(name).unwrap_or_default());
                let published = self.published(&dir, name, &now.bucket, &then.bucket);
                let own = openings(&now, &then).into_iter().chain(published);
                let own = own.chain(deletions(&now, &then));
                effects.extend(own.map(|effect| format!("Bucket {name} {effect}.")));
            }
        }
        for bucket in self.store.buckets().list()?.iter().filter(|it| !spared.contains(it)) {
            effects.extend(self.ending_uploads(bucket)?);
        }
        Ok(effects)
    }

    /// Names the objects whose saved ACLs let in more callers than their present ones.
    fn published(
        &self,
        dir: &Path,
        bucket: &BucketName,
        now: &BucketSettings,
        then: &BucketSettings,
    ) -> Option<String> {
        let keys = SavedIndex::public_keys(dir, bucket, MAX_NAMED_KEYS + 1, |key, saved| {
            let present = self.store.objects().get(bucket, key).wait();
            then.acl_of(saved) > present.map_or(Acl::Private, |it| now.acl_of(&it.info.attributes))
        });
        // The store mends a damaged index, so that must not hold up the restore.
        let Ok(mut keys) = keys else {
            return Some(
                "may get back objects with a public ACL: its saved index is damaged".into(),
            );
        };
        let more = keys.drain(keys.len().min(MAX_NAMED_KEYS)..).next().map(|_| "and more".into());
        let named: Vec<_> = keys.iter().map(|key| format!("{key:?}")).chain(more).collect();
        (!named.is_empty())
            .then(|| format!("gets back objects with a public ACL: {}", named.join(", ")))
    }

    fn ending_uploads(&self, bucket: &BucketName) -> Result<Option<String>> {
        let query = ListQuery { limit: MAX_NAMED_KEYS, ..ListQuery::default() };
        let (page, has_more) = match self.store.uploads().list(bucket, query, "") {
            Err(store::Error::NoSuchBucket(_) | store::Error::Unavailable { .. }) => {
                return Ok(None);
            }
            page => page?,
        };
        let key = |it: &ListedUpload| match it {
            ListedUpload::Upload(upload) => format!("{:?}", upload.key),
            ListedUpload::CommonPrefix(prefix) => format!("{prefix:?}"),
        };
        let keys = page.iter().map(key).chain(has_more.then(|| "and more".to_owned()));
        let keys = keys.collect::<Vec<_>>().join(", ");
        Ok((!page.is_empty())
            .then(|| format!("Bucket {bucket} loses its unfinished uploads: {keys}.")))
    }
}

fn differ(one: impl Serialize, other: impl Serialize) -> bool {
    serde_json::to_value(one).ok() != serde_json::to_value(other).ok()
}

/// The settings for all of the bucket's tables, and for each that comes back, now and as saved.
fn of_tables(now: &AllSettings, then: &AllSettings) -> Vec<(String, TableSettings, TableSettings)> {
    let each = then.tables.iter().map(|(path, saved)| {
        let present = now.tables.get(path).cloned().unwrap_or_default();
        (format!("the table at {path:?}"), present, saved.clone())
    });
    let all = ("its tables".to_owned(), now.bucket.tables.clone(), then.bucket.tables.clone());
    [all].into_iter().chain(each).collect()
}

fn openings(now: &AllSettings, then: &AllSettings) -> Vec<String> {
    let is_public = |it: &BucketSettings| {
        it.policy.as_ref().is_some_and(|it| it.is_public()) && !it.blocks().restricts_buckets
    };
    let change_of_policy = |has_saved: bool, of: &str| match has_saved {
        true => format!("gets back the saved policy of {of}, which may allow what is refused now"),
        false => format!("loses the policy of {of}, and with it whatever that denies"),
    };
    let mut found = Vec::new();
    if is_public(&then.bucket) && !is_public(&now.bucket) {
        found.push("becomes public: its saved policy lets in anyone, without keys".to_owned());
    } else if differ(&now.bucket.policy, &then.bucket.policy) {
        found.push(change_of_policy(then.bucket.policy.is_some(), "its objects"));
    }
    let saved_acl = then.bucket.in_force(then.bucket.acl);
    if saved_acl > now.bucket.in_force(now.bucket.acl) {
        found.push(format!("gets back the ACL {}", saved_acl.name()));
    }
    let flags = |it: PublicAccessBlock| {
        [it.blocks_acls, it.ignores_acls, it.blocks_policy, it.restricts_buckets]
    };
    let mut blocks = flags(now.bucket.blocks()).into_iter().zip(flags(then.bucket.blocks()));
    if blocks.any(|(now, then)| now && !then) {
        found.push("loses its block on public access".to_owned());
    }
    for (of, now, then) in of_tables(now, then) {
        if differ(&now.policy, &then.policy) {
            found.push(change_of_policy(then.policy.is_some(), &of));
        }
    }
    let rules = then.cors.iter().filter(|rule| !now.cors.contains(rule));
    let origins: BTreeSet<_> = rules.flat_map(|it| &it.origins).map(String::as_str).collect();
    if !origins.is_empty() {
        found.push(format!("opens to web pages from {}", Vec::from_iter(origins).join(", ")));
    }
    found
}

fn deletions(now: &AllSettings, then: &AllSettings) -> Vec<String> {
    let mut found = Vec::new();
    for rule in then.bucket.lifecycle.iter().flat_map(|it| it.enabled()) {
        let mut present = now.bucket.lifecycle.iter().flat_map(|it| it.enabled());
        found.extend(expiries(rule, present.all(|it| differ(it, rule))));
    }
    for (of, now, then) in of_tables(now, then) {
        if differ((now.expiry, now.orphans), (then.expiry, then.orphans)) {
            found.push(format!("gets back the saved settings that expire the history of {of}"));
        }
    }
    if now.bucket.has_object_lock && !then.bucket.has_object_lock {
        found.push("loses its object lock".to_owned());
    }
    if now.bucket.versioning == Some(true) && then.bucket.versioning != Some(true) {
        found.push("stops keeping versions".to_owned());
    }
    found
}

/// A rule that is in force already is news only if its date has passed.
fn expiries(rule: &Rule, is_new: bool) -> Vec<String> {
    let describe = |step: &Step, what: &str| {
        let when = match step.when {
            _ if step.class.is_some() => return None,
            When::AtMillis(millis) if millis <= clock::now_millis() => "at once".to_owned(),
            _ if !is_new => return None,
            When::AtMillis(millis) => format!("on {:.10}", clock::rfc3339(millis)),
            When::AfterDays(days) => format!("after {}", units::counted(days.into(), "day")),
        };
        let under = match &*rule.filter.prefix {
            "" => String::new(),
            prefix => format!(" under {prefix:?}"),
        };
        Some(format!("has the rule {:?}, which starts deleting {what}{under} {when}", rule.id))
    };
    let current = rule.current.iter().filter_map(|it| describe(it, "objects"));
    current.chain(rule.noncurrent.iter().filter_map(|it| describe(it, "old versions"))).collect()
}
