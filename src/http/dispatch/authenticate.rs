//! From a request's headers to its grant.

use axum::body::Body;
use http::request::Parts;

use crate::body::spool::Spool;
use crate::headers::{header, secret_header};
use crate::rejection::Rejection;
use crate::shared::Shared;
use crate::signature::sigv2;
use crate::signature::sigv4::{ChunkSigner, Signature, Target, UNSIGNED_PAYLOAD};
use mini_auth::Grant;

/// What a catalog adds to a refusal for want of keys.
pub const HOW_TO_AUTHENTICATE: &str = "Send ACCESS_KEY:SECRET_KEY as the x-api-key header \
    or as a bearer token, or sign the request with SigV4";

/// What clients that were given no credential send as one. PyIceberg sends the first.
const NO_TOKEN: [&str; 3] = ["None", "null", "undefined"];
/// Outside S3 a signature covers the body, which must be read whole to check it.
const MAX_SIGNED_BODY_BYTES: usize = 16 << 20;

/// With what checks the signatures in an `aws-chunked` body, if the request's own was checked.
/// `None` for a request to S3 without keys, to which a bucket's policy may yet allow something.
pub(crate) async fn caller(
    shared: &Shared,
    parts: &Parts,
    body: &mut Body,
    signature: Result<Option<Signature>, Rejection>,
    target: Target<'_>,
) -> Result<Option<(Grant, Option<ChunkSigner>)>, Rejection> {
    let for_s3 = target != Target::Other;
    let Some(signature) = signature? else {
        let grant = match for_s3 {
            true => without_sigv4(shared, parts, target)?,
            false => Some(by_api_key(shared, parts)?),
        };
        return Ok(grant.map(|grant| (grant, None)));
    };
    signature.check_link_expiry()?;
    let claim = shared.auth.claim(signature.access_key(), signature.session_token())?;
    let Some(secret) = claim.secret else {
        return Ok(Some((claim.grant, None)));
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
    let chunk_signer = signature
        .verify(parts, target, &secret, payload_hash, external_host)
        .map_err(|it| it.of_known_key(signature.access_key()))?;
    Ok(Some((claim.grant, chunk_signer)))
}

fn by_api_key(shared: &Shared, parts: &Parts) -> Result<Grant, Rejection> {
    let [api_key, authorization] =
        ["x-api-key", "authorization"].map(|it| secret_header(&parts.headers, it));
    let bearer = authorization
        .as_deref()
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim())
        .filter(|token| !NO_TOKEN.contains(token));
    Ok(match api_key.as_deref().filter(|key| !key.is_empty()).or(bearer) {
        Some(api_key) => shared.auth.check_api_key(api_key)?,
        None => shared.auth.anonymous()?,
    })
}

/// An open server checks no signature but that of temporary keys.
fn without_sigv4(
    shared: &Shared,
    parts: &Parts,
    target: Target<'_>,
) -> Result<Option<Grant>, Rejection> {
    let mut query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    if !parts.headers.contains_key("authorization") && !query.any(|it| it.0 == "Signature") {
        return Ok(None);
    }
    sigv2::check_link_expiry(parts)?;
    let Some(signature) = sigv2::Signature::parse(parts) else {
        let message = "the request is signed, but wholly with neither AWS4-HMAC-SHA256 nor SigV2";
        return shared
            .auth
            .is_open()
            .then_some(None)
            .ok_or_else(|| Rejection::bad_request("InvalidRequest", message));
    };
    let claim = shared.auth.claim(&signature.access_key, signature.session_token())?;
    let host_bucket = if let Target::S3ByHost(bucket) = target { Some(bucket) } else { None };
    claim
        .secret
        .map_or(Ok(()), |secret| signature.verify(parts, host_bucket, &secret))
        .map_err(|it| it.of_known_key(&signature.access_key))?;
    Ok(Some(claim.grant))
}
