//! The Lance Namespace REST door.

mod call;
#[cfg(feature = "engine")]
mod data;
mod details;
mod error;
mod namespaces;
mod scope;
mod tables;
mod unsupported;
mod vending;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use tower::ServiceBuilder;

use crate::doors::Services;
use crate::front::Door;

pub(crate) fn door(services: &Arc<Services>) -> Door {
    let routes = Router::new()
        .route("/v1/namespace/{id}/create", post(namespaces::create))
        .route("/v1/namespace/{id}/list", get(namespaces::list))
        .route("/v1/namespace/{id}/describe", post(namespaces::describe))
        .route("/v1/namespace/{id}/exists", post(namespaces::exists))
        .route("/v1/namespace/{id}/drop", post(namespaces::drop))
        .route("/v1/namespace/{id}/table/list", get(tables::list))
        .route("/v1/table", get(tables::list_all))
        .route("/v1/table/{id}/declare", post(tables::declare))
        .route("/v1/table/{id}/describe", post(tables::describe))
        .route("/v1/table/{id}/exists", post(tables::exists))
        .route("/v1/table/{id}/register", post(tables::register))
        .route("/v1/table/{id}/deregister", post(tables::deregister))
        .route("/v1/table/{id}/rename", post(tables::rename))
        .route("/v1/table/{id}/drop", post(tables::drop))
        .route("/v1/table/{id}/stats", post(details::stats))
        .route("/v1/table/{id}/version/list", post(details::list_versions))
        .route("/v1/table/{id}/version/describe", post(details::describe_version))
        .route("/v1/table/{id}/tags/list", post(details::list_tags))
        .route("/v1/table/{id}/tags/version", post(details::tag_version));
    #[cfg(feature = "engine")]
    let routes = data::add_to(routes, services);
    let routes = routes
        .fallback(unsupported::operation)
        .method_not_allowed_fallback(unsupported::method)
        .with_state(Arc::clone(services));
    let scoped = ServiceBuilder::new().map_request(scope::take_from_path).service(routes);
    Door {
        router: Router::new().fallback_service(scoped),
        reject: error::reject,
        is_public: |_| false,
    }
}
