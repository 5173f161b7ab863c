//! The little that the pages need from an Iceberg table's or view's metadata file.
//!
//! It is read here, without the `iceberg` crate, so that every build can show every table.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::{Error, Result};
use super::html;
use crate::core::catalog::{Properties, Table};
use crate::core::store::{BucketName, Store};
use crate::front::budget::Lease;

const MAX_FILE_BYTES: u64 = 64 << 20;
/// A nested type is parsed into a tree, many times its size.
const MAX_TYPE_BYTES: usize = 256 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Metadata {
    pub(super) format_version: u8,
    pub(super) location: String,
    pub(super) last_updated_ms: Option<i64>,
    pub(super) view_uuid: Option<String>,
    #[serde(default)]
    pub(super) properties: Properties,
    #[serde(default)]
    pub(super) snapshots: Vec<Snapshot>,
    #[serde(default)]
    pub(super) refs: std::collections::BTreeMap<String, Reference>,
    pub(super) current_snapshot_id: Option<i64>,
    current_schema_id: Option<i64>,
    #[serde(default)]
    schemas: Vec<Schema>,
    /// Format 1 may have only this.
    schema: Option<Schema>,
    default_spec_id: Option<i64>,
    #[serde(default)]
    partition_specs: Vec<PartitionSpec>,
    current_version_id: Option<i64>,
    #[serde(default)]
    versions: Vec<ViewVersion>,
    #[serde(skip)]
    _lease: Lease,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Snapshot {
    pub(super) snapshot_id: i64,
    pub(super) parent_snapshot_id: Option<i64>,
    pub(super) timestamp_ms: i64,
    #[serde(default)]
    pub(super) summary: Summary,
}

/// A table may have a hundred thousand of these, so only what the pages show is kept.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Summary {
    operation: Option<String>,
    total_records: Option<String>,
    total_data_files: Option<String>,
    total_delete_files: Option<String>,
    total_position_deletes: Option<String>,
    total_equality_deletes: Option<String>,
}

