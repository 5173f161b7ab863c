//! Operations on buckets themselves.

use axum::response::IntoResponse;
use http::StatusCode;
use s3s::dto;
use s3s::xml::{DeResult, Deserialize, Deserializer};

use super::acl::require_fit_for_ownership;
use super::settings::labels::ownership_named;
use crate::access::rights;
use crate::call::{Call, Reply};
use crate::wire::document::Document;
use crate::wire::error::{S3Result, s3_error};
use crate::wire::options::{option, switch};
use crate::wire::{acl, tags, xml};
use mini_auth::{ACCOUNT, Action, Need, REGION};
use mini_catalog::{self as catalog, BucketSettings};
use mini_util::clock;
use mini_util::task::Work;

const NAMESPACE: &str = "x-amz-bucket-namespace";

pub(crate) fn owner() -> dto::Owner {
    dto::Owner { id: Some(ACCOUNT.to_owned()), display_name: Some("mini".to_owned()) }
}

pub(crate) fn list(call: &Call, _: &Document) -> Reply {
    let limit = call.query.parsed::<i32>("max-buckets")?.map_or(Ok(usize::MAX), usize::try_from);
    let limit = limit.ok().filter(|limit| *limit > 0);
    let limit =
        limit.ok_or_else(|| s3_error!(InvalidArgument, "max-buckets must be at least 1"))?;
    let (prefix, after) = (call.query.text("prefix")?, call.query.text("continuation-token")?);
    let mut buckets = call.services.catalog.buckets().list(&call.grant)?;
    buckets.retain(|it| it.name.starts_with(prefix.unwrap_or_default()) && Some(&*it.name) > after);
    if call.query.text("bucket-region")?.is_some_and(|it| it != REGION) {
        buckets.clear();
    }

    let continuation_token = buckets.get(limit).map(|_| buckets[limit - 1].name.to_string());
    let listed = buckets.iter().take(limit).map(|bucket| dto::Bucket {
        name: Some(bucket.name.to_string()),
        creation_date: Some(clock::from_nanos(bucket.created_nanos).into()),
        bucket_region: Some(REGION.to_owned()),
    });
    xml::reply(&dto::ListBucketsOutput {
        buckets: Some(listed.collect()),
        continuation_token,
        owner: Some(owner()),
        prefix: prefix.map(Into::into),
    })
}

/// A new bucket's, of which only the tags count. s3s's type does not have them.
#[derive(Default)]
struct Configuration {
    tags: Vec<dto::Tag>,
}

impl<'xml> Deserialize<'xml> for Configuration {
    fn deserialize(xml: &mut Deserializer<'xml>) -> DeResult<Self> {
        let mut tags = Vec::new();
        xml.named_element("CreateBucketConfiguration", |xml| {
            xml.for_each_element(|xml, name| match name {
                b"Tags" => xml.list_content("Tag").map(|given| tags = given),
                // The location, and there is one region.
                _ => xml.content::<String>().map(drop),
            })
        })?;
        Ok(Self { tags })
    }
}

/// Fails unless an upload's bucket exists, or `-s3.autoCreateBucket` lets this caller make it.
pub(crate) fn require_for_upload(call: &Call) -> Work<S3Result<()>> {
    let bucket = match call.bucket() {
        Ok(bucket) => bucket,
        Err(error) => return Work::Done(Err(error)),
    };
    let found = call.store().buckets().require(bucket);
    let may_create = || {
        call.grant
            .authorize(Need::all_under(Action::Admin).named("CreateBucket"), bucket, "")
            .is_ok()
    };
    if found.is_ok() || !call.creates_buckets || !may_create() {
        return Work::Done(found.map_err(Into::into));
    }
    let (catalog, grant, bucket) =
        (call.services.catalog.clone(), call.grant.clone(), bucket.clone());
    Work::slow(move || match catalog.buckets().create_with(&grant, &bucket, None) {
        Err(catalog::Error::NamespaceExists(_)) => Ok(()),
        created => Ok(created?),
    })
}

/// As in us-east-1, creating a bucket that exists succeeds and changes nothing.
pub(crate) fn create(call: &Call, document: &Document) -> Reply {
    let Configuration { tags } = if document.is_empty() {
        Configuration::default()
    } else {
        document.parse(&call.headers)?
    };
    if option::<String>(&call.headers, NAMESPACE)?.is_some_and(|it| it != "global") {
        return Err(s3_error!(NotImplemented, "the only {NAMESPACE} is global; leave it out"));
    }
    let has_object_lock = switch(&call.headers, "x-amz-bucket-object-lock-enabled")? == Some(true);
    let ownership = option::<String>(&call.headers, "x-amz-object-ownership")?
        .as_deref()
        .map(ownership_named)
        .transpose()?;
    if !tags.is_empty() {
        rights::require_for_bucket_tags(call)?;
    }
    let acl = acl::given(&call.headers)?.unwrap_or_default();
    let has_settings =
        has_object_lock || ownership.is_some() || !tags.is_empty() || !acl.is_private();
    let settings = BucketSettings {
        versioning: has_object_lock.then_some(true),
        has_object_lock,
        ownership,
        acl,
        tags: tags::of_bucket(tags)?,
        ..BucketSettings::default()
    };
    require_fit_for_ownership(&settings)?;
    let bucket = call.bucket()?;
    match call.services.catalog.buckets().create_with(
        &call.grant,
        bucket,
        has_settings.then(|| settings.clone()),
    ) {
        Err(catalog::Error::NamespaceExists(_)) => require_same(call, &settings)?,
        created => created?,
    }
    Ok([("location", format!("/{bucket}"))].into_response())
}

/// Success would promise settings that the bucket does not have.
fn require_same(call: &Call, asked: &BucketSettings) -> S3Result<()> {
    let (bucket, present) = (call.bucket()?, call.settings().unwrap_or_default());
    let (what, operation) = if asked.has_object_lock && !present.has_object_lock {
        ("object lock", "PutObjectLockConfiguration")
    } else if asked.ownership.is_some() && asked.ownership != present.ownership {
        ("that ownership", "PutBucketOwnershipControls")
    } else if call.headers.contains_key(acl::HEADER) && asked.acl != present.acl {
        ("that ACL", "PutBucketAcl")
    } else if asked.tags.iter().any(|(name, value)| present.tags.get(name) != Some(value)) {
        ("those tags", "PutBucketTagging")
    } else {
        return Ok(());
    };
    Err(s3_error!(
        BucketAlreadyOwnedByYou,
        "bucket {bucket} exists without {what}; use {operation}"
    ))
}

pub(crate) fn delete(call: &Call, _: &Document) -> Reply {
    call.services.catalog.buckets().delete(&call.grant, call.bucket()?)?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(crate) fn head(call: &Call, _: &Document) -> Reply {
    call.store().buckets().require(call.bucket()?)?;
    Ok([("x-amz-bucket-region", REGION)].into_response())
}

/// No constraint means us-east-1.
pub(crate) fn location(call: &Call, _: &Document) -> Reply {
    call.store().buckets().require(call.bucket()?)?;
    xml::reply(&dto::GetBucketLocationOutput::default())
}
