//! The rights that a request's options add to its route's, by AWS's table of required permissions.

use std::borrow::Cow;

use http::HeaderMap;

use super::needs::{DELETE, GET, GET_TAGS, HOLD, LIST, PUBLISH, PUT_ACL, PUT_TAGS, RETAIN, admin};
use super::{acls, facts};
use crate::call::Call;
use crate::wire::error::S3Result;
use crate::wire::{conditions, object_lock, tags};
use mini_auth::{Grant, Need};
use mini_http::header;
use mini_store::{Attributes, BucketName, Store, VersionId};

/// What `operation` also needs on its own key or bucket, given its headers.
pub(crate) fn of_options(
    store: &Store,
    operation: &str,
    bucket: &BucketName,
    headers: &HeaderMap,
) -> S3Result<Vec<Need>> {
    let mut needs = Vec::new();
    let mut add = |is_asked: bool, need: Need| needs.extend(is_asked.then_some(need.anew()));
    if matches!(operation, "PutObject" | "CopyObject" | "PostObject" | "CreateMultipartUpload") {
        let lock = object_lock::given(headers)?;
        add(!tags::given(headers)?.is_empty(), PUT_TAGS);
        add(lock.retention.is_some(), RETAIN);
        add(lock.legal_hold.is_some(), HOLD);
        add(headers.contains_key("x-amz-acl"), PUT_ACL);
    }
    match operation {
        "PutObject" | "CopyObject" | "CompleteMultipartUpload" => {
            add(headers.contains_key(http::header::IF_MATCH), GET);
        }
        "DeleteObject" => {
            needs.extend(of_deletion(
                store,
                bucket,
                conditions::for_write(headers).if_match.as_deref(),
            ));
        }
        "CreateBucket" => {
            let locks = header(headers, "x-amz-bucket-object-lock-enabled");
            let locks = locks.is_some_and(|it| it.eq_ignore_ascii_case("true"));
            add(locks, admin("PutBucketObjectLockConfiguration"));
            add(locks, admin("PutBucketVersioning"));
            add(
                header(headers, "x-amz-acl").is_some_and(|it| it != "private"),
                admin("PutBucketAcl"),
            );
            add(
                headers.contains_key("x-amz-object-ownership"),
                admin("PutBucketOwnershipControls"),
            );
        }
        _ => {}
    }
    Ok(needs)
}

/// Comparing an ETag is a read. Without versioning a delete is final, so a Deny of deleting
/// versions holds for it too.
fn of_deletion(
    store: &Store,
    bucket: &BucketName,
    etag: Option<&str>,
) -> impl Iterator<Item = Need> {
    let is_final = store.versions().mode(bucket).is_none();
    let needs = [(etag.is_some_and(|it| it != "*"), GET), (is_final, DELETE.given(true).implied())];
    needs.into_iter().filter_map(|(is_needed, need)| is_needed.then_some(need))
}

/// Checks the right to one deletion of a batch, and returns the grant that knows of it.
pub(crate) fn require_for_deletion<'a>(
    call: &'a Call,
    key: &str,
    version: Option<VersionId>,
    etag: Option<&str>,
) -> S3Result<Cow<'a, Grant>> {
    let informed = call.grant.knowing(|facts| {
        version.into_iter().for_each(|id| facts.add("s3:versionid", id));
        facts.forget("s3:if-match");
        etag.into_iter().for_each(|etag| facts.add("s3:if-match", etag));
    });
    let (grant, bucket) = (informed.map_or(Cow::Borrowed(&call.grant), Cow::Owned), call.bucket()?);
    grant.authorize(DELETE.given(names_version(call.store(), bucket, version)), bucket, key)?;
    of_deletion(call.store(), bucket, etag).try_for_each(|it| grant.authorize(it, bucket, key))?;
    Ok(grant)
}

/// A copy that takes its source's tags reads them there, and sets them here.
pub(crate) fn require_for_copied_tags(call: &Call, source: &Attributes) -> S3Result<()> {
    let (Some(from), false) = (call.source.as_deref(), source.tags.is_empty()) else {
        return Ok(());
    };
    let informed = call.grant.knowing(|facts| {
        facts::describe_existing(facts, Some(source));
        facts::describe_tags(facts, &source.tags);
    });
    let (grant, (bucket, key)) = (informed.as_ref().unwrap_or(&call.grant), call.resource()?);
    let read = GET_TAGS.given(names_version(call.store(), &from.bucket, from.version));
    grant.authorize(read, &from.bucket, &from.key)?;
    Ok(grant.authorize(PUT_TAGS.anew(), bucket, key)?)
}

/// A public ACL on an existing object lets its setter read it too, so they must be allowed to.
pub(crate) fn require_to_publish(call: &Call, grant: &Grant) -> S3Result<()> {
    let (bucket, key) = call.resource()?;
    let needs = [PUBLISH, GET.implied()].map(|it| it.given(call.operation.names_version));
    Ok(needs.into_iter().try_for_each(|it| grant.authorize(it, bucket, key))?)
}

/// A new bucket's tags are in its request's body.
pub(crate) fn require_for_bucket_tags(call: &Call) -> S3Result<()> {
    Ok(call.grant.authorize(admin("TagResource"), call.bucket()?, "")?)
}

/// Whether the reply to a read may show what `need` guards beside the object.
pub(crate) fn may_show(call: &Call, attributes: &Attributes, need: Need) -> bool {
    let informed = call.grant.knowing(|facts| facts::describe_existing(facts, Some(attributes)));
    let (grant, need) =
        (informed.as_ref().unwrap_or(&call.grant), need.given(call.operation.names_version));
    call.resource().is_ok_and(|(bucket, key)| grant.authorize(need, bucket, key).is_ok())
}

/// As in S3, someone who may not list a key does not learn that it is missing. A table's clients
/// depend on that answer, so the keys that were vended for it always get it.
pub(crate) fn require_to_learn_of_absence(
    Call { grant, services, .. }: &Call,
    bucket: &BucketName,
    key: &str,
) -> S3Result<()> {
    if grant.is_vended() {
        return Ok(());
    }
    let mut listing = grant.knowing(|facts| {
        facts::describe_existing(facts, None);
        facts.add("s3:prefix", key);
    });
    if let Some(opening) = acls::to_list(&services.catalog, bucket) {
        listing.get_or_insert_with(|| grant.clone()).open([opening]);
    }
    Ok(listing.as_ref().unwrap_or(grant).authorize(LIST, bucket, key)?)
}

/// Where there has never been versioning, the null version is just the object.
pub(crate) fn names_version(
    store: &Store,
    bucket: &BucketName,
    version: Option<VersionId>,
) -> bool {
    version.is_some_and(|id| id != VersionId::Null || store.versions().mode(bucket).is_some())
}
