//! The settings that S3 has a document for, and a bucket's as they stand.

use std::fmt::Debug;

use http::{Method, StatusCode};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::visit::Visit;
use crate::{html, s3};
use mini_api_s3::Review;
use mini_catalog::{BucketSettings, CorsRule, Rule};
use mini_store::BucketName;

/// S3 gives it with lifecycle rules, and forgets it unless it is sent with them again.
const MINIMUM_SIZE: &str = "x-amz-transition-default-minimum-object-size";

#[derive(Clone)]
pub(super) struct State {
    pub(super) bucket: BucketName,
    pub(super) settings: BucketSettings,
    pub(super) cors: Vec<CorsRule>,
}

impl State {
    /// Blocks.
    pub(super) fn of(visit: &Visit, bucket: &str) -> Result<Self> {
        let (catalog, bucket) = (&visit.services.catalog, bucket.parse().map_err(Error::invalid)?);
        let cors = catalog.buckets().get(&bucket)?.cors;
        let settings = catalog.settings().of_bucket(&bucket).as_deref().cloned();
        Ok(Self { bucket, settings: settings.unwrap_or_default(), cors })
    }

    pub(super) fn rules(&self) -> &[Rule] {
        self.settings.lifecycle.as_ref().map_or(&[], |it| &it.rules)
    }

    pub(super) fn policy(&self) -> Option<&str> {
        self.settings.policy.as_ref().map(|it| it.text())
    }

    /// Differs once any setting does.
    pub(super) fn token(&self) -> String {
        token((&self.settings, &self.cors))
    }
}

fn token(value: impl Debug) -> String {
    hex::encode(&Sha256::digest(format!("{value:?}"))[..16])
}

pub(super) struct Setting {
    /// In S3's addresses.
    pub(super) parameter: &'static str,
    pub(super) name: &'static str,
    /// The id of its section on the page.
    pub(super) section: &'static str,
    pub(super) can_be_removed: bool,
    /// Differs once the setting does.
    pub(super) token: fn(&State) -> String,
}

pub(super) static VERSIONING: Setting = Setting {
    parameter: "versioning",
    name: "versioning",
    section: "versioning",
    can_be_removed: false,
    token: |it| token(it.settings.versioning),
};
pub(super) static POLICY: Setting = Setting {
    parameter: "policy",
    name: "policy",
    section: "public-access",
    can_be_removed: true,
    token: |it| token(it.policy()),
};
pub(super) static BLOCK: Setting = Setting {
    parameter: "publicAccessBlock",
    name: "public access block",
    section: "public-access",
    can_be_removed: true,
    token: |it| token(it.settings.public_access_block),
};
pub(super) static LIFECYCLE: Setting = Setting {
    parameter: "lifecycle",
    name: "lifecycle rules",
    section: "expiry",
    can_be_removed: true,
    token: |it| token(&it.settings.lifecycle),
};
pub(super) static CORS: Setting = Setting {
    parameter: "cors",
    name: "CORS rules",
    section: "cors",
    can_be_removed: true,
    token: |it| token(&it.cors),
};
pub(super) static LOCK: Setting = Setting {
    parameter: "object-lock",
    name: "object lock",
    section: "retention",
    can_be_removed: false,
    token: |it| token((it.settings.has_object_lock, it.settings.default_retention)),
};

impl Setting {
    pub(super) fn named(parameter: &str) -> Result<&'static Self> {
        let all = [&VERSIONING, &POLICY, &BLOCK, &LIFECYCLE, &CORS, &LOCK];
        let found = all.into_iter().find(|it| it.parameter == parameter);
        found.ok_or_else(|| Error::invalid(format!("a bucket has no setting {parameter:.40?}")))
    }

    /// Its place on the bucket's page of settings.
    pub(super) fn url(&self, bucket: &str) -> String {
        format!("{}#{}", html::url("/settings", &[("bucket", bucket)]), self.section)
    }

    /// Its document, as a client gets it.
    pub(super) async fn read(&self, visit: &Visit, bucket: &str) -> Result<Option<String>> {
        let request = (s3::request(Method::GET, (bucket, ""), self.parameter), String::new());
        let body = match s3::send(visit, &visit.grant, request, None).await {
            Err(error) if error.status == StatusCode::NOT_FOUND => return Ok(None),
            reply => axum::body::to_bytes(reply?.into_body(), usize::MAX).await,
        };
        let body = body.map_err(|it| Error::new(StatusCode::INTERNAL_SERVER_ERROR, it))?;
        Ok(Some(String::from_utf8_lossy(&body).into_owned()))
    }

    /// Without a `document`, the setting is removed.
    pub(super) async fn write(
        &self,
        visit: &Visit,
        state: &State,
        document: Option<String>,
        review: Review,
    ) -> Result<()> {
        let method = if document.is_some() { Method::PUT } else { Method::DELETE };
        let mut request = s3::request(method, (&state.bucket, ""), self.parameter);
        if let Some(lifecycle) = &state.settings.lifecycle
            && self.parameter == LIFECYCLE.parameter
            && document.is_some()
        {
            request = request.header(MINIMUM_SIZE, &lifecycle.minimum_size);
        }
        let request = (request, document.unwrap_or_default());
        s3::send(visit, &visit.grant, request, Some(review)).await.map(drop)
    }
}
