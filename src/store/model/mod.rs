//! The values that the store takes and gives.

pub(crate) mod acl;
pub(crate) mod bucket_name;
pub(crate) mod checksum;
pub(crate) mod folder;
pub(crate) mod listing;
pub(crate) mod object;
pub(crate) mod precondition;
pub(crate) mod remote;
pub(crate) mod restoration;
pub(crate) mod retention;
pub(crate) mod scan;
pub(crate) mod upload;
pub(crate) mod version_id;
pub(crate) mod versioning;
