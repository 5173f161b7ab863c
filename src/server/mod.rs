//! Wires the core and the APIs together, and runs them.

mod apis;
mod listen;
mod remotes;
pub(crate) mod settings;
mod user;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use mini_api_common::Services;
use mini_auth::{self as auth, Auth, Identities};
use mini_catalog::mounts;
use mini_catalog::{self as catalog, Catalog};
use mini_http::simulation::{Simulation, Vocabulary};
use mini_http::usage::Usage;
use mini_maintenance::{self as maintenance, Maintenance};
use mini_snapshots::{self as snapshots, Snapshots};
use mini_store::data_dir::{self, Claim};
use mini_store::{self as store, Store};
use mini_util::task::in_background;
use settings::Settings;

/// How long requests under way get to finish at shutdown. One that is cut off changes nothing.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(transparent)]
    DataDir(#[from] data_dir::Error),
    #[error(transparent)]
    User(#[from] user::Error),
    #[error(transparent)]
    Listen(#[from] listen::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Catalog(#[from] catalog::Error),
    #[error("{place}: {problem}")]
    FaultRule { place: String, problem: String },
}

/// A server that is answering requests.
pub(crate) struct Server {
    pub(crate) settings: Settings,
    pub(crate) services: Arc<Services>,
    stop: CancellationToken,
    connections: TaskTracker,
    claim: Claim,
}

impl Server {
    /// Returns once the start-up buckets exist and every port is served. Needs a tokio runtime.
    pub(crate) fn start(
        mut settings: Settings,
        identities: Identities,
    ) -> Result<Self, StartError> {
        let mut databases = vec![&catalog::SCHEMA, &store::SCHEMA, &store::VERSIONS_SCHEMA];
        // A build with nothing to maintain never opens the history.
        databases.extend(cfg!(feature = "engine").then_some(&maintenance::SCHEMA));
        let is_bucket = |name: &str| settings.buckets.iter().any(|(bucket, _)| &**bucket == name);
        let claim = || settings.dir.claim(&databases, is_bucket);
        user::leave_root(&settings.dir, claim)?;
        let claim = claim()?;

        let listeners = listen::on_every_port(&mut settings)?;
        settings.folders.extend(remotes::mount(&settings)?);
        let services = Arc::new(open(&settings, identities)?);
        claim.record_ports(&settings.site.ports)?;

        mini_http::keep_bodies_in(&settings.dir.staging());
        let (dispatchers, vocabulary) = apis::dispatchers(&services, &settings);
        simulate(&services.simulation, vocabulary, &settings)?;

        let (stop, connections) = (CancellationToken::new(), TaskTracker::new());
        for (port, listener) in listeners {
            let dispatcher = Arc::clone(&dispatchers[&port]);
            tokio::spawn(mini_http::serve(listener, dispatcher, stop.clone(), connections.clone()));
        }
        let for_recovery = Arc::clone(&services);
        in_background(move || recover(&for_recovery));
        Ok(Self { settings, services, stop, connections, claim })
    }

    pub(crate) fn is_open(&self) -> bool {
        self.services.auth.is_open()
    }

    /// Returns the directory's lock, to be held until the last write has ended.
    pub(crate) async fn stop(self) -> Claim {
        self.stop.cancel();
        self.services.maintenance.stop();
        #[cfg(feature = "engine")]
        self.services.engine.stop();
        self.connections.close();
        let _ = tokio::time::timeout(GRACE, self.connections.wait()).await;
        self.claim
    }
}

fn simulate(
    simulation: &Simulation,
    vocabulary: Vocabulary,
    settings: &Settings,
) -> Result<(), StartError> {
    simulation.learn(vocabulary);
    if let Some(latency) = settings.latency {
        simulation.set_latency(latency, settings.latency_seed);
    }
    for (place, spec) in settings.faults.iter().cloned() {
        simulation.add(spec).map_err(|it| StartError::FaultRule { place, problem: it.message })?;
    }
    Ok(())
}

fn open(settings: &Settings, identities: Identities) -> Result<Services, StartError> {
    snapshots::recover(&settings.dir, settings.fsync)?;
    mounts::settle(&settings.dir, &settings.folders)?;
    let store = Store::open(&settings.dir, settings.fsync, &settings.folders)?;
    store.trash().set_limits(settings.trash);
    for bucket in store.buckets().symlinked() {
        tracing::warn!("{}", store::Error::BucketIsSymlink(bucket));
    }
    let catalog = Catalog::open(store.clone(), settings.fsync, settings.lance_suffix)?;
    catalog.needs().watch(mini_formats::read_borrowed);
    for (name, format) in &settings.buckets {
        catalog.buckets().ensure(name, *format)?;
    }
    let drops = catalog.clone();
    let dropped_since = Box::new(move |bucket: &str, dir: &str, nanos| {
        let bucket = bucket.parse().map_err(|_| auth::Error::InvalidToken)?;
        drops
            .drops()
            .dropped_since(&bucket, dir, nanos)
            .map_err(|it| auth::Error::Lookup(it.to_string()))
    });
    let auth = Auth::new(identities, settings.vending, catalog.server_key()?.into(), dropped_since);

    #[cfg(feature = "engine")]
    let engine = mini_engine::Engine::start(
        settings.engine_memory,
        (settings.maintenance.retain, settings.maintenance.iceberg),
        &store,
        &catalog,
    );
    let maintainers = vec![
        #[cfg(feature = "engine")]
        (Arc::clone(&engine.maintainer) as _),
        #[cfg(feature = "engine")]
        (Arc::clone(&engine.iceberg_maintainer) as _),
    ];
    let maintenance = Maintenance::start(settings.maintenance, maintainers, &store, &catalog);
    #[cfg(feature = "engine")]
    let forget_tables = engine.forgetter();
    let (of_runs, for_runs) = (Arc::clone(&maintenance), catalog.clone());
    let on_restore = move || {
        #[cfg(feature = "engine")]
        forget_tables();
        of_runs.start_afresh(&for_runs);
    };
    Ok(Services {
        snapshots: Snapshots::new(settings.fsync, &store, &catalog, &settings.buckets, on_restore),
        maintenance,
        #[cfg(feature = "engine")]
        engine,
        store,
        catalog,
        auth: Arc::new(auth),
        log: Arc::default(),
        usage: Arc::new(Usage::new(settings.prices)),
        simulation: Arc::default(),
    })
}

/// The part of starting that takes time in proportion to the data, and that requests need not
/// await.
fn recover(services: &Services) {
    services.store.reserve().fill();
    if let Err(error) = services.catalog.drops().finish_interrupted() {
        tracing::warn!("cannot finish dropping a table: {error}");
    }
    services.snapshots.clear_up();
    if let Err(error) = services.store.scans().reconcile_all() {
        tracing::warn!("cannot look for files edited while the server was off: {error}");
    }
}
