//! Makes a copy of an Iceberg table, or brings one up to date, between any two places.
//!
//! Each file goes after all that it names. So one that the target has is not even read, and the
//! metadata file, which goes last, is of a whole table. Metadata files keep their names, which is
//! how a later run knows a commit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

use super::copier::Copier;
use super::entry::Entry;
use super::error::{Error, Result};
use super::place::Place;
use mini_formats::iceberg::relocate::{Move, Named, OUTSIDE, keep_latest, read_metadata};

const ENDING: &str = ".metadata.json";
/// Marks a metadata file that lacks its commit's history. It is never taken for the whole one.
const LATEST_ENDING: &str = ".latest.metadata.json";

pub(super) fn is_metadata(name: &str) -> bool {
    name.trim_end_matches(".gz").ends_with(ENDING)
}

/// A metadata file's name, as its copy has it.
fn plain_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path).trim_end_matches(".gz");
    name.replace(".gz.metadata.json", ENDING)
}

/// Writers number them, as `00012-….metadata.json` or `v12.metadata.json`.
pub(super) fn newest<'a>(paths: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    paths.filter(|it| is_metadata(it)).max_by_key(|path| {
        let name = plain_name(path);
        let digits = name.trim_start_matches('v').split(|it: char| !it.is_ascii_digit()).next();
        (digits.and_then(|it| it.parse::<u64>().ok()), *path)
    })
}

pub(super) struct Order<'a> {
    pub(super) from: &'a Place,
    /// The source's current metadata file, by its path there.
    pub(super) metadata: &'a str,
    pub(super) to: &'a Place,
    /// What readers will call `to`.
    pub(super) url: String,
    /// The target's current metadata file, if a catalog says so. Else the newest is taken for it.
    pub(super) current: Option<String>,
    pub(super) latest_only: bool,
    /// Whether files outside the source's location may be read.
    pub(super) takes_outside: bool,
}

pub(super) struct Plan {
    /// The URL of the copy's metadata file.
    pub(super) metadata: String,
    /// The paths in the copy of the files that lie outside the source.
    pub(super) outside: BTreeSet<String>,
    staged: TempDir,
    unchanged: Vec<Entry>,
    /// Position deletes, manifests, manifest lists and the metadata.
    rewritten: [Vec<Entry>; 4],
}

struct Planner<'a> {
    copier: Copier,
    from: &'a Place,
    change: Move,
    files: HashMap<String, Entry>,
    takes_outside: bool,
    outside: BTreeSet<String>,
    /// Of the files that the target has, and of those that have been rewritten for it.
    sizes: HashMap<String, u64>,
    dir: &'a Path,
}

