//! What every request passes before it reaches a door: health routes, the checks on `Host` and
//! `Origin`, authentication and the request log.

mod authenticate;
pub(crate) mod budget;
mod connection;
mod cross_origin;
mod endpoints;
mod heap;
mod hosts;
mod rejection;
pub(crate) mod request_log;
mod routing;
pub(crate) mod sigv4;
mod socket;
mod spool;
pub(crate) mod streaming;
mod unserved;
mod virtual_hosts;

use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode};
use tower::ServiceExt;

pub(crate) use authenticate::HOW_TO_AUTHENTICATE;
pub(crate) use connection::serve;
pub(crate) use endpoints::Endpoints;
pub(crate) use rejection::{Reason, Rejection};
pub(crate) use spool::{BODY_IDLE_TIMEOUT, Spool, read_body};

use crate::doors::Services;
use crate::doors::{s3, sts};
use crate::front::request_log::Entry;
use crate::server::settings::Port;
use crate::util::clock;
use sigv4::{Signature, Target};
use virtual_hosts::{Doubts, HostName};

/// A protocol served through axum. Its handlers find the caller's [`Grant`](crate::core::auth::Grant)
/// with its [`Endpoints`] and [`SocketAddr`] in the request's extensions.
pub(crate) struct Door {
    pub(crate) router: Router,
    /// Puts a refusal by the front into the door's own error format.
    pub(crate) reject: fn(Rejection) -> Response,
    /// The paths that authenticate by themselves. They get a grant only if the request has one.
    pub(crate) is_public: fn(&str) -> bool,
}

/// Serves one port.
pub(crate) struct Front {
    services: Arc<Services>,
    port: Port,
    /// The port's own protocol, unless that is S3.
    door: Option<Door>,
    s3: s3::Door,
    sts: Door,
    doubts: Doubts,
}

#[derive(Clone, Copy)]
enum Route<'a> {
    S3,
    Other(&'static str, &'a Door),
}

impl Route<'_> {
    fn name(self) -> &'static str {
        match self {
            Self::S3 => Port::S3.name(),
            Self::Other(name, _) => name,
        }
    }

    fn reject(self, rejection: Rejection) -> Response {
        match self {
            Self::S3 => s3::reject(rejection),
            Self::Other(_, door) => {
                let reason = Reason(rejection.message.clone());
                (axum::Extension(reason), (door.reject)(rejection)).into_response()
            }
        }
    }
}

impl Front {
    pub(crate) fn new(services: &Arc<Services>, port: Port, door: Option<Door>) -> Self {
        let (s3, sts) = (s3::Door::new(services), sts::door(services));
        Self { services: Arc::clone(services), port, door, s3, sts, doubts: Doubts::default() }
    }

    async fn handle(&self, request: Request<Body>, peer: SocketAddr) -> Response {
        let (parts, body) = request.into_parts();
        let signature = Signature::parse(&parts);
        let service = signature.as_ref().ok().and_then(Option::as_ref).map(Signature::service);
        let started = Instant::now();
        if let Some(service) = routing::unserved(self.port, &parts, service) {
            let entry = Entry::begin(self.port.name(), &parts, clock::now_nanos());
            let response = Box::pin(unserved::refuse(service, &parts, body)).await;
            return self.logged(entry, started, response);
        }
        let host_bucket = self.bucket_in_host(&parts, service);
        if host_bucket.is_none() && self.is_health_check(&parts) {
            return self.status();
        }
        let route = self.route(service, &parts, host_bucket.is_some());

        let mut entry = Entry::begin(route.name(), &parts, clock::now_nanos());
        let target = match (route, &host_bucket) {
            (Route::S3, Some(bucket)) => {
                entry.target.insert_str(0, &format!("/{bucket:.63}"));
                Target::S3ByHost
            }
            (Route::S3, None) => Target::S3ByPath,
            (Route::Other(..), _) => Target::Other,
        };
        let signature = signature.map(|it| it.map(|it| it.aimed_at(target)));
        let admit = self.admit(route, parts, body, peer, host_bucket, signature, &mut entry);
        let mut response = match AssertUnwindSafe(admit).catch_unwind().await {
            Ok(response) => response.unwrap_or_else(|rejection| route.reject(rejection)),
            Err(_) => route.reject(Rejection::internal("mini hit a bug; its log has the details")),
        };
        if matches!(route, Route::S3) {
            s3::add_request_id(&mut response, entry.started_nanos);
        }
        self.logged(entry, started, response)
    }

    fn logged(&self, entry: Entry, started: Instant, mut response: Response) -> Response {
        let reason = response.extensions_mut().remove::<Reason>().map(|reason| reason.0);
        self.services.log.record(entry.finish(response.status(), started.elapsed(), reason));
        response
    }

    /// The bucket of a virtual-hosted request. Only a name under `localhost` costs a system call.
    fn bucket_in_host(&self, parts: &Parts, service: Option<&str>) -> Option<String> {
        let Services { settings, store, .. } = &*self.services;
        match HostName::of(hosts::host_of(parts), settings) {
            HostName::Bucket(bucket) => Some(bucket),
            HostName::Either(name) if self.may_be_for_a_bucket(parts, service) => {
                let bucket = virtual_hosts::existing_bucket(&name, settings, store)
                    .or_else(|| virtual_hosts::implied_bucket(&name, settings, parts));
                if bucket.is_none() {
                    self.doubts.warn_once(&name);
                }
                bucket
            }
            _ => None,
        }
    }

