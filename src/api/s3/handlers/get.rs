//! GetObject and HeadObject.

use std::ops::Range;

use axum::response::Response;
use http::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use s3s::dto::{self, Timestamp, TimestampFormat};

use super::settings::lifecycle;
use super::{archive, lock, tagging};
use crate::access::versions;
use crate::call::{Call, Reply};
use crate::wire::conditions::{self, Outcome};
use crate::wire::error::{S3Result, s3_error};
use crate::wire::headers::{CONTENT_HEADERS, VERSION_ID, set_etag, set_header, set_last_modified};
use crate::wire::{checksums, labels, options};
use mini_http::{header, streaming, value};
use mini_store::{self as store, Checksum, Object, ObjectInfo, PartInfo};

/// The bytes that a request asks for.
struct Selection {
    range: Range<u64>,
    is_partial: bool,
    /// The checksum of exactly those bytes, if the request asks for it.
    checksum: Option<Checksum>,
    parts_count: Option<usize>,
}

pub(crate) async fn object(call: &Call) -> Reply {
    let (object, range, mut response) = open(call, true).await?;
    if response.status().is_success() {
        archive::require_readable(call, call.resource()?, &object.info.attributes).await?;
        override_headers(call, response.headers_mut())?;
        *response.body_mut() = streaming::reply(object, range, call.sendfile.as_ref()).await?;
    }
    Ok(response)
}

pub(crate) async fn head(call: &Call) -> Reply {
    let mut response = open(call, false).await?.2;
    if response.status().is_success() {
        override_headers(call, response.headers_mut())?;
    }
    Ok(response)
}

/// Takes `response-content-type` and its like from the query.
fn override_headers(call: &Call, headers: &mut HeaderMap) -> S3Result<()> {
    for parameter in call.query.names() {
        let name = parameter.strip_prefix("response-");
        let Some(name) = CONTENT_HEADERS.into_iter().find(|it| Some(*it) == name) else { continue };
        if !call.grant.is_authenticated() && !call.services.auth.is_open() {
            return Err(s3_error!(
                InvalidRequest,
                "a request without keys cannot override the reply's headers"
            ));
        }
        let text = call.query.text(parameter)?.unwrap_or_default();
        if name == "expires" && Timestamp::parse(TimestampFormat::HttpDate, text).is_err() {
            return Err(options::invalid(parameter, text));
        }
        let cause =
            |_| s3_error!(InvalidRequest, "{parameter} has characters that a header cannot hold");
        headers.insert(name, text.parse().map_err(cause)?);
    }
    Ok(())
}

/// The object, the bytes that are asked for, and the reply without them.
async fn open(call: &Call, has_body: bool) -> S3Result<(Object, Range<u64>, Response)> {
    let part_number = call.query.parsed("partNumber")?;
    labels::refuse_on_read(&call.headers)?;
    let wanted = match asked_range(call) {
        None => Some(0..u64::MAX),
        Some(dto::Range::Int { first, last }) => {
            Some(first..last.map_or(u64::MAX, |it| it.saturating_add(1)))
        }
        Some(dto::Range::Suffix { .. }) => None,
    };
    let object = versions::open_for(call, wanted.filter(|_| has_body)).await?;
    let info = &object.info;
    let mut headers = HeaderMap::with_capacity(10);
    let reply = |status, headers| {
        let mut response = Response::default();
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    };
    set_etag(&mut headers, &info.etag);
    set_last_modified(&mut headers, info.modified_nanos());
    if let Some(id) = info.version {
        set_header(&mut headers, VERSION_ID, id.to_string());
    }
    match conditions::for_read(&call.headers, "", info) {
        Outcome::Proceed => {}
        Outcome::Failed => return Err(store::Error::PreconditionFailed.into()),
        Outcome::NotModified => {
            return Ok((object, 0..0, reply(StatusCode::NOT_MODIFIED, headers)));
        }
    }

    let Selection { range, is_partial, checksum, parts_count } = select(call, info, part_number)?;
    headers.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("binary/octet-stream"));
    headers.insert(CONTENT_LENGTH, (range.end - range.start).into());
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
    labels::add_for_read(&mut headers, &info.attributes);
    archive::add_header(&mut headers, &info.attributes);
    lock::add_headers(call, &mut headers, &info.attributes);
    if call.version.is_none() {
        lifecycle::add_expiration(call, info, &mut headers);
    }
    if let Some(count) = parts_count {
        headers.insert("x-amz-mp-parts-count", count.into());
    }
    tagging::add_count(call, &mut headers, &info.attributes);
    if let Some((checksum, whole)) = checksum.zip(info.attributes.checksum.as_ref()) {
        checksums::add_headers(&mut headers, checksum, whole.is_composite());
    }
    let status = if is_partial { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    Ok((object, range, reply(status, headers)))
}

/// Like S3, it ignores a header that is malformed or names several ranges.
fn asked_range(call: &Call) -> Option<dto::Range> {
    header(&call.headers, "range").and_then(|text| dto::Range::parse(text).ok())
}

fn select(call: &Call, info: &ObjectInfo, part_number: Option<i32>) -> S3Result<Selection> {
    let if_wanted = |checksum: &Option<Checksum>| {
        checksum.as_ref().filter(|_| value(&call.headers, "x-amz-checksum-mode").is_some()).cloned()
    };
    let checksum = if_wanted(&info.attributes.checksum);
    let whole = Selection { range: 0..info.size(), is_partial: false, checksum, parts_count: None };
    match (asked_range(call).filter(|_| conditions::allows_range(&call.headers, info)), part_number)
    {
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
                    let mut error = s3_error!(
                        InvalidRange,
                        "the range lies outside the object's {} bytes",
                        info.size()
                    );
                    error.set_headers(headers);
                    Err(error)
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
                    let (checksum, parts_count) = (if_wanted(&part.checksum), Some(parts.len()));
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
pub(crate) fn parts_of(call: &Call, info: &ObjectInfo) -> S3Result<Vec<PartInfo>> {
    let parts = info
        .attributes
        .upload_id
        .as_ref()
        .map(|id| call.store().uploads().parts(id))
        .transpose()?;
    let adds_up =
        |parts: &Vec<PartInfo>| parts.iter().map(|part| part.size).sum::<u64>() == info.size();
    Ok(parts.filter(adds_up).unwrap_or_default())
}
