//! Checks AWS Signature Version 4, in a header or in a presigned URL, for every API.

use std::borrow::Cow;

use http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha2::{Digest, Sha256};
use time::PrimitiveDateTime;
use time::macros::format_description;

use super::signing_key::{SigningKey, hex_of};
use crate::address::hosts;
use crate::headers::header;
use crate::rejection::Rejection;
use mini_auth::Secret;
use mini_util::clock;

pub const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
/// What AWS percent-encodes in a query.
pub const COMPONENT: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// What AWS percent-encodes in a path or a key.
pub const PATH: &AsciiSet = &COMPONENT.remove(b'/');

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const MAX_SKEW_SECONDS: i64 = 15 * 60;
const MAX_LINK_SECONDS: i64 = 7 * 24 * 3600;

/// How the server reads the request's host and path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target<'a> {
    S3ByPath,
    /// With the bucket that the host names.
    S3ByHost(&'a str),
    Other,
}

/// A signature as the request states it, not yet checked.
pub(crate) struct Signature {
    /// Its fields, one after another, which takes one allocation and not six.
    text: String,
    ends: [usize; 6],
    /// `X-Amz-Expires`, for a presigned URL.
    link_seconds: Option<i64>,
    has_token: bool,
}

#[derive(Clone, Copy)]
enum Field {
    AccessKey,
    /// `date/region/service/aws4_request`.
    Scope,
    SignedHeaders,
    Value,
    Timestamp,
    SessionToken,
}

impl Signature {
    pub(crate) fn parse(parts: &Parts) -> Result<Option<Self>, Rejection> {
        let authorization = header(&parts.headers, "authorization");
        let parsed = match authorization.and_then(|it| it.strip_prefix(ALGORITHM)) {
            Some(fields) => Self::from_header(parts, fields),
            None => match parts.uri.query().filter(|query| query.contains("X-Amz-Signature=")) {
                Some(query) => Self::from_query(query),
                None => return Ok(None),
            },
        };
        let message = "the SigV4 signature lacks a part: it needs a credential with its scope, \
                       a date, the signed headers and the signature";
        parsed
            .map(Some)
            .ok_or_else(|| Rejection::bad_request("AuthorizationHeaderMalformed", message))
    }

    fn of(
        [credential, signed_headers, value, timestamp]: [&str; 4],
        token: Option<&str>,
    ) -> Option<Self> {
        let (access_key, scope) = split_credential(credential)?;
        let fields =
            [access_key, scope, signed_headers, value, timestamp, token.unwrap_or_default()];
        let mut end = 0;
        let ends = fields.map(|it| {
            end += it.len();
            end
        });
        Some(Self { text: fields.concat(), ends, link_seconds: None, has_token: token.is_some() })
    }

    fn from_header(parts: &Parts, fields: &str) -> Option<Self> {
        let mut found = [("Credential=", None), ("SignedHeaders=", None), ("Signature=", None)];
        for field in fields.split(',').map(str::trim_ascii) {
            found.iter_mut().for_each(|(name, value)| *value = value.or(field.strip_prefix(*name)));
        }
        let timestamp =
            header(&parts.headers, "x-amz-date").or_else(|| header(&parts.headers, "date"))?;
        Self::of(
            [found[0].1?, found[1].1?, found[2].1?, timestamp],
            header(&parts.headers, "x-amz-security-token"),
        )
    }

