//! Hands the reads of a remote bucket to its [`Remote`].

use std::ops::Range;
use std::sync::Arc;

use super::list::Usage;
use crate::limits::check_key;
use crate::{BucketName, Buckets, ListQuery, Object, Objects, Remote, Result};
use mini_util::task::Work;

impl<'a> Buckets<'a> {
    pub fn remote(&self, bucket: &str) -> Option<&'a Arc<dyn Remote>> {
        self.folder(bucket)?.remote.as_ref()
    }

    pub fn remotes(&self) -> impl Iterator<Item = (&'a BucketName, &'a Arc<dyn Remote>)> + use<'a> {
        self.0.folders.iter().filter_map(|it| Some((&it.bucket, it.remote.as_ref()?)))
    }
}

impl Objects<'_> {
    /// Like [`Objects::get`], for a caller that will read `wanted`, or what the object has of it.
    /// That saves a remote bucket a round trip.
    pub fn get_for(
        &self,
        bucket: &BucketName,
        key: &str,
        wanted: Option<Range<u64>>,
    ) -> Work<Result<Object>> {
        match Buckets(self.0).remote(bucket) {
            Some(remote) => open(remote, key, wanted),
            None => self.get(bucket, key),
        }
    }
}

pub(super) fn open(
    remote: &Arc<dyn Remote>,
    key: &str,
    wanted: Option<Range<u64>>,
) -> Work<Result<Object>> {
    let (remote, key) = (Arc::clone(remote), key.to_owned());
    Work::slow(move || {
        check_key(&key)
            .and_then(|()| remote.open(&key, wanted))
            .map(|(info, bytes)| Object::remote(info, bytes))
    })
}

pub(super) fn usage(remote: &dyn Remote, prefix: &str) -> Result<Usage> {
    let (mut usage, mut next) = (Usage::default(), Some(String::new()));
    while let Some(after) = next {
        let page = remote.list(ListQuery { prefix, delimiter: "", after: &after, limit: 1000 })?;
        for info in page.entries.iter().filter_map(|it| it.info.as_ref()) {
            usage.objects += 1;
            usage.bytes += info.size();
        }
        next = page.next_after().map(str::to_owned);
    }
    Ok(usage)
}
