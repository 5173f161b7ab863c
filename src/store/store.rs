//! Opening the store, wiring it to its observers, and reaching its parts.

use std::fs;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};

use crate::data_dir::{DataDir, sweep};
use crate::files::reserve::Reserve;
use crate::files::tree::Tree;
use crate::files::{exclusive, spelling};
use crate::handles::{Files, Mounts, Repairs};
use crate::history::restores::Restores;
use crate::index::loss;
use crate::index::unsaved::Index;
use crate::scans::turns::{Turns, Unwalked};
use crate::state::{Core, Fences, KnownMounts, State, Volumes};
use crate::uploads::slots::Assemblies;
use crate::versions::state::VersionState;
use crate::{
    BucketName, Buckets, Context, Dirs, Folder, History, Moment, Objects, Result, Scans, Trash,
    TrashMoves, Uploads, Versions,
};

/// The entries that the holder of a lock may go through: about a millisecond's worth.
const BRIEF_ENTRIES: usize = 256;

/// A cheap handle to the store.
#[derive(Clone)]
pub struct Store(pub(crate) Core);

impl Store {
    /// Opens the store in `dir` and finishes what a crash interrupted. It does not look for files
    /// edited meanwhile: run [`Scans::reconcile_all`] in the background for that.
    pub fn open(dir: &DataDir, fsync: bool, folders: &[Folder]) -> Result<Self> {
        let claims = exclusive::claim(dir, folders)?;
        let [buckets, overflow, staging, parts] =
            [dir.buckets(), dir.overflow(), dir.staging(), dir.uploads()];
        for path in [&buckets, &overflow, &staging, &parts] {
            fs::create_dir_all(path).context("create", path.display())?;
        }
        sweep::clear(&staging, |name| sweep::is_temporary(name) || name == spelling::PROBE)
            .context("clear", staging.display())?;
        let imports = dir.imports();
        sweep::remove(&imports, sweep::is_temporary).context("clear", imports.display())?;
        let mut tree = Tree::open(&buckets, &staging, fsync).context("open", buckets.display())?;
        for Folder { bucket, path, .. } in folders {
            tree.graft(bucket, path).context("open", path.display())?;
        }
        let trash =
            Arc::new(Trash::new(dir.trash(), folders.iter().find_map(|it| it.remote.clone())));
        let (is_new, reserve) = (loss::is_new(dir.path()), Reserve::new(dir, &trash));
        let index = reserve.drawn_on(|| Ok(Index::open(dir.path(), fsync)?))?;
        if is_new {
            loss::rule_out(&index.lock().db)?;
        }
        let state = State {
            dir: dir.clone(),
            _claims: claims,
            index,
            bulk: parking_lot::Mutex::default(),
            rebuilds: AtomicU64::new(0),
            reserve,
            trash,
            tree,
            folders: folders.to_owned(),
            restores: Restores::default(),
            on_removal: OnceLock::new(),
            buckets,
            mounts: KnownMounts::default(),
            volumes: Volumes::default(),
            fences: Fences::default(),
            overflow,
            staging,
            parts,
            assemblies: Assemblies::default(),
            fsync,
            last_mtime: AtomicI64::new(0),
            unwalked: Unwalked::default(),
            turns: Turns::default(),
            observers: parking_lot::RwLock::default(),
            client_observers: parking_lot::RwLock::default(),
            table_finder: OnceLock::new(),
            versions: VersionState::new(),
        };
        let core = Core::new(Arc::new(state));
        Files(&core).sync_dir(dir.path()).context("sync", dir.path().display())?;
        core.rebuilding(|| Mounts(&core).load_volumes())?;
        Versions(&core).open()?;
        Mounts(&core).find_mounted_buckets(&Buckets(&core).list()?);
        Buckets(&core).make_way_for_folders()?;
        core.rebuilding(|| Repairs(&core).recover_pending_commit())?;
        Ok(Self(core))
    }

    pub fn objects(&self) -> Objects<'_> {
        Objects(&self.0)
    }

    pub fn versions(&self) -> Versions<'_> {
        Versions(&self.0)
    }

    pub fn uploads(&self) -> Uploads<'_> {
        Uploads(&self.0)
    }

    pub fn buckets(&self) -> Buckets<'_> {
        Buckets(&self.0)
    }

    pub fn dirs(&self) -> Dirs<'_> {
        Dirs(&self.0)
    }

    pub fn trash_moves(&self) -> TrashMoves<'_> {
        TrashMoves(&self.0)
    }

    pub fn scans(&self) -> Scans<'_> {
        Scans(&self.0)
    }

    pub fn history(&self) -> History<'_> {
        History(&self.0)
    }

    pub fn data_dir(&self) -> &DataDir {
        &self.0.dir
    }

    pub fn trash(&self) -> &Arc<Trash> {
        &self.0.trash
    }

    pub fn reserve(&self) -> &Reserve {
        &self.0.reserve
    }

    /// A handle that changes nothing if a snapshot has been restored since `moment`. It is for work
    /// of several steps, which must not carry on in another history.
    pub fn as_of(&self, moment: Moment) -> Self {
        let moment = Some(self.0.moment.map_or(moment, |own| own.min(moment)));
        Self(Core { moment, ..self.0.clone() })
    }

    /// A handle whose changes do not count as a client's.
    pub fn as_maintenance(&self) -> Self {
        Self(Core { is_maintenance: true, ..self.0.clone() })
    }

    /// A handle for work under a lock of the caller's. Once its scans add up to a millisecond or
    /// so, or would wait for another's, they fail with [`Error::Unscanned`]: let go of the lock,
    /// pass that to [`Scans::catch_up`] on the usual handle, and try again with a new brief one.
    pub fn brief(&self) -> Self {
        Self(Core { allowance: Some(Arc::new(BRIEF_ENTRIES.into())), ..self.0.clone() })
    }

    /// Has `observer` called with every key that is written, deleted or found changed on disk. It
    /// runs under the commit lock, so it must be quick and must not call the store.
    pub fn observe(&self, observer: impl Fn(&BucketName, &str) + Send + Sync + 'static) {
        self.0.observers.write().push(Box::new(observer));
    }

    /// Like [`Store::observe`], except for the changes made through [`Store::as_maintenance`].
    pub fn observe_clients(&self, observer: impl Fn(&BucketName, &str) + Send + Sync + 'static) {
        self.0.client_observers.write().push(Box::new(observer));
    }

    /// Has `finder` asked about each new key that is bound for the overflow. It runs under the
    /// commit lock, so it must be quick and must not call the store.
    pub fn find_tables_with(
        &self,
        finder: impl Fn(&BucketName, &str) -> Option<String> + Send + Sync + 'static,
    ) {
        let first = self.0.table_finder.set(Box::new(finder)).is_ok();
        debug_assert!(first, "the store takes one finder");
    }

    /// Like [`Store::observe`], for the keys that go.
    pub fn observe_removals(&self, observer: impl Fn(&BucketName, &str) + Send + Sync + 'static) {
        let first = self.0.on_removal.set(Box::new(observer)).is_ok();
        debug_assert!(first, "the store takes one observer of removals");
    }
}