    fn from_query(query: &str) -> Option<Self> {
        let field = |name: &str| {
            Some(form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name)?.1)
        };
        let [credential, signed_headers, value, timestamp] =
            ["X-Amz-Credential", "X-Amz-SignedHeaders", "X-Amz-Signature", "X-Amz-Date"].map(field);
        let signature = Self::of(
            [&credential?, &signed_headers?, &value?, &timestamp?],
            field("X-Amz-Security-Token").as_deref(),
        )?;
        Some(Self { link_seconds: Some(field("X-Amz-Expires")?.parse().ok()?), ..signature })
    }

    fn get(&self, field: Field) -> &str {
        let at = field as usize;
        &self.text[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }

    pub(crate) fn access_key(&self) -> &str {
        self.get(Field::AccessKey)
    }

    pub(crate) fn session_token(&self) -> Option<&str> {
        self.has_token.then(|| self.get(Field::SessionToken))
    }

    pub(crate) fn service(&self) -> &str {
        pieces(self.get(Field::Scope), '/').nth(2).unwrap_or_default()
    }

    pub(crate) fn is_presigned(&self) -> bool {
        self.link_seconds.is_some()
    }

    fn signed_at(&self) -> Result<time::OffsetDateTime, Rejection> {
        parse_time(self.get(Field::Timestamp)).ok_or_else(|| {
            Rejection::unauthenticated("AccessDenied", "X-Amz-Date must look like 20250131T235959Z")
        })
    }

    /// A link expires in open mode too, so that code which relies on that can be tested.
    pub(crate) fn check_link_expiry(&self) -> Result<(), Rejection> {
        let Some(seconds) = self.link_seconds else { return Ok(()) };
        if seconds > MAX_LINK_SECONDS {
            return Err(Rejection::forbidden(
                "X-Amz-Expires must be at most 604800 seconds, a week",
            ));
        }
        if clock::now_millis() / 1000 >= self.signed_at()?.unix_timestamp().saturating_add(seconds)
        {
            return Err(Rejection::forbidden("this link has expired; presign a new one"));
        }
        Ok(())
    }

    /// `external_host` is what a client behind a proxy signed in place of `Host`. There is a
    /// signer if the body is signed chunk by chunk.
    pub(crate) fn verify(
        &self,
        parts: &Parts,
        target: Target<'_>,
        secret: &Secret,
        payload_hash: &str,
        external_host: Option<&str>,
    ) -> Result<Option<ChunkSigner>, Rejection> {
        let signed_at = self.signed_at()?;
        check_skew(signed_at, self.is_presigned())?;
        self.require_signed_headers(parts)?;

        let [scope, timestamp, value] =
            [Field::Scope, Field::Timestamp, Field::Value].map(|it| self.get(it));
        let region = pieces(scope, '/').nth(1).unwrap_or_default();
        let key = SigningKey::of(secret, signed_at, region, self.service());

        // S3 signs the path encoded once and other services twice, and a few clients sign it as
        // sent.
        let sent = parts.uri.path();
        let twice = || Cow::from(percent_encode(sent.as_bytes(), PATH));
        let once = || match Cow::from(percent_decode_str(sent)) {
            Cow::Borrowed(_) => twice(),
            Cow::Owned(decoded) => percent_encode(&decoded, PATH).to_string().into(),
        };
        // A link signs no payload, but its request may still say that it has signed chunks.
        let is_chunked = self.is_presigned() || payload_hash.starts_with("STREAMING-");
        let paths: [&dyn Fn() -> _; 3] = [&once, &twice, &|| Cow::from(sent)];
        // For S3, a path encoded twice is the signature of another key.
        let is_object_path = target != Target::Other;
        // What was signed for the proxy's name says nothing of a bucket in another.
        let external_host = external_host.filter(|_| !matches!(target, Target::S3ByHost(_)));
        for host in [Some(hosts::host_of(parts)), external_host].into_iter().flatten() {
            for (_, path) in paths.iter().enumerate().filter(|(n, _)| *n != 1 || !is_object_path) {
                let request = self.canonical_request(parts, &path(), host, payload_hash);
                let digest = hex_of(&Sha256::digest(request));
                let text = [ALGORITHM.as_bytes(), timestamp.as_bytes(), scope.as_bytes(), &digest]
                    .join(&b'\n');
                if key.signed(&text, value) {
                    return Ok(is_chunked.then(|| ChunkSigner {
                        key: Box::new(key),
                        context: format!("{timestamp}\n{scope}"),
                        previous: value.to_owned(),
                    }));
                }
            }
        }
        let message = "the signature does not match; check the secret key, and behind a proxy set -s3.externalUrl";
        Err(Rejection::unauthenticated("SignatureDoesNotMatch", message))
    }

    /// Or the holder of a link to upload could add `x-amz-copy-source` and read any object.
    fn require_signed_headers(&self, parts: &Parts) -> Result<(), Rejection> {
        let exempt = ["x-amz-content-sha256", "x-amz-security-token", "x-amz-user-agent"];
        let present = parts.headers.keys().map(http::HeaderName::as_str);
        let mut required =
            present.filter(|it| it.starts_with("x-amz-") && !exempt.contains(it)).chain(["host"]);
        match required
            .find(|name| !pieces(self.get(Field::SignedHeaders), ';').any(|it| it == *name))
        {
            Some(name) => Err(Rejection::forbidden(format!(
                "the header {name} is not signed; sign it or leave it out"
            ))),
            None => Ok(()),
        }
    }

    fn canonical_request(
        &self,
        parts: &Parts,
        path: &str,
        host: &str,
        payload_hash: &str,
    ) -> Vec<u8> {
        let mut request = Vec::with_capacity(512);
        let line = |request: &mut Vec<u8>, text: &str| {
            request.extend_from_slice(text.as_bytes());
            request.push(b'\n');
        };
        line(&mut request, parts.method.as_str());
        line(&mut request, path);
        line(&mut request, &canonical_query(parts.uri.query().unwrap_or_default()));
        for name in pieces(self.get(Field::SignedHeaders), ';') {
            request.extend_from_slice(name.as_bytes());
            request.push(b':');
            if name == "host" {
                request.extend_from_slice(host.as_bytes());
            } else {
                push_header_values(&mut request, parts, name);
            }
            request.push(b'\n');
        }
        line(&mut request, "");
        line(&mut request, self.get(Field::SignedHeaders));
        request.extend_from_slice(payload_hash.as_bytes());
        request
    }
}

