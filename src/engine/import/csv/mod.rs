//! CSV, as people and spreadsheets save it.

mod layout;
mod records;
mod rows;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::format::{Column, Format, Piece};
use super::source::{Source, changed};
use super::text::{CHUNK_BYTES, Chunks, RawChunk, Rules, Survey, parse_chunks};
use crate::data::{Error, Result};
use crate::parallel::{Stream, Task};
use layout::Layout;
use rows::{Parser, Rows};

/// A chunk of a wide file is larger, so that each column has enough values to be worth an array.
const BYTES_PER_COLUMN: usize = 8 << 10;

pub(super) struct Csv {
    source: Arc<Source>,
    /// From the first piece on.
    surveys: Vec<(String, Survey)>,
    has_commas: bool,
}

impl Csv {
    pub(super) fn new(source: &Arc<Source>) -> Self {
        Self { source: Arc::clone(source), surveys: Vec::new(), has_commas: false }
    }

    /// The decimal sign for columns whose own values leave it open.
    fn decimal(&self) -> Option<char> {
        match ['.', ','].map(|sign| self.surveys.iter().any(|(_, it)| it.proves(sign))) {
            [true, false] => Some('.'),
            [false, true] => Some(','),
            // Where commas separate the values, it is a point.
            _ => self.has_commas.then_some('.'),
        }
    }
}

impl Format for Csv {
    type Values = Rows;

    fn pieces(&self) -> Result<Stream<Piece<Rows>>> {
        let (source, mut first_names) = (Arc::clone(&self.source), None);
        let (any, text) = (Arc::new(Rules::csv(&source.hints)), Arc::new(Rules::text()));
        parse_chunks(&self.source, move |shard| {
            let Some(layout) = Layout::find(&source, shard)? else { return Ok(None) };
            let named = layout.names.iter().enumerate().filter(|(_, it)| !it.is_empty());
            let (places, names): (Vec<_>, Vec<_>) = named.map(|(at, it)| (at, it.as_str())).unzip();
            let wanted: &Vec<String> =
                first_names.get_or_insert_with(|| names.iter().map(ToString::to_string).collect());
            let wanted: Vec<_> = wanted.iter().map(String::as_str).collect();
            let column = |at: usize| {
                let rules = if source.keeps_as_text(names[at]) { &text } else { &any };
                (names[at].to_owned(), places[at], Arc::clone(rules))
            };
            let columns =
                source.match_columns(shard, &wanted, &names)?.into_iter().map(column).collect();
            let size = (names.len() * BYTES_PER_COLUMN).clamp(CHUNK_BYTES, 4 * CHUNK_BYTES);
            let (dialect, skip) = (layout.dialect, layout.header_line - 1);
            let chunks = Chunks::of(&source, shard, (skip, size), move |text| dialect.cut(text))?;
            let parser = Arc::new(Parser { source: Arc::clone(&source), layout, columns });
            Ok(Some((chunks, move |chunk| task(Arc::clone(&parser), chunk))))
        })
    }

    fn see(&mut self, piece: &Piece<Rows>) -> Result<()> {
        let Rows { parser, chunk, starts, columns } = &piece.values;
        if self.surveys.is_empty() {
            let survey =
                |(name, _, rules): &(String, _, _)| (name.clone(), Survey::new(Arc::clone(rules)));
            self.surveys = parser.columns.iter().map(survey).collect();
            self.has_commas = parser.layout.dialect.separator == b',';
        } else if chunk.is_first
            && !self.surveys.iter().map(|it| &it.0).eq(parser.columns.iter().map(|it| &it.0))
        {
            return Err(changed());
        }
        for ((_, survey), texts) in self.surveys.iter_mut().zip(columns) {
            survey.see(texts, |row| chunk.place(starts[row]));
        }
        Ok(())
    }

    fn columns(&self) -> Vec<Column> {
        let decimal = self.decimal();
        let column = |(name, survey): &(String, Survey)| {
            let (kind, reading) = survey.choose(decimal);
            Column::new(name, self.source.widened(name, kind), reading)
        };
        self.surveys.iter().map(column).collect()
    }

    fn arrays(&self, piece: Piece<Rows>, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        let all = piece.values.columns.iter().zip(&piece.values.parser.columns).zip(columns);
        all.map(|((texts, (.., rules)), it)| {
            texts.array(it.reading.as_ref(), it.field.data_type(), rules)
        })
        .collect()
    }

    fn conclude(&self) -> Result<()> {
        if self.surveys.is_empty() {
            return Err(Error::invalid("the file has no header and no rows; check what wrote it"));
        }
        let (decimal, reporter) = (self.decimal(), &self.source.reporter);
        self.surveys.iter().try_for_each(|(name, survey)| survey.conclude(name, decimal, reporter))
    }
}

fn task(parser: Arc<Parser>, chunk: RawChunk) -> Task<Piece<Rows>> {
    Box::new(move |give| {
        let (shard, position) = (chunk.shard, chunk.position);
        let values = parser.parse(chunk.decoded()?)?;
        give(Piece { shard, rows: values.starts.len(), position, values });
        Ok(())
    })
}
