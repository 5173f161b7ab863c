//! The files behind keys, and the filesystems that they lie on.

pub(crate) mod digest;
pub(crate) mod exclusive;
mod handover;
pub(crate) mod mounts;
pub(crate) mod place;
pub(crate) mod reserve;
pub(crate) mod spelling;
pub(crate) mod stage;
pub(crate) mod tree;
mod volumes;
mod watches;
