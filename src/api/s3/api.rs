//! What the HTTP layer calls: a request goes to the router and, once admitted, to its handler.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use futures::future::{BoxFuture, FutureExt};
use http::request::Parts;
use http::{HeaderName, HeaderValue};

use crate::access::{acls, alias};
use crate::call::{Call, Reply};
use crate::router::plan::Plan;
use crate::router::{self, request_context};
use crate::routes;
use crate::routes::row::Handler;
use crate::wire::document::Document;
use crate::wire::error::{S3Error, S3Result};
use crate::wire::payload::Payload;
use crate::wire::{conditions, error_reply};
use mini_api_common::Services;
use mini_auth::{Grant, Opening};
use mini_http::sigv4::ChunkSigner;
use mini_http::{Admitted, AnyApi, Api, Operation, Rejection, SignedForm, tls};
use mini_util::task::blocking;

struct S3 {
    services: Arc<Services>,
    creates_buckets: bool,
}

/// With `creates_buckets`, an admin's upload makes its bucket if that is missing.
pub fn api(services: &Arc<Services>, creates_buckets: bool) -> Arc<dyn AnyApi> {
    Arc::new(S3 { services: Arc::clone(services), creates_buckets })
}

impl Api for S3 {
    const NAME: &str = "s3";
    const IS_S3: bool = true;
    type Plan = S3Result<Plan>;

    fn operations(&self) -> Vec<&'static str> {
        routes::ROUTES.iter().map(|it| it.name).collect()
    }

    async fn classify(
        &self,
        parts: &Parts,
        body: &mut Body,
        host_bucket: Option<&str>,
    ) -> (Operation, Self::Plan) {
        router::classify(&self.services, parts, body, host_bucket).await
    }

    fn signed_form(plan: &Self::Plan) -> Option<SignedForm> {
        plan.as_ref().ok()?.form.as_ref()?.signed.clone()
    }

    fn inform(
        &self,
        grant: Grant,
        (plan, operation): (&Self::Plan, &Operation),
        parts: &Parts,
        peer: SocketAddr,
    ) -> Grant {
        match plan {
            Ok(plan) => request_context::inform(
                &self.services.catalog,
                grant,
                (plan, operation),
                parts,
                peer,
            ),
            Err(_) => grant,
        }
    }

    fn openings<'a>(
        &'a self,
        grant: &'a Grant,
        (plan, operation): (&'a Self::Plan, &'a Operation),
    ) -> BoxFuture<'a, Vec<Opening>> {
        match plan.as_ref().ok().and_then(|it| it.asked_of_acls(operation)) {
            Some(asked) => acls::openings(&self.services, grant, asked).boxed(),
            None => std::future::ready(Vec::new()).boxed(),
        }
    }

    async fn serve(&self, plan: Self::Plan, request: Admitted<'_>) -> Response {
        let Admitted { id, operation, grant, parts, body, chunk_signer, sendfile, .. } = request;
        let mut payload = Payload::new(body, &parts.headers);
        let reply = match plan {
            Ok(Plan {
                handler,
                query,
                version,
                link_headers,
                form,
                is_virtual_hosted,
                alias,
                source,
                ..
            }) => {
                let call = Call {
                    review: None,
                    services: Arc::clone(&self.services),
                    creates_buckets: self.creates_buckets,
                    sendfile: sendfile.cloned(),
                    scheme: tls::scheme_of(&parts),
                    headers: link_headers.map_or(parts.headers, |it| *it),
                    operation,
                    grant,
                    query,
                    version,
                    form,
                    is_virtual_hosted,
                    alias,
                    source,
                };
                run(handler, call, &mut payload, chunk_signer).await
            }
            Err(error) => Err(error),
        };
        payload.finish_with(reply.unwrap_or_else(|error| error_reply::response(error, id))).await
    }

    fn reject(rejection: Rejection, request_id: i64) -> Response {
        error_reply::response(rejection.into(), request_id)
    }

    fn finish(response: &mut Response, request_id: i64) {
        const NAME: HeaderName = HeaderName::from_static("x-amz-request-id");
        response.headers_mut().extend(
            HeaderValue::try_from(error_reply::id_text(request_id)).ok().map(|it| (NAME, it)),
        );
    }
}

pub(crate) async fn run(
    handler: Handler,
    call: Call,
    payload: &mut Payload,
    signer: Option<ChunkSigner>,
) -> Reply {
    payload.expect(&call.headers, signer)?;
    alias::check(&call).await?;
    match handler {
        Handler::Streaming(handler) => handler(&call, payload).await.map_err(|it| blame(&call, it)),
        Handler::Blocking(handler) => {
            // Boxed, so that a plain read does not carry the room for it.
            let document = Box::pin(Document::read(payload, call.operation.body_limit())).await?;
            blocking(move || handler(&call, &document).map_err(|it| blame(&call, it))).await
        }
    }
}

fn blame(call: &Call, error: S3Error) -> S3Error {
    conditions::blame(call.operation.name, &call.headers, error)
}
