//! Whether a place is free for a table. The first file found settles it, however many there are.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::FileType;

use crate::files::tree;
use crate::{
    BucketName, Buckets, Context, Dirs, Error, MAX_KEY_BYTES, Objects, Result, Scans, index,
};

impl Dirs<'_> {
    /// Whether nothing is at or under `path`, not even files that only the disk knows of.
    pub fn is_vacant(&self, bucket: &BucketName, path: &str) -> Result<bool> {
        let (tree, on_disk) = (&self.0.tree, format!("{bucket}/{path}"));
        if tree.open_dir_or_twin(&on_disk).context("open", &on_disk)?.is_some()
            && tree.open_dir(&on_disk).context("open", &on_disk)?.is_none()
        {
            return Ok(false);
        }
        Ok(!self.holds_anything(bucket, &format!("{path}/"))?
            && !Objects(self.0).has(bucket, path)?)
    }

    /// Whether any object is under `dir`, which is empty or ends in a slash.
    pub fn holds_anything(&self, bucket: &BucketName, dir: &str) -> Result<bool> {
        if Buckets(self.0).remote(bucket).is_some() {
            return Objects(self.0).any_under(bucket, dir);
        }
        self.0.rebuilding(|| {
            let first = || self.0.index.read(|view| index::first_under(view, bucket, dir));
            if first()?.map_or(Ok(false), |key| Objects(self.0).has(bucket, &key))?
                || self
                    .has_plain_file(bucket, dir)
                    .context("list", format_args!("{bucket}/{dir}"))?
            {
                return Ok(true);
            }
            Scans(self.0).reconcile(bucket, dir)?;
            Ok(first()?.is_some())
        })
    }

    fn has_plain_file(&self, bucket: &BucketName, top: &str) -> io::Result<bool> {
        let mut to_visit = vec![top.to_owned()];
        while let Some(dir) = to_visit.pop() {
            let path = format!("{bucket}/{dir}");
            let Some(handle) = self.0.tree.open_dir(&path[..path.len() - 1])? else { continue };
            for entry in tree::entries(handle.as_fd())? {
                let (name, kind) = entry?;
                if dir.len() + name.len() > MAX_KEY_BYTES {
                    continue;
                } else if kind.is_file() {
                    return Ok(true);
                }
                to_visit.extend(kind.is_dir().then(|| format!("{dir}{name}/")));
            }
        }
        Ok(false)
    }

    /// Fails if a file has the name of one of the directories in `dir`, which ends in a slash.
    /// Whatever was written under it would go to the overflow, where no copy of a bucket looks.
    pub fn require_room(&self, bucket: &BucketName, dir: &str) -> Result<()> {
        let (path, mut parent) = (format!("{bucket}/{dir}"), &**bucket);
        for (end, _) in path.match_indices('/').skip(1) {
            let opened = self.0.tree.open_dir_or_twin(parent).context("open", parent)?;
            let Some(opened) = opened else { break };
            let found = tree::stat(opened.as_fd(), &path[parent.len() + 1..end]);
            parent = &path[..end];
            match found.context("inspect", parent)? {
                None => break,
                Some(stat) if FileType::from_raw_mode(stat.st_mode).is_dir() => {}
                Some(_) => return Err(Error::FileInTheWay(parent.to_owned())),
            }
        }
        Ok(())
    }

    /// Keeps a table's first file out of the overflow. A table that is there already goes on.
    pub(crate) fn require_room_for_table(&self, bucket: &BucketName, key: &str) -> Result<()> {
        match self.0.table_finder.get().and_then(|find| find(bucket, key)) {
            Some(dir) if !self.0.index.read(|view| index::any_under(view, bucket, &dir))? => {
                self.require_room(bucket, &dir)
            }
            _ => Ok(()),
        }
    }
}
