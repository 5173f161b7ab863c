//! The checks between a request's arrival and its API.

use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;

use axum::body::Body;
use axum::response::Response;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};

use super::{authenticate, cross_origin, faults, sandbox};
use crate::address::site::Port;
use crate::address::{directory, hosts};
use crate::api::{Admitted, Api};
use crate::body::drain;
use crate::operation::Rights;
use crate::rejection::{Absence, Reason, Rejection};
use crate::request_log::Entry;
use crate::shared::Listener;
use crate::signature::sigv4::{Signature, Target};
use crate::simulation;
use crate::transport::sendfile::Sendfile;
use crate::transport::tls;
use mini_auth::{Action, Grant};
use mini_store::{BucketName, Store};
use mini_util::clock;

/// A request of which only its API is known.
pub struct Arrival<'a> {
    pub(super) listener: &'a Listener,
    pub(super) parts: Parts,
    pub(super) body: Body,
    pub(super) peer: SocketAddr,
    pub(super) sendfile: Option<&'a Sendfile>,
    pub(super) host_bucket: Option<String>,
    pub(super) signature: Result<Option<Signature>, Rejection>,
}

/// An [`Api`] of any type, for the table of them.
pub trait AnyApi: Send + Sync {
    /// Each with the API's name.
    fn operations(&self) -> Vec<(&'static str, &'static str)>;

    fn receive<'a>(&'a self, arrival: Arrival<'a>) -> BoxFuture<'a, (Entry, Response)>;
}

impl<A: Api> AnyApi for A {
    fn operations(&self) -> Vec<(&'static str, &'static str)> {
        Api::operations(self).into_iter().map(|name| (A::NAME, name)).collect()
    }

    fn receive<'a>(&'a self, arrival: Arrival<'a>) -> BoxFuture<'a, (Entry, Response)> {
        Box::pin(async move {
            let id = clock::now_nanos();
            let host_bucket = arrival.host_bucket.as_deref().filter(|_| A::IS_S3);
            let mut entry = Entry::begin(A::NAME, host_bucket, &arrival.parts, id);
            let passed = AssertUnwindSafe(pass(self, arrival, &mut entry)).catch_unwind().await;
            let bug = |_| Err(Rejection::internal("mini hit a bug; its log has the details"));
            let mut response = passed.unwrap_or_else(bug).unwrap_or_else(|it| A::reject(it, id));
            A::finish(&mut response, id);
            entry.injected.iter().for_each(|it| it.finish(&mut response));
            entry.tally.iter().for_each(|it| it.count_reply(&entry.method, &mut response));
            (entry, response)
        })
    }
}

