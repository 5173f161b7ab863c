//! A mount as the store sees it: when to ask the far side, and what to say if that fails.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use bytes::Bytes;

use crate::cache::{BLOCK_BYTES, Cache, SLOTS};
use crate::fetches::{Fetches, RUNTIME, blocks_of, wait_for};
use crate::heads::Head;
use crate::lifetime::{Lifetime, Part, VERSIONS};
use crate::link::{Failure, Link};
use crate::listing;
use crate::source::{Source, has_dot_segment};
use mini_store::{
    BucketName, Error, ListQuery, Listing, ObjectInfo, Remote, RemoteBytes, RemoteUsage, Result,
};
use mini_util::clock;

/// Opening a table lists its manifests and then reads one, which need not be asked about again.
const JUST_SEEN: Duration = Duration::from_secs(1);
/// For so long a table is taken to be there still. Whoever opens it lists its versions anyway.
const LATELY: Duration = Duration::from_secs(10);
/// For an object that is replaced while it is being opened.
const OPENINGS: usize = 3;
/// For so long a reader whose read has failed may be trying it again.
const RETRIES: Duration = Duration::from_secs(2);
/// No service has an object so large, and no sum of offsets below it overflows.
const MAX_OFFSET: u64 = 1 << 60;

pub struct Mount {
    bucket: BucketName,
    url: String,
    fetches: Arc<Fetches>,
    reads: AtomicU64,
    misses: AtomicU64,
}

