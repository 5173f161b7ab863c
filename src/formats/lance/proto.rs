//! The fields that we use of Lance's `table.proto`, `file.proto`, `fragment_metadata.proto` and
//! `index.proto`. Only the tags have to match; prost skips the rest.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::wire::{Entries, Section};

const FLAT: Entries = Entries(&[]);

#[derive(Message)]
pub(super) struct Manifest {
    #[prost(message, repeated, tag = "1")]
    pub(super) fields: Vec<Field>,
    #[prost(message, repeated, tag = "2")]
    pub(super) fragments: Vec<Fragment>,
    #[prost(uint64, tag = "3")]
    pub(super) version: u64,
    #[prost(btree_map = "string, bytes", tag = "5")]
    pub(super) schema_metadata: BTreeMap<String, Vec<u8>>,
    #[prost(uint64, optional, tag = "6")]
    pub(super) index_section: Option<u64>,
    #[prost(message, optional, tag = "7")]
    pub(super) timestamp: Option<Timestamp>,
    #[prost(uint64, tag = "9")]
    pub(super) reader_flags: u64,
    #[prost(uint64, tag = "10")]
    pub(super) writer_flags: u64,
    #[prost(message, optional, tag = "13")]
    pub(super) writer: Option<Writer>,
    #[prost(message, optional, tag = "15")]
    pub(super) data_format: Option<DataFormat>,
    #[prost(btree_map = "string, string", tag = "16")]
    pub(super) config: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "19")]
    pub(super) table_metadata: BTreeMap<String, String>,
    #[prost(uint64, optional, tag = "23")]
    pub(super) transaction_section: Option<u64>,
}

impl Manifest {
    pub(super) const WRITER_FLAGS_TAG: u32 = 10;
}

impl Section for Manifest {
    const ENTRIES: Entries = Entries(&[
        (1, Entries(&[(10, FLAT)])),
        (2, Entries(&[(2, FLAT), (11, FLAT)])),
        (5, FLAT),
        (16, FLAT),
        (19, FLAT),
    ]);
}

/// What a manifest says of how it came about.
#[derive(Message)]
pub(super) struct Lineage {
    #[prost(uint32, optional, tag = "11")]
    pub(super) max_fragment_id: Option<u32>,
    #[prost(uint64, optional, tag = "21")]
    pub(super) older_transaction_section: Option<u64>,
    #[prost(uint64, optional, tag = "23")]
    pub(super) transaction_section: Option<u64>,
}

impl Section for Lineage {
    const ENTRIES: Entries = FLAT;
}

/// The operations of `transaction.proto` that we tell apart.
#[derive(Message)]
pub(super) struct Transaction {
    #[prost(message, optional, tag = "100")]
    pub(super) append: Option<Ignored>,
    #[prost(message, optional, tag = "102")]
    pub(super) overwrite: Option<Ignored>,
    #[prost(message, optional, tag = "106")]
    pub(super) restore: Option<Ignored>,
}

impl Section for Transaction {
    const ENTRIES: Entries = FLAT;
}

/// What a clone needs of a manifest, and what it changes there.
#[derive(Message)]
pub(super) struct Origin {
    #[prost(uint64, optional, tag = "6")]
    pub(super) index_section: Option<u64>,
    #[prost(message, optional, tag = "7")]
    pub(super) timestamp: Option<Timestamp>,
    #[prost(uint64, tag = "9")]
    pub(super) reader_flags: u64,
    #[prost(string, tag = "12")]
    pub(super) transaction_file: String,
}

impl Section for Origin {
    const ENTRIES: Entries = FLAT;
}

/// Of the fields that a clone's manifest is edited at.
pub(super) mod tag {
    pub(in crate::lance) const FRAGMENTS: u32 = 2;
    /// In a manifest: where its indices are, its time, its tag and its branch.
    pub(in crate::lance) const OF_THE_ORIGINAL: [u32; 4] = [6, 7, 8, 20];
    pub(in crate::lance) const DATA_FILES: u32 = 2;
    pub(in crate::lance) const DELETION_FILE: u32 = 3;
    /// In both of those.
    pub(in crate::lance) const BASE_OF_FILE: u32 = 7;
    pub(in crate::lance) const SEGMENTS: u32 = 1;
    pub(in crate::lance) const BASE_OF_SEGMENT: u32 = 9;
}

