use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::*;

fn policy(effect: &str, condition: &Value) -> Result<BucketPolicy, String> {
    let statement = json!({
        "Effect": effect, "Principal": "*", "Action": "s3:*", "Resource": "*", "Condition": condition,
    });
    json!({ "Version": "2012-10-17", "Statement": statement }).to_string().try_into()
}

fn decide(policy: BucketPolicy, facts: Facts) -> Option<Effect> {
    let ruling =
        Ruling { bucket: "b".into(), policy: policy.into(), restricts_public: false, facts };
    ruling.decide(Some("ann"), "GetObject", Some("b/k"))
}

fn holds(operator: &str, wanted: &Value, values: &[&str]) -> bool {
    let mut facts = Facts::default();
    values.iter().for_each(|value| facts.add("s3:prefix", value));
    decide(policy("Allow", &json!({ operator: { "s3:Prefix": wanted } })).unwrap(), facts).is_some()
}

#[test]
fn operators_do_what_iam_documents() {
    for (operator, wanted, passing, failing) in [
        ("StringEquals", json!(["a", "b"]), &["b"][..], &["B"][..]),
        ("StringEquals", json!("${aws:username}/"), &["ann/"], &["bob/"]),
        ("StringNotEquals", json!(["a", "b"]), &[], &["b"]),
        ("StringEqualsIgnoreCase", json!("é"), &["É"], &[]),
        ("StringEqualsIfExists", json!("a"), &[], &["b"]),
        ("StringLike", json!("a*?"), &["a/b"], &["a"]),
        ("NumericLessThanEquals", json!(10), &["9"], &["many"]),
        ("DateGreaterThan", json!("2030-01-01"), &["2030-01-01T01:00:01+01:00"], &["1893456000"]),
        ("Bool", json!(false), &["false"], &[]),
        ("IpAddress", json!(["10.0.0.0/8", "::1"]), &["::1"], &["11.0.0.1"]),
        ("NotIpAddress", json!("10.0.0.0/8"), &["::1"], &["10.9.9.9"]),
        ("Null", json!("true"), &[], &[""]),
        ("ForAllValues:StringEquals", json!(["a", "b"]), &[], &["a", "c"]),
        ("ForAnyValue:StringEquals", json!(["a", "b"]), &["a", "c"], &[]),
        ("ForAnyValue:StringNotEquals", json!("a"), &["a", "c"], &["a"]),
    ] {
        assert!(
            holds(operator, &wanted, passing) && !holds(operator, &wanted, failing),
            "{operator}"
        );
    }
}

#[test]
fn only_fixed_callers_keep_a_policy_from_being_public() {
    for (condition, is_public) in [
        (json!({}), true),
        (json!({ "IpAddress": { "aws:SourceIp": "10.0.0.0/8" } }), false),
        (json!({ "IpAddress": { "aws:SourceIp": "0.0.0.0/1" } }), true),
        (json!({ "NotIpAddress": { "aws:SourceIp": "10.0.0.0/8" } }), true),
        (json!({ "StringLike": { "aws:userid": "a*" } }), true),
        (json!({ "StringEqualsIfExists": { "aws:SourceAccount": "1" } }), true),
        (json!({ "StringEquals": { "aws:Referer": "a" } }), true),
    ] {
        assert_eq!(policy("Allow", &condition).unwrap().is_public(), is_public, "{condition}");
        assert!(!policy("Deny", &condition).unwrap().is_public());
    }
}

proptest! {
    #![proptest_config(crate::util::testing::seeded(2000))]

    #[test]
    fn a_negated_operator_is_the_opposite(
        pair in select(&[("StringEquals", "StringNotEquals"), ("StringLike", "StringNotLike")][..]),
        wanted in proptest::collection::vec("[ab*]{0,2}", 1..3),
        values in proptest::collection::vec(select(&["", "a", "ab"][..]), 0..3),
    ) {
        prop_assert_ne!(holds(pair.0, &json!(wanted), &values), holds(pair.1, &json!(wanted), &values));
    }

    #[test]
    fn what_is_not_known_yet_neither_denies_nor_withholds(
        operator in select(&["StringEquals", "StringNotEquals", "Null", "ForAnyValue:StringLike"][..]),
    ) {
        let (condition, mut facts) = (json!({ operator: { "s3:ExistingObjectTag/a": "true" } }), Facts::default());
        facts.defer("s3:existingobjecttag/");
        prop_assert_eq!(decide(policy("Allow", &condition).unwrap(), facts.clone()), Some(Effect::Allow));
        prop_assert_eq!(decide(policy("Deny", &condition).unwrap(), facts), None);
    }

    #[test]
    fn a_policy_that_parses_is_stored_and_evaluated_without_panic(
        operator in select(&["StringLike", "DateLessThan", "NumericEquals", "IpAddress", "é"][..]),
        key in select(&["aws:CurrentTime", "aws:username", "s3:RequestObjectTag/é", "/"][..]),
        wanted in r"(\$\{|\}|aws:userid|é|\*|9{1,19}|-|/|\.){0,5}",
    ) {
        if let Ok(parsed) = policy("Deny", &json!({ operator: { key: wanted } })) {
            let stored: BucketPolicy = serde_json::from_value(json!(parsed)).unwrap();
            prop_assert_eq!(stored.text(), parsed.text());
            prop_assert_eq!(decide(stored, Facts::default()), decide(parsed, Facts::default()));
        }
    }
}
