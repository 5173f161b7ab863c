//! The admin door: pages for people, a JSON API for the subcommands, and metrics.

mod access;
mod api;
mod assets;
mod changes;
mod error;
mod html;
mod iceberg_metadata;
mod login;
mod lookup;
mod maintenance;
mod metrics;
mod pages;
mod sessions;
mod snippets;
mod throttle;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use http::StatusCode;

use crate::doors::Services;
use crate::front::Door;
use access::Gate;
use error::Error;
use pages::{confirm, forms, home, listing, objects, requests, table};

pub(crate) fn door(services: &Arc<Services>) -> Door {
    let gate = Arc::new(Gate::new(services));
    let guarded = Router::new()
        .route("/", get(home::page))
        .route("/tables", get(listing::all_tables))
        .route("/namespace", get(listing::namespace))
        .route("/table", get(table::page))
        .route("/objects", get(objects::page))
        .route("/download", get(objects::download))
        .route("/requests", get(requests::page))
        .route("/bucket/create", post(forms::create_bucket))
        .route("/namespace/create", post(forms::create_namespace))
        .route("/namespace/drop", get(confirm::drop_namespace).post(forms::drop_namespace))
        .route("/table/register", post(forms::register))
        .route("/table/deregister", get(confirm::deregister).post(forms::deregister))
        .route("/table/drop", get(confirm::drop_table).post(forms::drop_table))
        .route("/logout", post(login::log_out).with_state(Arc::clone(&gate)))
        .route("/metrics", get(metrics::text))
        .route("/api/v1/buckets", get(api::buckets))
        .route("/api/v1/namespaces", get(api::namespaces))
        .route("/api/v1/namespace", get(api::namespace))
        .route("/api/v1/namespace/create", post(api::create_namespace))
        .route("/api/v1/namespace/drop", post(api::drop_namespace))
        .route("/api/v1/tables", get(api::tables))
        .route("/api/v1/table", get(api::table))
        .route("/api/v1/table/declare", post(api::declare))
        .route("/api/v1/table/drop", post(api::drop_table));
    let guarded = maintenance::add_to(guarded)
        .fallback(async || Error::new(StatusCode::NOT_FOUND, "the admin has no such page"))
        .method_not_allowed_fallback(async || {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, "this address does not take that method")
        })
        .layer(from_fn_with_state(Arc::clone(&gate), access::guard));
    let router = assets::routes()
        .route("/login", get(login::page).post(login::log_in).with_state(gate))
        .merge(guarded)
        .layer(map_response(assets::confine));
    Door {
        router,
        reject: |rejection| Error::from(rejection).into_response(),
        // A session or the admin password will do here, which the front knows nothing of.
        is_public: |_| true,
    }
}
