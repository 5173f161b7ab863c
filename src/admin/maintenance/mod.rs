//! Maintenance and sample rows.

use axum::Router;
use maud::{Markup, html};

use super::visit::Visit;
use crate::catalog::Table;

/// Adds routes, which end up behind the login and the check on forms.
pub(super) fn add_to(routes: Router) -> Router {
    routes
}

/// The part of a Lance table's page that follows its schema and indices. May block.
pub(super) fn sections(_: &Visit, _: &Table) -> Markup {
    html! {}
}
