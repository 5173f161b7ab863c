//! An XML body, which s3s needs whole.

use bytes::Bytes;
use http::Method;
use http::request::Parts;
use s3s::{S3Error, S3Result, s3_error};

use super::checksums::Expected;
use super::error::custom;
use super::payload::Payload;
use crate::core::store::Hasher;
use crate::front::budget::Lease;
use crate::front::streaming::NARROW_BYTES;
use crate::front::{Rejection, Spool};
use crate::util::task::blocking;

/// Enough for 10,000 parts, or 1,000 keys of the greatest length with every byte escaped.
const MAX_BYTES: usize = 8 << 20;
/// Enough for 10,000 parts with every checksum. An element counts twice, unless it is `<empty/>`.
const MAX_TAGS: usize = 200_000;
/// Parsing this much costs less than a change of thread.
const INLINE_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Document {
    bytes: Bytes,
    expected: Option<Expected>,
}

impl Document {
    /// Returns once there is room for what the document becomes.
    pub(super) async fn read(payload: &mut Payload, parts: &Parts) -> S3Result<(Self, Lease)> {
        let too_long =
            || s3_error!(MaxMessageLengthExceeded, "this request's body must fit in 8 MiB");
        if payload.declared_length().is_some_and(|length| length > MAX_BYTES as u64) {
            return Err(too_long());
        }
        let (mut spool, mut tags) = (Spool::default(), 0);
        while let Some(bytes) = payload.next().await? {
            if spool.len() + bytes.len() > MAX_BYTES {
                return Err(too_long());
            }
            tags += tags_in(bytes.clone()).await;
            if tags > MAX_TAGS {
                return Err(s3_error!(
                    MalformedXML,
                    "a body can have at most {MAX_TAGS} XML tags; send at most 1000 keys or 10000 \
                     parts"
                ));
            }
            spool.push(&bytes).await.map_err(refusal)?;
        }
        // The checksum headers of a completion are about the object, not about this body.
        let completes = parts.method == Method::POST
            && parts.uri.query().is_some_and(|it| it.contains("uploadId="));
        let mut expected = None;
        if spool.len() > 0 && !completes {
            expected
                .insert(Expected::from_headers(&parts.headers)?)
                .add_trailers(payload.trailers())?;
        }
        let lease = match spool.len() {
            ..=INLINE_BYTES => Lease::default(),
            // Text is copied as it is parsed, and may come back twice in the reply, escaped.
            length => Lease::wait_for(16 * length + 400 * tags).await,
        };
        Ok((Self { bytes: spool.into_bytes().await.map_err(refusal)?, expected }, lease))
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether hashing and parsing it are quick enough for an async thread.
    pub(super) fn is_small(&self) -> bool {
        self.len() <= INLINE_BYTES
    }

    pub(super) fn verified(self) -> S3Result<s3s::Body> {
        if let Some(expected) = self.expected {
            let mut hasher = expected.algorithm.map(Hasher::new);
            hasher.iter_mut().for_each(|hasher| hasher.update(&self.bytes));
            expected.verify(&fast_md5::digest(&self.bytes), hasher.map(Hasher::finish).as_ref())?;
        }
        Ok(self.bytes.into())
    }
}

async fn tags_in(bytes: Bytes) -> usize {
    let is_small = bytes.len() <= NARROW_BYTES;
    let count = move || bytes.iter().filter(|byte| **byte == b'<').count();
    if is_small { count() } else { blocking(count).await }
}

fn refusal(Rejection { status, code, message }: Rejection) -> S3Error {
    custom(status, code, message)
}
