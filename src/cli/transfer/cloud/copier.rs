//! Copies many files at once, in bounded memory. It knows no format: callers say what goes first.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;

use super::entry::Entry;
use super::error::{Error, Result};
use super::meter::Meter;
use super::place::{Place, Upload};
use mini_s3client::Part;
use mini_util::task::detached;
use mini_util::units::bytes;

/// What is in memory at once. A piece is held until it is written, so that it can be sent again.
const ROOM_BYTES: u64 = 128 << 20;
/// Charged for each piece's connections, and so what limits the requests for small files.
const OVERHEAD_BYTES: u64 = 512 << 10;
pub(super) const AT_ONCE: usize = (ROOM_BYTES / OVERHEAD_BYTES) as usize;
/// S3's least. The smaller they are, the more connections share the room, and each has a speed limit.
const PART_BYTES: u64 = 5 << 20;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;
/// More would share the same room, and leave more unfinished after a crash.
const LARGE_FILES_AT_ONCE: usize = 8;
const GROWING_PARTS_AT_ONCE: usize = 5;

#[derive(Clone)]
pub(super) struct Copier {
    room: Arc<Semaphore>,
    large_files: Arc<Semaphore>,
    meter: Option<Arc<Meter>>,
    stop: CancellationToken,
}

impl Copier {
    pub(super) fn new(meter: Arc<Meter>, stop: CancellationToken) -> Self {
        let room = Semaphore::new(ROOM_BYTES as usize).into();
        Self {
            room,
            large_files: Semaphore::new(LARGE_FILES_AT_ONCE).into(),
            meter: Some(meter),
            stop,
        }
    }

    /// For files that the progress bar does not expect.
    pub(super) fn unmetered(&self) -> Self {
        Self { meter: None, ..self.clone() }
    }

    /// Returns the names under which `to` has other contents. Those are left as they are.
    pub(super) async fn copy(
        &self,
        from: &Place,
        to: &Place,
        files: &[Entry],
    ) -> Result<Vec<String>> {
        let copy = |this: Self, file: Entry| {
            let (from, to) = (from.clone(), to.clone());
            async move { Ok((!this.copy_file(&from, &to, &file).await?).then_some(file.name)) }
        };
        let mut taken: Vec<_> =
            self.each(files.to_vec(), copy).await?.into_iter().flatten().collect();
        taken.sort();
        Ok(taken)
    }

    /// As [`Self::copy`], for files that nobody else should have written.
    pub(super) async fn copy_all(&self, from: &Place, to: &Place, files: &[Entry]) -> Result<()> {
        match self.copy(from, to, files).await?.first() {
            None => Ok(()),
            Some(name) => Err(format!(
                "something else has written {to}/{name} meanwhile. It was left, and the copy stopped"
            )
            .into()),
        }
    }

