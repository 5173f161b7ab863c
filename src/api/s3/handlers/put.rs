//! PutObject, and the headers that an object keeps.

use std::borrow::Cow;

use axum::response::Response;

use super::intake::{Destination, Received, Verified};
use super::settings::lifecycle;
use super::{acl, archive, buckets, lance_commits, lock};
use crate::call::{Call, Reply};
use crate::wire::checksums::{self, Expected};
use crate::wire::error::{S3Result, s3_error};
use crate::wire::headers::{CONTENT_HEADERS, set_etag, with_version_id};
use crate::wire::payload::Payload;
use crate::wire::{labels, object_lock, tags};
use mini_store::{Attributes, Lock, ObjectInfo, Store, VersionId};

const METADATA_PREFIX: &str = "x-amz-meta-";

/// S3's limits on user metadata, and on all of an object's headers.
const MAX_METADATA_BYTES: usize = 2 << 10;
const MAX_HEADER_BYTES: usize = 8 << 10;

pub(crate) async fn object(call: &Call, payload: &mut Payload) -> Reply {
    let ((bucket, key), attributes) = (call.resource()?, attributes(call)?);
    buckets::require_for_upload(call).await?;
    let expected = Expected::from_headers(&call.headers)?;
    let destination = Destination::Object(bucket.clone(), key.to_owned());
    let received = Received::from_payload(call.store(), destination, payload, expected).await?;
    let info = commit(call, received, attributes).await?;

    let mut response = describe(call, &info, Response::default());
    set_etag(response.headers_mut(), &info.etag);
    if let Some(checksum) = info.attributes.checksum {
        checksums::add_headers(response.headers_mut(), checksum, false);
    }
    Ok(response)
}

/// Adds the headers with which every write of an object replies.
pub(crate) fn describe(call: &Call, info: &ObjectInfo, mut reply: Response) -> Response {
    labels::add_for_write(reply.headers_mut(), &info.attributes);
    lifecycle::add_expiration(call, info, reply.headers_mut());
    // S3 names the null version in reads only.
    with_version_id(reply, info.version.filter(|id| *id != VersionId::Null))
}

pub(crate) async fn commit(
    call: &Call,
    received: Received,
    attributes: Attributes,
) -> S3Result<ObjectInfo> {
    let ((bucket, key), precondition) = (call.resource()?, call.precondition());
    let Verified { mut staged, etag, checksum } = received.verify().await?;
    let acl_epoch = acl::epoch_for(call, bucket, attributes.acl).await?;
    let attributes = Attributes { checksum, acl_epoch, ..attributes };
    let mut store = Cow::Borrowed(call.store());
    if let Some(commit) = lance_commits::Commit::of(call) {
        // What the check finds would not hold after a restore.
        store = Cow::Owned(store.as_of(store.history().now()));
        staged = commit.check(Store::clone(&store), staged).await?;
    }
    Ok(store.objects().commit(bucket, key, staged, Some(etag), attributes, &precondition).await?)
}

/// What a request gives its object beside its bytes. Each byte of a header is kept as one
/// character, so that whatever was sent comes back.
pub(crate) fn attributes(call: &Call) -> S3Result<Attributes> {
    let mut attributes = Attributes {
        acl: acl::of_write(call)?,
        tags: tags::given(&call.headers)?,
        labels: labels::given(&call.headers, call.settings().and_then(|it| it.encryption.clone()))?,
        lock: object_lock::given(&call.headers)?,
        ..Attributes::default()
    };
    archive::refuse_for_tables(call, &attributes)?;
    if attributes.lock != Lock::default() {
        lock::require_in_bucket(call)?;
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
