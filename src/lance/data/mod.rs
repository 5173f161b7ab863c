//! The operations that read and write rows, which only the engine build has.

mod columns;
mod download;
mod fields;
mod history;
mod indices;
mod lancedb;
mod query;
mod request;
mod text_query;
mod upload;
mod write;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::post;

use super::error::{Code, Error};
use crate::engine::data::{self, Fault};
use crate::services::Services;

/// Also has all of `routes` understand LanceDB's `db://` client.
pub(super) fn add_to(
    routes: Router<Arc<Services>>,
    services: &Arc<Services>,
) -> Router<Arc<Services>> {
    let operations = [
        ("query", post(query::query)),
        ("count_rows", post(query::count)),
        ("explain_plan", post(query::explain)),
        ("analyze_plan", post(query::analyze)),
        ("create", post(write::create)),
        ("insert", post(write::insert)),
        ("merge_insert", post(write::merge)),
        ("update", post(write::update)),
        ("delete", post(write::delete)),
        ("create_index", post(indices::create)),
        ("create_scalar_index", post(indices::create_scalar)),
        ("index/list", post(indices::list)),
        ("index/{index_name}/stats", post(indices::stats)),
        ("index/{index_name}/drop", post(indices::remove)),
        ("add_columns", post(columns::add)),
        ("alter_columns", post(columns::alter)),
        ("drop_columns", post(columns::remove)),
        ("schema_metadata/update", post(columns::update_schema_metadata)),
        ("update_field_metadata", post(columns::update_field_metadata)),
        ("restore", post(history::restore)),
        ("tags/create", post(history::create_tag)),
        ("tags/update", post(history::update_tag)),
        ("tags/delete", post(history::delete_tag)),
        ("branches/create", post(history::create_branch)),
        ("branches/list", post(history::list_branches)),
        ("branches/delete", post(history::delete_branch)),
    ];
    let routes = operations.into_iter().fold(routes, |routes, (operation, handler)| {
        routes.route(&format!("/v1/table/{{id}}/{operation}"), handler)
    });
    routes.layer(from_fn_with_state(Arc::clone(services), lancedb::translate))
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
            Fault::Internal => Code::Internal,
        };
        Self::new(code, error.message)
    }
}
