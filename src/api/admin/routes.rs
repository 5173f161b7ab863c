//! The table of operations, and how a request finds its row.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;

use super::access::{Caller, Gate, Login};
use super::error::Error;
use super::operations::{admin, lengthy, public, streamed};
use super::pages::{
    confirm, deletion, forms, home, listing, object, object_access, object_changes, objects,
    requests, table, versions,
};
use super::{
    access, assets, cloud, login, maintenance, metrics, rows, settings, shell, snapshots,
    table_settings, transfer, trash,
};
use mini_api_common::Services;
use mini_api_common::call::{blocking, bodiless};
use mini_http::routes::{Route, Routes, get, post};
use mini_http::{Admitted, AnyApi, Api, Operation, Rejection, Rights};

fn routes() -> Routes<Caller> {
    let no_page = async || Error::new(StatusCode::NOT_FOUND, "the admin has no such page");
    let no_method = async || {
        Error::new(StatusCode::METHOD_NOT_ALLOWED, "this address does not take that method")
    };
    let routes = Routes::new(admin(Operation::UNKNOWN), no_page, no_method)
        .route("/login", get(public("LoginPage"), login::page))
        .route("/login", post(public("LogIn"), login::log_in))
        .route("/logout", post(admin(access::LOG_OUT), login::log_out))
        .route("/", get(admin("HomePage"), bodiless(home::page)))
        .route("/tables", get(admin("TablesPage"), blocking(listing::all_tables)))
        .route("/namespace", get(admin("NamespacePage"), blocking(listing::namespace)))
        .route("/table", get(admin("TablePage"), blocking(table::page)))
        .route("/objects", get(admin("ObjectsPage"), blocking(objects::page)))
        .route("/versions", get(admin("VersionsPage"), blocking(versions::page)))
        .route("/objects/delete", get(admin("DeleteObjectsPage"), blocking(deletion::ask)))
        .route("/objects/delete", post(lengthy("DeleteObjects"), blocking(deletion::answer)))
        .route("/folder/create", post(admin("CreateFolder"), blocking(object_changes::make_folder)))
        .route("/download", get(admin("Download"), object::download))
        .route("/object", get(admin("ObjectPage"), object::page))
        .route("/object/image", get(admin("ObjectImage"), object::image))
        .route("/object/upload", post(streamed("UploadObject"), object_changes::upload))
        .route("/object/delete", get(admin("DeleteObjectPage"), object_changes::ask_to_delete))
        .route("/object/delete", post(admin("DeleteObject"), object_changes::delete))
        .route("/object/restore", post(admin("RestoreObjectVersion"), object_changes::restore))
        .route("/object/private", post(admin("MakeObjectPrivate"), object_access::make_private))
        .route("/object/unarchive", post(admin("RestoreObject"), object_access::unarchive))
        .route("/requests", get(admin("RequestsPage"), requests::page))
        .route("/bucket/create", post(admin("CreateBucket"), blocking(forms::create_bucket)))
        .route(
            "/namespace/create",
            post(admin("CreateNamespace"), blocking(forms::create_namespace)),
        )
        .route(
            "/namespace/drop",
            get(admin("DropNamespacePage"), blocking(confirm::drop_namespace)),
        )
        .route("/namespace/drop", post(admin("DropNamespace"), blocking(forms::drop_namespace)))
        .route("/table/register", post(admin("RegisterTable"), blocking(forms::register)))
        .route(
            "/table/deregister",
            get(admin("DeregisterTablePage"), blocking(confirm::deregister)),
        )
        .route("/table/deregister", post(admin("DeregisterTable"), blocking(forms::deregister)))
        .route("/table/drop", get(admin("DropTablePage"), blocking(confirm::drop_table)))
        .route("/table/drop", post(admin("DropTable"), blocking(forms::drop_table)))
        .route("/metrics", get(admin("Metrics"), metrics::text))
        .route("/api/v1/buckets", get(admin("ListBuckets"), bodiless(shell::buckets)))
        .route("/api/v1/namespaces", get(admin("ListNamespaces"), blocking(shell::namespaces)))
        .route("/api/v1/namespace", get(admin("DescribeNamespace"), blocking(shell::namespace)))
        .route(
            "/api/v1/namespace/create",
            post(admin("CreateNamespace"), blocking(shell::create_namespace)),
        )
        .route(
            "/api/v1/namespace/drop",
            post(admin("DropNamespace"), blocking(shell::drop_namespace)),
        )
        .route("/api/v1/tables", get(admin("ListTables"), blocking(shell::tables)))
        .route("/api/v1/table", get(admin("DescribeTable"), blocking(shell::table)))
        .route("/api/v1/settings", get(admin("GetTableSettings"), blocking(table_settings::get)))
        .route(
            "/api/v1/settings",
            post(admin("ChangeTableSettings"), blocking(table_settings::change)),
        )
        .route("/api/v1/table/declare", post(admin("DeclareTable"), blocking(shell::declare)))
        .route("/api/v1/table/drop", post(admin("DropTable"), blocking(shell::drop_table)));
    let more = [
        assets::add_to,
        cloud::add_to,
        maintenance::add_to,
        rows::add_to,
        settings::add_to,
        snapshots::add_to,
        transfer::add_to,
        trash::add_to,
    ];
    more.into_iter().fold(routes, |routes, add_to| add_to(routes))
}

struct Admin {
    gate: Arc<Gate>,
    routes: Routes<Caller>,
    has_pages: bool,
}

pub fn api(services: &Arc<Services>, login: Login, port: u16, has_pages: bool) -> Arc<dyn AnyApi> {
    Arc::new(Admin {
        gate: Arc::new(Gate::new(services, login, port)),
        routes: routes(),
        has_pages,
    })
}

impl Api for Admin {
    const NAME: &str = "admin";
    type Plan = Route<Caller>;

    fn operations(&self) -> Vec<&'static str> {
        Vec::new()
    }

    async fn classify(
        &self,
        parts: &Parts,
        _: &mut Body,
        _: Option<&str>,
    ) -> (Operation, Self::Plan) {
        let found = self.routes.find(&parts.method, parts.uri.path());
        (found.operation, found.route)
    }

    async fn serve(&self, route: Self::Plan, request: Admitted<'_>) -> Response {
        let path = request.parts.uri.path();
        if !self.has_pages && !path.starts_with("/api/") && path != "/metrics" {
            let message = "the admin's pages are off; start mini without -admin.ui=false";
            return Error::new(StatusCode::NOT_FOUND, message).into_response();
        }
        let address = request.peer.ip().to_canonical();
        let caller = Caller { gate: Arc::clone(&self.gate), address, visit: None };
        match request.operation.rights {
            Rights::Public => route.serve(request.parts, request.body, caller).await,
            _ => access::guard(caller, (route, &self.routes), request).await,
        }
    }

    fn reject(rejection: Rejection, _: i64) -> Response {
        Error::from(rejection).into_response()
    }

    fn finish(response: &mut Response, _: i64) {
        assets::confine(response);
    }
}
