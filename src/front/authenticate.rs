//! From a request's headers to its grant.

use axum::body::Body;
use http::request::Parts;

use super::sigv4::{ChunkSigner, Signature, Target, UNSIGNED_PAYLOAD};
use super::{Rejection, Shared, Spool, header};
use crate::core::auth::Grant;
use crate::util::clock;

/// What a catalog adds to a refusal for want of keys.
pub(crate) const HOW_TO_AUTHENTICATE: &str = "Send ACCESS_KEY:SECRET_KEY as the x-api-key header \
    or as a bearer token, or sign the request with SigV4";

/// Outside S3 a signature covers the body, which must be read whole to check it.
const MAX_SIGNED_BODY_BYTES: usize = 16 << 20;

/// With what checks the signatures in an `aws-chunked` body, if the request's own was checked.
pub(super) async fn caller(
    shared: &Shared,
    parts: &Parts,
    body: &mut Body,
    signature: Result<Option<Signature>, Rejection>,
    target: Target,
) -> Result<(Grant, Option<ChunkSigner>), Rejection> {
    let for_s3 = target != Target::Other;
    let Some(signature) = signature? else {
        let grant = if for_s3 { unsigned_s3(shared, parts)? } else { by_api_key(shared, parts)? };
        return Ok((grant, None));
    };
    signature.check_link_expiry()?;
    let claim = shared.auth.claim(signature.access_key(), signature.session_token())?;
    let Some(secret) = claim.secret else {
        return Ok((claim.grant, None));
    };

    let declared = header(&parts.headers, "x-amz-content-sha256");
    let computed;
    let payload_hash = match declared {
        _ if for_s3 && signature.is_presigned() => UNSIGNED_PAYLOAD,
        Some(declared) if for_s3 || declared == UNSIGNED_PAYLOAD => declared,
        _ => {
            let mut spool = Spool::read(std::mem::take(body), MAX_SIGNED_BODY_BYTES).await?;
            (spool, computed) = spool.with_sha256().await?;
            *body = spool.into_body();
            &computed
        }
    };
    let external_host = shared.site.external_url.as_ref().map(|url| url.authority.as_str());
    let chunk_signer = signature.verify(parts, target, &secret, payload_hash, external_host)?;
    Ok((claim.grant, Some(chunk_signer)))
}

fn by_api_key(shared: &Shared, parts: &Parts) -> Result<Grant, Rejection> {
    let bearer = header(&parts.headers, "authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    Ok(match header(&parts.headers, "x-api-key").filter(|key| !key.is_empty()).or(bearer) {
        Some(api_key) => shared.auth.check_api_key(api_key)?,
        None => shared.auth.anonymous()?,
    })
}

/// boto3 presigns with SigV2 unless told otherwise. Open mode checks no signature of any version,
/// so there such a link works until it expires.
fn unsigned_s3(shared: &Shared, parts: &Parts) -> Result<Grant, Rejection> {
    let query = || form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let has_other_signature =
        parts.headers.contains_key("authorization") || query().any(|(name, _)| name == "Signature");
    if has_other_signature && !shared.auth.is_open() {
        return Err(Rejection::bad_request(
            "InvalidRequest",
            "only AWS4-HMAC-SHA256 signatures are supported; in boto3, pass \
             Config(signature_version=\"s3v4\")",
        ));
    }
    let expires =
        query().find(|(name, _)| name == "Expires").and_then(|(_, at)| at.parse::<i64>().ok());
    if has_other_signature && expires.is_some_and(|at| at < clock::now_millis() / 1000) {
        return Err(Rejection::forbidden("this link has expired; presign a new one"));
    }
    Ok(shared.auth.anonymous()?)
}
