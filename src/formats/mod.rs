//! What the table formats keep in their files.

pub(crate) mod lance;
