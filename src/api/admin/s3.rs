//! Calls S3's own operations, so that the page can do nothing that a client could not.

use std::sync::Arc;

use axum::response::Response;
use http::request::Builder;
use http::{Method, Request};
use percent_encoding::utf8_percent_encode;

use super::error::{Error, Result};
use super::visit::Visit;
use mini_api_s3::{Client, Review};
use mini_auth::Grant;
use mini_http::sigv4::{COMPONENT, PATH};

/// `key` is empty for the bucket itself.
pub(super) fn request(method: Method, (bucket, key): (&str, &str), query: &str) -> Builder {
    let key = utf8_percent_encode(key, PATH);
    Request::builder().method(method).uri(format!("/{bucket}/{key}?{query}"))
}

/// Policies see it as a request of `grant` on the visit's connection.
pub(super) async fn send(
    visit: &Visit,
    grant: &Grant,
    (request, body): (Builder, String),
    review: Option<Review>,
) -> Result<Response> {
    let (peer, secured) = visit.connection;
    let mut request = request.body(body.into()).map_err(Error::invalid)?;
    secured.map(|it| request.extensions_mut().insert(it));
    let client =
        Client { services: Arc::clone(&visit.services), grant: grant.clone(), peer, review };
    Ok(client.send(request).await?)
}

/// A part of a query.
pub(super) fn of_version(version: Option<&str>) -> String {
    version
        .map(|id| format!("versionId={}", utf8_percent_encode(id, COMPONENT)))
        .unwrap_or_default()
}

/// `place` is a bucket and a key, which may be empty.
pub(super) async fn make_private(
    visit: &Visit,
    place: (&str, &str),
    version: Option<&str>,
) -> Result<()> {
    let put = request(Method::PUT, place, &format!("acl&{}", of_version(version)));
    let request = (put.header("x-amz-acl", "private"), String::new());
    send(visit, &visit.grant, request, None).await.map(drop)
}
