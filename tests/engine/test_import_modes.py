"""`mini import -mode`, which loads rows into a table that is there."""

import datetime
import decimal
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bucket_helpers import Files
from clients import aws, identities_flag, keys_for, lance_db, namespace
from disks import fill
from iceberg_clients import attached, iceberg, table_with
from iceberg_clients import ids_in as iceberg_ids
from iceberg_maintenance import delete_by_equality
from lance_helpers import declare, ids_in, keys_under, rows
from mini_lakehouse import Server, TransferError
from table_policies import Policies
from transfer_helpers import complaint, opened, succeeds

TYPED = pa.schema(
    [
        pa.field("id", pa.int32(), nullable=False),
        ("zip", pa.string()),
        ("price", pa.decimal128(20, 2)),
        ("at", pa.timestamp("s")),
        ("vector", pa.list_(pa.float64(), 2)),
        ("size", pa.struct([("w", pa.int16()), ("h", pa.int16())])),
    ]
)
UNFIT = {
    "id,colour\n1,red\n": 'no column "colour"',
    "zip\nx\n": 'needs a value in column "id"',
    "id,zip\n,x\n": '"id" takes no null',
    "id\n1.5\n": '"1.5" would change',
    "id\n3000000000\n": "3000000000",
    "id,price\n1,0.125\n": "would change",
    "id,at\n1,2024-01-01 00:00:00.5\n": "would change",
    "id,at\n1,1700000000\n": "int64 in the files",
    'id,vector\n1,"[1.5, 2, 3]"\n': '"vector" is float64[2]',
    "id,size\n1,big\n": "string in the files",
}


@pytest.fixture
def file(tmp_path):
    def write(name, contents):
        if isinstance(contents, str):
            (tmp_path / name).write_text(contents)
        else:
            pq.write_table(contents, tmp_path / name)
        return tmp_path / name

    return write


def test_each_mode_is_one_commit(mini, file):
    load = ["import", file("t.csv", "id,name\n1,a\n2,b\n"), "vectors/ml"]
    succeeds(mini, *load, "-mode=append")
    assert "-mode=append, overwrite or merge:KEY" in complaint(mini, *load)
    shards = [file("0.csv", "name,id\nc,3\n"), file("1.csv", "id,name\n4,d\n")]
    said = succeeds(mini, "import", *shards, "vectors/ml/t", "-mode=append")
    assert "Imported into vectors/ml/t: 2 rows, as version 2" in said
    file("t.csv", "id,name\n2,B\n5,e\n")
    assert "Would import 1 file" in succeeds(mini, *load, "-mode=merge:id", "-dry-run")
    assert "2 rows (1 updated), as version 3" in succeeds(mini, *load, "-mode=merge:id")
    assert opened(mini, "vectors/ml/t").to_table().sort_by("id")["name"].to_pylist() == [*"aBcde"]
    file("t.csv", "other\n7\n")
    succeeds(mini, *load, "-mode=overwrite")
    table = opened(mini, "vectors/ml/t")
    assert (table.version, table.to_table().to_pylist()) == (4, [{"other": 7}])
    assert table.checkout_version(3).count_rows() == 5


def test_values_take_the_tables_types(mini, file):
    lance_db(mini, "/vectors").create_table("t", schema=TYPED)
    csv = (
        'vector,id,zip,price,at\n"[0.1, 0.123456789012]",1,1.50,123456789012345678.91,2024-01-31\n'
    )
    said = succeeds(mini, "import", file("t.csv", csv), "vectors", "-mode=append")
    assert 'lack column "size"' in said and "float32" not in said
    line = '{"id": 2, "size": {"h": 4, "w": 3}, "zip": 10115, "price": 0.5, "vector": [1, 2]}'
    succeeds(mini, "import", file("t.jsonl", line), "vectors", "-mode=append")
    table = opened(mini, "vectors/t").to_table()
    assert table.schema == TYPED
    assert table.to_pydict() == {
        "id": [1, 2],
        "zip": ["1.50", "10115"],
        "price": [decimal.Decimal("123456789012345678.91"), decimal.Decimal("0.5")],
        "at": [datetime.datetime(2024, 1, 31), None],
        "vector": [[0.1, 0.123456789012], [1.0, 2.0]],
        "size": [None, {"w": 3, "h": 4}],
    }


