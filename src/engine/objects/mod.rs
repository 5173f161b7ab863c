//! The store as an [`ObjectStore`], confined to one table's directory and, for reading, to those in
//! remote mounts that it is a clone of.

mod scope;
mod upload;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyMode, CopyOptions, Error, GetOptions, GetRange, GetResult, GetResultPayload,
};
use object_store::{ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode};
use object_store::{PutMultipartOptions, PutOptions, PutPayload, PutResult, Result};
pub(super) use scope::Scope;

use super::caches::Generation;
use mini_store::{self as store, BucketName, ListQuery, Listed, Object, ObjectInfo, Staged};
use mini_util::task::{Work, blocking};
use upload::Upload;

/// Lance asks for no more at once, and a reply in one piece is not copied again.
const CHUNK_BYTES: u64 = 16 << 20;
/// Opening a table needs only the first manifest, so pages start small.
const FIRST_PAGE: usize = 2;
const FULL_PAGE: usize = 1024;

#[derive(Clone)]
pub(super) struct TableObjects {
    pub(super) scope: Arc<Scope>,
    generation: Arc<Generation>,
    bucket: BucketName,
}

impl TableObjects {
    pub(super) fn new(scope: Arc<Scope>, generation: Arc<Generation>) -> Self {
        Self { bucket: scope.location.bucket.clone(), scope, generation }
    }

    /// `None` unless that is the table's bucket, or a remote one.
    pub(super) fn in_bucket(&self, name: &str) -> Option<Self> {
        let is_open = name == &*self.scope.location.bucket || self.scope.is_remote(name);
        Some(Self { bucket: name.parse().ok().filter(|_| is_open)?, ..self.clone() })
    }

    fn writable(&self, path: &Path) -> Result<String> {
        match self.bucket == self.scope.location.bucket {
            true => self.scope.key(path),
            false => Err(self.scope.outside(path.as_ref())),
        }
    }

    fn commit(&self, key: &str, staged: Staged, mode: PutMode) -> Result<PutResult> {
        self.scope.commit(key, staged, mode, &self.generation)
    }

    async fn fetch(&self, path: &Path, wanted: Option<Range<u64>>) -> Result<Object> {
        let key = self.scope.readable(&self.bucket, path.to_string())?;
        // Before the read, so that no change can fall between the two.
        let is_new = self.generation.depend_on(&key);
        let fetched = self.scope.store.objects().get_for(&self.bucket, &key, wanted).await;
        if is_new && fetched.is_err() {
            self.generation.forget(&key);
        }
        fetched.map_err(failure)
    }

    fn entries(
        &self,
        dir: Option<&Path>,
        delimiter: &'static str,
        after: String,
    ) -> BoxStream<'static, Result<Listed>> {
        let prefix = dir.map(|path| format!("{path}/")).unwrap_or_default();
        let (this, prefix) = match self.scope.readable(&self.bucket, prefix) {
            Ok(prefix) => (self.clone(), prefix),
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let is_remote = self.scope.is_remote(&self.bucket);
        let pages = stream::try_unfold(Some((after, FIRST_PAGE)), move |next| {
            let (Self { scope, generation, bucket }, prefix) = (this.clone(), prefix.clone());
            async move {
                let Some((after, limit)) = next else { return Ok::<_, Error>(None) };
                let query = ListQuery { prefix: &prefix, delimiter, after: &after, limit };
                let is_start = is_remote && after.is_empty() && prefix.ends_with("/_versions/");
                let versions = is_start.then(|| prefix.clone());
                let page = match scope.store.objects().list_if_quick(&bucket, query) {
                    Some(page) => Work::Done(Ok(page)),
                    None => Work::slow(move || {
                        let query = ListQuery { prefix: &prefix, delimiter, after: &after, limit };
                        scope.store.objects().list(&bucket, query)
                    }),
                };
                let page = page.await.map_err(failure)?;
                if let Some(dir) = versions {
                    let first = page.entries.first().and_then(|it| it.info.as_ref());
                    generation.saw_first(&dir, first.map_or("", |it| &it.etag));
                }
                let next = page.next_after().map(|it| (it.to_owned(), FULL_PAGE.min(limit * 8)));
                Ok(Some((stream::iter(page.entries).map(Ok), next)))
            }
        });
        pages.try_flatten().boxed()
    }
}

