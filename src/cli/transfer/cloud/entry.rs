//! A file at either end of a transfer.

use std::path::PathBuf;

use mini_s3client::Headers;

#[derive(Clone, Default)]
pub(super) struct Entry {
    /// From the directory of its [`Place`](super::place::Place).
    pub(super) name: String,
    pub(super) size: u64,
    /// Empty in a folder.
    pub(super) etag: String,
    pub(super) modified_millis: i64,
    /// Empty in a far bucket's listing.
    pub(super) headers: Headers,
    /// Where an object of the server's lies, if that can be reached from here, and its mtime there.
    pub(super) on_disk: Option<(PathBuf, i64)>,
}

/// `3 files, 1.5 MiB`.
pub(super) fn amount<'a>(files: impl IntoIterator<Item = &'a Entry>) -> String {
    crate::cli::transfer::amount(files.into_iter().map(|it| it.size))
}
