//! Reads Lance's manifests and reads and writes Iceberg's metadata, in every build. It also has
//! what an import sends, and what tells pictures and JSON for a preview.
//!
//! A file may come from any client, so damage is an error and never a panic. An Iceberg commit is a
//! function from one metadata file to the next, with no I/O. Nothing here knows HTTP.

mod borrowed;
pub mod export;
pub mod handover;
pub mod iceberg;
pub mod image;
pub mod import;
pub mod json;
pub mod lance;
pub mod transfer;

pub use borrowed::read_borrowed;
