//! Finds out what is at `s3://…`, and imports it. It only reads there.

use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use glob::Pattern;

use super::entry::{Entry, amount};
use super::error::Result;
use super::flags::{Catalog, Flags, Url};
use super::pattern::Glob;
use super::place::Place;
use super::run::{Direction, Run};
use super::tables::{self, Pair};
use super::{folder, iceberg, iceberg_catalog, iceberg_tables, objects};
use crate::cli::admin_api::AdminApi;
use crate::cli::output::Failure;
use crate::cli::remote::Remote;
use crate::cli::transfer::source::shards;
use crate::cli::transfer::{NAME_IS_FOR_ONE, table_ids};
use mini_formats::import::MODE_IS_FOR_ROWS;
use mini_formats::lance::version_at;
use mini_util::units::counted;

/// What the flags say of the tables to be.
#[derive(Clone, Copy)]
pub(in crate::cli::transfer) struct Reading<'a> {
    pub(in crate::cli::transfer) target: &'a str,
    pub(in crate::cli::transfer) name: Option<&'a str>,
    pub(in crate::cli::transfer) has_mode: bool,
}

impl Reading<'_> {
    fn require_no_mode(&self) -> Result<()> {
        if self.has_mode { Err(MODE_IS_FOR_ROWS.to_owned().into()) } else { Ok(()) }
    }
}

