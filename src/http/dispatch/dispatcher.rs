//! Gives each request on a port to one API, and logs the outcome.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::response::Response;
use http::request::Parts;
use http::{Method, Request};

use super::admission::{AnyApi, Arrival};
use super::routing::{self, GRPC, ICEBERG_BASE, tagged_arn};
use super::unserved;
use crate::address::hosts;
use crate::address::site::Port;
use crate::address::virtual_hosts::{self, AmbiguousNames, HostName};
use crate::request_log::Entry;
use crate::shared::{Listener, Shared};
use crate::signature::sigv2;
use crate::signature::sigv4::Signature;
use crate::transport::sendfile::Sendfile;
use mini_util::clock;

/// APIs, by the AWS service for which their clients sign.
pub type Apis = Vec<(&'static str, Arc<dyn AnyApi>)>;

/// Serves one port.
pub struct Dispatcher {
    pub(super) listener: Listener,
    /// Gets whatever is not signed for one of the others.
    own: Arc<dyn AnyApi>,
    by_service: Apis,
    ambiguous_names: AmbiguousNames,
}

impl Dispatcher {
    pub fn new(shared: &Arc<Shared>, port: Port, own: Arc<dyn AnyApi>, by_service: Apis) -> Self {
        Self {
            listener: Listener::new(shared, port),
            own,
            by_service,
            ambiguous_names: AmbiguousNames::default(),
        }
    }

    pub(super) async fn handle(
        &self,
        request: Request<Body>,
        peer: SocketAddr,
        sendfile: Option<&Sendfile>,
    ) -> Response {
        let (parts, body) = request.into_parts();
        let signature = Signature::parse(&parts);
        let service = signature.as_ref().ok().and_then(Option::as_ref).map(Signature::service);
        let service = service
            .or_else(|| (sigv2::is_claimed(&parts) || routing::is_form(&parts)).then_some("s3"));
        let started = Instant::now();
        let is_served = |name: &str| self.signed_for(name).is_some();
        let unserved = routing::unserved(self.listener.port, &parts, service, is_served);
        let (entry, mut response) = if let Some(api) = self.iceberg_beside_s3(&parts, service) {
            api.receive(Arrival {
                listener: &self.listener,
                parts,
                body,
                peer,
                sendfile,
                host_bucket: None,
                signature,
            })
            .await
        } else if let Some(service) = unserved {
            let entry = Entry::begin(self.listener.port.name(), None, &parts, clock::now_nanos());
            (entry, Box::pin(unserved::refuse(service, &parts, body)).await)
        } else {
            let host_bucket = self.bucket_in_host(&parts, service);
            if host_bucket.is_none() && self.listener.is_health_check(&parts) {
                return self.listener.status();
            }
            let service =
                routing::service(self.listener.port, &parts, service, host_bucket.is_some());
            let api = service.and_then(|name| self.signed_for(name)).unwrap_or(&*self.own);
            api.receive(Arrival {
                listener: &self.listener,
                parts,
                body,
                peer,
                sendfile,
                host_bucket,
                signature,
            })
            .await
        };
        let entry = entry.finish(&mut response, started.elapsed());
        self.listener.shared.log.record(entry, &mut response);
        response
    }

    pub(super) fn serves_grpc(&self) -> bool {
        self.signed_for(GRPC).is_some()
    }

    fn iceberg_beside_s3(&self, parts: &Parts, service: Option<&str>) -> Option<&dyn AnyApi> {
        let is_a_bucket = || {
            let name = ICEBERG_BASE[1..].parse();
            name.is_ok_and(|name| self.listener.shared.store.buckets().has(&name).unwrap_or(true))
                || self.bucket_in_host(parts, service).is_some()
        };
        routing::is_for_iceberg(parts.uri.path(), service, is_a_bucket)
            .then(|| self.signed_for(ICEBERG_BASE))?
    }

    fn signed_for(&self, service: &str) -> Option<&dyn AnyApi> {
        self.by_service.iter().find(|(name, _)| *name == service).map(|(_, api)| &**api)
    }

    /// The bucket of a virtual-hosted request. Only a name under `localhost` costs a system call.
    fn bucket_in_host(&self, parts: &Parts, service: Option<&str>) -> Option<String> {
        let Shared { site, store, .. } = &*self.listener.shared;
        match HostName::of(hosts::host_of(parts), site) {
            // S3 Control puts the account where S3 puts the bucket.
            _ if tagged_arn(parts).is_some() => None,
            HostName::Bucket(bucket) => Some(bucket),
            HostName::Either(name) if self.may_be_for_a_bucket(parts, service) => {
                let bucket = virtual_hosts::existing_bucket(&name, site, store)
                    .or_else(|| virtual_hosts::implied_bucket(&name, site, parts));
                if bucket.is_none() {
                    self.ambiguous_names.warn_once(&name);
                }
                bucket
            }
            _ => None,
        }
    }

    /// The catalogs' routes, STS and unsigned health checks are the server's under any local name.
    fn may_be_for_a_bucket(&self, parts: &Parts, service: Option<&str>) -> bool {
        let path = parts.uri.path();
        match (self.listener.port, service) {
            (Port::Admin, _) | (Port::Lance | Port::Iceberg, None) => false,
            (port, Some(service)) => {
                routing::is_s3(service) && !routing::is_for_catalog(port, service, path, true)
            }
            (Port::S3, None) if parts.method == Method::POST && path == "/" => {
                virtual_hosts::has_bucket_parameter(parts)
            }
            (Port::S3 | Port::Https, None) => {
                !self.listener.is_health_check(parts) || sigv2::may_be_in(parts)
            }
        }
    }
}
