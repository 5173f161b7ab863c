use std::sync::LazyLock;

use bytes::Bytes;
use iceberg::TableUpdate;
use iceberg::spec::TableMetadata;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::table::{self, Definition};
use super::{Base, parse, times, weight};
use crate::core::catalog::Location;
use crate::formats::iceberg::{Error, Result, Summary};
use crate::util::budget::Lease;
use crate::util::clock;
use crate::util::testing::seeded;

static LOCATION: LazyLock<Location> =
    LazyLock::new(|| Location::parse("ns/t", &"lake".parse().unwrap()).unwrap());

fn base(url: Option<&str>) -> Base<'_> {
    Base { location: &LOCATION, url, now_millis: clock::now_millis() }
}

fn schema(ids: &[i64]) -> Value {
    let field =
        |id| json!({ "id": id, "name": format!("c{id}"), "type": "long", "required": false });
    json!({ "type": "struct", "schema-id": 0, "fields": ids.iter().map(field).collect::<Vec<_>>() })
}

/// Tests run side by side, so a lease must have its room beforehand.
fn with_lease<T>(work: impl FnOnce(&mut Lease) -> T) -> T {
    work(&mut futures::executor::block_on(Lease::wait_for(1 << 20)))
}

fn created(version: u8) -> Bytes {
    let definition = Definition {
        schema: serde_json::from_value(schema(&[1])).unwrap(),
        partition_spec: None,
        write_order: None,
        properties: Some([("format-version".to_owned(), version.to_string())].into()),
    };
    with_lease(|lease| table::create(definition, &base(None), lease)).unwrap().contents
}

fn committed(contents: &[u8], updates: Vec<TableUpdate>) -> Result<Bytes> {
    let base = base(Some(PREVIOUS));
    Ok(with_lease(|lease| table::update(&base, contents, &[], updates, lease))?.contents)
}

const PREVIOUS: &str = "s3://lake/ns/t/metadata/0.metadata.json";

/// Updates with small ids, so that they often refer to each other, and with extreme numbers.
fn any_update(skews: &'static [i64]) -> impl Strategy<Value = Vec<Value>> {
    let number = || prop_oneof![16 => -1..5_i64, 1 => Just(i64::MIN), 1 => Just(i64::MAX)];
    let name = prop::sample::select(vec!["main", "other"]);
    let choices = (0..17_u8, number(), number(), name, prop::sample::select(skews));
    choices.prop_map(|(action, a, b, name, skew)| {
        let add = json!({ "action": "add-snapshot", "snapshot": {
            "snapshot-id": a, "sequence-number": b, "manifest-list": "s3://lake/ns/t/list",
            "timestamp-ms": clock::now_millis().saturating_add(skew),
            "first-row-id": 0, "added-rows": 0, "summary": { "operation": "append" } } });
        let point = json!({ "action": "set-snapshot-ref", "ref-name": name, "type": "branch", "snapshot-id": a });
        vec![match action {
            0 | 1 => json!({ "action": "add-schema", "schema": schema(&[1, a]) }),
            2 => json!({ "action": "set-current-schema", "schema-id": a }),
            3 => json!({ "action": "add-spec", "spec": { "fields": [
                { "source-id": a, "name": format!("c{b}"), "transform": "identity" }] } }),
            4 => json!({ "action": "set-default-spec", "spec-id": a }),
            5 => add,
            6 => point,
            7 => json!({ "action": "remove-snapshots", "snapshot-ids": [a] }),
            8 => json!({ "action": "remove-schemas", "schema-ids": [a] }),
            9 => json!({ "action": "upgrade-format-version", "format-version": a }),
            10 => json!({ "action": "set-properties", "updates": { name: a.to_string() } }),
            11 => json!({ "action": "remove-properties", "removals": [name] }),
            12 => json!({ "action": "set-statistics", "statistics": { "snapshot-id": a,
                "statistics-path": name, "file-size-in-bytes": 1, "file-footer-size-in-bytes": 1,
                "blob-metadata": [] } }),
            13 => json!({ "action": "remove-statistics", "snapshot-id": a }),
            _ => return vec![add, point],
        }]
    })
}

fn any_commits(skews: &'static [i64]) -> impl Strategy<Value = Vec<Vec<TableUpdate>>> {
    let commit = prop::collection::vec(any_update(skews), 1..3).prop_map(|updates| {
        updates.into_iter().flatten().filter_map(|it| serde_json::from_value(it).ok()).collect()
    });
    prop::collection::vec(commit, 1..30)
}

