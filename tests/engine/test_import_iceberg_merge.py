"""`mini import -mode=merge` into an Iceberg table."""

import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from clients import identities_flag, keys_for
from disks import fill
from iceberg_clients import attached, files_in, iceberg, ids_in, table_with
from iceberg_maintenance import delete_by_equality, live_files, run, unneeded_files
from table_policies import Policies
from transfer_helpers import complaint, succeeds


@pytest.fixture
def merge(tmp_path):
    def merge(mini, text, keys="id", expect=succeeds):
        path = tmp_path / f"{hash(text)}.csv"
        path.write_text(text)
        return expect(mini, "import", path, "warehouse/ns/t", f"-mode=merge:{keys}")

    return merge


def made(mini, columns, version=2, partitioning=""):
    lake = attached(mini)
    lake.sql("CREATE SCHEMA lake.ns")
    lake.sql(f"CREATE TABLE lake.ns.t ({columns}) {partitioning} WITH ('format-version'={version})")
    return lake


def found(mini, columns="*"):
    return attached(mini).sql(f"SELECT {columns} FROM lake.ns.t ORDER BY ALL").fetchall()


@pytest.mark.parametrize("version", ["1", "2"])
def test_only_the_files_with_a_key_are_rewritten(mini, merge, version):
    catalog, old = iceberg(mini), pa.table({"a": [1, 1], "b": ["x", "y"], "n": [0, 0], "c": [8, 9]})
    catalog.create_namespace("ns")
    table = catalog.create_table("ns.t", old.schema, properties={"format-version": version})
    table.append(pa.table({"a": [2, None], "b": ["y", "y"], "n": [0, 0], "c": [7, 6]}))
    (untouched,) = live_files(table)
    table.append(old)
    before = table.current_snapshot().snapshot_id
    assert '"2,x" more than once' in merge(mini, "a,b\n2,x\n2,x\n", "a,b", complaint)
    assert "2 rows (1 updated)" in merge(mini, "n,a,b\n5,1,y\n6,2,x\n", "a,b")

    assert found(mini) == [
        (1, "x", 0, 8),
        (1, "y", 5, 9),
        (2, "x", 6, None),
        (2, "y", 0, 7),
        (None, "y", 0, 6),
    ]
    assert untouched in live_files(table)
    snapshot = table.current_snapshot()
    assert (snapshot.parent_snapshot_id, snapshot.summary.operation.value) == (before, "overwrite")
    assert snapshot.summary["total-records"] == "5"
    assert table.scan(snapshot_id=before).to_arrow()["n"].to_pylist() == [0] * 4
    assert unneeded_files(mini, table) == []


def test_a_deleted_row_is_not_matched_and_a_new_one_is_not_deleted(mini, merge):
    table = table_with(iceberg(mini), "ns.t", 1, 2, 3)
    delete_by_equality(table, 2, 3, 4)
    assert "3 rows (1 updated)" in merge(mini, "id\n1\n2\n4\n")
    assert found(mini) == [(1,), (2,), (4,)] and ids_in(table.refresh()) == [1, 2, 4]


