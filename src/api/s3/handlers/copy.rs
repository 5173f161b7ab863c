//! CopyObject and UploadPartCopy.

use std::ops::Range;
use std::pin::pin;

use axum::response::Response;
use futures::TryStreamExt;
use s3s::S3ErrorCode;
use s3s::dto::{self, ETag};

use super::intake::{Destination, Intake, Received};
use super::{archive, multipart, put};
use crate::access::{rights, versions};
use crate::call::{Call, Reply};
use crate::wire::checksums::{self, Expected, with_checksum};
use crate::wire::conditions::{self, Outcome};
use crate::wire::copy_source::{self, Source, replaces};
use crate::wire::error::{Detail, S3Error, S3Result, s3_error};
use crate::wire::headers::set_header;
use crate::wire::options::{self, option};
use crate::wire::{labels, xml};
use mini_http::streaming;
use mini_store::{self as store, Algorithm, Attributes, Object, VersionId};
use mini_util::clock;

pub(crate) async fn object(call: &Call) -> Reply {
    let ((bucket, key), headers) = (call.resource()?, &call.headers);
    let from = source_of(call)?;
    let onto_itself = (&from.bucket, &*from.key) == (bucket, key)
        && !rights::names_version(call.store(), bucket, from.version);
    let source = open_source(call).await?;
    call.store().buckets().require(bucket)?;

    let (new_headers, new_tags) = (replaces(headers, "metadata")?, replaces(headers, "tagging")?);
    let algorithm = checksums::requested(headers)?;
    let new_labels =
        [Attributes::STORAGE_CLASS, labels::ENCRYPTION].iter().any(|it| headers.contains_key(*it));
    if onto_itself && !new_headers && !new_tags && !new_labels && algorithm.is_none() {
        return Err(s3_error!(
            InvalidRequest,
            "a copy onto itself must change something; use the metadata directive REPLACE"
        ));
    }
    let mut attributes = put::attributes(call)?;
    if !new_headers {
        attributes.headers.clone_from(&source.info.attributes.headers);
    }
    if !new_tags {
        rights::require_for_copied_tags(call, &source.info.attributes)?;
        attributes.copy_tags_from(&source.info.attributes);
    }

    let algorithm = algorithm.or(source.info.attributes.checksum.as_ref().map(|it| it.algorithm));
    let (whole, source_id) = (0..source.info.size(), source.info.version);
    let destination = Destination::Object(bucket.clone(), key.to_owned());
    let received = read(call, destination, source, whole, algorithm).await?;
    let info = put::commit(call, received, attributes).await?;
    let result = dto::CopyObjectResult {
        last_modified: Some(info.modified().into()),
        checksum_type: checksums::type_of(info.attributes.checksum.as_ref()),
        e_tag: Some(ETag::Strong(info.etag.clone())),
        ..dto::CopyObjectResult::default()
    };
    let reply = xml::reply(&with_checksum!(result, &info.attributes.checksum))?;
    Ok(with_source_id(put::describe(call, &info, reply), source_id))
}

pub(crate) async fn part(call: &Call) -> Reply {
    let source = open_source(call).await?;
    let (upload, number) = (multipart::upload(call)?, multipart::number_in_query(call)?);
    let (size, range) =
        (source.info.size(), option::<String>(&call.headers, "x-amz-copy-source-range")?);
    let range = match range.as_deref().map(dto::Range::parse) {
        None => 0..size,
        Some(Ok(dto::Range::Int { first, last: Some(last) })) if last < size => first..last + 1,
        Some(Ok(dto::Range::Int { last: Some(_), .. })) => {
            return Err(s3_error!(
                InvalidRange,
                "the range lies outside the source's {size} bytes"
            ));
        }
        Some(_) => {
            return Err(s3_error!(
                InvalidArgument,
                "write x-amz-copy-source-range as bytes=first-last"
            ));
        }
    };
    let (attributes, source_id) = (upload.attributes.clone(), source.info.version);
    let destination = Destination::Part(upload.clone().into(), number);
    let received =
        read(call, destination, source, range, upload.checksum.map(|it| it.algorithm)).await?;
    let part = multipart::store_part(call, upload, number, received).await?;
    let result = dto::CopyPartResult {
        e_tag: Some(ETag::Strong(part.etag)),
        last_modified: Some(clock::from_nanos(part.modified_nanos).into()),
        ..dto::CopyPartResult::default()
    };
    let mut reply = xml::reply(&with_checksum!(result, &part.checksum))?;
    labels::add_for_write(reply.headers_mut(), &attributes);
    Ok(with_source_id(reply, source_id))
}

fn source_of(call: &Call) -> S3Result<&Source> {
    call.source.as_deref().ok_or_else(|| options::missing(copy_source::HEADER))
}

async fn open_source(call: &Call) -> S3Result<Object> {
    let Source { bucket, key, version, .. } = source_of(call)?;
    let object = versions::open(call, bucket, key, *version).await.map_err(|error| match error
        .code()
    {
        S3ErrorCode::MethodNotAllowed => {
            s3_error!(InvalidRequest, "the source is a delete marker; copy from another version")
        }
        _ => error,
    })?;
    archive::require_readable(call, (bucket, key), &object.info.attributes).await?;
    let (failed, fallback) =
        match conditions::for_read(&call.headers, "x-amz-copy-source-", &object.info) {
            Outcome::Proceed => return Ok(object),
            Outcome::Failed => {
                ("x-amz-copy-source-If-Match", "x-amz-copy-source-If-Unmodified-Since")
            }
            Outcome::NotModified => {
                ("x-amz-copy-source-If-None-Match", "x-amz-copy-source-If-Modified-Since")
            }
        };
    let mut error = S3Error::from(store::Error::PreconditionFailed);
    error.set_source(
        Detail::condition(if call.headers.contains_key(failed) { failed } else { fallback }).into(),
    );
    Err(error)
}

fn with_source_id(mut reply: Response, id: Option<VersionId>) -> Response {
    if let Some(id) = id {
        set_header(reply.headers_mut(), "x-amz-copy-source-version-id", id.to_string());
    }
    reply
}

async fn read(
    call: &Call,
    destination: Destination,
    source: Object,
    range: Range<u64>,
    algorithm: Option<Algorithm>,
) -> S3Result<Received> {
    let mut expected = Expected::default();
    expected.algorithm = algorithm;
    let mut intake =
        Intake::new(call.store(), destination, Some(range.end - range.start), &expected)?;
    let mut chunks = pin!(streaming::object(source, range));
    while let Some(chunk) = chunks.try_next().await? {
        intake.push(&chunk).await?;
    }
    intake.end(expected).await
}
