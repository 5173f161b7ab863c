"""`db://` on a plain bucket, whose versioning and archive classes a table bucket does not have."""

import lance
import pyarrow as pa
import pytest
from bucket_helpers import LONG_AGO, Files
from clients import aws, eventually, namespace, storage_options
from data_helpers import remote, sample
from lance_helpers import register
from lancedb import index
from sql_helpers import sql
from transfer_helpers import complaint, succeeds


@pytest.fixture
def mini(start):
    return start("-bucket=vectors", "-s3.lifecycle.day=1s")


@pytest.fixture
def files(mini):
    return Files(aws(mini), "vectors")


def ids(table):
    return sorted(table.search().to_arrow()["id"].to_pylist())


def fragmented(db, name="t"):
    table = db.create_table(name, sample(0, 2))
    for first in range(2, 16, 2):
        table.add(sample(first, first + 2))
    return table


def versions(files):
    """The bytes of every version that is no marker."""
    listed = [(it["Key"], it["VersionId"]) for it in files.listed(MaxKeys=1000) if "ETag" in it]
    return {it: files.read(*it) for it in listed}


def assert_keeps(files, before):
    after = versions(files)
    assert {it: after.get(it) for it in before} == before


def test_a_clone_in_a_versioned_bucket_outlives_its_source_and_all_of_its_versions(mini, files):
    files.versioning()
    source = fragmented(db := remote(mini))
    before = versions(files)
    clone = db.clone_table("clone", source.uri)
    clone.add(sample(16, 18)), source.delete("id < 8")
    assert (ids(clone), ids(source)) == ([*range(18)], [*range(8, 16)])
    db.drop_table("t"), assert_keeps(files, before)
    for it in files.listed(Prefix="t.lance/", MaxKeys=1000):
        files.delete(it["Key"], it["VersionId"])
    mini.stop(), mini.start()
    assert ids(remote(mini).open_table("clone")) == [*range(18)]


def test_a_clone_or_an_import_is_locked_as_any_write_and_replaces_no_version(mini, files):
    files.locking(Mode="COMPLIANCE", Days=1)
    source = fragmented(db := remote(mini))
    db.clone_table("clone", source.uri, source_version=1)
    before = versions(files)
    db.drop_table("clone")
    clone = db.clone_table("clone", source.uri)
    assert ids(clone) == [*range(16)]
    assert_keeps(files, before)
    succeeds(mini, "import", mini.data / "buckets/vectors/t.lance", "vectors", "-name=imported")
    for key in files.current():
        head = files.head_object(Key=key)
        assert head["ObjectLockMode"] == "COMPLIANCE" and head["VersionId"] != "null"


def test_a_write_in_parts_is_one_commit_of_versioned_files(mini, files):
    files.versioning()
    table = remote(mini).create_table("t", sample(0, 1))
    rows = pa.Table.from_batches(sample(1, 10).to_batches(3))
    assert (table.add(rows, write_parallelism=3).version, ids(table)) == (2, [*range(10)])
    written = [it for it in files.listed(MaxKeys=1000) if "/data/" in it["Key"]]
    assert len(written) == 4 and all("ETag" in it and it["VersionId"] != "null" for it in written)


def test_sql_optimize_and_cleanup_lose_no_row_or_version_until_a_rule_says_so(mini, files):
    files.versioning()
    table = fragmented(db := remote(mini))
    table.create_index("id", config=index.BTree())
    table.add(sample(16, 18))
    before = versions(files)
    table.optimize()
    assert table.cleanup_async(min_age_seconds=0).wait().old_versions > 0
    assert table.stats()["fragment_stats"]["num_fragments"] == 1
    assert_keeps(files, before)
    assert any(key not in files.current() for key, _ in before)

    files.rules({"NoncurrentVersionExpiration": {"NoncurrentDays": 1}, **LONG_AGO})
    eventually(lambda: all(it["IsLatest"] for it in files.listed(MaxKeys=1000)))
    assert sql(db, "SELECT count(*), sum(id) FROM t WHERE id > 1") == [(16, sum(range(2, 18)))]


def test_a_table_that_was_registered_among_archived_files_works_whole(mini, files, tmp_path):
    lance.write_dataset(sample(0, 8), tmp_path / "t", max_rows_per_file=2)
    for path in (it for it in tmp_path.rglob("*") if it.is_file()):
        files.put(f"old/{path.relative_to(tmp_path)}", path.read_bytes(), StorageClass="GLACIER")
    register(namespace(mini), ["vectors", "t"], "s3://vectors/old/t")
    table = (db := remote(mini)).open_table("t")
    assert sql(db, "SELECT sum(id) FROM t") == [(28,)]
    clone = db.clone_table("clone", table.uri)
    succeeds(mini, "export", "vectors/t", tmp_path / "out")
    table.optimize()
    assert table.stats()["fragment_stats"]["num_fragments"] == 1
    for uri in [table.uri, clone.uri, tmp_path / "out/t.lance"]:
        first = lance.dataset(uri, version=1, storage_options=storage_options(mini))
        assert first.to_table()["id"].to_pylist() == [*range(8)]
    assert ids(table) == [*range(8)]
    cloned = files.list_objects_v2(Prefix="clone")["Contents"]
    assert {it["StorageClass"] for it in cloned} == {"STANDARD"}


@pytest.mark.parametrize("action", ["crash", "error"])
def test_an_import_that_cannot_lock_its_files_says_so_and_is_whole(
    start, control, tmp_path, action
):
    mini = start("-bucket=vectors", env=control.env)
    Files(aws(mini), "vectors").locking(Mode="COMPLIANCE", Days=1)
    lance.write_dataset(sample(0, 4), tmp_path / "t", max_rows_per_file=1)
    control.arm("version.record", action, 2)
    complaint(mini, "import", tmp_path / "t", "vectors", "-name=t")
    mini.stop(), mini.start()
    assert control.has_fired() and ids(remote(mini).open_table("t")) == [*range(4)]
