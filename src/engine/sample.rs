//! Some rows of a table, for people to read.

use super::Cell;

pub const SAMPLE_ROWS: usize = 10;
/// Unless they are chosen.
pub const SAMPLE_COLUMNS: usize = 40;

#[derive(Default)]
pub struct Sample {
    pub columns: Vec<String>,
    pub columns_left_out: usize,
    /// `None` for a null.
    pub rows: Vec<Vec<Option<Cell>>>,
}
