//! A directory at one end of a transfer. Files are added to it, and never replaced or removed.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::buffers::Buffer;
use super::entry::Entry;
use super::error::{Error, Result};
use super::folder::{self, Unfinished};
use super::journal::{self, Record};
use super::server::Server;
use mini_formats::transfer::{Since, Step, Write};
use mini_s3client::{self as s3, Bucket, Headers, Kind, Object};

#[derive(Clone)]
pub(super) struct Place {
    end: Arc<End>,
    /// Empty, or with a final slash.
    dir: Arc<str>,
}

enum End {
    Far(Box<Bucket>),
    /// With the bucket. A table that is written to has a time.
    Server(Server, String, Option<Since>),
    Folder(PathBuf),
}

/// A file on its way, in parts.
pub(super) struct Upload {
    name: String,
    id: String,
    file: Option<Arc<Unfinished>>,
    record: Option<Record>,
    /// The ETags of the parts that an earlier run has left, by number and size.
    pub(super) present: BTreeMap<(u32, u64), String>,
}

impl Place {
    pub(super) fn far(bucket: Bucket, path: &str) -> Self {
        Self { end: End::Far(bucket.into()).into(), dir: "".into() }.below(path)
    }

    pub(super) fn server(server: &Server, bucket: &str, path: &str, since: Option<Since>) -> Self {
        let end = End::Server(server.clone(), bucket.to_owned(), since).into();
        Self { end, dir: "".into() }.below(path)
    }

    pub(super) fn folder(path: &Path) -> Self {
        Self { end: End::Folder(path.to_owned()).into(), dir: "".into() }
    }

    pub(super) fn below(&self, path: &str) -> Self {
        let slash = if path.is_empty() || path.ends_with('/') { "" } else { "/" };
        Self { end: Arc::clone(&self.end), dir: format!("{}{path}{slash}", self.dir).into() }
    }

    /// The top of another bucket at the same end.
    pub(super) fn sibling(&self, name: &str) -> Option<Self> {
        match &*self.end {
            End::Far(bucket) => Some(Self::far(bucket.sibling(name), "")),
            End::Server(server, ..) => Some(Self::server(server, name, "", None)),
            End::Folder(_) => None,
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(*self.end, End::Folder(_))
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.dir)
    }

