//! Conditional headers, for reads and for writes.

use std::time::UNIX_EPOCH;

use http::header::{AsHeaderName, IF_MATCH, IF_NONE_MATCH};
use http::{HeaderMap, HeaderName};
use s3s::S3ErrorCode;

use super::dates::second_in;
use super::error::{Detail, S3Error};
use mini_store::{ObjectInfo, Precondition};

#[derive(PartialEq)]
pub(crate) enum Outcome {
    Proceed,
    NotModified,
    Failed,
}

/// Evaluates `<prefix>if-match` and its three companions, in HTTP's order of precedence.
pub(crate) fn for_read(headers: &HeaderMap, prefix: &str, info: &ObjectInfo) -> Outcome {
    let is_conditional =
        |it: &HeaderName| it.as_str().get(prefix.len()..).is_some_and(|it| it.starts_with("if-"));
    if !headers.keys().any(is_conditional) {
        return Outcome::Proceed;
    }
    let value = |name: &str| {
        let is_it = |it: &&HeaderName| it.as_str().strip_prefix(prefix) == Some(name);
        text(headers, headers.keys().find(is_it)?.as_str())
    };
    let matches =
        |list: String| list.split(',').map(bare_etag).any(|it| it == "*" || it == info.etag);
    let modified =
        info.modified().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
    let is_newer = |date: String| Some(modified > second_in(&date)?);

    let failed = value("if-match")
        .map(|list| !matches(list))
        // A date that cannot be read must not let through what it was to stop.
        .or_else(|| Some(is_newer(value("if-unmodified-since")?).unwrap_or(true)));
    let changed = value("if-none-match").map(|list| !matches(list)).or_else(|| {
        is_newer(value("if-modified-since")?).or((!prefix.is_empty()).then_some(false))
    });
    match (failed, changed) {
        (Some(true), _) => Outcome::Failed,
        (_, Some(false)) => Outcome::NotModified,
        _ => Outcome::Proceed,
    }
}

pub(crate) fn for_write(headers: &HeaderMap) -> Precondition {
    let etag = |name| text(headers, name).map(|value| bare_etag(&value).to_owned());
    Precondition {
        if_match: etag(IF_MATCH),
        if_none_match: etag(IF_NONE_MATCH),
        ..Precondition::default()
    }
}

/// Whether a `Range` counts. A client that resumes a download must not get a part of other bytes.
pub(crate) fn allows_range(headers: &HeaderMap, info: &ObjectInfo) -> bool {
    text(headers, "if-range").is_none_or(|it| {
        it.trim().trim_matches('"') == info.etag
            || second_in(&it) == Some(info.modified_nanos() / 1_000_000_000)
    })
}

/// Has a 412 name its condition: of those that the request has, the first that can give one.
pub(crate) fn blame(operation: &str, headers: &HeaderMap, mut error: S3Error) -> S3Error {
    const OF_READS: [&str; 2] = ["If-Match", "If-Unmodified-Since"];
    const OF_WRITES: [&str; 2] = ["If-None-Match", "If-Match"];
    if *error.code() == S3ErrorCode::PreconditionFailed && error.source().is_none() {
        let is_read = matches!(operation, "GetObject" | "HeadObject");
        let mut names = if is_read { OF_READS } else { OF_WRITES }.into_iter();
        if let Some(name) = names.find(|name| headers.contains_key(*name)) {
            error.set_source(Detail::condition(name).into());
        }
    }
    error
}

/// A value that is not text must fail to match, not pass for absent.
fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<String> {
    let mut values: Vec<_> = headers.get_all(name).iter().map(|it| it.as_bytes()).collect();
    values.dedup();
    (!values.is_empty()).then(|| String::from_utf8_lossy(&values.join(&b',')).into_owned())
}

fn bare_etag(text: &str) -> &str {
    text.trim().trim_start_matches("W/").trim_matches('"')
}
