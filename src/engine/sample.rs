//! A table's first rows, as short texts.

use std::fmt::{self, Write};

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, UInt64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use lance_core::datatypes::Field;

use super::data::extent::Extent;
use super::{Need, TableHandle};

const ROWS: i64 = 10;
const MAX_COLUMNS: usize = 40;
const MAX_CHARACTERS: usize = 80;
const VALUES_OF_A_LIST: usize = 4;
const BYTES_OF_A_BINARY: usize = 8;

pub(crate) struct Sample {
    pub(crate) columns: Vec<String>,
    pub(crate) columns_left_out: usize,
    /// `None` for a null.
    pub(crate) rows: Vec<Vec<Option<String>>>,
}

impl Sample {
    pub(super) fn with_columns<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> Self {
        let columns_left_out = names.len().saturating_sub(MAX_COLUMNS);
        Self {
            columns: names.take(MAX_COLUMNS).cloned().collect(),
            columns_left_out,
            rows: Vec::new(),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows.len() as i64 >= ROWS
    }

    /// Returns whether it has room for more.
    pub(super) fn add(&mut self, batch: &RecordBatch) -> bool {
        for row in (0..batch.num_rows()).take(ROWS as usize - self.rows.len()) {
            let cells = batch
                .columns()
                .iter()
                .take(MAX_COLUMNS)
                .map(|it| it.is_valid(row).then(|| text(it, row)));
            self.rows.push(cells.collect());
        }
        !self.is_full()
    }
}

pub(super) async fn of(table: TableHandle) -> lance::Result<Sample> {
    let dataset = table.open().await?;
    let bytes = Extent::of(&dataset).row_bytes.saturating_mul(ROWS.unsigned_abs());
    table.operation.reserve(Need::of(table.operation.budget.for_scan(bytes))).await;
    let all = &dataset.schema().fields;
    let fields = &all[..all.len().min(MAX_COLUMNS)];
    let columns: Vec<_> = fields.iter().map(|field| field.name.clone()).collect();
    let quoted: Vec<_> = columns.iter().map(|it| format!("`{}`", it.replace('`', "``"))).collect();

    let mut scanner = dataset.scan();
    // A row at a time, as each may be large. Blob columns yield only their descriptions.
    scanner.project(&quoted)?.limit(Some(ROWS), None)?.batch_size(1).batch_readahead(1);
    let (mut batches, mut rows) = (scanner.try_into_stream().await?, Vec::new());
    while let Some(batch) = batches.try_next().await? {
        for row in 0..batch.num_rows() {
            let cells = fields.iter().zip(batch.columns());
            rows.push(cells.map(|(field, array)| cell(field, array, row)).collect());
        }
    }
    Ok(Sample { columns_left_out: all.len() - columns.len(), columns, rows })
}

fn cell(field: &Field, array: &dyn Array, row: usize) -> Option<String> {
    if array.is_null(row) {
        return None;
    }
    let description = array.as_struct_opt().filter(|_| field.is_blob());
    let sizes =
        description.and_then(|it| it.column_by_name("size")?.as_primitive_opt::<UInt64Type>());
    Some(sizes.map_or_else(|| text(array, row), |it| format!("blob ({} bytes)", it.value(row))))
}

fn text(array: &dyn Array, row: usize) -> String {
    match array.data_type() {
        _ if array.is_null(row) => "null".to_owned(),
        DataType::FixedSizeList(..) => list(&array.as_fixed_size_list().value(row)),
        DataType::List(_) => list(&array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => list(&array.as_list::<i64>().value(row)),
        DataType::Binary => binary(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => binary(array.as_binary::<i64>().value(row)),
        DataType::FixedSizeBinary(_) => binary(array.as_fixed_size_binary().value(row)),
        other => match ArrayFormatter::try_new(array, &FormatOptions::new().with_null("null")) {
            Ok(formatter) => shortened(formatter.value(row)),
            Err(_) => format!("({other})"),
        },
    }
}

fn list(values: &dyn Array) -> String {
    let shown: Vec<_> =
        (0..values.len().min(VALUES_OF_A_LIST)).map(|at| text(values, at)).collect();
    let start = shortened(shown.join(", "));
    match values.len() {
        0..=VALUES_OF_A_LIST => format!("[{start}]"),
        count => format!("[{start}, …] ({count} values)"),
    }
}

fn binary(bytes: &[u8]) -> String {
    match bytes.len() {
        0..=BYTES_OF_A_BINARY => format!("0x{}", hex::encode(bytes)),
        count => format!("0x{}… ({count} bytes)", hex::encode(&bytes[..BYTES_OF_A_BINARY])),
    }
}

/// Stops formatting at the limit, however large the value.
fn shortened(value: impl fmt::Display) -> String {
    struct Limited(String, usize);

    impl Write for Limited {
        fn write_char(&mut self, character: char) -> fmt::Result {
            self.1 = self.1.checked_sub(1).ok_or(fmt::Error)?;
            self.0.write_char(character)
        }

        fn write_str(&mut self, text: &str) -> fmt::Result {
            text.chars().try_for_each(|character| self.write_char(character))
        }
    }

    let mut text = Limited(String::new(), MAX_CHARACTERS);
    if write!(text, "{value}").is_err() {
        text.0.push('…');
    }
    text.0
}
