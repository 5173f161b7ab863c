//! Sources of Parquet, Arrow, CSV and JSON.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::disk::{
    MAX_DEPTH, Source, SourceFile, SourceTable, absolute, add_files, entries, name_of, unreadable,
};
use super::shards::{self, Candidate};
use mini_formats::import::Kind;

/// How the small file begins that git leaves in the place of a large one.
const LFS_POINTER: &[u8] = b"version https://git-lfs.";

pub(super) fn one_file(path: &Path) -> Result<Source, String> {
    let (name, mut files) = (name_of(path)?, Vec::new());
    add_files(path, &name, &mut files)?;
    let kind = kind_of(path, &name)?.ok_or_else(|| {
        format!(
            "cannot tell what {} is. mini imports Lance tables, Parquet, Arrow, and text whose name \
             ends in .csv, .tsv, .jsonl or .json; save a spreadsheet as CSV",
            path.display()
        )
    })?;
    require_fetched(&files)?;
    let names = vec![shards::stem(&name).to_owned()];
    let tables = vec![SourceTable { names, split: String::new(), files }];
    Ok(Source { kind, is_folder: false, tables, notes: Vec::new() })
}

/// The shards of one table, or of one for each split. `are_literal` unless a glob found the paths.
pub(super) fn many_files(
    paths: &[PathBuf],
    are_literal: bool,
    mixes: bool,
) -> Result<Source, String> {
    let mut paths = paths.iter().map(|it| absolute(it)).collect::<Result<Vec<_>, _>>()?;
    paths.sort();
    let is_one_folder = are_literal && paths.len() == 1;
    // A glob that finds one partition gives the same columns as one that finds several.
    let is_top = |dir: &&Path| {
        paths.iter().all(|it| it.starts_with(dir) && it != dir)
            && !dir.file_name().is_some_and(|it| it.as_encoded_bytes().contains(&b'='))
    };
    let top = paths[0].ancestors().find(|it| is_one_folder || is_top(it)).unwrap_or(&paths[0]);
    let mut files = Vec::new();
    for path in &paths {
        let parts = path.strip_prefix(top).unwrap_or(path).iter().map(|it| name_of(Path::new(it)));
        add_shards(path, &parts.collect::<Result<Vec<_>, _>>()?.join("/"), &mut files)?;
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    files.dedup_by(|a, b| a.name == b.name);

    let mut candidates = Vec::new();
    for SourceFile { name, path, .. } in &files {
        // Hive and Athena give their files no ending.
        let kind = if path.is_file() { kind_of(path, name)? } else { None };
        candidates.push(Candidate { name, kind, is_named: paths.binary_search(path).is_ok() });
    }
    let (kind, chosen) = shards::choose(&candidates)
        .map_err(|cause| format!("cannot import from {}: {cause}", top.display()))?;
    let (read, left): (Vec<_>, Vec<_>) =
        files.into_iter().enumerate().partition(|(at, _)| chosen.binary_search(at).is_ok());
    let read: Vec<_> = read.into_iter().map(|(_, file)| file).collect();
    require_fetched(&read)?;
    let names: Vec<_> = read.iter().map(|it| it.name.as_str()).collect();
    let folder = name_of(top)?;
    let name =
        shards::shared_stem(&names).filter(|_| !is_one_folder).unwrap_or(shards::stem(&folder));
    let splits = match mixes {
        true => [(String::new(), (0..names.len()).collect())].into(),
        false => shards::splits(&names),
    };

    let (mut tables, mut notes) = (Vec::new(), Vec::new());
    if splits.len() > 1 {
        notes.push("each split becomes a table of its own; -mix makes one table of all".to_owned());
    }
    for (split, places) in splits {
        let files: Vec<_> = places.into_iter().map(|at| read[at].clone()).collect();
        let purpose = split.strip_prefix('_').map(|it| format!(" for {it}")).unwrap_or_default();
        notes
            .push(format!("reading{purpose} {}", shards::listed(files.iter().map(|it| &*it.name))));
        tables.push(SourceTable { names: vec![name.to_owned()], split, files });
    }
    notes.extend(shards::left_out(left.iter().map(|(_, it)| &*it.name)));
    Ok(Source { kind, is_folder: false, tables, notes })
}

/// A hidden folder is listed as a file, and not entered.
fn add_shards(path: &Path, name: &str, files: &mut Vec<SourceFile>) -> Result<(), String> {
    if name.rsplit('/').next().is_some_and(shards::is_hidden) && !path.is_file() {
        files.push(SourceFile { name: name.to_owned(), path: path.to_owned(), bytes: 0 });
        return Ok(());
    } else if !path.is_dir() || name.split('/').count() > MAX_DEPTH {
        return add_files(path, name, files);
    }
    entries(path)?.iter().try_for_each(|(inner, path)| {
        add_shards(path, format!("{name}/{inner}").trim_start_matches('/'), files)
    })
}

fn require_fetched(files: &[SourceFile]) -> Result<(), String> {
    for SourceFile { path, .. } in files.iter().filter(|it| it.bytes < 1024) {
        if start_of(path)?.starts_with(LFS_POINTER) {
            return Err(format!(
                "{} is a git-lfs pointer, and not the data; run `git lfs pull` in the clone",
                path.display()
            ));
        }
    }
    Ok(())
}

fn kind_of(path: &Path, name: &str) -> Result<Option<Kind>, String> {
    Ok(match start_of(path)? {
        start if start.starts_with(b"PAR1") => Some(Kind::Parquet),
        start if start.starts_with(b"ARROW1\0") => Some(Kind::Arrow),
        _ => shards::kind_by_name(name),
    })
}

fn start_of(path: &Path) -> Result<Vec<u8>, String> {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(32).read_to_end(&mut start));
    read.map(|_| start).map_err(|error| unreadable(path, &error))
}
