//! The files and versions that one delete is about. Memory does not grow with their number.

use http::StatusCode;
use sha2::{Digest, Sha256};

use crate::arguments::Fields;
use crate::error::{Error, Result};
use crate::lookup;
use crate::visit::Visit;
use mini_catalog::TableId;
use mini_store::{
    self as store, BucketName, Governance, ListQuery, MAX_KEY_BYTES, ObjectInfo, RetentionMode,
    Store, Version, VersionId, Versioning,
};
use mini_util::clock;

/// In place of a version's id.
pub(crate) const ALL: &str = "all";
const PAGE: usize = 500;
const MAX_NAMED_TABLES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    /// A delete without a version, which in a versioned bucket leaves a marker.
    Current,
    Version(VersionId),
    AllVersions,
}

pub(super) struct Selection {
    pub(super) bucket: BucketName,
    pub(super) keys: Vec<String>,
    /// Prefixes. The empty one is the whole bucket.
    pub(super) folders: Vec<String>,
    pub(super) depth: Depth,
    pub(super) versioning: Option<Versioning>,
    /// Changes nothing after a snapshot is restored.
    store: Store,
}

enum Fate {
    Unselected,
    /// A table goes by its own drop, which can be undone.
    InTable(TableId),
    Locked,
    /// Retained in governance mode, which an admin can overrule.
    Governed,
    Goes,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub(super) count: u64,
    pub(super) bytes: u64,
}

impl Amount {
    fn add(&mut self, version: &Version) {
        self.count += 1;
        self.bytes += version.info.as_ref().map_or(0, ObjectInfo::size);
    }
}

/// What the delete would do now.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) files: Amount,
    pub(super) old_versions: Amount,
    pub(super) markers: u64,
    /// The null versions that markers replace while versioning is suspended.
    pub(super) replaced: Amount,
    pub(super) locked: u64,
    pub(super) governed: Amount,
    pub(super) in_tables: u64,
    pub(super) tables: Vec<TableId>,
    /// Files that go, though a deregistered table or a clone needs them.
    pub(super) needed: u64,
    /// The version that becomes the latest, when only the one above it goes.
    pub(super) heir: Option<Version>,
    /// Differs once any of this would.
    pub(super) token: String,
    /// Whatever arrives later was not shown.
    newest_arrival: i64,
}

impl Selection {
    pub(super) fn of(visit: &Visit, fields: &Fields) -> Result<Self> {
        let bucket = fields.get("bucket").parse().map_err(Error::invalid)?;
        let store = visit.services.store.as_of(visit.services.store.history().now());
        store.buckets().require(&bucket)?;
        store.buckets().require_writable(&bucket)?;
        let named = |list| fields.list(list).filter(|it| !it.is_empty()).cloned().collect();
        let (mut keys, mut folders): (Vec<_>, Vec<_>) = (named("key"), named("folder"));
        if fields.get("whole") == "true" {
            store.buckets().require_no_folder(&bucket)?;
            (keys, folders) = (Vec::new(), vec![String::new()]);
        }
        if keys.is_empty() && folders.is_empty() {
            return Err(Error::invalid("tick the files and folders to delete"));
        }
        if keys.iter().chain(&folders).any(|it| it.len() > MAX_KEY_BYTES) {
            return Err(Error::invalid("a prefix, like a key, has at most 1024 bytes"));
        }
        let versioning = store.versions().mode(&bucket);
        let depth = match fields.get("version") {
            "" => Depth::Current,
            ALL if versioning.is_none() => Depth::Current,
            ALL => Depth::AllVersions,
            id => Depth::Version(id.parse().map_err(Error::invalid)?),
        };
        Ok(Self { bucket, keys, folders, depth, versioning, store })
    }

