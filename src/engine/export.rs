//! One version of a table, as one file of Parquet or JSON lines.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{LineDelimited, NullableEncoder, WriterBuilder, make_encoder};
use arrow::json::{Encoder, EncoderFactory, EncoderOptions};
use bytes::Bytes;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lance::Dataset;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::data::history::Revision;
use crate::data::query::Query;
use crate::data::{DataTable, Error, Outlet, Result, Rows};
use crate::iceberg::Current;
use crate::memory::MIB;
use crate::threads::compute;
use crate::{Engine, Need, Operation};
use mini_catalog::{Kind, Table};
use mini_formats::export::{Encoding, Wanted};

/// A row group is held in memory until it is whole.
const ROW_GROUP_BYTES: usize = 32 << 20;
/// For reading a file of Iceberg's and its deletes, and for a row group.
const ICEBERG_BYTES: u64 = 192 * MIB;

impl Engine {
    /// The file's bytes. `count` has its rows once they have ended.
    pub fn export(
        &self,
        table: Table,
        wanted: Wanted,
        count: Arc<AtomicU64>,
    ) -> BoxStream<'static, Result<Bytes>> {
        let encoding = wanted.encoding;
        let encode = move |Rows { schema, batches }, outlet| {
            let counted = batches.inspect_ok(move |it| {
                count.fetch_add(it.num_rows() as u64, Relaxed);
            });
            let rows = Rows { schema, batches: counted.boxed() };
            async move {
                match encoding {
                    Encoding::Parquet => as_parquet(rows, outlet).await,
                    Encoding::JsonLines => as_json_lines(rows, outlet).await,
                }
            }
        };
        if table.kind == Kind::LanceTable {
            let Wanted { version, tag, branch, .. } = wanted;
            let revision = Revision { branch, version: version.map(i64::cast_unsigned) };
            let read = |dataset: Dataset| async move {
                let dataset = match tag {
                    Some(tag) => dataset.checkout_version(tag.as_str()).await?,
                    None => dataset,
                };
                Query { whole_blobs: true, ..Query::default() }.run(dataset).await
            };
            return DataTable::new(self, &table.location).stream(revision, read, encode);
        }
        let (tables, operation) = (self.tables.clone(), self.begin());
        let (outlet, bytes) = Outlet::new(Arc::clone(&operation));
        let outcome = self.run(operation, async move {
            Operation::current()?.reserve(Need::of(ICEBERG_BYTES)).await;
            let reference = wanted.tag.or(wanted.branch);
            let version =
                compute(|| Current::at(&tables, &table, wanted.version, reference.as_deref()));
            encode(rows_of(version.map_err(Error::invalid)?), outlet).await
        });
        bytes.chain(stream::once(outcome).filter_map(|it| async { it.err().map(Err) })).boxed()
    }
}

fn rows_of(version: Current) -> Rows {
    let schema = Arc::clone(&version.schema);
    let mut batches = RecordBatchReceiverStream::builder(Arc::clone(&schema), 1);
    let sender = batches.tx();
    batches.spawn_blocking(move || {
        version.read(|it| sender.blocking_send(Ok(it)).is_ok()).map_err(DataFusionError::Execution)
    });
    Rows { schema, batches: batches.build().err_into().boxed() }
}

async fn as_parquet(Rows { schema, mut batches }: Rows, mut outlet: Outlet) -> Result<()> {
    let unfit = |error: ParquetError| Error::invalid(format!("cannot write Parquet: {error}"));
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties)).map_err(unfit)?;
    while let Some(batch) = batches.try_next().await? {
        let write = || {
            writer.write(&batch)?;
            if writer.memory_size() >= ROW_GROUP_BYTES { writer.flush() } else { Ok(()) }
        };
        compute(write).map_err(unfit)?;
        outlet.send(&std::mem::take(writer.inner_mut())).await?;
    }
    outlet.send(&compute(|| writer.into_inner()).map_err(unfit)?).await
}

async fn as_json_lines(mut rows: Rows, mut outlet: Outlet) -> Result<()> {
    /// Text takes several times the room of what it stands for.
    const ROWS_AT_ONCE: usize = 512;
    let builder = WriterBuilder::new().with_explicit_nulls(true);
    let builder = builder.with_encoder_factory(Arc::new(NonFinite));
    let mut writer = builder.build::<_, LineDelimited>(Vec::new());
    while let Some(batch) = rows.batches.try_next().await? {
        for start in (0..batch.num_rows()).step_by(ROWS_AT_ONCE) {
            let some = batch.slice(start, ROWS_AT_ONCE.min(batch.num_rows() - start));
            compute(|| writer.write(&some)).map_err(|error| {
                Error::invalid(format!("cannot write JSON ({error}); export to Parquet"))
            })?;
            outlet.send(&std::mem::take(writer.get_mut())).await?;
        }
    }
    Ok(())
}

/// Spells NaN and the infinities as Python does, and as an import reads them. Arrow writes null.
#[derive(Debug)]
struct NonFinite;

struct Floats<'a> {
    wide: Float64Array,
    /// Has the shortest digits for the column's own width.
    finite: NullableEncoder<'a>,
}

impl EncoderFactory for NonFinite {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        static PLAIN: LazyLock<EncoderOptions> = LazyLock::new(Default::default);
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        let wide = cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
        let floats = Floats { wide, finite: make_encoder(field, array, &PLAIN)? };
        Ok(Some(NullableEncoder::new(Box::new(floats), array.nulls().cloned())))
    }
}

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        out.extend(match self.wide.value(row) {
            it if it.is_finite() => return self.finite.encode(row, out),
            f64::INFINITY => b"Infinity".as_slice(),
            f64::NEG_INFINITY => b"-Infinity",
            _ => b"NaN",
        });
    }
}
