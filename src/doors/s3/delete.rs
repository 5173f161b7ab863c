//! DeleteObject and DeleteObjects.

use std::sync::Arc;

use s3s::dto::{
    self, DeleteObjectInput, DeleteObjectOutput, DeleteObjectsInput, DeleteObjectsOutput,
};
use s3s::{S3Request, S3Result, s3_error};

use super::call::{Call, Need};
use super::conditions::{self, second_of};
use super::screen;
use crate::core::auth::Action;
use crate::core::store::Precondition;

const MAX_KEYS: usize = 1000;

pub(super) async fn delete_object(
    call: Arc<Call>,
    request: S3Request<DeleteObjectInput>,
) -> S3Result<DeleteObjectOutput> {
    let input = request.input;
    let bucket = call.may(Need::DELETE, &input.bucket, &input.key)?;
    let precondition = Precondition {
        if_size: input.if_match_size.map(i64::cast_unsigned),
        if_modified_at_second: input.if_match_last_modified_time.map(second_of),
        ..conditions::for_write(&call.headers)
    };
    call.run(move |call| call.store().delete(&bucket, &input.key, &precondition)).await?;
    Ok(DeleteObjectOutput::default())
}

pub(super) async fn delete_objects(
    call: Arc<Call>,
    request: S3Request<DeleteObjectsInput>,
) -> S3Result<DeleteObjectsOutput> {
    let DeleteObjectsInput { bucket, delete, .. } = request.input;
    if !call.grant.allows_some(Action::Write, &bucket, "") {
        return Err(call.grant.denied(Action::Write, &bucket, "").into());
    }
    if delete.objects.len() > MAX_KEYS {
        return Err(s3_error!(MalformedXML, "one request can delete at most {MAX_KEYS} keys"));
    }
    let (mut allowed, mut outcomes, mut checked_bucket) = (Vec::new(), Vec::new(), None);
    for object in delete.objects {
        match call.may(Need::DELETE, &bucket, &object.key) {
            Ok(_) if object.version_id.as_ref().is_some_and(|version| version != "null") => {
                outcomes.push((object, Err(screen::no_versioning())));
            }
            Ok(bucket) => {
                checked_bucket = Some(bucket);
                allowed.push((precondition_of(&object), object));
            }
            Err(denied) => outcomes.push((object, Err(denied))),
        }
    }
    if let Some(bucket) = checked_bucket {
        let delete_all = move |call: &Call| -> S3Result<Vec<_>> {
            let keys: Vec<_> =
                allowed.iter().map(|(condition, object)| (&*object.key, condition)).collect();
            let results = call
                .store()
                .delete_many(&bucket, &keys)?
                .into_iter()
                .map(|it| it.map_err(Into::into));
            Ok(allowed.into_iter().map(|(_, object)| object).zip(results).collect())
        };
        outcomes.extend(call.run(delete_all).await?);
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
    Ok(DeleteObjectsOutput { deleted: Some(deleted), errors: Some(errors), ..Default::default() })
}

fn precondition_of(object: &dto::ObjectIdentifier) -> Precondition {
    Precondition {
        if_match: object.e_tag.as_ref().map(|etag| etag.value().to_owned()),
        if_none_match: None,
        if_size: object.size.map(i64::cast_unsigned),
        if_modified_at_second: object.last_modified_time.clone().map(second_of),
    }
}
