//! Requests that a web page of another origin makes through the user's browser.
//!
//! A browser only hides the reply of such a request; it still sends it. So one that carries no
//! checked keys is refused outright, unless `-s3.allowedOrigins` or the bucket's rules allow it.

use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method};

use super::routing::tagged_arn;
use crate::address::hosts;
use crate::address::site::{Port, Site};
use crate::headers::header;
use crate::operation::Resource;
use crate::rejection::Rejection;
use crate::shared::Shared;
use mini_auth::wildcard_matches;
use mini_catalog::CorsRule;

/// The parameters that stand for a bucket's settings, beside its CORS rules.
const SETTINGS: [&str; 10] = [
    "acl",
    "encryption",
    "lifecycle",
    "object-lock",
    "ownershipControls",
    "policy",
    "policyStatus",
    "publicAccessBlock",
    "tagging",
    "versioning",
];

pub(crate) enum Verdict {
    SameOrigin,
    /// A browser says where a script or an image was asked for only to `localhost` and over TLS. It
    /// may be a link that was followed, so it is served, and the browser is told to keep it from
    /// others.
    Untold,
    /// With the headers that tell the browser so.
    Allowed(HeaderMap),
    NotAllowed(String),
}

impl Verdict {
    pub(crate) fn of(shared: &Shared, port: Port, parts: &Parts, resource: &Resource) -> Self {
        let (site, named) = (&shared.site, foreign_origin(shared, parts));
        let is_untold = named.is_none() && site.is_unguarded && is_from_silent_browser(parts);
        let Some(origin) = named.or(is_untold.then_some("")) else { return Self::SameOrigin };
        let is_preflight = parts.method == Method::OPTIONS;
        let method =
            header(&parts.headers, "access-control-request-method").filter(|_| is_preflight);
        if is_preflight && method.is_none() {
            return Self::SameOrigin;
        }
        let method = method.unwrap_or(parts.method.as_str());
        let requested =
            header(&parts.headers, "access-control-request-headers").unwrap_or_default();

        // A bucket's rules are about its objects: they open neither its settings nor a copy's
        // source.
        let is_own = |bucket: &str, path: &str| {
            let source =
                header(&parts.headers, "x-amz-copy-source").map(|it| it.trim_start_matches('/'));
            let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
            tagged_arn(parts).is_none()
                && source.is_none_or(|it| it.split('/').next() == Some(bucket))
                && !query.into_iter().any(|(name, _)| {
                    let is_setting = path.is_empty() && SETTINGS.contains(&&*name);
                    name == "cors"
                        || is_setting && (name != "versioning" || method != "GET")
                        || name.eq_ignore_ascii_case("x-amz-copy-source")
                })
        };
        let of_bucket = match resource {
            Resource::Stored(bucket, path) if is_own(bucket, path) => {
                shared.catalog.buckets().get(bucket).ok()
            }
            _ => None,
        };
        let mut rules = of_bucket.map(|bucket| bucket.cors).unwrap_or_default();
        if port != Port::Admin {
            let mut origins = site.allowed_origins.clone();
            let is_nearby = site.allows_nearby_origins && is_from_nearby(origin, parts, site);
            origins.extend(is_nearby.then(|| origin.to_owned()));
            rules.push(CorsRule {
                origins,
                methods: vec![method.to_owned()],
                headers: vec!["*".to_owned()],
                exposed_headers: vec!["*".to_owned()],
                ..CorsRule::default()
            });
        }
        match rules.iter().find(|rule| permits(rule, origin, method, requested)) {
            Some(rule) => Self::Allowed(reply_headers(rule, origin, requested)),
            None if is_untold => Self::Untold,
            None => Self::NotAllowed(origin.to_owned()),
        }
    }

    pub(crate) fn needs_trust(&self) -> bool {
        matches!(self, Self::Untold | Self::NotAllowed(_))
    }

    pub(crate) fn answer_preflight(mut self) -> Result<Response, Rejection> {
        self.require_allowed(|| false)?;
        match self {
            Self::Allowed(headers) => Ok(headers.into_response()),
            _ => Err(Rejection::bad_request(
                "BadRequest",
                "OPTIONS is for a browser's preflight, with Origin and Access-Control-Request-Method",
            )),
        }
    }

