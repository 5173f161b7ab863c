//! A table's rows. Reading them needs the engine, and without it the routes say how to get it.

#[cfg(not(feature = "engine"))]
mod absent;
#[cfg(feature = "engine")]
mod choices;
#[cfg(feature = "engine")]
mod explorer;
#[cfg(feature = "engine")]
mod grid;
#[cfg(feature = "engine")]
mod python;
#[cfg(feature = "engine")]
mod sample;
#[cfg(feature = "engine")]
mod source;
#[cfg(feature = "engine")]
mod value;

#[cfg(not(feature = "engine"))]
use {absent as explorer, absent as sample, absent as value};

pub(super) use sample::placeholder;

use super::access::Caller;
use super::html;
use super::operations::admin;
use mini_catalog::TableId;
use mini_http::routes::{Routes, get};

pub(super) fn add_to(routes: Routes<Caller>) -> Routes<Caller> {
    routes
        .route("/table/sample", get(admin("SampleRows"), sample::rows))
        .route("/table/rows", get(admin("RowsPage"), explorer::page))
        .route("/table/value", get(admin("ValuePage"), value::page))
        .route("/table/value/bytes", get(admin("ValueBytes"), value::bytes))
}

/// `text` as a link to a Lance table's rows, in a build that can show them.
pub(super) fn link(id: &TableId, at: (&str, &str), text: &str) -> maud::Markup {
    let address = html::url("/table/rows", &[("id", &id.to_string()), at]);
    maud::html! { @if cfg!(feature = "engine") { a href=(address) { (text) } } @else { (text) } }
}
