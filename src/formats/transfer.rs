//! What `mini import` and `mini export` say to the server when the other end is an S3 service.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::handover::Folder;

/// How long maintenance keeps from a table after a run has last asked it to.
pub const HOLD_LASTS: Duration = Duration::from_secs(40);
/// A table's property. Until the table has a later version than this, automatic maintenance leaves
/// it alone: a commit of ours would keep the next import from adding the source's.
pub const IMPORTED_VERSION: &str = "mini.imported_version";

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub objects: Vec<Listed>,
    pub has_more: bool,
    /// The bucket's, for a [handover](crate::handover).
    pub folder: Option<Folder>,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub key: String,
    pub size: u64,
    pub etag: String,
    pub modified_nanos: i64,
    pub headers: BTreeMap<String, String>,
}

/// A table.
#[derive(Serialize, Deserialize)]
pub struct Described {
    pub bucket: String,
    pub path: String,
    pub properties: BTreeMap<String, String>,
}

/// A table's directory, and when a run began there.
#[derive(Clone, Serialize, Deserialize)]
pub struct Since {
    pub dir: String,
    pub restores: u64,
    pub nanos: i64,
}

/// A request's query, for the bytes in its body. Without a query, the body has several, each on a
/// line before its bytes, and the reply is a list.
#[derive(Serialize, Deserialize)]
pub struct Write {
    pub bucket: String,
    pub key: String,
    /// For a table's file.
    pub since: Option<Since>,
    pub step: Step,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// The reply is false if there is an object already.
    Whole {
        bytes: u64,
        headers: BTreeMap<String, String>,
    },
    /// The reply is an upload's id, and the number and size of each part that it has: an unfinished
    /// one from the same `source` is taken up again.
    Begin {
        source: String,
        headers: BTreeMap<String, String>,
    },
    Part {
        upload: String,
        number: u16,
        bytes: u64,
    },
    /// The reply is as for [`Step::Whole`].
    Complete {
        upload: String,
        bytes: u64,
    },
    Abort {
        upload: String,
    },
}