/// Reads the form of `X-Amz-Date`.
pub fn parse_time(text: &str) -> Option<time::OffsetDateTime> {
    let format = format_description!("[year][month][day]T[hour][minute][second]Z");
    PrimitiveDateTime::parse(text, format)
        .ok()
        .filter(|at| at.year() >= 1970)
        .map(PrimitiveDateTime::assume_utc)
}

/// A link may be old, but not from the future.
pub(crate) fn check_skew(signed_at: time::OffsetDateTime, is_link: bool) -> Result<(), Rejection> {
    let age = clock::now_millis() / 1000 - signed_at.unix_timestamp();
    if age < -MAX_SKEW_SECONDS || age > MAX_SKEW_SECONDS && !is_link {
        let message = "the request's time is over 15 minutes from the server's; set the clock";
        return Err(Rejection::unauthenticated("RequestTimeTooSkewed", message));
    }
    Ok(())
}

/// Whether `signature` is that of `text` under the key for `scope`. `None` if that is no scope of
/// S3.
pub(crate) fn is_signature(
    secret: &Secret,
    scope: &str,
    text: &[u8],
    signature: &str,
) -> Option<bool> {
    let [day, region, "s3", "aws4_request"] = scope.split('/').collect::<Vec<_>>()[..] else {
        return None;
    };
    let day = time::Date::parse(day, format_description!("[year][month][day]")).ok();
    let day = day.filter(|it| it.year() >= 1970)?.midnight().assume_utc();
    Some(SigningKey::of(secret, day, region, "s3").signed(text, signature))
}

/// An access key may hold slashes, so the scope is counted from the end.
pub(crate) fn split_credential(credential: &str) -> Option<(&str, &str)> {
    let (at, _) = credential.bytes().enumerate().rev().filter(|(_, it)| *it == b'/').nth(3)?;
    Some((&credential[..at], &credential[at + 1..]))
}

/// For short pieces, which a search for a `char` takes longer to set out for than to find.
#[expect(clippy::manual_pattern_char_comparison)]
fn pieces(text: &str, separator: char) -> impl Iterator<Item = &str> {
    text.split(move |it| it == separator)
}

fn canonical_query(query: &str) -> String {
    if query.is_empty() {
        return String::new();
    }
    let encode = |text: &str| percent_encode(text.as_bytes(), COMPONENT).to_string();
    let mut pairs: Vec<_> = form_urlencoded::parse(query.as_bytes())
        .filter(|(name, _)| name != "X-Amz-Signature")
        .map(|(name, value)| (encode(&name), encode(&value)))
        .collect();
    pairs.sort();
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&")
}

/// Values joined by commas, each trimmed and with its runs of spaces collapsed.
fn push_header_values(request: &mut Vec<u8>, parts: &Parts, name: &str) {
    let values = parts.headers.iter().filter(|(it, _)| it.as_str().eq_ignore_ascii_case(name));
    for (n, (_, value)) in values.enumerate() {
        request.extend(b",".iter().take(n.min(1)));
        let words = value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        for (n, word) in words.enumerate() {
            request.extend_from_slice(&b" "[..n.min(1)]);
            request.extend_from_slice(word);
        }
    }
}

/// Checks the chain of signatures in an `aws-chunked` body, which starts from the request's own.
pub struct ChunkSigner {
    key: Box<SigningKey>,
    /// The timestamp and the scope.
    context: String,
    previous: String,
}

impl ChunkSigner {
    pub fn accept_chunk(&mut self, sha256: &[u8], signature: &str) -> bool {
        let (no_headers, data) = (hex::encode(Sha256::digest([])), hex::encode(sha256));
        let text = format!(
            "{ALGORITHM}-PAYLOAD\n{}\n{}\n{no_headers}\n{data}",
            self.context, self.previous
        );
        self.accept(&text, signature)
    }

    pub fn accept_trailer(&mut self, sha256: &[u8], signature: &str) -> bool {
        let text = format!(
            "{ALGORITHM}-TRAILER\n{}\n{}\n{}",
            self.context,
            self.previous,
            hex::encode(sha256)
        );
        self.accept(&text, signature)
    }

    fn accept(&mut self, string_to_sign: &str, signature: &str) -> bool {
        signature.clone_into(&mut self.previous);
        self.key.signed(string_to_sign.as_bytes(), signature)
    }
}
