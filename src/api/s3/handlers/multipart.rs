//! Multipart uploads.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use s3s::dto::{self, ChecksumAlgorithm, ChecksumType, ETag};

use super::buckets::{self, owner};
use super::intake::{Destination, Received, Verified};
use super::list::{Scope, page_size};
use super::settings::lifecycle;
use super::{acl, put};
use crate::call::{Call, Reply};
use crate::wire::checksums::{self, Expected, with_checksum};
use crate::wire::document::Document;
use crate::wire::error::{S3Result, s3_error};
use crate::wire::headers::set_header;
use crate::wire::options::{self, option};
use crate::wire::payload::Payload;
use crate::wire::{labels, xml};
use mini_store::{
    self as store, Algorithm, Checksum, ChosenPart, Completion, ListedUpload, PartInfo, Upload,
    UploadChecksum,
};
use mini_util::clock;
use mini_util::task::blocking;

const MAX_PARTS: u32 = 10_000;
const CHECKSUM_TYPE: &str = "x-amz-checksum-type";

pub(crate) fn create(call: &Call, _: &Document) -> Reply {
    let ((bucket, key), mut attributes) = (call.resource()?, put::attributes(call)?);
    attributes.is_by_guest = call.grant.creates_by_acl();
    let (algorithm, full_object) = (checksums::requested(&call.headers)?, is_full_object(call)?);
    if algorithm.is_none() && full_object.is_some() {
        return Err(s3_error!(InvalidRequest, "{CHECKSUM_TYPE} needs x-amz-checksum-algorithm"));
    }
    let checksum = algorithm.map(|it| upload_checksum(it, full_object)).transpose()?;
    buckets::require_for_upload(call).wait()?;
    attributes.acl_epoch = acl::epoch_for(call, bucket, attributes.acl).wait()?;
    let upload = call.store().uploads().create(bucket, key, attributes, checksum)?;
    let (algorithm, kind) = checksum_fields(&upload);
    let mut reply = xml::reply(&dto::CreateMultipartUploadOutput {
        bucket: Some(upload.bucket.to_string()),
        key: Some(upload.key.clone()),
        upload_id: Some(upload.id.clone()),
        ..Default::default()
    })?;
    labels::add_for_write(reply.headers_mut(), &upload.attributes);
    lifecycle::add_abort_date(call, &upload, reply.headers_mut());
    if let Some((algorithm, kind)) = algorithm.zip(kind) {
        set_header(reply.headers_mut(), "x-amz-checksum-algorithm", algorithm.as_str());
        set_header(reply.headers_mut(), CHECKSUM_TYPE, kind.as_str());
    }
    Ok(reply)
}

/// `None` if the request names no type of checksum.
fn is_full_object(call: &Call) -> S3Result<Option<bool>> {
    match option::<String>(&call.headers, CHECKSUM_TYPE)?.as_deref() {
        None => Ok(None),
        Some(ChecksumType::FULL_OBJECT) => Ok(Some(true)),
        Some(ChecksumType::COMPOSITE) => Ok(Some(false)),
        Some(other) => Err(options::invalid(CHECKSUM_TYPE, other)),
    }
}

fn upload_checksum(algorithm: Algorithm, full_object: Option<bool>) -> S3Result<UploadChecksum> {
    let always_full = algorithm == Algorithm::Crc64Nvme;
    let full_object = full_object.unwrap_or(always_full);
    if full_object && !algorithm.is_crc() || always_full && !full_object {
        let kind = checksums::type_name(full_object);
        return Err(s3_error!(
            InvalidRequest,
            "{} needs the checksum type {kind}",
            algorithm.name()
        ));
    }
    Ok(UploadChecksum { algorithm, full_object })
}

fn checksum_fields(upload: &Upload) -> (Option<ChecksumAlgorithm>, Option<ChecksumType>) {
    let fields = |it: UploadChecksum| {
        let kind = ChecksumType::from_static(checksums::type_name(!it.full_object));
        (ChecksumAlgorithm::from_static(it.algorithm.name()), kind)
    };
    upload.checksum.map(fields).unzip()
}

fn upload_id(call: &Call) -> S3Result<&str> {
    Ok(call.query.text("uploadId")?.unwrap_or_default())
}

pub(crate) fn upload(call: &Call) -> S3Result<Upload> {
    let (bucket, key) = call.resource()?;
    Ok(call.store().uploads().get(bucket, key, upload_id(call)?)?)
}

