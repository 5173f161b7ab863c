//! Requests to the far side: with fresh keys, tried again for a few seconds, and counted.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::source::{Source, with_options};
use mini_s3client::{Bucket, Headers, Kind, Object, Page, PageQuery, Reader, Setback};
use mini_util::clock;

/// For the first attempt, and for the others.
const PATIENCE: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(7)];
/// No attempt begins later than this.
const LAST_ATTEMPT: Duration = Duration::from_secs(6);
const ATTEMPTS: u32 = 8;
/// Of those, how many may find nobody there.
const UNANSWERED_ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(25);
/// A program that gives keys may take a while.
const KEYS_TIMEOUT: Duration = Duration::from_secs(20);
/// After a failure that was slow to come, others fail at once for this long. A client's own retries
/// would each wait again.
const PAUSE: Duration = Duration::from_secs(5);

/// Looks at the endpoint and the access key that were found, before anything is sent with them.
pub(crate) type Vet = Box<dyn Fn(Option<&str>, Option<&str>) -> Result<(), String> + Send + Sync>;

#[derive(Clone, Debug)]
pub(crate) enum Failure {
    Missing,
    /// The range begins beyond the object's end.
    PastTheEnd,
    /// It is not the version that was opened.
    Replaced,
    Unreachable(String),
    Refused(String),
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) gets: AtomicU64,
    pub(crate) heads: AtomicU64,
    pub(crate) lists: AtomicU64,
    pub(crate) bytes: AtomicU64,
}

struct Outage {
    at: Instant,
    was_slow: bool,
    cause: String,
}

#[derive(Default)]
struct Connection {
    reader: Option<Arc<Reader>>,
    /// As the service has named it.
    region: Option<String>,
}

pub(crate) struct Link {
    pub(crate) source: Source,
    pub(crate) counts: Counts,
    vet: Vet,
    connection: tokio::sync::Mutex<Connection>,
    /// Until the next answer.
    outage: Mutex<Option<Outage>>,
}

impl Link {
    pub(crate) fn new(source: Source, vet: Vet) -> Self {
        let (counts, connection, outage) = Default::default();
        Self { source, counts, vet, connection, outage }
    }

    /// The keys in `query` and in the page are the far side's own.
    pub(crate) async fn list(&self, query: &PageQuery<'_>) -> Result<Page, Failure> {
        let list =
            |reader: Arc<Reader>, patience| async move { reader.list(query, patience).await };
        self.ask(&self.counts.lists, list).await
    }

    pub(crate) async fn head(&self, key: &str) -> Result<(Object, Headers), Failure> {
        let key = &format!("{}{key}", self.source.prefix);
        let head = |reader: Arc<Reader>, patience| async move { reader.head(key, patience).await };
        self.ask(&self.counts.heads, head).await
    }

    pub(crate) async fn get(
        &self,
        key: &str,
        Range { start, end }: Range<u64>,
    ) -> Result<(Object, Headers, Bytes), Failure> {
        let key = &format!("{}{key}", self.source.prefix);
        let get = |reader: Arc<Reader>, patience| async move {
            reader.get(key, start..end, patience).await
        };
        let got = self.ask(&self.counts.gets, get).await?;
        self.counts.bytes.fetch_add(got.2.len() as u64, Relaxed);
        Ok(got)
    }

    async fn ask<T, F: Future<Output = Result<T, Setback>>>(
        &self,
        count: &AtomicU64,
        send: impl Fn(Arc<Reader>, Duration) -> F,
    ) -> Result<T, Failure> {
        let (began, mut reader) = (Instant::now(), self.reader(None, None).await?);
        let (mut attempts, mut unanswered, mut has_renewed, mut has_moved) = (0, 0, false, false);
        loop {
            count.fetch_add(1, Relaxed);
            let patience = PATIENCE[usize::from(attempts > 0)];
            let Setback { error, status } = match send(Arc::clone(&reader), patience).await {
                Ok(answer) => return self.answered(Ok(answer)),
                Err(setback) => setback,
            };
            attempts += 1;
            unanswered += u32::from(status.is_none());
            let cause = with_options(&error.to_string());
            match (error.kind, status) {
                (Kind::Missing, _) => return self.answered(Err(Failure::Missing)),
                (_, Some(416)) => return self.answered(Err(Failure::PastTheEnd)),
                (Kind::Region(actual), _)
                    if !has_moved && self.source.settings.region.is_none() =>
                {
                    (reader, has_moved) = (self.reader(Some(&reader), Some(actual)).await?, true);
                }
                // The SDK renews the keys whose expiry it knows. Others are rewritten in their file.
                // The answer to a HEAD has no code that would tell an expiry from a lack of rights.
                (_, Some(400 | 401 | 403)) if !has_renewed => {
                    (reader, has_renewed) = (self.reader(Some(&reader), None).await?, true);
                }
                (_, None | Some(408 | 429 | 500..)) => {
                    if attempts >= ATTEMPTS
                        || unanswered >= UNANSWERED_ATTEMPTS
                        || began.elapsed() > LAST_ATTEMPT
                    {
                        return Err(self.unreachable(began, cause));
                    }
                    sleep(FIRST_BACKOFF * (1 << (attempts - 1).min(4))).await;
                }
                _ => return self.answered(Err(Failure::Refused(cause))),
            }
        }
    }

    /// Finds the keys anew if there are none yet, or if they are those of `spent`.
    async fn reader(
        &self,
        spent: Option<&Arc<Reader>>,
        region: Option<String>,
    ) -> Result<Arc<Reader>, Failure> {
        let mut connection = self.connection.lock().await;
        if let Some(outage) = &*self.outage.lock()
            && outage.was_slow
            && clock::instant() < outage.at + PAUSE
        {
            return Err(Failure::Unreachable(outage.cause.clone()));
        }
        let is_good = |it: &&Arc<Reader>| spent.is_none_or(|spent| !Arc::ptr_eq(it, spent));
        if let Some(reader) = connection.reader.as_ref().filter(is_good) {
            return Ok(Arc::clone(reader));
        }
        connection.region = region.or(connection.region.take());
        let (began, mut settings) = (Instant::now(), self.source.settings.clone());
        settings.region = settings.region.or(connection.region.clone());
        let bucket = match timeout(KEYS_TIMEOUT, Bucket::new(&self.source.bucket, &settings)).await
        {
            Ok(Ok(bucket)) => bucket,
            Ok(Err(error)) => return Err(self.unreachable(began, with_options(&error.to_string()))),
            Err(_) => return Err(self.unreachable(began, "its keys did not come in time".into())),
        };
        (self.vet)(bucket.endpoint(), bucket.access_key()).map_err(Failure::Refused)?;
        Ok(Arc::clone(connection.reader.insert(Arc::new(bucket.reader()))))
    }

    fn answered<T>(&self, answer: T) -> T {
        *self.outage.lock() = None;
        answer
    }

    fn unreachable(&self, began: Instant, cause: String) -> Failure {
        let was_slow = began.elapsed() >= PATIENCE[0];
        *self.outage.lock() = Some(Outage { at: clock::instant(), was_slow, cause: cause.clone() });
        Failure::Unreachable(cause)
    }
}
