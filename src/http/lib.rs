//! What every request passes before it reaches an API: health routes, the checks on `Host` and
//! `Origin`, authentication, authorisation and the request log. It knows APIs only as [`Api`].
//!
//! An API can serve only an [`Admitted`] request, whose caller has the rights that its
//! [`Operation`] declares. Bodies take bounded memory, however slow their clients are.
//!
//! Each line uses only those before it:
//!
//! 1. `headers`, `rejection`, `transport`, `body`: bytes on their way.
//! 2. `address`, `signature`, `operation`, `routes`: what a request says.
//! 3. `usage`, `simulation`, `request_log`, `shared`, `endpoints`: the state of a server.
//! 4. `api`: what an API implements.
//! 5. `dispatch`: from a connection to an API.

mod address;
mod api;
mod body;
mod dispatch;
mod endpoints;
mod headers;
mod operation;
mod rejection;
pub mod request_log;
pub mod routes;
mod shared;
mod signature;
pub mod simulation;
mod transport;
pub mod usage;

pub use address::container;
pub use address::directory::DirectoryId;
pub use address::site::{Origin, Port, Ports, Site, local_host};
pub use api::{Admitted, Api};
pub use body::spool::{BODY_IDLE_TIMEOUT, Spool, keep_bodies_in, read_body};
pub use body::{drain, streaming};
pub use dispatch::admission::AnyApi;
pub use dispatch::authenticate::HOW_TO_AUTHENTICATE;
pub use dispatch::connection::serve;
pub use dispatch::dispatcher::{Apis, Dispatcher};
pub use dispatch::routing::{GRPC, ICEBERG_BASE, tagged_arn};
pub use endpoints::Endpoints;
pub use headers::{basic_credentials, header, secret_header, value};
pub use operation::{BodyKind, Operation, Resource, Rights};
pub use rejection::{Absence, Reason, Rejection};
pub use shared::Shared;
pub use signature::signed_form::SignedForm;
pub use signature::sigv4;
pub use transport::sendfile::Sendfile;
pub use transport::tls;
