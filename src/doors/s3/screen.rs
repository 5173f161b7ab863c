//! Readies a request for s3s, and refuses what would otherwise succeed without doing what was asked.

use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use s3s::{S3Result, s3_error};

use super::checksums;
use crate::core::store::{BucketName, MAX_KEY_BYTES};
use crate::front::header;

/// The headers stored with an object, beside `x-amz-meta-*`.
pub(super) const CONTENT_HEADERS: [&str; 6] = [
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
    "expires",
];
pub(super) const METADATA_PREFIX: &str = "x-amz-meta-";

/// Features that are not implemented, by the start of the headers that ask for them.
const UNIMPLEMENTED_HEADERS: [(&str, &str); 7] = [
    ("x-amz-server-side-encryption", "encryption"),
    ("x-amz-copy-source-server-side-encryption", "encryption"),
    ("x-amz-object-lock-", "object lock"),
    ("x-amz-grant-", "access control by ACL"),
    ("x-amz-website-", "website hosting"),
    ("x-amz-write-offset-bytes", "appending"),
    ("x-amz-rename-source", "renaming"),
];
/// Headers whose one harmless value is accepted.
const DEFAULT_ONLY_HEADERS: [(&str, &str); 3] = [
    ("x-amz-storage-class", "STANDARD"),
    ("x-amz-bucket-object-lock-enabled", "false"),
    ("x-amz-object-ownership", "BucketOwnerEnforced"),
];

/// The parts of a link that the front has dealt with, of SigV4 and then of SigV2.
const SIGNATURE_PARAMETERS: [&str; 11] = [
    "x-amz-algorithm",
    "x-amz-content-sha256",
    "x-amz-credential",
    "x-amz-date",
    "x-amz-expires",
    "x-amz-security-token",
    "x-amz-signature",
    "x-amz-signedheaders",
    "awsaccesskeyid",
    "expires",
    "signature",
];

/// What the door has to do for a request before and after s3s.
#[derive(PartialEq)]
pub(super) enum Shape {
    /// GET or HEAD of an object, with no query.
    PlainRead {
        bucket: String,
        key: String,
    },
    /// PUT of an object's bytes.
    PlainWrite {
        bucket: String,
        key: String,
    },
    /// A part, whose bytes the operation reads itself, or a copy.
    Upload,
    Attributes,
    /// Any body is an XML document.
    Other,
}

/// Makes the request path-style and unsigned, and moves to `set_aside` the headers that s3s would
/// parse more strictly than S3 does.
pub(super) fn prepare(
    parts: &mut Parts,
    host_bucket: Option<String>,
    set_aside: &mut HeaderMap,
) -> S3Result<Shape> {
    parts.headers.remove("authorization");
    if host_bucket.is_some() || parts.uri.query().is_some_and(|query| query.contains("Signature="))
    {
        rewrite_target(parts, host_bucket)?;
    }
    let path = parts.uri.path().strip_prefix('/').unwrap_or_default();
    let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
    let shape = shape_of(parts, bucket, decode_key(bucket, key)?)?;
    check_headers(parts)?;

    let is_lenient = |name: &&HeaderName| {
        let name = name.as_str();
        CONTENT_HEADERS.contains(&name)
            || name == "range"
            || [METADATA_PREFIX, "if-", "x-amz-copy-source-if-"]
                .iter()
                .any(|it| name.starts_with(it))
    };
    for name in parts.headers.keys().filter(is_lenient).cloned().collect::<Vec<_>>() {
        for value in parts.headers.get_all(&name) {
            set_aside.append(&name, value.clone());
        }
        parts.headers.remove(&name);
    }
    Ok(shape)
}

/// A presigned URL carries in its query what would be headers.
fn rewrite_target(parts: &mut Parts, host_bucket: Option<String>) -> S3Result<()> {
    let mut query = Vec::new();
    for pair in parts.uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default();
        let lower = name.to_ascii_lowercase();
        if SIGNATURE_PARAMETERS.contains(&&*lower) || checksums::is_placeholder(&lower, &value) {
            continue;
        }
        if !lower.starts_with("x-amz-") && !matches!(&*lower, "content-type" | "content-md5") {
            query.push(pair);
            continue;
        }
        let (Ok(header), Ok(value)) = (HeaderName::try_from(lower), HeaderValue::from_str(&value))
        else {
            return Err(s3_error!(
                InvalidArgument,
                "the link's parameter {name:?} stands for a header, and has characters that a \
                 header cannot hold; leave them out"
            ));
        };
        parts.headers.insert(header, value);
    }
    // Replies that give a URL build it from this host and a path with the bucket in it.
    let server = host_bucket.as_ref().and_then(|bucket| {
        HeaderValue::from_str(header(&parts.headers, "host")?.get(bucket.len() + 1..)?).ok()
    });
    if let Some(server) = server {
        parts.headers.insert("host", server);
    }
    let bucket = host_bucket.map(|bucket| format!("/{bucket}")).unwrap_or_default();
    let target = Uri::try_from(format!("{bucket}{}?{}", parts.uri.path(), query.join("&")));
    parts.uri = target.map_err(|_| s3_error!(InvalidURI, "the host does not name a bucket"))?;
    Ok(())
}

