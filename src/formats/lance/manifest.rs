//! One version of a table, as its manifest describes it.

use std::collections::BTreeMap;

use super::features::Features;
use super::fragments::Fragment;
use super::{Cause, Schema, TableFiles, VersionFile, proto, wire};

/// The property in which a transaction of the server's maintenance names its job.
pub const MAINTENANCE_JOB: &str = "mini.maintenance";

#[derive(Debug)]
pub struct Manifest {
    pub file: VersionFile,
    /// When the version was committed, by the writer's clock, since the Unix epoch.
    pub timestamp_millis: Option<i64>,
    pub schema: Schema,
    pub config: BTreeMap<String, String>,
    pub table_metadata: BTreeMap<String, String>,
    pub fragments: Vec<Fragment>,
    pub writer: Option<Writer>,
    /// The version of the data files' format, such as `2.1`.
    pub storage_format: Option<String>,
    pub writer_features: Features,
    pub(super) index_section: Option<u64>,
    transaction_section: Option<u64>,
}

#[derive(Debug)]
pub struct Writer {
    pub library: String,
    pub version: String,
}

impl Manifest {
    pub(super) fn read(files: &dyn TableFiles, file: &VersionFile) -> Result<Self, Cause> {
        let raw: proto::Manifest = wire::read_last_section(files, file)?;
        Features(raw.reader_flags).check_readable()?;
        if raw.version != file.version {
            return Err(Cause::damaged(format!("it claims to be version {}", raw.version)));
        }
        let fragments = raw.fragments.into_iter().map(|f| Fragment::new(f, raw.writer.is_some()));
        let fragments = fragments.collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            file: file.clone(),
            timestamp_millis: raw.timestamp.map(millis).transpose()?,
            schema: Schema::new(raw.fields, raw.schema_metadata)?,
            config: raw.config,
            table_metadata: raw.table_metadata,
            storage_format: raw.data_format.map(|f| f.version).or_else(|| format_of(&fragments)),
            fragments,
            writer: raw.writer.map(Writer::new),
            writer_features: Features(raw.writer_flags),
            index_section: raw.index_section,
            transaction_section: raw.transaction_section,
        })
    }

    pub(super) fn maintenance_job(&self, files: &dyn TableFiles) -> Option<String> {
        let section = wire::read_section(files, &self.file, self.transaction_section?);
        section
            .ok()
            .and_then(|mut it: proto::TransactionProperties| it.properties.remove(MAINTENANCE_JOB))
    }

    /// The file's time stands in where an old writer recorded none.
    pub fn committed_millis(&self) -> i64 {
        self.timestamp_millis.unwrap_or(self.file.modified_millis)
    }

    /// The rows that a scan returns.
    pub fn rows(&self) -> Option<u64> {
        self.fragments.iter().map(Fragment::rows).sum()
    }

    /// Rows that are deleted but not yet compacted away.
    pub fn deleted_rows(&self) -> Option<u64> {
        self.fragments.iter().map(|fragment| fragment.deleted_rows).sum()
    }

    /// The size of its data files.
    pub fn bytes(&self) -> Option<u64> {
        let mut files = self.fragments.iter().flat_map(|fragment| &fragment.files);
        files.try_fold(0u64, |sum, f| sum.checked_add(f.size).filter(|_| f.size > 0))
    }

    /// What Lance reports as a version's metadata, without the totals that weren't recorded.
    pub fn version_metadata(&self) -> BTreeMap<String, String> {
        let fragments = || self.fragments.iter();
        let files = || fragments().flat_map(|fragment| &fragment.files);
        let count = |count: usize| Some(count as u64);
        [
            ("total_fragments", count(self.fragments.len())),
            ("total_data_files", count(files().count())),
            ("total_files_size", self.bytes()),
            ("total_deletion_files", count(fragments().filter(|f| f.has_deletion_file).count())),
            ("total_data_file_rows", fragments().map(|f| f.physical_rows).sum()),
            ("total_deletion_file_rows", self.deleted_rows()),
            ("total_rows", self.rows()),
        ]
        .into_iter()
        .filter_map(|(key, total)| Some((key.to_owned(), total?.to_string())))
        .collect()
    }
}

impl Writer {
    fn new(raw: proto::Writer) -> Self {
        let version = match raw.prerelease {
            Some(prerelease) => format!("{}-{prerelease}", raw.version),
            None => raw.version,
        };
        Self { library: raw.library, version }
    }
}

/// Keeps to the years up to 9999, so that every caller can format the result.
fn millis(time: proto::Timestamp) -> Result<i64, Cause> {
    const YEAR_10000: i64 = 253_402_300_800;
    if !(0..YEAR_10000).contains(&time.seconds) || !(0..1_000_000_000).contains(&time.nanos) {
        return Err(Cause::damaged("its timestamp is out of range"));
    }
    Ok(time.seconds * 1000 + i64::from(time.nanos / 1_000_000))
}

/// Older manifests give the format only for each file, and numbered it differently.
fn format_of(fragments: &[Fragment]) -> Option<String> {
    let file = fragments.first()?.files.first()?;
    Some(match (file.major_version, file.minor_version) {
        (0, 0..=2) => "0.1".to_owned(),
        (0, 3) => "2.0".to_owned(),
        (major, minor) => format!("{major}.{minor}"),
    })
}
