use std::path::PathBuf;
use std::sync::Arc;

use crate::{BucketName, Remote};

/// A bucket that is a folder of the user's own.
#[derive(Clone, Debug)]
pub struct Folder {
    pub bucket: BucketName,
    /// Absolute, and through no symlink.
    pub path: PathBuf,
    pub is_writable: bool,
    /// If so, the folder is an empty stand-in.
    pub remote: Option<Arc<dyn Remote>>,
}
