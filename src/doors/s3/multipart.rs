//! Multipart uploads.

use std::sync::Arc;

use percent_encoding::utf8_percent_encode;
use s3s::dto::{self, ChecksumAlgorithm, ChecksumType, ETag, StorageClass};
use s3s::{S3Request, S3Result, s3_error};

use super::buckets::owner;
use super::call::{Call, Need};
use super::checksums::{self, Expected, with_checksum};
use super::intake::{Destination, Received, Verified};
use super::list::Scope;
use super::{conditions, put};
use crate::core::store::{Algorithm, Checksum, ChosenPart, Completion, ListedUpload, PartInfo};
use crate::core::store::{Upload, UploadChecksum};
use crate::front::header;
use crate::front::sigv4::PATH;
use crate::util::clock;

const MAX_PARTS: u32 = 10_000;

pub(super) async fn create_multipart_upload(
    call: Arc<Call>,
    request: S3Request<dto::CreateMultipartUploadInput>,
) -> S3Result<dto::CreateMultipartUploadOutput> {
    let input = request.input;
    let bucket = call.may(Need::PUT, &input.bucket, &input.key)?;
    let attributes = put::attributes(&call, &bucket, &input.key, input.tagging.as_deref())?;
    let checksum =
        input.checksum_algorithm.map(|it| upload_checksum(&it, input.checksum_type)).transpose()?;
    let upload = call
        .run(move |call| call.store().create_upload(&bucket, &input.key, attributes, checksum))
        .await?;
    let (checksum_algorithm, checksum_type) = checksum_fields(&upload);
    Ok(dto::CreateMultipartUploadOutput {
        bucket: Some(upload.bucket.to_string()),
        key: Some(upload.key),
        upload_id: Some(upload.id),
        checksum_algorithm,
        checksum_type,
        ..Default::default()
    })
}

