//! What `mini import` and `mini export` call.

mod export;
mod file;
mod import;
mod objects;
mod rights;
#[cfg(feature = "engine")]
mod rows;
mod tables;

use super::access::Caller;
use super::operations::{admin, streamed};
use mini_api_common::call::blocking;
use mini_http::routes::{Routes, get, post};

pub(super) fn add_to(routes: Routes<Caller>) -> Routes<Caller> {
    routes
        .route("/api/v1/import/check", post(admin("CheckImport"), blocking(import::check)))
        .route("/api/v1/import/lend", post(admin("LendImportFolders"), import::lend))
        .route("/api/v1/import", post(streamed("Import"), import::run))
        .route("/api/v1/export/tables", get(admin("ListExportTables"), blocking(export::tables)))
        .route("/api/v1/export/files", get(admin("ListExportFiles"), blocking(export::files)))
        .route("/api/v1/export/file", get(admin("ExportFile"), export::file))
        .route("/api/v1/export/rows", post(admin("ExportRows"), file::send))
        .route("/api/v1/transfer/table", get(admin("FindCopiedTable"), blocking(tables::find)))
        .route("/api/v1/transfer/table", post(admin("NoteCopiedTable"), blocking(tables::note)))
        .route(
            "/api/v1/transfer/iceberg",
            get(admin("FindCopiedIceberg"), blocking(tables::find_iceberg)),
        )
        .route(
            "/api/v1/transfer/iceberg",
            post(admin("AdoptCopiedIceberg"), blocking(tables::adopt_iceberg)),
        )
        .route("/api/v1/transfer/hold", post(admin("HoldMaintenance"), tables::hold))
        .route("/api/v1/transfer/objects", get(admin("ListCopiedObjects"), blocking(objects::list)))
        .route("/api/v1/transfer/object", get(admin("ReadCopiedObject"), objects::read))
        .route("/api/v1/transfer/object", post(streamed("WriteCopiedObject"), objects::write))
}