#[async_trait]
impl ObjectStore for TableObjects {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        refuse_attributes(&options.attributes)?;
        let (this, key) = (self.clone(), self.writable(path)?);
        blocking(move || {
            let mut staged = this.scope.stage(&key)?;
            let written = payload.iter().try_for_each(|bytes| staged.write(bytes));
            written.map_err(|error| this.scope.write_failure(error))?;
            this.commit(&key, staged, options.mode)
        })
        .await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        refuse_attributes(&options.attributes)?;
        let (key, scope) = (self.writable(path)?, Arc::clone(&self.scope));
        let (staged, key) = blocking(move || scope.stage(&key).map(|it| (it, key))).await?;
        Ok(Box::new(Upload::new(self.clone(), key, staged)))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let wanted = match &options.range {
            None => Some(0..u64::MAX),
            Some(GetRange::Bounded(range)) => Some(range.clone()),
            Some(GetRange::Offset(_) | GetRange::Suffix(_)) => None,
        };
        let object = self.fetch(path, wanted.filter(|_| !options.head)).await?;
        let meta = describe(path.clone(), &object.info);
        options.check_preconditions(&meta)?;
        let range = match options.range {
            Some(range) => range
                .as_range(meta.size)
                .map_err(|error| Error::Generic { store: "mini", source: error.into() })?,
            None => 0..meta.size,
        };
        Ok(GetResult {
            payload: GetResultPayload::Stream(read(object.read_on_to(range.end), range.clone())),
            meta,
            range,
            attributes: Default::default(),
            extensions: Default::default(),
        })
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |path: Path| {
            let this = this.clone();
            blocking(move || this.scope.delete(&this.writable(&path)?, None).map(|()| path))
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, dir: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_with_offset(dir, &Path::default())
    }

    fn list_with_offset(
        &self,
        dir: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let entries = self.entries(dir, "", offset.to_string());
        entries.try_filter_map(|entry| async move { Ok(describe_listed(&entry)) }).boxed()
    }

    async fn list_with_delimiter(&self, dir: Option<&Path>) -> Result<ListResult> {
        let entries: Vec<_> = self.entries(dir, "/", String::new()).try_collect().await?;
        let dirs = entries.iter().filter(|entry| entry.info.is_none());
        Ok(ListResult {
            common_prefixes: dirs.filter_map(|entry| Path::parse(&entry.key).ok()).collect(),
            objects: entries.iter().filter_map(describe_listed).collect(),
            extensions: Default::default(),
        })
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let (this, key, source) = (self.clone(), self.writable(to)?, self.fetch(from, None).await?);
        let mode = match options.mode {
            CopyMode::Overwrite => PutMode::Overwrite,
            CopyMode::Create => PutMode::Create,
        };
        blocking(move || {
            let mut staged = this.scope.stage(&key)?;
            chunks(0..source.info.size())
                .try_for_each(|chunk| staged.write(&source.read(chunk).wait()?))
                .map_err(|error| this.scope.write_failure(error))?;
            this.commit(&key, staged, mode).map(drop)
        })
        .await
    }
}

impl fmt::Display for TableObjects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scope.location.fmt(f)
    }
}

impl fmt::Debug for TableObjects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn chunks(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(CHUNK_BYTES as usize).map(move |start| start..end.min(start + CHUNK_BYTES))
}

fn read(object: Object, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
    let read_chunk = move |chunk| object.read(chunk).into_future();
    stream::iter(chunks(range)).then(read_chunk).map_err(failure).boxed()
}

fn describe(location: Path, info: &ObjectInfo) -> ObjectMeta {
    ObjectMeta {
        location,
        last_modified: info.modified().into(),
        size: info.size(),
        e_tag: Some(info.etag.clone()),
        version: None,
    }
}

/// `None` also for a key that no path spells, such as a directory marker. Lance never writes one.
fn describe_listed(entry: &Listed) -> Option<ObjectMeta> {
    let path = Path::parse(&entry.key).ok().filter(|path| path.as_ref() == entry.key)?;
    Some(describe(path, entry.info.as_ref()?))
}

fn refuse_attributes(attributes: &object_store::Attributes) -> Result<()> {
    if attributes.is_empty() {
        return Ok(());
    }
    Err(Error::NotImplemented { operation: "attributes".into(), implementer: "mini".into() })
}

fn refusal(key: &str, reason: impl Into<String>) -> Error {
    Error::PermissionDenied { path: key.to_owned(), source: reason.into().into() }
}

fn failure(error: store::Error) -> Error {
    match &error {
        store::Error::NoSuchKey(key) => Error::NotFound { path: key.clone(), source: error.into() },
        _ => Error::Generic { store: "mini", source: error.into() },
    }
}
