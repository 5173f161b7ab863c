//! A folder on this machine, as one end of a transfer. A file appears in it whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::buffers::Buffer;
use super::entry::Entry;
use super::error::{Error, Result};
use mini_util::task::blocking;

/// A key may be any text, and must not lead out of the folder. One that ends in a slash is a folder.
pub(super) fn can_hold(name: &str) -> bool {
    let is_name =
        |it: &str| !matches!(it, "" | "." | "..") && it.len() <= 255 && !it.contains('\0');
    name.strip_suffix('/').unwrap_or(name).split('/').all(is_name)
}

/// Runs `work` on the file `name`, off the async threads.
pub(super) async fn at<T: Send + 'static>(
    root: &Path,
    name: &str,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    if !can_hold(name) {
        return Err(format!("{name:?} cannot be a file's name").into());
    }
    let path = root.join(name);
    blocking(move || work(&path).map_err(|it| Error::Failed(format!("{}: {it}", path.display()))))
        .await
}

pub(super) fn stat(path: &Path) -> io::Result<Option<Entry>> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(|it| {
            let modified_millis = it.mtime() * 1000 + it.mtime_nsec() / 1_000_000;
            let size = if it.is_dir() { 0 } else { it.len() };
            Some(Entry { size, modified_millis, ..Entry::default() })
        }),
    }
}

/// The files in and below the directory `path`, each named from `prefix` on.
pub(super) fn list(path: &Path, prefix: &str) -> io::Result<Vec<Entry>> {
    let mut all = Vec::new();
    for entry in path.is_dir().then(|| fs::read_dir(path)).transpose()?.into_iter().flatten() {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            all.extend(list(&entry.path(), &format!("{name}/"))?);
        } else {
            all.extend(stat(&entry.path())?.map(|it| Entry { name, ..it }));
        }
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

pub(super) fn read(mut file: File, range: Range<u64>) -> io::Result<Bytes> {
    let (length, mut buffer) = (range.end - range.start, Buffer::new(range.end - range.start));
    if range.start > 0 {
        file.seek(SeekFrom::Start(range.start))?;
    }
    match file.take(length).read_to_end(&mut buffer.0)? as u64 == length {
        true => Ok(buffer.into_bytes()),
        false => Err(ErrorKind::UnexpectedEof.into()),
    }
}

/// Removed when it is dropped.
pub(super) struct Unfinished {
    file: NamedTempFile,
    path: PathBuf,
}

impl Unfinished {
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        let dir = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(dir)?;
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix(".mini-export-").permissions(Permissions::from_mode(0o666));
        Ok(Self { file: builder.tempfile_in(dir)?, path: path.to_owned() })
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.as_file().write_all_at(bytes, offset)
    }

    /// False if something has its name.
    pub(super) fn finish(self) -> io::Result<bool> {
        match self.file.persist_noclobber(self.path) {
            Err(it) if it.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            persisted => Ok(persisted.map(|_| true)?),
        }
    }
}
