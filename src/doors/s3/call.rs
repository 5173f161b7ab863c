//! What an operation gets beside its input, and the check of its right to run.

use std::sync::Arc;

use http::HeaderMap;
use s3s::{S3Request, S3Result, s3_error};
use tokio::sync::{Mutex, MutexGuard};

use super::payload::Payload;
use crate::core::auth::{Action, Grant};
use crate::core::store::{BucketName, Store};
use crate::doors::Services;
use crate::front::budget::Lease;
use crate::util::task::blocking;

/// An operation as an identity's actions see it, and as a session policy names it.
#[derive(Clone, Copy)]
pub(super) struct Need(Action, &'static str);

impl Need {
    pub(super) const GET: Self = Self(Action::Read, "GetObject");
    pub(super) const PUT: Self = Self(Action::Write, "PutObject");
    pub(super) const DELETE: Self = Self(Action::Write, "DeleteObject");
    pub(super) const ABORT_UPLOAD: Self = Self(Action::Write, "AbortMultipartUpload");
    pub(super) const LIST_PARTS: Self = Self(Action::Write, "ListMultipartUploadParts");
    pub(super) const GET_TAGS: Self = Self(Action::Read, "GetObjectTagging");
    pub(super) const PUT_TAGS: Self = Self(Action::Tagging, "PutObjectTagging");
    pub(super) const DELETE_TAGS: Self = Self(Action::Tagging, "DeleteObjectTagging");
}

pub(super) struct Call {
    pub(super) services: Arc<Services>,
    pub(super) grant: Grant,
    /// The content, metadata, range and condition headers, which s3s does not see.
    pub(super) headers: HeaderMap,
    pub(super) payload: Option<Arc<Mutex<Payload>>>,
    /// For its document, which work on other threads may hold after the client has left.
    pub(super) lease: Lease,
}

impl Call {
    pub(super) fn new(services: &Arc<Services>, grant: Grant) -> Self {
        let (headers, payload, lease) = Default::default();
        Self { services: Arc::clone(services), grant, headers, payload, lease }
    }

    pub(super) fn of<T>(request: &mut S3Request<T>) -> S3Result<Arc<Self>> {
        request.extensions.remove().ok_or_else(|| s3_error!(AccessDenied))
    }

    pub(super) async fn payload(&self) -> S3Result<MutexGuard<'_, Payload>> {
        Ok(self.payload.as_ref().ok_or_else(|| s3_error!(MissingRequestBodyError))?.lock().await)
    }

    pub(super) fn store(&self) -> &Store {
        &self.services.store
    }

    /// Runs a call into the core on a blocking thread.
    pub(super) async fn run<T: Send + 'static, E: Into<s3s::S3Error>>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, E> + Send + 'static,
    ) -> S3Result<T> {
        let call = Arc::clone(self);
        blocking(move || work(&call).map_err(Into::into)).await
    }

    // The store takes only a `BucketName`, and operations get theirs from the three checks below.

    pub(super) fn may(
        &self,
        Need(action, operation): Need,
        bucket: &str,
        key: &str,
    ) -> S3Result<BucketName> {
        if !self.grant.allows(action, bucket, key) {
            return Err(self.grant.denied(action, bucket, key).into());
        }
        self.grant.require_by_policy(operation, &format!("{bucket}/{key}"), None)?;
        bucket_name(bucket)
    }

    pub(super) fn may_list(
        &self,
        operation: &str,
        bucket: &str,
        prefix: &str,
    ) -> S3Result<BucketName> {
        self.grant.require_all(Action::List, bucket, prefix)?;
        self.grant.require_by_policy(operation, bucket, Some(prefix))?;
        bucket_name(bucket)
    }

    /// Enough to learn that the bucket exists. The catalog asks for Admin before it changes one.
    pub(super) fn may_see(&self, operation: &str, bucket: &str) -> S3Result<BucketName> {
        if !self.grant.sees_bucket(bucket) {
            return Err(self.grant.denied(Action::List, bucket, "").into());
        }
        self.grant.require_by_policy(operation, bucket, None)?;
        bucket_name(bucket)
    }
}

fn bucket_name(text: &str) -> S3Result<BucketName> {
    text.parse().map_err(|error| s3_error!(InvalidBucketName, "{error}"))
}
