//! Finds a table's versions by the names of its manifests, without opening any.
//!
//! Lance's V1 scheme names a manifest `<version>.manifest`. V2 counts down from `u64::MAX` in 20
//! digits, so that the newest is listed first. An interrupted migration leaves both.

use std::collections::BTreeMap;

use super::files::{stat, walk};
use super::{Error, FileInfo, TableFiles};

const SUFFIX: &str = ".manifest";
const V2_DIGITS: usize = 20;
/// Versions with the top bit set are detached: they are no part of the history.
const MAX_VERSION: u64 = i64::MAX as u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VersionFile {
    pub(crate) version: u64,
    /// Relative to the table's directory.
    pub(crate) path: String,
    pub(crate) size: u64,
    /// The file's time. The commit's own is in the manifest, and survives a copy.
    pub(crate) modified_millis: i64,
    pub(crate) etag: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    OldestFirst,
    NewestFirst,
}

#[derive(Debug)]
pub(crate) struct VersionPage {
    pub(crate) versions: Vec<VersionFile>,
    /// The `after` of the next page, if there is one.
    pub(crate) next: Option<u64>,
}

/// The `_versions` directory of one branch.
pub(super) struct Versions<'a> {
    pub(super) files: &'a dyn TableFiles,
    pub(super) dir: String,
}

impl Versions<'_> {
    pub(super) fn find(&self, version: u64) -> Result<VersionFile, Error> {
        if version <= MAX_VERSION {
            for name in [v2_name(version), format!("{version}{SUFFIX}")] {
                if let Some(file) = stat(self.files, &format!("{}/{name}", self.dir))? {
                    return Ok(self.version_file(version, file));
                }
            }
        }
        Err(Error::VersionNotFound(version))
    }

    pub(super) fn page(
        &self,
        order: Order,
        after: Option<u64>,
        limit: usize,
    ) -> Result<VersionPage, Error> {
        let limit = limit.max(1);
        let wanted = limit.saturating_add(1);
        let mut versions = if order == Order::NewestFirst && !self.has_v1_names()? {
            let start_after = after.filter(|&version| version <= MAX_VERSION).map(v2_name);
            self.manifests(start_after).take(wanted).collect::<Result<_, _>>()?
        } else {
            self.scan(order, after, wanted)?
        };
        let next = (versions.len() > limit).then(|| versions[limit - 1].version);
        versions.truncate(limit);
        Ok(VersionPage { versions, next })
    }

    /// V2 names share a long prefix, so a V1 name sorts before or after all of them.
    fn has_v1_names(&self) -> Result<bool, Error> {
        for start_after in [None, Some(v2_name(0))] {
            let first = self.manifests(start_after).next().transpose()?;
            if first.is_some_and(|file| !file.path.ends_with(&v2_name(file.version))) {
                return Ok(true);
            }
        }
        Ok(false)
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
        for file in self.manifests(None) {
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
    ) -> impl Iterator<Item = Result<VersionFile, Error>> {
        walk(self.files, &self.dir, start_after)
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
fn parse_name(name: &str) -> Option<u64> {
    let digits = name.strip_suffix(SUFFIX)?;
    let number = digits.parse::<u64>().ok().filter(|number| number.to_string() == digits)?;
    let version = if digits.len() == V2_DIGITS { u64::MAX - number } else { number };
    (version <= MAX_VERSION).then_some(version)
}
