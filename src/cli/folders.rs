//! `-mount`.

use std::path::{Path, PathBuf};

use mini_formats::lance::is_table_dir;
use mini_remote::Source;
use mini_store::{BucketName, Folder};

#[derive(Default)]
pub(super) struct Mounts {
    pub(super) folders: Vec<Folder>,
    pub(super) remotes: Vec<(BucketName, Source)>,
}

impl Mounts {
    pub(super) fn has(&self, bucket: &BucketName) -> bool {
        self.folders.iter().any(|it| it.bucket == *bucket)
            || self.remotes.iter().any(|(name, _)| name == bucket)
    }

    fn require_free(&self, bucket: &BucketName) -> Result<(), String> {
        match self.has(bucket) {
            true => Err(format!("-mount names the bucket {bucket} twice; give each its own")),
            false => Ok(()),
        }
    }
}

/// Each of `lists` is `bucket=DIR[:rw]` or `bucket=s3://…`, or several with commas or line breaks
/// between them.
pub(super) fn parse(lists: &[String], data_dir: &Path) -> Result<Mounts, String> {
    let mut mounts = Mounts::default();
    for item in lists.iter().flat_map(|list| items(list)) {
        if let Some((start, _)) = item.split_once("://") {
            // The rest is not repeated, as someone may have put keys there.
            let (bucket, source) =
                remote(&item).map_err(|problem| format!("-mount {start}://…: {problem}"))?;
            mounts.require_free(&bucket)?;
            mounts.remotes.push((bucket, source));
            continue;
        }
        let folder = folder(&item).map_err(|problem| format!("-mount {item:?}: {problem}"))?;
        let data_dir = resolved(data_dir);
        if data_dir.starts_with(&folder.path) || folder.path.starts_with(&data_dir) {
            return Err(format!(
                "-mount {item:?}: it and the data directory, {}, lie one within the other; choose \
                 a -dir elsewhere, or -ephemeral",
                data_dir.display()
            ));
        }
        mounts.require_free(&folder.bucket)?;
        mounts.folders.push(folder);
    }
    Ok(mounts)
}

fn remote(item: &str) -> Result<(BucketName, Source), String> {
    let (bucket, url) = (item.split_once('=').filter(|(name, _)| !name.contains("://")))
        .ok_or("give it a bucket's name here, as in prod=s3://bucket/prefix")?;
    let bucket = bucket.trim().parse().map_err(|error| format!("{error}"))?;
    if url.ends_with(":rw") {
        return Err("a bucket on another service is only ever read; leave out :rw, and clone the \
                    tables that you want to change"
            .to_owned());
    }
    Ok((bucket, url.trim().trim_end_matches(":ro").parse()?))
}

/// A comma is part of a path unless a bucket's name and `=` follow it.
fn items(list: &str) -> Vec<String> {
    let mut items = Vec::<String>::new();
    for line in list.lines() {
        for (at, piece) in line.split(',').enumerate() {
            let names_a_bucket =
                |(name, _): (&str, &str)| name.trim().parse::<BucketName>().is_ok();
            match items.last_mut() {
                Some(last) if at > 0 && !piece.split_once('=').is_some_and(names_a_bucket) => {
                    last.extend([",", piece]);
                }
                _ => items.push(piece.to_owned()),
            }
        }
    }
    let trimmed = items.iter().map(|it| it.trim().trim_end_matches(',').to_owned());
    trimmed.filter(|it| !it.is_empty()).collect()
}

fn folder(item: &str) -> Result<Folder, String> {
    let (bucket, place) = item
        .split_once('=')
        .ok_or("write it as bucket=DIR, or as bucket=DIR:rw to allow writes")?;
    let bucket = bucket.trim().parse().map_err(|error| format!("{error}"))?;
    let (dir, is_writable) = match place.trim().rsplit_once(':') {
        Some((dir, "rw")) => (dir, true),
        Some((dir, "ro")) => (dir, false),
        _ => (place.trim(), false),
    };
    // No shell expands a tilde in the middle of a word.
    let path = match (Path::new(dir).strip_prefix("~"), std::env::home_dir()) {
        (Ok(below), Some(home)) => home.join(below),
        _ => dir.into(),
    };
    let path = path.canonicalize().map_err(|error| format!("cannot open {dir:?}: {error}"))?;
    if !path.is_dir() {
        return Err("that is a file; mount its folder, or use `mini import`".to_owned());
    }
    if is_table_dir(&path) {
        return Err("that is one Lance table; mount the folder that holds it".to_owned());
    }
    Ok(Folder { bucket, path, is_writable, remote: None })
}

/// Without symlinks, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone())
}

/// A URL would be taken for a folder named after its scheme.
pub(super) fn require_path(flag: &str, path: &Path) -> Result<(), String> {
    match path.to_string_lossy().contains("://") {
        true => Err(format!("{flag} takes a folder on this machine, not a URL")),
        false => Ok(()),
    }
}
