//! The command's side of a [handover](mini_formats::handover). Whatever fails here is left to
//! HTTP, which either manages it or says why not.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD};

use super::progress::Progress;
use super::source::{Source, SourceFile};
use crate::cli::admin_api::AdminApi;
use mini_formats::handover::{Folder, OnDisk, TOKEN_BYTES};
use mini_formats::import::{Kind, Order};
use mini_http::DirectoryId;
use mini_util::{clock, random};

/// The last of a disk is left to the server, whose trash can give way.
const SPARE_BYTES: u64 = 256 << 20;

/// Puts the files that it can in the server's own folders, and takes them out of `source`. Keep the
/// result until the import has been sent.
pub(super) fn hand_over(
    api: &AdminApi,
    order: &mut Order,
    source: &mut Source,
) -> Option<impl Sized + use<>> {
    let token = random::hex(TOKEN_BYTES);
    let asked = Order { loan: Some(token.clone()), ..order.clone() };
    let request = serde_json::to_value(&asked).ok()?;
    let (folders, loan) = api.hold::<Vec<Folder>>("/import/lend", &request).ok()?;
    *order = asked;

    let total = source.tables.iter().flat_map(|it| &it.files).map(|it| it.bytes).sum();
    let (mut done, mut progress) = (0, Progress::new());
    let mut count = |bytes| {
        done += bytes;
        progress.show_bytes("Copied", done, total);
    };
    // A Lance table's files become objects, and any other's are only read.
    let may_link = source.kind != Kind::Lance;
    for (table, folder) in source.tables.iter_mut().zip(folders) {
        let Some(dir) = reach(folder).filter(|it| is_lent_to_us(it, &token)) else { continue };
        table.files.retain(|file| {
            let to = dir.join(&file.name);
            let is_placed = to.parent().is_some_and(|it| fs::create_dir_all(it).is_ok())
                && (may_link && link(file, &to).is_ok() || place(file, &to, &mut count).is_ok());
            !is_placed
        });
    }
    Some(loan)
}

/// The folder's path, if that leads to the same folder from here.
pub(super) fn reach(Folder { path, id }: Folder) -> Option<PathBuf> {
    let path = PathBuf::from(path);
    (path.is_dir() && DirectoryId::of(&path).ok()?.text == id).then_some(path)
}

/// Only a server that runs as this user can have made the token's file. So no other can have us
/// write where it cannot, or is left with files that are not its own.
fn is_lent_to_us(dir: &Path, token: &str) -> bool {
    let user = rustix::process::geteuid().as_raw();
    [dir, &dir.join(token)].iter().all(|it| it.symlink_metadata().is_ok_and(|it| it.uid() == user))
}

fn link(file: &SourceFile, to: &Path) -> io::Result<()> {
    // A link can be made to what may not be read.
    File::open(&file.path)?;
    Ok(rustix::fs::linkat(CWD, &file.path, CWD, to, AtFlags::SYMLINK_FOLLOW)?)
}

fn place(file: &SourceFile, to: &Path, count: impl FnMut(u64)) -> io::Result<()> {
    let (from, new) = (File::open(&file.path)?, File::create_new(to)?);
    let fill = || {
        let disk = rustix::fs::fstatvfs(&new)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < file.bytes.saturating_add(SPARE_BYTES) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        match copy(from.take(file.bytes + 1), new, count)? == file.bytes {
            true => Ok(()),
            false => Err(io::Error::other("it has changed")),
        }
    };
    fill().inspect_err(|_| drop(fs::remove_file(to)))
}

/// Inside the kernel where it can, and without using room if the filesystem has reflinks. Tells
/// `count` of each step's bytes, and returns their sum.
pub(super) fn copy(mut from: impl Read, to: File, mut count: impl FnMut(u64)) -> io::Result<u64> {
    let (mut to, mut total) = (BufWriter::with_capacity(256 << 10, to), 0);
    while let copied @ 1.. = io::copy(&mut (&mut from).take(8 << 20), &mut to)? {
        total += copied;
        count(copied);
    }
    to.flush().map(|()| total)
}

/// The files of a table that is being exported, where they lie.
pub(super) struct ServersFiles {
    dir: PathBuf,
    modified_nanos: Vec<i64>,
}

impl ServersFiles {
    pub(super) fn reach(OnDisk { folder, modified_nanos }: OnDisk) -> Option<Self> {
        Some(Self { dir: reach(folder)?, modified_nanos })
    }

    /// The listing's file of that `number`, if it is still the version that was listed.
    pub(super) fn open(&self, number: usize, name: &str, bytes: u64) -> Option<File> {
        open_as_listed(&self.dir.join(name), bytes, *self.modified_nanos.get(number)?)
    }
}

/// A file of the server's, if it has that size and that mtime.
pub(super) fn open_as_listed(path: &Path, bytes: u64, modified_nanos: i64) -> Option<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let found = file.metadata().ok().filter(|it| it.is_file() && it.len() == bytes)?;
    (found.modified().ok()? == clock::from_nanos(modified_nanos)).then_some(file)
}
