//! Brings the blocks that the cache lacks, each once, whoever wants them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, OnceLock, mpsc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::cache::{BLOCK_BYTES, Cache, Name, SLOTS};
use crate::heads::{Head, Heads};
use crate::lifetime::Lifetime;
use crate::link::{Failure, Link};
use mini_util::clock;
use mini_util::task::blocking;

/// How many of the cache's files are fetched ahead of a reader.
const FILES_AHEAD: u64 = 4;
/// The last fetches stay in memory, so that a full disk does not have them made again.
const KEPT_BLOCKS: u64 = 256;
/// Each fetch takes at least so much of [`ROOM`], which bounds the connections.
const LEAST_BLOCKS: u64 = 4;

/// The blocks that may be on their way to the disk.
static ROOM: Semaphore = Semaphore::const_new(512);

/// Readers block until a fetch ends, so it must not need one of their threads.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.thread_name("remote").worker_threads(2).max_blocking_threads(4).enable_all();
    builder.build().expect("the threads of remote mounts start")
});

pub(crate) fn wait_for<T: Send + 'static>(
    work: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> Result<T, Failure> {
    let (sender, outcome) = mpsc::channel();
    RUNTIME.spawn(async move { drop(sender.send(work.await)) });
    outcome.recv().unwrap_or_else(|_| Err(abandoned()))
}

fn abandoned() -> Failure {
    Failure::Refused("the request was abandoned".to_owned())
}

/// One GET, for blocks that share a file of the cache.
pub(crate) struct Fetch {
    key: String,
    /// The version that it was begun for, if one was known.
    expected: Option<String>,
    blocks: Range<u64>,
    pub(crate) began: Instant,
    outcome: OnceLock<Result<(Arc<Head>, Bytes), Failure>>,
    /// The cache has had its chance to keep the bytes.
    is_settled: AtomicBool,
}

impl Fetch {
    /// Blocks, and returns the object that it found.
    pub(crate) fn wait(&self) -> Result<&Arc<Head>, Failure> {
        self.outcome.wait().as_ref().map(|(head, _)| head).map_err(Failure::clone)
    }

    /// Blocks. `None` if it was begun in ignorance of `head`, and found another version.
    pub(crate) fn bytes_of(&self, head: &Head) -> Result<Option<&Bytes>, Failure> {
        match self.outcome.wait() {
            Ok((found, bytes)) if found.version() == head.version() => Ok(Some(bytes)),
            Ok(_) | Err(Failure::PastTheEnd) if self.expected.is_none() => Ok(None),
            Ok(_) | Err(Failure::PastTheEnd) => Err(Failure::Replaced),
            Err(failure) => Err(failure.clone()),
        }
    }

    fn serves(&self, key: &str, version: Option<&str>) -> bool {
        let suits = |own: Option<&str>| own.zip(version).is_none_or(|(own, it)| own == it);
        self.key == key
            && match self.outcome.get() {
                None => suits(self.expected.as_deref()),
                Some(outcome) => outcome.as_ref().is_ok_and(|it| suits(Some(&it.0.version()))),
            }
    }
}

pub(crate) struct Fetches {
    pub(crate) link: Link,
    pub(crate) heads: Heads,
    pub(crate) cache: Arc<Cache>,
    pub(crate) identity: String,
    /// Those under way, and the last that ended.
    recent: Mutex<VecDeque<Arc<Fetch>>>,
}

impl Fetches {
    pub(crate) fn new(link: Link, cache: Arc<Cache>, identity: String) -> Self {
        let heads = Heads::new(Arc::clone(&cache), identity.clone());
        Self { link, heads, cache, identity, recent: Mutex::default() }
    }

    fn file_of(&self, key: &str, head: &Head, block: u64) -> Name {
        Name::of(&["blocks", &self.identity, key, &head.version(), &(block / SLOTS).to_string()])
    }

    /// The blocks of `bytes`, as far as the object goes, that are not in the cache.
    fn missing(&self, key: &str, head: &Head, bytes: Range<u64>) -> impl Iterator<Item = u64> {
        let mut file = None;
        blocks_of(bytes.start..bytes.end.min(head.size)).filter(move |block| {
            file.take_if(|_| block % SLOTS == 0);
            let filled =
                file.get_or_insert_with(|| self.cache.filled(&self.file_of(key, head, *block)));
            !filled[(block % SLOTS) as usize]
        })
    }

    /// Sees to the first blocks of `bytes` that are missing, and returns the fetch of the very first.
    pub(crate) fn begin(
        self: &Arc<Self>,
        key: &str,
        head: Option<&Head>,
        bytes: Range<u64>,
    ) -> Option<Arc<Fetch>> {
        let Some(head) = head else {
            // Where it ends is not known yet.
            let end = reach(bytes.start / BLOCK_BYTES, 1).min(bytes.end);
            return self.join_or_start(key, None, &Vec::from_iter(blocks_of(bytes.start..end)));
        };
        let first = self.missing(key, head, bytes.clone()).next()?;
        let end = reach(first, FILES_AHEAD).min(bytes.end);
        let blocks = Vec::from_iter(self.missing(key, head, first * BLOCK_BYTES..end));
        self.join_or_start(key, Some(head.version()), &blocks)
    }