/// Without what depends on the moment, or on the order in a hash map.
fn comparable(metadata: &TableMetadata) -> Value {
    let mut value = serde_json::to_value(metadata).unwrap();
    value["last-updated-ms"] = 0.into();
    for (name, list) in value.as_object_mut().unwrap() {
        let Value::Array(items) = list else { continue };
        match name.ends_with("-log") {
            true => items.iter_mut().for_each(|entry| entry["timestamp-ms"] = 0.into()),
            false => items.sort_by_key(Value::to_string),
        }
    }
    value
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_commit_is_refused_or_leaves_a_table_that_takes_the_next_whatever_the_clocks(
        version in 1..=3_u8,
        commits in any_commits(&[0, 20_000, -50_000, 300_000, -300_000, 86_400_000, i64::MAX]),
    ) {
        let mut contents = created(version);
        for updates in commits {
            match committed(&contents, updates) {
                Ok(next) => contents = next,
                Err(error) => prop_assert!(!error.to_string().contains("Invalid snapshot timestamp")),
            }
            // The crate holds the logs to the same rules as Java.
            let whole: TableMetadata = serde_json::from_slice(&contents).unwrap();
            let logged = whole.history().iter().map(|entry| entry.timestamp_ms);
            for time in logged.chain([whole.last_updated_ms()]) {
                prop_assert!(!times::is_ahead(time, clock::now_millis()));
            }
            prop_assert!(committed(&contents, Vec::new()).is_ok());
        }
    }

    #[test]
    fn a_commit_to_the_core_gives_what_the_crate_makes_of_the_whole(
        version in 2..=3_u8,
        commits in any_commits(&[0]),
    ) {
        let mut contents = created(version);
        for updates in commits {
            let whole: TableMetadata = serde_json::from_slice(&contents).unwrap();
            let builder = whole.into_builder(Some(PREVIOUS.to_owned()));
            let expected = updates.iter().cloned().try_fold(builder, |builder, it| it.apply(builder));
            let expected = expected.and_then(|builder| builder.build()).map(|it| comparable(&it.metadata));
            match committed(&contents, updates) {
                Ok(next) => {
                    prop_assert_eq!(Some(comparable(&serde_json::from_slice(&next).unwrap())), expected.ok());
                    contents = next;
                }
                Err(Error::Conflict(_)) => {}
                Err(error) => {
                    let is_readable = |it| serde_json::from_value::<TableMetadata>(it).is_ok();
                    prop_assert!(!expected.is_ok_and(is_readable), "{}", error);
                }
            }
        }
    }

    #[test]
    fn a_creating_commit_keeps_the_ids_of_columns(ids in prop::collection::hash_set(1..500_i64, 1..8)) {
        let schema = schema(&ids.into_iter().collect::<Vec<_>>());
        let add: TableUpdate = serde_json::from_value(json!({ "action": "add-schema", "schema": schema })).unwrap();
        let change = with_lease(|it| table::create_by_updates(&base(None), &[], vec![add], it)).unwrap();
        let stored: Value = serde_json::from_slice(&change.contents).unwrap();
        prop_assert_eq!(&stored["schemas"], &json!([schema]));
    }
}

#[test]
fn a_commit_takes_its_time_from_its_caller_and_its_summary_reads_it_back() {
    let set = json!({ "action": "set-properties", "updates": { "owner": "a\"b" } });
    let (contents, updates) = (created(2), vec![serde_json::from_value(set).unwrap()]);
    let base = Base { now_millis: clock::now_millis() + 86_400_000, ..base(Some(PREVIOUS)) };
    let commit =
        || with_lease(|it| table::update(&base, &contents, &[], updates.clone(), it)).unwrap();
    assert_eq!(commit().contents, commit().contents);
    let summary = with_lease(|it| Summary::of(&commit().contents, it)).unwrap();
    assert_eq!(summary.last_updated_ms, Some(base.now_millis));
    assert_eq!((&*summary.properties["owner"], &*summary.fields[0].name), ("a\"b", "c1"));
}

#[test]
fn unreadable_metadata_is_refused_with_its_cause() {
    let cause = |text: &[u8]| {
        with_lease(|it| parse::<TableMetadata>(text, "it", it)).unwrap_err().to_string()
    };
    assert!(cause(br#"{"format-version": 4}"#).contains("supports 1 to 3"));
    assert!(cause(&[0x1f, 0x8b, 8]).contains("gunzip"));
    let nested = br#"[{"id": 1, "name": "shapes", "type": {"element": "geometry"}}]"#;
    assert!(cause(nested).contains(r#""geometry" in column "shapes""#));
}

#[test]
fn a_name_weighs_as_often_as_there_are_fields_under_it() {
    let weigh = |name: &str| {
        let column = json!({ "id": 0, "type": schema(&[1; 1000]), "name": name });
        weight::of(json!({ "fields": [column] }).to_string().as_bytes()).unwrap()
    };
    assert!(weigh(&"n".repeat(10_000)) - weigh("n") > 1000 * 10_000);
}
