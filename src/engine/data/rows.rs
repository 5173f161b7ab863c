//! A stream of rows, and ways to hold all of one.

use std::io::{BufReader, BufWriter, Seek};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::extent::bytes_in;
use super::{Error, Result};
use crate::memory::{MIB, Need, Operation};
use crate::threads::compute;

/// Rows that are gathered stay in memory up to this size.
const FEW_BYTES: u64 = 4 * MIB;
/// A merge joins its rows to the table in memory.
const MAX_MERGED_MIB: u64 = 512;

pub struct Rows {
    pub schema: SchemaRef,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Rows {
    /// Waits for the first batch, which is where a sort or a search holds the most.
    pub(super) async fn begun(mut self) -> Result<Self> {
        let Some(first) = self.batches.try_next().await? else {
            return Ok(Self { batches: stream::empty().boxed(), ..self });
        };
        Ok(Self { batches: stream::iter([Ok(first)]).chain(self.batches).boxed(), ..self })
    }

    pub(super) fn without(self, column: &str) -> Result<Self> {
        let fields = self.schema.fields();
        let kept: Vec<_> = (0..fields.len()).filter(|at| fields[*at].name() != column).collect();
        let schema = self.schema.project(&kept)?.into();
        Ok(Self { schema, batches: self.batches.map(move |it| Ok(it?.project(&kept)?)).boxed() })
    }

    /// The same rows, and their size.
    pub(crate) async fn gathered_for_merge(self) -> Result<(Self, u64)> {
        let refusal = format!("one merge takes {MAX_MERGED_MIB} MiB of rows; merge them in parts");
        self.gathered(MAX_MERGED_MIB * MIB, &refusal).await
    }

    /// Reads to the end, into a file if need be, for work that must know its size before it may
    /// begin. Returns the same rows and their size. Fails with `refusal` beyond `most` bytes.
    async fn gathered(mut self, most: u64, refusal: &str) -> Result<(Self, u64)> {
        let (mut total, mut first) = (0, Vec::new());
        let schema = self.schema;
        let mut next = async |total: &mut u64| {
            let batch = self.batches.try_next().await?;
            for column in batch.iter().flat_map(RecordBatch::columns) {
                *total += bytes_in(column);
            }
            if *total > most { Err(Error::invalid(refusal)) } else { Ok(batch) }
        };
        while total <= FEW_BYTES {
            let Some(batch) = next(&mut total).await? else {
                return Ok((Self { schema, batches: stream::iter(first).map(Ok).boxed() }, total));
            };
            first.push(batch);
        }

        let spill = Operation::current()?.spill_file().map_err(Error::of_spill)?;
        let mut writer =
            StreamWriter::try_new(BufWriter::new(&spill), &schema).map_err(spilling)?;
        compute(|| first.into_iter().try_for_each(|it| writer.write(&it))).map_err(spilling)?;
        while let Some(batch) = next(&mut total).await? {
            compute(|| writer.write(&batch)).map_err(spilling)?;
        }
        let written = writer.into_inner().map_err(spilling)?.into_inner();
        written.map_err(|error| Error::of_spill(error.into_error()))?;

        let mut file = spill.file.try_clone().map_err(Error::of_spill)?;
        file.rewind().map_err(Error::of_spill)?;
        let mut reader = StreamReader::try_new(BufReader::new(file), None).map_err(spilling)?;
        let batches = std::iter::from_fn(move || {
            let _counted_until_read = &spill;
            compute(|| reader.next())
        });
        Ok((Self { schema, batches: stream::iter(batches).map_err(spilling).boxed() }, total))
    }

    pub async fn in_one_batch(self, most: u64, refusal: &str) -> Result<Self> {
        let (Self { schema, batches }, bytes) = self.gathered(most, refusal).await?;
        // The batches, their concatenation, and its encoding.
        let operation = Operation::current()?;
        operation.budget.allow(3 * bytes, "a result with a dictionary column")?;
        operation.reserve(Need::of(3 * bytes)).await;
        let batches: Vec<_> = batches.try_collect().await?;
        let whole = concat_batches(&schema, &batches)?;
        Ok(Self { schema, batches: stream::iter([Ok(whole)]).boxed() })
    }
}

fn spilling(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, error) => Error::of_spill(error),
        other => other.into(),
    }
}
