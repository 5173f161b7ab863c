//! What is open to callers who have no keys, apart from all that an open server is.

use http::Method;
use maud::{Markup, html};

use super::s3;
use super::visit::Visit;
use mini_auth::Grant;
use mini_catalog::BucketSettings;
use mini_store::{Acl, BucketName};

/// The identity `anonymous`, if there is one.
fn stranger(visit: &Visit) -> Grant {
    let auth = &visit.services.auth;
    auth.anonymous().ok().filter(|_| !auth.is_open()).unwrap_or_else(Grant::nobody)
}

pub(super) fn has_public_policy(settings: &BucketSettings) -> bool {
    settings.policy.as_ref().is_some_and(|it| it.is_public())
        && !settings.blocks().restricts_buckets
}

/// A sentence for each way in which the bucket is open. One file's own ACL is not among them.
pub(super) fn of_bucket(visit: &Visit, bucket: &BucketName) -> Vec<&'static str> {
    let settings = visit.services.catalog.settings().of_bucket(bucket).unwrap_or_default();
    let acl = if settings.is_restricted() { Acl::Private } else { settings.in_force(settings.acl) };
    let ways = [
        (has_public_policy(&settings), "Its policy lets in anyone, without keys."),
        (acl == Acl::PublicRead, "Its ACL lets anyone list its files."),
        (acl == Acl::PublicReadWrite, "Its ACL lets anyone list its files and add new ones."),
        (stranger(visit).sees_bucket(bucket), "The identity anonymous has rights in it."),
    ];
    ways.into_iter().filter(|it| it.0).map(|it| it.1).collect()
}

pub(super) fn bucket_badge(visit: &Visit, bucket: &BucketName) -> Markup {
    let ways = of_bucket(visit, bucket);
    html! { @if !ways.is_empty() { span.badge.warning title=(ways.join(" ")) { "public" } } }
}

/// Asks S3, which alone weighs all that bears on it.
pub(super) async fn anyone_reads(visit: &Visit, file: (&str, &str), version: Option<&str>) -> bool {
    let query = s3::of_version(version);
    let request = (s3::request(Method::HEAD, file, &query), String::new());
    s3::send(visit, &stranger(visit), request, None).await.is_ok()
}
