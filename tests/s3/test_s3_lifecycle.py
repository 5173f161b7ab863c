"""Lifecycle rules. A day lasts 10 seconds here, of a clock that the tests move."""

import lance
import pytest
from bucket_helpers import LONG_AGO, Files, after_pass, archived, in_seconds, retained, tag_set
from clients import aws, eventually, namespace, refused, run_mini
from iceberg_clients import iceberg
from iceberg_clients import rows as iceberg_rows
from lance_helpers import create_namespace, declare, read, rows

DAY = 10


@pytest.fixture
def files(start, control):
    files = Files(aws(mini := start("-bucket=files", f"-s3.lifecycle.day={DAY}s", env=control.env)))
    files.mini = mini
    return files


def after_days(files, control, days):
    control.advance(days * DAY)
    after_pass(files)


def test_with_a_short_day_a_rule_expires_an_object_an_old_version_and_an_upload(start):
    mini = start("-bucket=files", "-s3.lifecycle.day=1s")
    files = Files(aws(mini)).versioning()
    files.rules(
        {"Filter": {"Prefix": "tmp/"}, "Expiration": {"Days": 1}},
        {
            "NoncurrentVersionExpiration": {"NoncurrentDays": 1},
            "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1},
        },
    )
    files.put("tmp/k"), files.put("k", b"old"), files.put("k", b"new")
    files.create_multipart_upload(Key="upload")
    eventually(lambda: [it["Key"] for it in files.listed(MaxKeys=1000)] == ["k"])
    eventually(lambda: "Uploads" not in files.list_multipart_uploads())
    assert files.history("k") == [b"new"] and archived(mini) == []


def test_only_what_a_filter_matches_goes_and_only_when_it_is_due(files, control):
    both = {"Prefix": "c/", "Tags": tag_set({"keep": "no"}), "ObjectSizeGreaterThan": 1}
    files.rules(
        {"ID": "by prefix", "Filter": {"Prefix": "a/"}, "Expiration": {"Days": 20}},
        {"Filter": {"Prefix": "b/"}, "Expiration": {"Days": 1}, "Status": "Disabled"},
        {"Filter": {"And": both}, "Expiration": {"Days": 1}},
        {"Filter": {"Prefix": "d/"}, "Expiration": {"Date": "2200-01-01"}},
    )
    assert files.put_object(Key="a/k")["Expiration"].endswith('GMT", rule-id="by%20prefix"')
    for key in ["b/k", "d/k", "c/small", "c/tagged"]:
        files.put(key, b"x" if key == "c/small" else b"xx", Tagging="keep=no")
    files.put("c/untagged", b"xx")
    assert "Expiration" not in files.head_object(Key="b/k")
    assert "01 Jan 2200" in files.head_object(Key="d/k")["Expiration"]
    after_days(files, control, 3)
    assert files.current() == ["a/k", "b/k", "c/small", "c/untagged", "d/k"]
    files.mini.stop()
    control.advance(20 * DAY)
    files.mini.start(f"-s3.lifecycle.day={DAY}s")
    eventually(lambda: files.current() == ["b/k", "c/small", "c/untagged", "d/k"])


def test_an_old_version_ages_from_when_it_was_replaced(files, control):
    files.versioning().rules(
        {"NoncurrentVersionExpiration": {"NoncurrentDays": 15, "NewerNoncurrentVersions": 1}}
    )
    files.put("k", b"1")
    control.advance(20 * DAY)
    files.put("k", b"2"), files.put("k", b"3")
    after_days(files, control, 1)
    assert files.history("k") == [b"3", b"2", b"1"]
    after_days(files, control, 16)
    assert files.history("k") == [b"3", b"2"]


def test_a_marker_goes_only_when_it_hides_nothing(files, control):
    files.versioning().rules({"Expiration": {"ExpiredObjectDeleteMarker": True}})
    files.put("hiding", b"x"), files.delete("hiding"), files.delete("lone")
    after_days(files, control, 1)
    assert (files.history("hiding"), files.history("lone")) == ([None, b"x"], [])


def test_a_rule_gets_past_no_lock(files, control):
    files.locking().rules(
        {"Expiration": {"Days": 1}, "NoncurrentVersionExpiration": {"NoncurrentDays": 1}}
    )
    files.put("k", b"retained", **retained("GOVERNANCE", 600))
    files.put("k", b"held", ObjectLockLegalHoldStatus="ON"), files.put("k", b"free")
    after_days(files, control, 3), after_days(files, control, 3)
    assert files.history("k") == [None, b"held", b"retained"]


