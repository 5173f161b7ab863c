//! Reading, writing, listing and deleting keys.

pub(crate) mod commit;
pub(crate) mod delete;
mod list;
pub(crate) mod read;
mod remote;