def test_a_value_that_would_change_is_refused(mini, file):
    lance_db(mini, "/vectors").create_table("t", schema=TYPED)
    before = keys_under(mini)
    for text, cause in UNFIT.items():
        assert cause in complaint(mini, "import", file("t.csv", text), "vectors", "-mode=append")
    assert keys_under(mini) == before


def test_a_merge_needs_distinct_keys_and_keeps_other_columns(mini, file):
    old = pa.table({"a": [1, 1], "b": ["x", "y"], "n": [0, 0], "kept": [8, 9]})
    lance_db(mini, "/vectors").create_table("t", old)
    merge = ["import", file("t.csv", ""), "vectors", "-mode=merge:a,b"]
    for text, cause in [
        ("a,b,n\n2,x,1\n2,x,2\n", '"2,x" more than once'),
        ("a,b,n\n,x,1\n", "is null"),
        ("a,n\n1,1\n", 'no column "b"'),
    ]:
        file("t.csv", text)
        assert cause in complaint(mini, *merge)
    file("t.csv", "a,b,n\n1,y,5\n2,x,6\n")
    succeeds(mini, *merge)
    table = opened(mini, "vectors/t")
    found = table.to_table().sort_by("n")
    assert (table.version, found["n"].to_pylist()) == (2, [0, 5, 6])
    assert found["kept"].to_pylist() == [8, 9, None]


@pytest.mark.parametrize("mode", ["-mode=append", "-mode=merge:id"])
@pytest.mark.parametrize("target", ["vectors/ml", "warehouse/ml"])
def test_a_late_change_of_type_loads_each_row_once(mini, file, target, mode):
    succeeds(mini, "import", file("t.csv", "id,x,text\n-1,0.5,a\n"), target)
    lines = "".join(f"{id},1,{'a' * 1000}\n" for id in range(12_000))
    text = f"id,x,text\n{lines}-2,0.25,a\n"
    assert "12,001 rows" in succeeds(mini, "import", file("t.csv", text), target, mode)
    if target.startswith("vectors"):
        values = opened(mini, "vectors/ml/t").to_table()["x"]
    else:
        values = iceberg(mini).load_table("ml.t").scan().to_arrow()["x"]
    assert sum(values.to_pylist()) == 12_000.75


def test_a_declared_table_is_written_and_a_lance_source_is_refused(mini, file, tmp_path):
    declare(namespace(mini), ["vectors", "t"])
    succeeds(mini, "import", file("t.parquet", rows(1)), "vectors", "-mode=merge:id")
    lance.write_dataset(rows(2), tmp_path / "t.lance")
    said = complaint(mini, "import", tmp_path / "t.lance", "vectors", "-mode=append")
    assert "-mode is for files" in said and ids_in(opened(mini, "vectors/t").to_table()) == [1]


@pytest.mark.parametrize("version", ["1", "2"])
def test_iceberg_takes_a_snapshot_for_each(mini, file, version):
    table = table_with(iceberg(mini), "shop.t", 1, 2, properties={"format-version": version})
    if version == "2":
        delete_by_equality(table, 3)
    load = ["import", file("t.csv", "id\n3\n"), "warehouse/shop"]
    said = succeeds(mini, *load, "-mode=append")
    appended = table.refresh().current_snapshot()
    assert f"1 row, as snapshot {appended.snapshot_id}" in said
    assert attached(mini).sql("FROM lake.shop.t ORDER BY id").fetchall() == [(1,), (2,), (3,)]
    assert version == "2" or appended.summary["total-records"] == "3"

    file("t.csv", "id\n7\n")
    succeeds(mini, *load, "-mode=overwrite")
    summary = table.refresh().current_snapshot().summary
    assert (summary["total-records"], summary["deleted-records"]) == ("1", "3")
    table.append(pa.table({"id": [8]}))
    assert iceberg_ids(table) == [7, 8]


