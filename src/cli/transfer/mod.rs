//! `mini import` and `mini export`. Files can pass over HTTP, so the server need not see this disk.

mod cloud;
pub(super) mod export;
pub(super) mod import;
mod local;
mod progress;
mod source;

use super::admin_api::AdminApi;
use super::output::Failure;
use mini_util::units::{bytes, counted};

const NAME_IS_FOR_ONE: &str = "-name is for one table, and this source is not one";

/// For tables with these names. A third part of `target` names one table, unless a slash follows it
/// or the source `is_folder` of tables.
fn table_ids<'a>(
    target: &str,
    is_folder: bool,
    names: impl IntoIterator<Item = &'a Vec<String>>,
) -> Vec<String> {
    let target = target.trim_start_matches("s3://");
    if !is_folder && !target.ends_with('/') && target.split('/').count() > 2 {
        return vec![target.to_owned()];
    }
    let namespace = target.trim_end_matches('/');
    names.into_iter().map(|it| format!("{namespace}/{}", it.join("/"))).collect()
}

/// Of files with these sizes: `3 files, 1.5 MiB`.
fn amount(sizes: impl Iterator<Item = u64>) -> String {
    match sizes.fold((0, 0), |(count, sum), it| (count + 1, sum + it)) {
        (0, _) => "nothing new".to_owned(),
        (count, sum) => format!("{}, {}", counted(count, "file"), bytes(sum)),
    }
}

/// Whether the server's bucket has no format. Fails if there is none of that name.
fn is_plain(api: &AdminApi, bucket: &str) -> Result<bool, Failure> {
    let all: Vec<serde_json::Value> = api.get("/buckets", &[])?;
    let found = all.iter().find(|it| it["name"] == bucket).map(|it| it["format"].is_null());
    Ok(found.ok_or(format!("the server has no bucket {bucket:?}; create it first"))?)
}

#[derive(serde::Deserialize)]
struct Table {
    id: String,
    /// The namespaces between it and the one that was asked for, and its name.
    names: Vec<String>,
    is_iceberg: bool,
}

/// None if `id` stands for objects: by request, or in a plain bucket that has no table there.
fn tables_to_export(api: &AdminApi, id: &str, as_objects: bool) -> Result<Vec<Table>, Failure> {
    let bucket = id.split('/').next().unwrap_or_default();
    match as_objects {
        true => Ok(Vec::new()),
        false => api
            .get("/export/tables", &[("id", id)])
            .or_else(|error| is_plain(api, bucket).unwrap_or(false).then(Vec::new).ok_or(error)),
    }
}

/// A URL would be taken for a folder named after its scheme, also once a tool has joined its
/// slashes.
fn require_path(path: &std::path::Path, remedy: &str) -> Result<(), String> {
    let text = path.to_string_lossy();
    let is_scheme =
        |it: &str| it.len() > 1 && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    match text.contains("://") || text.split_once(":/").is_some_and(|(it, _)| is_scheme(it)) {
        true => Err(format!("a URL cannot stand for a folder on this machine; {remedy}")),
        false => Ok(()),
    }
}
