//! The admin: pages for people, a JSON API for the subcommands, and metrics.
//!
//! Only the login and the assets are public. Every other route stands behind one guard, which
//! checks the caller and that a change does not come from another site's page.

mod access;
mod arguments;
mod assets;
mod changes;
mod cloud;
mod download;
mod error;
mod exposure;
mod feedback;
mod html;
mod iceberg_metadata;
mod loans;
mod login;
mod lookup;
mod maintenance;
mod metrics;
mod operations;
mod pages;
mod routes;
mod rows;
mod s3;
mod sessions;
mod settings;
mod shell;
mod snapshots;
mod snippets;
mod table_settings;
mod throttle;
mod transfer;
mod trash;
mod upload;
mod visit;

pub use access::Login;
pub use error::NEEDS_ENGINE;
pub use routes::api;
