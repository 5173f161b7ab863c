//! Maintenance and sample rows. Both need the engine, and without it say how to get it.

#[cfg(not(feature = "engine"))]
mod absent;
#[cfg(feature = "engine")]
mod api;
#[cfg(feature = "engine")]
mod panel;
#[cfg(feature = "engine")]
mod question;
#[cfg(feature = "engine")]
mod sample;

use axum::Router;
use axum::routing::{get, post};
use maud::{Markup, html};
#[cfg(not(feature = "engine"))]
use {absent as api, absent as panel, absent as sample};

use super::html::section;
use super::visit::Visit;
use crate::core::catalog::Table;

/// Adds routes, which end up behind the login and the check on forms.
pub(super) fn add_to(routes: Router) -> Router {
    routes
        .route("/api/v1/maintenance/run", post(api::run))
        .route("/api/v1/maintenance/progress", get(api::progress))
        .route("/api/v1/maintenance/history", get(api::history))
        .route("/table/maintenance", get(panel::runs).post(panel::start))
        .route("/table/sample", get(sample::rows))
}

/// The part of a Lance table's page that follows its schema and indices.
pub(super) fn sections(visit: &Visit, table: &Table) -> Markup {
    html! {
        (section("Sample rows", sample::placeholder(table)))
        (section("Maintenance", panel::controls(visit, table)))
    }
}
