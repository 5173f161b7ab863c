//! One job's access to one table's files.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::halt::{Halt, Result};
use crate::handle::Tables;
use crate::memory::Budget;
use crate::threads;
use mini_catalog::{Catalog, Location, key_inside};
use mini_formats::iceberg::place_of;
use mini_store::{self as store, Attributes, Object, Precondition, Staged, Store};
use mini_util::fail;

/// A manifest is read whole, and takes up to this many times its size once parsed.
const AVRO_GROWTH: u64 = 40;

pub(crate) struct Files {
    pub(crate) store: Store,
    pub(crate) catalog: Catalog,
    pub(crate) budget: Arc<Budget>,
    pub(crate) location: Location,
    /// The table's location, and those that it has moved from. `None` lets the job read any file.
    own: Option<Vec<Location>>,
    /// The keys that no commit names yet. They are deleted when this is dropped.
    written: RefCell<Vec<String>>,
}

impl Files {
    /// For work that copies rows into the table. Whoever can write a manifest can name any file in
    /// it, and must not get another's rows that way.
    pub(crate) fn confined(tables: &Tables, location: &Location, former: Vec<Location>) -> Self {
        let mut files = Self::anywhere(tables, location);
        files.own = Some([vec![location.clone()], former].concat());
        files
    }

    pub(crate) fn anywhere(
        Tables { store, catalog, budget, .. }: &Tables,
        location: &Location,
    ) -> Self {
        let (store, catalog, budget, location) =
            (store.clone(), catalog.clone(), Arc::clone(budget), location.clone());
        Self { store, catalog, budget, location, own: None, written: RefCell::default() }
    }

    pub(crate) fn own_locations(&self) -> &[Location] {
        self.own.as_deref().unwrap_or_default()
    }

    pub(crate) fn open(&self, url: &str) -> Result<Readable> {
        if threads::is_abandoned() {
            return Err(Halt::failed("the server is stopping"));
        }
        let is_own = |own: &Vec<Location>| own.iter().any(|it| key_inside(it, url).is_some());
        let place = place_of(url).filter(|_| self.own.as_ref().is_none_or(is_own));
        let Some((bucket, key)) = place else {
            return Err(Halt::skipped(format!(
                "it keeps a file outside its own location, {url:?}; use Spark or Trino for it"
            )));
        };
        match self.store.objects().get(&bucket, key).wait() {
            Ok(object) => Ok(Readable(Arc::new(object))),
            Err(store::Error::NoSuchKey(_) | store::Error::NoSuchBucket(_)) => {
                Err(Halt::absent(url))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn read_avro(&self, url: &str) -> Result<Bytes> {
        let file = self.open(url)?;
        self.require_room_for_avro(file.len())?;
        Ok(file.0.read(0..file.len()).wait()?)
    }

    pub(crate) fn require_room_for_avro(&self, bytes: u64) -> Result<()> {
        self.require_room(bytes.saturating_mul(AVRO_GROWTH), "reading the manifests")
    }

    pub(crate) fn require_room(&self, bytes: u64, work: &str) -> Result<()> {
        let allowed = self.budget.allow(bytes, work);
        allowed.map_err(|error| Halt::failed(crate::messages::plain_message(&error)))
    }

    /// `path` is relative to the table's location.
    pub(crate) fn create(&self, path: &str) -> Result<Output> {
        let key = self.location.key(path);
        Ok(Output {
            staged: self.store.objects().stage(&self.location.bucket, &key)?,
            key,
            length: 0,
        })
    }

    /// Gives a file its name, and returns its URL and its size.
    pub(crate) fn finish(&self, Output { staged, key, length }: Output) -> Result<(String, i64)> {
        let bucket = &self.location.bucket;
        fail::point("iceberg_job.file")?;
        self.written.borrow_mut().push(key.clone());
        self.store
            .objects()
            .commit(bucket, &key, staged, None, Attributes::default(), &Precondition::absent())
            .wait()?;
        Ok((format!("s3://{bucket}/{key}"), length))
    }

    pub(crate) fn put(&self, path: &str, contents: &[u8]) -> Result<(String, i64)> {
        let mut output = self.create(path)?;
        output.write_all(contents)?;
        self.finish(output)
    }

    /// For [`Files::discard_from`].
    pub(crate) fn mark(&self) -> usize {
        self.written.borrow().len()
    }

    /// Deletes what has been written since `mark`.
    pub(crate) fn discard_from(&self, mark: usize) {
        self.written
            .borrow_mut()
            .drain(mark..)
            .for_each(|key| self.catalog.iceberg().discard(&self.location.bucket, &key));
    }

    /// Call once a commit names, or may name, all that has been written.
    pub(crate) fn keep_written(&self) {
        self.written.borrow_mut().clear();
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.discard_from(0);
    }
}

pub(crate) struct Output {
    staged: Staged,
    key: String,
    length: i64,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.staged.write(bytes).map_err(io::Error::other)?;
        self.length += bytes.len() as i64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) struct Readable(Arc<Object>);

impl Length for Readable {
    fn len(&self) -> u64 {
        self.0.info.size()
    }
}

impl ChunkReader for Readable {
    type T = io::BufReader<Cursor>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(io::BufReader::new(Cursor(self.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let end = start.checked_add(length as u64).filter(|end| *end <= self.len());
        let end =
            end.ok_or_else(|| ParquetError::EOF("the file is shorter than it says".to_owned()))?;
        self.0.read(start..end).wait().map_err(|error| ParquetError::External(error.into()))
    }
}

pub(crate) struct Cursor(Readable, u64);

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (buffer.len() as u64).min(self.0.len().saturating_sub(self.1)) as usize;
        buffer[..length].copy_from_slice(&self.0.get_bytes(self.1, length)?);
        self.1 += length as u64;
        Ok(length)
    }
}
