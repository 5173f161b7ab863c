//! The files that make one table, and what their readers share.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use arrow::datatypes::{DataType, Fields};

use super::reporter::Reporter;
use crate::data::{Error, Result};
use mini_formats::import::Hints;

pub(super) struct Source {
    /// At least one.
    pub(super) shards: Vec<Shard>,
    pub(super) hints: Hints,
    /// The columns of the table, if it is there and keeps them.
    pub(super) existing: Option<Fields>,
    pub(super) reporter: Reporter,
    pub(super) threads: usize,
}

pub(super) struct Shard {
    /// With the folders above it, as the user knows it.
    pub(super) name: String,
    path: PathBuf,
    pub(super) bytes: u64,
}

impl Shard {
    /// All below `dir`, with `part-2` before `part-10`.
    pub(super) fn all_in(dir: &Path) -> Result<Vec<Self>> {
        let mut shards = Vec::new();
        add_shards(dir, "", &mut shards).map_err(unreadable)?;
        shards.sort_by_cached_key(|shard| {
            let runs =
                shard.name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
            let key = |run: &[u8]| {
                (if run[0].is_ascii_digit() { b'0' } else { run[0] }, run.len(), run.to_vec())
            };
            runs.map(key).collect::<Vec<_>>()
        });
        if shards.is_empty() { Err(Error::invalid("send at least one file")) } else { Ok(shards) }
    }

    pub(super) fn open(&self) -> Result<File> {
        File::open(&self.path).map_err(|error| self.unreadable(error))
    }

    pub(super) fn unreadable(&self, error: io::Error) -> Error {
        Error::invalid(format!("cannot read {:?}: {error}", self.name))
    }
}

fn add_shards(dir: &Path, above: &str, shards: &mut Vec<Shard>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let (name, found) = (format!("{above}{}", entry.file_name().display()), entry.metadata()?);
        match found.is_dir() {
            true => add_shards(&entry.path(), &format!("{name}/"), shards)?,
            false => shards.push(Shard { name, path: entry.path(), bytes: found.len() }),
        }
    }
    Ok(())
}

impl Source {
    /// Such as `line 7`, with the file's name if there are several.
    pub(super) fn place(&self, unit: &str, number: u64, shard: usize) -> String {
        match &self.shards[..] {
            [_] => format!("{unit} {number}"),
            shards => format!("{unit} {number} of {:?}", shards[shard].name),
        }
    }

    pub(super) fn other_columns(&self, shard: usize, difference: &str) -> Error {
        Error::invalid(format!(
            "{:?} has other columns than the files before it: {difference}. If they are different \
             tables, import them one by one",
            self.shards[shard].name
        ))
    }

    /// Where each of the `wanted` columns is among those that a shard has.
    pub(super) fn match_columns(
        &self,
        shard: usize,
        wanted: &[&str],
        found: &[&str],
    ) -> Result<Vec<usize>> {
        if wanted == found {
            return Ok((0..found.len()).collect());
        } else if let Some(extra) = found.iter().find(|it| !wanted.contains(it)) {
            return Err(self.other_columns(shard, &format!("they lack {extra:?}")));
        }
        let place = |name: &&str| {
            let at = found.iter().position(|it| it == name);
            at.ok_or_else(|| self.other_columns(shard, &format!("it lacks {name:?}")))
        };
        wanted.iter().map(place).collect()
    }

    pub(super) fn keeps_as_text(&self, column: &str) -> bool {
        self.hints.text.iter().any(|it| it == "*" || it == column)
            || self.type_in_table(column).is_some_and(|kind| match kind {
                DataType::Dictionary(_, values) => values.is_string(),
                // A float would lose its digits.
                DataType::Decimal128(..) => self.hints.decimal != Some(','),
                _ => kind.is_string(),
            })
    }

    /// For a column that text has given the type `found`: vectors keep the bits that the table has.
    pub(super) fn widened(&self, column: &str, found: DataType) -> DataType {
        use DataType::*;
        match (&found, self.type_in_table(column)) {
            (FixedSizeList(..), Some(List(item) | LargeList(item) | FixedSizeList(item, _)))
                if *item.data_type() != Float32 =>
            {
                DataType::new_list(Float64, true)
            }
            _ => found,
        }
    }

    fn type_in_table(&self, column: &str) -> Option<&DataType> {
        let fields = self.existing.as_ref()?;
        Some(fields.find(column).or_else(|| fields.find(&column.replace('.', "_")))?.1.data_type())
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::invalid(format!("cannot read the files: {error}"))
}

/// Only a writer can make a file differ from what an earlier look at it found.
pub(super) fn changed() -> Error {
    Error::invalid("a file changed while it was being read; import it again")
}

/// The start of a value, for a message.
pub(super) fn excerpt(value: &str) -> String {
    let start: String = value.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < value.len() { "…" } else { "" })
}
