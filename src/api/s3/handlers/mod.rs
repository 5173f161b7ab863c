//! The operations, a family to a file. Each gets a [`Call`](crate::call::Call) whose route's rights
//! have been checked.

pub(crate) mod acl;
pub(crate) mod archive;
pub(crate) mod attributes;
pub(crate) mod buckets;
pub(crate) mod control;
pub(crate) mod copy;
pub(crate) mod delete;
pub(crate) mod get;
pub(crate) mod intake;
pub(crate) mod lance_commits;
pub(crate) mod list;
pub(crate) mod list_versions;
pub(crate) mod lock;
pub(crate) mod multipart;
pub(crate) mod post;
pub(crate) mod put;
pub(crate) mod settings;
pub(crate) mod tagging;
