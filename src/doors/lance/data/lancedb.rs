//! LanceDB's `db://` client, where it departs from the spec in an operation of the catalog.
//!
//! Its requests name a database, which is a bucket here, and their ids are relative to it.

use std::sync::Arc;

use arrow::datatypes::Schema;
use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{FromRequest, Request, State};
use axum::handler::Handler;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_LENGTH;
use http::{HeaderValue, Method, StatusCode};
use lance::Dataset;
use lance::arrow::json::JsonSchema;
use serde_json::{Map, Value, json};

use super::request::{DataCall, Dialect, json_object, revision};
use crate::doors::Services;
use crate::doors::lance::error::{Code, Error, Result};
use crate::doors::lance::scope::Scope;
use crate::doors::lance::tables;
use crate::engine::data::{self, Fault};
use crate::front::header;

/// What the client may use: several query vectors and structured full-text queries, but neither
/// uploads in parts nor blob routes.
const FEATURE_LEVEL: HeaderValue = HeaderValue::from_static("0.3.0");

/// The client retries a 409, which cannot help with these, and reports any 404 as a missing table.
const BAD_REQUESTS: [Code; 8] = [
    Code::NamespaceAlreadyExists,
    Code::NamespaceNotEmpty,
    Code::TableAlreadyExists,
    Code::IndexAlreadyExists,
    Code::TagAlreadyExists,
    Code::TagNotFound,
    Code::ColumnNotFound,
    Code::InvalidTableState,
];

pub(super) async fn translate(
    State(services): State<Arc<Services>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(scope) = scope_of(&request) else { return next.run(request).await };
    request.extensions_mut().insert(scope);
    // The client lends its headers to a client of the spec, which alone sends a delimiter.
    let query = request.uri().query().unwrap_or_default();
    if form_urlencoded::parse(query.as_bytes()).any(|(name, _)| name == "delimiter") {
        return next.run(request).await;
    }
    request.extensions_mut().insert(Dialect::LanceDb);
    let mut response = answer(services, request, next).await.into_response();
    if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::CONFLICT) {
        let (mut parts, error) = json_of(response).await;
        if BAD_REQUESTS.iter().any(|code| error["code"] == *code as u8) {
            parts.status = StatusCode::BAD_REQUEST;
        }
        response = (parts, Json(error)).into_response();
    }
    response.headers_mut().insert("phalanx-version", FEATURE_LEVEL);
    response
}

/// `db://vectors/ml` is the namespace `ml` in the bucket `vectors`. So is `db://vectors` with a
/// host that ends in `/ml` or `/vectors/ml`.
fn scope_of(request: &Request) -> Option<Scope> {
    let database = header(request.headers(), "x-lancedb-database").filter(|it| !it.is_empty())?;
    let prefix = header(request.headers(), "x-lancedb-database-prefix").unwrap_or_default();
    let in_path = request.extensions().get::<Scope>().map_or(&[][..], |scope| &scope.0);
    let in_path = in_path.iter().map(String::as_str);
    let below = in_path.enumerate().filter(|part| *part != (0, database)).map(|(_, part)| part);
    let parts = [database].into_iter().chain(below).chain(prefix.split('/'));
    Some(Scope(parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()))
}

async fn answer(services: Arc<Services>, mut request: Request, next: Next) -> Result<Response> {
    let path = request.uri().path().to_owned();
    let segments: Vec<_> = path.split('/').skip(2).collect();
    Ok(match (request.method().clone(), segments.as_slice()) {
        // As when embedded: the written tables of one namespace, by their bare names.
        (Method::GET, ["table"] | ["namespace", _, "table", "list"]) => {
            let query = request.uri().query().unwrap_or_default();
            if let Ok(uri) = format!("{path}?{query}&include_declared=false").parse() {
                *request.uri_mut() = uri;
            }
            tables::list.call(request, services).await
        }
        (Method::POST, ["table", _, "describe"]) => {
            describe(DataCall::from_request(request, &services).await?).await?.into_response()
        }
        (Method::POST, ["table", _, "tags", "list"]) => {
            let (parts, mut json) = json_of(next.run(request).await).await;
            let bare = json.get_mut("tags").map(Value::take);
            (parts, Json(bare.unwrap_or(json))).into_response()
        }
        (Method::POST, ["table", _, "rename"]) => {
            let (parts, body) = request.into_parts();
            let mut fields: Map<_, _> =
                json_object(body).await?.into_pairs()?.into_iter().collect();
            if let Some(namespace) = fields.remove("new_namespace") {
                fields.insert("new_namespace_id".to_owned(), namespace);
            }
            next.run(Request::from_parts(parts, Body::from(Value::from(fields).to_string()))).await
        }
        _ => next.run(request).await,
    })
}

/// Takes apart a reply that one of our own handlers made from JSON.
async fn json_of(response: Response) -> (http::response::Parts, Value) {
    let (mut parts, body) = response.into_parts();
    parts.headers.remove(CONTENT_LENGTH);
    let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
    (parts, serde_json::from_slice(&bytes).unwrap_or_default())
}

/// Always with the version and the schema, in Lance's names for types, and never with keys.
async fn describe(mut call: DataCall) -> Result<Json<Value>> {
    let revision = revision(&mut call.fields)?;
    let describe = |dataset: Dataset| async move {
        let schema = JsonSchema::try_from(&Schema::from(dataset.schema())).map_err(|error| {
            let reason = data::Error::from(error);
            let advice = "open this table with lancedb.connect_namespace";
            data::Error::new(Fault::Unsupported, format!("{reason}; {advice}"))
        })?;
        Ok(json!({ "version": dataset.version_id(), "schema": schema, "location": dataset.uri() }))
    };
    call.read(revision, describe).await.map(Json).map_err(|error| match error.code {
        // To LanceDB, a table that is only declared is not there yet.
        Code::InvalidTableState => Error::new(Code::TableNotFound, error.message),
        _ => error,
    })
}