def test_rows_keep_their_lineage(mini, merge):
    lake = made(mini, "id BIGINT, name TEXT", version=3)
    lake.sql("INSERT INTO lake.ns.t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    lake.sql("DELETE FROM lake.ns.t WHERE id = 1")
    merge(mini, "id,name\n3,C\n4,d\n")
    *old, new = found(mini, "id, name, _row_id, _last_updated_sequence_number")
    assert old == [(2, "b", 1, 1), (3, "C", 2, 3)]
    assert new[2] > 2 and new[3] == 3
    # The deletion vector has gone with its file.
    assert len(live_files(iceberg(mini).load_table("ns.t"))) == 1


def test_only_new_rows_need_a_required_column(mini, merge):
    lake = made(mini, "id BIGINT, name TEXT NOT NULL, n BIGINT")
    lake.sql("INSERT INTO lake.ns.t VALUES (1, 'a', 0), (1, 'b', 0)")
    assert "1 row (2 updated)" in merge(mini, "id,n\n1,5\n")
    assert 'a value in column "name"' in merge(mini, "id,n\n1,6\n2,6\n", expect=complaint)
    assert found(mini) == [(1, "a", 5), (1, "b", 5)]
    assert unneeded_files(mini, iceberg(mini).load_table("ns.t")) == []


@pytest.mark.parametrize("version", [2, 3])
def test_random_merges_beside_deletes_and_compaction_match_a_model(mini, merge, version):
    made(mini, "id BIGINT, shop BIGINT, n BIGINT", version, "PARTITIONED BY (shop)")
    chance, model = random.Random(version), {}
    for step in range(12):
        rows = {id: (chance.randrange(3), step) for id in chance.sample(range(30), 6)}
        text = "".join(f"{id},{shop},{n}\n" for id, (shop, n) in rows.items())
        assert f"({len(rows.keys() & model.keys())} updated)" in merge(mini, f"id,shop,n\n{text}")
        model |= rows
        if step % 3 == 1:
            gone = chance.choice(sorted(model))
            attached(mini).sql(f"DELETE FROM lake.ns.t WHERE id = {gone}")
            del model[gone]
        if step % 5 == 4:
            run(mini, "t")
        assert found(mini) == sorted((id, *it) for id, it in model.items())
    wanted = sorted(id for id, (shop, _) in model.items() if shop == 1)
    assert ids_in(iceberg(mini).load_table("ns.t"), row_filter="shop = 1") == wanted


def test_merges_at_once_neither_lose_nor_double_a_row(mini, merge):
    table = table_with(iceberg(mini), "ns.t")
    shared = "".join(f"{id}\n" for id in range(10, 20_000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda id: merge(mini, f"id\n{id}\n{shared}"), range(4)))
    assert ids_in(table.refresh()) == [*range(4), *range(10, 20_000)]
    assert len(table.snapshots()) == 4 and unneeded_files(mini, table) == []


def test_a_restore_undoes_a_merge_into_a_renamed_and_partitioned_table(mini, merge):
    catalog = iceberg(mini)
    table_with(catalog, "ns.old", 1, 2).update_spec().add_identity("id").commit()
    table = catalog.rename_table("ns.old", "ns.t")
    succeeds(mini, "snapshot", "save", "one")
    assert "(1 updated)" in merge(mini, "id\n2\n3\n")
    assert ids_in(table.refresh()) == [1, 2, 3]
    succeeds(mini, "snapshot", "restore", "one")
    assert ids_in(table.refresh()) == [1, 2]
    assert "(1 updated)" in merge(mini, "id\n1\n4\n")
    assert ids_in(table.refresh()) == [1, 2, 4] and unneeded_files(mini, table) == []


def test_a_merge_needs_the_right_to_read(start, tmp_path):
    mini = start("-tableBucket=warehouse", identities_flag(tmp_path, admin=["Admin"]))
    keys, path = keys_for("admin"), tmp_path / "t.csv"
    table, policies = table_with(iceberg(mini, keys), "ns.t", 1), Policies(mini, "warehouse")
    policies.of_table("ns.t", policies.statement("Deny", "GetTableData"))
    path.write_text("id\n2\n")
    env = {"AWS_ACCESS_KEY_ID": keys[0], "AWS_SECRET_ACCESS_KEY": keys[1]}
    said = complaint(mini, "import", path, "warehouse/ns", "-mode=merge:id", env=env)
    assert "den" in said.lower()
    policies.api.delete_table_policy(**policies.table("ns.t"))
    assert ids_in(table.refresh()) == [1]


def test_a_full_disk_leaves_the_table_as_it_was(small_disk, merge):
    mini, chance = small_disk("-tableBucket=warehouse", mib=32), random.Random(1)
    ids = [1, *(chance.getrandbits(62) for _ in range(400_000))]
    table = table_with(iceberg(mini), "ns.t", *ids)
    before, filler = files_in(mini, table.location()), fill(mini.data)
    with filler.open("r+b") as it:
        it.truncate(filler.stat().st_size - (256 << 10))
    assert "disk full" in merge(mini, "id\n1\n", expect=complaint)
    assert files_in(mini, table.location()) == before
    filler.unlink()
    assert "(1 updated)" in merge(mini, "id\n1\n")
    assert ids_in(table.refresh()) == sorted(ids)
