//! Carries a reply's bytes from the engine to a client, at the client's pace.
//!
//! A query runs only a little ahead of its reader. But when a slow reader holds memory that others
//! are waiting for, the query runs on into a file, and ends.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit, mpsc};

use super::{Error, Result};
use crate::memory::{Operation, Patience, SpillFile};
use crate::threads::compute;
use mini_util::task::blocking;

/// Pieces are copies, so that one in a stalled connection does not keep a whole batch alive.
const PIECE_BYTES: usize = 128 << 10;
const PIECES_AHEAD: usize = 4;

/// In KiB. While there is room here, a buffer goes whole and uncopied. Nobody waits for it.
static WHOLE: Semaphore = Semaphore::const_new(32 << 10);

struct Whole {
    bytes: Vec<u8>,
    _room: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for Whole {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

enum Piece {
    InMemory(Bytes, OwnedSemaphorePermit),
    Spilled { file: Arc<SpillFile>, offset: u64, length: usize },
}

pub struct Outlet {
    operation: Arc<Operation>,
    pieces: mpsc::UnboundedSender<Piece>,
    room: Arc<Semaphore>,
    patience: Patience,
    spill: Option<Arc<SpillFile>>,
}

pub(super) fn open(operation: Arc<Operation>) -> (Outlet, impl Stream<Item = Result<Bytes>>) {
    let (pieces, mut arriving) = mpsc::unbounded_channel();
    let bytes = stream::poll_fn(move |cx| arriving.poll_recv(cx)).then(|piece| async move {
        match piece {
            Piece::InMemory(bytes, _room) => Ok(bytes),
            Piece::Spilled { file, offset, length } => {
                let read = blocking(move || {
                    let mut bytes = vec![0; length];
                    file.file.read_exact_at(&mut bytes, offset).map(|()| bytes.into())
                });
                read.await.map_err(Error::of_spill)
            }
        }
    });
    let room = Arc::new(Semaphore::new(PIECES_AHEAD));
    (Outlet { operation, pieces, room, patience: Patience::default(), spill: None }, bytes)
}

impl Outlet {
    /// With the bytes that are sent through it.
    pub(crate) fn new(operation: Arc<Operation>) -> (Self, impl Stream<Item = Result<Bytes>>) {
        open(operation)
    }

    /// Like [`Outlet::send`], without a copy if it can.
    pub async fn hand_over(&mut self, bytes: Vec<u8>) -> Result<()> {
        let kib = u32::try_from(bytes.capacity() >> 10).unwrap_or(u32::MAX);
        match WHOLE.try_acquire_many(kib) {
            Ok(_room) => {
                let whole = Bytes::from_owner(Whole { bytes, _room });
                self.send_in_pieces(&whole, whole.len(), |_| whole.clone()).await
            }
            Err(_) => self.send(&bytes).await,
        }
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.send_in_pieces(bytes, PIECE_BYTES, Bytes::copy_from_slice).await
    }

    async fn send_in_pieces(
        &mut self,
        mut rest: &[u8],
        piece_bytes: usize,
        own: impl Fn(&[u8]) -> Bytes,
    ) -> Result<()> {
        while !rest.is_empty() {
            let room = Arc::clone(&self.room).acquire_owned();
            let Some(Ok(room)) = self.operation.await_reader(&mut self.patience, room).await else {
                return compute(|| self.spill(rest)).map_err(Error::of_spill);
            };
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(piece_bytes));
            // A reader that has left cancels the query.
            let _ = self.pieces.send(Piece::InMemory(own(piece), room));
        }
        Ok(())
    }

    fn spill(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        let file =
            self.spill.take().map_or_else(|| self.operation.spill_file().map(Arc::new), Ok)?;
        let file = self.spill.insert(file);
        for piece in bytes.chunks(PIECE_BYTES) {
            let (file, offset, length) = (Arc::clone(file), file.len(), piece.len());
            (&*file).write_all(piece)?;
            let _ = self.pieces.send(Piece::Spilled { file, offset, length });
        }
        Ok(())
    }
}
