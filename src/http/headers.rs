//! Looks up a request's headers.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// A header's value, if it is there and is UTF-8.
#[inline]
pub fn header<'a>(headers: &'a http::HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(value(headers, name)?.as_bytes()).ok()
}

/// A header that holds a secret. Whatever its bytes, its sender is not taken for anonymous.
pub fn secret_header<'a>(headers: &'a http::HeaderMap, name: &str) -> Option<Cow<'a, str>> {
    value(headers, name).map(|it| as_typed(it.as_bytes()))
}

/// Python's and JavaScript's HTTP libraries send Latin-1, and most others UTF-8.
fn as_typed(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| bytes.iter().copied().map(char::from).collect(), Cow::from)
}

/// `name` is in lower case. Among a request's few headers, a scan costs less than parsing and
/// hashing it.
#[inline]
pub fn value<'a>(headers: &'a http::HeaderMap, name: &str) -> Option<&'a http::HeaderValue> {
    debug_assert!(!name.contains(char::is_uppercase));
    headers.iter().find(|(it, _)| it.as_str() == name).map(|(_, value)| value)
}

/// `USER:PASSWORD`. Go's Flight client leaves the padding out.
pub fn basic_credentials(headers: &http::HeaderMap) -> Option<String> {
    let (scheme, encoded) = header(headers, "authorization")?.split_once(' ')?;
    let decoded = BASE64_STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('=')).ok()?;
    scheme.eq_ignore_ascii_case("basic").then(|| as_typed(&decoded).into_owned())
}
