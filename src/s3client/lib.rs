//! A bucket on another S3 service, found as the AWS tools find it: by a profile, variables, an
//! endpoint and a region.
//!
//! A [`Bucket`] has no call that replaces or deletes an object. Each call is tried again while its
//! failure may pass, and an [`Error`] says what to do about the rest. None holds a secret.

mod connect;
mod error;
mod read;
mod reader;
mod transport;
mod write;

pub use connect::{Bucket, Settings};
pub use error::{Error, Kind, Result};
pub use read::{Headers, Object};
pub use reader::{Page, PageQuery, Reader, Setback};
pub use transport::Transport;
pub use write::{Part, Upload};