def test_a_rule_spares_the_files_of_live_tables(files, control):
    catalog, tables = namespace(files.mini), iceberg(files.mini, warehouse="files")
    create_namespace(catalog, ["files", "ml"])
    table = declare(catalog, ["files", "ml", "t"])
    lance.write_dataset(rows(1, 2), table.location, storage_options=table.storage_options)
    tables.create_namespace("ns")
    tables.create_table("ns.a", iceberg_rows().schema).append(iceberg_rows())
    own = files.current()
    files.put("ml/t-beside/k")
    files.rules(LONG_AGO)
    after_days(files, control, 1)
    assert files.current() == own and "Expiration" not in files.head_object(Key=own[0])
    assert read(catalog, ["files", "ml", "t"]) == [1, 2]
    tables.drop_table("ns.a")
    after_days(files, control, 1)
    assert files.current() == own


def test_what_changes_while_a_pass_is_under_way_is_left_alone(files, control):
    files.versioning().put("k", b"old")
    newer = files.put("k", b"new")
    control.advance(3 * DAY)
    rule = {"Filter": {"Prefix": "k"}, "NoncurrentVersionExpiration": {"NoncurrentDays": 1}}
    with control.paused_at("lifecycle.step", lambda: files.rules(rule)):
        files.delete("k", newer)
    after_days(files, control, 0)
    assert files.history("k") == [b"old"]

    files.tag("k", a="b")
    rule = {"Filter": {"Tag": {"Key": "a", "Value": "b"}}, "Expiration": {"Days": 1}}
    with control.paused_at("lifecycle.step", lambda: files.rules(rule)):
        files.tag("k", a="kept")
    after_days(files, control, 0)
    assert files.history("k") == [b"old"]


def test_a_transition_changes_the_label_of_what_is_large_enough(files, control):
    moves = [{"Days": 1, "StorageClass": "STANDARD_IA"}, {"Days": 20, "StorageClass": "GLACIER_IR"}]
    files.rules({"Transitions": moves})
    files.put("large", bytes(128 << 10)), files.put("small", b"x")

    def classes():
        return [it["StorageClass"] for it in files.list_objects_v2()["Contents"]]

    after_days(files, control, 3)
    assert classes() == ["STANDARD_IA", "STANDARD"]
    after_days(files, control, 20)
    assert classes() == ["GLACIER_IR", "STANDARD"] and files.read("large") == bytes(128 << 10)


def test_rules_come_back_as_they_were_written(files):
    rules = [
        {"ID": "old form", "Prefix": "a\r&/", "Status": "Enabled", "Expiration": {"Days": 3}},
        {
            "ID": "b",
            "Filter": {},
            "Status": "Enabled",
            "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 9},
        },
    ]
    files.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": rules})
    reply = files.get_bucket_lifecycle_configuration()
    assert (reply["Rules"], reply["TransitionDefaultMinimumObjectSize"]) == (
        rules,
        "all_storage_classes_128K",
    )
    upload = files.create_multipart_upload(Key="k")
    assert upload["AbortRuleId"] == "b" and in_seconds(8 * DAY) < upload["AbortDate"] < in_seconds(
        11 * DAY
    )
    files.delete_bucket_lifecycle()
    with refused("NoSuchLifecycleConfiguration"):
        files.get_bucket_lifecycle_configuration()


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ("InvalidRequest", {}),
        ("InvalidArgument", {"Expiration": {"Days": 0}}),
        ("InvalidArgument", {"Expiration": {"Date": "2030-01-01T12:00:00Z"}}),
        ("MalformedXML", {"Expiration": {"Days": 1, "Date": "2030-01-01"}}),
        ("MalformedXML", {"Filter": {"Prefix": "a", "ObjectSizeLessThan": 9}, **LONG_AGO}),
        ("InvalidArgument", {"Filter": {"ObjectSizeLessThan": -1}, **LONG_AGO}),
        ("NotImplemented", {"Transitions": [{"Days": 1, "StorageClass": "OUTPOSTS"}]}),
        (
            "InvalidRequest",
            {
                "Filter": {"Tag": {"Key": "a", "Value": "b"}},
                "Expiration": {"ExpiredObjectDeleteMarker": True},
            },
        ),
    ],
)
def test_one_bad_rule_refuses_them_all(mini, code, rule):
    files = Files(aws(mini))
    with refused(code) as caught:
        files.rules(LONG_AGO, {"ID": "the bad one"} | rule)
    assert "the bad one" in str(caught.value)
    with refused("NoSuchLifecycleConfiguration"):
        files.get_bucket_lifecycle_configuration()


def test_a_filter_that_is_misspelt_does_not_come_to_mean_everything(mini):
    files = Files(aws(mini))

    def misspell(request, **_):
        request.data = request.body.replace(b"Prefix>", b"prefix>")
        for name in [it for it in request.headers if "checksum" in it]:
            del request.headers[name]

    files.s3.meta.events.register("before-sign.s3.PutBucketLifecycleConfiguration", misspell)
    with refused("MalformedXML"):
        files.rules({"Filter": {"Prefix": "tmp/"}, **LONG_AGO})


def test_a_day_of_no_length_is_refused(tmp_path):
    assert "from 100ms to 24h" in run_mini("-s3.lifecycle.day=0s", cwd=tmp_path).stderr
