//! A bucket's S3 settings: their page, and the forms that change them through S3's operations.
//!
//! A form edits the setting's own document, and leaves the rest of it as it is.

mod change;
mod document;
mod edits;
mod effects;
mod page;
mod policy;
mod setting;
mod words;
mod xml;

use super::access::Caller;
use super::operations::{admin, lengthy};
use change::handler;
use mini_api_common::call::blocking;
use mini_http::routes::{Routes, get, post};
use setting::{BLOCK, CORS, LIFECYCLE, LOCK, POLICY, VERSIONING};

pub(super) fn add_to(routes: Routes<Caller>) -> Routes<Caller> {
    routes
        .route("/settings", get(admin("SettingsPage"), blocking(page::show)))
        .route(
            "/settings/versioning",
            post(admin("SetVersioning"), handler(&VERSIONING, edits::versioning)),
        )
        .route("/settings/public", post(admin("SetPublicAccess"), handler(&POLICY, edits::public)))
        .route("/settings/block", post(admin("SetAccessBlock"), handler(&BLOCK, edits::block)))
        .route("/settings/private", post(admin("MakeBucketPrivate"), change::make_private))
        .route("/settings/expiry", post(admin("SetExpiry"), handler(&LIFECYCLE, edits::expiry)))
        .route("/settings/cors", post(admin("SetCors"), handler(&CORS, edits::cors)))
        .route("/settings/retention", post(admin("SetRetention"), handler(&LOCK, edits::retention)))
        .route("/settings/document", get(admin("SettingsDocumentPage"), document::page))
        .route("/settings/document", post(lengthy("SetSettingsDocument"), document::save))
}
