//! The buffers of bodies that pass through piece by piece.
//!
//! Wide buffers are faster, and there is room for a few. Every other transfer uses narrow ones and
//! never waits, so clients that stall can slow the rest down but cannot stop them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::core::store::{self, Object};
use crate::util::task::blocking;

/// What any transfer may hold in one buffer.
pub(crate) const NARROW_BYTES: usize = 64 << 10;
const WIDE_CHUNK_BYTES: usize = 512 << 10;

static WIDE: Semaphore = Semaphore::const_new(16 << 20);

pub(crate) type Room = SemaphorePermit<'static>;

/// Room for a wide buffer, if there is any now.
pub(crate) fn room_for(bytes: usize) -> Option<Room> {
    WIDE.try_acquire_many(bytes.try_into().ok()?).ok()
}

/// `bytes`, which keep `claim` until the last of them has been sent or dropped.
pub(crate) fn holding(
    bytes: impl AsRef<[u8]> + Send + 'static,
    claim: impl Send + 'static,
) -> Bytes {
    struct Holder<B, C> {
        bytes: B,
        _claim: C,
    }
    impl<B: AsRef<[u8]>, C> AsRef<[u8]> for Holder<B, C> {
        fn as_ref(&self) -> &[u8] {
            self.bytes.as_ref()
        }
    }
    Bytes::from_owner(Holder { bytes, _claim: claim })
}

pub(crate) fn object(
    object: Object,
    range: Range<u64>,
) -> impl Stream<Item = store::Result<Bytes>> + Send {
    chunks(range, move |range| object.read(range).wait())
}

/// Streams `range` through `read`, which may block.
pub(super) fn chunks<E: Send + 'static>(
    range: Range<u64>,
    read: impl Fn(Range<u64>) -> Result<Bytes, E> + Send + Sync + 'static,
) -> impl Stream<Item = Result<Bytes, E>> + Send {
    stream::try_unfold((range, Arc::new(read)), |(range, read)| async move {
        if range.is_empty() {
            return Ok(None);
        }
        let room = room_for(WIDE_CHUNK_BYTES);
        let size = if room.is_some() { WIDE_CHUNK_BYTES } else { NARROW_BYTES };
        let (end, reader) = (range.end.min(range.start + size as u64), Arc::clone(&read));
        let chunk = blocking(move || reader(range.start..end)).await?;
        Ok(Some((holding(chunk, room), (end..range.end, read))))
    })
}

/// For a reply: a narrow chunk must have been sent before the next is read. hyper would queue seven.
pub(crate) fn paced<E>(
    chunks: impl Stream<Item = Result<Bytes, E>> + Send,
) -> impl Stream<Item = Result<Bytes, E>> + Send {
    let state = (Box::pin(chunks), Arc::new(Semaphore::new(1)));
    stream::unfold(state, |(mut chunks, turns)| async move {
        let turn = Arc::clone(&turns).acquire_owned().await;
        let chunk = chunks.next().await?;
        let chunk = chunk.map(|it| if it.len() > NARROW_BYTES { it } else { holding(it, turn) });
        Some((chunk, (chunks, turns)))
    })
}
