//! JSON objects, one after another or in one array.

mod refusals;
mod shape;
mod syntax;
mod values;

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::format::{Column, Format, Piece};
use super::source::Source;
use super::text::{CHUNK_BYTES, Chunk, Chunks, RawChunk, Rules, parse_chunks};
use crate::data::{Error, Result};
use crate::parallel::{Stream, Task};
use shape::{Keys, Shape, Walk};
use values::{Gatherer, Members, Problem};

/// A row takes room in every column, however few keys it has. These bound that for a piece.
const PIECE_ROWS: usize = 16_384;
const PIECE_CELLS: usize = 1 << 20;

pub(super) struct Json {
    source: Arc<Source>,
    rules: Arc<Rules>,
    columns: Keys,
    keys: usize,
    is_in_array: bool,
}

#[derive(Default)]
struct Objects {
    columns: Members,
    /// Where in the chunk each begins.
    starts: Vec<usize>,
    /// Where the brackets between them are.
    brackets: Vec<usize>,
}

pub(super) struct Rows {
    chunk: Arc<Chunk>,
    objects: Objects,
    begins_file: bool,
    ends_file: bool,
}

impl Json {
    pub(super) fn new(source: &Arc<Source>) -> Self {
        let (source, rules) = (Arc::clone(source), Arc::new(Rules::json()));
        Self { source, rules, columns: Keys::default(), keys: 0, is_in_array: false }
    }

    /// Any row may lack a key, so only files that have few in common are taken for other tables.
    fn require_like_earlier(&self, shard: usize, found: &Members) -> Result<()> {
        let is_new = |key: &&String| !self.columns.places.contains_key(*key);
        let new: Vec<_> = found.all.iter().map(|(key, _)| key).filter(is_new).collect();
        let shared = found.all.len() - new.len();
        match new.first().filter(|_| {
            shared < self.columns.all.len()
                && 2 * shared <= found.all.len().min(self.columns.all.len())
        }) {
            Some(key) => Err(self.source.other_columns(shard, &format!("they lack {key:?}"))),
            None => Ok(()),
        }
    }
}

impl Format for Json {
    type Values = Rows;

    fn pieces(&self) -> Result<Stream<Piece<Rows>>> {
        let (source, rules) = (Arc::clone(&self.source), Arc::clone(&self.rules));
        parse_chunks(&self.source, move |shard| {
            let chunks = Chunks::of(&source, shard, (0, CHUNK_BYTES), syntax::cut)?;
            let (source, rules) = (Arc::clone(&source), Arc::clone(&rules));
            Ok(Some((chunks, move |chunk| task(Arc::clone(&source), Arc::clone(&rules), chunk))))
        })
    }

    fn see(&mut self, piece: &Piece<Rows>) -> Result<()> {
        let Rows { chunk, objects, begins_file, ends_file } = &piece.values;
        for &at in &objects.brackets {
            self.is_in_array = !self.is_in_array;
            if self.is_in_array != chunk.text[at..].starts_with('[') {
                return Err(refusals::no_object(chunk, at));
            }
        }
        if *ends_file && self.is_in_array {
            return Err(Error::invalid(format!(
                "{:?} ends inside its array; it may be cut off",
                self.source.shards[piece.shard].name
            )));
        } else if *begins_file {
            self.require_like_earlier(piece.shard, &objects.columns)?;
        }
        let (source, rules, starts) = (&*self.source, &self.rules, &objects.starts[..]);
        let mut walk =
            Walk { source, rules, chunk, starts, path: Vec::new(), keys: &mut self.keys };
        walk.see_members(&mut self.columns, &objects.columns)
    }

    fn columns(&self) -> Vec<Column> {
        let column = |(name, shape): &(String, Shape)| {
            let kind =
                shape.float_lists().map_or_else(|| shape.data_type(), |it| it.type_from_text());
            Column::new(name, self.source.widened(name, kind), None)
        };
        self.columns.all.iter().map(column).collect()
    }

    fn arrays(&self, piece: Piece<Rows>, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        let fields = columns.iter().map(|it| it.field.clone()).collect();
        self.columns.arrays(piece.values.objects.columns, &fields, piece.rows, &self.rules)
    }

    fn conclude(&self) -> Result<()> {
        if self.columns.all.is_empty() {
            return Err(Error::invalid(
                "the file has no JSON object with a key; check what wrote it",
            ));
        }
        for (name, shape) in &self.columns.all {
            shape.float_lists().inspect(|it| it.explain(name, &self.source.reporter));
        }
        Ok(())
    }
}

fn task(source: Arc<Source>, rules: Arc<Rules>, chunk: RawChunk) -> Task<Piece<Rows>> {
    Box::new(move |give| {
        let (mut chunk, mut start) = (Arc::new(chunk.decoded()?), 0);
        while start < chunk.text.len() {
            let (mut objects, end) = match gather(&source, &chunk.text, start) {
                Ok(gathered) => gathered,
                Err(Stop::NoObject(at)) => return Err(refusals::no_object(&chunk, at)),
                Err(Stop::Refused(refusal)) => {
                    let is_syntax = matches!(refusal.problem, Problem::Syntax(_));
                    // What was parsed has nothing to replace, so `start` stays right.
                    match is_syntax.then(|| syntax::with_stand_ins(&chunk.text)).flatten() {
                        Some(text) => Arc::make_mut(&mut chunk).text = text,
                        None => return Err(refusals::explained(*refusal, &chunk)),
                    }
                    continue;
                }
            };
            objects.columns.examine(&rules);
            let (begins_file, ends_file) =
                (chunk.is_first && start == 0, chunk.is_last && end == chunk.text.len());
            let (rows, shard, position) = (objects.starts.len(), chunk.shard, chunk.position);
            let values = Rows { chunk: Arc::clone(&chunk), objects, begins_file, ends_file };
            if !give(Piece { shard, rows, position, values }) {
                break;
            }
            start = end;
        }
        Ok(())
    })
}

enum Stop {
    NoObject(usize),
    Refused(Box<values::Refusal>),
}

/// One piece's objects from `at` on, and where they end.
fn gather(
    source: &Source,
    text: &str,
    mut at: usize,
) -> std::result::Result<(Objects, usize), Stop> {
    let (mut gatherer, mut objects) = (Gatherer { text, source, keys: 0 }, Objects::default());
    while let Some(byte) = text.as_bytes().get(at) {
        let rows = objects.starts.len();
        match byte {
            b'{' if rows == PIECE_ROWS || rows * gatherer.keys >= PIECE_CELLS => break,
            b'{' => {
                objects.starts.push(at);
                at = gatherer.row(&mut objects.columns, rows, at).map_err(Stop::Refused)?;
                continue;
            }
            b'[' | b']' => objects.brackets.push(at),
            b' ' | b'\t' | b'\r' | b'\n' | b',' => {}
            _ => return Err(Stop::NoObject(at)),
        }
        at += 1;
    }
    Ok((objects, at))
}
