"""Imports from a bucket and exports to one, where they meet the engine."""

import gzip
import io
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clients import eventually, lance_db
from far_helpers import history, printed, second_mini
from iceberg_clients import attached, iceberg
from lance_helpers import ids_in, rows
from maintenance_helpers import api, finish, outcomes
from pyiceberg.catalog import load_catalog
from transfer_helpers import opened


@pytest.fixture
def far():
    with second_mini(flags=["-maintenance=false"]) as it:
        yield it


def parquet(*ids):
    pq.write_table(pa.table({"id": ids}), file := io.BytesIO())
    return file.getvalue()


def test_rows_are_read_from_a_bucket(mini, far):
    files = {
        "shards/part-0.parquet": parquet(1, 2),
        "shards/part-1.parquet": parquet(3),
        "shards/README.md": b"# Shards",
        "shards/_SUCCESS": b"",
        "prices.csv.gz": gzip.compress(b"id;zip\n4;10115\n"),
        "events.jsonl": b'{"id": 5}\n',
    }
    for key, body in files.items():
        far.s3.put_object(Bucket="prod", Key=key, Body=body)
    assert "2 files" in far.succeeds(mini, "import", "s3://prod/shards", "vectors/ml", "-dry-run")
    far.succeeds(mini, "import", "s3://prod/shards/", "vectors/ml")
    assert ids_in(opened(mini, "vectors/ml/shards").to_table()) == [1, 2, 3]
    far.succeeds(mini, "import", "s3://prod/prices.csv.gz", "vectors/ml", "-text=zip")
    assert opened(mini, "vectors/ml/prices").to_table().to_pylist() == [{"id": 4, "zip": "10115"}]
    far.succeeds(mini, "import", "s3://prod/events.jsonl", "warehouse/shop")
    catalog = load_catalog("mini", uri=mini.url("iceberg"), warehouse="warehouse")
    assert ids_in(catalog.load_table("shop.events").scan().to_arrow()) == [5]


def test_a_glob_and_a_mode_take_rows_from_a_bucket(mini, far):
    for id, key in enumerate(
        ["logs/a/1.parquet", "logs/b/1.parquet", "logs/b/2.parquet", "hive/000"]
    ):
        far.s3.put_object(Bucket="prod", Key=key, Body=parquet(id))
    far.s3.put_object(Bucket="prod", Key="logs/b/notes.md", Body=b"x")
    far.s3.put_object(Bucket="prod", Key="odd[1].parquet", Body=parquet(9))
    far.succeeds(mini, "import", "s3://prod/logs/*/1.parquet", "vectors")
    assert ids_in(opened(mini, "vectors/logs").to_table()) == [0, 1]
    append = ["vectors", "-name=logs", "-mode=append"]
    assert "left out 1 file: b/notes.md" in far.succeeds(
        mini, "import", "s3://prod/logs/[b-z]", *append
    )
    for source in ["hive", "odd[1].parquet"]:
        far.succeeds(mini, "import", f"s3://prod/{source}", *append)
    assert ids_in(opened(mini, "vectors/logs").to_table()) == [0, 1, 1, 2, 3, 9]
    assert "nothing matches" in far.complaint(mini, "import", "s3://prod/logs/*.parquet", *append)
    assert "3 files" in far.succeeds(mini, "import", "s3://prod/logs/**/*.parquet", "files/raw")


def small_fragments(table):
    for id in range(2, 12):
        table.insert(rows(id))


@pytest.mark.parametrize("ending", ["finished", "killed"])
def test_maintenance_waits_for_an_export(start, control, far, ending):
    mini = start("-tableBucket=vectors:LANCE", "-maintenance=false", env=control.env)
    lance_db(mini, "/vectors").create_table("t", rows(1))
    small_fragments(opened(mini, "vectors/t"))
    expected = history(opened(mini, "vectors/t"))
    hold = far.server.fault("PutObject", do="hold", times=1)

    with far.running(mini, "export", "vectors", "s3://prod") as run:
        hold.wait_until_held()
        asked = api(mini, "run", {"id": "vectors/t", "retain": "0s"})["run"]
        time.sleep(1)
        progress = api(mini, "progress", run=asked)
        assert progress["activity"] == "vectors/t: an import or export is under way"
        assert history(opened(mini, "vectors/t")) == expected
        if ending == "killed":
            run.kill()
            control.advance(41)
        else:
            hold.end()
            assert run.wait() == 0 and history(far.open("t.lance")) == expected
        assert ("cleanup", "done") in outcomes(finish(mini, asked))


def test_automatic_maintenance_leaves_an_import_until_it_is_written_to(start, far):
    mini = start("-tableBucket=vectors:LANCE", "-maintenance.quiet=200ms")
    small_fragments(far.write("t.lance", rows(1)))
    far.succeeds(mini, "import", "s3://prod/t.lance", "vectors")
    # Tables are taken in turn, so once this one is compacted, the import has been looked at.
    lance_db(mini, "/vectors").create_table("own", rows(1))
    small_fragments(opened(mini, "vectors/own"))
    eventually(lambda: len(opened(mini, "vectors/own").get_fragments()) < 8)

    far.open("t.lance").insert(rows(12))
    far.succeeds(mini, "import", "s3://prod/t.lance", "vectors")
    assert history(opened(mini, "vectors/t")) == history(far.open("t.lance"))
    opened(mini, "vectors/t").insert(rows(13))
    eventually(lambda: len(opened(mini, "vectors/t").get_fragments()) == 1)


@pytest.mark.parametrize("version", [2, 3])
def test_icebergs_deletes_follow_their_data_files(start, mini, far, version):
    lake = attached(mini)
    lake.sql("CREATE SCHEMA lake.shop")
    lake.sql(f"CREATE TABLE lake.shop.t (id BIGINT) WITH ('format-version' = {version})")
    lake.sql("INSERT INTO lake.shop.t SELECT * FROM range(5)")
    lake.sql("DELETE FROM lake.shop.t WHERE id IN (1, 3)")
    said = far.succeeds(mini, "export", "warehouse/shop", "s3://prod/a/longer/way")
    assert [it for it in far.objects() if "deletes" in it]
    mini.stop()
    other = start("-tableBucket=warehouse")
    url = printed(said)
    far.succeeds(other, "import", url, "warehouse/eu")
    far.server.stop()
    assert attached(other).sql("FROM lake.eu.t ORDER BY id").fetchall() == [(0,), (2,), (4,)]
    assert ids_in(iceberg(other).load_table("eu.t").scan().to_arrow()) == [0, 2, 4]
