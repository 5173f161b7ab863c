//! The files that tables' metadata names, and deleting those that none does.

use std::collections::{BTreeMap, HashSet};

use super::files::{Files, place_of};
use super::halt::{Halt, Result};
use super::manifests;
use super::state::{self, State};
use crate::core::catalog::Location;
use crate::core::store::{self, ListQuery, ObjectInfo, Precondition};
use crate::engine::counted;
use crate::formats::iceberg::commit::Outline;
use crate::formats::iceberg::model::Snapshot;
use crate::util::fail;

/// Files in the table's bucket that may be deleted, by key.
pub(super) type Doomed = BTreeMap<String, ObjectInfo>;

/// Which of a manifest's entries name a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entries {
    Live,
    /// Also those that record its removal.
    All,
}

/// Gives `take` the URL of each file of `snapshots`. With `forgiving`, a missing file names nothing.
pub(super) fn in_snapshots<'a>(
    files: &Files,
    snapshots: impl Iterator<Item = &'a Snapshot>,
    (entries, forgiving): (Entries, bool),
    mut take: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    fn or_none<T>(read: Result<Vec<T>>, forgiving: bool) -> Result<Vec<T>> {
        read.or_else(|halt| if forgiving && halt.is_absence { Ok(Vec::new()) } else { Err(halt) })
    }
    let mut seen = HashSet::new();
    for snapshot in snapshots {
        snapshot.manifest_list.iter().try_for_each(|url| take(url))?;
        for listing in or_none(manifests::listed_in(files, snapshot), forgiving)?
            .iter()
            .filter(|it| seen.insert(it.path.clone()))
        {
            take(&listing.path)?;
            let paths = or_none(manifests::paths_in(files, listing), forgiving)?;
            paths
                .iter()
                .filter(|(_, is_live)| *is_live || entries == Entries::All)
                .try_for_each(|(url, _)| take(url))?;
        }
    }
    Ok(())
}

fn in_table(
    files: &Files,
    url: &str,
    outline: &Outline,
    how: (Entries, bool),
    mut take: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let statistics = outline.statistics.iter().map(|it| &it.statistics_path);
    outline
        .earlier_files
        .iter()
        .chain(statistics)
        .map(String::as_str)
        .chain([url])
        .try_for_each(&mut take)?;
    in_snapshots(files, outline.snapshots.values(), how, take)
}

/// The files in the table's locations that were not there before it.
pub(super) fn present(files: &Files, locations: &[Location]) -> Result<Doomed> {
    let mut all = Doomed::new();
    for location in locations {
        let (dir, others) = (location.dir(), files.catalog.files_set_aside(location)?);
        let listed = files.store.list(
            &location.bucket,
            ListQuery { prefix: &dir, limit: usize::MAX, ..ListQuery::default() },
        )?;
        all.extend(
            listed
                .entries
                .into_iter()
                .filter(|it| !others.contains(&it.key))
                .filter_map(|it| Some((it.key, it.info?))),
        );
    }
    Ok(all)
}

/// Leaves only the files that neither this table names nor any other, dropped ones included.
pub(super) fn spare_named(
    files: &Files,
    own: &State,
    entries: Entries,
    doomed: &mut Doomed,
) -> Result<()> {
    let (bucket, own_url) =
        (&files.location.bucket, own.table.metadata_location.as_deref().unwrap_or_default());
    let spare = |doomed: &mut Doomed, url: &str| {
        place_of(url).map(|(named, key)| (named == &**bucket).then(|| doomed.remove(key)))
    };
    in_table(files, own_url, &own.outline, (entries, false), |url| {
        // It may be another spelling of a file that is here.
        spare(doomed, url)
            .map(drop)
            .ok_or_else(|| Halt::skipped(format!("it names a file that is not in S3, {url:?}")))
    })?;
    for (location, url) in files.catalog.all_metadata_locations()? {
        if doomed.is_empty() {
            break;
        }
        let read = state::read_outline(files, &url).and_then(|(outline, _)| {
            // The table's own may be a newer file than the one above.
            let entries = if location == files.location { entries } else { Entries::All };
            if url == own_url {
                return Ok(());
            }
            in_table(files, &url, &outline, (entries, true), |url| Ok(_ = spare(doomed, url)))
        });
        if let Some(halt) = read.err().filter(|it| !it.is_absence) {
            return Err(Halt::skipped(format!(
                "the table at {location} may need some of the files, and cannot be read: {}",
                halt.detail
            )));
        }
    }
    Ok(())
}

pub(super) fn describe(doomed: &Doomed) -> String {
    format!(
        "{} of {}",
        counted(doomed.len(), "file"),
        counted(doomed.values().map(ObjectInfo::size).sum::<u64>(), "byte")
    )
}

/// A file that has been replaced since it was listed is left alone.
pub(super) fn delete(files: &Files, doomed: Doomed, since_nanos: i64) -> Result<()> {
    let Location { bucket, .. } = &files.location;
    for (key, info) in doomed {
        // Once it is dropped, its files must stay for whoever registers it again.
        if files
            .catalog
            .table_at(crate::core::catalog::Kind::IcebergTable, &files.location)?
            .is_none()
            || files.catalog.replaced_since(bucket, &files.location.dir(), since_nanos)?
        {
            return Err(Halt::lost_race());
        }
        fail::point("upkeep.delete")?;
        match files.store.delete(
            bucket,
            &key,
            &Precondition { if_match: Some(info.etag), ..Precondition::default() },
        ) {
            Ok(()) | Err(store::Error::PreconditionFailed | store::Error::NoSuchKey(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
