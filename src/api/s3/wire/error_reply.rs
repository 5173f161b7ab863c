//! An error as a reply.

use axum::response::Response;
use http::StatusCode;
use s3s::S3ErrorCode;
use s3s::xml::{SerResult, Serialize, SerializeContent, Serializer};

use super::error::{Detail, S3Error};
use super::xml;
use mini_http::{Absence, Reason};

pub(crate) fn id_text(request_id: i64) -> String {
    format!("{request_id:016X}")
}

/// s3s's has no [`Detail`].
struct ErrorDocument<'a>(&'a S3Error);

impl Serialize for ErrorDocument<'_> {
    fn serialize<W: std::io::Write>(&self, xml: &mut Serializer<W>) -> SerResult {
        let detail = self.0.source().and_then(|it| it.downcast_ref::<Detail>());
        xml.element("Error", |xml| {
            self.0.serialize_content(xml)?;
            detail.map_or(Ok(()), |it| xml.content(it.0, &it.1))
        })
    }
}

pub(crate) fn response(mut error: S3Error, request_id: i64) -> Response {
    error.set_request_id(id_text(request_id));
    let mut response = xml::reply(&ErrorDocument(&error)).unwrap_or_default();
    *response.status_mut() = error.status_code().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().extend(error.headers().cloned().unwrap_or_default());
    let (code, message) = (error.code().as_str(), error.message().unwrap_or_default());
    response.extensions_mut().insert(Reason(format!("{code}: {message}")));
    // Tools learn which settings a bucket has by asking for all of them.
    let is_unset =
        ["Configuration", "NotFoundError", "Policy", "TagSet"].iter().any(|it| code.ends_with(it));
    if *error.code() == S3ErrorCode::NoSuchKey
        || is_unset && response.status() == StatusCode::NOT_FOUND
    {
        response.extensions_mut().insert(Absence);
    }
    response
}
