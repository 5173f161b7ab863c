//! What the table formats keep in their files, and what an import sends. Nothing here knows HTTP.

pub(crate) mod iceberg;
pub(crate) mod image;
pub(crate) mod import;
pub(crate) mod json;
pub(crate) mod lance;
