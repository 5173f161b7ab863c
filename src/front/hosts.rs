//! The `Host` header. A web page can point a name of its own at 127.0.0.1, and is then of the same
//! origin as the server; only that name gives it away.

use std::net::IpAddr;

use http::request::Parts;

use super::Rejection;
use super::Site;
use crate::core::auth::wildcard_matches;

/// What Docker and Podman call the machine that runs them.
pub(super) const CONTAINER_HOST_NAMES: [&str; 4] = [
    "host.docker.internal",
    "gateway.docker.internal",
    "host.containers.internal",
    "docker.for.mac.localhost",
];

pub(super) fn host_of(parts: &Parts) -> &str {
    let in_target = || parts.uri.authority().map(http::uri::Authority::as_str);
    parts
        .headers
        .get(http::header::HOST)
        .and_then(|it| it.to_str().ok())
        .or_else(in_target)
        .unwrap_or_default()
}

/// Splits `name:port`. An IPv6 address keeps its brackets.
pub(super) fn split_port(host: &str) -> (&str, Option<u16>) {
    match host.rsplit_once(':').map(|(name, port)| (name, port.parse())) {
        Some((name, Ok(port))) => (name, Some(port)),
        _ => (host, None),
    }
}

pub(super) fn check(host: &str, site: &Site) -> Result<(), Rejection> {
    let applies = site.is_loopback_only() || !site.allowed_hosts.is_empty();
    let name = split_port(host).0;
    if !applies || name.is_empty() || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
        return Ok(());
    }
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    let is_under = |domain: &str| {
        name.strip_suffix(domain).is_some_and(|it| it.is_empty() || it.ends_with('.'))
    };
    let known = is_under("localhost")
        || CONTAINER_HOST_NAMES.contains(&name.as_str())
        || site.domains.iter().any(|domain| is_under(domain))
        || site.allowed_hosts.iter().any(|it| wildcard_matches(split_port(it).0, &name))
        || site.external_url.as_ref().is_some_and(|url| split_port(&url.authority).0 == name);
    if known {
        return Ok(());
    }
    Err(Rejection::forbidden(format!(
        "the host name {name:?} is not one that this server knows as its own; add it to -allowedHosts"
    )))
}
