//! The S3 door. [`router`] says what a request is, the front checks its signature and its rights,
//! and [`payload`] decodes its body. s3s gives the wire's types and their XML.

mod attributes;
mod buckets;
mod call;
mod checksums;
mod chunked;
mod conditions;
mod copy;
mod delete;
mod document;
mod error;
mod get;
mod intake;
mod list;
mod multipart;
mod payload;
mod put;
mod request;
mod router;
mod tagging;
mod xml;

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
use s3s::S3Result;

use crate::doors::Services;
use crate::front::sigv4::ChunkSigner;
use crate::front::{Admitted, AnyDoor, Door, Operation, Rejection};
use crate::util::task::blocking;
use call::{Call, Reply};
use document::Document;
use payload::Payload;
use router::{Handler, Plan};

struct S3(Arc<Services>);

pub(crate) fn door(services: &Arc<Services>) -> Arc<dyn AnyDoor> {
    Arc::new(S3(Arc::clone(services)))
}

impl Door for S3 {
    const NAME: &str = "s3";
    const IS_S3: bool = true;
    type Plan = S3Result<Plan>;

    async fn classify(
        &self,
        parts: &Parts,
        _: &mut Body,
        host_bucket: Option<&str>,
    ) -> (Operation, Self::Plan) {
        router::classify(parts, host_bucket)
    }

    async fn serve(&self, plan: Self::Plan, request: Admitted<'_>) -> Response {
        let Admitted { id, operation, grant, parts, body, chunk_signer, .. } = request;
        let mut payload = Payload::new(body, &parts.headers);
        let reply = match plan {
            Ok(Plan { handler, query, link_headers, is_virtual_hosted }) => {
                let services = Arc::clone(&self.0);
                let headers = link_headers.map_or(parts.headers, |it| *it);
                let call = Call { services, operation, grant, headers, query, is_virtual_hosted };
                run(handler, call, &mut payload, chunk_signer).await
            }
            Err(error) => Err(error),
        };
        payload.finish_with(reply.unwrap_or_else(|error| error::response(error, id))).await
    }

    fn reject(rejection: Rejection, request_id: i64) -> Response {
        error::response(rejection.into(), request_id)
    }

    fn finish(response: &mut Response, request_id: i64) {
        set_header(response.headers_mut(), "x-amz-request-id", error::id_text(request_id));
    }
}

async fn run(
    handler: Handler,
    call: Call,
    payload: &mut Payload,
    signer: Option<ChunkSigner>,
) -> Reply {
    payload.expect(&call.headers, signer)?;
    match handler {
        Handler::Streaming(handler) => handler(&call, payload).await,
        Handler::Blocking(handler) => {
            // Boxed, so that a plain read does not carry the room for it.
            let document = Box::pin(Document::read(payload, call.operation.body_limit())).await?;
            blocking(move || handler(&call, &document)).await
        }
    }
}

/// Leaves out what cannot be a header, which nothing that arrived as one is.
fn set_header(headers: &mut HeaderMap, name: &str, value: impl TryInto<HeaderValue>) {
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value.try_into()) {
        headers.insert(name, value);
    }
}
