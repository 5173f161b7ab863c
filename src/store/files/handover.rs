//! Gives a data directory that root owns to the user who is to serve it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self, AtFlags, Gid, Uid};

use super::tree::{entries, identity, open_child, stat};
use crate::data_dir::DataDir;

impl DataDir {
    /// Gives away what root owns at the top and in `buckets/`, and below those, as far as it can.
    /// Call it only on a directory that is claimed.
    ///
    /// It enters no folder that has another owner, so a later start costs nothing for each object.
    /// A volume with files that is mounted inside is someone's own folder, and stays as it is.
    pub fn hand_over(&self, (uid, gid): (u32, u32)) {
        let (uid, gid) = (Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
        let Ok(top) = File::open(self.path()) else { return };
        let Ok(volume) = identity(top.as_fd()) else { return };
        let handover = Handover { uid, gid, volume };
        if let Some(Ok(Some(buckets))) =
            self.buckets().file_name().map(|it| open_child(top.as_fd(), it))
        {
            let _ = handover.directory(buckets.as_fd());
        }
        let _ = handover.directory(top.as_fd());
    }
}

struct Handover {
    uid: Option<Uid>,
    gid: Option<Gid>,
    volume: (i128, u64),
}

impl Handover {
    /// The directory itself comes last, so that the next start finishes what one had begun.
    fn directory(&self, dir: BorrowedFd<'_>) -> io::Result<()> {
        let is_volume = identity(dir)? != self.volume;
        for entry in entries(dir)? {
            let (name, kind) = entry?;
            if is_volume && name != "lost+found" {
                return Ok(());
            }
            if is_volume || stat(dir, &name)?.is_none_or(|it| it.st_uid != 0) {
                continue;
            }
            // What is read-only keeps its owner, and may well be readable.
            if !kind.is_dir() {
                let _ = fs::chownat(dir, &name, self.uid, self.gid, AtFlags::SYMLINK_NOFOLLOW);
            } else if let Ok(Some(child)) = open_child(dir, &name) {
                let _ = self.directory(child.as_fd());
            }
        }
        if fs::fstat(dir)?.st_uid == 0 {
            fs::fchown(dir, self.uid, self.gid)?;
        }
        Ok(())
    }
}
