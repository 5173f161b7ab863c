//! `mini export`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

use serde::Deserialize;

use super::cloud;
use super::local::{self, ServersFiles};
use super::progress::Progress;
use crate::cli::address::Address;
use crate::cli::admin_api::AdminApi;
use crate::cli::output::{Failure, printable, say};
use crate::cli::remote::Remote;
use mini_formats::export::{Encoding, Wanted};
use mini_formats::handover::OnDisk;
use mini_formats::lance::settle_copy;
use mini_util::units::counted;

#[derive(clap::Args)]
pub(in crate::cli) struct Flags {
    /// A table, or a namespace or bucket for all the tables in it; or a plain bucket's objects
    #[arg(value_name = "BUCKET/NAMESPACE[/TABLE]")]
    id: String,
    /// Gets a folder <table>.lance for each, so that LanceDB can connect to it. With the engine, a name that ends in .parquet or .jsonl gets one table's rows
    #[arg(value_name = "FOLDER|FILE|s3://BUCKET/PREFIX")]
    folder: PathBuf,
    /// Rows: those of this Lance version or Iceberg snapshot id [default: the latest]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i64).range(0..))]
    version: Option<i64>,
    /// Rows: those of this tag
    #[arg(long, value_name = "NAME", conflicts_with_all = ["version", "branch"])]
    tag: Option<String>,
    /// Rows: those of this branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    #[command(flatten)]
    cloud: cloud::Flags,
    #[command(flatten)]
    catalog: cloud::Catalog,
    #[command(flatten)]
    address: Address,
}

#[derive(Deserialize)]
struct Files {
    bucket: String,
    dir: String,
    /// Each by its path in `dir`, with its size and ETag.
    files: Vec<(String, u64, String)>,
    on_disk: Option<OnDisk>,
}

