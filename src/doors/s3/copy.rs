//! CopyObject and UploadPartCopy.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;

use futures::TryStreamExt;
use s3s::dto::{
    self, CopyObjectInput, CopyObjectOutput, CopySource, ETag, UploadPartCopyInput,
    UploadPartCopyOutput,
};
use s3s::{S3Request, S3Result, s3_error};

use super::call::{Call, Need};
use super::checksums::{self, Expected, with_checksum};
use super::conditions::{self, Outcome};
use super::intake::{Destination, Intake, Received};
use super::{multipart, put, screen};
use crate::core::store::{self, Algorithm, Object};
use crate::front::streaming;
use crate::util::clock;

pub(super) async fn copy_object(
    call: Arc<Call>,
    request: S3Request<CopyObjectInput>,
) -> S3Result<CopyObjectOutput> {
    let input = request.input;
    let bucket = call.may(Need::PUT, &input.bucket, &input.key)?;
    let source = open_source(&call, &input.copy_source).await?;
    call.store().require_bucket(&bucket)?;

    let new_headers =
        replaces(input.metadata_directive.as_ref().map(dto::MetadataDirective::as_str))?;
    let new_tags = replaces(input.tagging_directive.as_ref().map(dto::TaggingDirective::as_str))?;
    let algorithm =
        input.checksum_algorithm.map(|it| checksums::algorithm(it.as_str())).transpose()?;
    let onto_itself = source_names(&input.copy_source)? == (&*bucket, &*input.key);
    if onto_itself && !new_headers && !new_tags && algorithm.is_none() {
        return Err(s3_error!(
            InvalidRequest,
            "a copy onto itself must change something; use the metadata directive REPLACE"
        ));
    }
    let mut attributes =
        put::attributes(&call, &bucket, &input.key, input.tagging.as_deref().filter(|_| new_tags))?;
    if !new_headers {
        attributes.headers.clone_from(&source.info.attributes.headers);
    }
    if !new_tags {
        attributes.tags.clone_from(&source.info.attributes.tags);
    }

    let algorithm = algorithm.or(source.info.attributes.checksum.as_ref().map(|it| it.algorithm));
    let whole = 0..source.info.size();
    let destination = Destination::Object(bucket.clone(), input.key.clone());
    let received = read(&call, destination, source, whole, algorithm).await?;
    let info = put::commit(&call, bucket, input.key, received, attributes).await?;
    let result = dto::CopyObjectResult {
        last_modified: Some(info.modified().into()),
        checksum_type: checksums::type_of(info.attributes.checksum.as_ref()),
        e_tag: Some(ETag::Strong(info.etag)),
        ..dto::CopyObjectResult::default()
    };
    let copy_object_result = Some(with_checksum!(result, &info.attributes.checksum));
    Ok(CopyObjectOutput { copy_object_result, ..CopyObjectOutput::default() })
}

pub(super) async fn upload_part_copy(
    call: Arc<Call>,
    request: S3Request<UploadPartCopyInput>,
) -> S3Result<UploadPartCopyOutput> {
    let input = request.input;
    let bucket = call.may(Need::PUT, &input.bucket, &input.key)?;
    let source = open_source(&call, &input.copy_source).await?;
    let upload = call.store().upload(&bucket, &input.key, &input.upload_id)?;
    let (number, size) = (multipart::part_number(input.part_number)?, source.info.size());
    let range = match input.copy_source_range.as_deref().map(dto::Range::parse) {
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
    let destination = Destination::Part(upload.clone().into(), number);
    let received =
        read(&call, destination, source, range, upload.checksum.map(|it| it.algorithm)).await?;
    let part = multipart::store_part(&call, upload, number, received).await?;
    let result = dto::CopyPartResult {
        e_tag: Some(ETag::Strong(part.etag)),
        last_modified: Some(clock::from_nanos(part.modified_nanos).into()),
        ..dto::CopyPartResult::default()
    };
    let copy_part_result = Some(with_checksum!(result, &part.checksum));
    Ok(UploadPartCopyOutput { copy_part_result, ..UploadPartCopyOutput::default() })
}

fn source_names(source: &CopySource) -> S3Result<(&str, &str)> {
    match source {
        CopySource::Bucket { version_id: Some(version), .. } if &**version != "null" => {
            Err(screen::no_versioning())
        }
        CopySource::Bucket { bucket, key, .. } => Ok((bucket, key)),
        _ => Err(s3_error!(
            NotImplemented,
            "access points are not implemented; copy from bucket/key"
        )),
    }
}

async fn open_source(call: &Call, source: &CopySource) -> S3Result<Object> {
    let (bucket, key) = source_names(source)?;
    let object = call.store().fetch(&call.may(Need::GET, bucket, key)?, key).await?;
    match conditions::for_read(&call.headers, "x-amz-copy-source-", &object.info) {
        Outcome::Proceed => Ok(object),
        Outcome::Failed | Outcome::NotModified => Err(store::Error::PreconditionFailed.into()),
    }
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
    let mut chunks = pin!(streaming::chunks(range, move |range| source.read(range)));
    while let Some(chunk) = chunks.try_next().await? {
        intake.push(&chunk).await?;
    }
    intake.end(expected).await
}

fn replaces(directive: Option<&str>) -> S3Result<bool> {
    match directive {
        None | Some("COPY") => Ok(false),
        Some("REPLACE") => Ok(true),
        Some(other) => {
            Err(s3_error!(InvalidArgument, "{other:?} is not a directive; use COPY or REPLACE"))
        }
    }
}
