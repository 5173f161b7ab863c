//! The `storage_options` that let a client reach a table with no settings of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use super::call::Target;
use mini_auth::REGION;
use mini_catalog::Location;
use mini_util::clock;

/// How long before expiry Lance refreshes keys, unless told otherwise.
const CLIENT_REFRESH_OFFSET: Duration = Duration::from_secs(60);

/// Lance takes any option that it is not given from the variable of the same name.
const DEFAULTS: [(&str, &str); 6] = [
    ("aws_virtual_hosted_style_request", "false"),
    ("aws_s3_express", "false"),
    ("aws_skip_signature", "false"),
    ("aws_request_payer", "false"),
    ("aws_conditional_put", "etag"),
    ("aws_copy_if_not_exists", "multipart"),
];

pub(super) type StorageOptions = BTreeMap<&'static str, String>;

/// Vends unless asked not to: no client sends `vend_credentials` with a declare, and DuckDB never
/// does.
pub(super) fn storage_options(
    target: &Target,
    (location, lenders): (&Location, &[Location]),
    vend_credentials: Option<bool>,
    seen_at_nanos: i64,
) -> Option<StorageOptions> {
    let endpoint = target.endpoints.s3().filter(|_| vend_credentials != Some(false))?;
    let mut options = StorageOptions::from([
        ("allow_http", endpoint.starts_with("http:").to_string()),
        ("aws_region", REGION.to_owned()),
        // Without this one, a user's own AWS_ENDPOINT_URL_S3 would divert the table's files.
        ("aws_endpoint_url_s3", endpoint.clone()),
        ("aws_endpoint", endpoint),
    ]);
    if target.vends_defaults {
        options.extend(DEFAULTS.map(|(name, value)| (name, value.to_owned())));
    }
    let Some(keys) = target.services.auth.vend(
        &target.grant,
        &location.bucket,
        (location.dir(), Vec::new()),
        lenders.iter().map(|it| format!("{}/{}", it.bucket, it.dir())).collect(),
        seen_at_nanos,
    ) else {
        return Some(options);
    };
    options.insert("aws_access_key_id", keys.access_key);
    options.insert("aws_secret_access_key", keys.secret_key.expose().to_owned());
    let token = keys.session_token.map(|token| token.expose().to_owned());
    // Beside lasting keys a token is ignored. DuckDB's writes would drop an empty one.
    let token = token.or(target.vends_defaults.then(|| "none".to_owned()));
    options.extend(token.map(|token| ("aws_session_token", token)));
    if let Some(expires_at) = keys.expires_at_millis {
        options.insert("expires_at_millis", expires_at.to_string());
        // With an offset longer than the lifetime, a client would refresh before every request.
        let offset = (expires_at - clock::now_millis()).max(0) / 4;
        if offset < CLIENT_REFRESH_OFFSET.as_millis() as i64 {
            options.insert("refresh_offset_millis", offset.to_string());
        }
    }
    Some(options)
}
