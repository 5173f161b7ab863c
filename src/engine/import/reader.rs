//! Reads the files once if their first rows tell the columns' types, and twice if not.
//!
//! Rows are handed on under the types that fit so far. When a later value changes a type, that
//! pass only surveys the rest and then fails, and the next one has the types of all the values.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use parking_lot::Mutex;

use super::batches::Batches;
use super::format::{Column, Format, Piece};
use super::partitions::Partitions;
use super::source::{Source, changed};
use crate::data::{Error, Result};
use crate::parallel::Stream;
use mini_store::StagedDir;
use mini_util::units::{bytes, counted};

/// The types are first chosen after this many pieces, or this much of the files.
const FIRST_PIECES: usize = 8;
const FIRST_BYTES: u64 = 8 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Reader(Arc<Mutex<dyn Passes>>);

impl Reader {
    pub(super) fn new(format: impl Format, source: Arc<Source>, dir: StagedDir) -> Result<Self> {
        let sizes = source.shards.iter().map(|it| it.bytes);
        let ends = sizes.scan(0, |sum, bytes| {
            *sum += bytes;
            Some(*sum)
        });
        Ok(Self(Arc::new(Mutex::new(State {
            format,
            partitions: Partitions::of(&source)?,
            starts: std::iter::once(0).chain(ends).collect(),
            source,
            dir,
            stage: Stage::Guessing,
            pieces: Box::new(std::iter::empty()),
            seen: VecDeque::new(),
            columns: Vec::new(),
            schema: Arc::new(Schema::empty()),
            rows: 0,
            reported_at: Instant::now(),
        }))))
    }

    /// Starts at the first row.
    pub(super) fn pass(&self) -> Result<Batches> {
        let (schema, state) = (self.0.lock().begin()?, Arc::clone(&self.0));
        let rows = std::iter::from_fn(move || state.lock().next().transpose());
        Ok(Batches { schema, rows: Box::new(rows.fuse()) })
    }

    /// A guess, from the first rows of the pass that has begun.
    pub(super) fn expected_rows(&self) -> u64 {
        self.0.lock().expected_rows()
    }

    /// Of the last pass, so far.
    pub(super) fn rows(&self) -> u64 {
        self.0.lock().rows()
    }

    /// Whether the last pass failed only for its types, so that what it wrote is to be written anew.
    pub(super) fn must_repeat(&self) -> bool {
        self.0.lock().stage() == Stage::Surveyed
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Guessing,
    /// The guess was wrong.
    Surveying,
    Surveyed,
    Repeating,
}

trait Passes: Send {
    fn begin(&mut self) -> Result<SchemaRef>;
    fn next(&mut self) -> Result<Option<RecordBatch>>;
    fn stage(&self) -> Stage;
    fn rows(&self) -> u64;
    fn expected_rows(&self) -> u64;
}

struct State<F: Format> {
    format: F,
    partitions: Partitions,
    source: Arc<Source>,
    dir: StagedDir,
    /// The bytes before each shard, and then those of all.
    starts: Vec<u64>,
    stage: Stage,
    pieces: Stream<Piece<F::Values>>,
    /// Not yet handed on.
    seen: VecDeque<Piece<F::Values>>,
    columns: Vec<Column>,
    schema: SchemaRef,
    rows: u64,
    reported_at: Instant,
}

impl<F: Format> Passes for State<F> {
    fn begin(&mut self) -> Result<SchemaRef> {
        if self.stage == Stage::Surveyed {
            self.stage = Stage::Repeating;
        }
        (self.pieces, self.rows) = (self.format.pieces()?, 0);
        while let Some(piece) = self.see_next()? {
            let position = self.position(&piece);
            self.seen.push_back(piece);
            if self.seen.len() == FIRST_PIECES || position >= FIRST_BYTES {
                break;
            }
        }
        self.columns = self.format.columns();
        if self.columns.is_empty() {
            self.format.conclude()?;
            return Err(Error::invalid("the file has no columns; check what wrote it"));
        }
        self.partitions.leave_out(&self.columns);
        let fields = self.columns.iter().map(|it| it.field.clone());
        let fields: Fields = fields.chain(self.partitions.fields()).collect();
        self.schema = Arc::new(Schema::new_with_metadata(fields, self.format.metadata()));
        Ok(Arc::clone(&self.schema))
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(piece) = self.seen.pop_front() {
                if piece.rows == 0 {
                    continue;
                }
                let constants = self.partitions.arrays(piece.shard, piece.rows)?;
                let arrays = [self.format.arrays(piece, &self.columns)?, constants].concat();
                return Ok(Some(RecordBatch::try_new(Arc::clone(&self.schema), arrays)?));
            }
            let Some(piece) = self.see_next()? else {
                self.conclude()?;
                self.source.reporter.columns(self.schema.fields());
                return Ok(None);
            };
            if self.format.columns() == self.columns {
                self.seen.push_back(piece);
            } else if self.stage == Stage::Guessing {
                self.stage = Stage::Surveying;
                while self.see_next()?.is_some() {}
                self.conclude()?;
                self.stage = Stage::Surveyed;
                return Err(Error::invalid("a later row has changed a column's type"));
            } else {
                return Err(changed());
            }
        }
    }

    fn stage(&self) -> Stage {
        self.stage
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn expected_rows(&self) -> u64 {
        let done = self.seen.back().map_or(0, |it| self.position(it));
        self.rows.saturating_mul(self.starts[self.source.shards.len()]) / done.max(1)
    }
}

impl<F: Format> State<F> {
    fn see_next(&mut self) -> Result<Option<Piece<F::Values>>> {
        self.source.reporter.require_listener()?;
        let Some(piece) = self.pieces.next().transpose()? else { return Ok(None) };
        self.format.see(&piece)?;
        self.rows += piece.rows as u64;
        if self.reported_at.elapsed() >= PROGRESS_INTERVAL {
            self.reported_at = Instant::now();
            let verb = match self.stage {
                Stage::Guessing => "Read",
                Stage::Surveying | Stage::Surveyed => "A late row changes a type. Looked at",
                Stage::Repeating => "Read again",
            };
            let (done, total) = (self.position(&piece), self.starts[self.source.shards.len()]);
            self.source.reporter.progress(format!(
                "{verb} {} of {} ({}%), {}",
                bytes(done),
                bytes(total),
                100 * done / total.max(1),
                counted(self.rows, "row")
            ));
        }
        Ok(Some(piece))
    }

    fn position(&self, piece: &Piece<F::Values>) -> u64 {
        (self.starts[piece.shard] + piece.position).min(self.starts[piece.shard + 1])
    }

    fn conclude(&self) -> Result<()> {
        self.dir.require_unchanged().map_err(Error::invalid)?;
        self.format.conclude()?;
        let names = self.format.columns().into_iter().map(|it| it.field);
        let names: Vec<_> =
            names.chain(self.partitions.fields()).map(|it| it.name().clone()).collect();
        match self.source.hints.text.iter().find(|it| *it != "*" && !names.contains(it)) {
            Some(unknown) => Err(Error::invalid(format!(
                "-text names {unknown:?}, and the columns are {:?}",
                &names[..names.len().min(40)]
            ))),
            None => Ok(()),
        }
    }
}
