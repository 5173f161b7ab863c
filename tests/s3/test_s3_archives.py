"""Archive classes and RestoreObject. A day lasts a second here, of a clock that the tests move."""

import time

import lance
import pytest
from bucket_helpers import LONG_AGO, Files, after_pass, in_seconds, lose, of_version
from clients import aws, eventually, namespace, refused, snippets, storage_options
from iceberg_clients import iceberg, ids_in
from iceberg_clients import rows as iceberg_rows
from lance_helpers import create_namespace, declare, read, rows
from lance_helpers import ids_in as lance_ids_in
from transfer_helpers import succeeds

LARGE = bytes(128 << 10)
FLAGS = ["-bucket=files", "-tableBucket=vectors:LANCE", "-s3.lifecycle.day=1s"]
GLACIER = {"StorageClass": "GLACIER"}
ANY_SIZE = {"Filter": {"ObjectSizeGreaterThan": 0}}
AT_ONCE = {"Transitions": [{"Date": LONG_AGO["Expiration"]["Date"], **GLACIER}]}


@pytest.fixture
def files(start, control):
    files = Files(aws(mini := start(*FLAGS, env=control.env)))
    files.mini = mini
    return files


def restore(files, key, version=None, days=100, **request):
    reply = files.restore_object(
        Key=key, **of_version(version), RestoreRequest={"Days": days, **request}
    )
    return reply["ResponseMetadata"]["HTTPStatusCode"]


def assert_is_archived(files, key, version=None):
    with refused("InvalidObjectState") as caught:
        files.read(key, version)
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == 403
    assert caught.value.response["StorageClass"] in ("GLACIER", "DEEP_ARCHIVE")


def classes(files):
    return {it["Key"]: it["StorageClass"] for it in files.list_objects_v2().get("Contents", [])}


def test_a_rule_cools_archives_and_expires_an_object_whose_file_stays_in_place(files, control):
    moves = [{"Days": 30, "StorageClass": "STANDARD_IA"}, {"Days": 90, **GLACIER}]
    files.rules({"Transitions": moves, "Expiration": {"Days": 365}})
    assert files.get_bucket_lifecycle_configuration()["Rules"][0]["Transitions"] == moves
    files.put("k", LARGE), files.put("small", b"x")
    path, before = files.mini.data / "buckets/files/k", files.head_object(Key="k")
    inode = path.stat().st_ino
    control.advance(32), after_pass(files)
    assert classes(files)["k"] == "STANDARD_IA" and files.read("k") == LARGE

    control.advance(60), after_pass(files)
    assert classes(files) == {"k": "GLACIER", "small": "STANDARD"}
    assert_is_archived(files, "k")
    head = files.head_object(Key="k")
    assert head["StorageClass"] == "GLACIER" and "Restore" not in head
    assert all(head[it] == before[it] for it in ["ETag", "LastModified", "ContentLength"])
    assert path.read_bytes() == LARGE and path.stat().st_ino == inode

    assert restore(files, "k", days=1000) == 202
    control.advance(1)
    assert files.read("k") == LARGE
    control.advance(275), after_pass(files)
    assert classes(files) == {}


def test_a_restore_is_under_way_then_done_then_prolonged_and_then_over(files, control):
    def status():
        asked = {"OptionalObjectAttributes": ["RestoreStatus"]}
        listed = files.list_objects_v2(**asked)["Contents"][0].get("RestoreStatus")
        assert files.list_object_versions(**asked)["Versions"][0].get("RestoreStatus") == listed
        assert "RestoreStatus" not in files.list_objects_v2()["Contents"][0]
        return files.head_object(Key="k").get("Restore"), listed

    files.put("k", b"body", **GLACIER)
    # With the clock set back afterwards, the moment lasts as long as the test needs.
    control.advance(200)
    assert restore(files, "k") == 202
    control.advance(-200)
    assert status() == ('ongoing-request="true"', {"IsRestoreInProgress": True})
    assert_is_archived(files, "k")
    with refused("RestoreAlreadyInProgress"):
        restore(files, "k")

    control.advance(201)
    header, listed = status()
    until = listed["RestoreExpiryDate"]
    assert header == f'ongoing-request="false", expiry-date="{until:%a, %d %b %Y %H:%M:%S} GMT"'
    assert not listed["IsRestoreInProgress"] and in_seconds(250) < until < in_seconds(304)
    reply = files.get_object(Key="k")
    assert (reply["Body"].read(), reply["StorageClass"], reply["Restore"]) == (
        b"body",
        "GLACIER",
        header,
    )

    assert restore(files, "k", days=300) == 200
    control.advance(200)
    assert files.read("k") == b"body"
    control.advance(102)
    assert status() == (None, None)
    assert_is_archived(files, "k")
    assert restore(files, "k") == 202