/// A transaction's properties alone.
#[derive(Message)]
pub(super) struct TransactionProperties {
    #[prost(btree_map = "string, string", tag = "4")]
    pub(super) properties: BTreeMap<String, String>,
}

impl Section for TransactionProperties {
    const ENTRIES: Entries = Entries(&[(4, FLAT)]);
}

/// A manifest's base paths alone.
#[derive(Message)]
pub(super) struct Bases {
    #[prost(message, repeated, tag = "18")]
    pub(super) bases: Vec<BasePath>,
}

impl Bases {
    pub(super) const TAG: u32 = 18;
}

impl Section for Bases {
    const ENTRIES: Entries = Entries(&[(Self::TAG, FLAT)]);
}

#[derive(Message)]
pub(super) struct BasePath {
    #[prost(uint32, tag = "1")]
    pub(super) id: u32,
    #[prost(bool, tag = "3")]
    pub(super) is_dataset_root: bool,
    #[prost(string, tag = "4")]
    pub(super) path: String,
}

impl BasePath {
    pub(super) const PATH_TAG: u32 = 4;
}

#[derive(Message)]
pub(super) struct Timestamp {
    #[prost(int64, tag = "1")]
    pub(super) seconds: i64,
    #[prost(int32, tag = "2")]
    pub(super) nanos: i32,
}

#[derive(Message)]
pub(super) struct Writer {
    #[prost(string, tag = "1")]
    pub(super) library: String,
    #[prost(string, tag = "2")]
    pub(super) version: String,
    #[prost(string, optional, tag = "3")]
    pub(super) prerelease: Option<String>,
}

#[derive(Message)]
pub(super) struct DataFormat {
    #[prost(string, tag = "2")]
    pub(super) version: String,
}

#[derive(Message)]
pub(super) struct Field {
    #[prost(string, tag = "2")]
    pub(super) name: String,
    #[prost(int32, tag = "3")]
    pub(super) id: i32,
    #[prost(int32, tag = "4")]
    pub(super) parent_id: i32,
    #[prost(string, tag = "5")]
    pub(super) logical_type: String,
    #[prost(bool, tag = "6")]
    pub(super) nullable: bool,
    #[prost(string, tag = "9")]
    pub(super) extension_name: String,
    #[prost(btree_map = "string, bytes", tag = "10")]
    pub(super) metadata: BTreeMap<String, Vec<u8>>,
}

#[derive(Message)]
pub(super) struct Fragment {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(message, repeated, tag = "2")]
    pub(super) files: Vec<DataFile>,
    #[prost(message, optional, tag = "3")]
    pub(super) deletion_file: Option<DeletionFile>,
    #[prost(uint64, tag = "4")]
    pub(super) physical_rows: u64,
    #[prost(message, repeated, tag = "11")]
    pub(super) overlays: Vec<Overlay>,
}

#[derive(Message)]
pub(super) struct Overlay {
    #[prost(message, optional, tag = "1")]
    pub(super) file: Option<DataFile>,
}

#[derive(Message)]
pub(super) struct DataFile {
    #[prost(string, tag = "1")]
    pub(super) path: String,
    #[prost(uint32, tag = "4")]
    pub(super) major_version: u32,
    #[prost(uint32, tag = "5")]
    pub(super) minor_version: u32,
    /// Zero if not recorded.
    #[prost(uint64, tag = "6")]
    pub(super) size: u64,
    /// Set if the file is another dataset's, as in a branch or a shallow clone.
    #[prost(uint32, optional, tag = "7")]
    pub(super) base_id: Option<u32>,
}

#[derive(Message)]
pub(super) struct DeletionFile {
    /// 0 for an Arrow array, 1 for a bitmap.
    #[prost(int32, tag = "1")]
    pub(super) file_type: i32,
    #[prost(uint64, tag = "2")]
    pub(super) read_version: u64,
    #[prost(uint64, tag = "3")]
    pub(super) id: u64,
    #[prost(uint64, tag = "4")]
    pub(super) deleted_rows: u64,
    #[prost(uint32, optional, tag = "7")]
    pub(super) base_id: Option<u32>,
}

