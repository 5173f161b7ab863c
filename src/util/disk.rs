//! What the system says of a disk, and does with one.

use std::fs::File;
use std::io::{self, ErrorKind};

use rustix::io::Errno;

pub fn is_disk_full(error: &io::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

/// Makes a file, or a directory's entries, survive power loss.
///
/// On macOS that takes `F_FULLFSYNC`, which `sync_all` uses. Network and FUSE filesystems turn it
/// down, each with an error of its own, and have only `fsync`.
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| match Errno::from_io_error(&error) {
        Some(Errno::NOTSUP | Errno::NOTTY | Errno::INVAL) if cfg!(target_os = "macos") => {
            Ok(rustix::fs::fsync(file)?)
        }
        _ => Err(error),
    })
}

/// Has the kernel begin to write out what it holds of `file`, and keep it cached. This promises
/// nothing, and leaves a failure for the next sync to report.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the call has no safe interface")]
pub fn start_writing(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: it takes no pointer, and the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub fn start_writing(_: &File) {}
