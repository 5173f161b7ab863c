//! The admin door: pages for people, a JSON API for the subcommands, and metrics.

mod access;
mod assets;
mod error;
mod html;
mod login;
mod lookup;
mod maintenance;
mod sessions;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use http::StatusCode;

use crate::front::Door;
use crate::services::Services;
use access::Gate;
use error::Error;

pub(crate) fn door(services: &Arc<Services>) -> Door {
    let gate = Arc::new(Gate::new(services));
    let guarded =
        Router::new().route("/logout", post(login::log_out).with_state(Arc::clone(&gate)));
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
