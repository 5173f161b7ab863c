//! A small lakehouse in one process: S3, a Lance Namespace catalog and an Iceberg REST catalog.
//!
//! The interface is the command line and the network protocols. `docs/architecture.md` describes
//! the inside: each of these modules is a layer, and `scripts/check-layers` has their order.

mod cli;
mod core;
mod doors;
#[cfg(feature = "engine")]
mod engine;
mod formats;
mod front;
mod maintenance;
mod server;
mod util;

pub use cli::main;