async fn pass<A: Api>(
    api: &A,
    Arrival { listener, parts, mut body, peer, sendfile, host_bucket, signature }: Arrival<'_>,
    entry: &mut Entry,
) -> Result<Response, Rejection> {
    let (shared, id) = (&*listener.shared, entry.started_nanos);
    shared.store.history().until_restored().await;
    let (operation, plan) = api.classify(&parts, &mut body, host_bucket.as_deref()).await;
    entry.operation = operation.name;
    entry.only_reads |= matches!(operation.rights, Rights::Catalog(Action::Read | Action::List));
    if A::NAME != Port::Admin.name() {
        entry
            .tally
            .insert(shared.usage.tally(A::NAME, &operation, &shared.catalog))
            .count_request(&mut body);
        if shared.simulation.is_on() {
            // Boxed, so that other requests do not carry the room for it.
            let delay = simulation::delay(&shared.simulation, &operation, &parts.method, &mut body);
            entry.injected = Some(Box::new(Box::pin(delay).await));
            shared.store.history().until_restored().await;
        }
    }
    if listener.needs_tls
        && tls::scheme_of(&parts) == "http"
        && !peer.ip().to_canonical().is_loopback()
    {
        return Err(Rejection::bad_request("InvalidRequest", "this port takes TLS; use https://"));
    }
    hosts::check(hosts::host_of(&parts), &shared.site)?;
    directory::check(listener.directory.as_ref(), &parts)?;
    let mut origin = cross_origin::Verdict::of(shared, listener.port, &parts, &operation.resource);
    if parts.method == Method::OPTIONS {
        return origin.answer_preflight();
    }

    let target = match (A::IS_S3, &host_bucket) {
        (true, Some(bucket)) => Target::S3ByHost(bucket),
        (true, None) => Target::S3ByPath,
        (false, _) => Target::Other,
    };
    let caller = match A::signed_form(&plan) {
        Some(form) => form.caller(&shared.auth).map(|grant| Some((grant, None))),
        None => authenticate::caller(shared, &parts, &mut body, signature, target).await,
    };
    let (keys, chunk_signer, no_keys) = match caller {
        Ok(Some((grant, chunk_signer))) => (Ok(grant), chunk_signer, None),
        Ok(None) => match shared.auth.anonymous() {
            Ok(grant) => (Ok(grant), None, None),
            Err(no_keys) => (Ok(Grant::nobody()), None, Some(no_keys)),
        },
        Err(rejection) => (Err(rejection), None, None),
    };
    let mut keys = keys.map(|grant| api.inform(grant, (&plan, &operation), &parts, peer));
    let has_rights = keys.as_ref().is_ok_and(|it| operation.is_allowed_to(it));
    if let Ok(grant) = &mut keys
        && A::IS_S3
        && (!has_rights || origin.needs_trust())
    {
        let openings = api.openings(grant, (&plan, &operation));
        let openings = openings.await;
        grant.open(openings);
    }
    if let Some(no_keys) = no_keys.filter(|_| !keys.iter().any(Grant::meets_policy_or_acl)) {
        keys = Err(no_keys.into());
    }
    entry.identity = keys.iter().find(|it| it.is_authenticated()).map(|it| it.name().to_owned());
    let is_public_read = || {
        parts.method.is_safe()
            && keys.as_ref().is_ok_and(|it| operation.is_allowed_to(&it.as_stranger()))
    };
    let has_own_keys = entry.identity.is_some() && !shared.site.has_known_keys;
    origin.require_allowed(|| has_own_keys || is_public_read())?;
    let may_be_page = A::IS_S3 && shared.site.is_unguarded && parts.method.is_safe();

    let admitted = if has_rights { keys } else { operation.authorize(keys) };
    let mut response = match admitted {
        Ok(grant) => {
            let bucket =
                if let [bucket, _, ..] = operation.entry() { bucket.parse().ok() } else { None };
            let request = Admitted {
                id,
                operation,
                grant,
                parts,
                body,
                chunk_signer,
                peer,
                sendfile,
                listener,
            };
            let mut response = match entry.injected {
                Some(_) => Box::pin(faults::serve(api, plan, request, shared, entry)).await,
                None => api.serve(plan, request).await,
            };
            if !A::IS_S3 && !entry.only_reads {
                shared.usage.forget_dirs();
            }
            bucket.inspect(|it| blame_if_missing(it, &shared.store, &mut response));
            response
        }
        Err(rejection) if A::IS_S3 => {
            let awaits_continue = parts.headers.contains_key("expect");
            drain::before(A::reject(rejection, id), &mut body, awaits_continue).await
        }
        Err(rejection) => A::reject(rejection, id),
    };
    origin.add_headers(response.headers_mut());
    if may_be_page && response.status().is_success() {
        sandbox::confine(response.headers_mut());
    }
    if response.status() == StatusCode::UNAUTHORIZED {
        let challenge = response.headers_mut().entry("www-authenticate");
        challenge.or_insert(HeaderValue::from_static("Bearer"));
    }
    Ok(response)
}

/// A client must hear that its table is missing, but the log has the cause, and shows it as a
/// refusal.
fn blame_if_missing(bucket: &BucketName, store: &Store, response: &mut Response) {
    let marks = response.extensions_mut();
    if marks.get::<Absence>().is_some() && !store.buckets().has(bucket).unwrap_or(true) {
        marks.remove::<Absence>();
        marks.insert(Reason(format!(
            "there is no bucket {bucket}; create it, or name it in -tableBucket"
        )));
    }
}
