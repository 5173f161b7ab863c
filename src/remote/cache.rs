//! Blocks on disk, within a limit.
//!
//! A file has room for [`SLOTS`] blocks, and holes where they are missing. It begins with each
//! one's length and checksum, so nothing needs syncing: what a crash or a full disk has spoilt
//! reads as missing. A file's mtime is its last use. There is no index to keep, in memory or on
//! disk, and the files can be deleted at any time.

use std::collections::BinaryHeap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use bytes::Bytes;
use crc_fast::CrcAlgorithm;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use mini_store::data_dir::sweep;
use mini_util::db::share_of_disk;

/// Fetching this much takes under a millisecond longer than fetching one byte.
pub(crate) const BLOCK_BYTES: u64 = 64 << 10;
pub(crate) const SLOTS: u64 = 32;
const SLOT_BYTES: u64 = 8;
const HEADER_BYTES: u64 = SLOTS * SLOT_BYTES;
/// What a filesystem may add to a write, in rounding to its own blocks.
const SLACK_BYTES: u64 = 12 << 10;
const NAME_DIGITS: usize = 32;
/// The files that one look through the directory can evict.
const OLDEST: usize = 8192;
/// Twice this stays free for the server's own data, which is more than the trash leaves.
const MAX_HALF_MARGIN_BYTES: u64 = 512 << 20;

pub(crate) struct Name(String);

impl Name {
    pub(crate) fn of(parts: &[&str]) -> Self {
        let mut digest = Sha256::new();
        for part in parts {
            digest.update((part.len() as u64).to_le_bytes());
            digest.update(part);
        }
        Self(hex::encode(&digest.finalize()[..NAME_DIGITS / 2]))
    }
}

pub struct Cache {
    dir: PathBuf,
    limit: u64,
    /// What the files take of the disk, once they have been counted. Held for every change.
    used: Mutex<Option<u64>>,
}

impl Cache {
    /// Touches nothing yet.
    pub fn new(dir: PathBuf, limit: u64) -> Self {
        Self { dir, limit, used: Mutex::default() }
    }

    pub(crate) fn limit(&self) -> u64 {
        self.limit
    }

    /// The first call counts the files, and evicts what a lower limit has no room for.
    pub(crate) fn size(&self) -> u64 {
        *self.counted(&mut self.used.lock())
    }

