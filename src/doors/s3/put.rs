//! PutObject, and the headers that an object keeps.

use std::sync::Arc;

use axum::response::Response;
use http::HeaderMap;
use s3s::{S3Result, s3_error};

use super::call::{Call, Need};
use super::checksums::{self, Expected};
use super::intake::{Destination, Received, Verified};
use super::payload::Payload;
use super::screen::{CONTENT_HEADERS, METADATA_PREFIX};
use super::{conditions, set_header, tagging};
use crate::core::store::{Attributes, BucketName, ObjectInfo};

/// S3's limits on user metadata, and on all of an object's headers.
const MAX_METADATA_BYTES: usize = 2 << 10;
const MAX_HEADER_BYTES: usize = 8 << 10;

/// Answered without s3s, which would parse some forty options for nothing.
pub(super) async fn plain(
    call: Call,
    headers: &HeaderMap,
    payload: &mut Payload,
    bucket: &str,
    key: String,
) -> S3Result<Response> {
    let tagging = headers.get("x-amz-tagging").map(|it| String::from_utf8_lossy(it.as_bytes()));
    let attributes = attributes(&call, bucket, &key, tagging.as_deref())?;
    let bucket = call.may(Need::PUT, bucket, &key)?;
    call.store().require_bucket(&bucket)?;
    let expected = Expected::from_headers(headers)?;
    let destination = Destination::Object(bucket.clone(), key.clone());
    let received = Received::from_payload(call.store(), destination, payload, expected).await?;
    let info = commit(&Arc::new(call), bucket, key, received, attributes).await?;

    let mut response = Response::default();
    set_header(response.headers_mut(), "etag", format!("\"{}\"", info.etag));
    if let Some(checksum) = info.attributes.checksum {
        checksums::add_headers(response.headers_mut(), checksum, false);
    }
    Ok(response)
}

pub(super) async fn commit(
    call: &Arc<Call>,
    bucket: BucketName,
    key: String,
    received: Received,
    attributes: Attributes,
) -> S3Result<ObjectInfo> {
    let precondition = conditions::for_write(&call.headers);
    if received.is_small() {
        let Verified { staged, etag, checksum } = received.verify()?;
        let attributes = Attributes { checksum, ..attributes };
        return Ok(call
            .store()
            .commit_small(bucket, key, staged, etag, attributes, precondition)
            .await?);
    }
    call.run(move |call| -> S3Result<_> {
        let Verified { staged, etag, checksum } = received.verify()?;
        let attributes = Attributes { checksum, ..attributes };
        Ok(call.store().commit(&bucket, &key, staged, Some(etag), attributes, &precondition)?)
    })
    .await
}

/// The headers and tags that a request gives its object. Each byte of a value is kept as one
/// character, so that whatever was sent comes back.
pub(super) fn attributes(
    call: &Call,
    bucket: &str,
    key: &str,
    tagging: Option<&str>,
) -> S3Result<Attributes> {
    let mut attributes =
        Attributes { tags: tagging::from_header(tagging)?, ..Attributes::default() };
    if !attributes.tags.is_empty() {
        call.may(Need::PUT_TAGS, bucket, key)?;
    }
    let (mut metadata_bytes, mut all_bytes) = (0, 0);
    for name in call.headers.keys().map(http::HeaderName::as_str) {
        let metadata_name = name.strip_prefix(METADATA_PREFIX);
        if metadata_name.is_none() && !CONTENT_HEADERS.contains(&name) {
            continue;
        }
        let values: Vec<_> =
            call.headers.get_all(name).iter().map(http::HeaderValue::as_bytes).collect();
        let bytes = values.join(&b',');
        metadata_bytes += metadata_name.map_or(0, |name| name.len() + bytes.len());
        all_bytes += name.len() + bytes.len();
        let mut value: String = bytes.into_iter().map(char::from).collect();
        if name == "content-encoding" {
            let kept: Vec<_> = value.split(',').filter(|it| it.trim() != "aws-chunked").collect();
            value = kept.join(",").trim().to_owned();
        }
        if !value.is_empty() || metadata_name.is_some() {
            attributes.headers.insert(name.to_owned(), value);
        }
    }
    if metadata_bytes > MAX_METADATA_BYTES || all_bytes > MAX_HEADER_BYTES {
        return Err(s3_error!(
            MetadataTooLarge,
            "user metadata must fit in 2 KiB, and with the content headers in 8 KiB"
        ));
    }
    Ok(attributes)
}
