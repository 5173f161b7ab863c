//! The Avro schemas that the table format gives manifests and their lists.

use serde_json::{Value, json};

/// The first format version that has it, its id, its name, its type and whether it is required.
type Field = (u8, u32, &'static str, Value, bool);

fn record(name: &str, version: u8, fields: Vec<Field>) -> Value {
    let field = |(_, id, name, kind, is_required): Field| match is_required {
        true => json!({ "name": name, "type": kind, "field-id": id }),
        false => json!({ "name": name, "type": ["null", kind], "default": null, "field-id": id }),
    };
    let fields: Vec<_> = fields.into_iter().filter(|it| it.0 <= version).map(field).collect();
    json!({ "type": "record", "name": name, "fields": fields })
}

fn map(key: u32, value: u32, kind: &str) -> Value {
    let pair = vec![(1, key, "key", json!("int"), true), (1, value, "value", json!(kind), true)];
    json!({ "type": "array", "logicalType": "map", "items": record(&format!("k{key}_v{value}"), 1, pair) })
}

fn list(element: u32, items: Value) -> Value {
    json!({ "type": "array", "element-id": element, "items": items })
}

/// What format version 1 requires and no reader uses.
pub(super) const BLOCK_SIZE: &str = "block_size_in_bytes";

pub(super) fn file_fields(partition: Value) -> Vec<Field> {
    vec![
        (2, 134, "content", json!("int"), true),
        (1, 100, "file_path", json!("string"), true),
        (1, 101, "file_format", json!("string"), true),
        (1, 102, "partition", partition, true),
        (1, 103, "record_count", json!("long"), true),
        (1, 104, "file_size_in_bytes", json!("long"), true),
        (1, 105, BLOCK_SIZE, json!("long"), true),
        (1, 108, "column_sizes", map(117, 118, "long"), false),
        (1, 109, "value_counts", map(119, 120, "long"), false),
        (1, 110, "null_value_counts", map(121, 122, "long"), false),
        (1, 137, "nan_value_counts", map(138, 139, "long"), false),
        (1, 125, "lower_bounds", map(126, 127, "bytes"), false),
        (1, 128, "upper_bounds", map(129, 130, "bytes"), false),
        (1, 131, "key_metadata", json!("bytes"), false),
        (1, 132, "split_offsets", list(133, json!("long")), false),
        (2, 135, "equality_ids", list(136, json!("int")), false),
        (1, 140, "sort_order_id", json!("int"), false),
        (3, 142, "first_row_id", json!("long"), false),
        (2, 143, "referenced_data_file", json!("string"), false),
        (3, 144, "content_offset", json!("long"), false),
        (3, 145, "content_size_in_bytes", json!("long"), false),
    ]
}

pub(super) fn entry(version: u8, partition: Value) -> Value {
    let mut file = file_fields(partition);
    file.retain(|it| version == 1 || it.2 != BLOCK_SIZE);
    let fields = vec![
        (1, 0, "status", json!("int"), true),
        (1, 1, "snapshot_id", json!("long"), version == 1),
        (2, 3, "sequence_number", json!("long"), false),
        (2, 4, "file_sequence_number", json!("long"), false),
        (1, 2, "data_file", record("r2", version, file), true),
    ];
    record("manifest_entry", version, fields)
}

pub(super) fn listing(version: u8) -> Value {
    let summary = vec![
        (1, 509, "contains_null", json!("boolean"), true),
        (1, 518, "contains_nan", json!("boolean"), false),
        (1, 510, "lower_bound", json!("bytes"), false),
        (1, 511, "upper_bound", json!("bytes"), false),
    ];
    let is_required = version > 1;
    let fields = vec![
        (1, 500, "manifest_path", json!("string"), true),
        (1, 501, "manifest_length", json!("long"), true),
        (1, 502, "partition_spec_id", json!("int"), true),
        (2, 517, "content", json!("int"), true),
        (2, 515, "sequence_number", json!("long"), true),
        (2, 516, "min_sequence_number", json!("long"), true),
        (1, 503, "added_snapshot_id", json!("long"), true),
        (1, 504, "added_files_count", json!("int"), is_required),
        (1, 505, "existing_files_count", json!("int"), is_required),
        (1, 506, "deleted_files_count", json!("int"), is_required),
        (1, 512, "added_rows_count", json!("long"), is_required),
        (1, 513, "existing_rows_count", json!("long"), is_required),
        (1, 514, "deleted_rows_count", json!("long"), is_required),
        (1, 507, "partitions", list(508, record("r508", 1, summary)), false),
        (1, 519, "key_metadata", json!("bytes"), false),
        (3, 520, "first_row_id", json!("long"), false),
    ];
    record("manifest_file", version, fields)
}
