//! What `mini export` and the server say to each other about one file of a table's rows.
//!
//! The reply is the file in frames, each a little-endian `u32` length and so many bytes. An empty
//! frame ends them, and an [`Ending`] follows in JSON. So a file that is cut short is known for it.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub id: String,
    pub encoding: Encoding,
    /// Lance's version, or the id of Iceberg's snapshot.
    pub version: Option<i64>,
    pub tag: Option<String>,
    pub branch: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Parquet,
    JsonLines,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Rows(u64),
    Error(String),
}
