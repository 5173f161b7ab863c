//! Operations on buckets, and their CORS rules.

use std::sync::Arc;

use s3s::dto;
use s3s::{S3Request, S3Result, s3_error};

use super::call::Call;
use crate::core::auth::Action;
use crate::core::catalog::{self, CorsRule, Properties};
use crate::server::settings::{ACCOUNT, REGION};
use crate::util::clock;

const MAX_CORS_RULES: usize = 100;
/// As in S3. The rules are read with their bucket, by many requests.
const MAX_CORS_BYTES: usize = 64 << 10;

pub(super) fn owner() -> dto::Owner {
    dto::Owner { id: Some(ACCOUNT.to_owned()), display_name: Some("mini".to_owned()) }
}

pub(super) async fn list_buckets(
    call: Arc<Call>,
    request: S3Request<dto::ListBucketsInput>,
) -> S3Result<dto::ListBucketsOutput> {
    let input = request.input;
    call.grant.require_by_policy("ListAllMyBuckets", "*", None)?;
    let limit =
        input.max_buckets.map_or(Ok(usize::MAX), usize::try_from).ok().filter(|limit| *limit > 0);
    let limit =
        limit.ok_or_else(|| s3_error!(InvalidArgument, "max-buckets must be at least 1"))?;
    let mut buckets = call.run(|call| call.services.catalog.buckets(&call.grant)).await?;
    let (prefix, after) =
        (input.prefix.as_deref().unwrap_or_default(), input.continuation_token.unwrap_or_default());
    buckets.retain(|bucket| bucket.name.starts_with(prefix) && *bucket.name > *after);

    let continuation_token = buckets.get(limit).map(|_| buckets[limit - 1].name.to_string());
    let listed = buckets.iter().take(limit).map(|bucket| dto::Bucket {
        name: Some(bucket.name.to_string()),
        creation_date: Some(clock::from_nanos(bucket.created_nanos).into()),
        bucket_region: Some(REGION.to_owned()),
    });
    Ok(dto::ListBucketsOutput {
        buckets: Some(listed.collect()),
        continuation_token,
        owner: Some(owner()),
        prefix: input.prefix,
    })
}

/// As in us-east-1, creating a bucket that exists succeeds and changes nothing.
pub(super) async fn create_bucket(
    call: Arc<Call>,
    request: S3Request<dto::CreateBucketInput>,
) -> S3Result<dto::CreateBucketOutput> {
    let name = &request.input.bucket;
    call.grant.require_all(Action::Admin, name, "")?;
    let bucket = call.may_see("CreateBucket", name)?;
    call.run(move |call| {
        match call.services.catalog.create_bucket(&call.grant, &bucket, None, Properties::new()) {
            Err(catalog::Error::NamespaceExists(_)) => Ok(()),
            result => result,
        }
    })
    .await?;
    Ok(dto::CreateBucketOutput { location: Some(format!("/{name}")) })
}

pub(super) async fn delete_bucket(
    call: Arc<Call>,
    request: S3Request<dto::DeleteBucketInput>,
) -> S3Result<dto::DeleteBucketOutput> {
    let bucket = call.may_see("DeleteBucket", &request.input.bucket)?;
    call.run(move |call| call.services.catalog.delete_bucket(&call.grant, &bucket)).await?;
    Ok(dto::DeleteBucketOutput::default())
}

pub(super) async fn head_bucket(
    call: Arc<Call>,
    request: S3Request<dto::HeadBucketInput>,
) -> S3Result<dto::HeadBucketOutput> {
    call.store().require_bucket(&call.may_see("ListBucket", &request.input.bucket)?)?;
    Ok(dto::HeadBucketOutput { bucket_region: Some(REGION.to_owned()), ..Default::default() })
}

/// No constraint means us-east-1.
pub(super) async fn get_bucket_location(
    call: Arc<Call>,
    request: S3Request<dto::GetBucketLocationInput>,
) -> S3Result<dto::GetBucketLocationOutput> {
    call.store().require_bucket(&call.may_see("GetBucketLocation", &request.input.bucket)?)?;
    Ok(dto::GetBucketLocationOutput::default())
}

