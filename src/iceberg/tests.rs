use iceberg::TableUpdate;
use iceberg::spec::TableMetadata;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{call, config, json, table_metadata};
use crate::catalog::{Kind, Location, Properties, Table, TableId};
use crate::testing::seeded;

fn entry() -> Table {
    let id = TableId::from_parts(&["lake", "ns", "t"]).unwrap();
    Table {
        location: Location::parse("ns/t", id.bucket()).unwrap(),
        id,
        kind: Kind::IcebergTable,
        properties: Properties::new(),
        metadata_location: None,
    }
}

fn schema(ids: &[i64]) -> Value {
    let field =
        |id| json!({ "id": id, "name": format!("c{id}"), "type": "long", "required": false });
    json!({ "type": "struct", "schema-id": 0, "fields": ids.iter().map(field).collect::<Vec<_>>() })
}

/// Updates with small ids, so that they often refer to each other, and with extreme numbers.
fn any_update() -> impl Strategy<Value = Value> {
    let number = || prop_oneof![8 => -1..4_i64, 1 => Just(i64::MIN), 1 => Just(i64::MAX)];
    let name = prop::sample::select(vec!["main", "other"]);
    (0..9_u8, number(), number(), name).prop_map(|(action, a, b, name)| match action {
        0 => json!({ "action": "add-schema", "schema": schema(&[1, a]) }),
        1 => json!({ "action": "set-current-schema", "schema-id": a }),
        2 => json!({ "action": "add-spec", "spec": { "fields": [
            { "source-id": a, "name": name, "transform": "bucket[4]" }] } }),
        3 => json!({ "action": "set-default-spec", "spec-id": a }),
        4 => json!({ "action": "add-snapshot", "snapshot": {
            "snapshot-id": a, "sequence-number": b, "manifest-list": "s3://lake/ns/t/list",
            "timestamp-ms": crate::clock::now_millis().saturating_add(b),
            "first-row-id": 0, "added-rows": a.max(0), "summary": { "operation": "append" } } }),
        5 => json!({ "action": "set-snapshot-ref", "ref-name": name, "type": "branch", "snapshot-id": a }),
        6 => json!({ "action": "remove-snapshots", "snapshot-ids": [a] }),
        7 => json!({ "action": "remove-schemas", "schema-ids": [a] }),
        _ => json!({ "action": "upgrade-format-version", "format-version": a }),
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_commit_is_refused_or_leaves_a_table_that_takes_the_next(
        version in 1..=3_u8,
        updates in prop::collection::vec(any_update(), 1..16),
    ) {
        let properties = json!({ "format-version": version.to_string() });
        let definition = serde_json::from_value(json!({ "schema": schema(&[1]), "properties": properties }));
        let mut contents = table_metadata::create(definition.unwrap(), &entry().location).unwrap();
        for update in updates.into_iter().filter_map(|it| serde_json::from_value(it).ok()) {
            if let Ok(change) = table_metadata::update(entry(), &contents, &[], &[update]) {
                contents = change.contents;
            }
            prop_assert!(table_metadata::update(entry(), &contents, &[], &[]).is_ok());
        }
    }

    #[test]
    fn a_creating_commit_keeps_the_ids_of_columns(ids in prop::collection::hash_set(1..500_i64, 1..8)) {
        let schema = schema(&ids.into_iter().collect::<Vec<_>>());
        let add: TableUpdate = serde_json::from_value(json!({ "action": "add-schema", "schema": schema })).unwrap();
        let change = table_metadata::create_by_updates(entry(), &[add]).unwrap();
        let stored: Value = serde_json::from_slice(&change.contents).unwrap();
        prop_assert_eq!(&stored["schemas"], &json!([schema]));
    }

    #[test]
    fn every_spelling_of_a_warehouse_names_its_bucket(name in "[a-z0-9][a-z0-9.-]{1,20}[a-z0-9]") {
        for start in ["", "s3://", "s3a://", "arn:aws:s3:::", "arn:aws:s3tables:us-east-1:0:bucket/"] {
            for text in [format!("{start}{name}"), format!("{start}{name}/")] {
                prop_assert_eq!(config::bucket_name(&text), &name);
            }
        }
    }

    #[test]
    fn a_form_encoded_name_is_decoded(name in ".{0,20}") {
        let encoded: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
        prop_assert_eq!(call::decode(&encoded), name);
    }
}

#[test]
fn unreadable_metadata_is_refused_with_its_cause() {
    let cause = |text: &[u8]| json::parse::<TableMetadata>(text, "it").unwrap_err().message;
    assert!(cause(br#"{"format-version": 4}"#).contains("supports 1 to 3"));
    assert!(cause(&[0x1f, 0x8b, 8]).contains("gunzip"));
    let nested = br#"[{"id": 1, "name": "shapes", "type": {"element": "geometry"}}]"#;
    assert!(cause(nested).contains(r#""geometry" in column "shapes""#));
}