def test_with_days_of_real_length_a_restore_takes_a_moment_and_ends_at_midnight(mini):
    files = Files(aws(mini))
    files.put("k", b"body", StorageClass="DEEP_ARCHIVE")
    restore(files, "k", days=2, GlacierJobParameters={"Tier": "Bulk"})
    eventually(lambda: 'ongoing-request="false"' in files.head_object(Key="k")["Restore"])
    reply = files.get_object(Key="k")
    assert reply["Body"].read() == b"body" and reply["Restore"].endswith(' 00:00:00 GMT"')


def test_the_manuals_example(mini):
    [_, code], names = snippets("docs/versions.md", "python"), {"s3": aws(mini), "time": time}
    exec(code, names)
    assert names["body"] == b"id,total"


def test_every_write_can_archive_and_a_copy_needs_a_restored_source(files, control):
    files.put("plain", b"body"), files.put("put", b"body", **GLACIER)
    files.upload("parts", b"body", **GLACIER)
    files.copy_object(Key="plain", CopySource="files/plain", StorageClass="DEEP_ARCHIVE")
    upload = {"Key": "to", "UploadId": files.create_multipart_upload(Key="to")["UploadId"]}
    for key in ["put", "parts", "plain"]:
        assert_is_archived(files, key)
        for call in [
            lambda it: files.read(it, Range="bytes=0-0"),
            lambda it: files.read(it, PartNumber=1),
            lambda it: files.copy_object(Key="to", CopySource=f"files/{it}"),
            lambda it: files.upload_part_copy(**upload, PartNumber=1, CopySource=f"files/{it}"),
        ]:
            with refused("InvalidObjectState"):
                call(key)
        restore(files, key), files.tag(key, a="b")
    control.advance(1)
    files.copy_object(Key="again", CopySource="files/put", **GLACIER)
    assert_is_archived(files, "again")
    files.copy_object(Key="put", CopySource="files/put", StorageClass="STANDARD")
    files.put("parts", b"new")
    control.advance(200)
    assert (files.read("put"), files.read("parts")) == (b"body", b"new")
    assert "Restore" not in files.head_object(Key="put")


def test_a_restore_that_makes_no_sense_is_refused(files):
    files.put("plain"), files.put("instant", StorageClass="GLACIER_IR")
    files.put("k", StorageClass="DEEP_ARCHIVE")
    for code, key, request in [
        ("InvalidObjectState", "plain", {"Days": 1}),
        ("InvalidObjectState", "instant", {"Days": 1}),
        ("NoSuchKey", "missing", {"Days": 1}),
        *[("InvalidArgument", "k", it) for it in [{"Tier": "Bulk"}, {"Days": 0}, {"Days": 30_001}]],
        ("InvalidArgument", "k", {"Days": 1, "GlacierJobParameters": {"Tier": "Expedited"}}),
        ("MalformedXML", "k", {"Days": 1, "GlacierJobParameters": {"Tier": "Soon"}}),
        ("NotImplemented", "k", {"Type": "SELECT"}),
    ]:
        with refused(code):
            files.restore_object(Key=key, RestoreRequest=request)
    assert "Restore" not in files.head_object(Key="k")


