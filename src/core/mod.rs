//! The objects, the catalog and the rights to them. It knows no HTTP and no table format's files.

pub(crate) mod auth;
pub(crate) mod catalog;
pub(crate) mod store;