def test_loads_at_once_lose_no_row(mini, file):
    lance_db(mini, "/vectors/ml").create_table("t", pa.table({"id": [0]}))
    lake = attached(mini)
    lake.sql("CREATE SCHEMA lake.ml")
    lake.sql("CREATE TABLE lake.ml.t (id BIGINT) WITH ('format-version' = 3)")
    lake.sql("INSERT INTO lake.ml.t VALUES (0)")

    def load(id):
        for bucket in ["vectors", "warehouse"]:
            path = file(f"{id}.csv", f"id\n{id}\n")
            succeeds(mini, "import", path, f"{bucket}/ml/t", "-mode=append")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(load, range(1, 5)))
    assert ids_in(opened(mini, "vectors/ml/t").to_table()) == [*range(5)]
    found = attached(mini).sql("SELECT sum(id), count(DISTINCT _row_id) FROM lake.ml.t")
    assert found.fetchall() == [(10, 5)]


def test_a_load_is_undone_by_a_restore_in_a_versioned_bucket(mini, file):
    Files(aws(mini)).versioning()
    load = ["import", file("t.parquet", rows(1)), "files", "-mode=append"]
    succeeds(mini, *load)
    succeeds(mini, "snapshot", "save", "one")
    succeeds(mini, *load)
    succeeds(mini, "snapshot", "restore", "one")
    file("t.parquet", rows(2))
    assert "as version 2" in succeeds(mini, *load)
    assert ids_in(opened(mini, "files/t").to_table()) == [1, 2]


def test_a_mount_and_a_policy_keep_a_table_as_it_is(start, file, tmp_path):
    lance.write_dataset(rows(1), tmp_path / "mine/t.lance")
    flags = [f"-mount=mine={tmp_path}/mine", identities_flag(tmp_path, admin=["Admin"])]
    mini, path = start("-tableBucket=warehouse", *flags), file("t.csv", "id\n2\n")
    keys = keys_for("admin")
    env = {"AWS_ACCESS_KEY_ID": keys[0], "AWS_SECRET_ACCESS_KEY": keys[1]}
    assert "read-only" in complaint(mini, "import", path, "mine", "-mode=overwrite", env=env)
    table = table_with(iceberg(mini, keys), "shop.t", 1)
    policies = Policies(mini, "warehouse")
    policies.of_table("shop.t", policies.statement("Deny", "PutTableData", "GetTableData"))
    said = complaint(mini, "import", path, "warehouse/shop", "-mode=overwrite", env=env)
    assert "den" in said.lower()
    said = complaint(mini, "export", "warehouse/shop/t", tmp_path / "t.jsonl", env=env)
    assert "den" in said.lower()
    policies.api.delete_table_policy(**policies.table("shop.t"))
    assert iceberg_ids(table.refresh()) == [1]


@pytest.mark.parametrize("bucket", ["vectors", "warehouse"])
def test_a_full_disk_leaves_the_table_as_it_was(small_disk, file, bucket):
    mini = small_disk("-tableBucket=warehouse,vectors:LANCE", mib=32)
    load = ["import", file("t.csv", "id\n1\n"), f"{bucket}/ml", "-mode=append"]
    succeeds(mini, *load)
    before, filler = keys_under(mini, bucket=bucket), fill(mini.data)
    with filler.open("r+b") as it:
        it.truncate(filler.stat().st_size - (256 << 10))
    # Room for the file, and none for its rows.
    numbers = pa.table({"id": pa.array(range(1 << 40, 1 << 60, (1 << 39) + 12345))})
    options = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
    pq.write_table(numbers, load[1].with_suffix(".parquet"), **options)
    load[1] = load[1].with_suffix(".parquet")
    assert "disk full" in complaint(mini, *load)
    assert keys_under(mini, bucket=bucket) == before
    filler.unlink()
    assert "as " in succeeds(mini, *load)


def test_python_takes_a_mode_and_several_files(file):
    with Server(table_buckets={"vectors": "LANCE"}) as mini:
        mini.import_(file("t.parquet", rows(1)), "vectors/ml")
        shards = [file("a.parquet", rows(1, 2)), file("b.parquet", rows(3))]
        assert "(1 updated)" in mini.import_(shards, "vectors/ml/t", mode="merge:id")
        assert ids_in(mini.lancedb("vectors/ml").open_table("t").to_arrow()) == [1, 2, 3]
        with pytest.raises(TransferError, match="merge:KEY"):
            mini.import_(shards, "vectors/ml/t", mode="merge")
