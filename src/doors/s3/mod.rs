//! The S3 door. s3s parses requests and writes replies; the front has checked the signature by then,
//! and [`payload`] decodes the body, so that open and secured servers take the same path.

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
mod screen;
mod service;
mod tagging;

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, header};
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{S3Result, s3_error};
use tokio::sync::Mutex;

pub(crate) use error::{add_request_id, reject};

use crate::core::auth::Grant;
use crate::doors::Services;
use crate::front::sigv4::ChunkSigner;
use crate::front::{Rejection, Spool, streaming};
use crate::util::task::{blocking, off_workers};
use call::Call;
use document::Document;
use payload::Payload;
use screen::Shape;

pub(crate) struct Door {
    services: Arc<Services>,
    service: S3Service,
}

impl Door {
    pub(crate) fn new(services: &Arc<Services>) -> Self {
        Self {
            services: Arc::clone(services),
            service: S3ServiceBuilder::new(service::Operations).build(),
        }
    }

    pub(crate) async fn serve(
        &self,
        parts: Parts,
        body: Body,
        host_bucket: Option<String>,
        caller: Result<(Grant, Option<ChunkSigner>), Rejection>,
    ) -> Response {
        let mut payload = Payload::new(body, &parts.headers);
        let (grant, chunk_signer) = match caller {
            Ok(caller) => caller,
            Err(rejection) => return payload.finish_with(reject(rejection)).await,
        };
        let (mut parts, mut call) = (parts, Call::new(&self.services, grant));
        let prepared = screen::prepare(&mut parts, host_bucket, &mut call.headers)
            .and_then(|shape| payload.expect(&parts.headers, chunk_signer).map(|()| shape));
        let mut response = match prepared {
            Err(error) => payload.finish_with(error::response(error)).await,
            Ok(Shape::PlainRead { bucket, key }) => {
                let result = get::plain(&call, &parts, &bucket, &key).await;
                payload.finish_with(result.unwrap_or_else(error::response)).await
            }
            Ok(Shape::PlainWrite { bucket, key }) => {
                // Boxed, so that a plain read does not carry the room for it.
                let put = Box::pin(put::plain(call, &parts.headers, &mut payload, &bucket, key));
                let result = put.await;
                payload.finish_with(result.unwrap_or_else(error::response)).await
            }
            Ok(shape) => {
                let payload = Arc::new(Mutex::new(payload));
                call.payload = Some(Arc::clone(&payload));
                let result = Box::pin(self.dispatch(parts, call, shape)).await;
                payload.lock().await.finish_with(result.unwrap_or_else(error::response)).await
            }
        };
        if response.status() == StatusCode::OK
            && response.headers().contains_key(header::CONTENT_RANGE)
        {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
        }
        response
    }

    async fn dispatch(&self, mut parts: Parts, mut call: Call, shape: Shape) -> S3Result<Response> {
        let mut document = Document::default();
        if shape != Shape::Upload {
            let read = Document::read(&mut *call.payload().await?, &parts).await?;
            (document, call.lease) = read;
            parts.headers.insert(header::CONTENT_LENGTH, HeaderValue::from(document.len()));
        }
        let (is_small, service, call) = (document.is_small(), self.service.clone(), Arc::new(call));
        parts.extensions.insert(Arc::clone(&call));
        let answer = async move {
            let response = service.call(Request::from_parts(parts, document.verified()?)).await;
            let mut response =
                response.map_err(|_| s3_error!(InternalError, "the reply could not be written"))?;
            if let Some(mended) =
                response.body().bytes().and_then(|document| mend_xml(&document, &shape))
            {
                *response.body_mut() = mended.into();
            }
            let response = accounted(response).await;
            // Its lease has covered the reply until now.
            drop(call);
            Ok(response)
        };
        if is_small { answer.await } else { off_workers(answer).await }
    }
}

/// Has a long reply wait for its client within the memory budget.
async fn accounted(response: s3s::HttpResponse) -> Response {
    let is_long = |it: &bytes::Bytes| it.len() > streaming::NARROW_BYTES;
    let document = response.body().bytes().filter(is_long);
    let Some(document) = document.filter(|_| response.status().is_success()) else {
        return error::with_reason(response);
    };
    let (parts, _) = response.into_parts();
    if let Some(room) = streaming::room_for(document.len()) {
        return Response::from_parts(parts, streaming::holding(document, room).into());
    }
    let mut reply = blocking(move || Spool::of(document.into()).into_reply()).await;
    reply.headers_mut().extend(parts.headers);
    reply
}

/// Corrects what s3s's types cannot express. An object's bytes never come this way.
fn mend_xml(document: &[u8], shape: &Shape) -> Option<String> {
    let text = || String::from_utf8_lossy(document);
    match shape {
        // This operation alone gives the ETag without quotes.
        Shape::Attributes => {
            Some(text().replace("<ETag>\"", "<ETag>").replace("\"</ETag>", "</ETag>"))
        }
        // A parser would turn a bare carriage return in a key into a line feed.
        _ => document.contains(&b'\r').then(|| text().replace('\r', "&#13;")),
    }
}

/// The bucket of a path-style request, not yet checked.
pub(crate) fn bucket_in_path(parts: &Parts) -> &str {
    parts.uri.path().split('/').nth(1).unwrap_or_default()
}

/// Leaves out what cannot be a header, which nothing that arrived as one is.
fn set_header(headers: &mut HeaderMap, name: &str, value: impl TryInto<HeaderValue>) {
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value.try_into()) {
        headers.insert(name, value);
    }
}