/// No status means that versioning has never been on.
pub(super) async fn get_bucket_versioning(
    call: Arc<Call>,
    request: S3Request<dto::GetBucketVersioningInput>,
) -> S3Result<dto::GetBucketVersioningOutput> {
    call.store().require_bucket(&call.may_see("GetBucketVersioning", &request.input.bucket)?)?;
    Ok(dto::GetBucketVersioningOutput::default())
}

pub(super) async fn get_bucket_cors(
    call: Arc<Call>,
    request: S3Request<dto::GetBucketCorsInput>,
) -> S3Result<dto::GetBucketCorsOutput> {
    let bucket = call.may_see("GetBucketCORS", &request.input.bucket)?;
    call.grant.require_all(Action::Read, &bucket, "")?;
    let rules = call.services.catalog.bucket(&bucket)?.cors;
    if rules.is_empty() {
        return Err(s3_error!(NoSuchCORSConfiguration, "bucket {bucket} has no CORS rules"));
    }
    let on_the_wire = |rule: CorsRule| dto::CORSRule {
        id: rule.id,
        allowed_origins: rule.origins,
        allowed_methods: rule.methods,
        allowed_headers: Some(rule.headers),
        expose_headers: Some(rule.exposed_headers),
        max_age_seconds: rule.max_age_seconds,
    };
    Ok(dto::GetBucketCorsOutput { cors_rules: Some(rules.into_iter().map(on_the_wire).collect()) })
}

pub(super) async fn put_bucket_cors(
    call: Arc<Call>,
    request: S3Request<dto::PutBucketCorsInput>,
) -> S3Result<dto::PutBucketCorsOutput> {
    let bucket = call.may_see("PutBucketCORS", &request.input.bucket)?;
    let rules = request.input.cors_configuration.cors_rules;
    if !(1..=MAX_CORS_RULES).contains(&rules.len()) {
        return Err(s3_error!(MalformedXML, "give 1 to {MAX_CORS_RULES} rules"));
    }
    let mut methods = rules.iter().flat_map(|rule| &rule.allowed_methods);
    if let Some(method) =
        methods.find(|it| !matches!(it.as_str(), "GET" | "HEAD" | "PUT" | "POST" | "DELETE"))
    {
        return Err(s3_error!(
            InvalidRequest,
            "a rule cannot allow {method:?}; use GET, HEAD, PUT, POST or DELETE"
        ));
    }
    let stored = |rule: dto::CORSRule| CorsRule {
        id: rule.id,
        origins: rule.allowed_origins,
        methods: rule.allowed_methods,
        headers: rule.allowed_headers.unwrap_or_default(),
        exposed_headers: rule.expose_headers.unwrap_or_default(),
        max_age_seconds: rule.max_age_seconds,
    };
    let rules: Vec<_> = rules.into_iter().map(stored).collect();
    let texts = rules.iter().flat_map(|rule| {
        let lists = [&rule.origins, &rule.methods, &rule.headers, &rule.exposed_headers];
        lists.into_iter().flatten().chain(&rule.id)
    });
    if texts.map(|text| text.len() + 1).sum::<usize>() > MAX_CORS_BYTES {
        return Err(s3_error!(MalformedXML, "CORS rules must fit in 64 KiB; use wildcards"));
    }
    call.run(move |call| call.services.catalog.set_cors(&call.grant, &bucket, rules)).await?;
    Ok(dto::PutBucketCorsOutput::default())
}

pub(super) async fn delete_bucket_cors(
    call: Arc<Call>,
    request: S3Request<dto::DeleteBucketCorsInput>,
) -> S3Result<dto::DeleteBucketCorsOutput> {
    let bucket = call.may_see("PutBucketCORS", &request.input.bucket)?;
    call.run(move |call| call.services.catalog.set_cors(&call.grant, &bucket, Vec::new())).await?;
    Ok(dto::DeleteBucketCorsOutput::default())
}
