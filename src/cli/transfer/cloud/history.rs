//! Whether a copy of a Lance table can be brought up to date: only if its source has its commits.

use std::collections::BTreeMap;

use super::entry::Entry;
use super::error::Result;
use super::place::Place;
use mini_formats::lance::{Role, commit_digest, overrules};

/// A branch's manifests.
pub(super) type Versions = BTreeMap<u64, Entry>;

/// By the branch's directory. The main one comes first.
pub(super) fn branches(files: &[Entry]) -> BTreeMap<String, Versions> {
    let mut all = BTreeMap::<_, Versions>::new();
    for file in files {
        if let Role::Manifest { branch, version: Some(version) } = Role::of(&file.name) {
            all.entry(branch.to_owned()).or_default().insert(version, file.clone());
        }
    }
    all
}

/// How a target's branch stands to its source's.
pub(super) enum Standing {
    /// The source has the target's latest commit.
    Follows,
    /// The target has the source's latest commit, and these after it.
    Ahead(Vec<u64>),
    /// The source lacks these, though it has newer ones. With the digest of the last, if the source
    /// has nothing under its number and so may have cleaned it up.
    Apart(Vec<u64>, Option<String>),
}

pub(super) async fn compare(
    (from, theirs): (&Place, &Versions),
    (to, ours): (&Place, &Versions),
) -> Result<Standing> {
    let Some(((last, manifest), (newest, _))) = ours.last_key_value().zip(theirs.last_key_value())
    else {
        return Ok(Standing::Follows);
    };
    let is_same = async |version: &u64| -> Result<bool> {
        let (a, b) = (&theirs[version], &ours[version]);
        // Lance cannot open a table whose manifests are named in both of its ways.
        if a.name != b.name {
            return Ok(false);
        }
        let (a, b) = futures::try_join!(from.read_all(a), to.read_all(b))?;
        Ok(commit_digest(&a) == commit_digest(&b))
    };
    // Histories are equal up to some version and differ after it. Most often they never do.
    let shared: Vec<_> = ours.keys().filter(|it| theirs.contains_key(it)).collect();
    let (mut equal, mut differing) = (0, shared.len());
    let mut probe = differing.saturating_sub(1);
    while equal < differing {
        if is_same(shared[probe]).await? {
            equal = probe + 1
        } else {
            differing = probe
        }
        probe = usize::midpoint(equal, differing);
    }
    let fork = equal.checked_sub(1).map(|at| shared[at]);
    let own = ours.keys().filter(|it| Some(*it) > fork).copied().collect();
    Ok(if fork == Some(last) {
        match theirs.get(&(last + 1)) {
            Some(next) if overrules(&from.read_all(next).await?) => {
                Standing::Apart(vec![*last], None)
            }
            _ => Standing::Follows,
        }
    } else if fork == Some(newest) {
        Standing::Ahead(own)
    } else if last < newest && !theirs.contains_key(last) && equal == shared.len() {
        Standing::Apart(own, Some(commit_digest(&to.read_all(manifest).await?)))
    } else {
        Standing::Apart(own, None)
    })
}

/// `version 4`, or `versions 4 to 6 of the branch "dev"`.
pub(super) fn describe(branch: &str, versions: &[u64]) -> String {
    let numbers = match versions {
        [first, .., last] => format!("versions {first} to {last}"),
        _ => format!("version {}", versions.first().unwrap_or(&0)),
    };
    match branch.strip_prefix("tree/") {
        Some(name) => format!("{numbers} of the branch {:?}", name.trim_end_matches('/')),
        None => numbers,
    }
}
