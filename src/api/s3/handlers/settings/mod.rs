//! A bucket's settings, one family to a file.

pub(crate) mod access;
pub(crate) mod cors;
pub(crate) mod labels;
pub(crate) mod lifecycle;
pub(crate) mod unconfigured;
pub(crate) mod versioning;

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::StatusCode;

use crate::call::{Call, Proposal, Reply};
use crate::wire::error::{S3Error, S3Result, s3_error};
use mini_catalog::BucketSettings;

/// Those of the call's bucket, which must exist.
pub(crate) fn of(call: &Call) -> S3Result<Arc<BucketSettings>> {
    call.store().buckets().require(call.bucket()?)?;
    Ok(call.settings().unwrap_or_default())
}

pub(crate) fn change(call: &Call, change: impl Fn(&mut BucketSettings) -> S3Result<()>) -> Reply {
    let reviewed = |after: &mut BucketSettings| {
        let before = &after.clone();
        change(after)?;
        call.approves(Proposal::Settings { before, after }).then_some(()).ok_or_else(unapproved)
    };
    call.services.catalog.settings().change_bucket(&call.grant, call.bucket()?, reviewed)?;
    Ok(Response::default())
}

fn unapproved() -> S3Error {
    s3_error!(PreconditionFailed, "the change was not approved")
}

/// A change that cannot be refused.
pub(crate) fn set(call: &Call, set: impl Fn(&mut BucketSettings)) -> Reply {
    change(call, |settings| {
        set(settings);
        Ok(())
    })
}

fn without_content(_: Response) -> Response {
    StatusCode::NO_CONTENT.into_response()
}
