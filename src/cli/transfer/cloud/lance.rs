//! Makes a copy of a Lance table, or brings one up to date, between any two places.
//!
//! Data goes first, then manifests, then tags and branches, so whatever the target lists can be
//! read. A manifest is written only where there is none, as in Lance's own commit.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::future::try_join;
use tempfile::TempDir;

use super::commit::Commit;
use super::copier::Copier;
use super::entry::Entry;
use super::error::Result;
use super::history::{self, Standing, Versions};
use super::place::Place;
use mini_formats::lance::{Needed, Role, commit_digest, pointed_at, settle_metadata};

/// A manifest of this size names about a page of a listing.
const LARGE_MANIFEST_BYTES: u64 = 64 << 10;
/// Lance begins a data file's name with random bits.
const QUARTERS: [&str; 3] = ["data/01", "data/1", "data/11"];

/// What both ends are called, and what to take.
pub(super) struct Order {
    pub(super) source: String,
    pub(super) target: String,
    pub(super) latest_only: bool,
    /// Whether commits of the target's own are no failure, if the source has none that are new.
    pub(super) may_be_ahead: bool,
    /// The digests of commits that both ends are known to have had.
    pub(super) shared: Vec<String>,
}

pub(super) struct Plan {
    /// The source's latest version, and its digest.
    pub(super) latest: (u64, String),
    pub(super) rows: Option<u64>,
    pub(super) notes: Vec<String>,
    /// Holds the manifests and refs of the plan, since their paths may need rewriting.
    metadata: TempDir,
    /// Of the data files that the target will have.
    sizes: BTreeMap<String, u64>,
    data: Vec<Entry>,
    manifests: Vec<Entry>,
    refs: Vec<Entry>,
    /// The latest version of each branch that the target has.
    present: BTreeMap<String, u64>,
}

/// Refs and then manifests are listed first. So beside a writer, all that they name is listed too.
async fn list_source(from: &Place) -> Result<Vec<Entry>> {
    let manifests = || try_join(from.list("_versions/"), from.list("tree/"));
    // Most tables have no refs, and save a round trip.
    let (mut files, early) = try_join(from.list("_refs/"), manifests()).await?;
    let (main, branches) = if files.is_empty() { early } else { manifests().await? };
    files.extend(main.into_iter().chain(branches));
    files.retain(|it| matches!(Role::of(&it.name), Role::Ref | Role::Manifest { .. }));
    let has_many = files.iter().any(|it| it.size > LARGE_MANIFEST_BYTES);
    let all = from.list_in_stretches(if has_many { &QUARTERS } else { &[] }).await?;
    files.extend(all.into_iter().filter(|it| Role::of(&it.name) == Role::Data));
    Ok(files)
}

impl Plan {
    /// Only reads. `to` is `None` for a table that has no place yet.
    pub(super) async fn new(
        copier: &Copier,
        from: &Place,
        to: Option<&Place>,
        order: &Order,
    ) -> Result<Self> {
        let list_target =
            async { if let Some(to) = to { to.list("").await } else { Ok(Vec::new()) } };
        let (mut files, there) = futures::try_join!(list_source(from), list_target)?;
        let (mut theirs, ours) = (history::branches(&files), history::branches(&there));
        let latest = theirs.get("").and_then(Versions::last_key_value);
        let (&version, latest) =
            latest.ok_or_else(|| format!("{} has no version", order.source))?;
        let latest = latest.clone();
        if order.latest_only {
            theirs.retain(|branch, _| branch.is_empty());
            files.retain(|it| Role::of(&it.name) == Role::Data || it.name == latest.name);
        }
        let mut notes = Vec::new();
        for (branch, theirs) in &theirs {
            if let Some((to, ours)) = to.zip(ours.get(branch)) {
                let standing = history::compare((from, theirs), (to, ours)).await?;
                notes.extend(judge(order, branch, standing)?);
            }
        }
        let metadata = tempfile::Builder::new().prefix("mini-manifests-").tempdir();
        let mut plan = Self {
            latest: (version, String::new()),
            rows: None,
            notes,
            metadata: metadata.map_err(|it| format!("cannot make a temporary folder: {it}"))?,
            sizes: BTreeMap::new(),
            data: Vec::new(),
            manifests: Vec::new(),
            refs: Vec::new(),
            present: (ours
                .iter()
                .filter_map(|(branch, it)| Some((branch.clone(), *it.keys().last()?))))
            .collect(),
        };
        let there: HashMap<_, _> = there.iter().map(|it| (&*it.name, it)).collect();
        let mut shared_refs = Vec::new();
        for file in files {
            match (Role::of(&file.name), there.get(&*file.name)) {
                (Role::Data, Some(other)) if other.size != file.size => {
                    return Err(format!(
                        "{} has a file {:?} that differs from the one in {}, so nothing was copied",
                        order.target, file.name, order.source
                    )
                    .into());
                }
                (Role::Data, other) => {
                    plan.sizes.insert(file.name.clone(), file.size);
                    plan.data.extend(other.is_none().then_some(file));
                }
                (Role::Ref, Some(other)) => shared_refs.push((file, (*other).clone())),
                (Role::Ref, None) => plan.refs.push(file),
                (_, other) => plan.manifests.extend(other.is_none().then_some(file)),
            }
        }
        if let Some(to) = to {
            plan.note_moved_refs(copier, (from, to), shared_refs, order).await?;
        }
        plan.fetch_metadata(copier, from, &theirs).await?;
        plan.latest.1 = commit_digest(&plan.folder().read_all(&latest).await?);
        if order.latest_only {
            let needed = Needed::by_latest(plan.metadata.path())?;
            plan.data.retain(|it| needed.may_include(&it.name));
            plan.sizes.retain(|name, _| needed.may_include(name));
        }
        Ok(plan)
    }

