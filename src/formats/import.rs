//! What `mini import` and the server say to each other.
//!
//! The request is a stream: an [`Order`] on one line, then for each table its files, each an
//! [`Item::File`] on one line and its bytes, and an [`Item::End`]. The reply is a [`Report`] a
//! line.

use serde::{Deserialize, Serialize};

pub const CONTENT_TYPE: &str = "application/octet-stream";
/// Bounds a line, and so the tables of one import.
pub const MAX_LINE_BYTES: u64 = 60 << 10;
pub const MODE_IS_FOR_ROWS: &str = "-mode is for files of Parquet, Arrow, CSV or JSON. A table is \
    copied whole; to load its rows, import it under another name and export that to a .parquet file";

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub kind: Kind,
    /// Each as `bucket/namespace/name`.
    pub tables: Vec<String>,
    #[serde(default)]
    pub hints: Hints,
    /// The token of a [handover](crate::handover).
    pub loan: Option<String>,
    /// Without one, a table that is there is refused.
    pub mode: Option<Mode>,
}

/// What rows do to a table that is there.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Append,
    Overwrite,
    /// Each replaces the row that has its values in these columns, or else is added.
    Merge(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct Loaded {
    /// Of the files.
    pub rows: u64,
    /// Of the table's, by a merge.
    pub updated: Option<u64>,
    /// Such as `version 4`.
    pub commit: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Lance,
    Parquet,
    Arrow,
    Csv,
    Json,
}

/// The user's answers to what a text file leaves open.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hints {
    pub separator: Option<char>,
    /// Whether a quote at the start of a value encloses it.
    pub quotes: Option<bool>,
    /// The lines above the header.
    pub skip: Option<u64>,
    pub decimal: Option<char>,
    /// As `strftime` takes it.
    pub dates: Option<String>,
    /// The columns that are text whatever they look like. `*` is all of them.
    pub text: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    File { path: String, bytes: u64 },
    End,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Report {
    /// What the server is doing, for people to read.
    Progress(String),
    /// What it has decided or left out.
    Note(String),
    Table {
        id: String,
        location: String,
        rows: Option<u64>,
    },
    /// With the id of the table, which was there.
    Loaded(String, Loaded),
    Done,
    Error(String),
}
