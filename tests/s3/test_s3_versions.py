"""Versioning, through boto3."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError
from bucket_helpers import PART, Files, archived, lose
from clients import aws, eventually, refused, snippets
from disks import fill, mounted
from wire import send


@pytest.fixture
def files(mini):
    return Files(aws(mini)).versioning()


def headers_of(caught):
    return caught.value.response["ResponseMetadata"]["HTTPHeaders"]


@pytest.mark.parametrize("key", ["dir/k", "in//the overflow"])
def test_versions_stack_up_and_come_back_in_any_order(mini, files, key):
    ids = [files.put(key, body, Metadata={"of": body.decode()}) for body in [b"1", b"2", b"3"]]
    marker = files.delete(key)
    assert marker["DeleteMarker"] and files.current() == []
    assert files.history(key) == [None, b"3", b"2", b"1"]
    with refused("NoSuchKey") as caught:
        files.read(key)
    assert headers_of(caught)["x-amz-delete-marker"] == "true"
    with refused("MethodNotAllowed"):
        files.read(key, marker["VersionId"])

    assert files.delete(key, marker["VersionId"])["DeleteMarker"]
    files.delete(key, ids[1])
    assert files.delete(key, ids[2])["VersionId"] == ids[2]
    latest = files.get_object(Key=key)
    assert (latest["VersionId"], latest["Metadata"], latest["Body"].read()) == (
        ids[0],
        {"of": "1"},
        b"1",
    )
    assert archived(mini) == []
    if key == "dir/k":
        assert (mini.data / "buckets/files/dir/k").read_bytes() == b"1"
    files.delete(key, ids[2])
    with refused("NoSuchVersion"):
        files.read(key, ids[2])


def test_the_null_version_is_what_was_written_without_versioning(mini):
    files = Files(aws(mini))
    assert files.put("k", b"before") is None and "VersionId" not in files.head_object(Key="k")
    assert files.versioning().head_object(Key="k")["VersionId"] == "null"
    files.put("k", b"kept")
    assert files.read("k", "null") == b"before"
    assert files.versioning("Suspended").get_bucket_versioning()["Status"] == "Suspended"
    assert [files.put("k", body) for body in [b"lost", b"null"]] == [None, None]
    assert files.history("k") == [b"null", b"kept"]
    assert files.delete("k")["VersionId"] == "null"
    assert files.history("k") == [None, b"kept"] and len(archived(mini)) == 1


def test_every_operation_takes_a_version(files):
    old = files.upload("k", PART, b"end", Tagging="age=old")
    new, old = files.put("k", b"new"), old["VersionId"]
    target = {"Key": "k", "VersionId": old}
    assert files.head_object(**target)["ContentLength"] == len(PART) + 3
    assert files.read("k", old, PartNumber=2) == files.read("k", old, Range="bytes=-3") == b"end"
    described = files.get_object_attributes(**target, ObjectAttributes=["ObjectParts"])
    assert (described["VersionId"], described["ObjectParts"]["TotalPartsCount"]) == (old, 2)
    assert files.get_object_acl(**target)["Grants"][0]["Permission"] == "FULL_CONTROL"
    assert files.tag("k", old, age="older")["VersionId"] == old
    assert (files.tags("k", old), files.tags("k")) == ({"age": "older"}, {})

    source = {"Bucket": "files", **target}
    upload = {"Key": "part", "UploadId": files.create_multipart_upload(Key="part")["UploadId"]}
    assert (
        files.upload_part_copy(**upload, PartNumber=1, CopySource=source)["CopySourceVersionId"]
        == old
    )
    restored = files.copy_object(Key="k", CopySource=source)
    assert restored["CopySourceVersionId"] == old and files.read("k") == PART + b"end"
    for version in [restored["VersionId"], new]:
        files.delete("k", version)
    assert files.read("k", PartNumber=2) == b"end"
    assert files.delete_object_tagging(**target)["VersionId"] == old and files.tags("k") == {}


def test_the_manuals_example(mini):
    [code, _], names = snippets("docs/versions.md", "python"), {"s3": aws(mini)}
    exec(code, names)
    assert names["body"] == b"first"


def test_an_id_is_good_only_for_its_own_key(files):
    version, _ = files.put("a", b"a"), files.put("b", b"b")
    with refused("NoSuchVersion"):
        files.read("b", version)
    files.delete("b", version)
    for call in [files.read, files.delete]:
        with refused("InvalidArgument"):
            call("a", "../../catalog.db")
    marker = {"Bucket": "files", "Key": "a", "VersionId": files.delete("a")["VersionId"]}
    with refused("InvalidRequest"):
        files.copy_object(Key="c", CopySource=marker)
    assert (files.history("a"), files.history("b")) == ([None, b"a"], [b"b"])


def test_listings_page_through_versions_markers_and_prefixes(mini):
    files, rng, written = Files(aws(mini)), random.Random(0), []
    keys = ["a", "a b+é", "d/1", "d/2", "e/1", "z"]
    written += [(key, files.put(key) or "null") for key in keys[::2]]
    files.versioning()
    for key in rng.choices(keys, k=40):
        written.append(
            (key, files.put(key) if rng.random() < 0.7 else files.delete(key)["VersionId"])
        )
    written.reverse()
    expected = sorted(written, key=lambda it: it[0].encode())
    listed = files.listed()
    assert [(it["Key"], it["VersionId"]) for it in listed] == expected
    assert [it["Key"] for it in listed if it["IsLatest"]] == keys
    in_one_page = re.findall(
        r"<VersionId>(\w+)<", send(mini, "GET", "/files?versions").data.decode()
    )
    assert in_one_page == [version for _, version in expected]

    paginator = files.s3.get_paginator("list_object_versions")
    rolled_up = paginator.paginate(Bucket="files", Delimiter="/", MaxKeys=3).build_full_result()
    assert rolled_up["CommonPrefixes"] == [{"Prefix": "d/"}, {"Prefix": "e/"}]
    assert len(rolled_up["Versions"] + rolled_up["DeleteMarkers"]) == sum(
        "/" not in it[0] for it in expected
    )

    with refused("BucketNotEmpty"):
        files.delete_bucket()
    for page in paginator.paginate(Bucket="files", MaxKeys=4):
        doomed = page.get("Versions", []) + page.get("DeleteMarkers", [])
        batch = [{"Key": it["Key"], "VersionId": it["VersionId"]} for it in doomed]
        assert "Errors" not in files.delete_objects(Delete={"Objects": batch})
    files.delete_bucket()
    files.create_bucket()
    assert "Status" not in files.get_bucket_versioning() and files.put("k") is None


def test_a_batch_adds_markers_and_removes_versions(files):
    old, _ = files.put("a", b"old"), files.put("a", b"new")
    batch = [
        {"Key": "a"},
        {"Key": "a", "VersionId": old},
        {"Key": "never"},
        {"Key": "a", "VersionId": "?"},
    ]
    reply = files.delete_objects(Delete={"Objects": batch})
    assert [it.get("DeleteMarker") for it in reply["Deleted"]] == [True, None, True]
    assert [it["Code"] for it in reply["Errors"]] == ["InvalidArgument"]
    assert (files.history("a"), files.history("never")) == ([None, b"new"], [None])


def test_of_racing_conditional_writes_one_wins_and_the_others_leave_nothing(files):
    def attempt(condition):
        try:
            return files.put_object(Key="k", Body=random.randbytes(8), **condition)["ETag"]
        except ClientError as error:
            assert error.response["Error"]["Code"] == "PreconditionFailed"
            assert error.response["Error"]["Condition"].replace("-", "") in condition

    with ThreadPoolExecutor(8) as pool:
        for _ in range(10):
            [etag] = filter(None, pool.map(attempt, [{"IfNoneMatch": "*"}] * 8))
            [etag] = filter(None, pool.map(attempt, [{"IfMatch": etag}] * 8))
            files.delete("k")
    assert [body is None for body in files.history("k")] == [True, False, False] * 10


def test_a_reader_always_gets_the_bytes_of_the_version_that_it_is_told(files):
    bodies = {files.put("k", b"first"): b"first"}

    def write(n):
        for step in range(40):
            body = f"{n}-{step}".encode()
            bodies[version := files.put("k", body)] = body
            files.delete("k", files.delete("k")["VersionId"] if step % 4 == 0 else version)

    def read(_):
        seen = []
        for _ in range(150):
            try:
                reply = files.get_object(Key="k")
                seen.append((reply["VersionId"], reply["Body"].read()))
            except ClientError as error:
                assert error.response["ResponseMetadata"]["HTTPHeaders"]["x-amz-delete-marker"]
        return seen

    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(read, n) for n in range(2)]
        list(pool.map(write, range(3)))
    assert all(bodies[version] == body for it in readers for version, body in it.result())
    assert len(files.history("k")) == 1 + 3 * 10


def test_versions_outlive_the_index_and_the_catalog(mini, files):
    files.upload("k", PART, b"end", Tagging="a=b")
    files.put("k", b"new", ContentType="text/plain", Tagging="c=d")
    files.put("gone", b"x"), files.delete("gone")
    before = files.listed()
    lose(mini, "index.db")
    assert files.listed() == before
    assert files.list_objects_v2()["Contents"][0]["ETag"] == before[2]["ETag"]
    assert (files.head_object(Key="k")["ContentType"], files.tags("k")) == (
        "text/plain",
        {"c": "d"},
    )
    assert files.read("k", before[3]["VersionId"], PartNumber=2) == b"end"

    lose(mini, "catalog.db")
    assert files.listed() == before and files.get_bucket_versioning()["Status"] == "Suspended"


def test_direct_edits_lose_no_older_version(mini, files):
    top = mini.data / "buckets/files"
    ids = {
        key: [files.put(key, b"1"), files.put(key, b"2")] for key in ["edited", "removed", "hidden"]
    }
    files.delete("hidden")
    (top / "edited").write_bytes(b"by hand")
    (top / "removed").unlink()
    for name in ["hidden", "copied"]:
        (top / name).write_bytes(b"copied in")
    expected = {
        "edited": [b"by hand", b"1"],
        "removed": [None, b"1"],
        "hidden": [b"copied in", None, b"2", b"1"],
        "copied": [b"copied in"],
    }
    assert {key: files.history(key) for key in expected} == expected
    with refused("NoSuchVersion"):
        files.read("edited", ids["edited"][1])
    for key, history in expected.items():
        files.put(key, b"3")
        assert files.history(key) == [b"3", *history]


def test_a_bucket_without_plain_files_outlives_a_backup_that_drops_empty_directories(mini, files):
    files.put("k", b"hidden"), files.delete("k"), files.put("in//the overflow", b"kept")
    mini.stop()
    (mini.data / "buckets/files").rmdir()
    mini.start()
    assert files.history("k") == [None, b"hidden"] and files.put("k")
    assert files.read("in//the overflow") == b"kept"


@pytest.mark.parametrize("size", [10, 1 << 20])
def test_a_bucket_on_a_disk_of_its_own_keeps_versions(start, size):
    mini = start()
    mini.stop()
    with mounted(mini.data / "buckets/files") as top:
        mini.start()
        files, bodies = Files(aws(mini)).versioning(), [bytes([n]) * size for n in range(3)]
        ids = [files.put("d/k", body) for body in bodies]
        marker = files.delete_objects(Delete={"Objects": [{"Key": "d/k"}]})["Deleted"][0]
        assert files.history("d/k") == [None, *reversed(bodies)]
        for version in [marker["DeleteMarkerVersionId"], ids[2]]:
            files.delete("d/k", version)
        assert (top / "d/k").read_bytes() == bodies[1] and files.history("d/k") == bodies[1::-1]
        assert files.head_object(Key="d/k")["VersionId"] == ids[1] and len(archived(mini)) == 1
        mini.stop()


def test_on_a_full_disk_a_write_changes_nothing_and_deleting_versions_makes_room(small_disk):
    mini = small_disk("-bucket=files")
    files, body = Files(aws(mini)).versioning(), bytes(1 << 20)
    ids = [files.put("k", body + bytes([n])) for n in range(3)]
    eventually(lambda: (mini.data / "reserve").exists())
    for version in [ids[0], ids[2]]:
        fill(mini.data)
        with refused("InsufficientStorage"):
            files.put("k", body)
        files.delete("k", version)
    files.put("k", b"fits")
    assert files.history("k") == [b"fits", body + b"\1"]