pub(crate) async fn upload_part(call: &Call, payload: &mut Payload) -> Reply {
    let (number, upload) = (number_in_query(call)?, upload(call)?);
    let mut expected = Expected::from_headers(&call.headers)?;
    if let Some(UploadChecksum { algorithm, .. }) = upload.checksum
        && expected.algorithm.replace(algorithm).is_some_and(|sent| sent != algorithm)
    {
        return Err(s3_error!(
            InvalidRequest,
            "this upload was created for {} checksums",
            algorithm.name()
        ));
    }
    let destination = Destination::Part(upload.clone().into(), number);
    let received = Received::from_payload(call.store(), destination, payload, expected).await?;
    let mut reply = Response::default();
    labels::add_for_write(reply.headers_mut(), &upload.attributes);
    let part = store_part(call, upload, number, received).await?;
    set_header(reply.headers_mut(), "etag", format!("\"{}\"", part.etag));
    if let Some(checksum) = part.checksum {
        checksums::add_value(reply.headers_mut(), checksum);
    }
    Ok(reply)
}

pub(crate) fn number_in_query(call: &Call) -> S3Result<u32> {
    part_number(call.query.parsed("partNumber")?.unwrap_or(0))
}

fn part_number(number: i32) -> S3Result<u32> {
    let number = u32::try_from(number).ok().filter(|number| (1..=MAX_PARTS).contains(number));
    number.ok_or_else(|| s3_error!(InvalidArgument, "a part's number must be 1 to {MAX_PARTS}"))
}

pub(crate) async fn store_part(
    call: &Call,
    upload: Upload,
    number: u32,
    received: Received,
) -> S3Result<PartInfo> {
    let (store, verified) = (call.store().clone(), received.verify());
    blocking(move || {
        let Verified { staged, etag, checksum } = verified.wait()?;
        Ok(store.uploads().put_part(&upload, number, staged, etag, checksum)?)
    })
    .await
}

/// Replies only once the outcome is known. S3 may send 200 early to keep the connection alive, but
/// then a failed condition would not be a 412.
pub(crate) fn complete(call: &Call, document: &Document) -> Reply {
    let ((bucket, key), headers) = (call.resource()?, &call.headers);
    // The checksums in its headers are of the object, not of this body.
    let dto::CompletedMultipartUpload { parts } = document.parse_unchecked()?;
    let parts = parts.filter(|parts| !parts.is_empty());
    let parts = parts.ok_or_else(|| s3_error!(MalformedXML, "list at least one part"))?;
    // A completion that is repeated finds no upload.
    if let Some(full_object) = is_full_object(call)?
        && let Ok(Upload { checksum: Some(created), .. }) = upload(call)
        && created.full_object != full_object
    {
        let kind = checksums::type_name(!created.full_object);
        return Err(s3_error!(BadDigest, "this upload was created for the checksum type {kind}"));
    }
    let completion = Completion {
        parts: parts.into_iter().map(chosen_part).collect::<S3Result<_>>()?,
        expected_size: option(headers, "x-amz-mp-object-size")?.map(i64::cast_unsigned),
        expected_checksum: checksums::stated_in(headers)?,
        precondition: call.precondition(),
    };
    let info = call.store().uploads().complete(bucket, key, upload_id(call)?, &completion)?;

    let output = dto::CompleteMultipartUploadOutput {
        location: Some(call.location()?),
        bucket: Some(bucket.to_string()),
        key: Some(key.to_owned()),
        e_tag: Some(ETag::Strong(info.etag.clone())),
        checksum_type: checksums::type_of(info.attributes.checksum.as_ref()),
        ..Default::default()
    };
    Ok(put::describe(call, &info, xml::reply(&with_checksum!(output, &info.attributes.checksum))?))
}

fn chosen_part(part: dto::CompletedPart) -> S3Result<ChosenPart> {
    let (Some(number), Some(etag)) = (part.part_number, part.e_tag) else {
        return Err(s3_error!(MalformedXML, "each part needs a PartNumber and an ETag"));
    };
    let stated = [
        (Algorithm::Crc32, part.checksum_crc32),
        (Algorithm::Crc32c, part.checksum_crc32c),
        (Algorithm::Crc64Nvme, part.checksum_crc64nvme),
        (Algorithm::Sha1, part.checksum_sha1),
        (Algorithm::Sha256, part.checksum_sha256),
    ];
    let mut stated = stated
        .into_iter()
        .filter_map(|(algorithm, value)| Some(Checksum { algorithm, value: value? }));
    let (checksum, None) = (stated.next(), stated.next()) else {
        return Err(s3_error!(InvalidPart, "part {number} has several checksums; give one"));
    };
    Ok(ChosenPart { number: part_number(number)?, etag: etag.into_value(), checksum })
}

