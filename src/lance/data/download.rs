//! Writes rows as an Arrow IPC reply, as fast as the client takes them.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Schema};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use http::header::CONTENT_TYPE;

use crate::engine::data::{Error, Result, Rows};

/// This much is gathered before the reply begins, so that most failures still get their error code.
const CHUNK_BYTES: usize = 1 << 20;
const MAX_GATHERED_MIB: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Framing {
    File,
    Stream,
}

enum Writer {
    File(FileWriter<Vec<u8>>),
    Stream(StreamWriter<Vec<u8>>),
}

impl Writer {
    /// `None` ends the reply.
    fn write(&mut self, batch: Option<&RecordBatch>) -> Result<()> {
        Ok(match (self, batch) {
            (Self::File(writer), Some(batch)) => writer.write(batch),
            (Self::File(writer), None) => writer.finish(),
            (Self::Stream(writer), Some(batch)) => writer.write(batch),
            (Self::Stream(writer), None) => writer.finish(),
        }?)
    }

    fn written(&mut self) -> &mut Vec<u8> {
        match self {
            Self::File(writer) => writer.get_mut(),
            Self::Stream(writer) => writer.get_mut(),
        }
    }
}

struct Download {
    rows: Rows,
    writer: Writer,
    finished: bool,
}

impl Download {
    async fn next_chunk(&mut self) -> Result<Vec<u8>> {
        while !self.finished && self.writer.written().len() < CHUNK_BYTES {
            let batch = self.rows.batches.try_next().await?;
            self.finished = batch.is_none();
            self.writer.write(batch.as_ref())?;
        }
        Ok(std::mem::take(self.writer.written()))
    }
}

/// A failure after the first chunk breaks the connection, so no client takes a part for the whole.
pub(super) async fn reply(mut rows: Rows, framing: Framing) -> Result<Response> {
    let (content_type, writer) = match framing {
        Framing::Stream => (
            "application/vnd.apache.arrow.stream",
            Writer::Stream(StreamWriter::try_new(Vec::new(), &rows.schema)?),
        ),
        Framing::File => {
            if has_dictionary(&rows.schema) {
                rows = in_one_batch(rows).await?;
            }
            let writer = FileWriter::try_new(Vec::new(), &rows.schema)?;
            ("application/vnd.apache.arrow.file", Writer::File(writer))
        }
    };
    let mut download = Download { rows, writer, finished: false };
    let first = download.next_chunk().await?;
    let body = if download.finished {
        Body::from(first)
    } else {
        let rest = stream::try_unfold(download, |mut download| async move {
            if download.finished {
                return Ok(None);
            }
            let chunk = download.next_chunk().await;
            let chunk =
                chunk.inspect_err(|error| tracing::warn!("a query failed midway: {error}"))?;
            Ok::<_, Error>(Some((chunk, download)))
        });
        Body::from_stream(stream::iter([Ok(first)]).chain(rest))
    };
    Ok(([(CONTENT_TYPE, content_type)], body).into_response())
}

fn has_dictionary(schema: &Schema) -> bool {
    schema.flattened_fields().iter().any(|it| matches!(it.data_type(), DataType::Dictionary(..)))
}

/// An Arrow file allows a column one dictionary, and each batch that Lance reads has its own.
async fn in_one_batch(rows: Rows) -> Result<Rows> {
    let refusal = format!(
        "a result with a dictionary column must fit in {MAX_GATHERED_MIB} MiB; page through it \
         with k and offset, or leave that column out"
    );
    let Rows { schema, batches } = rows.at_most(MAX_GATHERED_MIB << 20, refusal);
    let whole = concat_batches(&schema, &batches.try_collect::<Vec<_>>().await?)?;
    Ok(Rows { schema, batches: stream::iter([Ok(whole)]).boxed() })
}