impl Mount {
    /// Touches nothing yet. `vet` is shown the endpoint, unless that is AWS, and the access key
    /// before anything is sent with them.
    pub fn new(
        bucket: BucketName,
        source: Source,
        cache: &Arc<Cache>,
        vet: impl Fn(Option<&str>, Option<&str>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let url = source.url();
        let identity = format!("{url} {}", source.service());
        let fetches = Fetches::new(Link::new(source, Box::new(vet)), Arc::clone(cache), identity);
        let (reads, misses) = Default::default();
        Arc::new(Self { bucket, url, fetches: Arc::new(fetches), reads, misses })
    }

    /// In the background, gets the keys and a connection ready, and logs what stands in the way.
    pub fn prepare(self: &Arc<Self>) {
        let (this, cache) = (Arc::clone(self), Arc::clone(&self.fetches.cache));
        RUNTIME.spawn_blocking(move || cache.size());
        std::thread::spawn(move || {
            match this.list(ListQuery { limit: 1, ..ListQuery::default() }) {
                Ok(listing) if listing.entries.is_empty() => {
                    tracing::warn!(
                        "bucket {} is empty, as nothing is under {}/",
                        this.bucket,
                        this.url
                    );
                }
                Ok(_) => {}
                Err(error) => tracing::warn!("{error}"),
            }
        });
    }

    /// Which version the key has, and whether bytes were fetched to learn that.
    fn find(&self, key: &str, wanted: Option<Range<u64>>) -> Result<(Arc<Head>, bool), Failure> {
        let (lifetime, now) = (Lifetime::of(key), clock::instant());
        match (self.fetches.heads.get(key), lifetime) {
            (Some((head, _)), Lifetime::Permanent(_)) => Ok((head, false)),
            (Some((head, Some(at))), Lifetime::OfTheTable) if now < at + JUST_SEEN => {
                Ok((head, false))
            }
            (Some((head, _)), Lifetime::OfTheTable) => match self.ask(key, Some(&head), wanted) {
                Err(Failure::Unreachable(_)) => Ok((head, false)),
                asked => asked,
            },
            (known, _) => self.ask(key, known.as_ref().map(|(it, _)| &**it), wanted),
        }
    }

    /// The reply to a GET says as much as that to a HEAD.
    fn ask(
        &self,
        key: &str,
        known: Option<&Head>,
        wanted: Option<Range<u64>>,
    ) -> Result<(Arc<Head>, bool), Failure> {
        let now = clock::instant();
        let fetch = wanted.and_then(|it| self.fetches.begin(key, known, it));
        let is_permanent = Lifetime::of(key).is_permanent();
        if let Some(fetch) = fetch.as_ref().filter(|it| is_permanent || it.began >= now) {
            match fetch.wait() {
                Err(Failure::PastTheEnd) => {}
                found => return found.map(|it| (Arc::clone(it), true)),
            }
        }
        let (fetches, own_key) = (Arc::clone(&self.fetches), key.to_owned());
        let (object, headers) = wait_for(async move { fetches.link.head(&own_key).await })
            .inspect_err(|it| {
                if matches!(it, Failure::Missing) {
                    self.fetches.forget(key);
                }
            })?;
        let head = Arc::new(Head::new(object, Some(headers)));
        self.fetches.heads.see(key, &head, now);
        self.fetches.heads.save(key, &head);
        Ok((head, fetch.is_some()))
    }

    /// A reply that has begun cannot give a cause or change its version. So the first block that
    /// is missing is fetched before that.
    fn secure(&self, key: &str, wanted: Option<Range<u64>>) -> Result<(Arc<Head>, bool), Failure> {
        let (head, has_fetched) = self.find(key, wanted.clone())?;
        let Some(fetch) = wanted.and_then(|it| self.fetches.begin(key, Some(&head), it)) else {
            return Ok((head, has_fetched));
        };
        fetch.bytes_of(&head)?.ok_or(Failure::Replaced).map(|_| (head, true))
    }

    fn error(&self, key: &str, is_read: bool, failure: Failure) -> Error {
        let (bucket, url) = (self.bucket.clone(), self.url.clone());
        let cause = match failure {
            Failure::Missing if is_read && self.was_cleaned_up(key) => {
                return Error::CleanedUp { bucket, url: format!("{url}/{key}") };
            }
            Failure::Missing => return Error::NoSuchKey(key.to_owned()),
            Failure::Replaced | Failure::PastTheEnd => {
                format!("{url}/{key} was replaced while it was being read; read it again")
            }
            Failure::Unreachable(cause) if self.fetches.link.source.goes_offline => {
                format!("{cause}. Until it answers, only what is cached can be read")
            }
            Failure::Unreachable(cause) => format!(
                "{cause}. Until it answers, only what is cached can be read, of a clone or of a \
                 version that is named. To open tables as they were last seen, add ?offline to the \
                 mount's URL"
            ),
            Failure::Refused(cause) => cause,
        };
        Error::Remote { bucket, cause }
    }

    /// Lance reads only the files that a manifest names, except that it probes for some in an index.
    fn was_cleaned_up(&self, key: &str) -> bool {
        match Lifetime::of(key) {
            Lifetime::Permanent(Part::Rows) => true,
            Lifetime::Permanent(Part::Index) => {
                let prefix = &key[..=key.rfind('/').unwrap_or(0)];
                let query = ListQuery { prefix, limit: 1, ..ListQuery::default() };
                listing::list(&self.fetches, query).is_ok_and(|it| it.entries.is_empty())
            }
            _ => false,
        }
    }
}

impl Remote for Mount {
    fn url(&self) -> &str {
        &self.url
    }

    fn identity(&self) -> &str {
        &self.fetches.identity
    }

    fn open(
        self: Arc<Self>,
        key: &str,
        wanted: Option<Range<u64>>,
    ) -> Result<(ObjectInfo, Arc<dyn RemoteBytes>)> {
        if has_dot_segment(key) {
            return Err(Error::NoSuchKey(key.to_owned()));
        }
        let wanted = wanted.filter(|it| it.start < MAX_OFFSET);
        let mut attempts = (0..OPENINGS).map(|_| self.secure(key, wanted.clone()));
        let found = attempts.find(|it| !matches!(it, Err(Failure::Replaced)));
        // Whoever reads by ranges may have been given some of the old file, unasked, from the cache.
        let is_mix = || {
            let replaced = self.fetches.heads.found_replaced(key);
            wanted.as_ref().is_some_and(|it| it.end != u64::MAX)
                && replaced.is_some_and(|at| clock::instant() < at + RETRIES)
        };
        let (head, has_fetched) = found
            .filter(|_| !is_mix())
            .unwrap_or(Err(Failure::Replaced))
            .map_err(|it| self.error(key, wanted.is_some(), it))?;
        let (is_counted, has_missed) = Default::default();
        let opened = Opened { mount: self, key: key.to_owned(), head, is_counted, has_missed };
        if has_fetched {
            opened.count(true);
        }
        Ok((opened.head.info(), Arc::new(opened)))
    }

