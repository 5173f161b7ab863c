//! Maintenance. It needs the engine, and without it says how to get it.

#[cfg(not(feature = "engine"))]
mod absent;
mod api;
#[cfg(feature = "engine")]
mod panel;
#[cfg(feature = "engine")]
mod question;
mod runs;

#[cfg(not(feature = "engine"))]
use absent as panel;
use maud::Markup;

use super::access::Caller;
use super::html;
use super::operations::admin;
use super::visit::Visit;
use mini_catalog::{Kind, Table};
use mini_http::routes::{Routes, get, post};
use mini_maintenance::jobs::SWITCH;

pub(super) fn add_to(routes: Routes<Caller>) -> Routes<Caller> {
    routes
        .route("/api/v1/maintenance/run", post(admin("RunMaintenance"), api::run))
        .route("/api/v1/maintenance/progress", get(admin("MaintenanceProgress"), api::progress))
        .route("/api/v1/maintenance/history", get(admin("MaintenanceHistory"), api::history))
        .route("/table/maintenance", get(admin("MaintenancePanel"), runs::panel))
        .route("/table/maintenance", post(admin("RunMaintenance"), panel::start))
}

/// `switches` are the values that the table's own files give [`SWITCH`].
pub(super) fn section(visit: &Visit, table: &Table, switches: &[String]) -> Markup {
    let in_catalog = table.properties.get(SWITCH).filter(|_| table.kind == Kind::LanceTable);
    let exemption = if visit.services.store.buckets().folder(table.id.bucket()).is_some() {
        Some("it is in a mount".to_owned())
    } else {
        let is_off = switches.iter().chain(in_catalog).any(|it| it.eq_ignore_ascii_case("false"));
        is_off.then(|| format!("it has {SWITCH}=false"))
    };
    let exemption = exemption
        .map(|reason| format!("This table is exempt from automatic maintenance, since {reason}."));
    html::section("Maintenance", panel::controls(visit, table, exemption))
}
