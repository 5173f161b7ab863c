//! Makes a new table of one version of another.
//!
//! Lance's own shallow clone names its source's files by their URL, and so dies with them, and
//! cannot be read with keys for its own location. This one has every file under a name of its own,
//! and a manifest that points nowhere else. Only the files in a remote mount are left where they
//! are, since they would have to be fetched.

use std::collections::BTreeMap;
use std::io::Write;

use super::bases::{self, Reference};
use super::features::Features;
use super::files::read_exact;
use super::proto::{self, BasePath};
use super::wire::{self, Lent};
use super::{Cause, Dataset, Manifest, Order, StoredTable, VersionFile, indices};
use mini_catalog::needed::split_url;
use mini_catalog::{Error, Location, Result};
use mini_store::{self as store, Context, ListQuery, StagedDir, Store};
use mini_util::clock;

const PAGE: usize = 1000;
/// A manifest file has a few sections: indices, the transaction, and the manifest proper.
const MAX_MANIFEST_BYTES: u64 = 3 * wire::SECTION_BYTES.0;
/// Vended keys carry them, and must fit in a header.
const MAX_MOUNTED_BASES: usize = 8;
const REAL_TIME_INDEX: &str = "__lance_mem_wal";

/// A version that is to be cloned.
pub struct Original {
    file: VersionFile,
    contents: Vec<u8>,
    features: Features,
    transaction_file: String,
    references: Vec<Reference>,
    bases: Vec<BasePath>,
    table: Location,
    /// The directories that it reads files in, by base. `None` is its branch's own.
    roots: BTreeMap<Option<u32>, Location>,
}

impl Original {
    /// `manifest` is of `branch`, in the table at `table`.
    pub fn read(table: &Location, branch: &Dataset<'_>, manifest: &Manifest) -> Result<Self> {
        let (files, file) = (branch.files, &manifest.file);
        let read = || {
            if file.size > MAX_MANIFEST_BYTES {
                return Err(Cause::TooLarge { limit: MAX_MANIFEST_BYTES, unit: "bytes" });
            }
            let bases = bases::bases_of(files, file)?;
            let origin: proto::Origin = wire::read_last_section(files, file)?;
            let contents = read_exact(files, &file.path, file.size, 0, file.size)?;
            let segments = indices::read_segments(branch, manifest)?;
            Ok((bases::references(files, file, &bases)?, bases, origin, contents, segments))
        };
        let (references, bases, origin, contents, segments) =
            read().map_err(|cause| refusal(cause.at(&file.path)))?;
        let features = Features(origin.reader_flags);
        if segments.iter().any(|it| it.name == REAL_TIME_INDEX) {
            return Err(refusal("it has real-time writes, which a version does not hold"));
        }
        if features.has_tagged_reuse() && !bases.is_empty() {
            return Err(refusal("it reads its indices through another table's map of rows"));
        }

        let own = Location::parse(&table.key(&branch.root), &table.bucket)?;
        let mut roots = BTreeMap::from([(None, own)]);
        for base in &bases {
            // Rows name managed blobs by their base, and no manifest lists those.
            let has_blobs = features.has_managed_blobs() && base.is_dataset_root;
            if has_blobs || references.iter().any(|it| it.base_id == Some(base.id)) {
                roots.insert(Some(base.id), location_of(base)?);
            }
        }
        Ok(Self {
            file: file.clone(),
            contents: contents.into(),
            features,
            transaction_file: origin.transaction_file,
            references,
            bases,
            table: table.clone(),
            roots,
        })
    }

    pub fn version(&self) -> u64 {
        self.file.version
    }

    /// Where it reads files. A manifest can name any place, so check the caller's right to each.
    pub fn places(&self) -> impl Iterator<Item = &Location> {
        self.roots.values()
    }