fn upload_checksum(
    name: &ChecksumAlgorithm,
    kind: Option<ChecksumType>,
) -> S3Result<UploadChecksum> {
    let algorithm = checksums::algorithm(name.as_str())?;
    let always_full = algorithm == Algorithm::Crc64Nvme;
    let full_object = kind.map_or(always_full, |kind| kind.as_str() == ChecksumType::FULL_OBJECT);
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

pub(super) async fn upload_part(
    call: Arc<Call>,
    request: S3Request<dto::UploadPartInput>,
) -> S3Result<dto::UploadPartOutput> {
    let input = request.input;
    let bucket = call.may(Need::PUT, &input.bucket, &input.key)?;
    let number = part_number(input.part_number)?;
    let upload = call.store().upload(&bucket, &input.key, &input.upload_id)?;
    let mut expected = Expected::from_headers(&request.headers)?;
    if let Some(UploadChecksum { algorithm, .. }) = upload.checksum
        && expected.algorithm.replace(algorithm).is_some_and(|sent| sent != algorithm)
    {
        return Err(s3_error!(
            InvalidRequest,
            "this upload was created for {} checksums",
            algorithm.name()
        ));
    }
    let received = Received::from_payload(
        call.store(),
        Destination::Part(upload.clone().into(), number),
        &mut *call.payload().await?,
        expected,
    )
    .await?;
    let part = store_part(&call, upload, number, received).await?;
    let output =
        dto::UploadPartOutput { e_tag: Some(ETag::Strong(part.etag)), ..Default::default() };
    Ok(with_checksum!(output, &part.checksum))
}

pub(super) fn part_number(number: i32) -> S3Result<u32> {
    let number = u32::try_from(number).ok().filter(|number| (1..=MAX_PARTS).contains(number));
    number.ok_or_else(|| s3_error!(InvalidArgument, "a part's number must be 1 to {MAX_PARTS}"))
}

pub(super) async fn store_part(
    call: &Arc<Call>,
    upload: Upload,
    number: u32,
    received: Received,
) -> S3Result<PartInfo> {
    call.run(move |call| -> S3Result<_> {
        let Verified { staged, etag, checksum } = received.verify()?;
        Ok(call.store().put_part(&upload, number, staged, etag, checksum)?)
    })
    .await
}

/// Replies only once the outcome is known. s3s could send 200 early to keep the connection alive,
/// but then a failed condition would not be a 412.
pub(super) async fn complete_multipart_upload(
    call: Arc<Call>,
    request: S3Request<dto::CompleteMultipartUploadInput>,
) -> S3Result<dto::CompleteMultipartUploadOutput> {
    let input = request.input;
    let bucket = call.may(Need::PUT, &input.bucket, &input.key)?;
    let parts =
        input.multipart_upload.and_then(|upload| upload.parts).filter(|parts| !parts.is_empty());
    let parts = parts.ok_or_else(|| s3_error!(MalformedXML, "list at least one part"))?;
    let completion = Completion {
        parts: parts.into_iter().map(chosen_part).collect::<S3Result<_>>()?,
        expected_size: input.mpu_object_size.map(i64::cast_unsigned),
        expected_checksum: checksums::stated_in(&request.headers)?,
        precondition: conditions::for_write(&call.headers),
    };
    let key = input.key.clone();
    let info = call
        .run(move |call| call.store().complete_upload(&bucket, &key, &input.upload_id, &completion))
        .await?;

    let host = header(&request.headers, "host").unwrap_or_default();
    let output = dto::CompleteMultipartUploadOutput {
        location: Some(format!(
            "http://{host}/{}/{}",
            input.bucket,
            utf8_percent_encode(&input.key, PATH)
        )),
        bucket: Some(input.bucket),
        key: Some(input.key),
        e_tag: Some(ETag::Strong(info.etag)),
        checksum_type: checksums::type_of(info.attributes.checksum.as_ref()),
        ..Default::default()
    };
    Ok(with_checksum!(output, &info.attributes.checksum))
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
    let checksum = stated
        .into_iter()
        .find_map(|(algorithm, value)| Some(Checksum { algorithm, value: value? }));
    Ok(ChosenPart { number: part_number(number)?, etag: etag.into_value(), checksum })
}

pub(super) async fn abort_multipart_upload(
    call: Arc<Call>,
    request: S3Request<dto::AbortMultipartUploadInput>,
) -> S3Result<dto::AbortMultipartUploadOutput> {
    let input = request.input;
    let bucket = call.may(Need::ABORT_UPLOAD, &input.bucket, &input.key)?;
    let upload = call.store().upload(&bucket, &input.key, &input.upload_id)?;
    call.run(move |call| call.store().abort_upload(&upload)).await?;
    Ok(dto::AbortMultipartUploadOutput::default())
}

pub(super) async fn list_parts(
    call: Arc<Call>,
    request: S3Request<dto::ListPartsInput>,
) -> S3Result<dto::ListPartsOutput> {
    let input = request.input;
    let bucket = call.may(Need::LIST_PARTS, &input.bucket, &input.key)?;
    let upload = call.store().upload(&bucket, &input.key, &input.upload_id)?;
    let (marker, limit) = (
        input.part_number_marker.unwrap_or(0),
        Scope::new(None, None, input.max_parts, None)?.limit,
    );
    let (after, wanted) = (marker.try_into().unwrap_or(0), limit as usize + 1);
    let parts =
        call.run(move |call| call.store().parts_after(&input.upload_id, after, wanted)).await?;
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
    Ok(dto::ListPartsOutput {
        bucket: Some(input.bucket),
        key: Some(upload.key),
        upload_id: Some(upload.id),
        checksum_algorithm,
        checksum_type,
        is_truncated: Some(later.next().is_some()),
        max_parts: Some(limit),
        part_number_marker: Some(marker),
        next_part_number_marker: page.last().and_then(|part| part.part_number),
        parts: Some(page),
        owner: Some(owner()),
        storage_class: Some(StorageClass::from_static("STANDARD")),
        ..Default::default()
    })
}

pub(super) async fn list_multipart_uploads(
    call: Arc<Call>,
    request: S3Request<dto::ListMultipartUploadsInput>,
) -> S3Result<dto::ListMultipartUploadsOutput> {
    let input = request.input;
    let scope = Scope::new(input.prefix, input.delimiter, input.max_uploads, input.encoding_type)?;
    let bucket = call.may_list("ListBucketMultipartUploads", &input.bucket, &scope.prefix)?;
    let (key_marker, id_marker) =
        (input.key_marker.unwrap_or_default(), input.upload_id_marker.unwrap_or_default());
    let (asked, after, after_id) = (scope.clone(), key_marker.clone(), id_marker.clone());
    let (page, is_truncated) =
        call.run(move |call| call.store().uploads(&bucket, asked.query(&after), &after_id)).await?;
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
            storage_class: Some(StorageClass::from_static("STANDARD")),
            checksum_algorithm,
            checksum_type,
        }
    };
    let prefixes = entries.iter().filter(|(_, upload)| upload.is_none());
    Ok(dto::ListMultipartUploadsOutput {
        bucket: Some(input.bucket),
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
        key_marker: Some(scope.encode(&key_marker)),
        upload_id_marker: Some(id_marker),
        is_truncated: Some(is_truncated),
        max_uploads: Some(scope.limit),
        prefix: Some(scope.encode(&scope.prefix)),
        delimiter: scope.encoded_delimiter(),
        encoding_type: scope.encoding.clone(),
        request_charged: None,
    })
}
