//! What a handler gets: a request whose caller has the rights that its route declares.

use std::sync::Arc;

use axum::response::Response;
use http::HeaderMap;
use percent_encoding::utf8_percent_encode;

use crate::wire::conditions;
use crate::wire::copy_source::Source;
use crate::wire::error::{S3Result, s3_error};
use crate::wire::form::Form;
use crate::wire::query::Query;
use mini_api_common::Services;
use mini_auth::Grant;
use mini_catalog::{Alias, BucketSettings, CorsRule};
use mini_http::sigv4::PATH;
use mini_http::{Operation, Resource, Sendfile, header};
use mini_store::{BucketName, Precondition, Store, VersionId};

pub(crate) type Reply = S3Result<Response>;

/// A valid change of a bucket's settings, which is about to be made.
pub enum Proposal<'a> {
    Settings { before: &'a BucketSettings, after: &'a BucketSettings },
    Cors { before: &'a [CorsRule], after: &'a [CorsRule] },
}

/// Says whether a change goes ahead. It runs under the catalog's lock, and so must be quick.
pub type Review = Arc<dyn Fn(Proposal<'_>) -> bool + Send + Sync>;

pub(crate) struct Call {
    /// Only a caller in this process has one.
    pub(crate) review: Option<Review>,
    pub(crate) services: Arc<Services>,
    pub(crate) operation: Operation,
    pub(crate) grant: Grant,
    pub(crate) headers: HeaderMap,
    pub(crate) query: Query,
    /// Its `versionId`.
    pub(crate) version: Option<VersionId>,
    pub(crate) form: Option<Box<Form>>,
    /// By which it named its key or prefix.
    pub(crate) alias: Option<Box<Alias>>,
    /// What it copies.
    pub(crate) source: Option<Box<Source>>,
    pub(crate) sendfile: Option<Sendfile>,
    pub(crate) scheme: &'static str,
    pub(crate) is_virtual_hosted: bool,
    pub(crate) creates_buckets: bool,
}

impl Call {
    pub(crate) fn store(&self) -> &Store {
        &self.services.store
    }

    /// The bucket and the key or prefix on which the rights were checked.
    pub(crate) fn resource(&self) -> S3Result<(&BucketName, &str)> {
        match &self.operation.resource {
            Resource::Stored(bucket, path) => Ok((bucket, path)),
            _ => Err(s3_error!(InternalError, "{} has no bucket", self.operation.name)),
        }
    }

    pub(crate) fn bucket(&self) -> S3Result<&BucketName> {
        Ok(self.resource()?.0)
    }

    /// What must hold for its write to go ahead.
    pub(crate) fn precondition(&self) -> Precondition {
        let mut precondition = conditions::for_write(&self.headers);
        if self.grant.creates_by_acl() {
            precondition.if_none_match = Precondition::absent().if_none_match;
        }
        precondition
    }

    pub(crate) fn approves(&self, proposal: Proposal<'_>) -> bool {
        self.review.as_ref().is_none_or(|review| review(proposal))
    }

    /// `None` if its bucket has none.
    pub(crate) fn settings(&self) -> Option<Arc<BucketSettings>> {
        self.services.catalog.settings().of_bucket(self.bucket().ok()?)
    }

    /// The URL of its key.
    pub(crate) fn location(&self) -> S3Result<String> {
        let ((bucket, key), host) =
            (self.resource()?, header(&self.headers, "host").unwrap_or_default());
        let server =
            host.get(bucket.len() + 1..).filter(|_| self.is_virtual_hosted).unwrap_or(host);
        Ok(format!("{}://{server}/{bucket}/{}", self.scheme, utf8_percent_encode(key, PATH)))
    }
}
