//! Wires the core and the doors together, and runs them.

pub(crate) mod data_dir;
mod listen;
pub(crate) mod settings;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::core::auth::{Auth, Identities};
use crate::core::catalog::{self, Catalog};
use crate::core::store::{self, Store};
use crate::doors::Services;
use crate::doors::{admin, lance};
use crate::front::request_log::RequestLog;
use crate::front::{self, Door, Front};
use crate::util::db;
use data_dir::DataDir;
use settings::{Port, PortChoice, Ports, Settings};

/// How long requests under way get to finish at shutdown. One that is cut off changes nothing.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(transparent)]
    DataDir(#[from] data_dir::Error),
    #[error(transparent)]
    Database(#[from] db::OpenError),
    #[error(transparent)]
    Listen(#[from] listen::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Catalog(#[from] catalog::Error),
    #[cfg(feature = "engine")]
    #[error(transparent)]
    Engine(#[from] crate::engine::StartError),
}

/// A server that is answering requests.
pub(crate) struct Server {
    pub(crate) services: Arc<Services>,
    stop: CancellationToken,
    connections: TaskTracker,
    dir: DataDir,
}

impl Server {
    /// Returns once the start-up buckets exist and every port is served. Needs a tokio runtime.
    pub(crate) fn start(settings: Settings, identities: Identities) -> Result<Self, StartError> {
        let dir = DataDir::lock(&settings.dir)?;
        catalog::SCHEMA.check(&settings.dir)?;
        store::SCHEMA.check(&settings.dir)?;

        let previous = data_dir::recorded_ports(&settings.dir).unwrap_or_default();
        let mut wanted: Vec<_> =
            settings.ports.iter().filter(|(port, _)| is_built(**port)).collect();
        // A port that was asked for by number must not be taken by an `auto` one.
        wanted.sort_by_key(|(_, choice)| **choice == PortChoice::Auto);
        let (mut ports, mut listeners) = (Ports::default(), Vec::new());
        for (&port, &choice) in wanted {
            let (number, bound) = listen::bind(port, choice, &settings.bind, previous.get(port))?;
            ports.0.insert(port, number);
            listeners.push((port, bound));
        }

        let store = Store::open(&settings.dir, settings.fsync)?;
        let catalog =
            Catalog::open(&settings.dir, store.clone(), settings.fsync, settings.lance_suffix)?;
        for (name, format) in &settings.buckets {
            catalog.ensure_bucket(name, *format)?;
        }
        let auth = Auth::new(identities, settings.vending, catalog.clone())?;
        dir.record_ports(&ports)?;
        let services = Arc::new(Services {
            #[cfg(feature = "engine")]
            engine: crate::engine::Engine::start(&settings, &store, &catalog)?,
            settings,
            ports,
            store,
            catalog,
            auth,
            log: RequestLog::default(),
        });

        let (stop, connections) = (CancellationToken::new(), TaskTracker::new());
        for (port, bound) in listeners {
            let front = Arc::new(Front::new(&services, port, door(port, &services)));
            for listener in bound {
                tokio::spawn(front::serve(
                    listener,
                    Arc::clone(&front),
                    stop.clone(),
                    connections.clone(),
                ));
            }
        }
        let for_recovery = Arc::clone(&services);
        tokio::task::spawn_blocking(move || recover(&for_recovery));
        Ok(Self { services, stop, connections, dir })
    }

    /// Returns the directory's lock, to be held until the last write has ended.
    pub(crate) async fn stop(self) -> DataDir {
        self.stop.cancel();
        #[cfg(feature = "engine")]
        self.services.engine.stop();
        self.connections.close();
        let _ = tokio::time::timeout(GRACE, self.connections.wait()).await;
        self.dir
    }
}

fn is_built(port: Port) -> bool {
    port != Port::Iceberg || cfg!(feature = "iceberg")
}

fn door(port: Port, services: &Arc<Services>) -> Option<Door> {
    match port {
        Port::Lance => Some(lance::door(services)),
        #[cfg(feature = "iceberg")]
        Port::Iceberg => Some(crate::doors::iceberg::door(services)),
        Port::Admin => Some(admin::door(services)),
        _ => None,
    }
}

/// The part of starting that takes time in proportion to the data, and that requests need not await.
fn recover(services: &Services) {
    services.store.reserve().fill();
    if let Err(error) = services.catalog.finish_drops() {
        tracing::warn!("cannot finish dropping a table: {error}");
    }
    if let Err(error) = services.store.reconcile_all() {
        tracing::warn!("cannot look for files edited while the server was off: {error}");
    }
}
