"""`mini export` to a file of Parquet or JSON lines."""

import datetime
import io
import json
import math
import random

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clients import lance_db, namespace
from disks import mounted
from far_helpers import second_mini
from iceberg_clients import iceberg, table_with
from iceberg_maintenance import delete_by_equality
from lance_helpers import ids_in, rows
from transfer_helpers import complaint, opened, succeeds

# Two parts.
LARGE = pa.table({"data": [random.Random(it).randbytes(1 << 20) for it in range(18)]})


@pytest.fixture
def exported(mini, tmp_path):
    def export(table, *flags, ending="parquet"):
        path = tmp_path / f"out/{len(list(tmp_path.glob('out/*')))}.{ending}"
        succeeds(mini, "export", table, path, *flags)
        return pq.read_table(path) if ending == "parquet" else path

    return export


def test_any_version_tag_or_branch_of_lance(mini, exported, tmp_path):
    lance_db(mini, "/vectors").create_table("t", rows(1, 2))
    table = opened(mini, "vectors/t")
    table.tags.create("first", 1)
    table.create_branch("side").insert(rows(9))
    table.tags.create("aside", ("side", 2))
    table.insert(rows(3))
    table.delete("id = 1")
    table.delete("true")
    assert exported("vectors/t", "-version=3") == rows(2, 3)
    assert exported("vectors/t") == rows()
    assert exported("vectors/t", ending="jsonl").read_text() == ""
    for flag, ids in [
        ("-tag=first", [1, 2]),
        ("-tag=aside", [1, 2, 9]),
        ("-branch=side", [1, 2, 9]),
    ]:
        assert ids_in(exported("vectors/t", flag)) == ids

    export = ["export", "vectors/t", tmp_path / "new.parquet"]
    assert "no version 8" in complaint(mini, *export, "-version=8", "-dry-run")
    assert "last" in complaint(mini, *export, "-tag=last")
    assert "Would export" in succeeds(mini, *export, "-dry-run")
    assert "such as vectors/t" in complaint(mini, "export", "vectors", export[2])
    assert "exists already" in complaint(mini, *export[:2], tmp_path / "out/0.parquet")
    assert "not as .csv" in complaint(mini, *export[:2], tmp_path / "new.csv")
    assert "are for a target that ends" in complaint(mini, *export[:2], tmp_path / "new", "-tag=a")
    assert [it.name for it in tmp_path.iterdir()] == ["out"]


def test_any_snapshot_of_iceberg_with_its_own_schema(mini, exported, tmp_path):
    table = table_with(iceberg(mini), "shop.t", 1, 2)
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "first").commit()
    delete_by_equality(table, 1)
    table.refresh().update_schema().rename_column("id", "key").commit()
    assert exported("warehouse/shop/t").to_pydict() == {"key": [2]}
    for flag in [f"-version={first}", "-tag=first"]:
        assert exported("warehouse/shop/t", flag).to_pydict() == {"id": [1, 2]}
    export = ["export", "warehouse/shop/t", tmp_path / "t.jsonl"]
    assert "no snapshot 5" in complaint(mini, *export, "-version=5")
    assert 'no tag or branch "x"' in complaint(mini, *export, "-tag=x")


def test_values_come_back_as_they_were(mini, exported):
    table = pa.table(
        {
            "text": ['a "b"\nc', None, "é"],
            "float": [math.inf, None, -math.inf],
            "vector": pa.array([[0.1, math.nan]] * 3, pa.list_(pa.float32(), 2)),
            "day": [datetime.date(2024, 2, 29)] * 3,
            "at": pa.array([0, 1, None], pa.timestamp("us", "UTC")),
            "nested": [{"a": [1]}, None, {"a": []}],
        }
    )
    lance_db(mini, "/vectors").create_table("t", table.slice(0, 0))
    opened(mini, "vectors/t").insert(table)
    assert repr(exported("vectors/t").to_pylist()) == repr(table.to_pylist())
    lines = exported("vectors/t", ending="jsonl")
    assert json.loads(lines.read_text().splitlines()[1])["text"] is None
    assert '"vector":[0.1,NaN]' in lines.read_text()
    succeeds(mini, "import", lines, "vectors", "-name=t", "-mode=append")
    assert repr(opened(mini, "vectors/t").to_table().to_pylist()) == repr(table.to_pylist() * 2)


def test_blobs_and_json_are_written_whole_and_load_again(mini, exported, tmp_path):
    schema = pa.schema([lance.blob_field("blob"), pa.field("doc", pa.json_())])
    table = pa.table(
        [lance.blob_array([b"x" * 100_000]), pa.array(['{"a":1}'], pa.json_())], schema=schema
    )
    ids = {"namespace_client": namespace(mini), "table_id": ["vectors", "t"]}
    lance.write_dataset(table, data_storage_version="2.2", **ids)
    row = {"blob": b"x" * 100_000, "doc": '{"a":1}'}
    assert exported("vectors/t").to_pylist() == [row]
    succeeds(mini, "import", tmp_path / "out/0.parquet", "vectors", "-name=t", "-mode=append")
    assert exported("vectors/t").to_pylist() == [row, row]


def test_a_file_in_a_bucket_appears_whole_or_not_at_all(mini, tmp_path):
    lance_db(mini, "/vectors").create_table("t", LARGE)
    export = ["export", "vectors/t", "s3://prod/out/t.parquet"]
    with second_mini() as far:
        far.env["HOME"] = str(tmp_path)
        with far.server.fault("UploadPart", do="hold") as hold, far.running(mini, *export):
            hold.wait_until_held()
        assert far.objects() == {}
        with far.server.fault("CompleteMultipartUpload", do="lost-reply", times=1):
            assert "18 rows" in far.succeeds(mini, *export)
        body = far.s3.get_object(Bucket="prod", Key="out/t.parquet")["Body"].read()
        assert pq.read_table(io.BytesIO(body)) == LARGE
        assert "Uploads" not in far.s3.list_multipart_uploads(Bucket="prod")
        assert "exists already" in far.complaint(mini, *export)


def test_a_failure_leaves_no_file(mini, tmp_path):
    lance_db(mini, "/vectors").create_table("t", LARGE)
    with mounted(tmp_path / "small", 8):
        assert "No space" in complaint(mini, "export", "vectors/t", tmp_path / "small/t.parquet")
        assert not list(tmp_path.glob("small/*.parquet")) + list(tmp_path.glob("small/.mini*"))
    first = set(mini.data.glob("buckets/vectors/*/data/*"))
    opened(mini, "vectors/t").insert(LARGE.slice(0, 1))
    [last] = set(mini.data.glob("buckets/vectors/*/data/*")) - first
    last.unlink()
    complaint(mini, "export", "vectors/t", tmp_path / "out/t.jsonl")
    assert not list(tmp_path.glob("out/*"))
