//! Tags and branches: small JSON files under `_refs`, shared by all of a table's branches.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::error::Limit;
use super::files::{read_exact, stat, stays_inside, walk};
use super::{Cause, Error, FileInfo, TableFiles};

const TAGS: &str = "_refs/tags";
const BRANCHES: &str = "_refs/branches";
const SUFFIX: &str = ".json";
const TAG_BYTES: Limit = Limit(1 << 20, "bytes in a tag");
/// Lance escapes a name to one path segment: the branch `a/b` is the file `a%2Fb.json`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// Serializes as the namespace spec's `TagContents`.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tag {
    /// `None` for the main branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) branch: Option<String>,
    pub(crate) version: u64,
    /// The first writers of tags spelled it in snake case.
    #[serde(alias = "manifest_size")]
    pub(crate) manifest_size: u64,
}

pub(super) fn tag_names(files: &dyn TableFiles) -> Result<Vec<String>, Error> {
    names(files, TAGS)
}

pub(super) fn branch_names(files: &dyn TableFiles) -> Result<Vec<String>, Error> {
    names(files, BRANCHES)
}

pub(super) fn tag(files: &dyn TableFiles, name: &str) -> Result<Tag, Error> {
    let path = path_of(TAGS, name);
    let file = stat(files, &path)?.ok_or_else(|| Error::TagNotFound(name.to_owned()))?;
    read_tag(files, &path, &file).map_err(|cause| cause.at(&path))
}

/// The directory that holds a branch's own files, with a final slash.
pub(super) fn branch_root(files: &dyn TableFiles, name: &str) -> Result<String, Error> {
    if !stays_inside(name) || stat(files, &path_of(BRANCHES, name))?.is_none() {
        return Err(Error::BranchNotFound(name.to_owned()));
    }
    Ok(format!("tree/{name}/"))
}

fn read_tag(files: &dyn TableFiles, path: &str, file: &FileInfo) -> Result<Tag, Cause> {
    TAG_BYTES.check(file.size)?;
    let json = read_exact(files, path, file.size, 0, file.size)?;
    serde_json::from_slice(&json).map_err(Cause::damaged)
}

fn path_of(dir: &str, name: &str) -> String {
    format!("{dir}/{}{SUFFIX}", utf8_percent_encode(name, ESCAPED))
}

fn names(files: &dyn TableFiles, dir: &str) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    for file in walk(files, dir, None) {
        let file = file?;
        let Some(escaped) = file.name.strip_suffix(SUFFIX) else { continue };
        let name = percent_decode_str(escaped).decode_utf8_lossy();
        // A file that no name leads back to wasn't written by Lance.
        if utf8_percent_encode(&name, ESCAPED).to_string() == escaped {
            names.push(name.into_owned());
        }
    }
    names.sort_unstable();
    Ok(names)
}