impl Plan {
    /// Only reads. `names` are what people call the source and the target.
    pub(super) async fn new(
        copier: &Copier,
        order: &Order<'_>,
        names: (&str, &str),
    ) -> Result<Self> {
        let (source, target) = names;
        let (files, there) = futures::try_join!(order.from.list(""), order.to.list(""))?;
        let files: HashMap<_, _> = files.into_iter().map(|it| (it.name.clone(), it)).collect();
        let file = files.get(order.metadata).ok_or_else(|| missing(order.from, order.metadata))?;
        let read = read_metadata(&order.from.read_all(file).await?);
        let (mut json, location) = read.map_err(|it| format!("cannot read {source}: {it}"))?;

        let log = json["metadata-log"].as_array().into_iter().flatten();
        let log = log.filter_map(|it| it["metadata-file"].as_str());
        // The log is kept short, and the files that it has lost may still be there.
        let is_older =
            |it: &&str| newest([*it, order.metadata].into_iter()) == Some(order.metadata);
        let older = files.keys().map(String::as_str).filter(|it| is_metadata(it) && is_older(it));
        let known: Vec<_> = log.chain([order.metadata]).chain(older).map(plain_name).collect();
        let current = order.current.as_deref().or(newest(there.iter().map(|it| &*it.name)));
        if let Some(current) = current.map(plain_name)
            && !known.contains(&current)
            && !known.contains(&current.replace(LATEST_ENDING, ENDING))
        {
            return Err(format!(
                "{target} is at {current}, a commit that {source} lacks, so nothing was copied; \
                 choose another name or place"
            )
            .into());
        }
        let mut name = plain_name(order.metadata);
        let has_whole = there.iter().any(|it| plain_name(&it.name) == name);
        if order.latest_only && !has_whole && !name.ends_with(LATEST_ENDING) {
            keep_latest(&mut json);
            name = name.replace(ENDING, LATEST_ENDING);
        }
        let name = format!("metadata/{name}");
        let staged =
            tempfile::Builder::new().prefix("mini-manifests-").tempdir().map_err(on_disk)?;
        let mut planner = Planner {
            copier: copier.unmetered(),
            from: order.from,
            change: Move { from: location, to: order.url.clone() },
            files,
            takes_outside: order.takes_outside,
            outside: BTreeSet::new(),
            sizes: there.into_iter().map(|it| (it.name, it.size)).collect(),
            dir: staged.path(),
        };
        let moved = planner.change.metadata(&mut json, |it| planner.sizes.contains_key(it));
        let (lists, statistics) = moved.map_err(|it| format!("cannot copy {source}: {it}"))?;
        let lists = planner.lacking(lists).await?;
        let manifests = planner.named_by(&lists).await?.into_iter().map(|it| it.url);
        let manifests = planner.lacking(manifests).await?;
        let (deletes, data): (Vec<_>, Vec<_>) =
            planner.named_by(&manifests).await?.into_iter().partition(|it| it.has_paths);
        let unchanged =
            planner.lacking(data.into_iter().map(|it| it.url).chain(statistics)).await?;
        let deletes = planner.lacking(deletes.into_iter().map(|it| it.url)).await?;
        planner.fetch(&deletes).await?;

        let deletes = planner.rewrite(deletes, rewrite_deletes)?;
        let manifests = planner.rewrite(manifests, rewrite_avro)?;
        let lists = planner.rewrite(lists, rewrite_avro)?;
        let own = Entry { name: name.clone(), ..Entry::default() };
        let own = if planner.sizes.contains_key(&name) { Vec::new() } else { vec![own] };
        let write = |_: &Planner<'_>, _: &Path, to: File| {
            io::Write::write_all(&mut &to, json.to_string().as_bytes()).map_err(|it| it.to_string())
        };
        let rewritten = [deletes, manifests, lists, planner.rewrite(own, write)?];
        let (metadata, outside) = (format!("{}/{name}", order.url), planner.outside);
        Ok(Self { metadata, outside, staged, unchanged, rewritten })
    }

    /// All that it copies.
    pub(super) fn files(&self) -> impl Iterator<Item = &Entry> {
        self.unchanged.iter().chain(self.rewritten.iter().flatten())
    }

    pub(super) async fn carry_out(&self, copier: &Copier, order: &Order<'_>) -> Result<()> {
        gather(copier, (order.from, &self.outside), order.to, &self.unchanged).await?;
        let staged = Place::folder(&self.staged.path().join("new"));
        for files in &self.rewritten {
            copier.copy_all(&staged, order.to, files).await?;
        }
        Ok(())
    }
}

