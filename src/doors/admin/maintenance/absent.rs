//! The build without the engine.

use http::StatusCode;
use maud::{Markup, html};

pub(super) use self::{
    refuse as history, refuse as progress, refuse as rows, refuse as run, refuse as runs,
    refuse as start,
};
use crate::core::catalog::Table;
use crate::doors::admin::error::Error;
use crate::doors::admin::html::card;
use crate::doors::admin::visit::Visit;
use crate::maintenance::NEEDS_ENGINE;

pub(super) async fn refuse() -> Error {
    Error::new(StatusCode::NOT_IMPLEMENTED, format!("this {NEEDS_ENGINE}"))
}

pub(super) fn placeholder(_: &Table) -> Markup {
    card(html! { p.muted { "Reading rows " (NEEDS_ENGINE) } })
}

pub(super) fn controls(visit: &Visit, _: &Table) -> Markup {
    card(html! {
        p { (visit.services.settings.maintenance) }
        p.muted { "Compacting, reindexing and cleaning up each " (NEEDS_ENGINE) }
    })
}
