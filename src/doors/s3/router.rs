//! Every S3 operation: how it is asked for, the rights that it needs, and its handler.

use futures::FutureExt;
use futures::future::BoxFuture;
use http::request::Parts;
use http::{HeaderMap, Method};
use s3s::{S3Result, s3_error};

use super::call::{Call, Reply};
use super::document::{self, Document};
use super::payload::Payload;
use super::request::{self, On, Query};
use super::{attributes, buckets, copy, delete, get, list, multipart, put, tagging};
use crate::core::auth::Action::{self, Admin, List, Read, Tagging, Write};
use crate::core::auth::Need;
use crate::front::{BodyKind, Operation, Resource, Rights};
use Handler::{Blocking, Streaming};

const GET: Need = Need::key(Read).named("GetObject");
const PUT: Need = Need::key(Write).named("PutObject");
const PUT_TAGS: Need = Need::key(Tagging).named("PutObjectTagging");
pub(super) const DELETE: Need = Need::key(Write).named("DeleteObject");
const ADMIN: Need = Need::all_under(Admin);

const fn key(action: Action, name: &'static str) -> Need {
    Need::key(action).named(name)
}

const fn listing(name: &'static str) -> Need {
    Need::all_under(List).named(name)
}

/// Enough to learn that the bucket exists.
const fn sight(name: &'static str) -> Need {
    Need::sight(List).named(name)
}

/// The first that fits is taken.
#[rustfmt::skip]
static ROUTES: &[Route] = &[
    on("HEAD", On::Key, &[]).is("HeadObject", &[GET], Streaming(|call, _| get::head(call).boxed())),
    on("GET", On::Key, &["attributes"]).is("GetObjectAttributes", &[GET], Blocking(attributes::get)),
    on("GET", On::Key, &["tagging"]).is("GetObjectTagging", &[key(Read, "GetObjectTagging")], Blocking(tagging::get)),
    on("GET", On::Key, &["uploadId"]).is("ListParts", &[key(Write, "ListMultipartUploadParts")], Blocking(multipart::list_parts)),
    on("GET", On::Key, &[]).is("GetObject", &[GET], Streaming(|call, _| get::object(call).boxed())),
    on("PUT", On::Key, &[]).with_source().with_tags().is("CopyObject", &[PUT], Streaming(|call, _| copy::object(call).boxed())),
    on("PUT", On::Key, &[]).with_tags().is("PutObject", &[PUT], Streaming(|call, body| put::object(call, body).boxed())),
    on("PUT", On::Key, &["partNumber", "uploadId"]).with_source().is("UploadPartCopy", &[PUT], Streaming(|call, _| copy::part(call).boxed())),
    on("PUT", On::Key, &["partNumber", "uploadId"]).is("UploadPart", &[PUT], Streaming(|call, body| multipart::upload_part(call, body).boxed())),
    on("PUT", On::Key, &["tagging"]).is("PutObjectTagging", &[PUT_TAGS], Blocking(tagging::put)),
    on("POST", On::Key, &["uploads"]).with_tags().is("CreateMultipartUpload", &[PUT], Blocking(multipart::create)),
    on("POST", On::Key, &["uploadId"]).is("CompleteMultipartUpload", &[PUT], Blocking(multipart::complete)),
    on("DELETE", On::Key, &[]).is("DeleteObject", &[DELETE], Blocking(delete::object)),
    on("DELETE", On::Key, &["tagging"]).is("DeleteObjectTagging", &[key(Tagging, "DeleteObjectTagging")], Blocking(tagging::delete)),
    on("DELETE", On::Key, &["uploadId"]).is("AbortMultipartUpload", &[key(Write, "AbortMultipartUpload")], Blocking(multipart::abort)),

    on("HEAD", On::Bucket, &[]).is("HeadBucket", &[sight("ListBucket")], Blocking(buckets::head)),
    on("GET", On::Bucket, &["cors"]).is("GetBucketCors", &[sight("GetBucketCORS"), Need::all_under(Read)], Blocking(buckets::cors)),
    on("GET", On::Bucket, &["location"]).is("GetBucketLocation", &[sight("GetBucketLocation")], Blocking(buckets::location)),
    on("GET", On::Bucket, &["versioning"]).is("GetBucketVersioning", &[sight("GetBucketVersioning")], Blocking(buckets::versioning)),
    on("GET", On::Prefix, &["uploads"]).is("ListMultipartUploads", &[listing("ListBucketMultipartUploads")], Blocking(multipart::list_uploads)),
    on("GET", On::Prefix, &["versions"]).is("ListObjectVersions", &[listing("ListBucketVersions")], Blocking(list::versions)),
    on("GET", On::Prefix, &["list-type=2"]).is("ListObjectsV2", &[listing("ListBucket")], Blocking(list::objects_v2)),
    on("GET", On::Prefix, &[]).is("ListObjects", &[listing("ListBucket")], Blocking(list::objects)),
    on("PUT", On::Bucket, &[]).is("CreateBucket", &[ADMIN, sight("CreateBucket")], Blocking(buckets::create)),
    on("PUT", On::Bucket, &["cors"]).is("PutBucketCors", &[sight("PutBucketCORS"), ADMIN], Blocking(buckets::put_cors)),
    // Its keys are in its body, so its handler asks for `DELETE` on each.
    on("POST", On::Bucket, &["delete"]).is("DeleteObjects", &[Need::some_under(Write)], Blocking(delete::objects)),
    on("DELETE", On::Bucket, &[]).is("DeleteBucket", &[sight("DeleteBucket"), ADMIN], Blocking(buckets::delete)),
    on("DELETE", On::Bucket, &["cors"]).is("DeleteBucketCors", &[sight("PutBucketCORS"), ADMIN], Blocking(buckets::delete_cors)),

    on("GET", On::Server, &[]).is("ListBuckets", &[Need::LIST_BUCKETS], Blocking(buckets::list)),
];