/// Checks both names.
fn decode_key(bucket: &str, key: &str) -> S3Result<String> {
    if bucket == "v1" {
        return Err(s3_error!(
            InvalidBucketName,
            "this is the S3 port; the catalogs have their own, by default 9101 for Lance and 8181 for Iceberg"
        ));
    }
    if !bucket.is_empty() {
        bucket.parse::<BucketName>().map_err(|error| s3_error!(InvalidBucketName, "{error}"))?;
    }
    match percent_encoding::percent_decode_str(key).decode_utf8() {
        Ok(key) if key.len() <= MAX_KEY_BYTES => Ok(key.into_owned()),
        Ok(_) => Err(s3_error!(KeyTooLongError, "a key must fit in {MAX_KEY_BYTES} bytes")),
        Err(_) => Err(s3_error!(InvalidURI, "a key must be UTF-8")),
    }
}

/// s3s takes a write with a subresource that it does not know for the plain operation, so
/// `DELETE /bucket/key?acl` would delete the object.
fn shape_of(parts: &Parts, bucket: &str, key: String) -> S3Result<Shape> {
    let mut names = Vec::new();
    for (name, value) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
        match &*name {
            "versionId" if value != "null" => return Err(no_versioning()),
            "versionId" | "x-id" => {}
            _ => names.push(name),
        }
    }
    names.sort();
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    match (&parts.method, !key.is_empty(), names.as_slice()) {
        (&Method::GET | &Method::HEAD, true, []) => {
            Ok(Shape::PlainRead { bucket: bucket.to_owned(), key })
        }
        (&Method::PUT, true, []) if !parts.headers.contains_key("x-amz-copy-source") => {
            Ok(Shape::PlainWrite { bucket: bucket.to_owned(), key })
        }
        (&Method::GET, true, ["attributes"]) => Ok(Shape::Attributes),
        (&Method::PUT, true, [] | ["partNumber", "uploadId"]) => Ok(Shape::Upload),
        (&Method::GET | &Method::HEAD, ..)
        | (&Method::PUT | &Method::DELETE, true, ["tagging"])
        | (&Method::PUT | &Method::DELETE, false, [] | ["cors"])
        | (&Method::DELETE, true, [] | ["uploadId"])
        | (&Method::POST, true, ["uploads" | "uploadId"])
        | (&Method::POST, false, ["delete"]) => Ok(Shape::Other),
        (&Method::POST, false, []) => Err(s3_error!(
            NotImplemented,
            "uploads by form are not implemented; presign a PUT instead"
        )),
        (method, ..) => Err(s3_error!(
            NotImplemented,
            "{method} with the parameters {names:?} is not implemented: mini has no versioning, \
             ACLs, policies, lifecycle rules, encryption or locks"
        )),
    }
}

fn check_headers(parts: &Parts) -> S3Result<()> {
    for name in
        parts.headers.keys().map(HeaderName::as_str).filter(|name| name.starts_with("x-amz-"))
    {
        if let Some((_, feature)) =
            UNIMPLEMENTED_HEADERS.iter().find(|(start, _)| name.starts_with(start))
        {
            return Err(s3_error!(
                NotImplemented,
                "{feature} is not implemented; leave out {name}"
            ));
        }
        if let Some((_, only)) = DEFAULT_ONLY_HEADERS.iter().find(|(known, _)| name == *known)
            && !header(&parts.headers, name).is_some_and(|value| value.eq_ignore_ascii_case(only))
        {
            return Err(s3_error!(NotImplemented, "{name} is implemented only as {only}"));
        }
    }
    Ok(())
}

pub(super) fn no_versioning() -> s3s::S3Error {
    s3_error!(
        NotImplemented,
        "versioning is not implemented; every object has the one version \"null\""
    )
}
