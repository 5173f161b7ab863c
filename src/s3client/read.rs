//! Listing and reading.

use std::collections::BTreeMap;
use std::ops::Range;

use aws_sdk_s3::primitives::{ByteStream, ByteStreamError, DateTime};
use aws_sdk_s3::types::{ChecksumMode, EncodingType};
use bytes::Bytes;
use percent_encoding::percent_decode_str;

use crate::connect::{Bucket, FIRST_BACKOFF, MAX_BACKOFF};
use crate::error::{Action, Kind, Result, causes};

/// An object's content headers and user metadata, by lower-case name.
pub type Headers = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Object {
    pub key: String,
    pub size: u64,
    /// Without quotes.
    pub etag: String,
    /// Since the Unix epoch.
    pub modified_millis: i64,
}

impl Object {
    pub(crate) fn new(
        key: String,
        size: Option<i64>,
        etag: Option<&str>,
        at: Option<DateTime>,
    ) -> Self {
        Self {
            key,
            size: size.unwrap_or(0).unsigned_abs(),
            etag: etag.unwrap_or_default().trim_matches('"').to_owned(),
            modified_millis: at.and_then(|it| it.to_millis().ok()).unwrap_or(0),
        }
    }
}

/// The replies to GET and to HEAD have these fields alike, and no type in common.
macro_rules! headers_of {
    ($reply:expr) => {{
        let content = [
            ("cache-control", &$reply.cache_control),
            ("content-disposition", &$reply.content_disposition),
            ("content-encoding", &$reply.content_encoding),
            ("content-language", &$reply.content_language),
            ("content-type", &$reply.content_type),
            ("expires", &$reply.expires_string),
        ];
        let content = content.into_iter().filter_map(|(name, it)| Some((name.into(), it.clone()?)));
        let own = $reply.metadata.iter().flatten();
        content.chain(own.map(|(name, it)| (format!("x-amz-meta-{name}"), it.clone()))).collect()
    }};
}
pub(crate) use headers_of;

/// A key or a prefix of a listing.
pub(crate) fn decoded(text: Option<String>, encoding: Option<&EncodingType>) -> String {
    let text = text.unwrap_or_default();
    match encoding {
        Some(_) => percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into(),
        None => text,
    }
}

impl Bucket {
    /// The first `limit` objects whose keys begin with `prefix`.
    pub async fn list(&self, prefix: &str, limit: usize) -> Result<Vec<Object>> {
        self.list_between(prefix, (None, None), limit).await
    }

    /// Only those whose keys come `after` one key, and go `up_to` another.
    pub async fn list_between(
        &self,
        prefix: &str,
        (after, up_to): (Option<&str>, Option<&str>),
        limit: usize,
    ) -> Result<Vec<Object>> {
        let is_beyond = |it: &Object| up_to.is_some_and(|last| *it.key > *last);
        let request = self.reads.list_objects_v2().bucket(self.name()).prefix(prefix);
        let request = request.set_start_after(after.map(Into::into));
        // XML cannot hold every key.
        let request = request.encoding_type(EncodingType::Url).max_keys(limit.min(1000) as i32);
        let (mut pages, mut all) = (request.into_paginator().send(), Vec::new());
        while all.len() < limit
            && !all.last().is_some_and(is_beyond)
            && let Some(page) = pages.next().await
        {
            let page = page.map_err(|it| self.access.explain(Action::List, prefix, &it))?;
            for listed in page.contents.unwrap_or_default() {
                let key = decoded(listed.key, page.encoding_type.as_ref());
                let etag = listed.e_tag.as_deref();
                all.push(Object::new(key, listed.size, etag, listed.last_modified));
            }
        }
        all.retain(|it| !is_beyond(it));
        all.truncate(limit);
        Ok(all)
    }

    /// `None` if there is no such object.
    pub async fn head(&self, key: &str) -> Result<Option<(Object, Headers)>> {
        let reply = self.reads.head_object().bucket(self.name()).key(key).send().await;
        match reply.map_err(|it| self.access.explain(Action::Read, key, &it)) {
            Ok(it) => {
                let (size, etag) = (it.content_length, it.e_tag.as_deref());
                Ok(Some((Object::new(key.into(), size, etag, it.last_modified), headers_of!(it))))
            }
            Err(error) if error.kind == Kind::Missing => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// A range within `object`, unless that has been replaced.
    pub async fn read(&self, object: &Object, range: Range<u64>) -> Result<(Bytes, Headers)> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        let headers = self.read_into(object, range, &mut bytes).await?;
        Ok((bytes.into(), headers))
    }

    /// As [`Self::read`], in place of what `bytes` holds.
    pub async fn read_into(
        &self,
        object: &Object,
        range: Range<u64>,
        bytes: &mut Vec<u8>,
    ) -> Result<Headers> {
        let Object { key, size, etag, .. } = object;
        let request = self.reads.get_object().bucket(self.name()).key(key);
        let request = request.set_if_match((!etag.is_empty()).then(|| format!("\"{etag}\"")));
        let length = range.end - range.start;
        let request = match length == *size {
            true => request.checksum_mode(ChecksumMode::Enabled),
            false => request.range(format!("bytes={}-{}", range.start, range.end - 1)),
        };
        let failure = |kind, cause: &str| self.access.failure(Action::Read, key, kind, cause);
        // The SDK's retries end where the body begins.
        let mut attempt = 1;
        loop {
            let reply = request.clone().send().await;
            let reply = reply.map_err(|it| self.access.explain(Action::Read, key, &it))?;
            let headers = headers_of!(reply);
            match collect(reply.body, length as usize, bytes).await {
                Ok(()) if bytes.len() as u64 == length => return Ok(headers),
                Ok(()) => return Err(failure(Kind::Precondition, "its size is not as listed")),
                Err(error) if attempt >= self.attempts => {
                    return Err(failure(Kind::Other, &causes(&error)));
                }
                Err(_) => tokio::time::sleep(MAX_BACKOFF.min(FIRST_BACKOFF * attempt)).await,
            }
            attempt += 1;
        }
    }
}

/// Stops soon after `length`, should there be more.
async fn collect(
    mut body: ByteStream,
    length: usize,
    bytes: &mut Vec<u8>,
) -> Result<(), ByteStreamError> {
    bytes.clear();
    while bytes.len() <= length
        && let Some(chunk) = body.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(())
}
