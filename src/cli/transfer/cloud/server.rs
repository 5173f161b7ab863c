//! The server, as one end of a transfer. It is reached by its admin port alone.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::batches::{self, Batches};
use super::buffers::Buffer;
use super::entry::Entry;
use super::error::{Error, Result};
use super::folder;
use crate::cli::admin_api::AdminApi;
use crate::cli::output::Failure;
use crate::cli::remote::CONNECTIONS;
use crate::cli::transfer::{is_plain, local};
use mini_formats::transfer::{Described, HOLD_LASTS, Listed, Page, Since, Write};
use mini_util::random;
use mini_util::task::blocking;

#[derive(Clone)]
pub(super) struct Server {
    pub(super) api: Arc<AdminApi>,
    turns: Arc<Semaphore>,
    batches: Arc<Batches>,
}

impl Server {
    pub(super) fn new(api: AdminApi) -> Self {
        Self { api: api.into(), turns: Semaphore::new(CONNECTIONS).into(), batches: Arc::default() }
    }

    pub(super) async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&AdminApi) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        let (_turn, api) = (self.turns.acquire().await, Arc::clone(&self.api));
        blocking(move || call(&api).map_err(|it| Error::Failed(it.to_string()))).await
    }

    pub(super) async fn get<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &'static str,
        id: &str,
    ) -> Result<T> {
        let id = id.to_owned();
        self.call(move |api| api.get(path, &[("id", &id)])).await
    }

    pub(super) async fn post<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &'static str,
        body: Value,
    ) -> Result<T> {
        self.call(move |api| api.post(path, &body)).await
    }

    pub(super) async fn is_plain(&self, bucket: &str) -> Result<bool> {
        let bucket = bucket.to_owned();
        self.call(move |api| is_plain(api, &bucket)).await
    }

    /// Each is named by its key.
    pub(super) async fn list(
        &self,
        bucket: &str,
        prefix: &str,
        limit: usize,
    ) -> Result<Vec<Entry>> {
        let (bucket, prefix) = (bucket.to_owned(), prefix.to_owned());
        let list = move |api: &AdminApi| {
            let mut all = Vec::<Entry>::new();
            loop {
                let (after, left) = (all.last().map_or("", |it| &it.name), limit - all.len());
                let query = [
                    ("bucket", &*bucket),
                    ("prefix", &prefix),
                    ("after", after),
                    ("limit", &left.to_string()),
                ];
                let Page { objects, has_more, folder } = api.get("/transfer/objects", &query)?;
                let dir = folder.and_then(local::reach);
                all.extend(objects.into_iter().map(|listed| {
                    let Listed { key, size, etag, modified_nanos, headers } = listed;
                    let dir = dir.as_ref().filter(|_| folder::can_hold(&key));
                    let on_disk = dir.map(|it| (it.join(&key), modified_nanos));
                    let modified_millis = modified_nanos / 1_000_000;
                    Entry { name: key, size, etag, modified_millis, headers, on_disk }
                }));
                if !has_more || all.len() >= limit {
                    return Ok(all);
                }
            }
        };
        self.call(list).await
    }

    /// Straight from the disk where it can.
    pub(super) async fn read(
        &self,
        (bucket, key): (&str, String),
        Entry { size, etag, on_disk, .. }: &Entry,
        range: Range<u64>,
    ) -> Result<Bytes> {
        let (bucket, size, etag, on_disk) =
            (bucket.to_owned(), *size, etag.clone(), on_disk.clone());
        let read = move |api: &AdminApi| {
            let file = on_disk.and_then(|(path, nanos)| local::open_as_listed(&path, size, nanos));
            if let Some(bytes) = file.and_then(|it| folder::read(it, range.clone()).ok()) {
                return Ok(bytes);
            }
            let (start, end) = (range.start.to_string(), range.end.to_string());
            let query = [
                ("bucket", &*bucket),
                ("key", &key),
                ("etag", &etag),
                ("start", &start),
                ("end", &end),
            ];
            let mut bytes = Buffer::new(range.end - range.start);
            let read = api.fetch("/transfer/object", &query)?.read_to_end(&mut bytes.0);
            read.map_err(|error| format!("the server stopped answering: {error}"))?;
            Ok(bytes.into_bytes())
        };
        self.call(read).await
    }

    /// `write` is of a whole file. Returns whether that was made.
    pub(super) async fn create(&self, write: Write, body: Bytes) -> Result<bool> {
        match body.len() <= batches::MOST_BYTES {
            true => self.batches.write(&self.api, &write, body).await,
            false => self.write(write, body).await,
        }
    }

    pub(super) async fn write<T: DeserializeOwned + Send + 'static>(
        &self,
        write: Write,
        body: Bytes,
    ) -> Result<T> {
        let send = move |api: &AdminApi| {
            api.post_bytes("/transfer/object", &[("write", &serde_json::to_string(&write)?)], &body)
        };
        self.call(send).await
    }

    /// Waits for a job that is under way on the table.
    pub(super) async fn hold(&self, Described { bucket, path, .. }: &Described) -> Result<Hold> {
        let request = json!({ "bucket": bucket, "path": path, "token": random::hex(8) });
        let since = self.post("/transfer/hold", request.clone()).await?;
        let (this, again) = (self.clone(), request.clone());
        let renewal = tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                // Without it a file may go, and the run then notices that.
                let _ = this.post::<Value>("/transfer/hold", again.clone()).await;
            }
        });
        Ok(Hold {
            since,
            api: Arc::clone(&self.api),
            request,
            _renewal: AbortOnDropHandle::new(renewal),
        })
    }
}

const RENEW_EVERY: Duration = Duration::from_secs(HOLD_LASTS.as_secs() / 4);

/// Keeps maintenance from a table until it is dropped, or soon after the process has ended.
pub(super) struct Hold {
    pub(super) since: Since,
    api: Arc<AdminApi>,
    request: Value,
    _renewal: AbortOnDropHandle<()>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.request["release"] = true.into();
        let _ = self.api.post::<Value>("/transfer/hold", &self.request);
    }
}
