//! What handlers take: the admitted caller, and the request's arguments.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::{Form, Json};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::access::Caller;
use super::arguments;
use super::error::{Error, Result};
use super::feedback::Feedback;
use mini_api_common::Services;
use mini_api_common::call::{Parse, Protocol, Provides};
use mini_auth::{Grant, Secret};
use mini_catalog::{NamespaceId, TableId};
use mini_http::tls::Secured;
use mini_http::{Endpoints, header};

/// A request from someone who may do everything. Only the [`guard`](super::access::guard) makes
/// one.
#[derive(Clone)]
pub(super) struct Visit {
    pub(super) services: Arc<Services>,
    pub(super) endpoints: Endpoints,
    /// Who logged in, if the request came with a session.
    pub(super) user: Option<String>,
    /// For what removes a table, a namespace or a bucket, which a policy may deny even an admin.
    pub(super) grant: Grant,
    /// What this caller's forms must send back.
    pub(super) form_token: Secret,
    pub(super) connection: (SocketAddr, Option<Secured>),
    /// Of the page that is being made, or of the one whose form is being answered.
    pub(super) address: String,
    pub(super) feedback: Option<Feedback>,
}

impl Visit {
    /// Runs `work`, which may call the store and the catalog, on a thread that may block.
    pub(super) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        Protocol::run(Arc::new(self), work).await
    }
}

impl Protocol for Visit {
    type Error = Error;
}

impl Parse for Visit {
    async fn parse<T: DeserializeOwned + Send + 'static>(
        self: Arc<Self>,
        request: Request,
    ) -> Result<T> {
        Ok(Input::<T>::from_request(request, &()).await?.0)
    }
}

impl Provides<Visit> for Caller {
    fn target(&self) -> Result<Arc<Visit>> {
        self.visit.clone().ok_or_else(|| Error::new(StatusCode::UNAUTHORIZED, "log in first"))
    }
}

impl FromRequestParts<Caller> for Visit {
    type Rejection = Error;

    async fn from_request_parts(_: &mut Parts, caller: &Caller) -> Result<Self> {
        caller.target().map(Arc::unwrap_or_clone)
    }
}

/// The arguments of a request: a GET's query, or a POST's form or JSON.
pub(super) struct Input<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Input<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let parsed = if request.method() == http::Method::POST && is_json(request.headers()) {
            Json::from_request(request, state).await.map(|it| it.0).map_err(|it| it.body_text())
        } else {
            let form = plain_form(request).await?;
            Form::from_request(form, state).await.map(|it| it.0).map_err(|it| it.body_text())
        };
        parsed.map(Self).map_err(Error::invalid)
    }
}

/// A post of the same fields, with none [starred](arguments).
async fn plain_form(request: Request) -> Result<Request> {
    let encoded = match *request.method() {
        http::Method::POST => Bytes::from_request(request, &()).await.map_err(Error::invalid)?,
        _ => request.uri().query().unwrap_or_default().to_owned().into(),
    };
    let fields = arguments::decoded(&encoded);
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let post = Request::post("/").header("content-type", "application/x-www-form-urlencoded");
    post.body(body.into()).map_err(Error::invalid)
}

pub(super) fn is_json(headers: &HeaderMap) -> bool {
    header(headers, "content-type").and_then(|it| it.split(';').next()) == Some("application/json")
}

/// The argument of most routes: `bucket`, `bucket/namespace` or `bucket/namespace/table`.
#[derive(Deserialize)]
pub(super) struct ById {
    pub(super) id: String,
}

pub(super) fn namespace_id(path: &str) -> Result<NamespaceId> {
    Ok(NamespaceId::from_parts(&path.split('/').collect::<Vec<_>>())?)
}

pub(super) fn table_id(path: &str) -> Result<TableId> {
    Ok(TableId::from_parts(&path.split('/').collect::<Vec<_>>())?)
}
