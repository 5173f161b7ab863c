//! Finds a table's versions by the names of its manifests, without opening any.
//!
//! Lance's V1 scheme names a manifest `<version>.manifest`. V2 counts down from `u64::MAX` in 20
//! digits, so that the newest is listed first. An interrupted migration leaves both.
//!
//! Under V2 a page costs what it holds, plus a search across each gap that cleanup has left. V1
//! names do not sort by number, so only a run of consecutive versions is that cheap. To cross a gap
//! or to find an end takes every name, as it does in Lance.

use std::collections::BTreeMap;

use super::files::{stat, walk};
use super::{Error, FileInfo, TableFiles};

const SUFFIX: &str = ".manifest";
const V2_DIGITS: usize = 20;
/// Versions with the top bit set are detached: they are no part of the history.
const MAX_VERSION: u64 = i64::MAX as u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionFile {
    pub version: u64,
    /// Relative to the table's directory.
    pub path: String,
    pub size: u64,
    /// The file's time. The commit's own is in the manifest, and survives a copy.
    pub modified_millis: i64,
    pub etag: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

#[derive(Debug)]
pub struct VersionPage {
    pub versions: Vec<VersionFile>,
    /// The `after` of the next page, if there is one.
    pub next: Option<u64>,
}

/// The `_versions` directory of one branch.
pub(super) struct Versions<'a> {
    pub(super) files: &'a dyn TableFiles,
    pub(super) dir: String,
}

