//! The operations that read and write rows, which only the engine build has.

mod columns;
mod download;
mod fields;
mod history;
mod indices;
mod lancedb;
mod query;
mod request;
#[cfg(test)]
mod tests;
mod text_query;
mod upload;
mod write;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::post;

use super::error::{Code, Error};
use crate::doors::Services;
use crate::engine::data::{self, Fault};

/// Also has all of `routes` understand LanceDB's `db://` client.
pub(super) fn add_to(
    routes: Router<Arc<Services>>,
    services: &Arc<Services>,
) -> Router<Arc<Services>> {
    routes
        .route("/v1/table/{id}/query", post(query::query))
        .route("/v1/table/{id}/count_rows", post(query::count))
        .route("/v1/table/{id}/explain_plan", post(query::explain))
        .route("/v1/table/{id}/analyze_plan", post(query::analyze))
        .route("/v1/table/{id}/create", post(write::create))
        .route("/v1/table/{id}/insert", post(write::insert))
        .route("/v1/table/{id}/merge_insert", post(write::merge))
        .route("/v1/table/{id}/update", post(write::update))
        .route("/v1/table/{id}/delete", post(write::delete))
        .route("/v1/table/{id}/create_index", post(indices::create))
        .route("/v1/table/{id}/create_scalar_index", post(indices::create_scalar))
        .route("/v1/table/{id}/index/list", post(indices::list))
        .route("/v1/table/{id}/index/{index_name}/stats", post(indices::stats))
        .route("/v1/table/{id}/index/{index_name}/drop", post(indices::remove))
        .route("/v1/table/{id}/add_columns", post(columns::add))
        .route("/v1/table/{id}/alter_columns", post(columns::alter))
        .route("/v1/table/{id}/drop_columns", post(columns::remove))
        .route("/v1/table/{id}/schema_metadata/update", post(columns::update_schema_metadata))
        .route("/v1/table/{id}/update_field_metadata", post(columns::update_field_metadata))
        .route("/v1/table/{id}/restore", post(history::restore))
        .route("/v1/table/{id}/tags/create", post(history::create_tag))
        .route("/v1/table/{id}/tags/update", post(history::update_tag))
        .route("/v1/table/{id}/tags/delete", post(history::delete_tag))
        .route("/v1/table/{id}/branches/create", post(history::create_branch))
        .route("/v1/table/{id}/branches/list", post(history::list_branches))
        .route("/v1/table/{id}/branches/delete", post(history::delete_branch))
        .layer(from_fn_with_state(Arc::clone(services), lancedb::translate))
}

impl From<data::Error> for Error {
    fn from(error: data::Error) -> Self {
        let code = match error.fault {
            Fault::Invalid => Code::InvalidInput,
            Fault::Unsupported => Code::Unsupported,
            Fault::SchemaMismatch => Code::SchemaMismatch,
            Fault::Unwritten => Code::InvalidTableState,
            Fault::TableExists => Code::TableAlreadyExists,
            Fault::NoSuchColumn => Code::ColumnNotFound,
            Fault::NoSuchVersion => Code::VersionNotFound,
            Fault::NoSuchIndex => Code::IndexNotFound,
            Fault::IndexExists => Code::IndexAlreadyExists,
            Fault::NoSuchTag => Code::TagNotFound,
            Fault::TagExists => Code::TagAlreadyExists,
            Fault::NoSuchBranch => Code::BranchNotFound,
            Fault::BranchExists => Code::BranchAlreadyExists,
            Fault::Conflict => Code::ConcurrentModification,
            Fault::DiskFull => {
                let status = http::StatusCode::INSUFFICIENT_STORAGE;
                return Self::new(Code::Internal, error.message).with_status(status);
            }
            Fault::Internal => Code::Internal,
        };
        Self::new(code, error.message)
    }
}
