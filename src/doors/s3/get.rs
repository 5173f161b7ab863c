//! GetObject, HeadObject and GetObjectAttributes.

use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use futures::TryStreamExt;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method};
use http_body::Frame;
use http_body_util::{Full, StreamBody};
use s3s::dto::{self, ETag, GetObjectInput, GetObjectOutput, HeadObjectInput, HeadObjectOutput};
use s3s::dto::{GetObjectAttributesInput, GetObjectAttributesOutput, Timestamp, TimestampFormat};
use s3s::{S3Error, S3ErrorCode, S3Request, S3Response, S3Result, s3_error};

use super::call::{Call, Need};
use super::checksums::{self, with_checksum};
use super::conditions::{self, Outcome};
use super::set_header;
use crate::core::store::{self, Checksum, Object, ObjectInfo, PartInfo};
use crate::front::header;
use crate::front::streaming::{self, NARROW_BYTES};

/// Reading this much from the page cache costs less than handing the read to another thread.
const INLINE_READ_BYTES: u64 = 256 << 10;

/// The bytes that a request asks for.
struct Selection {
    range: Range<u64>,
    is_partial: bool,
    /// The checksum of exactly those bytes.
    checksum: Option<Checksum>,
    parts_count: Option<usize>,
}

pub(super) async fn get_object(
    call: Arc<Call>,
    request: S3Request<GetObjectInput>,
) -> S3Result<S3Response<GetObjectOutput>> {
    let input = request.input;
    let (object, range, mut headers) =
        open(&call, &input.bucket, &input.key, input.part_number, input.checksum_mode.is_some())
            .await?;
    let overridden = [
        ("cache-control", input.response_cache_control.is_some()),
        ("content-disposition", input.response_content_disposition.is_some()),
        ("content-encoding", input.response_content_encoding.is_some()),
        ("content-language", input.response_content_language.is_some()),
        ("content-type", input.response_content_type.is_some()),
        ("expires", input.response_expires.is_some()),
    ];
    // s3s sets these from the query.
    for (name, _) in overridden.into_iter().filter(|(_, is_overridden)| *is_overridden) {
        if !call.grant.is_authenticated() && !call.services.auth.is_open() {
            return Err(s3_error!(
                InvalidRequest,
                "a request without keys cannot override the reply's headers"
            ));
        }
        headers.remove(name);
    }
    let output = GetObjectOutput { body: Some(body(object, range)?.into()), ..Default::default() };
    Ok(S3Response::with_headers(output, headers))
}

/// GET or HEAD with no query, which is most of what clients send. s3s would spend longer looking
/// for the options that it lacks than it takes to answer it.
pub(super) async fn plain(
    call: &Call,
    parts: &Parts,
    bucket: &str,
    key: &str,
) -> S3Result<Response> {
    let wants_checksum = parts.headers.contains_key("x-amz-checksum-mode");
    let (object, range, headers) = open(call, bucket, key, None, wants_checksum).await?;
    let is_get = parts.method == Method::GET;
    let mut response =
        Response::new(if is_get { Body::new(body(object, range)?) } else { Body::empty() });
    *response.headers_mut() = headers;
    Ok(response)
}

fn body(object: Object, range: Range<u64>) -> S3Result<s3s::Body> {
    let length = range.end - range.start;
    if length <= NARROW_BYTES as u64 {
        return Ok(object.read(range)?.into());
    }
    if length <= INLINE_READ_BYTES
        && let Some(room) = streaming::room_for(length as usize)
    {
        return Ok(s3s::Body::http_body(Full::new(streaming::holding(object.read(range)?, room))));
    }
    let chunks = streaming::paced(streaming::chunks(range, move |range| object.read(range)));
    Ok(s3s::Body::http_body_unsync(StreamBody::new(chunks.map_ok(Frame::data))))
}

pub(super) async fn head_object(
    call: Arc<Call>,
    request: S3Request<HeadObjectInput>,
) -> S3Result<S3Response<HeadObjectOutput>> {
    let input = request.input;
    let (.., headers) =
        open(&call, &input.bucket, &input.key, input.part_number, input.checksum_mode.is_some())
            .await?;
    Ok(S3Response::with_headers(HeadObjectOutput::default(), headers))
}

async fn open(
    call: &Call,
    bucket: &str,
    key: &str,
    part_number: Option<i32>,
    wants_checksum: bool,
) -> S3Result<(Object, Range<u64>, HeaderMap)> {
    let object = call.store().fetch(&call.may(Need::GET, bucket, key)?, key).await?;
    let info = &object.info;
    let mut headers = HeaderMap::with_capacity(10);
    set_header(&mut headers, "etag", format!("\"{}\"", info.etag));
    let mut modified = Vec::new();
    if Timestamp::from(info.modified()).format(TimestampFormat::HttpDate, &mut modified).is_ok() {
        set_header(&mut headers, "last-modified", modified);
    }
    match conditions::for_read(&call.headers, "", info) {
        Outcome::Proceed => {}
        Outcome::Failed => return Err(store::Error::PreconditionFailed.into()),
        Outcome::NotModified => return Err(with_headers(S3ErrorCode::NotModified.into(), headers)),
    }

    let Selection { range, is_partial, checksum, parts_count } = select(call, info, part_number)?;
    headers.insert("accept-ranges", HeaderValue::from_static("bytes"));
    headers.insert("content-type", HeaderValue::from_static("binary/octet-stream"));
    headers.insert("content-length", (range.end - range.start).into());
    if is_partial {
        set_header(
            &mut headers,
            "content-range",
            format!("bytes {}-{}/{}", range.start, range.end - 1, info.size()),
        );
    }
    for (name, value) in &info.attributes.headers {
        set_header(&mut headers, name, value.chars().map(|c| c as u8).collect::<Vec<_>>());
    }
    if let Some(count) = parts_count {
        headers.insert("x-amz-mp-parts-count", count.into());
    }
    if !info.attributes.tags.is_empty() {
        headers.insert("x-amz-tagging-count", info.attributes.tags.len().into());
    }
    if let Some((checksum, whole)) =
        checksum.filter(|_| wants_checksum).zip(info.attributes.checksum.as_ref())
    {
        checksums::add_headers(&mut headers, checksum, whole.is_composite());
    }
    Ok((object, range, headers))
}