    /// Has what a reader at `bytes.start` will need next fetched, and returns whether there is any.
    pub(crate) fn look_ahead(self: &Arc<Self>, key: &str, head: &Head, bytes: Range<u64>) -> bool {
        let end = reach(bytes.start / BLOCK_BYTES, FILES_AHEAD).min(bytes.end);
        let blocks = Vec::from_iter(self.missing(key, head, bytes.start..end));
        self.join_or_start(key, Some(head.version()), &blocks).is_some()
    }

    /// Blocks. A reader there will go on until `ahead`.
    pub(crate) fn block(
        self: &Arc<Self>,
        key: &str,
        head: &Head,
        block: u64,
        ahead: u64,
    ) -> Result<Bytes, Failure> {
        if let Some(bytes) = self.cache.read(&self.file_of(key, head, block), block % SLOTS) {
            return Ok(bytes);
        }
        // If its file was damaged, its neighbours have gone with it.
        self.look_ahead(key, head, block * BLOCK_BYTES..ahead);
        while let Some(fetch) = self.join_or_start(key, Some(head.version()), &[block]) {
            if let Some(bytes) = fetch.bytes_of(head)? {
                let start = ((block - fetch.blocks.start) * BLOCK_BYTES) as usize;
                return Ok(bytes.slice(start..bytes.len().min(start + BLOCK_BYTES as usize)));
            }
        }
        Err(abandoned())
    }

    /// `blocks` are in order. Returns the fetch of the first.
    fn join_or_start(
        self: &Arc<Self>,
        key: &str,
        version: Option<String>,
        blocks: &[u64],
    ) -> Option<Arc<Fetch>> {
        let first = blocks.first()?;
        let mut recent = self.recent.lock();
        let mut own: Vec<_> =
            recent.iter().filter(|it| it.serves(key, version.as_deref())).cloned().collect();
        let is_new = |block: &u64| !own.iter().any(|it| it.blocks.contains(block));
        let new: Vec<_> = blocks.iter().copied().filter(is_new).collect();
        for run in new.chunk_by(|a, b| a + 1 == *b && b % SLOTS != 0) {
            let fetch = Arc::new(Fetch {
                key: key.to_owned(),
                expected: version.clone(),
                blocks: run[0]..run[0] + run.len() as u64,
                began: clock::instant(),
                outcome: OnceLock::new(),
                is_settled: AtomicBool::new(false),
            });
            recent.push_back(Arc::clone(&fetch));
            own.push(Arc::clone(&fetch));
            RUNTIME.spawn(Running(Arc::clone(self), fetch).run());
        }
        own.into_iter().find(|it| it.blocks.contains(first))
    }

    /// The object has gone, or has been replaced.
    pub(crate) fn forget(&self, key: &str) {
        self.heads.forget(key);
        self.recent.lock().retain(|it| it.key != key || it.outcome.get().is_none());
    }
}

/// However it ends, its readers are woken.
struct Running(Arc<Fetches>, Arc<Fetch>);

impl Running {
    async fn run(self) {
        let Self(fetches, fetch) = &self;
        let Range { start, end } = fetch.blocks;
        let _room = ROOM.acquire_many((end - start).max(LEAST_BLOCKS) as u32).await;
        let got = fetches.link.get(&fetch.key, start * BLOCK_BYTES..end * BLOCK_BYTES).await;
        let got = got.map(|(it, headers, bytes)| (Arc::new(Head::new(it, Some(headers))), bytes));
        let is_unexpected = |expected: &String| match &got {
            Ok((head, _)) => head.version() != *expected,
            Err(failure) => matches!(failure, Failure::PastTheEnd),
        };
        if fetch.expected.as_ref().is_some_and(is_unexpected)
            && Lifetime::of(&fetch.key).is_permanent()
        {
            fetches.heads.note_replaced(&fetch.key, clock::instant());
        }
        if let Ok((head, _)) = &got {
            // Readers need not wait for the disk.
            fetches.heads.see(&fetch.key, head, fetch.began);
            let _ = fetch.outcome.set(got.clone());
        }
        blocking(move || {
            let Self(fetches, fetch) = &self;
            match &got {
                Ok((head, bytes)) => {
                    fetches.heads.save(&fetch.key, head);
                    let file = fetches.file_of(&fetch.key, head, start);
                    fetches.cache.write(&file, start % SLOTS, bytes);
                }
                Err(Failure::Missing | Failure::PastTheEnd) => fetches.forget(&fetch.key),
                Err(_) => {}
            }
            let _ = fetch.outcome.set(got);
        })
        .await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Self(fetches, fetch) = self;
        fetch.outcome.get_or_init(|| Err(abandoned()));
        fetch.is_settled.store(true, Relaxed);
        let mut recent = fetches.recent.lock();
        let kept = |it: &Fetch| match it.is_settled.load(Relaxed) {
            true => it.blocks.end - it.blocks.start,
            false => 0,
        };
        let mut excess = recent.iter().map(|it| kept(it)).sum::<u64>().saturating_sub(KEPT_BLOCKS);
        recent.retain(|it| {
            let goes = excess > 0 && kept(it) > 0;
            excess = excess.saturating_sub(kept(it));
            !goes
        });
    }
}

pub(crate) fn blocks_of(bytes: Range<u64>) -> Range<u64> {
    match bytes.is_empty() {
        true => 0..0,
        false => bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES),
    }
}

/// The byte at which so many of the cache's files end, from the one that has `block`.
fn reach(block: u64, files: u64) -> u64 {
    (block / SLOTS + files).saturating_mul(SLOTS * BLOCK_BYTES)
}
