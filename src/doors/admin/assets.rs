//! The style sheet, script and icon, and the headers that keep a page to those.

use axum::Router;
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use http::HeaderValue;
use http::header::CONTENT_TYPE;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn routes() -> Router {
    Router::new()
        .route("/assets/admin.css", file("text/css", include_str!("assets/admin.css")))
        .route("/assets/admin.js", file("text/javascript", include_str!("assets/admin.js")))
        .route("/assets/icon.svg", file("image/svg+xml", include_str!("assets/icon.svg")))
}

fn file(content_type: &'static str, text: &'static str) -> MethodRouter {
    get(move || async move { ([(CONTENT_TYPE, content_type)], text) })
}

pub(super) async fn confine(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