fn select(call: &Call, info: &ObjectInfo, part_number: Option<i32>) -> S3Result<Selection> {
    let checksum = info.attributes.checksum.clone();
    let whole = Selection { range: 0..info.size(), is_partial: false, checksum, parts_count: None };
    // Like S3, ignore a header that is malformed or names several ranges.
    let range = header(&call.headers, "range").and_then(|text| dto::Range::parse(text).ok());
    match (range, part_number) {
        (None, None) => Ok(whole),
        (Some(_), Some(_)) => {
            Err(s3_error!(InvalidRequest, "ask for a Range or a partNumber, not both"))
        }
        (Some(range), None) => {
            match range.check(info.size()).ok().filter(|range| !range.is_empty()) {
                Some(range) => Ok(Selection { range, is_partial: true, checksum: None, ..whole }),
                None => {
                    let mut headers = HeaderMap::new();
                    set_header(&mut headers, "content-range", format!("bytes */{}", info.size()));
                    let error = s3_error!(
                        InvalidRange,
                        "the range lies outside the object's {} bytes",
                        info.size()
                    );
                    Err(with_headers(error, headers))
                }
            }
        }
        (None, Some(number)) => {
            let parts = parts_of(call, info)?;
            let index = usize::try_from(number).ok().and_then(|number| number.checked_sub(1));
            match index.map(|index| (index, parts.get(index))) {
                Some((0, None)) => Ok(whole),
                Some((index, Some(part))) => {
                    let start = parts[..index].iter().map(|part| part.size).sum();
                    let (checksum, parts_count) = (part.checksum.clone(), Some(parts.len()));
                    Ok(Selection {
                        range: start..start + part.size,
                        is_partial: part.size > 0,
                        checksum,
                        parts_count,
                    })
                }
                _ => Err(s3_error!(InvalidPart, "the object has {} parts", parts.len().max(1))),
            }
        }
    }
}

/// Empty unless the object came from a multipart upload.
fn parts_of(call: &Call, info: &ObjectInfo) -> S3Result<Vec<PartInfo>> {
    let parts = info.attributes.upload_id.as_ref().map(|id| call.store().parts(id)).transpose()?;
    let adds_up =
        |parts: &Vec<PartInfo>| parts.iter().map(|part| part.size).sum::<u64>() == info.size();
    Ok(parts.filter(adds_up).unwrap_or_default())
}

pub(super) async fn get_object_attributes(
    call: Arc<Call>,
    request: S3Request<GetObjectAttributesInput>,
) -> S3Result<GetObjectAttributesOutput> {
    let input = request.input;
    let info = call
        .store()
        .fetch(&call.may(Need::GET, &input.bucket, &input.key)?, &input.key)
        .await?
        .info;
    let wants = |name| {
        input
            .object_attributes
            .iter()
            .flat_map(|it| it.as_str().split(','))
            .any(|it| it.trim() == name)
    };

    let parts = if wants("ObjectParts") { parts_of(&call, &info)? } else { Vec::new() };
    let (marker, limit) =
        (input.part_number_marker.unwrap_or(0), input.max_parts.unwrap_or(1000).clamp(0, 1000));
    let mut later = parts.iter().filter(|part| part.number.cast_signed() > marker).map(|part| {
        let (part_number, size) = (Some(part.number.cast_signed()), Some(part.size.cast_signed()));
        with_checksum!(dto::ObjectPart { part_number, size, ..Default::default() }, &part.checksum)
    });
    let page: Vec<_> = later.by_ref().take(limit as usize).collect();
    let object_parts = (!parts.is_empty()).then(|| dto::GetObjectAttributesParts {
        is_truncated: Some(later.next().is_some()),
        max_parts: Some(limit),
        next_part_number_marker: page.last().and_then(|part| part.part_number),
        part_number_marker: Some(marker),
        total_parts_count: parts.len().try_into().ok(),
        parts: Some(page),
    });
    let checksum =
        info.attributes.checksum.as_ref().filter(|_| wants("Checksum")).map(|checksum| {
            let checksum_type = checksums::type_of(Some(checksum));
            with_checksum!(dto::Checksum { checksum_type, ..Default::default() }, Some(checksum))
        });
    Ok(GetObjectAttributesOutput {
        checksum,
        object_parts,
        last_modified: Some(info.modified().into()),
        object_size: wants("ObjectSize").then(|| info.size().cast_signed()),
        storage_class: wants("StorageClass").then(|| dto::StorageClass::from_static("STANDARD")),
        e_tag: wants("ETag").then_some(ETag::Strong(info.etag)),
        ..GetObjectAttributesOutput::default()
    })
}

fn with_headers(mut error: S3Error, headers: HeaderMap) -> S3Error {
    error.set_headers(headers);
    error
}
