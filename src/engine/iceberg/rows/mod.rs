//! A table's rows, out of Parquet files and into them.
//!
//! Columns are matched by id at every depth, and a value is converted only where the format allows
//! it. The `iceberg` crate's reader goes by name or place in some cases, which a rewrite must never
//! do.

mod conform;
mod deletes;
mod fanout;
mod partitioner;
mod read;
mod statistics;
mod upsert;
mod write;

pub(crate) use conform::Shape;
pub(crate) use deletes::{DeleteIndex, delete_index};
pub(crate) use fanout::Fanout;
pub(crate) use partitioner::Partitioner;
pub(crate) use read::Scan;
pub(crate) use upsert::{Keyed, Upsert};
pub(crate) use write::{DataWriter, Encoded, Encoder, TARGET_BYTES};
