//! Serves a request while there are fault rules.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, Method, StatusCode};
use http_body::Body as _;

use crate::api::{Admitted, Api};
use crate::body::drain;
use crate::headers::header;
use crate::operation::Resource;
use crate::rejection::Reason;
use crate::request_log::Entry;
use crate::shared::Shared;
use crate::simulation::action::{Action, Failure};
use crate::simulation::bodies;
use crate::simulation::rule::{Firing, Subject};
use mini_util::clock;

/// Marks a reply that is not to be sent: its connection is reset.
#[derive(Clone)]
pub(crate) struct Severed;

/// Serves a request under the rules. The API gets it whole or not at all, so what is stored is
/// never other than without them.
pub(crate) async fn serve<A: Api>(
    api: &A,
    plan: A::Plan,
    mut request: Admitted<'_>,
    shared: &Shared,
    entry: &mut Entry,
) -> Response {
    let Some(Firing { action, label, release }) = firing(A::NAME, &request, shared, entry) else {
        return api.serve(plan, request).await;
    };
    let (id, name, is_head) =
        (request.id, request.operation.name, request.parts.method == Method::HEAD);
    let fail = |failure: Failure| {
        A::fail(
            failure,
            name,
            format!("{}. This is a fault that mini injected, by {label}", failure.message()),
            id,
        )
    };
    entry.injected.get_or_insert_default().fault = Some(label.clone());
    match (action, release) {
        (Action::Refuse(failure), _) => {
            let awaits_continue = request.parts.headers.contains_key("expect");
            return drain::before(fail(failure), &mut request.body, awaits_continue).await;
        }
        (Action::ResetBefore, _) => {
            return severed(StatusCode::INTERNAL_SERVER_ERROR.into_response(), "nothing was done");
        }
        (Action::Delay(wait), _) => {
            let held = shared.log.hold(entry);
            clock::sleep(wait).await;
            held.release();
        }
        (_, Some(mut release)) => {
            tracing::warn!(
                "injected fault, {label}: {name} {} waits for `mini fault release`",
                entry.target
            );
            let held = shared.log.hold(entry);
            let _ = release.changed().await;
            held.release();
        }
        _ => {}
    }
    shared.store.history().until_restored().await;
    let mut reply = api.serve(plan, request).await;
    let length = header(reply.headers(), "content-length")
        .and_then(|it| it.parse().ok())
        .or(reply.body().size_hint().exact());
    match action {
        Action::LostReply => {
            let mut failure = fail(Failure::Internal);
            failure
                .extensions_mut()
                .insert(Reason(format!("the real reply was {}", reply.status())));
            failure.headers_mut().extend(
                reply.headers_mut().remove("connection").map(|it| (http::header::CONNECTION, it)),
            );
            failure
        }
        Action::CutBody if !is_head && length != Some(0) => {
            reply
                .headers_mut()
                .extend(length.map(|it| (http::header::CONTENT_LENGTH, HeaderValue::from(it))));
            reply.map(|body| bodies::cut(body, length))
        }
        Action::ResetAfter | Action::CutBody => severed(reply, "this reply was not sent"),
        _ => reply,
    }
}

fn firing(
    api: &'static str,
    request: &Admitted<'_>,
    shared: &Shared,
    entry: &Entry,
) -> Option<Firing> {
    let subject = Subject {
        api,
        operation: request.operation.name,
        key: match &request.operation.resource {
            Resource::Stored(bucket, key) => Some(format!("{bucket}/{key}")),
            _ => None,
        },
        table: entry.owner().and_then(|it| it.table.as_deref()),
        identity: request.grant.name(),
    };
    shared.simulation.offer(&subject)
}

fn severed(mut reply: Response, outcome: &str) -> Response {
    *reply.body_mut() = Body::empty();
    reply.extensions_mut().insert(Severed);
    reply.extensions_mut().insert(Reason(format!("the connection was reset, and {outcome}")));
    reply
}
