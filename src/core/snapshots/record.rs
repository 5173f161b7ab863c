//! What a snapshot says of itself: `snapshot.json`, and in `files.jsonl` each file's fingerprint.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::core::store::{BucketName, Context};
use crate::util::clock;

const FORMAT: u32 = 1;
const SUMMARY: &str = "snapshot.json";
const FILES: &str = "files.jsonl";

/// A size, and an mtime in seconds and nanoseconds.
pub(super) type Fingerprint = (i128, i128, i128);

pub(super) fn fingerprint(stat: &Stat) -> Fingerprint {
    (stat.st_size.into(), stat.st_mtime.into(), stat.st_mtime_nsec.into())
}

/// Stored as JSON, so fields may only be added.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Snapshot {
    pub(super) format: u32,
    pub(crate) name: String,
    pub(crate) saved_millis: i64,
    pub(crate) files: u64,
    pub(crate) bytes: u64,
    /// The buckets that were mounts.
    pub(crate) left_out: BTreeSet<String>,
    /// Why it cannot be restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) problem: Option<String>,
}

impl Snapshot {
    pub(super) fn read(dir: &Path, name: &str) -> Result<Self> {
        let read =
            || io::Result::Ok(serde_json::from_slice::<Self>(&fs::read(dir.join(SUMMARY))?)?);
        match read().map_err(|error| damaged(name, SUMMARY, &error))? {
            Self { format: found @ 2.., .. } => Err(Error::Invalid(format!(
                "snapshot {name:?} has format {found}, but this mini reads formats up to {FORMAT}; \
                 upgrade mini"
            ))),
            // Its directory may have been renamed.
            snapshot => Ok(Self { name: name.to_owned(), ..snapshot }),
        }
    }

    /// By their paths from `dir`.
    pub(super) fn fingerprints(&self, dir: &Path) -> Result<HashMap<String, Fingerprint>> {
        let read = || {
            let file = BufReader::new(File::open(dir.join(FILES))?);
            Ok(serde_json::Deserializer::from_reader(file).into_iter().collect::<Result<_, _>>()?)
        };
        read().map_err(|error| damaged(&self.name, FILES, &error))
    }
}

fn damaged(name: &str, file: &str, error: &io::Error) -> Error {
    Error::Invalid(format!(
        "snapshot {name:?} is damaged: cannot read its {file} ({error}). Delete it; any files that \
         it has are under snapshots/{name}/buckets"
    ))
}

pub(super) struct FileList {
    dir: PathBuf,
    lines: BufWriter<File>,
    so_far: Snapshot,
}

impl FileList {
    pub(super) fn create(dir: &Path) -> Result<Self> {
        let file = fs::create_dir(dir).and_then(|()| File::create_new(dir.join(FILES)));
        let lines = BufWriter::new(file.context("create", dir.display())?);
        Ok(Self { dir: dir.to_owned(), lines, so_far: Snapshot::default() })
    }

    pub(super) fn add(&mut self, path: &str, stat: &Stat) -> io::Result<()> {
        self.so_far.files += 1;
        self.so_far.bytes += u64::try_from(stat.st_size).unwrap_or(0);
        serde_json::to_writer(&mut self.lines, &(path, fingerprint(stat)))?;
        writeln!(self.lines)
    }

    pub(super) fn finish(
        mut self,
        name: &str,
        left_out: &BTreeSet<BucketName>,
    ) -> Result<Snapshot> {
        let snapshot = Snapshot {
            format: FORMAT,
            name: name.to_owned(),
            saved_millis: clock::now_millis(),
            left_out: left_out.iter().map(ToString::to_string).collect(),
            ..self.so_far
        };
        let mut write = || {
            self.lines.flush()?;
            fs::write(self.dir.join(SUMMARY), serde_json::to_vec(&snapshot)?)
        };
        write().context("write", "the snapshot's list of files")?;
        Ok(snapshot)
    }
}
