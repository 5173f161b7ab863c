//! What a handler gets: a request whose caller has the rights that its route declares.

use std::sync::Arc;

use axum::response::Response;
use http::HeaderMap;
use s3s::{S3Result, s3_error};

use super::request::Query;
use crate::core::auth::Grant;
use crate::core::store::{BucketName, Store};
use crate::doors::Services;
use crate::front::{Operation, Resource};

pub(super) type Reply = S3Result<Response>;

pub(super) struct Call {
    pub(super) services: Arc<Services>,
    pub(super) operation: Operation,
    pub(super) grant: Grant,
    pub(super) headers: HeaderMap,
    pub(super) query: Query,
    pub(super) is_virtual_hosted: bool,
}

impl Call {
    pub(super) fn store(&self) -> &Store {
        &self.services.store
    }

    /// The bucket and the key or prefix on which the rights were checked.
    pub(super) fn resource(&self) -> S3Result<(&BucketName, &str)> {
        match &self.operation.resource {
            Resource::Stored(bucket, path) => Ok((bucket, path)),
            _ => Err(s3_error!(InternalError, "{} has no bucket", self.operation.name)),
        }
    }

    pub(super) fn bucket(&self) -> S3Result<&BucketName> {
        Ok(self.resource()?.0)
    }
}
