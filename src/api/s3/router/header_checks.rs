//! Refuses the headers that would otherwise let a request succeed without doing what it asked.

use http::{HeaderMap, HeaderName, Method};

use crate::wire::error::{S3Result, s3_error};
use crate::wire::labels;
use mini_auth::ACCOUNT;

const CUSTOMER_KEY: &str = "x-amz-server-side-encryption-customer-";
/// Features that are not implemented, by the start of the headers that ask for them.
const UNIMPLEMENTED: [(&str, &str); 9] = [
    (CUSTOMER_KEY, "encryption with a customer's key"),
    ("x-amz-copy-source-server-side-encryption", "encryption with a customer's key"),
    ("x-amz-grant-", "an ACL other than a canned one"),
    ("x-amz-website-", "website hosting"),
    ("x-amz-write-offset-bytes", "appending"),
    ("x-amz-rename-source", "renaming"),
    ("x-amz-object-lock-event-hold", "an event hold"),
    ("x-amz-mfa", "MFA delete"),
    ("content-range", "writing a part of an object in place"),
];
/// How the headers begin whose values add up when they are repeated.
const LISTS: [&str; 3] =
    ["x-amz-meta-", "x-amz-object-attributes", "x-amz-optional-object-attributes"];

pub(crate) fn check(operation: &str, method: &Method, headers: &HeaderMap) -> S3Result<()> {
    let has_repeats = headers.len() > headers.keys_len();
    for name in headers.keys().map(HeaderName::as_str) {
        let is_amazons = name.starts_with("x-amz-");
        if !is_amazons
            && !name.starts_with("if-")
            && !matches!(name, "content-range" | "content-md5")
        {
            continue;
        }
        refuse_unimplemented(name, headers)?;
        // A read takes lists of ETags.
        let is_list =
            || method.is_safe() && !is_amazons || LISTS.iter().any(|it| name.starts_with(it));
        if has_repeats && !is_list() && headers.get_all(name).iter().any(|it| it != headers[name]) {
            return Err(s3_error!(InvalidRequest, "the request has {name} twice; send it once"));
        }
        if let Some(operations) = obeyed_by(name, method) {
            if !operations.contains(&operation) {
                return Err(s3_error!(
                    NotImplemented,
                    "{operation} does not take {name}, which is for {}; leave it out",
                    operations.join(", ")
                ));
            }
            let value = headers[name].as_bytes();
            if is_amazons && value.is_empty() {
                return Err(s3_error!(InvalidArgument, "{name} is empty; give it a value"));
            }
            if !is_amazons && !method.is_safe() && value.contains(&b',') {
                return Err(s3_error!(NotImplemented, "on a write, {name} takes one ETag, or *"));
            }
        }
        let names_owner =
            matches!(name, "x-amz-expected-bucket-owner" | "x-amz-source-expected-bucket-owner");
        if names_owner && !headers[name].is_empty() && headers[name] != ACCOUNT {
            return Err(s3_error!(
                AccessDenied,
                "every bucket here belongs to the account {ACCOUNT}; give that as {name}, or leave it out"
            ));
        }
    }
    Ok(())
}

fn refuse_unimplemented(name: &str, headers: &HeaderMap) -> S3Result<()> {
    if name.starts_with(CUSTOMER_KEY) && headers.contains_key(labels::ENCRYPTION) {
        return Err(s3_error!(
            InvalidArgument,
            "{name} does not go with {}; leave it out",
            labels::ENCRYPTION
        ));
    }
    match UNIMPLEMENTED.iter().find(|(start, _)| name.starts_with(start)) {
        Some((_, feature)) => {
            Err(s3_error!(NotImplemented, "{feature} is not implemented; leave out {name}"))
        }
        None => Ok(()),
    }
}

/// The operations that act on a header which narrows a request. `None` for any other header.
fn obeyed_by(name: &str, method: &Method) -> Option<&'static [&'static str]> {
    Some(match name {
        // These only save a cache some bytes: the whole reply is right too.
        "if-none-match" | "if-modified-since" if method.is_safe() => return None,
        "if-match" | "if-none-match" => &[
            "GetObject",
            "HeadObject",
            "PutObject",
            "PostObject",
            "CopyObject",
            "CompleteMultipartUpload",
            "DeleteObject",
        ],
        "if-modified-since" | "if-unmodified-since" => &["GetObject", "HeadObject"],
        "x-amz-if-match-size" | "x-amz-if-match-last-modified-time" => &["DeleteObject"],
        "x-amz-if-match-initiated-time" => &["AbortMultipartUpload"],
        "x-amz-mp-object-size" => &["CompleteMultipartUpload"],
        "x-amz-copy-source-range" => &["UploadPartCopy"],
        _ if name.starts_with("x-amz-copy-source-if-") => &["CopyObject", "UploadPartCopy"],
        _ => return None,
    })
}