    /// Fills `staged` with a table that is whole once it is at `to`. If it `is_shallow`, it goes on
    /// reading through remote mounts.
    pub fn clone_into(
        &self,
        store: &Store,
        (staged, to): (&StagedDir, &Location),
        is_shallow: bool,
    ) -> Result<()> {
        let lent = if is_shallow { self.in_mounts(store)? } else { Lent::default() };
        let files = self.files(store, &lent)?;
        for (name, root) in &files {
            match store.dirs().link_into((staged, name), &root.bucket, &root.key(name)) {
                Err(store::Error::NoSuchKey(_)) => return Err(missing(root, name)),
                linked => drop(linked?),
            }
        }
        let manifest =
            self.manifest_at(to, &lent).map_err(|cause| refusal(cause.at(&self.file.path)))?;
        let name = self.file.path.rsplit('/').next().unwrap_or_default();
        let mut file = staged.create(&format!("_versions/{name}"))?;
        file.write_all(&manifest).context("write", "the clone's manifest")?;

        // A cleanup takes manifests first, so while this one is there, no listing was cut short.
        match store.objects().get(&self.table.bucket, &self.table.key(&self.file.path)).wait() {
            Ok(found) if found.info.etag == self.file.etag => Ok(()),
            Ok(_) | Err(store::Error::NoSuchKey(_)) => {
                Err(refusal("that version was removed meanwhile"))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn in_mounts(&self, store: &Store) -> Result<Lent> {
        let mut lent = Lent::default();
        let unused = (0..).find(|id| self.bases.iter().all(|it| it.id != *id)).unwrap_or_default();
        for (base_id, root) in &self.roots {
            if store.buckets().remote(&root.bucket).is_some() {
                lent.ids.insert(*base_id, base_id.unwrap_or(unused));
                if base_id.is_none() {
                    lent.added = Some(BasePath {
                        id: unused,
                        is_dataset_root: true,
                        path: root.to_string(),
                    });
                }
            }
        }
        if self.features.has_tagged_reuse() && !lent.ids.is_empty() {
            return Err(refusal(
                "its indices go through a map of compacted rows, which a clone must have itself; \
                 is_shallow=False copies the table",
            ));
        }
        Ok(lent)
    }

    /// Each by its path, which is the same in the clone, with the directory that has it now.
    fn files(&self, store: &Store, lent: &Lent) -> Result<BTreeMap<String, &Location>> {
        let mut files = BTreeMap::new();
        for (base_id, root) in self.roots.iter().filter(|(id, _)| !lent.ids.contains_key(id)) {
            let through = self.references.iter().filter(|it| it.base_id == *base_id);
            let (dirs, listed): (Vec<_>, Vec<_>) = through.partition(|it| it.path.ends_with('/'));
            files.extend(listed.iter().map(|it| (it.path.clone(), root)));
            for Reference { path, first_file, .. } in dirs {
                files.extend(first_file.iter().map(|name| (format!("{path}{name}"), root)));
                files.extend(list(store, root, path)?.into_iter().map(|it| (it, root)));
            }
            // A data file's blobs are in a directory of its name. Managed ones outlive that file.
            let is_managed = self.features.has_managed_blobs();
            for path in list(store, root, "data/")? {
                let owner = path.rsplit_once('/').filter(|(dir, _)| *dir != "data");
                if owner
                    .is_some_and(|it| is_managed || files.contains_key(&format!("{}.lance", it.0)))
                {
                    files.insert(path, root);
                }
            }
            for (is_used, dir) in
                [(is_managed, "_blobs/"), (self.features.has_tagged_reuse(), "_fri/")]
            {
                if is_used {
                    files.extend(list(store, root, dir)?.into_iter().map(|it| (it, root)));
                }
            }
        }
        let (own, path) = (&self.roots[&None], format!("_transactions/{}", self.transaction_file));
        if !self.transaction_file.is_empty() && store.objects().has(&own.bucket, &own.key(&path))? {
            files.insert(path, own);
        }
        Ok(files)
    }

    fn manifest_at(&self, to: &Location, lent: &Lent) -> Result<Vec<u8>, Cause> {
        // Blobs name a base by its id, which must then stay.
        let keeps_bases =
            self.features.has_managed_blobs() || self.bases.iter().any(|it| !it.is_dataset_root);
        let alone = wire::cloned(&self.contents, keeps_bases, lent, clock::now_nanos())?;
        let moves = |it: &&BasePath| it.is_dataset_root && !lent.ids.contains_key(&Some(it.id));
        let is_moved = |path: &str| self.bases.iter().filter(moves).any(|it| it.path == path);
        wire::with_bases(&alone, |path| is_moved(path).then(|| to.to_string()))
    }
}

/// The tables in remote mounts that the one at `location` reads files of. A version passes its
/// bases on, so the latest has them all. One that cannot be read has none.
pub fn mounted_bases(store: &Store, location: &Location) -> Vec<Location> {
    let files = StoredTable { store, location };
    let latest = Dataset::new(&files).versions(Order::NewestFirst, None, 1).ok();
    let bases = latest.and_then(|it| bases::bases_of(&files, it.versions.first()?).ok());
    let places = bases.into_iter().flatten().filter_map(|it| location_of(&it).ok());
    places
        .filter(|it| store.buckets().remote(&it.bucket).is_some())
        .take(MAX_MOUNTED_BASES)
        .collect()
}

fn location_of(base: &BasePath) -> Result<Location> {
    let url = bases::decoded(base);
    let place = split_url(&url).filter(|_| base.is_dataset_root);
    let location =
        place.and_then(|(bucket, path)| Location::parse(path, &bucket.parse().ok()?).ok());
    location.ok_or_else(|| refusal(format!("it keeps rows at {url}, which is no table here")))
}

/// The paths, from `root`, of all the files below `dir`.
fn list(store: &Store, root: &Location, dir: &str) -> Result<Vec<String>> {
    let (prefix, skipped) = (root.key(dir), root.dir().len());
    let (mut paths, mut after) = (Vec::new(), Some(String::new()));
    while let Some(start) = after {
        let query = ListQuery { prefix: &prefix, delimiter: "", after: &start, limit: PAGE };
        let page = store.objects().list(&root.bucket, query)?;
        let files = page.entries.iter().filter(|it| !it.key.ends_with('/'));
        paths.extend(files.map(|it| it.key[skipped..].to_owned()));
        after = page.next_after().map(str::to_owned);
    }
    Ok(paths)
}

fn missing(root: &Location, name: &str) -> Error {
    refusal(format!("its file {root}/{name} is missing"))
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the table cannot be cloned: {cause}"))
}
