//! An object's tags.

use std::collections::BTreeMap;

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode};
use s3s::{S3Result, dto, s3_error};

use super::call::{Call, Reply};
use super::document::Document;
use super::{copy, xml};

type Tags = BTreeMap<String, String>;

pub(super) fn get(call: &Call, _: &Document) -> Reply {
    let (bucket, key) = call.resource()?;
    let tags = call.store().get(bucket, key).wait()?.info.attributes.tags.into_iter();
    let tag_set =
        tags.map(|(key, value)| dto::Tag { key: Some(key), value: Some(value) }).collect();
    xml::reply(&dto::GetObjectTaggingOutput { tag_set, version_id: None })
}

pub(super) fn put(call: &Call, document: &Document) -> Reply {
    let ((bucket, key), dto::Tagging { tag_set }) =
        (call.resource()?, document.parse(&call.headers)?);
    let pair = |tag: dto::Tag| (tag.key.unwrap_or_default(), tag.value.unwrap_or_default());
    call.store().set_tags(bucket, key, checked(tag_set.into_iter().map(pair))?)?;
    Ok(Response::default())
}

pub(super) fn delete(call: &Call, _: &Document) -> Reply {
    let (bucket, key) = call.resource()?;
    call.store().set_tags(bucket, key, Tags::new())?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// The tags in `x-amz-tagging`, which a copy takes only if it is told to.
pub(super) fn given(headers: &HeaderMap) -> S3Result<Tags> {
    match headers.get("x-amz-tagging") {
        Some(text)
            if !headers.contains_key(copy::SOURCE) || copy::replaces(headers, "tagging")? =>
        {
            checked(form_urlencoded::parse(text.as_bytes()).into_owned())
        }
        _ => Ok(Tags::new()),
    }
}

fn checked(pairs: impl Iterator<Item = (String, String)>) -> S3Result<Tags> {
    let mut tags = Tags::new();
    for (key, value) in pairs {
        if !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256 {
            return Err(s3_error!(
                InvalidTag,
                "a tag's key must have 1 to 128 characters, and its value at most 256"
            ));
        }
        if tags.insert(key, value).is_some() || tags.len() > 10 {
            return Err(s3_error!(
                InvalidTag,
                "an object can have at most 10 tags, each with a key of its own"
            ));
        }
    }
    Ok(tags)
}
