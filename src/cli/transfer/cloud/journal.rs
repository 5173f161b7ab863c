//! The multipart uploads that this user's runs have begun in a far bucket, so that the next run
//! takes up what a killed one has left, and touches nobody else's.
//!
//! Each has a small file in the user's cache, which its run keeps locked. Without a cache, uploads
//! work all the same and are not taken up.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};

use super::error::Result;
use crate::cli::variables::variable;
use mini_http::sigv4::COMPONENT;
use mini_s3client::{Bucket, Headers, Kind, Part, Upload};
use mini_util::random;

#[derive(Serialize, Deserialize)]
struct Line {
    key: String,
    id: String,
    /// Tells one state of the file that is sent from another.
    source: String,
}

pub(super) struct Record {
    path: PathBuf,
    _locked: File,
}

/// An upload of `source` to `key`, with the parts that it has and their sizes.
pub(super) async fn begin(
    bucket: &Bucket,
    (key, source): (&str, String),
    headers: Headers,
) -> Result<(Upload, Vec<(Part, u64)>, Option<Record>)> {
    for (record, line) in abandoned(bucket, |it| it == key) {
        let upload = Upload { key: line.key, id: line.id };
        if line.source == source
            && let Ok(parts) = bucket.parts(&upload).await
        {
            return Ok((upload, parts, Some(record)));
        }
        abort(bucket, &upload, Some(record)).await;
    }
    let upload = bucket.begin(key, headers).await?;
    let record = Record::new(bucket, &Line { key: key.to_owned(), id: upload.id.clone(), source });
    Ok((upload, Vec::new(), record))
}

/// If the service cannot be reached, the record stays for the next run.
pub(super) async fn abort(bucket: &Bucket, upload: &Upload, record: Option<Record>) {
    if bucket.abort(upload).await.err().is_none_or(|it| it.kind != Kind::Other) {
        record.into_iter().for_each(Record::end);
    }
}

/// Frees what runs have left under `prefix`, and no later one has needed.
pub(super) async fn sweep(bucket: &Bucket, prefix: &str) {
    for (record, Line { key, id, .. }) in abandoned(bucket, |it| it.starts_with(prefix)) {
        abort(bucket, &Upload { key, id }, Some(record)).await;
    }
}

fn abandoned(bucket: &Bucket, is_wanted: impl Fn(&str) -> bool) -> Vec<(Record, Line)> {
    let entries = folder(bucket).and_then(|it| fs::read_dir(it).ok());
    let take = |path: PathBuf| {
        let line: Line = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
        let file = is_wanted(&line.key).then(|| File::open(&path))?.ok()?;
        file.try_lock().ok().map(|()| (Record { path, _locked: file }, line))
    };
    entries.into_iter().flatten().flatten().filter_map(|it| take(it.path())).collect()
}

fn folder(bucket: &Bucket) -> Option<PathBuf> {
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")? + "/.cache"))?;
    let url = format!("{}/{}", bucket.endpoint().unwrap_or("s3:/"), bucket.name());
    Some(format!("{cache}/mini/uploads/{}", utf8_percent_encode(&url, COMPONENT)).into())
}

impl Record {
    fn new(bucket: &Bucket, line: &Line) -> Option<Self> {
        let dir = folder(bucket)?;
        let path = dir.join(random::hex(8));
        let mut file = fs::create_dir_all(dir).and_then(|()| File::create_new(&path)).ok()?;
        file.try_lock().ok()?;
        file.write_all(&serde_json::to_vec(line).ok()?).ok()?;
        Some(Self { path, _locked: file })
    }

    /// Once its upload is no more.
    pub(super) fn end(self) {
        let _ = fs::remove_file(self.path);
    }
}
