//! A bucket's CORS rules, which the HTTP layer applies.

use axum::response::Response;
use s3s::dto;

use crate::call::{Call, Proposal, Reply};
use crate::wire::document::Document;
use crate::wire::error::s3_error;
use crate::wire::xml;
use mini_catalog::CorsRule;

const MAX_CORS_RULES: usize = 100;
/// As in S3. The rules are read with their bucket, by many requests.
const MAX_CORS_BYTES: usize = 64 << 10;

pub(crate) fn get(call: &Call, _: &Document) -> Reply {
    let bucket = call.bucket()?;
    let rules = call.services.catalog.buckets().get(bucket)?.cors;
    if rules.is_empty() {
        return Err(s3_error!(NoSuchCORSConfiguration, "bucket {bucket} has no CORS rules"));
    }
    let on_the_wire = |rule: CorsRule| dto::CORSRule {
        id: rule.id,
        allowed_origins: rule.origins,
        allowed_methods: rule.methods,
        allowed_headers: Some(rule.headers),
        expose_headers: Some(rule.exposed_headers),
        max_age_seconds: rule.max_age_seconds,
    };
    xml::reply(&dto::GetBucketCorsOutput {
        cors_rules: Some(rules.into_iter().map(on_the_wire).collect()),
    })
}

pub(crate) fn put(call: &Call, document: &Document) -> Reply {
    let dto::CORSConfiguration { cors_rules: rules } = document.parse(&call.headers)?;
    if !(1..=MAX_CORS_RULES).contains(&rules.len()) {
        return Err(s3_error!(MalformedXML, "give 1 to {MAX_CORS_RULES} rules"));
    }
    let mut methods = rules.iter().flat_map(|rule| &rule.allowed_methods);
    if let Some(method) =
        methods.find(|it| !matches!(it.as_str(), "GET" | "HEAD" | "PUT" | "POST" | "DELETE"))
    {
        return Err(s3_error!(
            InvalidRequest,
            "a rule cannot allow {method:?}; use GET, HEAD, PUT, POST or DELETE"
        ));
    }
    let stored = |rule: dto::CORSRule| CorsRule {
        id: rule.id,
        origins: rule.allowed_origins,
        methods: rule.allowed_methods,
        headers: rule.allowed_headers.unwrap_or_default(),
        exposed_headers: rule.expose_headers.unwrap_or_default(),
        max_age_seconds: rule.max_age_seconds,
    };
    let rules: Vec<_> = rules.into_iter().map(stored).collect();
    let texts = rules.iter().flat_map(|rule| {
        let lists = [&rule.origins, &rule.methods, &rule.headers, &rule.exposed_headers];
        lists.into_iter().flatten().chain(&rule.id)
    });
    if texts.map(|text| text.len() + 1).sum::<usize>() > MAX_CORS_BYTES {
        return Err(s3_error!(MalformedXML, "CORS rules must fit in 64 KiB; use wildcards"));
    }
    set(call, &rules)
}

pub(crate) fn delete(call: &Call, _: &Document) -> Reply {
    set(call, &[]).map(super::without_content)
}

fn set(call: &Call, after: &[CorsRule]) -> Reply {
    let allows = |before: &[CorsRule]| call.approves(Proposal::Cors { before, after });
    let is_set =
        call.services.catalog.buckets().set_cors(&call.grant, call.bucket()?, after, allows)?;
    is_set.then(Response::default).ok_or_else(super::unapproved)
}
