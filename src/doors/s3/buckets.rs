//! Operations on buckets, and their CORS rules.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use s3s::{dto, s3_error};

use super::call::{Call, Reply};
use super::document::Document;
use super::xml;
use crate::core::auth::{ACCOUNT, REGION};
use crate::core::catalog::{self, CorsRule, Properties};
use crate::util::clock;

const MAX_CORS_RULES: usize = 100;
/// As in S3. The rules are read with their bucket, by many requests.
const MAX_CORS_BYTES: usize = 64 << 10;

pub(super) fn owner() -> dto::Owner {
    dto::Owner { id: Some(ACCOUNT.to_owned()), display_name: Some("mini".to_owned()) }
}

pub(super) fn list(call: &Call, _: &Document) -> Reply {
    let limit = call.query.parsed::<i32>("max-buckets")?.map_or(Ok(usize::MAX), usize::try_from);
    let limit = limit.ok().filter(|limit| *limit > 0);
    let limit =
        limit.ok_or_else(|| s3_error!(InvalidArgument, "max-buckets must be at least 1"))?;
    let (prefix, after) = (call.query.text("prefix")?, call.query.text("continuation-token")?);
    let mut buckets = call.services.catalog.buckets(&call.grant)?;
    buckets.retain(|it| it.name.starts_with(prefix.unwrap_or_default()) && Some(&*it.name) > after);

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

/// As in us-east-1, creating a bucket that exists succeeds and changes nothing.
pub(super) fn create(call: &Call, document: &Document) -> Reply {
    if !document.is_empty() {
        document.parse::<dto::CreateBucketConfiguration>(&call.headers)?;
    }
    let bucket = call.bucket()?;
    match call.services.catalog.create_bucket(&call.grant, bucket, None, Properties::new()) {
        Ok(()) | Err(catalog::Error::NamespaceExists(_)) => {
            Ok([("location", format!("/{bucket}"))].into_response())
        }
        Err(error) => Err(error.into()),
    }
}

pub(super) fn delete(call: &Call, _: &Document) -> Reply {
    call.services.catalog.delete_bucket(&call.grant, call.bucket()?)?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) fn head(call: &Call, _: &Document) -> Reply {
    call.store().require_bucket(call.bucket()?)?;
    Ok([("x-amz-bucket-region", REGION)].into_response())
}

/// No constraint means us-east-1.
pub(super) fn location(call: &Call, _: &Document) -> Reply {
    call.store().require_bucket(call.bucket()?)?;
    xml::reply(&dto::GetBucketLocationOutput::default())
}

/// No status means that versioning has never been on.
pub(super) fn versioning(call: &Call, _: &Document) -> Reply {
    call.store().require_bucket(call.bucket()?)?;
    xml::reply(&dto::GetBucketVersioningOutput::default())
}

pub(super) fn cors(call: &Call, _: &Document) -> Reply {
    let bucket = call.bucket()?;
    let rules = call.services.catalog.bucket(bucket)?.cors;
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
    xml::reply(&dto::GetBucketCorsOutput {
        cors_rules: Some(rules.into_iter().map(on_the_wire).collect()),
    })
}

pub(super) fn put_cors(call: &Call, document: &Document) -> Reply {
    let dto::CORSConfiguration { cors_rules: rules } = document.parse(&call.headers)?;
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
    call.services.catalog.set_cors(&call.grant, call.bucket()?, rules)?;
    Ok(Response::default())
}

pub(super) fn delete_cors(call: &Call, _: &Document) -> Reply {
    call.services.catalog.set_cors(&call.grant, call.bucket()?, Vec::new())?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
