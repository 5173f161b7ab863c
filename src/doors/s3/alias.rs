//! Requests under `t.lance/` that are for the table `t`. See [`Alias`].
//!
//! An alias must not become a way to lose its table. A tool that takes it for a copy would delete
//! one of the two, or sync one onto the other. So it reads, lists and creates, and nothing else.

use http::HeaderMap;
use s3s::{S3Error, S3Result, s3_error};

use super::conditions;
use super::copy::Source;
use crate::core::catalog::{Alias, Catalog};
use crate::core::store::BucketName;
use crate::front::{Operation, Resource};

const LISTS: [&str; 2] = ["ListObjects", "ListObjectsV2"];
const READS: [&str; 6] = [
    "GetObject",
    "HeadObject",
    "GetObjectAttributes",
    "GetObjectTagging",
    "GetObjectAcl",
    "ListParts",
];
const STEPS_OF_AN_UPLOAD: [&str; 4] =
    ["CreateMultipartUpload", "UploadPart", "UploadPartCopy", "AbortMultipartUpload"];
const COMMITS: [&str; 4] = ["PutObject", "PostObject", "CopyObject", "CompleteMultipartUpload"];

/// Points the operation at the real key or prefix, and returns the alias that it named.
pub(super) async fn resolve(
    catalog: &Catalog,
    operation: &mut Operation,
    is_listing: bool,
) -> S3Result<Option<Box<Alias>>> {
    match &mut operation.resource {
        Resource::Stored(bucket, path) if !is_listing || LISTS.contains(&operation.name) => {
            resolve_key(catalog, bucket, path).await
        }
        _ => Ok(None),
    }
}

pub(super) async fn resolve_key(
    catalog: &Catalog,
    bucket: &BucketName,
    key: &mut String,
) -> S3Result<Option<Box<Alias>>> {
    let alias = catalog.alias_of(bucket, key).await?;
    if let Some(real) = alias.as_ref().and_then(|it| it.resolve(key)) {
        *key = real;
    }
    Ok(alias.map(Box::new))
}

/// Refuses what an alias does not do. It comes after the check of rights, since it names a location.
pub(super) fn check(
    operation: &Operation,
    headers: &HeaderMap,
    alias: Option<&Alias>,
    source: Option<&Source>,
) -> S3Result<()> {
    let Resource::Stored(bucket, key) = &operation.resource else { return Ok(()) };
    if let Some(source) = source.filter(|it| it.bucket == *bucket) {
        let crossing = match (alias, source.alias.as_deref()) {
            (Some(alias), None) => alias.spell(&source.key).map(|_| alias),
            (None, Some(alias)) => alias.spell(key).map(|_| alias),
            _ => None,
        };
        crossing.map_or(Ok(()), |it| Err(refusal(it, "the two need no copying")))?;
    }
    let (Some(alias), name) = (alias, operation.name) else { return Ok(()) };
    if COMMITS.contains(&name) {
        let is_exclusive = conditions::for_write(headers).if_none_match.as_deref() == Some("*");
        return match key.ends_with(".manifest") && !is_exclusive {
            true => Err(refusal(alias, "a manifest is written there only with If-None-Match: *")),
            false => Ok(()),
        };
    }
    match [&LISTS[..], &READS, &STEPS_OF_AN_UPLOAD].iter().any(|it| it.contains(&name)) {
        true => Ok(()),
        false => Err(refusal_to_change(alias)),
    }
}

pub(super) fn refusal_to_change(alias: &Alias) -> S3Error {
    refusal(alias, "nothing is replaced or deleted through it")
}

fn refusal(Alias { dir, location }: &Alias, rule: &str) -> S3Error {
    s3_error!(
        AccessDenied,
        "s3://{}/{dir} is only another name for the table at {location}, and {rule}; use that \
         location, or the catalog",
        location.bucket
    )
}
