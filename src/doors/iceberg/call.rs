//! A request as the handlers see it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, MatchedPath, Request};
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::{Error, NO_SUCH_NAMESPACE, NO_SUCH_TABLE, Result};
use super::{config, json};
use crate::core::auth::Grant;
use crate::core::catalog::{
    Catalog, Kind, Location, NamespaceId, NewTable, Paging, Properties, TableId,
};
use crate::core::store::BucketName;
use crate::doors::Services;
use crate::front::budget::{self, Lease};
use crate::front::{Endpoints, Rejection, Spool};
use crate::util::task::blocking;

const MAX_BODY_BYTES: usize = 16 << 20;
/// An error may quote what the request held.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

/// Joins a namespace's levels in a URL.
pub(super) const LEVEL_SEPARATOR: &str = "\u{1f}";

/// Who is calling, and about what.
pub(super) struct Target {
    pub(super) services: Arc<Services>,
    pub(super) grant: Grant,
    pub(super) endpoints: Endpoints,
    /// A view on the routes for views, and otherwise a table.
    pub(super) kind: Kind,
    pub(super) asks_for_keys: bool,
    /// The route's parameters, decoded.
    path: HashMap<String, String>,
    query: HashMap<String, String>,
    /// For what the body of a [`Call`] became.
    _lease: Lease,
}

impl FromRequestParts<Arc<Services>> for Target {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Arc<Services>) -> Result<Self> {
        let (Some(grant), Some(endpoints)) = (parts.extensions.remove(), parts.extensions.remove())
        else {
            return Err(
                Rejection::unauthenticated("AccessDenied", "the request has no keys").into()
            );
        };
        let route = parts.extensions.get::<MatchedPath>().map_or("", MatchedPath::as_str);
        let parameters =
            route.split('/').zip(parts.uri.path().split('/')).filter_map(|(name, text)| {
                Some((name.strip_prefix('{')?.strip_suffix('}')?.to_owned(), decode(text)))
            });
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let delegation = parts.headers.get_all("x-iceberg-access-delegation");
        Ok(Self {
            services: Arc::clone(services),
            grant,
            endpoints,
            kind: if route.contains("/views") { Kind::IcebergView } else { Kind::IcebergTable },
            asks_for_keys: delegation
                .iter()
                .any(|it| it.to_str().is_ok_and(|it| it.contains("vended"))),
            path: parameters.collect(),
            query: query.into_owned().filter(|(_, value)| !value.is_empty()).collect(),
            _lease: Lease::default(),
        })
    }
}

/// The Java client writes a space as `+`. No name can hold a real one.
pub(super) fn decode(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}

impl Target {
    pub(super) fn catalog(&self) -> &Catalog {
        &self.services.catalog
    }

    /// Runs a call into the core on a blocking thread.
    pub(super) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        blocking(move || work(&self).map_err(|error| self.as_told(error))).await
    }

    /// Like [`Target::run`], for work that takes memory. See [`budget::run`].
    pub(super) async fn run_in_budget<T: Send + 'static>(
        self: Arc<Self>,
        mut work: impl FnMut(&Self, &mut Lease) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = move |lease: &mut Lease| work(&self, lease).map_err(|it| self.as_told(it));
        Ok(budget::run(0, work).await?.0)
    }

    fn as_told(&self, error: Error) -> Error {
        shortened(error).for_request(self.kind, &self.endpoints)
    }

    /// A query parameter that is not empty.
    pub(super) fn query(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub(super) fn bucket(&self) -> Result<BucketName> {
        config::bucket_of(
            self,
            self.path.get("prefix").map(String::as_str).or(self.query("warehouse")),
        )
    }

    /// A namespace that should exist, so a name that is not valid is one that is not found.
    pub(super) fn find_namespace(&self, levels: &[impl AsRef<str>]) -> Result<NamespaceId> {
        if levels.is_empty() {
            return Err(Error::invalid("a namespace needs at least one level; name one"));
        }
        NamespaceId::new(self.bucket()?, levels)
            .map_err(|it| Error::not_found(NO_SUCH_NAMESPACE, it))
    }

    /// The namespace in the route.
    pub(super) fn namespace(&self) -> Result<NamespaceId> {
        let joined = self.path.get("namespace").map_or("", String::as_str);
        self.find_namespace(&joined.split(LEVEL_SEPARATOR).collect::<Vec<_>>())
    }

    /// The table or view in the route.
    pub(super) fn id(&self) -> Result<TableId> {
        let name = self.path.get("table").or(self.path.get("view")).map_or("", String::as_str);
        self.namespace()?.table(name).map_err(|error| Error::not_found(NO_SUCH_TABLE, error))
    }

    /// A table or view that is to be made in the route's namespace.
    pub(super) fn new_entry(&self, name: &str, location: Option<&str>) -> Result<NewTable> {
        let id = self.namespace()?.table(name)?;
        let location = location.filter(|text| !text.is_empty());
        let location = location.map(|text| Location::parse(text, id.bucket())).transpose()?;
        Ok(NewTable { id, kind: self.kind, location, properties: Properties::new() })
    }

    /// Without `pageSize` everything is listed.
    pub(super) fn paging(&self) -> Result<Paging<'_>> {
        let limit = self.query("pageSize").map_or(Some(usize::MAX), |text| text.parse().ok());
        let limit = limit.filter(|limit| *limit > 0);
        Ok(Paging {
            after: self.query("pageToken").unwrap_or_default(),
            limit: limit.ok_or_else(|| Error::invalid("pageSize must be a number above 0"))?,
        })
    }
}

/// A table or view as a request's body names it.
#[derive(Deserialize)]
pub(super) struct Identifier {
    namespace: Vec<String>,
    name: String,
}

impl Identifier {
    pub(super) fn resolve(&self, target: &Target) -> Result<TableId> {
        Ok(target.find_namespace(&self.namespace)?.table(&self.name)?)
    }
}

fn shortened(mut error: Error) -> Error {
    let text = &error.message;
    if text.len() > MAX_MESSAGE_BYTES {
        let start = &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES / 2)];
        let end = &text[text.ceil_char_boundary(text.len() - MAX_MESSAGE_BYTES / 2)..];
        error.message = format!("{start}…{end}");
    }
    error
}

/// A request's body, which is parsed only once there is room for all of the work on it.
pub(super) struct Unparsed(Spool);

impl Unparsed {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, lease: &mut Lease) -> Result<T> {
        json::parse(&self.0.load(lease)?, "the request", lease)
    }
}

/// A target with a body that is about metadata.
pub(super) struct Posted(pub(super) Arc<Target>, pub(super) Unparsed);

impl FromRequest<Arc<Services>> for Posted {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Arc<Services>) -> Result<Self> {
        let (target, body) = receive(request, services).await?;
        Ok(Self(Arc::new(target), body))
    }
}

/// A target with the request's body, for work that needs no more memory than that.
pub(super) struct Call<T>(pub(super) Target, pub(super) T);

impl<T: DeserializeOwned + Send + 'static> FromRequest<Arc<Services>> for Call<T> {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Arc<Services>) -> Result<Self> {
        let (target, body) = receive(request, services).await?;
        let (body, _lease) =
            budget::run(0, move |lease| body.parse(lease).map_err(shortened)).await?;
        Ok(Self(Target { _lease, ..target }, body))
    }
}

async fn receive(request: Request, services: &Arc<Services>) -> Result<(Target, Unparsed)> {
    let (mut parts, body) = request.into_parts();
    let body = Unparsed(Spool::read(body, MAX_BODY_BYTES).await?);
    Ok((Target::from_request_parts(&mut parts, services).await?, body))
}
