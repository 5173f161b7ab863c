//! Buckets that are folders of the user's own, served where they lie.

use std::io::ErrorKind;
use std::path::PathBuf;

use crate::handles::Files;
use crate::{BucketName, Buckets, Context, Error, Folder, Result, Versions};

impl<'a> Buckets<'a> {
    /// `None` for a bucket in the data directory.
    pub fn folder(&self, bucket: &str) -> Option<&'a Folder> {
        self.0.folders.iter().find(|it| &*it.bucket == bucket)
    }

    pub fn require_writable(&self, bucket: &BucketName) -> Result<()> {
        match self.folder(bucket) {
            Some(Folder { remote: Some(_), .. }) => Err(Error::RemoteIsReadOnly(bucket.clone())),
            Some(folder) if !folder.is_writable => Err(Error::ReadOnly(bucket.clone())),
            _ => Ok(()),
        }
    }

    /// Stands before whatever removes or empties a whole bucket.
    pub fn require_no_folder(&self, bucket: &BucketName) -> Result<()> {
        self.remote(bucket).map_or(Ok(()), |_| self.require_writable(bucket))?;
        self.folder(bucket).map_or(Ok(()), |_| Err(Error::BucketIsFolder(bucket.clone())))
    }

    /// A folder must not hide a bucket that holds anything.
    pub(crate) fn make_way_for_folders(&self) -> Result<()> {
        for Folder { bucket, .. } in &self.0.folders {
            let hidden = self.0.buckets.join(&**bucket);
            if Versions(self.0).any_in(bucket)? {
                return Err(Error::FolderHidesBucket(bucket.clone()));
            }
            match std::fs::remove_dir(&hidden) {
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                    return Err(Error::FolderHidesBucket(bucket.clone()));
                }
                // A symlink was never served.
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                removed => removed.context("remove", hidden.display())?,
            }
        }
        Ok(())
    }

    /// Whether a symlink has the bucket's name. None is followed.
    pub fn is_symlink(&self, bucket: &BucketName) -> bool {
        self.folder(bucket).is_none() && self.0.buckets.join(&**bucket).is_symlink()
    }

    pub fn symlinked(&self) -> Vec<BucketName> {
        let entries = std::fs::read_dir(&self.0.buckets).into_iter().flatten().flatten();
        let names = entries.filter_map(|it| it.file_name().to_str()?.parse().ok());
        names.filter(|name| self.is_symlink(name)).collect()
    }
}

impl Files<'_> {
    /// Where the directory at `path`, which begins with a bucket, is on disk.
    pub(crate) fn disk_path(&self, path: &str) -> PathBuf {
        let (bucket, below) = path.split_once('/').unwrap_or((path, ""));
        Buckets(self.0)
            .folder(bucket)
            .map_or_else(|| self.0.buckets.join(path), |it| it.path.join(below))
    }
}
