//! The protocol's errors, and the one place where the core's errors become them.

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use serde_json::json;

use crate::core::catalog::{self, Format, Kind};
use crate::core::store::Class;
use crate::formats::iceberg as format;
use crate::front::{Endpoints, HOW_TO_AUTHENTICATE, Reason, Rejection};
use crate::util::budget::Refusal;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

pub(super) const NO_SUCH_NAMESPACE: &str = "NoSuchNamespaceException";
pub(super) const NO_SUCH_TABLE: &str = "NoSuchTableException";
pub(super) const NO_SUCH_WAREHOUSE: &str = "NoSuchWarehouseException";

#[derive(Debug)]
pub(super) struct Error {
    pub(super) status: StatusCode,
    /// Clients choose their exception by this as well as by the status.
    exception: &'static str,
    pub(super) message: String,
    /// The catalog that the caller should have asked.
    belongs_to: Option<Format>,
}

impl Error {
    pub(super) fn new(
        status: StatusCode,
        exception: &'static str,
        message: impl Into<String>,
    ) -> Self {
        Self { status, exception, message: message.into(), belongs_to: None }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequestException", message)
    }

    pub(super) fn not_found(exception: &'static str, message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, exception, message.to_string())
    }

    /// A commit that lost. Clients take this to mean that they may reload and try again.
    pub(super) fn conflict(cause: impl std::fmt::Display) -> Self {
        let message = format!("{cause}. Nothing was committed; reload and try again");
        Self::new(StatusCode::CONFLICT, "CommitFailedException", message)
    }

    /// Adds what only the request knows: whether it is about a view, and where the other catalog is.
    pub(super) fn for_request(mut self, kind: Kind, endpoints: &Endpoints) -> Self {
        if let Some(format) = self.belongs_to.take() {
            self.message = format!("{}; {}", self.message, endpoints.advice_for(format));
        }
        if kind == Kind::IcebergView && self.exception == NO_SUCH_TABLE {
            self.exception = "NoSuchViewException";
            self.message = self.message.replacen("table", "view", 1);
        }
        self
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let error = json!({ "message": self.message, "type": self.exception, "code": self.status.as_u16() });
        (self.status, Extension(Reason(self.message)), Json(json!({ "error": error })))
            .into_response()
    }
}

impl From<catalog::Error> for Error {
    fn from(error: catalog::Error) -> Self {
        use catalog::Error as E;
        let taken = |message| Self::new(StatusCode::CONFLICT, "AlreadyExistsException", message);
        let message = error.to_string();
        match error {
            E::NoSuchNamespace(_) => Self::not_found(NO_SUCH_NAMESPACE, message),
            E::NoSuchTable(_) => Self::not_found(NO_SUCH_TABLE, message),
            E::NamespaceExists(_) => taken(message),
            E::TableExists(id) => taken(format!("a table or view named {id} exists already")),
            E::NamespaceNotEmpty(id, _) => Self::new(
                StatusCode::CONFLICT,
                "NamespaceNotEmptyException",
                format!("namespace {id} is not empty; drop its tables, views and namespaces first"),
            ),
            E::WrongFormat { found, .. } => {
                Self { belongs_to: Some(found), ..Self::invalid(message) }
            }
            E::Invalid(_) => Self::invalid(message),
            E::Denied(_) => Rejection::forbidden(message).into(),
            E::Changed(_) => Self::conflict(message),
            E::Store(cause) => match cause.class() {
                Class::DiskFull => {
                    Self::new(StatusCode::INSUFFICIENT_STORAGE, "InsufficientStorage", message)
                }
                Class::Busy => Self::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "ServiceUnavailableException",
                    message,
                ),
                Class::Refused => Self::invalid(message),
                Class::Other => Rejection::internal(message).into(),
            },
            E::Database(_) => Rejection::internal(message).into(),
        }
    }
}

impl From<format::Error> for Error {
    fn from(error: format::Error) -> Self {
        match error {
            format::Error::Invalid(message) => Self::invalid(message),
            format::Error::Conflict(cause) => Self::conflict(cause),
            format::Error::Memory(refusal) => refusal.into(),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Rejection::from(refusal).into()
    }
}

impl From<Rejection> for Error {
    fn from(Rejection { status, message, .. }: Rejection) -> Self {
        match status {
            StatusCode::UNAUTHORIZED => Self::new(
                status,
                "NotAuthorizedException",
                format!(
                    "{message}. {HOW_TO_AUTHENTICATE}; PyIceberg and Spark take the property \
                     credential=ACCESS_KEY:SECRET_KEY, and DuckDB CLIENT_ID and CLIENT_SECRET"
                ),
            ),
            StatusCode::FORBIDDEN => Self::new(status, "ForbiddenException", message),
            _ if status.is_server_error() => Self::new(status, "InternalServerError", message),
            _ => Self { status, ..Self::invalid(message) },
        }
    }
}
