//! The server's URLs as one client can reach them. A vended endpoint overrides the client's own
//! setting, so it has to be right from the client's side of the network.

use std::net::SocketAddr;
use std::sync::Arc;

use http::request::Parts;

use super::hosts::{host_of, split_port};
use super::virtual_hosts::{self, HostName};
use crate::core::catalog::Format;
use crate::doors::Services;
use crate::server::settings::Port;

#[derive(Clone)]
pub(crate) struct Endpoints {
    services: Arc<Services>,
    port: Port,
    /// The host and port that the client used.
    host: String,
    /// The client is on this machine and no port mapping is in between.
    is_direct: bool,
}

impl Endpoints {
    pub(super) fn seen_by(
        services: &Arc<Services>,
        port: Port,
        parts: &Parts,
        peer: SocketAddr,
    ) -> Self {
        let listening_on = services.ports.get(port);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:[]".contains(c);
        let host = match host_of(parts) {
            host if !host.is_empty() && host.chars().all(is_plain) => host.to_owned(),
            _ => format!("{}:{}", services.settings.local_host(), listening_on.unwrap_or_default()),
        };
        let is_direct =
            peer.ip().to_canonical().is_loopback() && split_port(&host).1 == listening_on;
        Self { services: Arc::clone(services), port, host, is_direct }
    }

    /// Where this client finds S3. A client elsewhere is only known to reach the port that it
    /// used, and a catalog's port serves S3 too.
    pub(crate) fn s3(&self) -> Option<String> {
        match &self.services.settings.external_url {
            Some(url) => Some(url.to_string()),
            None if self.is_direct || self.port == Port::Admin => self.url(Port::S3),
            None => self.services.ports.get(Port::S3).map(|_| format!("http://{}", self.s3_host())),
        }
    }

    /// A port's URL under the host name that the client used, or `None` if that door is off.
    pub(crate) fn url(&self, port: Port) -> Option<String> {
        let number = self.services.ports.get(port)?;
        let host = if port == Port::S3 { self.s3_host() } else { &self.host };
        Some(match port == self.port {
            true => format!("http://{host}"),
            false => format!("http://{}:{number}", split_port(host).0),
        })
    }

    /// Clients put the bucket in the path, so the host must not name one too.
    fn s3_host(&self) -> &str {
        let Services { settings, store, .. } = &*self.services;
        let mut host = self.host.as_str();
        loop {
            let bucket = match HostName::of(host, settings) {
                HostName::Server => None,
                HostName::Bucket(bucket) => Some(bucket),
                HostName::Either(name) => virtual_hosts::existing_bucket(&name, settings, store),
            };
            match bucket.and_then(|bucket| host.get(bucket.len() + 1..)) {
                Some(rest) => host = rest,
                None => return host,
            }
        }
    }

    /// Tells someone who asked the wrong catalog where the right one is.
    pub(crate) fn advice_for(&self, format: Format) -> String {
        let (catalog, flag) = match format {
            Format::Lance => ("Lance", "-s3.port.lance"),
            Format::Iceberg => ("Iceberg REST", "-s3.port.iceberg"),
        };
        match self.url(Port::of_catalog(format)) {
            Some(url) => format!("use the {catalog} catalog at {url}"),
            None => format!("use the {catalog} catalog, which is off in this server ({flag})"),
        }
    }
}