def test_each_version_is_archived_and_restored_by_itself(files, control):
    first, second = (files.versioning().put("k", it) for it in [b"first", b"second"])
    files.put("k", b"third")
    moves = [
        {"NoncurrentDays": 1, **GLACIER},
        {"NoncurrentDays": 60, "StorageClass": "DEEP_ARCHIVE"},
    ]
    files.rules({"NoncurrentVersionTransitions": moves, **ANY_SIZE})
    control.advance(3), after_pass(files)
    restore(files, "k", first, days=300), control.advance(60), after_pass(files)
    assert [it["StorageClass"] for it in files.listed(Prefix="k")] == [
        "STANDARD",
        *["DEEP_ARCHIVE"] * 2,
    ]
    assert (files.read("k"), files.read("k", first)) == (b"third", b"first")
    assert_is_archived(files, "k", second)


def test_small_objects_are_archived_only_where_the_rules_ask_for_that(files):
    files.put("cool/k", b"x"), files.put("k", b"x")
    cool = {
        "Filter": {"Prefix": "cool/"},
        "Transitions": [{"Date": "2020-01-01", "StorageClass": "GLACIER_IR"}],
    }
    rules = [{"Status": "Enabled"} | it for it in [cool, {"Filter": {"Prefix": "k"}, **AT_ONCE}]]
    files.put_bucket_lifecycle_configuration(
        LifecycleConfiguration={"Rules": rules},
        TransitionDefaultMinimumObjectSize="varies_by_storage_class",
    )
    eventually(lambda: classes(files) == {"cool/k": "STANDARD", "k": "GLACIER"})


def test_no_rule_or_write_archives_a_tables_files(files):
    catalog, tables = namespace(files.mini), iceberg(files.mini, warehouse="files")
    create_namespace(catalog, ["files", "ml"])
    table, options = declare(catalog, ["files", "ml", "t"]), storage_options(files.mini)
    for location in [table.location, "s3://files/loose"]:
        lance.write_dataset(rows(1, 2), location, storage_options=options)
    tables.create_namespace("ns")
    tables.create_table("ns.a", iceberg_rows().schema).append(iceberg_rows(3))
    files.put("ml/t-beside/k", b"x")
    files.rules(AT_ONCE | ANY_SIZE), after_pass(files)
    assert [key for key, it in classes(files).items() if it != "STANDARD"] == ["ml/t-beside/k"]
    assert read(catalog, ["files", "ml", "t"]) == [1, 2] and ids_in(tables.load_table("ns.a")) == [
        3
    ]
    for bucket, key in [("files", "ml/t/k"), ("vectors", "k")]:
        with refused("InvalidStorageClass"):
            Files(files.s3, bucket).put(key, **GLACIER)


def test_an_archived_file_that_a_table_comes_to_need_is_served(files, tmp_path):
    lance.write_dataset(rows(1, 2), tmp_path / "t")
    for path in sorted((it for it in tmp_path.rglob("*") if it.is_file()), reverse=True):
        files.put(key := str(path.relative_to(tmp_path)), path.read_bytes(), **GLACIER)
        if key.startswith("t/data/"):
            assert_is_archived(files, key)
    files.mini.stop(), files.mini.start(*FLAGS)
    table = lance.dataset("s3://files/t", storage_options=storage_options(files.mini))
    assert lance_ids_in(table.to_table()) == [1, 2]


def test_archives_survive_a_kill_and_a_snapshot_and_a_lost_index_loses_no_byte(files, control):
    files.put("cold", b"cold", **GLACIER), files.put("warm", b"warm", **GLACIER)
    restore(files, "warm", days=500), control.advance(1)
    files.mini.process.kill(), files.mini.stop(), files.mini.start(*FLAGS)
    succeeds(files.mini, "snapshot", "save", "s")
    files.put("cold"), files.delete("warm")
    succeeds(files.mini, "snapshot", "restore", "s")
    assert_is_archived(files, "cold")
    assert files.read("warm") == b"warm" and classes(files)["warm"] == "GLACIER"
    lose(files.mini, "index.db", *FLAGS)
    assert files.read("cold") == b"cold"
