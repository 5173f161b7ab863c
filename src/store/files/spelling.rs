//! How a directory's entries are really spelled, on a filesystem that answers for `A` with `a`, or
//! for one Unicode spelling with another.
//!
//! Only reading the directory tells, so a large one's names are kept for as long as its mtime shows
//! no change but ours.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::BorrowedFd;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::tree;
use crate::model::object::Fingerprint;
use mini_util::clock;

/// A smaller directory is read each time.
const MIN_NAMES_KEPT: usize = 64;
/// Some 16 MiB. Past it, all but the directory just read are forgotten.
const MAX_NAMES_KEPT: usize = 1 << 20;
/// The coarsest mtime that a filesystem keeps. Within it, a second change may not show.
const TICK_NANOS: i64 = 2_000_000_000;
/// The ASCII characters to which Unicode normalises others: U+037E, U+1FEF and U+212A. APFS does so
/// whether or not it folds case.
const SPELT_TWICE: [char; 3] = [';', '`', 'K'];

/// What a change does to a directory's names.
#[derive(Clone, Copy)]
pub(crate) enum Edit<'a> {
    Adds(&'a str),
    Removes(&'a str),
}

#[derive(Default)]
pub(crate) struct Spellings {
    hasher: RandomState,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    by_dir: HashMap<DirId, Names>,
    names_added: usize,
}

/// Device and inode.
type DirId = (i128, u64);

struct Names {
    hashes: HashSet<u64>,
    mtime_nanos: i64,
    read_at_nanos: i64,
}

impl Spellings {
    /// Whether the entry that answers to `name` really has that name.
    pub(super) fn is_spelled(&self, dir: BorrowedFd<'_>, name: &str) -> io::Result<bool> {
        if name.is_ascii() && !name.contains(SPELT_TWICE) && !answers_in_other_case(dir, name)? {
            return Ok(true);
        }
        let hash = self.hasher.hash_one(name);
        let kept = self.kept.lock();
        let (id, mtime_nanos) = identify(dir)?;
        if let Some(names) = kept.by_dir.get(&id).filter(|it| it.mtime_nanos == mtime_nanos) {
            let is_there = names.hashes.contains(&hash);
            if is_there || names.read_at_nanos.saturating_sub(mtime_nanos) > TICK_NANOS {
                return Ok(is_there);
            }
        }
        drop(kept);

        let read_at_nanos = clock::now_nanos();
        let hashes = tree::entries(dir)?.map(|entry| Ok(self.hasher.hash_one(entry?.0.as_str())));
        let hashes = hashes.collect::<io::Result<HashSet<_>>>()?;
        let is_there = hashes.contains(&hash);
        if hashes.len() >= MIN_NAMES_KEPT {
            self.kept.lock().insert(id, Names { hashes, mtime_nanos, read_at_nanos });
        }
        Ok(is_there)
    }

    /// Runs a change of ours to `dir`, and keeps its names up to date.
    pub(crate) fn change(
        &self,
        dir: BorrowedFd<'_>,
        edit: Edit<'_>,
        run: impl FnOnce() -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        // Held throughout, or a reader would take the new mtime for someone else's.
        let mut kept = self.kept.lock();
        let (id, before) = identify(dir)?;
        run()?;
        let Kept { by_dir, names_added } = &mut *kept;
        if let Some(names) = by_dir.get_mut(&id).filter(|it| it.mtime_nanos == before) {
            match edit {
                Edit::Adds(name) => {
                    *names_added += usize::from(names.hashes.insert(self.hasher.hash_one(name)));
                }
                Edit::Removes(name) => drop(names.hashes.remove(&self.hasher.hash_one(name))),
            }
            names.mtime_nanos = identify(dir).map_or(i64::MIN, |(_, after)| after);
        }
        Ok(())
    }
}

impl Kept {
    fn insert(&mut self, id: DirId, names: Names) {
        let replaced = self.by_dir.remove(&id).map_or(0, |it| it.hashes.len());
        self.names_added = self.names_added.saturating_sub(replaced);
        if self.names_added > MAX_NAMES_KEPT {
            *self = Self::default();
        }
        self.names_added += names.hashes.len();
        self.by_dir.insert(id, names);
    }
}

/// If not, the entry is no twin of `name`: either case matters here, or the name has no letters.
fn answers_in_other_case(dir: BorrowedFd<'_>, name: &str) -> io::Result<bool> {
    let upper = name.to_ascii_uppercase();
    let other = if upper == name { name.to_ascii_lowercase() } else { upper };
    Ok(other != name && tree::stat(dir, &other)?.is_some())
}

fn identify(dir: BorrowedFd<'_>) -> Result<(DirId, i64), Errno> {
    let stat = rustix::fs::fstat(dir)?;
    Ok(((stat.st_dev.into(), stat.st_ino), Fingerprint::of(&stat).mtime_nanos))
}

pub(crate) const PROBE: &str = "probe-\u{e9}";

/// Asks the filesystem of `scratch`. Assumes the worst if the probe cannot be written, so that a
/// full disk does not stop the start.
pub(super) fn folds_names(scratch: &std::path::Path) -> bool {
    let probe = scratch.join(PROBE);
    if std::fs::File::create(&probe).is_err() {
        return true;
    }
    let folds = ["PROBE-\u{e9}", "probe-e\u{301}"].iter().any(|twin| scratch.join(twin).exists());
    // A probe left behind goes with the other staged files at the next start.
    let _ = std::fs::remove_file(probe);
    folds
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::fd::AsFd;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_ascii_name_is_not_taken_for_a_twin_that_normalises_to_it() {
        let (home, spellings) = (tempfile::tempdir().unwrap(), Spellings::default());
        let dir = File::open(home.path()).unwrap();
        for (twin, name) in [("1\u{37e}", "1;"), ("2\u{1fef}", "2`"), ("3\u{212a}", "3K")] {
            fs::write(home.path().join(twin), "").unwrap();
            assert!(spellings.is_spelled(dir.as_fd(), twin).unwrap());
            assert!(!spellings.is_spelled(dir.as_fd(), name).unwrap(), "{name}");
        }
    }

    proptest! {
        #![proptest_config(mini_util::testing::seeded(16))]

        /// Names beyond ASCII take the same path on any filesystem.
        #[test]
        fn kept_names_follow_our_changes_and_other_peoples(
            steps in vec((0..8_usize, any::<bool>()), 1..30),
        ) {
            let (home, spellings) = (tempfile::tempdir().unwrap(), Spellings::default());
            let (dir, name) = (File::open(home.path()).unwrap(), |n| format!("\u{3b1}{n}"));
            (4..2 * MIN_NAMES_KEPT).for_each(|n| fs::write(home.path().join(name(n)), "").unwrap());
            for (tick, (n, is_ours)) in (1..).zip(steps) {
                let (changed, path) = (name(n), home.path().join(name(n)));
                let edit = if path.exists() { Edit::Removes(&changed) } else { Edit::Adds(&changed) };
                let toggle = || {
                    fs::remove_file(&path).or_else(|_| fs::write(&path, "")).unwrap();
                    dir.set_modified(clock::from_nanos((500_000_000 + tick) * TICK_NANOS)).unwrap();
                    Ok(())
                };
                if is_ours { spellings.change(dir.as_fd(), edit, toggle) } else { toggle() }.unwrap();
                for name in (0..8).map(name) {
                    let is_spelled = spellings.is_spelled(dir.as_fd(), &name).unwrap();
                    prop_assert_eq!(is_spelled, home.path().join(name).exists());
                }
            }
        }
    }
}
