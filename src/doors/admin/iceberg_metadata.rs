//! An Iceberg table's or view's metadata file, as the pages show it.

use super::error::{Error, Result};
use super::html;
use crate::core::catalog::{MAX_METADATA_BYTES, Table, key_in_bucket};
use crate::core::store::{BucketName, Store};
use crate::formats::iceberg::{Snapshot, Summary};
use crate::front::Rejection;
use crate::util::budget::Lease;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) fn of(store: &Store, table: &Table) -> Result<(Summary, Lease)> {
    read(store, table.id.bucket(), table.metadata_location.as_deref().unwrap_or_default())
}

/// With the summary's share of the memory budget. Blocks.
pub(super) fn read(store: &Store, bucket: &BucketName, url: &str) -> Result<(Summary, Lease)> {
    let unreadable = |cause: &str| Error::invalid(format!("can't read {url}: {cause}"));
    let key = key_in_bucket(bucket, url);
    let key = key.ok_or_else(|| unreadable(&format!("it must be under s3://{bucket}/")))?;
    let object = store.get(bucket, key).wait().map_err(|error| unreadable(&error.to_string()))?;
    if object.info.size() > MAX_METADATA_BYTES {
        return Err(unreadable("the admin reads metadata files of up to 64 MiB"));
    }
    // The text, and what is kept of it.
    let mut lease = Lease::block_for(4 * object.info.size() as usize).map_err(Rejection::from)?;
    let json = object.read(0..object.info.size()).wait()?;
    if json.starts_with(&GZIP_MAGIC) {
        return Err(unreadable("it is compressed with gzip, which the admin does not read"));
    }
    match Summary::of(&json, &mut lease) {
        Ok(summary) => Ok((summary, lease)),
        Err(error) => Err(unreadable(&format!(
            "it is not Iceberg metadata that this server can show ({error})"
        ))),
    }
}

/// The rows that a scan returns now.
pub(super) fn rows(table: &Summary) -> String {
    match table.current_snapshot() {
        Some(snapshot) => rows_of(snapshot),
        // Java writes -1 for a table without a snapshot.
        None => html::known(matches!(table.current_snapshot_id, None | Some(-1)).then_some(0)),
    }
}

pub(super) fn rows_of(snapshot: &Snapshot) -> String {
    match (snapshot.exact_rows(), snapshot.rows_in_files()) {
        (None, Some(in_files)) => format!("at most {}", html::count(in_files)),
        (exact, _) => html::known(exact),
    }
}