#[derive(Message)]
pub(super) struct IndexSection {
    #[prost(message, repeated, tag = "1")]
    pub(super) segments: Vec<IndexSegment>,
}

impl Section for IndexSection {
    const ENTRIES: Entries = Entries(&[(1, Entries(&[(10, FLAT)]))]);
}

#[derive(Message)]
pub(super) struct IndexSegment {
    #[prost(message, optional, tag = "1")]
    pub(super) uuid: Option<Uuid>,
    #[prost(int32, repeated, tag = "2")]
    pub(super) fields: Vec<i32>,
    #[prost(string, tag = "3")]
    pub(super) name: String,
    #[prost(bytes = "bytes", tag = "5")]
    pub(super) fragment_bitmap: Bytes,
    #[prost(message, optional, tag = "6")]
    pub(super) details: Option<Any>,
    #[prost(int32, tag = "7")]
    pub(super) index_version: i32,
    #[prost(uint32, optional, tag = "9")]
    pub(super) base_id: Option<u32>,
    #[prost(message, repeated, tag = "10")]
    pub(super) files: Vec<IndexFile>,
    #[prost(int32, repeated, tag = "11")]
    pub(super) covering_fields: Vec<i32>,
}

#[derive(Message)]
pub(super) struct Uuid {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) bytes: Bytes,
}

#[derive(Message)]
pub(super) struct Any {
    #[prost(string, tag = "1")]
    pub(super) type_url: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) value: Bytes,
}

#[derive(Message)]
pub(super) struct IndexFile {
    #[prost(string, tag = "1")]
    pub(super) path: String,
    #[prost(uint64, tag = "2")]
    pub(super) size: u64,
}

#[derive(Message)]
pub(super) struct VectorDetails {
    #[prost(message, optional, tag = "3")]
    pub(super) hnsw: Option<Ignored>,
    #[prost(message, optional, tag = "4")]
    pub(super) product_quantization: Option<Ignored>,
    #[prost(message, optional, tag = "5")]
    pub(super) scalar_quantization: Option<Ignored>,
    #[prost(message, optional, tag = "6")]
    pub(super) rabit_quantization: Option<Ignored>,
    #[prost(message, optional, tag = "8")]
    pub(super) flat: Option<Ignored>,
}

impl Section for VectorDetails {
    const ENTRIES: Entries = FLAT;
}

#[derive(Message)]
pub(super) struct Ignored {}

#[derive(Message)]
pub(super) struct ReuseDetails {
    #[prost(message, optional, tag = "1")]
    pub(super) inline: Option<ReuseLog>,
    #[prost(message, optional, tag = "2")]
    pub(super) external: Option<ExternalFile>,
}

impl Section for ReuseDetails {
    const ENTRIES: Entries = Entries(&[(1, ReuseLog::ENTRIES)]);
}

#[derive(Message)]
pub(super) struct ExternalFile {
    #[prost(string, tag = "1")]
    pub(super) path: String,
    #[prost(uint64, tag = "2")]
    pub(super) offset: u64,
    #[prost(uint64, tag = "3")]
    pub(super) size: u64,
}

#[derive(Message)]
pub(super) struct ReuseLog {
    #[prost(message, repeated, tag = "1")]
    pub(super) compactions: Vec<Compaction>,
}

impl Section for ReuseLog {
    const ENTRIES: Entries = Entries(&[(1, Entries(&[(3, Entries(&[(2, FLAT), (3, FLAT)]))]))]);
}

#[derive(Message)]
pub(super) struct Compaction {
    #[prost(message, repeated, tag = "3")]
    pub(super) rewrites: Vec<Rewrite>,
}

#[derive(Message)]
pub(super) struct Rewrite {
    #[prost(message, repeated, tag = "2")]
    pub(super) old_fragments: Vec<FragmentId>,
    #[prost(message, repeated, tag = "3")]
    pub(super) new_fragments: Vec<FragmentId>,
}

#[derive(Message)]
pub(super) struct FragmentId {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
}