impl Summary {
    pub(super) fn get(&self, name: &str) -> Option<&String> {
        match name {
            "operation" => self.operation.as_ref(),
            "total-records" => self.total_records.as_ref(),
            "total-data-files" => self.total_data_files.as_ref(),
            "total-delete-files" => self.total_delete_files.as_ref(),
            "total-position-deletes" => self.total_position_deletes.as_ref(),
            "total-equality-deletes" => self.total_equality_deletes.as_ref(),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Reference {
    pub(super) snapshot_id: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Schema {
    schema_id: Option<i64>,
    fields: Vec<Field>,
}

#[derive(Deserialize)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) required: bool,
    r#type: Box<RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PartitionSpec {
    spec_id: i64,
    fields: Vec<PartitionField>,
}

#[derive(Deserialize)]
pub(super) struct PartitionField {
    pub(super) name: String,
    pub(super) transform: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct ViewVersion {
    version_id: i64,
    schema_id: i64,
    pub(super) timestamp_ms: i64,
    pub(super) representations: Vec<Representation>,
}

#[derive(Deserialize)]
pub(super) struct Representation {
    pub(super) dialect: String,
    pub(super) sql: String,
}

impl Metadata {
    pub(super) fn of(store: &Store, table: &Table) -> Result<Self> {
        Self::read(store, table.id.bucket(), table.metadata_location.as_deref().unwrap_or_default())
    }

    pub(super) fn read(store: &Store, bucket: &BucketName, url: &str) -> Result<Self> {
        let unreadable = |cause: &str| Error::invalid(format!("can't read {url}: {cause}"));
        let in_bucket = |scheme| url.strip_prefix(&format!("{scheme}://{bucket}/"));
        let key = in_bucket("s3").or(in_bucket("s3a"));
        let key = key.ok_or_else(|| unreadable(&format!("it must be under s3://{bucket}/")))?;
        let object = store.get(bucket, key).map_err(|error| unreadable(&error.to_string()))?;
        if object.info.size() > MAX_FILE_BYTES {
            return Err(unreadable("the admin reads metadata files of up to 64 MiB"));
        }
        // The text, and what is kept of it.
        let _lease = Lease::block_for(4 * object.info.size() as usize)?;
        let json = object.read(0..object.info.size())?;
        if json.starts_with(&GZIP_MAGIC) {
            return Err(unreadable("it is compressed with gzip, which the admin does not read"));
        }
        let metadata: Self = serde_json::from_slice(&json)
            .map_err(|error| unreadable(&format!("it is not Iceberg metadata ({error})")))?;
        match metadata.format_version {
            1..=3 => Ok(Self { _lease, ..metadata }),
            other => Err(unreadable(&format!("this server doesn't know format version {other}"))),
        }
    }

    pub(super) fn fields(&self) -> &[Field] {
        let id = self.view_version().map(|it| it.schema_id).or(self.current_schema_id);
        let current = self.schemas.iter().find(|it| it.schema_id == id).or(self.schema.as_ref());
        current.map_or(&[], |schema| &schema.fields)
    }

    pub(super) fn partition_fields(&self) -> &[PartitionField] {
        let spec = self.partition_specs.iter().find(|it| Some(it.spec_id) == self.default_spec_id);
        spec.map_or(&[], |spec| &spec.fields)
    }

    pub(super) fn view_version(&self) -> Option<&ViewVersion> {
        self.versions.iter().find(|it| Some(it.version_id) == self.current_version_id)
    }

    pub(super) fn snapshot(&self, id: Option<i64>) -> Option<&Snapshot> {
        self.snapshots.iter().find(|it| Some(it.snapshot_id) == id)
    }

    /// The rows that a scan returns now, for people to read.
    pub(super) fn rows(&self) -> String {
        match self.snapshot(self.current_snapshot_id) {
            Some(snapshot) => snapshot.rows(),
            // Java writes -1 for a table without a snapshot.
            None => html::known(matches!(self.current_snapshot_id, None | Some(-1)).then_some(0)),
        }
    }
}

impl Snapshot {
    pub(super) fn total(&self, name: &str) -> Option<u64> {
        self.summary.get(&format!("total-{name}"))?.parse().ok()
    }

    /// `total-records` counts the rows in data files, of which delete files may hide any number.
    pub(super) fn exact_rows(&self) -> Option<u64> {
        let deletes = ["delete-files", "position-deletes", "equality-deletes"];
        let most = deletes.into_iter().filter_map(|name| self.total(name)).max();
        self.total("records").filter(|_| most == Some(0))
    }

    pub(super) fn rows(&self) -> String {
        match (self.exact_rows(), self.total("records")) {
            (None, Some(in_files)) => format!("at most {}", html::count(in_files)),
            (exact, _) => html::known(exact),
        }
    }
}

impl Field {
    pub(super) fn type_name(&self) -> String {
        match self.r#type.get() {
            text if text.len() > MAX_TYPE_BYTES => "a nested type, too long to show".to_owned(),
            text => type_name(&serde_json::from_str(text).unwrap_or_default()),
        }
    }
}

/// serde_json bounds the depth of what it parses, and so of this recursion.
fn type_name(kind: &Value) -> String {
    let member = |field: &Value| {
        format!("{}: {}", field["name"].as_str().unwrap_or_default(), type_name(&field["type"]))
    };
    match (kind.as_str(), kind["type"].as_str(), kind["fields"].as_array()) {
        (Some(primitive), ..) => primitive.to_owned(),
        (_, Some("list"), _) => format!("list<{}>", type_name(&kind["element"])),
        (_, Some("map"), _) => {
            format!("map<{}, {}>", type_name(&kind["key"]), type_name(&kind["value"]))
        }
        (_, Some("struct"), Some(fields)) => {
            format!("struct<{}>", fields.iter().map(member).collect::<Vec<_>>().join(", "))
        }
        _ => "unknown".to_owned(),
    }
}