    /// By key, and for each key the latest first.
    fn walk(&self, mut take: impl FnMut(&str, &Version) -> Result<()>) -> Result<()> {
        let keys = self.keys.iter().map(|it| (it, true));
        'items: for (prefix, is_key) in keys.chain(self.folders.iter().map(|it| (it, false))) {
            let (mut after, mut after_id) = (String::new(), None);
            loop {
                let query = ListQuery { prefix, delimiter: "", after: &after, limit: PAGE };
                let page = self.store.versions().list(&self.bucket, query, after_id)?;
                for entry in &page.entries {
                    if is_key && entry.key != *prefix {
                        continue 'items;
                    }
                    entry.version.iter().try_for_each(|it| take(&entry.key, it))?;
                }
                let Some((key, id)) = page.next_after() else { break };
                (after, after_id) = (key.to_owned(), id);
            }
        }
        Ok(())
    }

    fn fate(&self, visit: &Visit, key: &str, version: &Version) -> Result<Fate> {
        let is_selected = match self.depth {
            Depth::Current => version.is_latest && version.info.is_some(),
            Depth::Version(id) => version.id == id,
            Depth::AllVersions => true,
        };
        if !is_selected {
            return Ok(Fate::Unselected);
        }
        if let Some(id) = self.table_of(visit, key)?.filter(|_| version.is_latest) {
            return Ok(Fate::InTable(id));
        }
        let info = version.info.as_ref().filter(|_| self.depth != Depth::Current);
        let lock = info.map(|it| it.attributes.lock).unwrap_or_default();
        Ok(match lock.retention.filter(|it| it.until_millis > clock::now_millis()) {
            _ if lock.legal_hold == Some(true) || version.is_missed => Fate::Locked,
            Some(it) if it.mode == RetentionMode::Compliance => Fate::Locked,
            Some(_) => Fate::Governed,
            None => Fate::Goes,
        })
    }

    /// Only one that can be dropped.
    fn table_of(&self, visit: &Visit, key: &str) -> Result<Option<TableId>> {
        let catalog = &visit.services.catalog;
        let Some(id) = catalog.locations().table_holding(&self.bucket, key)? else {
            return Ok(None);
        };
        match lookup::table(catalog, &id) {
            Ok(table) => Ok(Some(id).filter(|_| key.starts_with(&table.location.dir()))),
            Err(error) if error.status == StatusCode::NOT_FOUND => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn survey(&self, visit: &Visit) -> Result<Survey> {
        let needs = visit.services.catalog.needs();
        needs.review(None)?;
        let (mut found, mut digest) = (Survey::default(), Sha256::new());
        digest.update(format!("{:?}", self.versioning));
        let replaces_null =
            self.depth == Depth::Current && self.versioning == Some(Versioning::Suspended);
        let (mut latest_goes, mut follows_latest) = (false, false);
        self.walk(|key, version| {
            let fate = self.fate(visit, key, version)?;
            if version.is_latest {
                latest_goes = matches!(fate, Fate::Goes | Fate::Governed);
            } else if follows_latest && latest_goes && matches!(self.depth, Depth::Version(_)) {
                found.heir = Some(version.clone());
            }
            follows_latest = version.is_latest;
            if replaces_null && latest_goes && version.id == VersionId::Null {
                version.info.iter().for_each(|_| found.replaced.add(version));
            }
            match (&fate, &version.info) {
                (Fate::Unselected, _) => return Ok(()),
                (Fate::InTable(id), _) => {
                    found.in_tables += 1;
                    if found.tables.len() < MAX_NAMED_TABLES && !found.tables.contains(id) {
                        found.tables.push(id.clone());
                    }
                    return Ok(());
                }
                (Fate::Locked, _) => found.locked += 1,
                (Fate::Governed, _) => found.governed.add(version),
                (Fate::Goes, None) => found.markers += 1,
                (Fate::Goes, Some(_)) if !version.is_latest => found.old_versions.add(version),
                (Fate::Goes, Some(_)) => {
                    found.files.add(version);
                    found.needed += u64::from(needs.is_needed(&self.bucket, key)?);
                }
            }
            let file = version.info.as_ref().map(|it| (it.size(), it.modified_nanos()));
            let (id, fate) = (version.id, std::mem::discriminant(&fate));
            digest.update(format!("{key:?} {id} {} {file:?} {fate:?}", version.is_latest));
            found.newest_arrival = found.newest_arrival.max(version.arrived_nanos);
            Ok(())
        })?;
        Ok(Survey { token: hex::encode(&digest.finalize()[..16]), ..found })
    }

    /// Deletes what `survey` found, and counts it in `deleted`.
    pub(super) fn delete(
        &self,
        visit: &Visit,
        (survey, governance): (&Survey, Governance),
        deleted: &mut u64,
    ) -> Result<()> {
        // Old versions go first, so that none comes back as the current file on the way.
        let passes: &[bool] =
            if self.depth == Depth::AllVersions { &[true, false] } else { &[false] };
        passes.iter().try_for_each(|spares_latest| {
            self.walk(|key, version| {
                let goes = match self.fate(visit, key, version)? {
                    _ if *spares_latest && version.is_latest => false,
                    _ if version.arrived_nanos > survey.newest_arrival => false,
                    Fate::Goes => true,
                    Fate::Governed => governance == Governance::Bypassed,
                    _ => false,
                };
                match goes.then(|| self.delete_one(key, version, governance)) {
                    None
                    | Some(Err(store::Error::PreconditionFailed | store::Error::Locked(_))) => {}
                    Some(outcome) => outcome.map(|()| *deleted += 1)?,
                }
                Ok(())
            })
        })
    }

    fn delete_one(&self, key: &str, listed: &Version, governance: Governance) -> store::Result<()> {
        let if_as_listed = |now: Option<&ObjectInfo>| match (now, &listed.info) {
            (Some(now), Some(then)) if now.is_like(then) => Ok(true),
            (None, None) => Ok(true),
            _ => Err(store::Error::PreconditionFailed),
        };
        let removed = match self.depth {
            Depth::Current => self.store.objects().delete_if(&self.bucket, key, if_as_listed),
            _ => self.store.versions().delete((&self.bucket, key, listed.id), governance, |now| {
                if_as_listed(now.and_then(|it| it.info.as_ref()))
            }),
        };
        removed.map(drop)
    }
}