    /// The catalogs' routes, STS and unsigned health checks are the server's under any local name.
    fn may_be_for_a_bucket(&self, parts: &Parts, service: Option<&str>) -> bool {
        let path = parts.uri.path();
        match (self.port, service) {
            (Port::Admin, _) | (Port::Lance | Port::Iceberg, None) => false,
            (port, Some(service)) => {
                routing::is_s3(service) && !is_for_catalog(port, service, path, true)
            }
            (Port::S3, None) if parts.method == Method::POST && path == "/" => {
                virtual_hosts::has_bucket_parameter(parts)
                    || header(&parts.headers, "content-type")
                        .is_some_and(|it| it.starts_with("multipart/form-data"))
            }
            (Port::S3, None) => !self.is_health_check(parts) || has_old_signature(parts),
        }
    }

    fn is_health_check(&self, parts: &Parts) -> bool {
        let path = parts.uri.path();
        matches!(parts.method, Method::GET | Method::HEAD)
            && (matches!(path, "/healthz" | "/readyz" | "/status")
                || self.port == Port::Admin && path == "/health")
    }

    /// Ports accept connections only once the start-up buckets exist, so any answer means ready.
    fn status(&self) -> Response {
        axum::Json(serde_json::json!({
            "status": "ready",
            "version": env!("CARGO_PKG_VERSION"),
            "open": self.services.auth.is_open(),
            "ports": self.services.ports,
        }))
        .into_response()
    }

    /// A catalog's port also serves what is signed for S3 or STS, so one published port is enough.
    fn route(&self, service: Option<&str>, parts: &Parts, has_host_bucket: bool) -> Route<'_> {
        let path = parts.uri.path();
        match (&self.door, service) {
            (Some(door), _) if self.port == Port::Admin => Route::Other(self.port.name(), door),
            (_, Some("sts")) => Route::Other("sts", &self.sts),
            (Some(_), Some(service))
                if routing::is_s3(service)
                    && (has_host_bucket || !is_for_catalog(self.port, service, path, false))
                    && self.services.ports.get(Port::S3).is_some() =>
            {
                Route::S3
            }
            (Some(door), _) => Route::Other(self.port.name(), door),
            // S3 has no such request, so it is an STS call without keys.
            (None, None) if parts.method == Method::POST && path == "/" && !has_host_bucket => {
                Route::Other("sts", &self.sts)
            }
            (None, _) => Route::S3,
        }
    }

    #[expect(clippy::too_many_arguments, reason = "the pieces of one request, each parsed once")]
    async fn admit(
        &self,
        route: Route<'_>,
        mut parts: Parts,
        mut body: Body,
        peer: SocketAddr,
        host_bucket: Option<String>,
        signature: Result<Option<Signature>, Rejection>,
        entry: &mut Entry,
    ) -> Result<Response, Rejection> {
        let services = &*self.services;
        hosts::check(hosts::host_of(&parts), &services.settings)?;
        let for_s3 = matches!(route, Route::S3);
        let bucket =
            for_s3.then(|| host_bucket.as_deref().unwrap_or_else(|| s3::bucket_in_path(&parts)));
        let origin = cross_origin::Verdict::of(services, self.port, &parts, bucket);
        if parts.method == Method::OPTIONS {
            return origin.answer_preflight();
        }

        let caller = match signature {
            Ok(signature) => {
                authenticate::caller(services, &parts, &mut body, signature, for_s3).await
            }
            Err(rejection) => Err(rejection),
        };
        entry.identity = caller.as_ref().ok().and_then(authenticate::Caller::name);
        origin.require_allowed(entry.identity.is_some())?;

        let mut response = match route {
            Route::S3 => {
                self.s3
                    .serve(parts, body, host_bucket, caller.map(|it| (it.grant, it.chunk_signer)))
                    .await
            }
            Route::Other(_, door) => match caller
                .and_then(|it| it.grant_for_door(route.name() == "sts"))
            {
                Err(rejection) if !(door.is_public)(parts.uri.path()) => route.reject(rejection),
                grant => {
                    if let Ok(grant) = grant {
                        parts.extensions.insert(grant);
                    }
                    let endpoints = Endpoints::seen_by(&self.services, self.port, &parts, peer);
                    parts.extensions.insert(endpoints);
                    parts.extensions.insert(peer);
                    let Ok(response) =
                        door.router.clone().oneshot(Request::from_parts(parts, body)).await;
                    response
                }
            },
        };
        origin.add_headers(response.headers_mut());
        if response.status() == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .entry("www-authenticate")
                .or_insert(HeaderValue::from_static("Bearer"));
        }
        Ok(response)
    }
}

/// Some catalog clients sign for S3. No bucket has a name as short as `v1`, but a key may begin so.
fn is_for_catalog(port: Port, service: &str, path: &str, may_be_key: bool) -> bool {
    if path.starts_with("/v1/") {
        !may_be_key || routing::is_catalog_route(port, path)
    } else {
        // Under `s3`, what looks like a scoped base URL is a bucket and a key.
        service != "s3" && routing::is_catalog_route(port, path)
    }
}

/// SigV2, in a header or in a link.
fn has_old_signature(parts: &Parts) -> bool {
    header(&parts.headers, "authorization").is_some_and(|it| it.starts_with("AWS "))
        || parts.uri.query().is_some_and(|query| query.contains("Signature="))
}

/// A header's value, if it is there and is text.
pub(crate) fn header<'a>(headers: &'a http::HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
