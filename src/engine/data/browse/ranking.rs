//! The order of a search's rows, which must be the same for each of its pages.
//!
//! What an index finds depends on how many rows it is asked for, and rows that tie come in any
//! order. So every page asks for the same number, and ties go by the row's id.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Float32Type;
use futures::TryStreamExt;
use lance::Dataset;

use super::values::ids_in;
use crate::cell;
use crate::data::query::Query;
use crate::data::{Class, Error, Result};

/// A search's pages end here.
pub const RANKED_ROWS: usize = 1000;
/// A few more, to see whether a tie goes on beyond the last page.
pub(super) const DEPTH: usize = 1024;

pub(super) enum Measure {
    Score,
    Distance,
    /// From this vector, for a column of lists. Lance searches only those of a fixed size.
    Computed(Vec<f32>),
}

impl Measure {
    pub(super) fn name(&self) -> &'static str {
        if matches!(self, Self::Score) { "_score" } else { "_distance" }
    }

    /// `None` for a row that has none.
    fn of_rows(&self, batch: &RecordBatch) -> Result<Vec<Option<f32>>> {
        if let Self::Computed(origin) = self {
            let lists = batch.column(0);
            let distance = |row| {
                let (item, values) = cell::items(lists, row).filter(|_| lists.is_valid(row))?;
                let vector = cell::floats(&item, &values).filter(|it| it.len() == origin.len())?;
                let squares = vector.iter().zip(origin).map(|(a, b)| f64::from(a - b).powi(2));
                Some(squares.sum::<f64>() as f32)
            };
            return Ok((0..batch.num_rows()).map(distance).collect());
        }
        let column = batch.column_by_name(self.name());
        let values = column.and_then(|it| it.as_primitive_opt::<Float32Type>());
        Ok(values
            .ok_or_else(|| Error::new(Class::Internal, "the rows came unranked"))?
            .iter()
            .collect())
    }

    /// The best rows that `query` finds, up to [`DEPTH`]: each one's measure and id.
    pub(super) async fn rank(&self, query: Query, dataset: &Dataset) -> Result<Vec<(f32, u64)>> {
        let sign = if matches!(self, Self::Score) { -1.0_f32 } else { 1.0 };
        let (mut best, mut batches) = (Vec::new(), query.run(dataset.clone()).await?.batches);
        while let Some(batch) = batches.try_next().await? {
            let rows = self.of_rows(&batch)?.into_iter().zip(ids_in(&batch)?);
            best.extend(rows.filter_map(|(it, id)| Some((it.filter(|it| !it.is_nan())?, id))));
            best.sort_by(|a, b| (sign * a.0).total_cmp(&(sign * b.0)).then(a.1.cmp(&b.1)));
            best.truncate(DEPTH);
        }
        Ok(best)
    }
}

/// Whether the first `count` may depend on which of some tied rows Lance happened to keep.
pub(super) fn reaches_a_cut_tie(ranked: &[(f32, u64)], count: usize) -> bool {
    ranked.get(DEPTH - 1).is_some_and(|last| ranked[count.clamp(1, DEPTH) - 1].0 == last.0)
}