    fn counted<'a>(&self, used: &'a mut Option<u64>) -> &'a mut u64 {
        used.get_or_insert_with(|| self.shrink_to(self.limit))
    }

    fn open(&self, name: &Name, to_write: bool) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(to_write).create(to_write).custom_flags(libc::O_NOFOLLOW);
        options.open(self.dir.join(&name.0))
    }

    /// Which slots claim to have a block.
    pub(crate) fn filled(&self, name: &Name) -> [bool; SLOTS as usize] {
        let mut header = [0; HEADER_BYTES as usize];
        let is_read =
            self.open(name, false).and_then(|it| it.read_exact_at(&mut header, 0)).is_ok();
        let (slots, _) = header.as_chunks::<{ SLOT_BYTES as usize }>();
        std::array::from_fn(|at| is_read && slots[at] != [0; SLOT_BYTES as usize])
    }

    /// A file that is found damaged is removed.
    pub(crate) fn read(&self, name: &Name, slot: u64) -> Option<Bytes> {
        let file = self.open(name, false).ok()?;
        let mut stored = [0; SLOT_BYTES as usize];
        file.read_exact_at(&mut stored, slot * SLOT_BYTES).ok()?;
        let stored = Some(u64::from_le_bytes(stored)).filter(|it| *it != 0)?;
        let mut block = vec![0; (stored >> 32).min(BLOCK_BYTES) as usize];
        let is_read = file.read_exact_at(&mut block, HEADER_BYTES + slot * BLOCK_BYTES).is_ok();
        if !is_read || seal(name, slot, &block) != stored {
            self.remove(name);
            return None;
        }
        let _ = file.set_modified(SystemTime::now());
        Some(block.into())
    }

    /// Fills slots from `first` on, if there is room or room can be made.
    pub(crate) fn write(&self, name: &Name, first: u64, bytes: &[u8]) {
        let blocks = (first..).zip(bytes.chunks(BLOCK_BYTES as usize));
        let seals: Vec<_> = blocks.flat_map(|(at, it)| seal(name, at, it).to_le_bytes()).collect();
        let mut used = self.used.lock();
        let used = self.counted(&mut used);
        let mut write = || {
            fs::create_dir_all(&self.dir)?;
            if !self.make_room(used, bytes.len() as u64 + SLACK_BYTES) {
                return Ok(());
            }
            let file = self.open(name, true)?;
            let before = on_disk(&file.metadata()?);
            let written = file
                .write_all_at(bytes, HEADER_BYTES + first * BLOCK_BYTES)
                .and_then(|()| file.write_all_at(&seals, first * SLOT_BYTES))
                .and_then(|()| file.set_modified(SystemTime::now()));
            *used += on_disk(&file.metadata()?).saturating_sub(before);
            written
        };
        if let Err(error) = write() {
            tracing::debug!("cannot write in {}: {error}", self.dir.display());
        }
    }

    pub(crate) fn remove(&self, name: &Name) {
        let (path, mut used) = (self.dir.join(&name.0), self.used.lock());
        if let Ok(found) = path.symlink_metadata()
            && fs::remove_file(path).is_ok()
        {
            *used = used.map(|it| it.saturating_sub(on_disk(&found)));
        }
    }

    /// Evicts a quarter, and returns whether that freed anything.
    pub(crate) fn give_way(&self) -> bool {
        let mut used = self.used.lock();
        let used = self.counted(&mut used);
        let before = *used;
        if before > 0 {
            *used = self.shrink_to(before / 4 * 3);
        }
        *used < before
    }

    fn make_room(&self, used: &mut u64, bytes: u64) -> bool {
        let disk = rustix::fs::statvfs(&self.dir).ok().filter(|it| it.f_blocks > 0);
        let free = disk.map_or(u64::MAX, |it| it.f_bavail.saturating_mul(it.f_frsize));
        let margin = 2 * share_of_disk(&self.dir, MAX_HALF_MARGIN_BYTES);
        let most = self.limit.min(used.saturating_add(free).saturating_sub(margin));
        if bytes <= most && *used + bytes > most {
            // A tenth at a time, since each eviction goes through the directory.
            *used = self.shrink_to((most - bytes).min(most / 10 * 9));
        }
        *used + bytes <= most
    }

    /// Evicts the files that were used longest ago, and returns the size of the rest.
    fn shrink_to(&self, most: u64) -> u64 {
        loop {
            let (mut used, mut oldest) = (0, BinaryHeap::new());
            for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
                let name = entry.file_name();
                if name.to_str().is_some_and(|it| sweep::is_hex(it, NAME_DIGITS))
                    && let Ok(found) = entry.metadata()
                {
                    used += on_disk(&found);
                    oldest.push((found.modified().ok(), on_disk(&found), name));
                }
                if oldest.len() > OLDEST {
                    oldest.pop();
                }
            }
            let before = used;
            for (_, bytes, name) in oldest.into_sorted_vec() {
                if used > most && fs::remove_file(self.dir.join(name)).is_ok() {
                    used -= bytes;
                }
            }
            if used <= most || used == before {
                return used;
            }
        }
    }
}

fn on_disk(file: &Metadata) -> u64 {
    file.blocks() * 512
}

/// The block's length, and a checksum that also holds it to its place.
fn seal(name: &Name, slot: u64, block: &[u8]) -> u64 {
    let mut crc = crc_fast::Digest::new(CrcAlgorithm::Crc32Iscsi);
    for part in [name.0.as_bytes(), &slot.to_le_bytes(), block] {
        crc.update(part);
    }
    (block.len() as u64) << 32 | crc.finalize()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(mini_util::testing::seeded(64))]

        #[test]
        fn a_damaged_file_gives_the_right_block_or_none(
            slot in 0..2u64,
            block in prop::collection::vec(any::<u8>(), 1..300),
            (at, flips, is_cut) in (0..600u64, 1..=255u8, any::<bool>()),
        ) {
            let dir = tempfile::tempdir().unwrap();
            let (cache, name) = (Cache::new(dir.path().into(), 1 << 20), Name::of(&["a"]));
            cache.write(&name, slot, &block);
            prop_assert_eq!(cache.read(&name, slot), Some(block.clone().into()));
            prop_assert_eq!(cache.read(&name, 1 - slot), None);

            let at = if at < HEADER_BYTES { at % 16 } else { at + slot * BLOCK_BYTES };
            let mut bytes = fs::read(dir.path().join(&name.0)).unwrap();
            match bytes.get_mut(at as usize) {
                Some(byte) if !is_cut => *byte ^= flips,
                _ => bytes.truncate(at as usize),
            }
            fs::write(dir.path().join(&name.0), bytes).unwrap();
            prop_assert!(cache.read(&name, slot).is_none_or(|it| it == block));
            prop_assert_eq!(cache.read(&name, 1 - slot), None);
        }
    }
}
