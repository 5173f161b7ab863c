//! The keys of rows that are merged. Lance would insert a new key as often as it comes, and a null
//! one again at every run.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::array_value_to_string;

use super::batches::Batches;
use super::source::excerpt;
use crate::data::{Error, Result};

/// Their digests then take up to about 400 MiB.
const MAX_ROWS: usize = 10_000_000;

impl Batches {
    /// Fails at the first row whose key is null, or has come before.
    pub(super) fn with_distinct(self, keys: &[String]) -> Result<Self> {
        let (mut places, mut kinds) = (Vec::new(), Vec::new());
        for key in keys {
            let (at, field) = self.schema.column_with_name(key).ok_or_else(|| {
                Error::invalid(format!("the files have no column {key:?} to merge on"))
            })?;
            places.push(at);
            kinds.push(SortField::new(field.data_type().clone()));
        }
        let (converter, keys) = (RowConverter::new(kinds)?, keys.join(","));
        let (mut seen, hashers) = (HashSet::new(), [RandomState::new(), RandomState::new()]);
        let check = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let columns = batch.project(&places)?.columns().to_vec();
            if seen.len() + batch.num_rows() > MAX_ROWS {
                return Err(Error::invalid("one merge takes 10 million rows; merge them in parts"));
            }
            for (row, key) in converter.convert_columns(&columns)?.iter().enumerate() {
                let fault = if columns.iter().any(|it| it.is_null(row)) {
                    "is null".to_owned()
                } else if !seen.insert(hashers.each_ref().map(|it| it.hash_one(key))) {
                    let value = |it: &ArrayRef| array_value_to_string(it, row).unwrap_or_default();
                    let values: Vec<_> = columns.iter().map(value).collect();
                    format!("is {} more than once", excerpt(&values.join(",")))
                } else {
                    continue;
                };
                return Err(Error::invalid(format!(
                    "the key {keys} {fault} in the files, so nothing was merged; give each row a \
                     key of its own"
                )));
            }
            Ok(batch)
        };
        Ok(Self { schema: self.schema, rows: Box::new(self.rows.map(check)) })
    }
}
