//! The way from a request to the version that it is about.
//!
//! A right may depend on that version's tags or ACL. So the HTTP layer's check is provisional there,
//! and these functions make the one that counts, on the very version that they return or change.

use std::ops::Range;

use s3s::S3ErrorCode;

use super::{acls, facts, rights};
use crate::call::Call;
use crate::wire::error::{S3Error, S3Result};
use mini_auth::{Facts, Grant};
use mini_store::{self as store, Attributes, BucketName, Object, ObjectInfo, VersionId};

/// The object that the request names, or else its copy's source.
pub(crate) async fn open(
    call: &Call,
    bucket: &BucketName,
    key: &str,
    id: Option<VersionId>,
) -> S3Result<Object> {
    confirmed(call, (bucket, key), call.store().versions().get(bucket, key, id).await)
}

/// The object that the request names, of which it will read `wanted`.
pub(crate) async fn open_for(call: &Call, wanted: Option<Range<u64>>) -> S3Result<Object> {
    let (bucket, key) = call.resource()?;
    if call.version.is_some() || call.store().buckets().remote(bucket).is_none() {
        return open(call, bucket, key, call.version).await;
    }
    confirmed(call, (bucket, key), call.store().objects().get_for(bucket, key, wanted).await)
}

/// Blocks.
pub(crate) fn info(call: &Call) -> S3Result<ObjectInfo> {
    let (bucket, key) = call.resource()?;
    let found = call.store().versions().get(bucket, key, call.version).wait();
    confirmed(call, (bucket, key), found).map(|object| object.info)
}

fn confirmed(
    call: &Call,
    (bucket, key): (&BucketName, &str),
    found: store::Result<Object>,
) -> S3Result<Object> {
    let attributes = found.as_ref().ok().map(|object| &object.info.attributes);
    let mut informed = call.grant.knowing(|facts| facts::describe_existing(facts, attributes));
    // A policy on tags may have let it in before anyone looked for an ACL.
    if let Some(found) = attributes
        && (call.grant.reads_by_acl() || informed.is_some() && !found.acl.is_private())
    {
        let opening = acls::to_read(&call.services.catalog, bucket, key, found);
        informed = Some(informed.unwrap_or_else(|| call.grant.clone()).reading_by(opening));
    }
    informed.as_ref().map_or(Ok(()), |grant| call.operation.authorize_in_storage(grant))?;
    found.map_err(|error| as_told(call, (bucket, key), error.into()))
}

/// `error`, unless it says that the version is missing and the caller may not learn that.
fn as_told(call: &Call, (bucket, key): (&BucketName, &str), error: S3Error) -> S3Error {
    use S3ErrorCode::{MethodNotAllowed, NoSuchKey, NoSuchVersion};
    match error.code() {
        NoSuchKey | NoSuchVersion | MethodNotAllowed => {
            rights::require_to_learn_of_absence(call, bucket, key).err().unwrap_or(error)
        }
        _ => error,
    }
}

/// Has `change` alter what is kept beside the version. `describe` adds what the body asks for.
pub(crate) fn amend(
    call: &Call,
    describe: impl Fn(&mut Facts),
    change: impl Fn(&Grant, &mut Attributes) -> S3Result<()>,
) -> S3Result<Option<VersionId>> {
    let (bucket, key) = call.resource()?;
    let amended = call.store().versions().amend::<S3Error>(bucket, key, call.version, |info| {
        let informed = call.grant.knowing(|facts| {
            facts::describe_existing(facts, Some(&info.attributes));
            facts::describe_nothing_asked(facts);
            describe(facts);
        });
        informed.as_ref().map_or(Ok(()), |grant| call.operation.authorize_in_storage(grant))?;
        let mut attributes = info.attributes.clone();
        change(informed.as_ref().unwrap_or(&call.grant), &mut attributes).map(|()| attributes)
    });
    amended.map_err(|error| as_told(call, (bucket, key), error))
}