/// A GET ignores parameters that it does not know, as in S3, but must not pass for one of these.
const UNREAD_ON_KEYS: [&str; 4] = ["acl", "legal-hold", "retention", "torrent"];
#[rustfmt::skip]
const UNREAD_ON_BUCKETS: [&str; 22] = [
    "accelerate", "acl", "analytics", "encryption", "events", "intelligent-tiering", "inventory",
    "lifecycle", "logging", "metadataTable", "metrics", "notification", "object-lock",
    "ownershipControls", "policy", "policyStatus", "publicAccessBlock", "replication",
    "requestPayment", "session", "tagging", "website",
];

#[derive(Clone, Copy)]
pub(super) enum Handler {
    /// Gets the body as it arrives, and leaves the async threads only where the store says so.
    Streaming(for<'a> fn(&'a Call, &'a mut Payload) -> BoxFuture<'a, Reply>),
    /// Gets the body whole, on a thread that may block.
    Blocking(fn(&Call, &Document) -> Reply),
}

struct Form {
    method: &'static str,
    on: On,
    parameters: &'static [&'static str],
    /// It has `x-amz-copy-source`, and needs to read that.
    has_source: bool,
    /// It may have `x-amz-tagging`, and then needs to tag.
    takes_tags: bool,
}

struct Route {
    form: Form,
    name: &'static str,
    needs: &'static [Need],
    handler: Handler,
}

