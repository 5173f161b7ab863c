use crate::core::auth::Auth;
use crate::core::catalog::Catalog;
use crate::core::store::Store;
use crate::front::request_log::RequestLog;
use crate::server::settings::{Ports, Settings};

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
