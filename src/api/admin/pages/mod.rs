//! The pages, and the forms that they post.

pub(super) mod confirm;
mod contents;
pub(super) mod deletion;
mod deregistered;
pub(super) mod forms;
pub(super) mod home;
mod iceberg_table;
mod lance_table;
pub(super) mod listing;
pub(super) mod object;
pub(super) mod object_access;
pub(super) mod object_changes;
pub(super) mod objects;
mod place;
pub(super) mod requests;
mod shown;
pub(super) mod table;
pub(super) mod versions;

type Page = super::error::Result<axum::response::Html<String>>;

/// The rows of a list that one page shows.
const PAGE_SIZE: usize = 50;
