//! What the APIs onto the catalog share, so that each keeps only what its protocol makes different.
//!
//! An operation is a row in its API's table and a handler. [`call`] takes a request from the one to
//! the other: it bounds and parses the body, runs the handler off the async threads, and lets the
//! protocol word any error. [`Context`] is who calls, with the table policies that bear on them.

pub mod call;
mod context;
pub mod lenders;
pub mod policy;
mod services;
pub mod tables;

pub use context::Context;
pub use services::Services;