    async fn note_moved_refs(
        &mut self,
        copier: &Copier,
        (from, to): (&Place, &Place),
        refs: Vec<(Entry, Entry)>,
        Order { source, target, .. }: &Order,
    ) -> Result<()> {
        let moved = |_, (theirs, ours): (Entry, Entry)| {
            let (from, to) = (from.clone(), to.clone());
            async move {
                if theirs.etag == ours.etag {
                    return Ok(None);
                }
                let (a, b) = futures::try_join!(from.read_all(&theirs), to.read_all(&ours))?;
                Ok((pointed_at(&a) != pointed_at(&b)).then_some(ours.name))
            }
        };
        for name in copier.each(refs, moved).await?.into_iter().flatten() {
            self.notes.push(format!(
                "{name} points at another version in {target} than in {source}, and was left so"
            ));
        }
        Ok(())
    }

    /// Those to be copied, each branch's latest manifest, and those that new refs point at.
    async fn fetch_metadata(
        &self,
        copier: &Copier,
        from: &Place,
        branches: &BTreeMap<String, Versions>,
    ) -> Result<()> {
        let (copier, folder) = (copier.unmetered(), self.folder());
        copier.copy_all(from, &folder, &self.refs).await?;
        let mut wanted: Vec<_> = branches.values().filter_map(|it| it.values().last()).collect();
        for file in &self.refs {
            let target = pointed_at(&folder.read_all(file).await?);
            wanted
                .extend(target.and_then(|(branch, version)| branches.get(&branch)?.get(&version)));
        }
        let mut seen = HashSet::new();
        let wanted = wanted.into_iter().chain(&self.manifests).filter(|it| seen.insert(&it.name));
        copier.copy_all(from, &folder, &wanted.cloned().collect::<Vec<_>>()).await
    }

    fn folder(&self) -> Place {
        Place::folder(self.metadata.path())
    }

    /// Has the copy read its own files once it is at `url`. Fails unless it would be whole.
    pub(super) fn settle(&mut self, url: &str, Order { source, .. }: &Order) -> Result<()> {
        let dir = self.metadata.path();
        let contents = settle_metadata(dir, url, &|path| self.size_of(path));
        let contents = contents.map_err(|cause| format!("cannot copy {source}: {cause}"))?;
        self.rows = contents.rows;
        self.notes.extend(contents.note(source).filter(|it| !self.notes.contains(it)));
        for file in self.manifests.iter_mut().chain(&mut self.refs) {
            let found = dir.join(&file.name).metadata();
            file.size = found.map_err(|it| format!("cannot read {}: {it}", dir.display()))?.len();
        }
        Ok(())
    }

    /// Of a file, or with a final slash of a directory that has any.
    fn size_of(&self, path: &str) -> Option<u64> {
        let (name, size) = self.sizes.range(path.to_owned()..).next()?;
        (name == path || path.ends_with('/') && name.starts_with(path)).then_some(*size)
    }

    /// All that it copies.
    pub(super) fn files(&self) -> impl Iterator<Item = &Entry> {
        self.data.iter().chain(&self.manifests).chain(&self.refs)
    }

    pub(super) async fn carry_out(&self, copier: &Copier, from: &Place, to: &Place) -> Result<()> {
        copier.copy_all(from, to, &self.data).await?;
        let (from, branches) = (&self.folder(), history::branches(&self.manifests));
        let is_detached =
            |it: &&Entry| matches!(Role::of(&it.name), Role::Manifest { version: None, .. });
        let mut rest: Vec<_> = self.manifests.iter().filter(is_detached).cloned().collect();
        for (branch, versions) in branches {
            let (last, branch) = (self.present.get(&branch).copied().unwrap_or(0), &*branch);
            let commit = Commit { copier, from, to, branch, last };
            rest.extend(commit.carry_out(versions).await?.into_values());
        }
        copier.copy_all(from, to, &rest).await?;
        copier.copy_all(from, to, &self.refs).await
    }
}

/// Fails unless the copy may go on. Returns what people should know.
fn judge(order: &Order, branch: &str, standing: Standing) -> Result<Option<String>> {
    let Order { source, target, .. } = order;
    let (versions, why) = match standing {
        Standing::Follows => return Ok(None),
        Standing::Apart(_, Some(digest)) if order.shared.contains(&digest) => return Ok(None),
        Standing::Ahead(own) if order.may_be_ahead => {
            let own = history::describe(branch, &own);
            return Ok(Some(format!("{target} keeps its {own}, which {source} lacks")));
        }
        Standing::Ahead(own) => (own, "Import them first, or choose another place"),
        Standing::Apart(own, _) => (own, "Their histories differ; choose another name or place"),
    };
    let versions = history::describe(branch, &versions);
    Err(format!("{target} has {versions}, which {source} lacks, so nothing was copied. {why}")
        .into())
}