    /// Runs `work` for all `items` in tasks of their own, and gives the results in any order. The
    /// first failure stops the rest, and is returned once they have cleaned up.
    pub(super) async fn each<I, T: Send + 'static, F>(
        &self,
        items: Vec<I>,
        work: impl Fn(Self, I) -> F,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let this = Self { stop: self.stop.child_token(), ..self.clone() };
        let (count, mut done, mut failure) = (items.len(), Vec::new(), None);
        let tasks = stream::iter(items).map(|item| detached(work(this.clone(), item)));
        let tasks = tasks.take_until(this.stop.cancelled());
        let mut results = std::pin::pin!(tasks.buffer_unordered(AT_ONCE));
        while let Some(result) = results.next().await {
            match result {
                Ok(value) => done.push(value),
                Err(error) => {
                    this.stop.cancel();
                    failure = failure.filter(|it| !matches!(it, Error::Stopped)).or(Some(error));
                }
            }
        }
        if done.len() == count { Ok(done) } else { Err(failure.unwrap_or(Error::Stopped)) }
    }

    /// Whether two files have the same bytes, by reading both.
    pub(super) async fn is_same(&self, a: (&Place, &Entry), b: (&Place, &Entry)) -> Result<bool> {
        if a.1.size != b.1.size {
            return Ok(false);
        }
        let compare = |this: Self, range: Range<u64>| {
            let [a, b] = [a, b].map(|(place, file)| (place.clone(), file.clone()));
            async move {
                let _room = this.room_for(2 * (range.end - range.start)).await?;
                let both =
                    futures::future::try_join(a.0.read(&a.1, range.clone()), b.0.read(&b.1, range));
                this.unless_stopped(both).await.map(|(a, b)| a.0 == b.0)
            }
        };
        Ok(self.each(parts_of(a.1.size), compare).await?.into_iter().all(|it| it))
    }

    /// Whether `to` has these contents afterwards.
    async fn copy_file(&self, from: &Place, to: &Place, file: &Entry) -> Result<bool> {
        let is_made = if file.size <= PART_BYTES {
            let _room = self.room_for(file.size).await?;
            let copy = async {
                let (body, headers) = from.read(file, 0..file.size).await?;
                to.create(&file.name, body, headers).await
            };
            self.unless_stopped(copy).await.inspect(|_| self.advance(0, file.size))?
        } else {
            self.copy_in_parts(from, to, file).await?
        };
        self.advance(1, 0);
        if is_made {
            return Ok(true);
        }
        let there = to.stat(&file.name).await?.ok_or_else(|| {
            format!("the upload of {to}/{} was ended by something else; run this again", file.name)
        })?;
        self.is_same((from, file), (to, &there)).await
    }

    async fn copy_in_parts(&self, from: &Place, to: &Place, file: &Entry) -> Result<bool> {
        let _turn = self.unless_stopped(async { Ok(self.large_files.acquire().await) }).await?;
        let headers = from.stat(&file.name).await?.ok_or_else(|| from.changed(file))?.headers;
        let upload = Arc::new(to.begin(Entry { headers, ..file.clone() }).await?);
        let parts = self.send_parts(from, to, file, &upload).await;
        finish(to, Arc::into_inner(upload).ok_or(Error::Stopped)?, parts, file.size).await
    }

    /// Writes a file whose size is not known yet. Each of its `parts` says whether it is the last.
    /// Returns whether it was made, and its size.
    pub(super) async fn write_growing(
        &self,
        to: &Place,
        file: Entry,
        mut parts: mpsc::Receiver<Result<(Bytes, bool)>>,
    ) -> Result<(bool, u64)> {
        let first = async { parts.recv().await.unwrap_or(Err(Error::Stopped)) };
        let (first, is_all) = self.unless_stopped(first).await?;
        let step = first.len() as u64;
        if is_all {
            return Ok((
                self.unless_stopped(to.create(&file.name, first, file.headers)).await?,
                step,
            ));
        }
        let (upload, mut size, mut has_ended) = (to.begin(file).await?, 0, false);
        let all =
            stream::iter([Ok((first, false))]).chain(stream::poll_fn(|cx| parts.poll_recv(cx)));
        let sends = all.zip(stream::iter(1..)).map(|(part, number): (_, u32)| {
            let upload = &upload;
            if let Ok((body, is_last)) = &part {
                (size, has_ended) = (size + body.len() as u64, *is_last);
            }
            async move {
                if u64::from(number) > MAX_PARTS && !to.is_folder() {
                    let most = bytes(MAX_PARTS * step);
                    return Err(format!(
                        "the file would be over {most}; export the table as it is"
                    )
                    .into());
                }
                let (body, offset) = (part?.0, u64::from(number - 1) * step);
                let length = body.len() as u64;
                to.add(upload, (number, offset), body).await.inspect(|_| self.advance(0, length))
            }
        });
        let sent = self.unless_stopped(sends.buffered(GROWING_PARTS_AT_ONCE).try_collect()).await;
        let sent = sent.and_then(|it| has_ended.then_some(it).ok_or(Error::Stopped));
        Ok((finish(to, upload, sent, size).await?, size))
    }

    async fn send_parts(
        &self,
        from: &Place,
        to: &Place,
        file: &Entry,
        upload: &Arc<Upload>,
    ) -> Result<Vec<Part>> {
        let send = |this: Self, (number, range): (u32, Range<u64>)| {
            let (from, to, file, upload) =
                (from.clone(), to.clone(), file.clone(), Arc::clone(upload));
            async move {
                let (offset, bytes) = (range.start, range.end - range.start);
                let part = if let Some(etag) = upload.present.get(&(number, bytes)) {
                    Part { number, etag: etag.clone() }
                } else {
                    let _room = this.room_for(bytes).await?;
                    let copy = async {
                        to.add(&upload, (number, offset), from.read(&file, range).await?.0).await
                    };
                    this.unless_stopped(copy).await?
                };
                this.advance(0, bytes);
                Ok(part)
            }
        };
        let mut parts = self.each((1..).zip(parts_of(file.size)).collect(), send).await?;
        parts.sort_by_key(|it| it.number);
        Ok(parts)
    }

    async fn room_for(&self, bytes: u64) -> Result<SemaphorePermit<'_>> {
        let wait = self.room.acquire_many((bytes + OVERHEAD_BYTES).min(ROOM_BYTES) as u32);
        self.unless_stopped(async { wait.await.map_err(|_| Error::Stopped) }).await
    }

    pub(super) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.stop.run_until_cancelled(work).await.unwrap_or(Err(Error::Stopped))
    }

    fn advance(&self, files: u64, bytes: u64) {
        self.meter.iter().for_each(|it| it.advance(files, bytes));
    }
}

/// Whether the file was made. If not, its parts are freed.
async fn finish(
    to: &Place,
    mut upload: Upload,
    parts: Result<Vec<Part>>,
    size: u64,
) -> Result<bool> {
    let made = match parts {
        Ok(parts) => to.complete(&mut upload, parts, size).await,
        Err(error) => Err(error),
    };
    if !matches!(made, Ok(true)) {
        to.abandon(upload, matches!(made, Err(Error::Stopped | Error::Failed(_)))).await;
    }
    made
}

fn parts_of(size: u64) -> Vec<Range<u64>> {
    let step = PART_BYTES.max(size.div_ceil(MAX_PARTS));
    (0..size).step_by(step as usize).map(|start| start..size.min(start + step)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(mini_util::testing::seeded(64))]

        #[test]
        fn parts_cover_a_file_within_the_limits_of_s3(
            size in prop_oneof![1..1_u64 << 28, 1..5_u64 << 40],
        ) {
            let parts = parts_of(size);
            prop_assert!(parts.len() as u64 <= MAX_PARTS);
            prop_assert_eq!((parts[0].start, parts[parts.len() - 1].end), (0, size));
            for pair in parts.windows(2) {
                prop_assert!(pair[0].end == pair[1].start && pair[0].end - pair[0].start >= 5 << 20);
            }
        }
    }
}
