//! The buffers of bodies that pass through piece by piece.
//!
//! Wide buffers are faster, and there is room for a few. Every other transfer uses narrow ones and
//! never waits, so clients that stall can slow the rest down but cannot stop them.

use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tokio::sync::{Semaphore, SemaphorePermit};

pub use crate::transport::NARROW_BYTES;
use crate::transport::sendfile::{self, Sendfile};
use mini_store::{self as store, Object};
use mini_util::task::blocking;

/// A longer reply is streamed.
const WHOLE_BYTES: usize = 256 << 10;
/// Copying less than this is quicker than a second system call.
const MIN_SENDFILE_BYTES: usize = 32 << 10;
const WIDE_CHUNK_BYTES: usize = 512 << 10;

static WIDE: Semaphore = Semaphore::const_new(16 << 20);

pub type Room = SemaphorePermit<'static>;

/// Room for a wide buffer, if there is any now.
pub fn room_for(bytes: usize) -> Option<Room> {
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

pub fn object(
    object: Object,
    range: Range<u64>,
) -> impl Stream<Item = store::Result<Bytes>> + Send {
    let object = object.read_on_to(range.end);
    chunks(range, move |range| object.read(range).wait())
}

/// The body of a reply on the connection that `sendfile` is of.
pub async fn reply(
    object: Object,
    range: Range<u64>,
    sendfile: Option<&Sendfile>,
) -> store::Result<Body> {
    let length = (range.end - range.start) as usize;
    let sendfile = sendfile.filter(|_| length >= MIN_SENDFILE_BYTES && Sendfile::is_trusted());
    let object = object.read_on_to(range.end);
    let sendfile = sendfile.zip(object.file());
    let room = match sendfile {
        Some((sendfile, file)) if length <= WHOLE_BYTES => {
            return Ok(sendfile.stand_in(file, range).into());
        }
        None if length <= NARROW_BYTES => return Ok(object.read(range).await?.into()),
        _ => (length <= WHOLE_BYTES).then(|| room_for(length)).flatten(),
    };
    if let Some(room) = room {
        return Ok(holding(object.read(range).await?, room).into());
    }
    let sendfile = sendfile.map(|(sendfile, file)| (sendfile.clone(), Arc::clone(file)));
    // What must come from the disk is read on a thread that may wait for it.
    let if_cached = move |left: &Range<u64>| {
        let end = left.end.min(left.start + sendfile::MAX_BYTES as u64);
        let (sendfile, file) = sendfile.as_ref()?;
        let is_cached = [left.start, end - 1].into_iter().all(|at| sendfile::is_cached(file, at));
        is_cached.then(|| sendfile.stand_in(file, left.start..end))
    };
    Ok(Body::from_stream(paced(chunks_unless(range, if_cached, move |range| {
        object.read(range).wait()
    }))))
}

/// Streams `range` through `read`, which may block.
pub(crate) fn chunks<E: Send + 'static>(
    range: Range<u64>,
    read: impl Fn(Range<u64>) -> Result<Bytes, E> + Send + Sync + 'static,
) -> impl Stream<Item = Result<Bytes, E>> + Send {
    chunks_unless(range, |_| None, read)
}

/// `at_hand` may have the start of what is left, which then needs no read.
fn chunks_unless<E: Send + 'static>(
    range: Range<u64>,
    at_hand: impl Fn(&Range<u64>) -> Option<Bytes> + Send + 'static,
    read: impl Fn(Range<u64>) -> Result<Bytes, E> + Send + Sync + 'static,
) -> impl Stream<Item = Result<Bytes, E>> + Send {
    stream::try_unfold((range, at_hand, Arc::new(read)), |(range, at_hand, read)| async move {
        if range.is_empty() {
            return Ok(None);
        } else if let Some(chunk) = at_hand(&range) {
            let left = range.start + chunk.len() as u64..range.end;
            return Ok(Some((chunk, (left, at_hand, read))));
        }
        let room = room_for(WIDE_CHUNK_BYTES);
        let size = if room.is_some() { WIDE_CHUNK_BYTES } else { NARROW_BYTES };
        let (end, reader) = (range.end.min(range.start + size as u64), Arc::clone(&read));
        let chunk = blocking(move || reader(range.start..end)).await?;
        Ok(Some((holding(chunk, room), (end..range.end, at_hand, read))))
    })
}

/// For a reply: a narrow chunk must have been sent before the next is read. hyper would queue
/// seven.
pub fn paced<E>(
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
