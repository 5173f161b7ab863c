use crate::auth::Auth;
use crate::catalog::Catalog;
use crate::request_log::RequestLog;
use crate::settings::{Ports, Settings};
use crate::store::Store;

/// The core of a running server, which all its doors share.
pub(crate) struct Services {
    pub(crate) settings: Settings,
    /// The ports as bound.
    pub(crate) ports: Ports,
    pub(crate) store: Store,
    pub(crate) catalog: Catalog,
    pub(crate) auth: Auth,
    pub(crate) log: RequestLog,
    #[cfg(feature = "engine")]
    pub(crate) engine: crate::engine::Engine,
}
