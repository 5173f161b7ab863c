//! Tables out of Parquet, Arrow, CSV and JSON files.
//!
//! Each [`format`] parses pieces of its files on several threads. The [`reader`] takes them in
//! order, finds types that fit all their values, and hands the rows to the table's writer.

mod batches;
mod columnar;
mod csv;
mod dataset;
mod fit;
mod format;
mod json;
mod keys;
mod load;
mod partitions;
mod reader;
mod reporter;
mod source;
mod text;
mod vectors;

use std::sync::Arc;
use std::thread::available_parallelism;

use arrow::datatypes::Fields;
use tokio::sync::mpsc::UnboundedSender;

use super::data::{Error, Result};
use super::memory::MIB;
use super::{Engine, Need, Operation, compute, iceberg};
pub(crate) use batches::Batches;
use columnar::Columnar;
use mini_catalog::{Table, TableId};
use mini_formats::import::{Hints, Kind, Report};
use mini_store::StagedDir;
use reader::Reader;
use reporter::Reporter;
use source::{Shard, Source};

/// The first pieces, and the writer's pages.
const BASE_BYTES: u64 = 96 * MIB;
/// The pieces that a thread is ahead by, and the rows that wait for the writer.
const THREAD_BYTES: u64 = 64 * MIB;
/// More would only wait for the table's writer.
const MAX_THREADS: usize = 8;

pub struct Import {
    /// Every file below it is a part of the table.
    pub source: StagedDir,
    pub kind: Kind,
    pub hints: Hints,
    /// The import is given up once nobody reads these.
    pub reports: UnboundedSender<Report>,
}

impl Engine {
    /// Returns a dataset that is ready to be given the name `id`.
    pub async fn import_to_lance(&self, import: Import, id: &TableId) -> Result<StagedDir> {
        let (store, id) = (self.tables.store.clone(), id.clone());
        let work = async move {
            let (source, reader) = import.open(None, 0).await?;
            loop {
                let staged = compute(|| store.dirs().stage(id.bucket(), &id.namespace.dir()))?;
                let batches = compute(|| reader.pass())?.without_dots(&source.reporter)?;
                match dataset::write(
                    &staged.path(),
                    batches,
                    reader.expected_rows(),
                    source.threads,
                )
                .await
                {
                    Err(_) if reader.must_repeat() => compute(|| drop(staged)),
                    written => return written.map(|()| staged),
                }
            }
        };
        self.run(self.begin(), work).await
    }

    /// Returns the table and its rows.
    pub async fn import_to_iceberg(&self, import: Import, id: TableId) -> Result<(Table, u64)> {
        let tables = self.tables.clone();
        let work = async move {
            let (source, reader) = import.open(None, 0).await?;
            loop {
                match compute(|| iceberg::create(&tables, &id, reader.pass()?, source.threads)) {
                    Err(_) if reader.must_repeat() => {}
                    created => return created,
                }
            }
        };
        self.run(self.begin(), work).await
    }
}

impl Import {
    /// Waits for the memory that reading takes, and `more_bytes`. The rows are to fit the `existing`
    /// columns, if any.
    async fn open(
        self,
        existing: Option<Fields>,
        more_bytes: u64,
    ) -> Result<(Arc<Source>, Reader)> {
        let operation = Operation::current()?;
        let affordable = (operation.budget.total() / 2).saturating_sub(BASE_BYTES) / THREAD_BYTES;
        let cores = available_parallelism().map_or(1, usize::from);
        let threads = cores.min(affordable as usize).clamp(1, MAX_THREADS);
        operation.reserve(Need::of(BASE_BYTES + threads as u64 * THREAD_BYTES + more_bytes)).await;
        compute(|| {
            let Self { source: dir, kind, hints, reports } = self;
            let (shards, reporter) =
                (Shard::all_in(&dir.path())?, Reporter::new(reports, existing.is_none()));
            let source = Arc::new(Source { shards, hints, existing, reporter, threads });
            let own = Arc::clone(&source);
            let reader = match kind {
                Kind::Parquet => Reader::new(Columnar::parquet(&source)?, own, dir),
                Kind::Arrow => Reader::new(Columnar::arrow(&source)?, own, dir),
                Kind::Csv => Reader::new(csv::Csv::new(&source), own, dir),
                Kind::Json => Reader::new(json::Json::new(&source), own, dir),
                Kind::Lance => Err(Error::invalid("a Lance table is copied, and not read")),
            };
            Ok((source, reader?))
        })
    }
}
