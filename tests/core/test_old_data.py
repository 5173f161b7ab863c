"""What a release stored opens whole in every later one."""

import json
import os
import re
import shutil
import sqlite3
from contextlib import closing, suppress

import lance
import pytest
from bucket_helpers import Files
from clients import aws, namespace, refused
from data_dirs import ARCHIVES, part, survey, unpack
from disks import MIB, fill
from iceberg_clients import files_in, iceberg, ids_in
from iceberg_clients import rows as iceberg_rows
from lance_helpers import ML, declare, fails, read, register, rows, write
from mini_fixture import Mini
from pyiceberg.exceptions import ForbiddenError
from transfer_helpers import succeeds

RELEASES = ["5d12968", "81e5cd8"]


@pytest.fixture(params=RELEASES)
def opened(request, tmp_path):
    """A server on that release's directory, and what the release itself answered."""
    expected = json.loads((ARCHIVES / f"{request.param}.json").read_text())
    for path in unpack(ARCHIVES / f"{request.param}.tar.xz", tmp_path / "data"):
        del expected[f"object {path.removeprefix('buckets/')}"]
    mini = Mini(tmp_path)
    yield mini, expected
    mini.stop()
    assert "panicked" not in mini.log.read_text()


def assert_holds(mini, expected):
    found = survey(mini)
    assert sorted(found) == sorted(expected)
    for name, value in expected.items():
        if name.startswith("iceberg namespace"):
            # A later release may report properties of its own beside the stored ones.
            assert found[name]["properties"].items() >= value["properties"].items(), name
        else:
            assert found[name] == value, name


def test_everything_is_there_at_the_first_start_and_the_next(opened):
    mini, expected = opened
    assert_holds(mini, expected)
    mini.stop()
    mini.start("-bucket=files", "-tableBucket=warehouse,vectors:LANCE")
    assert_holds(mini, expected)


def test_no_bucket_or_version_comes_to_have_a_public_acl(opened):
    s3, acls = aws(opened[0]), []
    for bucket in (Files(s3, it["Name"]) for it in s3.list_buckets()["Buckets"]):
        acls.append(bucket.get_bucket_acl())
        for it in bucket.list_object_versions().get("Versions", []):
            acls.append(bucket.get_object_acl(Key=it["Key"], VersionId=it["VersionId"]))
    assert len(acls) > 10
    assert {grant["Permission"] for it in acls for grant in it["Grants"]} == {"FULL_CONTROL"}


def on_a_full_disk(small_disk, release):
    """A stopped server on that release's directory, and the file that fills the disk."""
    mini = small_disk(mib=96)
    mini.stop()
    for path in mini.data.iterdir():
        path.rmdir() if path.is_dir() else path.unlink()
    unpack(ARCHIVES / f"{release}.tar.xz", mini.data)
    (mini.data / "reserve").unlink(missing_ok=True)
    return mini, fill(mini.data)


@pytest.mark.parametrize("release", RELEASES)
def test_it_opens_even_on_a_full_disk_by_its_reserve(small_disk, release):
    mini, filler = on_a_full_disk(small_disk, release)
    os.truncate(filler, filler.stat().st_size - MIB)
    fill(mini.data, "reserve")
    mini.start()
    assert "files" in [it["Name"] for it in aws(mini).list_buckets()["Buckets"]]
    assert read(namespace(mini), [*ML, "renamed"]) == [7]


@pytest.mark.parametrize("release", RELEASES)
def test_without_a_reserve_it_is_left_as_it_was_and_says_what_to_free(
    small_disk, release, tmp_path
):
    mini, filler = on_a_full_disk(small_disk, release)
    with pytest.raises(RuntimeError, match="disk full: cannot upgrade") as caught:
        mini.start()
    copy = shutil.copytree(mini.data, tmp_path / "copy", ignore=lambda *_: ["filler", "buckets"])
    assert stored_format(copy) < 3
    kib = float(re.search(r"Free ([\d.]+) KiB", str(caught.value))[1])
    os.truncate(filler, filler.stat().st_size - int(kib * 1024))
    mini.start()
    assert read(namespace(mini), [*ML, "renamed"]) == [7]


