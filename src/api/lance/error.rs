//! The spec's errors. Clients go by `code` alone, and show only `error`, so advice goes in there.

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use serde_json::json;

use mini_catalog as catalog;
use mini_formats::lance as manifest;
use mini_http::simulation::Failure;
use mini_http::{Absence, Endpoints, HOW_TO_AUTHENTICATE, Reason, Rejection};
use mini_store::Class;
use mini_util::budget::Refusal;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "some are for data operations"))]
pub(super) enum Code {
    Unsupported = 0,
    NamespaceNotFound = 1,
    NamespaceAlreadyExists = 2,
    NamespaceNotEmpty = 3,
    TableNotFound = 4,
    TableAlreadyExists = 5,
    IndexNotFound = 6,
    IndexAlreadyExists = 7,
    TagNotFound = 8,
    TagAlreadyExists = 9,
    VersionNotFound = 11,
    ColumnNotFound = 12,
    InvalidInput = 13,
    ConcurrentModification = 14,
    PermissionDenied = 15,
    Unauthenticated = 16,
    ServiceUnavailable = 17,
    Internal = 18,
    InvalidTableState = 19,
    SchemaMismatch = 20,
    BranchNotFound = 22,
    BranchAlreadyExists = 23,
}

impl Code {
    fn status(self) -> StatusCode {
        match self {
            Self::Unsupported => StatusCode::NOT_IMPLEMENTED,
            Self::NamespaceNotFound
            | Self::TableNotFound
            | Self::IndexNotFound
            | Self::ColumnNotFound
            | Self::TagNotFound
            | Self::VersionNotFound
            | Self::BranchNotFound => StatusCode::NOT_FOUND,
            Self::NamespaceAlreadyExists
            | Self::NamespaceNotEmpty
            | Self::TableAlreadyExists
            | Self::IndexAlreadyExists
            | Self::TagAlreadyExists
            | Self::BranchAlreadyExists
            | Self::ConcurrentModification
            | Self::InvalidTableState => StatusCode::CONFLICT,
            Self::InvalidInput | Self::SchemaMismatch => StatusCode::BAD_REQUEST,
            Self::PermissionDenied => StatusCode::FORBIDDEN,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::ServiceUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

#[derive(Debug)]
pub(super) struct Error {
    pub(super) code: Code,
    pub(super) status: StatusCode,
    pub(super) message: String,
    /// The catalog that the caller should have asked.
    belongs_to: Option<catalog::Format>,
}

impl Error {
    pub(super) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, status: code.status(), message: message.into(), belongs_to: None }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message)
    }

    pub(super) fn injected(failure: Failure, message: String) -> Self {
        let code = match failure {
            Failure::Internal => Code::Internal,
            Failure::SlowDown => Code::ServiceUnavailable,
            Failure::Conflict => Code::ConcurrentModification,
            Failure::Expired => Code::Unauthenticated,
        };
        Self::new(code, message)
    }

    /// Clients would try a 503 again, which the server has done already.
    fn of_a_mount(failure: impl ToString) -> Self {
        Self::new(Code::ServiceUnavailable, failure.to_string())
            .with_status(StatusCode::FAILED_DEPENDENCY)
    }

    pub(super) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// Adds where the right catalog is, if this error is about asking the wrong one.
    pub(super) fn advised(mut self, endpoints: &Endpoints) -> Self {
        if let Some(format) = self.belongs_to.take() {
            self.message = format!("{}; {}", self.message, endpoints.advice_for(format));
        }
        self
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let body = Json(json!({ "code": self.code as u8, "error": self.message }));
        let is_absence = matches!(self.code, Code::TableNotFound | Code::NamespaceNotFound);
        let absence = is_absence.then_some(Extension(Absence));
        (self.status, Extension(self.code), absence, Extension(Reason(self.message)), body)
            .into_response()
    }
}

impl From<catalog::Error> for Error {
    fn from(error: catalog::Error) -> Self {
        use catalog::Error as E;
        let code = match error {
            E::NoSuchNamespace(_) => Code::NamespaceNotFound,
            E::NamespaceExists(_) => Code::NamespaceAlreadyExists,
            E::NamespaceNotEmpty(..) | E::Store(mini_store::Error::BucketNotEmpty(_)) => {
                Code::NamespaceNotEmpty
            }
            E::NoSuchTable(_) | E::NoMetadata(_) => Code::TableNotFound,
            E::TableExists(_) => Code::TableAlreadyExists,
            E::WrongFormat { found, .. } => {
                return Self { belongs_to: Some(found), ..Self::invalid(error.to_string()) };
            }
            E::Invalid(_) => Code::InvalidInput,
            E::Denied(_) => Code::PermissionDenied,
            E::Changed(_) => Code::ConcurrentModification,
            E::Store(mini_store::Error::Remote { .. }) => return Self::of_a_mount(error),
            E::Store(ref cause) => match cause.class() {
                Class::DiskFull => {
                    let full = Self::new(Code::Internal, error.to_string());
                    return full.with_status(StatusCode::INSUFFICIENT_STORAGE);
                }
                Class::Busy => Code::ServiceUnavailable,
                Class::Refused => Code::InvalidInput,
                Class::Other => Code::Internal,
            },
            E::Database(_) => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}

impl From<manifest::Error> for Error {
    fn from(error: manifest::Error) -> Self {
        use manifest::Error as E;
        if let E::Unreadable { cause: manifest::Cause::Io(cause), .. } = &error
            && let Some(mini_store::Error::Remote { .. }) =
                cause.get_ref().and_then(|it| it.downcast_ref())
        {
            return Self::of_a_mount(error);
        }
        let code = match error {
            E::NoVersions | E::Unreadable { .. } => Code::InvalidTableState,
            E::VersionNotFound(_) => Code::VersionNotFound,
            E::TagNotFound(_) => Code::TagNotFound,
            E::BranchNotFound(_) => Code::BranchNotFound,
        };
        Self::new(code, error.to_string())
    }
}

impl From<Rejection> for Error {
    fn from(Rejection { status, message, .. }: Rejection) -> Self {
        match status {
            StatusCode::UNAUTHORIZED => Self::new(
                Code::Unauthenticated,
                format!(
                    "{message}. {HOW_TO_AUTHENTICATE}; a Lance client takes the property \
                     \"header.x-api-key\", and DuckDB the option API_KEY"
                ),
            ),
            StatusCode::FORBIDDEN => Self::new(Code::PermissionDenied, message),
            StatusCode::SERVICE_UNAVAILABLE => Self::new(Code::ServiceUnavailable, message),
            status if status.is_server_error() => Self::new(Code::Internal, message),
            status => Self::invalid(message).with_status(status),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Rejection::from(refusal).into()
    }
}