impl Planner<'_> {
    /// Those of the files that the target does not have, once each.
    async fn lacking(&mut self, urls: impl IntoIterator<Item = String>) -> Result<Vec<Entry>> {
        let (mut paths, mut unlisted) = (BTreeSet::new(), BTreeSet::new());
        for url in urls {
            let needs = |remedy| format!("the table at {} needs {url}, {remedy}", self.change.from);
            let path = self.change.path_of(&url);
            let path =
                path.ok_or_else(|| needs("which is in no bucket; rewrite its files first"))?;
            if self.sizes.contains_key(&path) {
                continue;
            } else if self.change.inside(&url).is_none() && !self.files.contains_key(&path) {
                if !self.takes_outside {
                    // Whoever can write to the table can name any file of the server's.
                    return Err(needs(
                        "outside it; if that is to leave the server too, give -outside",
                    )
                    .into());
                }
                unlisted.insert(path.clone());
            }
            paths.insert(path);
        }
        let look = |_, name: String| {
            let origin = origin(self.from, &name).map(|(top, _, key)| (top, key.to_owned()));
            async move {
                let (top, key) = origin?;
                let file = top.stat(&key).await?.ok_or_else(|| missing(&top, &key))?;
                Ok((name.clone(), Entry { name, ..file }))
            }
        };
        let found = self.copier.each(unlisted.iter().cloned().collect(), look).await?;
        self.files.extend(found);
        self.outside.extend(unlisted);
        let file =
            |path: String| self.files.get(&path).cloned().ok_or_else(|| missing(self.from, &path));
        paths.into_iter().map(file).collect()
    }

    async fn fetch(&self, files: &[Entry]) -> Result<()> {
        let to = Place::folder(&self.dir.join("old"));
        gather(&self.copier, (self.from, &self.outside), &to, files).await
    }

    async fn named_by(&self, files: &[Entry]) -> Result<Vec<Named>> {
        self.fetch(files).await?;
        let mut all = BTreeMap::new();
        for Entry { name, .. } in files {
            let file = fs::read(self.dir.join("old").join(name)).map_err(on_disk)?;
            let read = self.change.avro(&file, &self.sizes);
            let named = read.map_err(|it| format!("cannot read {}/{name}: {it}", self.from))?.1;
            all.extend(named.into_iter().map(|it| (it.url.clone(), it)));
        }
        Ok(all.into_values().collect())
    }

    /// Returns them with their new sizes.
    fn rewrite(
        &mut self,
        mut files: Vec<Entry>,
        write: impl Fn(&Self, &Path, File) -> Result<(), String>,
    ) -> Result<Vec<Entry>> {
        for Entry { name, size, .. } in &mut files {
            let [old, new] = ["old", "new"].map(|it| self.dir.join(it).join(&*name));
            let file = new.parent().map_or(Ok(()), fs::create_dir_all);
            let file = file.and_then(|()| File::create_new(&new)).map_err(on_disk)?;
            write(self, &old, file)
                .map_err(|it| format!("cannot copy {}/{name}: {it}", self.from))?;
            *size = new.metadata().map_err(on_disk)?.len();
            self.sizes.insert(name.clone(), *size);
        }
        Ok(files)
    }
}

/// For a path below [`OUTSIDE`]: the top of the file's bucket, that folder in the copy, and its key.
fn origin<'a>(table: &Place, path: &'a str) -> Result<(Place, &'a str, &'a str)> {
    let found = path.strip_prefix(OUTSIDE).and_then(|it| it.split_once('/'));
    let found = found.and_then(|(bucket, key)| {
        Some((table.sibling(bucket)?, &path[..path.len() - key.len()], key))
    });
    found.ok_or_else(|| missing(table, path))
}

/// Copies each of `files` from the table, or from its own bucket if it is among those `outside`.
async fn gather(
    copier: &Copier,
    (table, outside): (&Place, &BTreeSet<String>),
    to: &Place,
    files: &[Entry],
) -> Result<()> {
    let mut by_folder = BTreeMap::new();
    for file in files {
        let (from, folder, name) = match outside.contains(&file.name) {
            true => origin(table, &file.name)?,
            false => (table.clone(), "", &*file.name),
        };
        let (_, those) = by_folder.entry(folder).or_insert((from, Vec::new()));
        those.push(Entry { name: name.to_owned(), ..file.clone() });
    }
    for (folder, (from, files)) in by_folder {
        copier.copy_all(&from, &to.below(folder), &files).await?;
    }
    Ok(())
}

fn rewrite_avro(planner: &Planner<'_>, from: &Path, mut to: File) -> Result<(), String> {
    let file = fs::read(from).map_err(|it| it.to_string())?;
    let (file, _) = planner.change.avro(&file, &planner.sizes)?;
    io::Write::write_all(&mut to, &file).map_err(|it| it.to_string())
}

fn rewrite_deletes(planner: &Planner<'_>, from: &Path, mut to: File) -> Result<(), String> {
    if from.extension().is_none_or(|it| it != "puffin") {
        return move_deletes(from, to, &planner.change);
    }
    let file = planner.change.puffin(&fs::read(from).map_err(|it| it.to_string())?)?;
    io::Write::write_all(&mut to, &file).map_err(|it| it.to_string())
}

#[cfg(feature = "engine")]
fn move_deletes(from: &Path, to: File, change: &Move) -> Result<(), String> {
    let from = File::open(from).map_err(|it| it.to_string())?;
    mini_engine::move_deletes(from, to, change).map_err(|it| it.to_string())
}

#[cfg(not(feature = "engine"))]
fn move_deletes(_: &Path, _: File, _: &Move) -> Result<(), String> {
    Err("it holds position deletes, which only the engine build of this command rewrites".into())
}

fn missing(place: &Place, path: &str) -> Error {
    format!("{place}/{path} is missing; if the table is being maintained, run this again").into()
}

fn on_disk(error: io::Error) -> Error {
    format!("cannot use a temporary folder: {error}").into()
}
