//! The admin's errors. A browser gets one as a page, and a program as `{"error": "..."}`.

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use serde_json::json;

use mini_auth as auth;
use mini_catalog as catalog;
use mini_http::{Reason, Rejection};
use mini_store as store;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

/// Completes a sentence that begins with what was asked for.
pub const NEEDS_ENGINE: &str = "needs the Lance engine, which this build leaves out. Run \
    the container image, or build with: cargo build --profile engine --features engine";

#[derive(Debug)]
pub(super) struct Error {
    pub(super) status: StatusCode,
    pub(super) message: String,
    pub(super) field: Option<Field>,
}

/// The name of the form's field that an error is about.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field(pub(super) &'static str);

impl Error {
    pub(super) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), field: None }
    }

    pub(super) fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn at(self, field: &'static str) -> Self {
        Self { field: Some(Field(field)), ..self }
    }
}

pub(super) fn needs_engine() -> Error {
    Error::new(StatusCode::NOT_IMPLEMENTED, format!("this {NEEDS_ENGINE}"))
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let body = Json(json!({ "error": self.message }));
        (self.status, Extension(Reason(self.message)), self.field.map(Extension), body)
            .into_response()
    }
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        Self::new(rejection.status, rejection.message)
    }
}

impl From<mini_api_s3::Refusal> for Error {
    fn from(refusal: mini_api_s3::Refusal) -> Self {
        Self::new(refusal.status, refusal.message)
    }
}

impl From<auth::Error> for Error {
    fn from(error: auth::Error) -> Self {
        Rejection::from(error).into()
    }
}

impl From<catalog::Error> for Error {
    fn from(error: catalog::Error) -> Self {
        use catalog::Error::*;
        let status = match error {
            Store(error) => return error.into(),
            NoSuchNamespace(_) | NoSuchTable(_) | NoMetadata(_) => StatusCode::NOT_FOUND,
            Invalid(_) | WrongFormat { .. } => StatusCode::BAD_REQUEST,
            Denied(_) => StatusCode::FORBIDDEN,
            Database(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error)
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        use store::Error::*;
        let status = match error {
            NoSuchBucket(_) | NoSuchKey(_) | NoSuchVersion(..) | DeleteMarker { .. } => {
                StatusCode::NOT_FOUND
            }
            BucketNotEmpty(_) => StatusCode::CONFLICT,
            BadKeyLength(_) => StatusCode::BAD_REQUEST,
            _ => match error.class() {
                store::Class::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
                store::Class::Busy => StatusCode::SERVICE_UNAVAILABLE,
                store::Class::Refused => StatusCode::CONFLICT,
                store::Class::Other => StatusCode::INTERNAL_SERVER_ERROR,
            },
        };
        Self::new(status, error)
    }
}