pub(in crate::cli) fn run(flags: &Flags) -> Result<ExitCode, Failure> {
    let id = flags.id.trim_start_matches("s3://").trim_end_matches('/');
    if let Some(encoding) = encoding_of(&flags.folder)?.filter(|_| !flags.cloud.is_objects()) {
        return export_rows(id, encoding, flags).map(|()| ExitCode::SUCCESS);
    } else if flags.version.is_some() || flags.tag.is_some() || flags.branch.is_some() {
        return Err(
            "-version, -tag and -branch are for a target that ends in .parquet or .jsonl; \
                    any other gets the table's history too"
                .into(),
        );
    }
    if let Some(url) = cloud::Url::parse(&flags.folder) {
        cloud::export((id, &url), (&flags.cloud, &flags.catalog), &Remote::find(&flags.address)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    super::require_path(&flags.folder, "give s3://BUCKET/PREFIX, or a path")?;
    if flags.catalog.catalog.is_some() {
        return Err("-catalog is for s3://; leave it out".into());
    }
    let api = AdminApi::of(&Remote::find(&flags.address)?)?;
    let tables = super::tables_to_export(&api, id, flags.cloud.is_objects())?;
    if tables.is_empty() {
        cloud::export_objects((id, &flags.folder), &flags.cloud, api)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (iceberg, tables): (Vec<_>, Vec<_>) = tables.into_iter().partition(|it| it.is_iceberg);
    if !tables.is_empty() {
        flags.cloud.require_none()?;
    }
    let mut planned = Vec::new();
    for table in tables {
        let path = inside(&flags.folder, &format!("{}.lance", table.names.join("/")))?;
        if path.symlink_metadata().is_ok() {
            return Err(format!(
                "{} exists already; remove it, or export to another folder",
                path.display()
            )
            .into());
        }
        planned.push((table.id, path));
    }
    for (id, path) in planned {
        if flags.cloud.is_dry() {
            let Files { files, .. } = api.get("/export/files", &[("id", &id)])?;
            let amount = super::amount(files.iter().map(|(_, bytes, _)| *bytes));
            say(&printable(&format!("Would export {id}: {amount}, to {}", path.display())));
            continue;
        }
        let rows = export(&api, &id, &path).map_err(|error| {
            printable(&format!("cannot export {id} to {}: {error}", path.display()))
        })?;
        let rows = rows.map(|it| format!("{}, ", counted(it, "row"))).unwrap_or_default();
        say(&printable(&format!("Exported {id}: {rows}to {}", path.display())));
    }
    if !iceberg.is_empty() {
        cloud::export_iceberg((&iceberg, &flags.folder), &flags.cloud, api)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// `None` for a folder. A final slash makes one of any name.
fn encoding_of(target: &Path) -> Result<Option<Encoding>, String> {
    let text = target.to_string_lossy().to_lowercase();
    let is_bucket = text.split_once("://").is_some_and(|(_, rest)| !rest.contains('/'));
    let ending = text.rsplit_once('.').filter(|_| !is_bucket && !target.is_dir());
    match ending.map(|(_, it)| it) {
        Some("parquet" | "pq") => Ok(Some(Encoding::Parquet)),
        Some("jsonl" | "ndjson") => Ok(Some(Encoding::JsonLines)),
        Some(other @ ("csv" | "tsv" | "json" | "arrow" | "feather" | "gz" | "zst")) => {
            Err(format!(
                "rows are exported as .parquet or .jsonl, and not as .{other}. For a folder of that \
             name, end it with a slash"
            ))
        }
        _ => Ok(None),
    }
}

fn export_rows(id: &str, encoding: Encoding, flags: &Flags) -> Result<(), Failure> {
    if flags.catalog.catalog.is_some() {
        return Err("-catalog is for tables, and this is a file; leave it out".into());
    } else if cloud::Url::parse(&flags.folder).is_none() {
        super::require_path(&flags.folder, "give s3://BUCKET/KEY, or a path")?;
        flags.cloud.require_none()?;
    }
    let (version, tag, branch) = (flags.version, flags.tag.clone(), flags.branch.clone());
    let wanted = Wanted { id: id.to_owned(), encoding, version, tag, branch };
    cloud::export_file((wanted, &flags.folder), &flags.cloud, &Remote::find(&flags.address)?)
}

/// The table appears at `path` whole, or not at all. Returns its rows.
fn export(api: &AdminApi, id: &str, path: &Path) -> Result<Option<u64>, Failure> {
    let Files { bucket, dir, files, on_disk } = api.get("/export/files", &[("id", id)])?;
    let at_hand = on_disk.and_then(ServersFiles::reach);
    let parent = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(parent)?;
    let holder = tempfile::Builder::new().prefix(".mini-export-").tempdir_in(parent)?;
    let (unfinished, mut progress) = (holder.path().join("table"), Progress::new());
    let (mut done, total) = (0, files.iter().map(|(_, bytes, _)| bytes).sum());
    let mut count = |bytes| {
        done += bytes;
        progress.show_bytes("Received", done, total);
    };
    for (number, (name, bytes, etag)) in files.iter().enumerate() {
        let (key, file) = (format!("{dir}{name}"), inside(&unfinished, name)?);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        let query = [("bucket", &*bucket), ("key", &key), ("etag", etag)];
        let to = File::create_new(file)?;
        let copied = match at_hand.as_ref().and_then(|it| it.open(number, name, *bytes)) {
            Some(from) => local::copy(from, to, &mut count)?,
            None => local::copy(api.fetch("/export/file", &query)?, to, &mut count)?,
        };
        if copied != *bytes {
            return Err(format!("{key:?} changed while it was being read; export again").into());
        }
    }
    drop(progress);
    let place = parent.canonicalize()?.join(path.file_name().unwrap_or_default());
    let place = place.to_str().ok_or("the folder's path is not UTF-8; choose another")?;
    let contents = settle_copy(&unfinished, place)?;
    // A rename replaces an empty folder, so this makes sure that it is ours.
    fs::create_dir(path)?;
    fs::rename(unfinished, path).inspect_err(|_| drop(fs::remove_dir(path)))?;
    if let Some(note) = contents.note(id) {
        let _ = writeln!(io::stderr(), "note: {}", printable(&note));
    }
    Ok(contents.rows)
}

/// A key may be any text, and must not lead out of the folder.
fn inside(folder: &Path, name: &str) -> Result<PathBuf, String> {
    match Path::new(name).components().all(|it| matches!(it, Component::Normal(_))) {
        true => Ok(folder.join(name)),
        false => Err(format!("{name:?} cannot be a file's name; delete that object first")),
    }
}
