//! Follows a request that is held, or whose reply is long, to its end.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, ready};

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::Method;
use http_body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;

use super::entry::{Entry, Stage};
use super::kept::Kept;
use crate::body::streaming::{NARROW_BYTES, holding};
use crate::headers::header;
use mini_util::units;

/// A short reply fits in the socket's buffer, and so ends with its headers.
pub(super) fn takes_time(entry: &Entry, response: &Response) -> bool {
    entry.method != Method::HEAD
        && response.body().size_hint().exact().is_none_or(|bytes| bytes > NARROW_BYTES as u64)
}

/// The request is listed as under way until this is dropped.
pub(crate) struct UnderWay {
    kept: Arc<Mutex<Kept>>,
    number: u64,
    sent: AtomicU64,
    is_whole: AtomicBool,
}

impl UnderWay {
    pub(super) fn begin(kept: &Arc<Mutex<Kept>>, entry: Entry, stage: Stage) -> Self {
        let number = kept.lock().begin(Entry { stage, ..entry });
        Self { kept: Arc::clone(kept), number, sent: 0.into(), is_whole: false.into() }
    }

    /// The request goes on, and is recorded like any other.
    pub(crate) fn release(self) {
        self.kept.lock().end(self.number);
    }

    pub(super) fn follow(self, response: &mut Response) {
        let length = header(response.headers(), "content-length").and_then(|it| it.parse().ok());
        let body = std::mem::take(response.body_mut());
        self.is_whole.store(length == Some(0) || body.is_end_stream(), Relaxed);
        *response.body_mut() = Body::new(Followed { body, length, request: Arc::new(self) });
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let mut kept = self.kept.lock();
        let Some(entry) = kept.end(self.number) else { return };
        let (stage, failure) = match entry.stage {
            Stage::Held => (Stage::Abandoned, Some("the client left before the reply".to_owned())),
            _ if self.is_whole.load(Relaxed) => (Stage::Answered, None),
            _ => {
                let sent = units::bytes(self.sent.load(Relaxed));
                (Stage::Answered, Some(format!("the reply was cut off after at most {sent}")))
            }
        };
        let is_refusal = entry.is_refusal || failure.is_some();
        kept.add(Entry { stage, is_refusal, reason: entry.reason.or(failure), ..entry });
    }
}

/// Each piece has a share in the request, since hyper drops a body before it has sent the last.
struct Followed {
    body: Body,
    /// hyper asks for nothing beyond it.
    length: Option<u64>,
    request: Arc<UnderWay>,
}

impl http_body::Body for Followed {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?;
        let bytes = frame.as_ref().and_then(Frame::data_ref).map(|it| it.len() as u64);
        let sent = bytes.map(|it| self.request.sent.fetch_add(it, Relaxed) + it);
        if sent.is_none() || sent == self.length || self.body.is_end_stream() {
            self.request.is_whole.store(true, Relaxed);
        }
        let share = |data| holding(data, Arc::clone(&self.request));
        Poll::Ready(frame.map(|it| Ok(it.map_data(share))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