const fn on(method: &'static str, on: On, parameters: &'static [&'static str]) -> Form {
    Form { method, on, parameters, has_source: false, takes_tags: false }
}

impl Form {
    const fn with_source(self) -> Self {
        Self { has_source: true, ..self }
    }

    const fn with_tags(self) -> Self {
        Self { takes_tags: true, ..self }
    }

    const fn is(self, name: &'static str, needs: &'static [Need], handler: Handler) -> Route {
        assert!(!needs.is_empty(), "an operation must say which rights it needs");
        Route { form: self, name, needs, handler }
    }

    /// A write may have no other parameter, or `DELETE /bucket/key?acl` would delete the object.
    fn fits(&self, method: &Method, on: On, query: &Query, headers: &HeaderMap) -> bool {
        (self.on == on || (self.on, on) == (On::Prefix, On::Bucket))
            && self.method == method
            && self.parameters.iter().all(|it| query.has(it))
            && (method.is_safe() || query.names().count() == self.parameters.len())
            && (!self.has_source || headers.contains_key(copy::SOURCE))
    }
}

pub(super) struct Plan {
    pub(super) handler: Handler,
    pub(super) query: Query,
    /// All of the headers, if a link's parameters stand for some.
    pub(super) link_headers: Option<Box<HeaderMap>>,
    pub(super) is_virtual_hosted: bool,
}

/// A request that fits no route needs keys, and no right, to be told why.
pub(super) fn classify(parts: &Parts, host_bucket: Option<&str>) -> (Operation, S3Result<Plan>) {
    let mut operation = Operation::new(Operation::UNKNOWN, Rights::AnyCaller, BodyKind::Streamed);
    let plan = plan(parts, host_bucket, &mut operation);
    (operation, plan)
}

/// Fills in `operation` as it goes, and its rights last.
fn plan(parts: &Parts, host_bucket: Option<&str>, operation: &mut Operation) -> S3Result<Plan> {
    let is_virtual_hosted = host_bucket.is_some();
    let (query, link_headers) = Query::parse(parts, is_virtual_hosted)?;
    let headers = link_headers.as_deref().unwrap_or(&parts.headers);
    let on = request::locate(parts.uri.path(), host_bucket, &mut operation.resource)?;
    query.refuse_versions()?;
    let Route { form, name, needs, handler } = find(&parts.method, on, &query, headers)?;
    operation.name = name;
    request::refuse_unimplemented(headers)?;

    let mut further = Vec::new();
    if let Resource::Stored(bucket, path) = &mut operation.resource {
        if form.on == On::Prefix {
            *path = query.text("prefix")?.unwrap_or_default().to_owned();
        }
        if form.has_source {
            let (bucket, key) = copy::source(headers)?;
            further.push((GET, bucket, key));
        }
        if form.takes_tags && !tagging::given(headers)?.is_empty() {
            further.push((PUT_TAGS, bucket.clone(), path.clone()));
        }
    }
    (operation.rights, operation.further) = (Rights::Storage(needs), further);
    if let Blocking(_) = handler {
        operation.body = BodyKind::Whole(document::MAX_BYTES);
    }
    Ok(Plan { handler: *handler, query, link_headers, is_virtual_hosted })
}

fn find(method: &Method, on: On, query: &Query, headers: &HeaderMap) -> S3Result<&'static Route> {
    let unread: &[&str] = match on {
        _ if method != Method::GET => &[],
        On::Key => &UNREAD_ON_KEYS,
        On::Bucket | On::Prefix => &UNREAD_ON_BUCKETS,
        On::Server => &["x-id=ListDirectoryBuckets"],
    };
    let route = ROUTES.iter().find(|route| route.form.fits(method, on, query, headers));
    route.filter(|_| !unread.iter().any(|it| query.has(it))).ok_or_else(|| {
        let mut names: Vec<_> = query.names().collect();
        names.sort_unstable();
        if method == Method::POST && on != On::Key && names.is_empty() {
            let advice = "uploads by form are not implemented; presign a PUT instead";
            return s3_error!(NotImplemented, "{advice}");
        }
        s3_error!(
            NotImplemented,
            "{method} with the parameters {names:?} is not implemented: mini has no versioning, \
             ACLs, policies, lifecycle rules, encryption or locks"
        )
    })
}