def stored_format(path, name="catalog.db"):
    with closing(sqlite3.connect(path / name)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_the_catalog_is_backed_up_and_migrated_at_the_first_start(opened):
    opened[0].stop()
    assert stored_format(opened[0].data) == 3
    assert stored_format(opened[0].data, "catalog.db.before-upgrade") in (1, 2)


def test_its_objects_become_null_versions(opened):
    files = Files(aws(opened[0]))
    before = {key: files.read(key) for key in files.current()}
    files.versioning()
    for key, body in before.items():
        files.put(key, b"new")
        assert files.read(key, "null") == body


def test_buckets_keep_their_formats_and_tables_their_locations(opened):
    ns = namespace(opened[0])
    with fails("INVALID_INPUT"):
        declare(ns, ["warehouse", "t"])
    for name in ["old_name", "deregistered"]:
        assert write(ns, [*ML, name], 10).location.startswith(f"s3://vectors/ml/{name}-")
    assert read(ns, [*ML, "renamed"]) == [7]


def test_work_goes_on_where_it_stopped(opened):
    mini, before = opened
    s3, ns, upload = aws(mini), namespace(mini), before["upload files/unfinished.bin"]
    target = {"Bucket": "files", "Key": "unfinished.bin", "UploadId": upload["UploadId"]}
    sent = s3.upload_part(**target, PartNumber=3, Body=part(3), ChecksumAlgorithm="CRC32")
    parts = [
        {"PartNumber": number, "ETag": it["ETag"], "ChecksumCRC32": it["ChecksumCRC32"]}
        for number, it in enumerate([*upload["parts"][:2], sent, upload["parts"][2]], 1)
    ]
    s3.complete_multipart_upload(**target, MultipartUpload={"Parts": parts})
    register(ns, [*ML, "back"], "s3://vectors/ml/deregistered")
    for name in ["back", "written", "renamed", "undeclared", "declared"]:
        lance.write_dataset(rows(20), namespace_client=ns, table_id=[*ML, name], mode="append")
    iceberg(mini).load_table("ns.events").append(iceberg_rows(4))
    for key in ["folder/", "file/below", "folded/KEY"]:
        etag = before[f"object files/{key}"]["ETag"]
        s3.put_object(Bucket="files", Key=key, Body=b"new", IfMatch=etag)
    s3.delete_object(Bucket="files", Key="a//b")

    after = survey(mini)
    assert {name for name in before if name not in after} == {
        "upload files/unfinished.bin",
        "object files/a//b",
        "object vectors/ml/deregistered/.lance-deregistered",
    }
    mini.process.kill()
    mini.stop()
    mini.start()
    assert_holds(mini, after)

    s3, ns = aws(mini), namespace(mini)
    whole = s3.get_object(Bucket="files", Key="unfinished.bin")
    assert whole["Body"].read() == part(1) + part(2) + part(3) + part(4, 100)
    assert (whole["ContentType"], whole["Metadata"]) == ("video/mp4", {"take": "2"})
    assert after["object files/unfinished.bin"]["tags"] == [{"Key": "cut", "Value": "final"}]
    assert after["object files/folded/key"] == before["object files/folded/key"]
    assert s3.get_object(Bucket="files", Key="folded/KEY")["Body"].read() == b"new"
    assert read(ns, [*ML, "back"]) == [8, 9, 20]
    assert read(ns, [*ML, "written"]) == [1, 2, 3, 20]
    assert read(ns, [*ML, "declared"]) == [20]
    assert ids_in(iceberg(mini).load_table("ns.events")) == [1, 2, 3, 4]


@pytest.mark.parametrize("opened", ["81e5cd8"], indirect=True)
def test_its_snapshot_restores_and_so_does_the_state_that_it_replaced(opened):
    mini, latest = opened
    succeeds(mini, "snapshot", "restore", "midway")
    assert_holds(mini, json.loads((ARCHIVES / "81e5cd8.midway.json").read_text()))
    succeeds(mini, "snapshot", "restore", "auto-1")
    assert_holds(mini, {name: it for name, it in latest.items() if not name.startswith("upload")})


@pytest.mark.parametrize("restores", [False, True])
@pytest.mark.parametrize("opened", ["81e5cd8"], indirect=True)
def test_its_locks_policies_and_claims_on_files_still_bind(opened, restores):
    mini = opened[0]
    if restores:
        succeeds(mini, "snapshot", "restore", "midway")
    kept, catalog = Files(aws(mini), "kept"), iceberg(mini)
    for version in [it["VersionId"] for it in kept.listed(Prefix="notes")[-3:-1]]:
        with refused("AccessDenied"):
            kept.delete("notes", version)
    with refused("AccessDenied"):
        kept.put("closed/k")
    with pytest.raises(ForbiddenError):
        catalog.purge_table("ns.guarded")

    catalog.purge_table("ns.moved"), catalog.purge_table("ns.successor")
    assert files_in(mini, "s3://warehouse/ns/moved") == []
    assert files_in(mini, "s3://warehouse/elsewhere") == []
    left = files_in(mini, "s3://warehouse/ns/dropped")
    last = max(it for it in left if it.endswith(".metadata.json"))
    assert ids_in(catalog.register_table("ns.back", f"s3://warehouse/ns/dropped/{last}")) == [3]


@pytest.mark.parametrize("action", ["crash", "error", "full"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_failure_at_any_step_of_the_migration_loses_nothing(tmp_path, control, release, action):
    """Each start gets one step further than the last, and fails there."""
    expected = json.loads((ARCHIVES / f"{release}.json").read_text())
    for path in unpack(ARCHIVES / f"{release}.tar.xz", tmp_path / "data"):
        del expected[f"object {path.removeprefix('buckets/')}"]
    control.arm("migration.backup", action)
    # In a copy, since on a full disk the migration goes ahead without a backup.
    copy = shutil.copytree(tmp_path / "data", tmp_path / "copy/data", symlinks=True).parent
    with suppress(RuntimeError):
        Mini(copy, env=control.env).stop()
    assert control.has_fired()
    mini = Mini(copy)
    assert_holds(mini, expected)
    mini.stop()
    assert (mini.data / "catalog.db.before-upgrade").exists() == (action != "full")

    failures = 0
    for skip in [0, 1, 1, 1]:
        for point in ["migration.step", "migration.commit"]:
            control.arm(point, action, skip if point == "migration.step" else 0)
            with suppress(RuntimeError):
                Mini(tmp_path, env=control.env).stop()
            failures += control.has_fired()
    assert failures
    mini = Mini(tmp_path)
    assert_holds(mini, expected)
    mini.stop()