    /// A page that has an identity's keys, or a link signed with them, has been trusted by someone.
    /// So has one that reads what a bucket's policy or an ACL shows to anyone.
    pub(crate) fn require_allowed(
        &mut self,
        is_trusted: impl FnOnce() -> bool,
    ) -> Result<(), Rejection> {
        match self {
            Self::SameOrigin | Self::Allowed(_) => Ok(()),
            _ if is_trusted() => {
                *self = Self::Allowed(HeaderMap::new());
                Ok(())
            }
            Self::Untold => Ok(()),
            Self::NotAllowed(origin) => Err(Rejection::forbidden(format!(
                "a web page of another origin ({}) may not make this request; allow it with \
                 -s3.allowedOrigins or the bucket's CORS rules",
                if origin.is_empty() { "not named" } else { origin }
            ))),
        }
    }

    pub(crate) fn add_headers(self, headers: &mut HeaderMap) {
        match self {
            Self::Allowed(allowing) => headers.extend(allowing),
            Self::Untold => {
                let policy = HeaderValue::from_static("same-origin");
                headers.insert("cross-origin-resource-policy", policy);
            }
            Self::SameOrigin | Self::NotAllowed(_) => {}
        }
    }
}

/// The page's origin, if it is not the server's own. Empty for a script or an image, whose
/// requests name none.
fn foreign_origin<'a>(shared: &Shared, parts: &'a Parts) -> Option<&'a str> {
    let Some(origin) = parts.headers.get(http::header::ORIGIN) else {
        let is_foreign =
            matches!(header(&parts.headers, "sec-fetch-site"), Some("cross-site" | "same-site"));
        // Following a link shows the user a page, and tells the page that linked to it nothing.
        let is_link = || {
            parts.method == Method::GET
                && header(&parts.headers, "sec-fetch-dest") == Some("document")
        };
        return (is_foreign && !is_link()).then_some("");
    };
    let origin = origin.to_str().unwrap_or_default();
    let is_own = origin.split_once("://").is_some_and(|(_, host)| host == hosts::host_of(parts))
        || shared.site.external_url.as_ref().is_some_and(|url| url.to_string() == origin);
    (!is_own).then_some(origin)
}

fn is_from_silent_browser(parts: &Parts) -> bool {
    parts.method.is_safe()
        && header(&parts.headers, "user-agent").is_some_and(|it| it.starts_with("Mozilla/"))
        && ["origin", "sec-fetch-site"].iter().all(|it| header(&parts.headers, it).is_none())
}

/// A script or an image names its page only as the referrer, which a page can hide but not choose.
fn is_from_nearby(origin: &str, parts: &Parts, site: &Site) -> bool {
    let page = if origin.is_empty() { header(&parts.headers, "referer") } else { Some(origin) };
    let url = page.and_then(|it| it.parse::<http::Uri>().ok());
    url.filter(|it| matches!(it.scheme_str(), Some("http" | "https"))).is_some_and(|url| {
        let host = url.host().unwrap_or_default();
        host == hosts::split_port(hosts::host_of(parts)).0 || hosts::is_nearby(host, site)
    })
}

fn permits(rule: &CorsRule, origin: &str, method: &str, requested_headers: &str) -> bool {
    let allows_header = |name: &str| {
        rule.headers.iter().any(|it| wildcard_matches(&it.to_lowercase(), &name.to_lowercase()))
    };
    rule.origins.iter().any(|allowed| wildcard_matches(allowed, origin))
        && rule.methods.iter().any(|allowed| allowed == method)
        && requested_headers
            .split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .all(allows_header)
}

fn reply_headers(rule: &CorsRule, origin: &str, requested_headers: &str) -> HeaderMap {
    let any_origin = rule.origins.iter().any(|allowed| allowed == "*");
    let values = [
        ("access-control-allow-origin", if any_origin { "*" } else { origin }),
        ("access-control-allow-credentials", if any_origin { "" } else { "true" }),
        ("access-control-allow-methods", &rule.methods.join(", ")),
        ("access-control-allow-headers", requested_headers),
        ("access-control-expose-headers", &rule.exposed_headers.join(", ")),
        (
            "access-control-max-age",
            &rule.max_age_seconds.map(|it| it.to_string()).unwrap_or_default(),
        ),
        ("vary", "Origin, Access-Control-Request-Headers, Access-Control-Request-Method"),
    ];
    let mut headers = HeaderMap::new();
    for (name, value) in values {
        if let Some(value) = HeaderValue::from_str(value).ok().filter(|value| !value.is_empty()) {
            headers.insert(name, value);
        }
    }
    headers
}
