//! Sends a file's bytes from the page cache to a socket, without copying them through the process.
//!
//! hyper knows only bytes in memory. So a body gives it a stand-in of the same length, which hyper
//! queues and never reads, and the socket knows a stand-in by its address and sends the file instead.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::io::Errno;

pub(super) const MAX_BYTES: usize = 1 << 20;

/// Its pages are never touched, and so take no memory.
static BLANK: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; MAX_BYTES]);

/// A file, and where in it a stand-in begins.
type Piece = Arc<(Arc<File>, u64)>;

/// What one plain connection's stand-ins are for, in the order in which they go out.
#[derive(Clone, Default)]
pub(crate) struct Direct(Arc<Mutex<VecDeque<Piece>>>);

/// It leaves the queue when it is dropped, sent or not.
struct StandIn {
    queue: Direct,
    piece: Piece,
    length: usize,
}

impl AsRef<[u8]> for StandIn {
    fn as_ref(&self) -> &[u8] {
        &BLANK[..self.length]
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.queue.0.lock().retain(|it| !Arc::ptr_eq(it, &self.piece));
    }
}

/// How far into a stand-in `slice` begins, if it is of one.
pub(super) fn place_of(slice: &[u8]) -> Option<u64> {
    slice
        .as_ptr()
        .addr()
        .checked_sub(BLANK.as_ptr().addr())
        .filter(|at| *at < MAX_BYTES)
        .map(|at| at as u64)
}

impl Direct {
    /// Only for this connection's reply, whose body may count, delay or cut it, but not read it.
    pub(super) fn stand_in(&self, file: &Arc<File>, range: Range<u64>) -> Bytes {
        let piece = Arc::new((Arc::clone(file), range.start));
        self.0.lock().push_back(Arc::clone(&piece));
        Bytes::from_owner(StandIn {
            queue: self.clone(),
            piece,
            length: (range.end - range.start) as usize,
        })
    }

    /// One write of the first of `slices`, which never waits for the socket.
    pub(super) fn write(
        &self,
        socket: BorrowedFd<'_>,
        slices: &[IoSlice<'_>],
    ) -> io::Result<usize> {
        let found = slices.iter().enumerate().find_map(|(at, it)| Some((at, place_of(it)?)));
        let (at, place) = match found {
            None => return Ok(rustix::io::writev(socket, slices)?),
            // Not with `MSG_MORE`, which made replies of 64 KiB a third slower on loopback.
            Some((at, _)) if slices[..at].iter().any(|it| !it.is_empty()) => {
                return Ok(rustix::io::writev(socket, &slices[..at])?);
            }
            Some(found) => found,
        };
        let piece = self.0.lock().front().cloned().ok_or(io::ErrorKind::NotFound)?;
        let (file, offset, length) = (&*piece.0, piece.1 + place, slices[at].len());
        let sent = match system::send_file(socket, file, offset, length) {
            // Not every filesystem can.
            Err(Errno::INVAL | Errno::NOSYS) => {
                let mut buffer = vec![0; length.min(super::streaming::NARROW_BYTES)];
                let read = rustix::io::pread(file, &mut buffer, offset)?;
                rustix::io::write(socket, &buffer[..read])?
            }
            sent => sent?,
        };
        if sent == 0 {
            Err(io::Error::other("its file was truncated outside the server"))
        } else {
            Ok(sent)
        }
    }
}

pub(super) use system::{IS_POSSIBLE, is_cached};

#[cfg(target_os = "linux")]
mod system {
    use std::io::IoSliceMut;

    use rustix::io::{ReadWriteFlags, Result, preadv2};

    use super::{BorrowedFd, File};

    pub(in crate::front) const IS_POSSIBLE: bool = true;

    /// Whether the byte at `offset` can be read without waiting for the disk.
    pub(in crate::front) fn is_cached(file: &File, offset: u64) -> bool {
        preadv2(file, &mut [IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT) == Ok(1)
    }

    pub(super) fn send_file(
        socket: BorrowedFd<'_>,
        file: &File,
        mut offset: u64,
        length: usize,
    ) -> Result<usize> {
        rustix::fs::sendfile(socket, file, Some(&mut offset), length)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use rustix::io::{Errno, Result};

    use super::{BorrowedFd, File};

    pub(in crate::front) const IS_POSSIBLE: bool = false;

    pub(in crate::front) fn is_cached(_: &File, _: u64) -> bool {
        false
    }

    pub(super) fn send_file(_: BorrowedFd<'_>, _: &File, _: u64, _: usize) -> Result<usize> {
        Err(Errno::NOSYS)
    }
}
