//! DeleteObject and DeleteObjects.

use axum::response::IntoResponse;
use http::StatusCode;
use s3s::dto::{self, Timestamp, TimestampFormat};
use s3s::{S3Error, s3_error};

use super::call::{Call, Reply};
use super::conditions::{self, second_of};
use super::document::Document;
use super::request::{self, option};
use super::{router, xml};
use crate::core::store::Precondition;

const MAX_KEYS: usize = 1000;
const IF_MODIFIED_AT: &str = "x-amz-if-match-last-modified-time";

pub(super) fn object(call: &Call, _: &Document) -> Reply {
    let ((bucket, key), headers) = (call.resource()?, &call.headers);
    let second = |text: String| {
        let parsed = Timestamp::parse(TimestampFormat::HttpDate, &text);
        parsed.map(second_of).map_err(|_| request::invalid(IF_MODIFIED_AT, &text))
    };
    let precondition = Precondition {
        if_size: option(headers, "x-amz-if-match-size")?.map(i64::cast_unsigned),
        if_modified_at_second: option(headers, IF_MODIFIED_AT)?.map(second).transpose()?,
        ..conditions::for_write(headers)
    };
    call.store().delete(bucket, key, &precondition)?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) fn objects(call: &Call, document: &Document) -> Reply {
    let (bucket, delete): (_, dto::Delete) = (call.bucket()?, document.parse(&call.headers)?);
    if delete.objects.len() > MAX_KEYS {
        return Err(s3_error!(MalformedXML, "one request can delete at most {MAX_KEYS} keys"));
    }
    let (mut allowed, mut outcomes) = (Vec::new(), Vec::<(_, Result<(), S3Error>)>::new());
    for object in delete.objects {
        match call.grant.authorize(router::DELETE, bucket, &object.key) {
            Ok(()) if object.version_id.as_ref().is_some_and(|version| version != "null") => {
                outcomes.push((object, Err(request::no_versioning())));
            }
            Ok(()) => allowed.push((precondition_of(&object), object)),
            Err(denied) => outcomes.push((object, Err(denied.into()))),
        }
    }
    if !allowed.is_empty() {
        let keys: Vec<_> = allowed.iter().map(|(condition, it)| (&*it.key, condition)).collect();
        let results = call.store().delete_many(bucket, &keys)?.into_iter().map(|it| Ok(it?));
        outcomes.extend(allowed.into_iter().map(|(_, object)| object).zip(results));
    }

    let (mut deleted, mut errors) = (Vec::new(), Vec::new());
    for (object, outcome) in outcomes {
        let (key, version_id) = (Some(object.key), object.version_id);
        match outcome {
            Ok(()) if delete.quiet == Some(true) => {}
            Ok(()) => deleted.push(dto::DeletedObject { key, version_id, ..Default::default() }),
            Err(error) => {
                let (code, message) =
                    (Some(error.code().as_str().into()), error.message().map(Into::into));
                errors.push(dto::Error { key, version_id, code, message });
            }
        }
    }
    let (deleted, errors) = (Some(deleted), Some(errors));
    xml::reply(&dto::DeleteObjectsOutput { deleted, errors, ..Default::default() })
}

fn precondition_of(object: &dto::ObjectIdentifier) -> Precondition {
    Precondition {
        if_match: object.e_tag.as_ref().map(|etag| etag.value().to_owned()),
        if_none_match: None,
        if_size: object.size.map(i64::cast_unsigned),
        if_modified_at_second: object.last_modified_time.clone().map(second_of),
    }
}
