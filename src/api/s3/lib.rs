//! The S3 API. Every request has one row in the table of routes, whose rights are checked before
//! its handler runs. A header or a parameter that would change the outcome is obeyed or refused.
//!
//! Each module uses only those before it:
//!
//! 1. `wire`: values and errors as they travel. s3s gives the types and their XML.
//! 2. `call`: what a handler gets.
//! 3. `access`: the rights that a call needs, and the way to its key and its version.
//! 4. `handlers`: the operations, by family.
//! 5. `routes`: the table of operations.
//! 6. `router`: finds a request's row, before the HTTP layer checks its signature and its rights.
//! 7. `api`: joins these to the HTTP layer.
//! 8. `in_process`: the same operations, for the admin page.

mod access;
mod api;
mod call;
mod handlers;
mod in_process;
mod router;
mod routes;
mod wire;

pub use api::api;
pub use call::{Proposal, Review};
pub use in_process::{Client, Refusal};
