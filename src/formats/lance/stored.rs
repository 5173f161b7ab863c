//! Lets the manifest reader read a table in the store.

use std::io;
use std::ops::Range;
use std::time::UNIX_EPOCH;

use bytes::Bytes;

use crate::lance::{FileInfo, TableFiles};
use mini_catalog::Location;
use mini_store::{Error, ListQuery, ObjectInfo, Store};

pub struct StoredTable<'a> {
    pub store: &'a Store,
    pub location: &'a Location,
}

impl TableFiles for StoredTable<'_> {
    fn list(
        &self,
        dir: &str,
        start_after: Option<&str>,
        limit: usize,
    ) -> io::Result<Vec<FileInfo>> {
        let prefix = self.location.key(&format!("{dir}/"));
        let (mut files, mut after) =
            (Vec::new(), format!("{prefix}{}", start_after.unwrap_or_default()));
        loop {
            let query = ListQuery {
                prefix: &prefix,
                delimiter: "/",
                after: &after,
                limit: limit - files.len(),
            };
            let page = self
                .store
                .objects()
                .list(&self.location.bucket, query)
                .map_err(io::Error::other)?;
            files.extend(
                page.entries.iter().filter_map(|it| Some(describe(&it.key, it.info.as_ref()?))),
            );
            match page.next_after() {
                // Subdirectories took up some of the page.
                Some(next) if files.len() < limit => after = next.to_owned(),
                _ => return Ok(files),
            }
        }
    }

    fn stat(&self, path: &str) -> io::Result<Option<FileInfo>> {
        match self.store.objects().get(&self.location.bucket, &self.location.key(path)).wait() {
            Ok(object) => Ok(Some(describe(path, &object.info))),
            Err(Error::NoSuchKey(_) | Error::BadKeyLength(_)) => Ok(None),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn read(&self, path: &str, range: Range<u64>) -> io::Result<Bytes> {
        let object =
            self.store.objects().get(&self.location.bucket, &self.location.key(path)).wait();
        object.and_then(|object| object.read(range).wait()).map_err(io::Error::other)
    }

    fn is_remote(&self) -> bool {
        self.store.buckets().remote(&self.location.bucket).is_some()
    }
}

fn describe(key: &str, info: &ObjectInfo) -> FileInfo {
    FileInfo {
        name: key.rsplit('/').next().unwrap_or(key).to_owned(),
        size: info.size(),
        modified_millis: info.modified().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
            as i64,
        etag: info.etag.clone(),
    }
}