    /// All whose names begin with `prefix`, in order. In a folder, `prefix` is a directory.
    pub(super) async fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.list_some(prefix, usize::MAX).await
    }

    pub(super) async fn list_some(&self, prefix: &str, limit: usize) -> Result<Vec<Entry>> {
        let all = match &*self.end {
            End::Far(bucket) => {
                let objects = bucket.list(&self.key(prefix), limit).await?;
                objects.into_iter().map(|it| entry(it, Headers::new())).collect()
            }
            End::Server(server, bucket, _) => server.list(bucket, &self.key(prefix), limit).await?,
            End::Folder(root) => {
                let dir = self.key(prefix);
                folder::at(root, &self.key(prefix), move |path| folder::list(path, &dir)).await?
            }
        };
        Ok(self.named_from_here(all))
    }

    /// All, in order. In a far bucket, whose pages come one by one, the stretches between `cuts` are
    /// listed side by side.
    pub(super) async fn list_in_stretches(&self, cuts: &[&str]) -> Result<Vec<Entry>> {
        let bucket = match &*self.end {
            // A directory bucket lists in no order.
            End::Far(bucket) if !bucket.name().ends_with("--x-s3") => bucket,
            _ => return self.list("").await,
        };
        let cuts = cuts.iter().map(|it| Some(self.key(it)));
        let ends: Vec<_> = [None].into_iter().chain(cuts).chain([None]).collect();
        let stretches = ends.windows(2).map(|it| (it[0].as_deref(), it[1].as_deref()));
        let lists = stretches.map(|it| bucket.list_between(&self.dir, it, usize::MAX));
        let all = try_join_all(lists).await?.into_iter().flatten();
        Ok(self.named_from_here(all.map(|it| entry(it, Headers::new())).collect()))
    }

    fn named_from_here(&self, mut all: Vec<Entry>) -> Vec<Entry> {
        // A console marks a folder with an empty object of its name.
        all.retain(|it| it.name.len() > self.dir.len() && it.name.starts_with(&*self.dir));
        all.iter_mut().for_each(|it| drop(it.name.drain(..self.dir.len())));
        all
    }

    /// With its headers.
    pub(super) async fn stat(&self, name: &str) -> Result<Option<Entry>> {
        let key = self.key(name);
        let found = match &*self.end {
            End::Far(bucket) => bucket.head(&key).await?.map(|(it, headers)| entry(it, headers)),
            End::Server(server, bucket, _) => {
                server.list(bucket, &key, 1).await?.pop().filter(|it| it.name == key)
            }
            End::Folder(root) => folder::at(root, &key, folder::stat).await?,
        };
        Ok(found.map(|it| Entry { name: name.to_owned(), ..it }))
    }

    /// Fails with [`Error::Changed`] unless `file` is as it was listed.
    pub(super) async fn read(&self, file: &Entry, range: Range<u64>) -> Result<(Bytes, Headers)> {
        let (key, Entry { size, etag, .. }) = (self.key(&file.name), file);
        let bytes = match &*self.end {
            End::Far(bucket) => {
                let object = Object { key, size: *size, etag: etag.clone(), modified_millis: 0 };
                let mut buffer = Buffer::new(range.end - range.start);
                return match bucket.read_into(&object, range, &mut buffer.0).await {
                    Ok(headers) => Ok((buffer.into_bytes(), headers)),
                    Err(it) if matches!(it.kind, Kind::Missing | Kind::Precondition) => {
                        Err(self.changed(file))
                    }
                    Err(error) => Err(error.into()),
                };
            }
            End::Server(server, bucket, _) => match server.read((bucket, key), file, range).await {
                Err(error) => {
                    let is_same = self.stat(&file.name).await?.is_some_and(|it| it.etag == *etag);
                    return Err(if is_same { error } else { self.changed(file) });
                }
                read => read?,
            },
            End::Folder(root) => {
                folder::at(root, &key, |path| folder::read(File::open(path)?, range)).await?
            }
        };
        Ok((bytes, file.headers.clone()))
    }

    pub(super) async fn read_all(&self, file: &Entry) -> Result<Bytes> {
        Ok(self.read(file, 0..file.size).await?.0)
    }

    pub(super) fn changed(&self, file: &Entry) -> Error {
        Error::Changed(format!("{self}/{}", file.name))
    }

    /// False if there is such a file. That may be this one, if a reply was lost.
    pub(super) async fn create(&self, name: &str, body: Bytes, headers: Headers) -> Result<bool> {
        match &*self.end {
            End::Far(bucket) => is_made(bucket.create(&self.key(name), body, headers).await),
            End::Server(server, bucket, since) => {
                let (bucket, key, since) = (bucket.clone(), self.key(name), since.clone());
                let step = Step::Whole { bytes: body.len() as u64, headers };
                server.create(Write { bucket, key, since, step }, body).await
            }
            End::Folder(root) => {
                let is_dir = name.ends_with('/') && body.is_empty();
                let create = move |path: &Path| match is_dir {
                    true => std::fs::create_dir_all(path).map(|()| true),
                    false => Unfinished::new(path)
                        .and_then(|it| it.write(0, &body).and_then(|()| it.finish())),
                };
                folder::at(root, &self.key(name), create).await
            }
        }
    }

    /// `file` is the source's, with its headers.
    pub(super) async fn begin(&self, file: Entry) -> Result<Upload> {
        let Entry { name, size, etag, modified_millis, headers, .. } = file;
        let (key, mut file, mut record) = (self.key(&name), None, None);
        let (id, present) = match &*self.end {
            End::Far(bucket) => {
                let source = format!("{size} {etag} {modified_millis} {headers:?}");
                let (upload, parts);
                (upload, parts, record) = journal::begin(bucket, (&key, source), headers).await?;
                (
                    upload.id,
                    parts.into_iter().map(|(it, size)| ((it.number, size), it.etag)).collect(),
                )
            }
            End::Server(..) => {
                let step =
                    Step::Begin { source: format!("{size} {etag} {modified_millis}"), headers };
                let (id, parts): (_, Vec<_>) = self.step(&name, step, Bytes::new()).await?;
                (id, parts.into_iter().map(|it| (it, String::new())).collect())
            }
            End::Folder(root) => {
                file = Some(folder::at(root, &key, Unfinished::new).await?.into());
                Default::default()
            }
        };
        Ok(Upload { name, id, file, record, present })
    }

    /// Adds the part `number`, which begins at `offset`.
    pub(super) async fn add(
        &self,
        upload: &Upload,
        (number, offset): (u32, u64),
        body: Bytes,
    ) -> Result<s3::Part> {
        match (&*self.end, upload.file.clone()) {
            (End::Far(bucket), _) => {
                return Ok(bucket.add(&self.at_far(upload), number, body).await?);
            }
            (End::Folder(root), Some(file)) => {
                folder::at(root, &self.key(&upload.name), move |_| file.write(offset, &body))
                    .await?;
            }
            _ => {
                let (id, bytes) = (upload.id.clone(), body.len() as u64);
                let step = Step::Part { upload: id, number: number as u16, bytes };
                self.step::<Value>(&upload.name, step, body).await?;
            }
        }
        Ok(s3::Part { number, etag: String::new() })
    }

    /// Returns what [`Self::create`] does. `bytes` is the whole size.
    pub(super) async fn complete(
        &self,
        upload: &mut Upload,
        parts: Vec<s3::Part>,
        bytes: u64,
    ) -> Result<bool> {
        match (&*self.end, upload.file.take().and_then(Arc::into_inner)) {
            (End::Far(bucket), _) => {
                let is_made = is_made(bucket.complete(&self.at_far(upload), parts).await)?;
                upload.record.take_if(|_| is_made).into_iter().for_each(Record::end);
                Ok(is_made)
            }
            (End::Folder(root), Some(file)) => {
                folder::at(root, &self.key(&upload.name), move |_| file.finish()).await
            }
            _ => {
                let step = Step::Complete { upload: upload.id.clone(), bytes };
                self.step(&upload.name, step, Bytes::new()).await
            }
        }
    }

    /// Frees the parts, if it can. With `may_resume` the server keeps them for the next run.
    pub(super) async fn abandon(&self, upload: Upload, may_resume: bool) {
        match &*self.end {
            End::Far(bucket) => journal::abort(bucket, &self.at_far(&upload), upload.record).await,
            End::Server(..) if !may_resume => {
                let step = Step::Abort { upload: upload.id };
                drop(self.step::<Value>(&upload.name, step, Bytes::new()).await);
            }
            _ => {}
        }
    }

    /// Frees the parts that killed runs have left here.
    pub(super) async fn sweep(&self) {
        if let End::Far(bucket) = &*self.end {
            journal::sweep(bucket, &self.dir).await;
        }
    }

    fn at_far(&self, upload: &Upload) -> s3::Upload {
        s3::Upload { key: self.key(&upload.name), id: upload.id.clone() }
    }

    async fn step<T: DeserializeOwned + Send + 'static>(
        &self,
        name: &str,
        step: Step,
        body: Bytes,
    ) -> Result<T> {
        let End::Server(server, bucket, since) = &*self.end else {
            return Err(format!("{self} is not on the server").into());
        };
        let (bucket, key, since) = (bucket.clone(), self.key(name), since.clone());
        server.write(Write { bucket, key, since, step }, body).await
    }
}

/// Its URL or its path, without a final slash.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = match &*self.end {
            End::Far(bucket) => format!("s3://{}/{}", bucket.name(), self.dir),
            End::Server(_, bucket, _) => format!("s3://{bucket}/{}", self.dir),
            End::Folder(root) => root.join(&*self.dir).display().to_string(),
        };
        f.write_str(whole.strip_suffix('/').unwrap_or(&whole))
    }
}

fn entry(Object { key, size, etag, modified_millis }: Object, headers: Headers) -> Entry {
    Entry { name: key, size, etag, modified_millis, headers, on_disk: None }
}

fn is_made(written: s3::Result<()>) -> Result<bool> {
    match written {
        Err(error) if matches!(error.kind, Kind::Precondition | Kind::Missing) => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}
