//! The storage that the reader needs.

use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::{Cause, Error};

/// The files of one table. Paths are relative to its directory, with no slash at either end.
pub trait TableFiles {
    /// The files directly in `dir` whose names come after `start_after`, in byte order.
    ///
    /// Fewer than `limit` means that there are no more. A missing directory is empty.
    fn list(&self, dir: &str, start_after: Option<&str>, limit: usize)
    -> io::Result<Vec<FileInfo>>;

    /// `None` if there is no such file.
    fn stat(&self, path: &str) -> io::Result<Option<FileInfo>>;

    /// The bytes in `range`, which is never empty and lies within the size last reported.
    fn read(&self, path: &str, range: Range<u64>) -> io::Result<Bytes>;

    /// Whether each listing is a round trip.
    fn is_remote(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileInfo {
    /// The last segment of the path.
    pub name: String,
    pub size: u64,
    /// Since the Unix epoch.
    pub modified_millis: i64,
    pub etag: String,
}

const MAX_BATCH: usize = 1000;

/// Lists a directory lazily, in batches that begin at the `expected` number of names and grow.
pub(super) fn walk<'a>(
    files: &'a dyn TableFiles,
    dir: &'a str,
    mut start_after: Option<String>,
    expected: usize,
) -> impl Iterator<Item = Result<FileInfo, Error>> + 'a {
    let mut batch = Vec::new().into_iter();
    let mut next_limit = Some(expected.clamp(1, MAX_BATCH));
    std::iter::from_fn(move || {
        if batch.len() == 0 {
            let limit = next_limit.take()?;
            let listed = match files.list(dir, start_after.as_deref(), limit) {
                Ok(listed) => listed,
                Err(error) => return Some(Err(Cause::Io(error).at(dir))),
            };
            next_limit = (listed.len() >= limit).then_some(MAX_BATCH.min(limit * 4));
            start_after = listed.last().map(|file| file.name.clone());
            batch = listed.into_iter();
        }
        batch.next().map(Ok)
    })
}

pub(super) fn stat(files: &dyn TableFiles, path: &str) -> Result<Option<FileInfo>, Error> {
    files.stat(path).map_err(|error| Cause::Io(error).at(path))
}

/// Reads `len` bytes at `start` of a file of `size` bytes. Both numbers may come from damaged data.
pub(super) fn read_exact(
    files: &dyn TableFiles,
    path: &str,
    size: u64,
    start: u64,
    len: u64,
) -> Result<Bytes, Cause> {
    let end = start.checked_add(len).filter(|&end| end <= size);
    let end = end.ok_or_else(|| Cause::damaged("a section lies beyond the end of the file"))?;
    let bytes = if len == 0 { Bytes::new() } else { files.read(path, start..end)? };
    if bytes.len() as u64 != len {
        return Err(io::Error::other("it changed while it was being read").into());
    }
    Ok(bytes)
}

/// Whether a path that a request or a manifest supplied stays below the directory it is joined to.
pub(super) fn stays_inside(path: &str) -> bool {
    path.split('/').all(|segment| !matches!(segment, "" | "." | ".."))
}
