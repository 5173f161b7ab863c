//! The core's errors as S3's, and the XML that carries them.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderValue, StatusCode};
use s3s::{S3Error, S3ErrorCode};

use crate::core::auth::Denied;
use crate::core::{catalog, store};
use crate::front::{Reason, Rejection};

pub(super) fn custom(
    status: StatusCode,
    code: &'static str,
    message: impl Into<String>,
) -> S3Error {
    let mut error = S3Error::with_message(S3ErrorCode::Custom(code.into()), message.into());
    error.set_status_code(status);
    error
}

impl From<store::Error> for S3Error {
    fn from(error: store::Error) -> Self {
        use store::Error as E;
        if error.is_disk_full() {
            return custom(
                StatusCode::INSUFFICIENT_STORAGE,
                "InsufficientStorage",
                error.to_string(),
            );
        }
        let code = match error {
            E::NoSuchBucket(_) => S3ErrorCode::NoSuchBucket,
            E::BucketNotEmpty(_) => S3ErrorCode::BucketNotEmpty,
            E::NoSuchKey(_) => S3ErrorCode::NoSuchKey,
            E::BadKeyLength(0) => S3ErrorCode::InvalidArgument,
            E::BadKeyLength(_) => S3ErrorCode::KeyTooLongError,
            E::PreconditionFailed => S3ErrorCode::PreconditionFailed,
            E::NoSuchUpload => S3ErrorCode::NoSuchUpload,
            E::InvalidPart(_) => S3ErrorCode::InvalidPart,
            E::InvalidPartOrder => S3ErrorCode::InvalidPartOrder,
            E::PartTooSmall(_) => S3ErrorCode::EntityTooSmall,
            E::BadDigest(_) => S3ErrorCode::BadDigest,
            E::BucketIsMount(_) | E::FileInTheWay(_) => S3ErrorCode::InvalidRequest,
            // Clients try these again by themselves.
            E::BeingDropped(_) | E::Unscanned(_) => S3ErrorCode::ServiceUnavailable,
            E::DiskFull(_) | E::Io { .. } | E::Index(_) | E::DamagedIndex(_) | E::Open(_) => {
                S3ErrorCode::InternalError
            }
        };
        Self::with_message(code, error.to_string())
    }
}

impl From<catalog::Error> for S3Error {
    fn from(error: catalog::Error) -> Self {
        use catalog::Error as E;
        let code = match error {
            E::Store(error) => return error.into(),
            E::Denied(denied) => return denied.into(),
            E::NoSuchNamespace(_) => S3ErrorCode::NoSuchBucket,
            E::NamespaceExists(_) => S3ErrorCode::BucketAlreadyOwnedByYou,
            E::NamespaceNotEmpty(..) => S3ErrorCode::BucketNotEmpty,
            E::Database(_) => S3ErrorCode::InternalError,
            _ => S3ErrorCode::InvalidRequest,
        };
        Self::with_message(code, error.to_string())
    }
}

impl From<Denied> for S3Error {
    fn from(denied: Denied) -> Self {
        Self::with_message(S3ErrorCode::AccessDenied, denied.0)
    }
}

pub(crate) fn reject(mut rejection: Rejection) -> Response {
    if rejection.status == StatusCode::UNAUTHORIZED
        && matches!(rejection.code, "AccessDenied" | "InvalidAccessKeyId")
    {
        rejection.message += ". Sign the request with an identity's keys, as by setting \
                              AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the client";
    }
    response(custom(rejection.aws_status(), rejection.code, rejection.message))
}

pub(super) fn response(error: S3Error) -> Response {
    error
        .to_http_response()
        .map_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response(), with_reason)
}

/// An error's document, held back until the request's id is known.
#[derive(Clone)]
struct ErrorDocument(Bytes);

/// s3s turns its own errors into XML before we see them, so the reason is read back from there.
pub(super) fn with_reason(mut response: s3s::HttpResponse) -> Response {
    if response.status().is_success() {
        return response.map(Body::new);
    }
    let document = response.body_mut().take_bytes().unwrap_or_default();
    if response.status() != StatusCode::NOT_MODIFIED {
        let text = String::from_utf8_lossy(&document);
        let element = |name: &str| {
            let content = text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0;
            quick_xml::escape::unescape(content).ok().map(|content| content.into_owned())
        };
        let reason = [element("Code"), element("Message")]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": ");
        response.extensions_mut().insert(Reason(reason));
        response.extensions_mut().insert(ErrorDocument(document));
        response.headers_mut().insert("content-type", HeaderValue::from_static("application/xml"));
    }
    response.map(|_| Body::empty())
}

pub(crate) fn add_request_id(response: &mut Response, id: i64) {
    let id = format!("{id:016X}");
    if let Some(ErrorDocument(document)) = response.extensions_mut().remove() {
        let ending = format!("<RequestId>{id}</RequestId></Error>");
        *response.body_mut() =
            String::from_utf8_lossy(&document).replace("</Error>", &ending).into();
    }
    if let Ok(id) = HeaderValue::try_from(id) {
        response.headers_mut().insert("x-amz-request-id", id);
    }
}
