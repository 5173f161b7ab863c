//! Puts an object into a staged directory without writing its bytes again, where that can be done.

use std::fs;
use std::io::{self, ErrorKind, Write};

use rustix::fs::{AtFlags, CWD};

use crate::files::place::PlainPath;
use crate::files::tree::is_file_name;
use crate::{BucketName, Context, Dirs, Objects, Result, StagedDir};

const COPIED_AT_ONCE: u64 = 1 << 20;

impl Dirs<'_> {
    /// Gives `staged` the object's bytes as the file `name`, and returns their number.
    ///
    /// It is for files that nobody edits in place, since it makes a hard link. The store itself
    /// never does, so the two names then live and go apart. What cannot be linked is copied.
    pub fn link_into(
        &self,
        (staged, name): (&StagedDir, &str),
        bucket: &BucketName,
        key: &str,
    ) -> Result<u64> {
        let object = Objects(self.0).get_for(bucket, key, Some(0..u64::MAX)).wait()?;
        let object = object.read_on_to(u64::MAX);
        let size = object.info.size();
        if !object.info.in_overflow && self.hard_link((staged, name), bucket, key).is_ok() {
            return Ok(size);
        }
        self.0.trash.make_room(size);
        let mut copy = staged.create(name)?;
        for start in (0..size).step_by(COPIED_AT_ONCE as usize) {
            let bytes = object.read(start..size.min(start + COPIED_AT_ONCE)).wait()?;
            copy.write_all(&bytes).context("copy", format_args!("{bucket}/{key}"))?;
        }
        Ok(size)
    }

    /// Fails across filesystems, on those without links, and for another user's file.
    fn hard_link(
        &self,
        (staged, name): (&StagedDir, &str),
        bucket: &BucketName,
        key: &str,
    ) -> io::Result<()> {
        let from = PlainPath::of(bucket, key).filter(|_| name.split('/').all(is_file_name));
        let from = from.ok_or(ErrorKind::InvalidFilename)?;
        let dir = self.0.tree.open_dir(&from.dir)?.ok_or(ErrorKind::NotFound)?;
        let (file, to) = (key.rsplit('/').next().unwrap_or(key), staged.path().join(name));
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(rustix::fs::linkat(dir, file, CWD, to, AtFlags::empty())?)
    }
}
