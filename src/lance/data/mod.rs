//! The operations that read and write rows.

use std::sync::Arc;

use axum::Router;

use crate::services::Services;

pub(super) fn add_to(routes: Router<Arc<Services>>, _: &Arc<Services>) -> Router<Arc<Services>> {
    routes
}
