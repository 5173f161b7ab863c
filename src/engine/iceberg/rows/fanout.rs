//! Writing rows that come in any order to the files of their partitions.
//!
//! One file is open at a time, so neither memory nor descriptors grow with the partitions. Rows
//! that come in the order of their partitions still make files of the full size.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::row::{RowConverter, SortField};

use super::conform::Shape;
use super::partitioner::Partitioner;
use super::write::{DataWriter, TARGET_BYTES};
use crate::data::extent::{batch_rows, bytes_in};
use crate::iceberg::files::Files;
use crate::iceberg::halt::{Halt, Result};
use crate::iceberg::manifests::{Entry, Partition};
use crate::threads;
use mini_formats::iceberg::commit::Outline;

const MOST_HELD_BYTES: u64 = 128 << 20;
/// What a file's entry takes in memory for each column, until the commit.
const STATISTICS_BYTES: u64 = 2 << 10;

/// A batch among those that are held, and a row of it.
type Place = (usize, usize);

pub(crate) struct Fanout<'a> {
    files: &'a Files,
    shape: &'a Shape,
    outline: &'a Outline,
    partitioner: &'a Partitioner,
    /// Of the snapshot that adds the files: its id and its sequence number.
    snapshot: (i64, i64),
    held: Vec<RecordBatch>,
    held_bytes: u64,
    /// In the order of their first rows.
    groups: Vec<(Partition, Vec<Place>)>,
    group_of: HashMap<Box<[u8]>, usize>,
    open: Option<(Partition, DataWriter<'a>)>,
    entries: Vec<Entry>,
}

impl<'a> Fanout<'a> {
    pub(crate) const MEMORY_BYTES: u64 = MOST_HELD_BYTES + DataWriter::MEMORY_BYTES;

    pub(crate) fn new(
        files: &'a Files,
        shape: &'a Shape,
        outline: &'a Outline,
        partitioner: &'a Partitioner,
        snapshot: (i64, i64),
    ) -> Self {
        let (held, held_bytes, groups, group_of, open, entries) = Default::default();
        Self {
            files,
            shape,
            outline,
            partitioner,
            snapshot,
            held,
            held_bytes,
            groups,
            group_of,
            open,
            entries,
        }
    }

    /// `batch` has the shape's columns.
    pub(crate) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let Partitioner { layout, .. } = self.partitioner;
        if self.partitioner.is_whole_table() {
            return self.put(&layout.partition(&[], 0)?, &batch);
        }
        let values = self.partitioner.values(&batch)?;
        let kinds = values.iter().map(|it| SortField::new(it.data_type().clone())).collect();
        for (row, key) in RowConverter::new(kinds)?.convert_columns(&values)?.iter().enumerate() {
            let at = self.group_of.get(key.as_ref()).copied().unwrap_or(self.groups.len());
            if at == self.groups.len() {
                self.require_room_for_a_file()?;
                self.group_of.insert(key.as_ref().into(), at);
                self.groups.push((layout.partition(&values, row)?, Vec::new()));
            }
            self.groups[at].1.push((self.held.len(), row));
        }
        self.held_bytes += batch.columns().iter().map(|it| bytes_in(it)).sum::<u64>()
            + (batch.num_rows() * size_of::<Place>()) as u64;
        self.held.push(batch);
        if self.held_bytes >= MOST_HELD_BYTES { self.flush() } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<Vec<Entry>> {
        self.flush()?;
        self.close()?;
        Ok(self.entries)
    }

    fn require_room_for_a_file(&self) -> Result<()> {
        let count = self.entries.len() + self.groups.len() + 1;
        let bytes = (count * (self.shape.schema.field_id_to_fields().len() + 1)) as u64;
        self.files.require_room(bytes * STATISTICS_BYTES, "writing to so many partitions at once")
    }

    fn flush(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let (batches, rows) = (Vec::from_iter(&held), held.iter().map(RecordBatch::num_rows));
        let row_bytes = self.held_bytes / rows.sum::<usize>().max(1) as u64;
        let at_once = batch_rows(self.files.budget.batch_bytes(), row_bytes) as usize;
        for (partition, places) in std::mem::take(&mut self.groups) {
            for places in places.chunks(at_once) {
                self.put(&partition, &interleave_record_batch(&batches, places)?)?;
            }
        }
        self.group_of.clear();
        self.held_bytes = 0;
        Ok(())
    }

    fn put(&mut self, partition: &Partition, batch: &RecordBatch) -> Result<()> {
        if threads::is_abandoned() {
            return Err(Halt::failed("the import was given up"));
        }
        let has_room = |(own, writer): &(Partition, DataWriter<'_>)| {
            own.key() == partition.key() && writer.bytes() < TARGET_BYTES as usize
        };
        if !self.open.as_ref().is_some_and(has_room) {
            self.close()?;
            let writer = DataWriter::new(self.files, self.shape, self.outline)?;
            self.open = Some((partition.clone(), writer));
        }
        self.open.iter_mut().try_for_each(|(_, writer)| writer.write(batch))
    }

    fn close(&mut self) -> Result<()> {
        if let Some((partition, writer)) = self.open.take() {
            self.entries.extend(writer.finish(&partition, self.snapshot.0, self.snapshot.1)?);
        }
        Ok(())
    }
}
