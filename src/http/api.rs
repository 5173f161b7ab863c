//! What the HTTP layer asks of an API, and what it gives one.

use std::net::SocketAddr;

use axum::body::Body;
use axum::response::Response;
use futures::future::{self, BoxFuture, FutureExt};
use http::request::Parts;

use crate::endpoints::Endpoints;
use crate::operation::Operation;
use crate::rejection::Rejection;
use crate::shared::Listener;
use crate::signature::signed_form::SignedForm;
use crate::signature::sigv4::ChunkSigner;
use crate::simulation::Failure;
use crate::transport::sendfile::Sendfile;
use mini_auth::{Grant, Opening};

/// One protocol.
pub trait Api: Send + Sync + 'static {
    /// In the log and the metrics.
    const NAME: &str;
    /// Its paths are keys and its hosts may be buckets, and it checks a body's signature itself.
    const IS_S3: bool = false;
    /// What it has worked out while classifying, and needs again to serve.
    type Plan: Send;

    /// The names that fault rules may use.
    fn operations(&self) -> Vec<&'static str>;

    /// Comes before any check, and so must change nothing. If it reads `body`, it puts it back.
    fn classify(
        &self,
        parts: &Parts,
        body: &mut Body,
        host_bucket: Option<&str>,
    ) -> impl Future<Output = (Operation, Self::Plan)> + Send;

    /// The signature that it found in the body.
    fn signed_form(_: &Self::Plan) -> Option<SignedForm> {
        None
    }

    /// Gives a grant the policies that bear on a request, and the facts that they may ask about.
    fn inform(
        &self,
        grant: Grant,
        _: (&Self::Plan, &Operation),
        _: &Parts,
        _peer: SocketAddr,
    ) -> Grant {
        grant
    }

    /// What ACLs open to a request. That takes a look at its object, so it is asked only of one
    /// that would otherwise be refused.
    fn openings<'a>(
        &'a self,
        _: &'a Grant,
        _: (&'a Self::Plan, &'a Operation),
    ) -> BoxFuture<'a, Vec<Opening>> {
        future::ready(Vec::new()).boxed()
    }

    fn serve(
        &self,
        plan: Self::Plan,
        request: Admitted<'_>,
    ) -> impl Future<Output = Response> + Send;

    /// Puts a refusal by the HTTP layer into the protocol's own form.
    fn reject(rejection: Rejection, request_id: i64) -> Response;

    /// An injected failure of `_operation`, in the shape that the real service gives it.
    fn fail(failure: Failure, _operation: &str, message: String, request_id: i64) -> Response {
        Self::reject(failure.rejection(message), request_id)
    }

    /// Adds what all of its replies have.
    fn finish(_: &mut Response, _request_id: i64) {}
}

/// A request whose caller has the rights that its operation declares. Only this crate makes one.
pub struct Admitted<'a> {
    pub id: i64,
    pub operation: Operation,
    pub grant: Grant,
    pub parts: Parts,
    pub body: Body,
    pub chunk_signer: Option<ChunkSigner>,
    pub peer: SocketAddr,
    pub sendfile: Option<&'a Sendfile>,
    pub(crate) listener: &'a Listener,
}

impl Admitted<'_> {
    pub fn endpoints(&self) -> Endpoints {
        Endpoints::seen_by(&self.listener.shared, self.listener.port, &self.parts, self.peer)
    }
}
