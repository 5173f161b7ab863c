//! A small lakehouse in one process: S3, a Lance Namespace catalog and an Iceberg REST catalog.
//!
//! The interface is the command line and the network protocols. `docs/architecture.md` describes
//! the inside.

mod admin;
mod auth;
mod catalog;
mod cli;
mod clock;
mod control;
mod data_dir;
mod db;
#[cfg(feature = "engine")]
mod engine;
mod fail;
mod front;
#[cfg(feature = "iceberg")]
mod iceberg;
mod lance;
mod listen;
mod maintenance;
mod malloc;
mod manifest;
mod random;
mod request_log;
mod s3;
mod server;
mod services;
mod settings;
mod store;
mod sts;
mod table_files;
mod task;
#[cfg(test)]
mod testing;

pub use cli::main;
