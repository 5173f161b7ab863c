//! An object's tags.

use std::collections::BTreeMap;
use std::sync::Arc;

use s3s::dto::{self, DeleteObjectTaggingInput, GetObjectTaggingInput, PutObjectTaggingInput};
use s3s::{S3Request, S3Result, s3_error};

use super::call::{Call, Need};

type Tags = BTreeMap<String, String>;

pub(super) async fn get_object_tagging(
    call: Arc<Call>,
    request: S3Request<GetObjectTaggingInput>,
) -> S3Result<dto::GetObjectTaggingOutput> {
    let GetObjectTaggingInput { bucket, key, .. } = request.input;
    let object = call.store().fetch(&call.may(Need::GET_TAGS, &bucket, &key)?, &key).await?;
    let tags = object.info.attributes.tags.into_iter();
    let tag_set =
        tags.map(|(key, value)| dto::Tag { key: Some(key), value: Some(value) }).collect();
    Ok(dto::GetObjectTaggingOutput { tag_set, version_id: None })
}

pub(super) async fn put_object_tagging(
    call: Arc<Call>,
    request: S3Request<PutObjectTaggingInput>,
) -> S3Result<dto::PutObjectTaggingOutput> {
    let PutObjectTaggingInput { bucket, key, tagging, .. } = request.input;
    let bucket = call.may(Need::PUT_TAGS, &bucket, &key)?;
    let pairs = tagging
        .tag_set
        .into_iter()
        .map(|tag| (tag.key.unwrap_or_default(), tag.value.unwrap_or_default()));
    let tags = checked(pairs)?;
    call.run(move |call| call.store().set_tags(&bucket, &key, tags)).await?;
    Ok(dto::PutObjectTaggingOutput::default())
}

pub(super) async fn delete_object_tagging(
    call: Arc<Call>,
    request: S3Request<DeleteObjectTaggingInput>,
) -> S3Result<dto::DeleteObjectTaggingOutput> {
    let DeleteObjectTaggingInput { bucket, key, .. } = request.input;
    let bucket = call.may(Need::DELETE_TAGS, &bucket, &key)?;
    call.run(move |call| call.store().set_tags(&bucket, &key, Tags::new())).await?;
    Ok(dto::DeleteObjectTaggingOutput::default())
}

/// Parses `x-amz-tagging`.
pub(super) fn from_header(text: Option<&str>) -> S3Result<Tags> {
    checked(form_urlencoded::parse(text.unwrap_or_default().as_bytes()).into_owned())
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
