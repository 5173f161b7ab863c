//! Reading objects. Only a file that differs from its row needs the commit lock.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use rustix::buffer::spare_capacity;

use super::remote;
use crate::RemoteBytes;
use crate::handles::{Files, Mounts, Repairs};
use crate::limits::check_key;
use crate::model::object::Fingerprint;
use crate::{BucketName, Buckets, Context, Error, ObjectInfo, Objects, Result, index};
use mini_util::task::Work;

/// Reading this much from the page cache costs less than a change of thread.
const QUICK_READ_BYTES: u64 = 256 << 10;

/// One version of an object. It stays readable, and the same, if the key is written or deleted.
pub struct Object {
    pub info: ObjectInfo,
    contents: Contents,
}

enum Contents {
    File(Arc<File>),
    /// With how far it is going to be read.
    Remote(Arc<dyn RemoteBytes>, u64),
}

impl Object {
    pub(crate) fn new(info: ObjectInfo, file: File) -> Self {
        Self { info, contents: Contents::File(file.into()) }
    }

    pub(super) fn remote(info: ObjectInfo, bytes: Arc<dyn RemoteBytes>) -> Self {
        Self { info, contents: Contents::Remote(bytes, 0) }
    }

    /// Describes what was opened, which differs from `info` if another program is writing the file.
    pub(crate) fn as_found(mut info: ObjectInfo, file: File, found: Fingerprint) -> Self {
        if found != info.fingerprint {
            (info.fingerprint, info.etag) = (found, found.etag());
            info.attributes.forget_bytes();
        }
        Self::new(info, file)
    }

    /// `None` in a remote bucket.
    pub fn file(&self) -> Option<&Arc<File>> {
        if let Contents::File(file) = &self.contents { Some(file) } else { None }
    }

    /// For a caller that will read piece after piece up to `end`, which a remote bucket then
    /// fetches ahead.
    pub fn read_on_to(mut self, end: u64) -> Self {
        if let Contents::Remote(_, ahead) = &mut self.contents {
            *ahead = end;
        }
        self
    }

    /// Reads `range`, which must lie within the object, into memory.
    pub fn read(&self, range: Range<u64>) -> Work<Result<Bytes>> {
        let file = match &self.contents {
            Contents::File(file) => Arc::clone(file),
            Contents::Remote(bytes, ahead) => {
                let (bytes, ahead) = (Arc::clone(bytes), *ahead);
                return Work::slow(move || bytes.read(range, ahead));
            }
        };
        let length = range.end.saturating_sub(range.start);
        let read = move || read_at(&file, range.start, length as usize);
        Work::slow_unless(length <= QUICK_READ_BYTES, read)
    }
}

fn read_at(file: &File, start: u64, length: usize) -> Result<Bytes> {
    let mut buffer = Vec::with_capacity(length);
    while buffer.len() < length {
        let offset = start + buffer.len() as u64;
        match rustix::io::pread(file, spare_capacity(&mut buffer), offset) {
            Ok(0) => Err(io::Error::other("its file was truncated outside the server")),
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
        .context("read", "the object")?;
    }
    buffer.truncate(length);
    Ok(buffer.into())
}

impl Objects<'_> {
    pub fn get(&self, bucket: &BucketName, key: &str) -> Work<Result<Object>> {
        if let Some(remote) = Buckets(self.0).remote(bucket) {
            return remote::open(remote, key, None);
        }
        match self.get_if_settled(bucket, key) {
            Ok(Some(object)) => return Work::Done(Ok(object)),
            Err(error) if !error.is_damage() => return Work::Done(Err(error)),
            _ => {}
        }
        let (core, bucket, key) = (self.0.clone(), bucket.clone(), key.to_owned());
        Work::slow(move || {
            core.rebuilding(|| match Objects(&core).get_if_settled(&bucket, &key)? {
                Some(object) => Ok(object),
                None => Objects(&core).get_repairing(&bucket, &key),
            })
        })
    }

    pub fn has(&self, bucket: &BucketName, key: &str) -> Result<bool> {
        match self.get(bucket, key).wait() {
            Ok(_) => Ok(true),
            Err(Error::NoSuchKey(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// `None` if the row and the disk disagree, through a commit under way or a direct edit.
    pub(crate) fn get_if_settled(&self, bucket: &BucketName, key: &str) -> Result<Option<Object>> {
        check_key(key)?;
        let open = |in_overflow| {
            Files(self.0)
                .open_file(bucket, key, in_overflow)
                .context("open", format_args!("{bucket}/{key}"))
        };
        let read_row = || self.0.index.read(|view| index::get(view, bucket, key));
        match self.0.index.hot.get_or_read(&[bucket, "/", key].concat(), read_row)? {
            Some(info) => Ok(open(info.in_overflow)?
                .filter(|(_, fingerprint)| *fingerprint == info.fingerprint)
                .map(|(file, _)| Object::new(info, file))),
            None if open(false)?.is_some() || open(true)?.is_some() => Ok(None),
            None => Err(self.missing(bucket, key)),
        }
    }

    fn get_repairing(&self, bucket: &BucketName, key: &str) -> Result<Object> {
        let locked = self.0.index.lock();
        let repaired = Repairs(self.0).repair(&locked, bucket, key)?;
        locked.save_if_possible();
        let info = repaired.ok_or_else(|| self.missing(bucket, key))?;
        let (file, fingerprint) = Files(self.0)
            .open_file(bucket, key, info.in_overflow)
            .context("open", format_args!("{bucket}/{key}"))?
            .ok_or_else(|| self.missing(bucket, key))?;
        Ok(Object::as_found(info, file, fingerprint))
    }

    fn missing(&self, bucket: &BucketName, key: &str) -> Error {
        let present = Buckets(self.0)
            .require(bucket)
            .and_then(|()| Mounts(self.0).require_available(bucket, key));
        present.err().unwrap_or_else(|| Error::NoSuchKey(key.to_owned()))
    }
}