    fn list(&self, query: ListQuery<'_>) -> Result<Listing> {
        let listed = match listing::list(&self.fetches, query) {
            Err(failure @ Failure::Unreachable(_)) if self.fetches.link.source.goes_offline => {
                listing::last_seen(&self.fetches, query).ok_or(failure)
            }
            listed => listed,
        };
        listed.map_err(|it| self.error(query.prefix, false, it))
    }

    fn had_versions(&self, dir: &str) -> Option<bool> {
        let (had_any, at) = self.fetches.heads.last_listed(dir)?;
        (clock::instant() < at + LATELY).then_some(had_any)
    }

    fn has_versions(&self, dir: &str) -> Result<bool> {
        if self.had_versions(dir) == Some(true) {
            return Ok(true);
        }
        let prefix = &format!("{dir}{VERSIONS}");
        let query = ListQuery { prefix, limit: 1, ..ListQuery::default() };
        match (listing::list(&self.fetches, query), self.fetches.heads.had_versions(dir)) {
            (Ok(listing), _) => Ok(!listing.entries.is_empty()),
            (Err(Failure::Unreachable(_)), Some(had_any)) => Ok(had_any),
            (Err(failure), _) => Err(self.error(prefix, false, failure)),
        }
    }

    fn usage(&self, resets: bool) -> RemoteUsage {
        let take = |it: &AtomicU64| if resets { it.swap(0, Relaxed) } else { it.load(Relaxed) };
        let (counts, reads) = (&self.fetches.link.counts, take(&self.reads));
        let requests = [("GET", &counts.gets), ("HEAD", &counts.heads), ("LIST", &counts.lists)];
        RemoteUsage {
            url: self.url.clone(),
            reads,
            hits: reads.saturating_sub(take(&self.misses)),
            requests: requests.map(|(name, count)| (name.to_owned(), take(count))).into(),
            bytes_fetched: take(&counts.bytes),
            cache_bytes: self.fetches.cache.size(),
            cache_limit: self.fetches.cache.limit(),
        }
    }

    fn give_way(&self) -> bool {
        self.fetches.cache.give_way()
    }
}

impl fmt::Debug for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

/// However many pieces are taken from it, it counts as one read.
struct Opened {
    mount: Arc<Mount>,
    key: String,
    head: Arc<Head>,
    is_counted: AtomicBool,
    has_missed: AtomicBool,
}

impl Opened {
    fn count(&self, is_miss: bool) {
        let is_first = |flag: &AtomicBool| u64::from(!flag.swap(true, Relaxed));
        self.mount.reads.fetch_add(is_first(&self.is_counted), Relaxed);
        if is_miss {
            self.mount.misses.fetch_add(is_first(&self.has_missed), Relaxed);
        }
    }
}

impl RemoteBytes for Opened {
    fn read(&self, range: Range<u64>, ahead: u64) -> Result<Bytes> {
        let Self { mount, key, head, .. } = self;
        if range.end > head.size {
            return Err(mount.error(key, true, Failure::Replaced));
        }
        let ahead = ahead.max(range.end);
        let mut bytes = Vec::with_capacity(range.end.saturating_sub(range.start) as usize);
        for block in blocks_of(range.clone()) {
            let start = block * BLOCK_BYTES;
            if bytes.is_empty() || block % SLOTS == 0 {
                self.count(mount.fetches.look_ahead(key, head, start..ahead));
            }
            let whole = mount.fetches.block(key, head, block, ahead);
            let whole = whole.map_err(|it| mount.error(key, true, it))?;
            let (from, to) = (range.start.max(start), range.end.min(start + BLOCK_BYTES));
            bytes.extend_from_slice(&whole[(from - start) as usize..(to - start) as usize]);
        }
        Ok(bytes.into())
    }
}