impl Versions<'_> {
    pub(super) fn find(&self, version: u64) -> Result<VersionFile, Error> {
        self.look_up(version)?.ok_or(Error::VersionNotFound(version))
    }

    fn look_up(&self, version: u64) -> Result<Option<VersionFile>, Error> {
        if version <= MAX_VERSION {
            for name in [v2_name(version), format!("{version}{SUFFIX}")] {
                if let Some(file) = stat(self.files, &format!("{}/{name}", self.dir))? {
                    return Ok(Some(self.version_file(version, file)));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn page(
        &self,
        order: Order,
        after: Option<u64>,
        limit: usize,
    ) -> Result<VersionPage, Error> {
        let limit = limit.max(1);
        let wanted = limit.saturating_add(1);
        let is_latest = (order, after, limit) == (Order::NewestFirst, None, 1);
        let mut versions = if is_latest && let Some(first) = self.first_if_remote_v2(wanted)? {
            first
        } else if self.has_v1_names()? {
            match self.consecutive(order, after, wanted)? {
                Some(run) => run,
                None => self.scan(order, after, wanted)?,
            }
        } else if order == Order::NewestFirst {
            let start_after = after.filter(|&version| version <= MAX_VERSION).map(v2_name);
            self.manifests(start_after, wanted).take(wanted).collect::<Result<_, _>>()?
        } else {
            self.oldest_v2(after.map_or(0, |version| version.saturating_add(1)), wanted)?
        };
        let next = (versions.len() > limit).then(|| versions[limit - 1].version);
        versions.truncate(limit);
        Ok(VersionPage { versions, next })
    }

    /// Lance too takes the first name for the latest if it is a V2 name. That is one round trip.
    fn first_if_remote_v2(&self, wanted: usize) -> Result<Option<Vec<VersionFile>>, Error> {
        if !self.files.is_remote() {
            return Ok(None);
        }
        let first: Vec<_> =
            self.manifests(None, wanted + 1).take(wanted).collect::<Result<_, _>>()?;
        Ok(Some(first).filter(|it| it.iter().all(|it| it.path.ends_with(&v2_name(it.version)))))
    }

    /// V2 names share a long prefix, so a V1 name sorts before or after all of them.
    fn has_v1_names(&self) -> Result<bool, Error> {
        for start_after in [None, Some(v2_name(0))] {
            let first = self.manifests(start_after, 2).next().transpose()?;
            if first.is_some_and(|file| !file.path.ends_with(&v2_name(file.version))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first `wanted` versions from `floor` up. Names can only be listed newest first, so this
    /// lists ranges of numbers and turns each around.
    fn oldest_v2(&self, mut floor: u64, wanted: usize) -> Result<Vec<VersionFile>, Error> {
        let mut found = Vec::new();
        let Some(newest) = self.newest_v2_up_to(MAX_VERSION)? else { return Ok(found) };
        while found.len() < wanted && floor <= newest {
            let (first, missing) = (self.end_of_gap(floor, newest)?, wanted - found.len());
            let last = first.saturating_add(missing as u64 - 1).min(newest);
            let range = (self.v2_from(last, missing.saturating_add(1)))
                .take_while(|file| !file.as_ref().is_ok_and(|file| file.version < first))
                // A V1 name that has appeared meanwhile is out of order.
                .filter(|file| !file.as_ref().is_ok_and(|file| file.version > last));
            found.extend(range.collect::<Result<Vec<_>, _>>()?.into_iter().rev());
            floor = last + 1;
        }
        Ok(found)
    }

    /// The oldest version from `low` up, given that `high` is one: in doubling steps, then by
    /// halves.
    fn end_of_gap(&self, mut low: u64, mut high: u64) -> Result<u64, Error> {
        let mut step = 0;
        while low < high {
            let probe = low + u64::min(step, (high - low) / 2);
            match self.newest_v2_up_to(probe)?.filter(|version| (low..=probe).contains(version)) {
                Some(version) => high = version,
                None => (low, step) = (probe + 1, step.saturating_mul(2) | 1),
            }
        }
        Ok(low)
    }

    fn newest_v2_up_to(&self, version: u64) -> Result<Option<u64>, Error> {
        Ok(self.v2_from(version, 1).next().transpose()?.map(|file| file.version))
    }

    /// From `version` down.
    fn v2_from(
        &self,
        version: u64,
        expected: usize,
    ) -> impl Iterator<Item = Result<VersionFile, Error>> {
        self.manifests((version < MAX_VERSION).then(|| v2_name(version + 1)), expected)
    }

    /// The page, if it is `wanted` consecutive versions.
    fn consecutive(
        &self,
        order: Order,
        after: Option<u64>,
        wanted: usize,
    ) -> Result<Option<Vec<VersionFile>>, Error> {
        let following = |version: u64| match order {
            Order::OldestFirst => version.checked_add(1),
            Order::NewestFirst => version.checked_sub(1),
        };
        let mut next = match (after, order) {
            _ if wanted == usize::MAX => None,
            (Some(after), _) => following(after),
            // A history begins at 1, or in the oldest tables at 0.
            (None, Order::OldestFirst) => Some(self.look_up(0)?.map_or(1, |_| 0)),
            (None, Order::NewestFirst) => None,
        };
        let mut run = Vec::new();
        while run.len() < wanted {
            let Some(version) = next else { return Ok(None) };
            let Some(file) = self.look_up(version)? else { return Ok(None) };
            run.push(file);
            next = following(version);
        }
        Ok(Some(run))
    }

    /// Goes through every name, and keeps the first `wanted` in `order`.
    fn scan(
        &self,
        order: Order,
        after: Option<u64>,
        wanted: usize,
    ) -> Result<Vec<VersionFile>, Error> {
        let rank = |version| if order == Order::OldestFirst { version } else { u64::MAX - version };
        let mut kept = BTreeMap::new();
        for file in self.manifests(None, usize::MAX) {
            let file = file?;
            if after.is_none_or(|after| rank(file.version) > rank(after)) {
                kept.insert(rank(file.version), file);
            }
            if kept.len() > wanted {
                kept.pop_last();
            }
        }
        Ok(kept.into_values().collect())
    }

    fn manifests(
        &self,
        start_after: Option<String>,
        expected: usize,
    ) -> impl Iterator<Item = Result<VersionFile, Error>> {
        walk(self.files, &self.dir, start_after, expected)
            // Detached manifests (`d…`) and the hint file sort after the digits.
            .take_while(|file| !file.as_ref().is_ok_and(|file| file.name.as_str() >= ":"))
            .filter_map(|file| {
                file.map(|file| Some(self.version_file(parse_name(&file.name)?, file))).transpose()
            })
    }

    fn version_file(&self, version: u64, file: FileInfo) -> VersionFile {
        let FileInfo { name, size, modified_millis, etag } = file;
        VersionFile { version, path: format!("{}/{name}", self.dir), size, modified_millis, etag }
    }
}

fn v2_name(version: u64) -> String {
    format!("{:0V2_DIGITS$}{SUFFIX}", u64::MAX - version)
}

/// Accepts only the names that Lance gives, so whatever is listed can also be found by number.
pub(super) fn parse_name(name: &str) -> Option<u64> {
    let digits = name.strip_suffix(SUFFIX)?;
    let number = digits.parse::<u64>().ok().filter(|number| number.to_string() == digits)?;
    let version = if digits.len() == V2_DIGITS { u64::MAX - number } else { number };
    (version <= MAX_VERSION).then_some(version)
}
