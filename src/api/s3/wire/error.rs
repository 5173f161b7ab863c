//! The one place where the errors of the layers below become S3's.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use http::{HeaderMap, StatusCode};
use s3s::S3ErrorCode;

use super::headers::{DELETE_MARKER, VERSION_ID, set_header, set_last_modified};
use mini_auth::Denied;
use mini_catalog as catalog;
use mini_http::Rejection;
use mini_store as store;

pub(crate) type S3Result<T> = Result<T, S3Error>;

/// s3s's error under a name of ours, so that those from below can become it.
#[derive(Debug)]
pub(crate) struct S3Error(s3s::S3Error);

/// A code of S3's, with a formatted message.
macro_rules! s3_error {
    ($($arguments:tt)*) => {
        $crate::wire::error::S3Error::from(s3s::s3_error!($($arguments)*))
    };
}
pub(crate) use s3_error;

impl S3Error {
    pub(crate) fn with_message(code: S3ErrorCode, message: impl Into<Cow<'static, str>>) -> Self {
        Self(s3s::S3Error::with_message(code, message))
    }

    pub(crate) fn internal_error(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(s3s::S3Error::internal_error(source))
    }
}

impl Deref for S3Error {
    type Target = s3s::S3Error;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for S3Error {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl From<s3s::S3Error> for S3Error {
    fn from(error: s3s::S3Error) -> Self {
        Self(error)
    }
}

pub(crate) fn custom(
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
            E::DeleteMarker { marker, modified_nanos, was_named, ref key } => {
                let mut headers = HeaderMap::new();
                set_header(&mut headers, DELETE_MARKER, "true");
                set_header(&mut headers, VERSION_ID, marker.to_string());
                let mut refusal = if was_named {
                    set_last_modified(&mut headers, modified_nanos);
                    set_header(&mut headers, "allow", "DELETE");
                    Self::with_message(S3ErrorCode::MethodNotAllowed, error.to_string())
                } else {
                    E::NoSuchKey(key.clone()).into()
                };
                refusal.set_headers(headers);
                return refusal;
            }
            E::NoSuchVersion(..) => S3ErrorCode::NoSuchVersion,
            E::Locked(_) | E::ReadOnly(_) | E::RemoteIsReadOnly(_) => S3ErrorCode::AccessDenied,
            // Lance would try a 503 again for minutes, and shows no message with a 404.
            E::Remote { .. } => {
                return custom(StatusCode::FAILED_DEPENDENCY, "MountFailed", error.to_string());
            }
            E::CleanedUp { .. } => return custom(StatusCode::GONE, "NoSuchKey", error.to_string()),
            E::NoSuchBucket(_) => S3ErrorCode::NoSuchBucket,
            E::BucketNotEmpty(_) | E::BucketHasVersions(_) => S3ErrorCode::BucketNotEmpty,
            E::NoSuchKey(_) => S3ErrorCode::NoSuchKey,
            E::BadKeyLength(0) => S3ErrorCode::InvalidArgument,
            E::BadKeyLength(_) => S3ErrorCode::KeyTooLongError,
            E::PreconditionFailed => S3ErrorCode::PreconditionFailed,
            E::NoSuchUpload => S3ErrorCode::NoSuchUpload,
            E::InvalidPart(_) => S3ErrorCode::InvalidPart,
            E::InvalidPartOrder => S3ErrorCode::InvalidPartOrder,
            E::PartTooSmall(_) => S3ErrorCode::EntityTooSmall,
            E::BadDigest(_) => S3ErrorCode::BadDigest,
            _ => match error.class() {
                // Clients try these again by themselves.
                store::Class::Busy => S3ErrorCode::ServiceUnavailable,
                store::Class::Refused => S3ErrorCode::InvalidRequest,
                store::Class::DiskFull | store::Class::Other => S3ErrorCode::InternalError,
            },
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

impl From<Rejection> for S3Error {
    fn from(mut rejection: Rejection) -> Self {
        if rejection.status == StatusCode::UNAUTHORIZED
            && matches!(rejection.code, "AccessDenied" | "InvalidAccessKeyId")
        {
            rejection.message += ". Sign the request with an identity's keys, as by setting \
                                  AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the client";
        }
        custom(rejection.aws_status(), rejection.code, rejection.message)
    }
}

/// A further element of an error's document, and its text.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(crate) struct Detail(pub(crate) &'static str, pub(crate) String);

impl Detail {
    /// The header that a 412 names. s3fs tells a lost exclusive create by it.
    pub(crate) fn condition(header: &str) -> Self {
        Self("Condition", header.to_owned())
    }
}
