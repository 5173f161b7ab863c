//! The Iceberg REST door. A warehouse is a bucket, and is the `{prefix}` of the routes.

mod call;
mod commits;
mod config;
mod entries;
mod error;
mod json;
mod listed;
mod logs;
mod namespaces;
mod oauth;
mod parts;
mod reply;
mod stored;
mod table_metadata;
mod tables;
#[cfg(test)]
mod tests;
mod times;
mod turns;
mod vending;
mod views;
mod weight;

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, get, on, post};
use http::{Method, StatusCode, Uri};

use crate::doors::Services;
use crate::front::Door;
use error::Error;

const TOKEN_PATH: &str = "/v1/oauth/tokens";

pub(crate) fn door(services: &Arc<Services>) -> Door {
    const NAMESPACE: &str = "namespaces/{namespace}";
    const TABLE: &str = "namespaces/{namespace}/tables/{table}";
    const VIEW: &str = "namespaces/{namespace}/views/{view}";
    let Routes { router, advertised } = Routes::default()
        .add(Method::GET, "namespaces", namespaces::list)
        .add(Method::POST, "namespaces", namespaces::create)
        .add(Method::GET, NAMESPACE, namespaces::load)
        .add(Method::HEAD, NAMESPACE, namespaces::exists)
        .add(Method::DELETE, NAMESPACE, namespaces::drop)
        .add(Method::POST, "namespaces/{namespace}/properties", namespaces::update_properties)
        .add(Method::GET, "namespaces/{namespace}/tables", entries::list)
        .add(Method::POST, "namespaces/{namespace}/tables", tables::create)
        .add(Method::POST, "namespaces/{namespace}/register", tables::register)
        .add(Method::GET, TABLE, entries::load)
        .add(Method::HEAD, TABLE, entries::exists)
        .add(Method::POST, TABLE, tables::commit)
        .add(Method::DELETE, TABLE, entries::drop)
        .add(Method::GET, &format!("{TABLE}/credentials"), tables::credentials)
        .add(Method::POST, &format!("{TABLE}/metrics"), tables::report_metrics)
        .add(Method::POST, "tables/rename", entries::rename)
        .add(Method::POST, "transactions/commit", tables::commit_many)
        .add(Method::GET, "namespaces/{namespace}/views", entries::list)
        .add(Method::POST, "namespaces/{namespace}/views", views::create)
        .add(Method::GET, VIEW, entries::load)
        .add(Method::HEAD, VIEW, entries::exists)
        .add(Method::POST, VIEW, views::commit)
        .add(Method::DELETE, VIEW, entries::drop)
        .add(Method::POST, "views/rename", entries::rename);
    let advertised = Arc::from(advertised);
    let router = router
        .route("/v1/config", get(move |target| config::describe(target, advertised)))
        .route(TOKEN_PATH, post(oauth::issue_token))
        .fallback(|method, uri| unserved(StatusCode::NOT_FOUND, method, uri))
        .method_not_allowed_fallback(|method, uri| {
            unserved(StatusCode::METHOD_NOT_ALLOWED, method, uri)
        })
        .with_state(Arc::clone(services));
    Door { router, reject: error::reject, is_public: |path| path == TOKEN_PATH }
}

/// Builds the router and the list in `/v1/config` together, so that they cannot differ.
#[derive(Default)]
struct Routes {
    router: Router<Arc<Services>>,
    advertised: Vec<String>,
}

impl Routes {
    /// Serves `path` with a prefix and without.
    fn add<T: 'static>(
        mut self,
        method: Method,
        path: &str,
        handler: impl Handler<T, Arc<Services>>,
    ) -> Self {
        let prefixed = format!("/v1/{{prefix}}/{path}");
        self.advertised.push(format!("{method} {prefixed}"));
        let route = on(MethodFilter::try_from(method).expect("a standard method"), handler);
        self.router =
            self.router.route(&prefixed, route.clone()).route(&format!("/v1/{path}"), route);
        self
    }
}

async fn unserved(status: StatusCode, method: Method, uri: Uri) -> Error {
    let message = format!(
        "this Iceberg REST catalog does not serve {method} {}. Its URI has no path, and GET \
         /v1/config lists its endpoints",
        uri.path()
    );
    Error::new(status, "UnsupportedOperationException", message)
}
