//! What the table formats keep in their files. Nothing here knows HTTP.

pub(crate) mod iceberg;
pub(crate) mod lance;
