//! A bucket's policy and its public access block.

use std::sync::Arc;

use axum::response::IntoResponse;
use http::StatusCode;
use s3s::dto;

use super::without_content;
use crate::call::{Call, Reply};
use crate::wire::document::Document;
use crate::wire::error::{custom, s3_error};
use crate::wire::xml;
use mini_auth::{Holder, Policy};
use mini_catalog::PublicAccessBlock;

pub(crate) fn get_policy(call: &Call, _: &Document) -> Reply {
    let (settings, bucket) = (super::of(call)?, call.bucket()?);
    let policy = settings.policy.as_ref();
    let policy =
        policy.ok_or_else(|| s3_error!(NoSuchBucketPolicy, "bucket {bucket} has no policy"))?;
    Ok(([("content-type", "application/json")], policy.text().to_owned()).into_response())
}

pub(crate) fn put_policy(call: &Call, document: &Document) -> Reply {
    let (bucket, bytes) = (call.bucket()?, document.checked(&call.headers)?);
    call.store().buckets().require(bucket)?;
    let policy = String::from_utf8(bytes.to_vec())
        .map_err(|_| "save it as UTF-8".to_owned())
        .and_then(|text| Policy::new(&text, Holder::Bucket(bucket)).map(Arc::new))
        .map_err(|cause| s3_error!(MalformedPolicy, "the policy was not applied: {cause:.600}"))?;
    let changed = super::change(call, |settings| {
        if settings.blocks().blocks_policy && policy.is_public() {
            return Err(s3_error!(
                AccessDenied,
                "the policy is public, and this bucket's public access block has BlockPublicPolicy; turn that off first"
            ));
        }
        settings.policy = Some(Arc::clone(&policy));
        Ok(())
    });
    changed.map(without_content)
}

pub(crate) fn delete_policy(call: &Call, _: &Document) -> Reply {
    super::set(call, |it| it.policy = None).map(without_content)
}

pub(crate) fn policy_status(call: &Call, _: &Document) -> Reply {
    let settings = super::of(call)?;
    let is_public = settings.policy.as_ref().is_some_and(|it| it.is_public())
        || !settings.in_force(settings.acl).is_private();
    xml::reply(&dto::PolicyStatus { is_public: Some(is_public) })
}

pub(crate) fn get_block(call: &Call, _: &Document) -> Reply {
    let message = format!("bucket {} has no public access block", call.bucket()?);
    let block = super::of(call)?.public_access_block;
    let block = block.ok_or_else(|| {
        custom(StatusCode::NOT_FOUND, "NoSuchPublicAccessBlockConfiguration", message)
    })?;
    xml::reply(&dto::PublicAccessBlockConfiguration {
        block_public_acls: Some(block.blocks_acls),
        block_public_policy: Some(block.blocks_policy),
        ignore_public_acls: Some(block.ignores_acls),
        restrict_public_buckets: Some(block.restricts_buckets),
    })
}

pub(crate) fn put_block(call: &Call, document: &Document) -> Reply {
    let given: dto::PublicAccessBlockConfiguration = document.parse(&call.headers)?;
    let block = PublicAccessBlock {
        blocks_acls: given.block_public_acls == Some(true),
        ignores_acls: given.ignore_public_acls == Some(true),
        blocks_policy: given.block_public_policy == Some(true),
        restricts_buckets: given.restrict_public_buckets == Some(true),
    };
    super::set(call, |it| it.public_access_block = Some(block))
}

pub(crate) fn delete_block(call: &Call, _: &Document) -> Reply {
    super::set(call, |it| it.public_access_block = None).map(without_content)
}
