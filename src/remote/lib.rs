//! A remote mount: a prefix on another S3 service, as a read-only bucket.
//!
//! A [`Mount`] sends the far side nothing but GET, HEAD and LIST. It fetches the blocks that are
//! read, once however many readers want them, and keeps them in the [`Cache`] under their object's
//! ETag, so a reply is never of two versions. Listings are never cached. Only the files that Lance
//! names at random, and never changes, are served without asking whether they still stand.

mod cache;
mod fetches;
mod heads;
mod lifetime;
mod link;
mod listing;
mod mount;
mod source;

pub use cache::Cache;
pub use mount::Mount;
pub use source::Source;