/// `read_rows` imports the file, the folder or the glob that Parquet, CSV or JSON has been fetched to.
pub(in crate::cli::transfer) fn import(
    (url, reading): (&Url, Reading<'_>),
    flags: &Flags,
    server: &Remote,
    read_rows: impl FnOnce(&Path, &AdminApi) -> Result<(), Failure> + Send + 'static,
) -> Result<(), Failure> {
    let Reading { target, name, has_mode } = reading;
    let near = Url::of(target.trim_start_matches("s3://"));
    Run::perform(flags.access.log_in(server)?, Direction::Import, flags.is_dry(), async |run| {
        let is_plain = run.server.is_plain(&near.bucket).await?;
        let slash = if url.path.is_empty() || url.path.ends_with('/') { "" } else { "/" };
        let versions = format!("{}{slash}_versions/", url.path);
        let (bucket, versions) = flags.access.connect(run, &url.bucket, &versions).await?;
        let top = Place::far(bucket, "");
        if !flags.is_objects() && iceberg::is_metadata(&url.path) {
            reading.require_no_mode()?;
            return iceberg_tables::import(run, (&top, url), (target, name), flags.is_latest())
                .await;
        }
        let pair = |(id, far)| Pair { id, far };
        let is_table = versions.iter().any(|it| version_at(&format!("/{}", it.key)).is_some());
        if !flags.is_objects() && is_table {
            reading.require_no_mode()?;
            let name = name.unwrap_or(table_name(url.name()));
            let ids = table_ids(target, false, [&vec![name.to_owned()]]);
            let pairs: Vec<_> = ids.into_iter().zip([top.below(&url.path)]).map(pair).collect();
            return tables::copy(run, &pairs, flags.is_latest()).await;
        }
        let glob = Glob::of(&top, url).await?;
        let (from, files, is_one) = match &glob {
            Some(glob) => {
                let from = top.below(&glob.dir.path);
                glob.files(&from).await.map(|files| (from, files, false))?
            }
            None => objects::at(&top, &url.path).await?,
        };
        let found = if flags.is_objects() { Vec::new() } else { tables_among(&files) };
        let is_rows = !is_plain
            || has_mode
            || name.is_some()
            || is_one && shards::kind_by_name(&files[0].name).is_some();
        if !found.is_empty() || flags.is_objects() {
            reading.require_no_mode()?;
            if name.is_some() {
                return Err(NAME_IS_FOR_ONE.to_owned().into());
            }
        }
        if !found.is_empty() {
            let is_left = |it: &&Entry| !found.iter().any(|(dir, _)| it.name.starts_with(dir));
            if let left @ 1.. = files.iter().filter(is_left).count() {
                let left = counted(left as u64, "object");
                run.meter.note(&format!("left out {left} in no table; -objects takes them all"));
            }
            let ids = table_ids(target, true, found.iter().map(|it| &it.1));
            require_distinct(&ids)?;
            let places = found.iter().map(|(dir, _)| from.below(dir));
            let pairs: Vec<_> = ids.into_iter().zip(places).map(pair).collect();
            return tables::copy(run, &pairs, flags.is_latest()).await;
        }
        flags.require_no_latest()?;
        if flags.is_objects() || !is_rows {
            let to = Place::server(&run.server, &near.bucket, &near.path, None);
            return objects::copy(run, (&from, &to), files, (&url.to_string(), &to.to_string()))
                .await;
        }
        rows(run, (url, glob.as_ref(), target), (&from, files, is_one), read_rows).await
    })
}

/// `source` is an Iceberg table or a namespace, with slashes or else dots between its levels.
pub(in crate::cli::transfer) fn import_from_catalog(
    (source, reading): (&str, Reading<'_>),
    (flags, catalog): (&Flags, &Catalog),
    server: &Remote,
) -> Result<(), Failure> {
    reading.require_no_mode()?;
    let Some(namespace) = catalog.namespace()?.filter(|_| !source.contains("://")) else {
        return Err("with -catalog, name a table as NAMESPACE.TABLE, and not by a URL".into());
    };
    let names = source.split(if source.contains('/') { '/' } else { '.' });
    let names: Vec<_> = names.filter(|it| !it.is_empty()).map(str::to_owned).collect();
    Run::perform(flags.access.log_in(server)?, Direction::Import, flags.is_dry(), async |run| {
        let found = iceberg_catalog::find(&namespace, catalog.warehouse.as_deref(), &names);
        let (tables, is_namespace) = found.await?;
        if is_namespace && reading.name.is_some() {
            return Err(NAME_IS_FOR_ONE.to_owned().into());
        }
        let slash = if is_namespace { "/" } else { "" };
        let (target, mut tops) = (format!("{}{slash}", reading.target), BTreeMap::new());
        for (name, metadata) in tables {
            let url = Url::parse(Path::new(&metadata));
            let url =
                url.ok_or_else(|| format!("{name} is at {metadata:?}, which is not on S3"))?;
            let top = match tops.entry(url.bucket.clone()) {
                Slot::Occupied(known) => known.into_mut(),
                Slot::Vacant(new) => {
                    let bucket = flags.access.connect(run, &url.bucket, &url.path).await?.0;
                    new.insert(Place::far(bucket, ""))
                }
            };
            let to = (&*target, reading.name.or(Some(&name)));
            iceberg_tables::import(run, (top, &url), to, flags.is_latest()).await?;
        }
        Ok(())
    })
}

/// Each one's directory, with a final slash, and its names.
fn tables_among(files: &[Entry]) -> Vec<(String, Vec<String>)> {
    let dirs: BTreeSet<_> =
        files.iter().filter_map(|it| Some(format!("{}/", version_at(&it.name)?.0))).collect();
    let mut found = Vec::<(String, _)>::new();
    for dir in dirs {
        // A branch lies inside its table.
        if !found.last().is_some_and(|(outer, _)| dir.starts_with(outer)) {
            found.extend(
                names_in_folder(dir.trim_end_matches('/')).map(|names| (dir.clone(), names)),
            );
        }
    }
    found
}

/// The folders above a table, and its own name without the ending. `None` for one that is hidden,
/// as LanceDB's own `__manifest` is.
fn names_in_folder(dir: &str) -> Option<Vec<String>> {
    let (above, name) = dir.rsplit_once('/').unwrap_or(("", dir));
    // That is how mini's own directories join a namespace's levels.
    let levels = above.split(['/', '.']).filter(|it| !it.is_empty());
    let is_hidden = dir.split('/').any(|it| it.starts_with('.') || it.starts_with("__"));
    (!is_hidden).then(|| levels.chain([table_name(name)]).map(str::to_owned).collect())
}

fn table_name(name: &str) -> &str {
    name.strip_suffix(".lance").unwrap_or(name)
}

fn require_distinct(ids: &[String]) -> Result<()> {
    let mut seen = BTreeSet::new();
    match ids.iter().find(|it| !seen.insert(*it)) {
        Some(id) => Err(format!("two of the tables would be {id}; import them one by one").into()),
        None => Ok(()),
    }
}

async fn rows(
    run: &Run,
    (url, glob, target): (&Url, Option<&Glob>, &str),
    (from, mut files, is_one): (&Place, Vec<Entry>, bool),
    read: impl FnOnce(&Path, &AdminApi) -> Result<(), Failure> + Send + 'static,
) -> Result<()> {
    if let Some(name) = iceberg::newest(files.iter().map(|it| &*it.name)) {
        return Err(format!(
            "{url} holds an Iceberg table, and only its catalog knows which metadata file is current; \
             name that file, or the table with -catalog. The newest is {from}/{name}"
        )
        .into());
    }
    if !is_one {
        // A console marks a folder with an empty object.
        files.retain(|it| !it.name.ends_with('/'));
        let named = files.iter().map(|it| (&*it.name, glob.is_some_and(|of| of.matches(&it.name))));
        let wanted = shards::wanted(named).map_err(|cause| {
            format!(
                "cannot import from {url}: {cause}. For its objects as they are, name a plain \
                 bucket, or give -objects"
            )
        })?;
        let mut places = 0..;
        let is_left =
            |_: &mut Entry| places.next().is_some_and(|at| wanted.binary_search(&at).is_err());
        let left: Vec<_> = files.extract_if(.., is_left).collect();
        shards::left_out(left.iter().map(|it| &*it.name)).inspect(|it| run.meter.note(it));
    }
    if run.is_dry {
        run.meter.say(&format!("{} {url}: {}, to {target}", run.verb(), amount(&files)));
        return Ok(());
    }
    let holder = tempfile::Builder::new().prefix("mini-import-").tempdir();
    let holder = holder.map_err(|it| format!("cannot make a temporary folder: {it}"))?;
    // The table is named after it.
    let name = Some(glob.map_or(url, |it| &it.dir).name())
        .filter(|it| folder::can_hold(it))
        .unwrap_or("table");
    let path = holder.path().join(name);
    run.meter.expect(&files);
    run.copier
        .copy_all(from, &Place::folder(if is_one { holder.path() } else { &path }), &files)
        .await?;
    run.meter.end();
    let path = match glob {
        Some(it) => format!("{}/{}", Pattern::escape(&path.to_string_lossy()), it.pattern).into(),
        None => path,
    };
    run.copier.unless_stopped(run.server.call(move |api| read(&path, api))).await
}
