//! Which lists of floats are vectors: those that all have one length.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericListArray, OffsetSizeTrait, UInt64Array};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field};

use super::reporter::Reporter;
use crate::data::Result;

/// Of each piece's numbers, this many are looked at for digits that 32 bits would lose.
const SAMPLED_NUMBERS: usize = 64;

/// What the lists of one column have been like so far.
#[derive(Clone, Default)]
pub(super) struct Lists {
    first_length: Option<usize>,
    /// Why they are no vectors.
    flaw: Option<String>,
    /// A number is beyond the range of 32 bits.
    needs_doubles: bool,
    is_rounded: bool,
}

impl Lists {
    /// `place` names a row.
    pub(super) fn see(&mut self, lists: &dyn Array, place: impl Fn(usize) -> String) {
        if let Some(lists) = lists.as_list_opt::<i32>() {
            self.see_lists(lists, place);
        } else if let Some(lists) = lists.as_list_opt::<i64>() {
            self.see_lists(lists, place);
        }
    }

    fn see_lists<O: OffsetSizeTrait>(
        &mut self,
        lists: &GenericListArray<O>,
        place: impl Fn(usize) -> String,
    ) {
        let may_have_null = lists.values().logical_null_count() > 0;
        for row in (0..lists.len()).filter(|row| lists.is_valid(*row)) {
            let has_null = may_have_null && lists.value(row).logical_null_count() > 0;
            self.see_one(lists.value_length(row).as_usize(), has_null, || place(row));
        }
    }

    pub(super) fn see_one(&mut self, length: usize, has_null: bool, place: impl Fn() -> String) {
        let first = *self.first_length.get_or_insert(length);
        if self.flaw.is_none() && (has_null || length != first) {
            self.flaw = Some(match has_null {
                true => format!("{} has a null among its values", place()),
                false => format!("{} has {length} values, and the first has {first}", place()),
            });
        }
    }

    /// For numbers that were written as text, which does not say how many bits they had.
    pub(super) fn see_numbers(&mut self, numbers: impl Iterator<Item = f64> + Clone) {
        let range = f64::from(f32::MAX).next_up()..f64::INFINITY;
        self.needs_doubles |=
            numbers.clone().fold(false, |any, it| any | range.contains(&it.abs()));
        let loses_digits = |value: f64| {
            let narrow = value as f32;
            f64::from(narrow) != value && narrow.to_string().parse() != Ok(value) && !value.is_nan()
        };
        self.is_rounded = self.is_rounded || numbers.take(SAMPLED_NUMBERS).any(loses_digits);
    }

    /// `None` if they are no vectors.
    pub(super) fn vector_type(&self, of: &DataType) -> Option<DataType> {
        let length = self.first_length.filter(|it| *it > 0 && self.flaw.is_none())?;
        let item = Arc::new(Field::new_list_field(of.clone(), true));
        Some(DataType::FixedSizeList(item, length.try_into().ok()?))
    }

    /// Of lists of floats that were written as text.
    pub(super) fn type_from_text(&self) -> DataType {
        let of = if self.needs_doubles { DataType::Float64 } else { DataType::Float32 };
        self.vector_type(&of).unwrap_or_else(|| DataType::new_list(DataType::Float64, true))
    }

    pub(super) fn explain(&self, column: &str, reporter: &Reporter) {
        if !reporter.chooses_types {
            return;
        }
        if let Some(flaw) = &self.flaw {
            reporter.note(format!("column {column:?} is a list and not a vector: {flaw}"));
        } else if self.is_rounded && !self.needs_doubles {
            reporter.note(format!(
                "the vectors in column {column:?} are rounded to float32; Parquet would keep 64 bits"
            ));
        }
    }
}

/// Fails on a value that does not fit.
pub(super) fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    // Arrow's cast to vectors assumes that the first list begins at the first value.
    let is_shifted = array.as_list_opt::<i32>().is_some_and(|it| it.offsets()[0] != 0)
        || array.as_list_opt::<i64>().is_some_and(|it| it.offsets()[0] != 0);
    let array = match is_shifted {
        true => &take(array, &UInt64Array::from_iter_values(0..array.len() as u64), None)?,
        false => array,
    };
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
