//! What keeps a job from a table.

use lance::Dataset;
use lance_table::feature_flags::can_write_dataset;

use crate::handle::TableHandle;
use mini_catalog::needed::split_url;
use mini_formats::lance::ADDRESSING_INDICES;

/// Why the table must be left as it is, if it must.
pub(super) fn obstacle(table: &TableHandle, dataset: &Dataset) -> Option<String> {
    let manifest = dataset.manifest();
    let flags = manifest.writer_feature_flags & !ADDRESSING_INDICES;
    let flags = (0..u64::BITS).map(|bit| flags & (1 << bit));
    let unknown: u64 = flags.filter(|&flag| !can_write_dataset(flag)).sum();
    if unknown != 0 {
        return Some(format!(
            "it uses features that this server's Lance cannot write (writer flags {unknown:#x}); \
             upgrade mini, or maintain it with the Lance that wrote it"
        ));
    }
    let own = format!("{}/", dataset.uri());
    let mut bases = manifest.base_paths.values().map(|base| &base.path);
    let is_lent = |url: &str| {
        split_url(url).is_some_and(|(bucket, dir)| table.scope.borrows(bucket, &format!("{dir}/")))
    };
    let outside = bases.find(|url| !format!("{url}/").starts_with(&own) && !is_lent(url))?;
    let remedy = match split_url(outside).is_some_and(|(bucket, _)| table.scope.is_remote(bucket)) {
        true => "name it to `mini maintain`, which then fetches what it rewrites",
        false => "maintain it with pylance",
    };
    Some(format!("it keeps files outside its own location, at {outside}; {remedy}"))
}

pub(super) fn is_lost_race(error: &lance::Error) -> bool {
    use lance::Error::*;
    matches!(
        error,
        RetryableCommitConflict { .. }
            | CommitConflict { .. }
            | IncompatibleTransaction { .. }
            | TooMuchWriteContention { .. }
    )
}