pub(crate) fn abort(call: &Call, _: &Document) -> Reply {
    let started = options::second(&call.headers, "x-amz-if-match-initiated-time")?;
    let (bucket, key) = call.resource()?;
    match (call.store().uploads().get(bucket, key, upload_id(call)?), started) {
        (Err(store::Error::NoSuchUpload), Some(_)) => {}
        (Ok(upload), Some(second)) if upload.started_nanos / 1_000_000_000 != second => {
            return Err(store::Error::PreconditionFailed.into());
        }
        (upload, _) => call.store().uploads().abort(&upload?)?,
    }
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(crate) fn list_parts(call: &Call, _: &Document) -> Reply {
    let marker: i32 = call.query.parsed("part-number-marker")?.unwrap_or(0);
    let (upload, limit) = (upload(call)?, page_size(call, "max-parts")?);
    let (after, wanted) = (marker.try_into().unwrap_or(0), limit as usize + 1);
    let parts = call.store().uploads().parts_after(&upload.id, after, wanted)?;
    let mut later = parts.into_iter().map(|part| {
        let listed = dto::Part {
            part_number: Some(part.number.cast_signed()),
            size: Some(part.size.cast_signed()),
            last_modified: Some(clock::from_nanos(part.modified_nanos).into()),
            e_tag: Some(ETag::Strong(part.etag)),
            ..Default::default()
        };
        with_checksum!(listed, &part.checksum)
    });
    let page: Vec<_> = later.by_ref().take(limit as usize).collect();
    let (checksum_algorithm, checksum_type) = checksum_fields(&upload);
    let mut reply = xml::reply(&dto::ListPartsOutput {
        bucket: Some(upload.bucket.to_string()),
        key: Some(upload.key.clone()),
        upload_id: Some(upload.id.clone()),
        checksum_algorithm,
        checksum_type,
        is_truncated: Some(later.next().is_some()),
        max_parts: Some(limit),
        part_number_marker: Some(marker),
        next_part_number_marker: page.last().and_then(|part| part.part_number),
        parts: Some(page),
        owner: Some(owner()),
        storage_class: Some(upload.attributes.storage_class().to_owned().into()),
        ..Default::default()
    })?;
    lifecycle::add_abort_date(call, &upload, reply.headers_mut());
    Ok(reply)
}

pub(crate) fn list_uploads(call: &Call, _: &Document) -> Reply {
    let scope = Scope::of(call, "max-uploads")?;
    let key_marker = call.query.text("key-marker")?.unwrap_or_default();
    let id_marker = call.query.text("upload-id-marker")?.unwrap_or_default();
    let (page, is_truncated) =
        call.store().uploads().list(scope.bucket, scope.query(key_marker), id_marker)?;
    let entries: Vec<(&str, Option<&Upload>)> = page
        .iter()
        .map(|entry| match entry {
            ListedUpload::Upload(upload) => (&*upload.key, Some(&**upload)),
            ListedUpload::CommonPrefix(prefix) => (&**prefix, None),
        })
        .collect();

    let listed = |upload: &Upload| {
        let (checksum_algorithm, checksum_type) = checksum_fields(upload);
        dto::MultipartUpload {
            key: Some(scope.encode(&upload.key)),
            upload_id: Some(upload.id.clone()),
            initiated: Some(clock::from_nanos(upload.started_nanos).into()),
            owner: Some(owner()),
            initiator: None,
            storage_class: Some(upload.attributes.storage_class().to_owned().into()),
            checksum_algorithm,
            checksum_type,
        }
    };
    let prefixes = entries.iter().filter(|(_, upload)| upload.is_none());
    xml::reply(&dto::ListMultipartUploadsOutput {
        bucket: Some(scope.bucket.to_string()),
        uploads: Some(entries.iter().filter_map(|(_, upload)| upload.map(listed)).collect()),
        common_prefixes: Some(
            prefixes
                .map(|(key, _)| dto::CommonPrefix { prefix: Some(scope.encode(key)) })
                .collect(),
        ),
        next_key_marker: entries.last().map(|(key, _)| scope.encode(key)),
        next_upload_id_marker: entries
            .last()
            .and_then(|(_, upload)| upload.map(|it| it.id.clone())),
        key_marker: Some(scope.encode(key_marker)),
        upload_id_marker: Some(id_marker.to_owned()),
        is_truncated: Some(is_truncated),
        max_uploads: Some(scope.limit),
        prefix: Some(scope.encode(scope.prefix)),
        delimiter: scope.encoded_delimiter(),
        encoding_type: scope.encoding.clone(),
        request_charged: None,
    })
}
