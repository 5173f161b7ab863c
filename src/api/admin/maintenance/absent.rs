//! The build without the engine.

use maud::{Markup, html};

pub(super) use self::refuse as start;
use crate::error::{Error, NEEDS_ENGINE, needs_engine};
use crate::html::card;
use crate::visit::Visit;
use mini_catalog::{Kind, Table};

pub(super) async fn refuse() -> Error {
    needs_engine()
}

pub(super) fn controls(visit: &Visit, table: &Table, exemption: Option<String>) -> Markup {
    card(html! {
        @if let Some(exemption) = exemption {
            p { (exemption) }
        } @else if table.kind == Kind::LanceTable {
            p { (visit.services.maintenance.settings) }
        }
        @if table.kind == Kind::LanceTable {
            p.muted { "Compacting, reindexing and cleaning up each " (NEEDS_ENGINE) }
        } @else {
            p.muted { "Compacting this table " (NEEDS_ENGINE) }
        }
    })
}
