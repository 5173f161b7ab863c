//! Finds a request's row among the [routes](crate::routes), and what its options add to its rights.

mod header_checks;
pub(crate) mod plan;
pub(crate) mod request_context;
mod resource;

use axum::body::Body;
use http::request::Parts;
use http::{HeaderMap, Method};

use crate::access::alias;
use crate::access::needs::GET;
use crate::access::rights::{self, names_version};
use crate::routes::ROUTES;
use crate::routes::row::{Handler, On, Route};
use crate::wire::error::{S3Result, s3_error};
use crate::wire::form::Form;
use crate::wire::query::Query;
use crate::wire::{copy_source, document, options};
use mini_api_common::Services;
use mini_http::{BodyKind, Operation, Resource, Rights};
use mini_store::VersionId;
use plan::Plan;

/// A GET ignores parameters that it does not know, as in S3, but must not pass for one of these.
const UNREAD_ON_KEYS: [&str; 3] = ["annotation", "part", "torrent"];
const UNREAD_ON_BUCKETS: [&str; 6] = [
    "abac",
    "default-storage-class",
    "events",
    "metadataConfiguration",
    "metadataTable",
    "session",
];

/// A request that fits no route needs keys, and no right, to be told why.
pub(crate) async fn classify(
    services: &Services,
    parts: &Parts,
    body: &mut Body,
    host_bucket: Option<&str>,
) -> (Operation, S3Result<Plan>) {
    let mut operation = Operation::new(Operation::UNKNOWN, Rights::AnyCaller, BodyKind::Streamed);
    let plan = match locate(parts, host_bucket, &mut operation) {
        // Boxed, so that other requests do not carry the room for it.
        Ok((route, plan)) if route.shape.is_form() => {
            Box::pin(with_form(plan, parts, body, &mut operation)).await.map(|plan| (route, plan))
        }
        located => located,
    };
    let plan = match plan {
        Ok((route, plan)) => add_rights(services, route, plan, parts, &mut operation).await,
        Err(error) => Err(error),
    };
    (operation, plan)
}

fn locate(
    parts: &Parts,
    host_bucket: Option<&str>,
    operation: &mut Operation,
) -> S3Result<(&'static Route, Plan)> {
    let is_virtual_hosted = host_bucket.is_some();
    let (query, link_headers) = Query::parse(parts, is_virtual_hosted)?;
    let headers = link_headers.as_deref().unwrap_or(&parts.headers);
    let on = resource::locate(parts, host_bucket, &mut operation.resource)?;
    let route @ Route { shape, name, handler, .. } = find(&parts.method, on, &query, headers)?;
    operation.name = name;
    let version = match query.text("versionId")?.map(options::parse_version_id).transpose()? {
        version if shape.takes_version => version,
        None | Some(VersionId::Null) => None,
        Some(_) => {
            return Err(s3_error!(InvalidArgument, "{name} takes no versionId; leave it out"));
        }
    };
    let (handler, is_listing) = (*handler, shape.on == On::Prefix);
    Ok((
        route,
        Plan {
            handler,
            query,
            version,
            link_headers,
            form: None,
            is_virtual_hosted,
            is_listing,
            alias: None,
            source: None,
            decided: shape.decided,
        },
    ))
}

async fn with_form(
    plan: Plan,
    parts: &Parts,
    body: &mut Body,
    operation: &mut Operation,
) -> S3Result<Plan> {
    // Its keys are among its fields, so what is wrong with those can be told to anyone.
    operation.rights = Rights::Public;
    let form = Form::read(&parts.headers, body).await?;
    if let Resource::Stored(_, key) = &mut operation.resource {
        form.key()?.clone_into(key);
    }
    Ok(Plan {
        link_headers: Some(form.as_headers(&parts.headers)?.into()),
        form: Some(form.into()),
        ..plan
    })
}

/// Sets the rights last, so that a request which is refused here needs none.
async fn add_rights(
    Services { store, catalog, .. }: &Services,
    route: &Route,
    mut plan: Plan,
    parts: &Parts,
    operation: &mut Operation,
) -> S3Result<Plan> {
    let (shape, headers) = (&route.shape, plan.link_headers.as_deref().unwrap_or(&parts.headers));
    header_checks::check(route.name, &parts.method, headers)?;
    let mut further = Vec::new();
    if let (Resource::Stored(_, path), true) = (&mut operation.resource, plan.is_listing) {
        *path = plan.query.text("prefix")?.unwrap_or_default().to_owned();
    }
    plan.alias = alias::resolve(catalog, operation, plan.is_listing).await?;
    if let Resource::Stored(bucket, path) = &operation.resource {
        operation.names_version = names_version(store, bucket, plan.version);
        if shape.has_source {
            let mut source = Box::new(copy_source::given(headers)?);
            source.alias = alias::resolve_key(catalog, &source.bucket, &mut source.key).await?;
            let need = GET.given(names_version(store, &source.bucket, source.version));
            further.push((need, source.bucket.clone(), source.key.clone()));
            plan.source = Some(source);
        }
        let options = rights::of_options(store, route.name, bucket, headers)?;
        further.extend(options.into_iter().map(|need| (need, bucket.clone(), path.clone())));
    }
    (operation.rights, operation.further) = (Rights::Storage(route.needs), further);
    if let Handler::Blocking(_) = route.handler {
        operation.body = BodyKind::Whole(document::MAX_BYTES);
    }
    Ok(plan)
}

fn find(method: &Method, on: On, query: &Query, headers: &HeaderMap) -> S3Result<&'static Route> {
    let unread: &[&str] = match on {
        _ if method != Method::GET => &[],
        On::Key => &UNREAD_ON_KEYS,
        On::Bucket | On::Prefix => &UNREAD_ON_BUCKETS,
        On::Arn => &[],
        On::Server => &["x-id=ListDirectoryBuckets"],
    };
    let route = ROUTES.iter().find(|route| route.shape.fits(method, on, query, headers));
    route.filter(|_| !unread.iter().any(|it| query.has(it))).ok_or_else(|| {
        let mut names: Vec<_> = query.names().collect();
        names.sort_unstable();
        s3_error!(
            NotImplemented,
            "{method} with the parameters {names:?} is not implemented: mini has no replication, \
             notifications, logging, websites or Select"
        )
    })
}
