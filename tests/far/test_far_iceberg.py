"""Iceberg tables, whose absolute paths are rewritten on the way."""

import io

import pyarrow.parquet as pq
import pytest
from clients import aws
from far_helpers import KEYS, printed, second_mini, snapshots
from iceberg_clients import duck_iceberg, iceberg, ids_in, rows, table_with
from pyiceberg.io import load_file_io
from pyiceberg.table import StaticTable
from transfer_helpers import succeeds

EXPORT = ["export", "warehouse/shop", "s3://prod/lake"]


@pytest.fixture
def far():
    with second_mini() as it:
        yield it


@pytest.fixture
def orders(mini):
    """With three snapshots and a tag."""
    (catalog := iceberg(mini)).create_namespace("shop")
    table = catalog.create_table("shop.orders", rows(1).schema)
    table.append(rows(1, 2))
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "first").commit()
    table.append(rows(3))
    table.delete("id = 1")
    return table


def test_a_round_trip_keeps_every_snapshot(start, mini, far, orders):
    assert "Would export" in far.succeeds(mini, *EXPORT, "-dry-run") and far.objects() == {}
    far.succeeds(mini, *EXPORT)
    assert "nothing new" in far.succeeds(mini, *EXPORT)
    before = far.objects()
    orders.append(rows(4))
    said, expected = far.succeeds(mini, *EXPORT), snapshots(orders)
    assert "4 files" in said and far.objects().items() > before.items()
    mini.stop()
    assert snapshots(copy := far.iceberg(said)) == expected
    for manifest in copy.current_snapshot().manifests(copy.io):
        assert manifest.manifest_length == len(copy.io.new_input(manifest.manifest_path))

    other = start("-tableBucket=warehouse")
    assert printed(said) in far.complaint(other, "import", "s3://prod/lake/orders", "warehouse/eu")
    far.succeeds(other, "import", printed(said), "warehouse/eu")
    assert "nothing new" in far.succeeds(other, "import", printed(said), "warehouse/eu")
    (back := iceberg(other).load_table("eu.orders")).append(rows(5))
    assert "4 files" in far.succeeds(other, "export", "warehouse/eu", "s3://prod/lake")
    far.server.stop()
    assert snapshots(back)[0].items() > expected[0].items() and ids_in(back) == [2, 3, 4, 5]


def test_a_catalog_follows_until_it_has_a_commit_of_its_own(mini, far, orders):
    far.env["MINI_CATALOG_TOKEN"] = ":".join(KEYS)
    export = [*EXPORT, f"-catalog={far.server.iceberg_url}", "-warehouse=prod", "-namespace=a/b"]
    assert "Registered" in far.succeeds(mini, *export)
    orders.append(rows(4))
    assert "Registered" in far.succeeds(mini, *export)
    there = far.server.pyiceberg("prod").load_table("a.b.orders")
    assert snapshots(there) == snapshots(orders)

    far.succeeds(mini, "import", there.metadata_location, "warehouse/copy")
    there.append(rows(9))
    far.succeeds(mini, "import", there.metadata_location, "warehouse/copy")
    assert snapshots(iceberg(mini).load_table("copy.orders")) == snapshots(there)

    orders.append(rows(5))
    before = far.objects()
    for command in [export, EXPORT, ["import", there.metadata_location, "warehouse/shop"]]:
        assert "a commit that" in far.complaint(mini, *command)
    assert far.objects() == before and ids_in(orders.refresh()) == [2, 3, 4, 5]


def test_latest_takes_one_snapshot_and_a_later_run_the_rest(mini, far, orders):
    latest = far.iceberg(far.succeeds(mini, *EXPORT, "-latest"))
    assert snapshots(latest) == ({orders.current_snapshot().snapshot_id: [2, 3]}, {"main"})
    assert len([it for it in far.objects() if it.endswith(".parquet")]) == 2
    assert snapshots(far.iceberg(far.succeeds(mini, *EXPORT))) == snapshots(orders)


def test_a_table_goes_to_a_folder(mini, orders, tmp_path):
    url, expected = printed(succeeds(mini, "export", "warehouse", tmp_path)), snapshots(orders)
    assert "nothing new" in succeeds(mini, "export", "warehouse", tmp_path)
    mini.stop()
    assert url.startswith(f"file://{tmp_path}/shop/orders/metadata/")
    assert snapshots(StaticTable.from_metadata(url)) == expected
    read = duck_iceberg().sql(f"SELECT id FROM iceberg_scan('{url}') ORDER BY id")
    assert read.fetchall() == [(2,), (3,)]


def test_a_table_or_a_namespace_is_imported_by_its_name(mini, far):
    there = far.server.pyiceberg("prod")
    there.create_namespace("a")
    first, _ = table_with(there, "a.b.first", 1), table_with(there, "a.b.second", 2)
    there.rename_table("a.b.second", "a.b.renamed")
    catalog = [f"-catalog={far.server.iceberg_url}", "-warehouse=prod"]
    assert "MINI_CATALOG_TOKEN" in far.complaint(mini, "import", "a.b", "warehouse/x", *catalog)
    far.env["MINI_CATALOG_TOKEN"] = ":".join(KEYS)

    far.succeeds(mini, "import", "a.b.first", "warehouse/x", *catalog)
    first.append(rows(3))
    far.succeeds(mini, "import", "a/b", "warehouse/x", *catalog)
    far.succeeds(mini, "import", "renamed", "warehouse/x", "-name=n", "-namespace=a/b", *catalog)
    far.succeeds(mini, "import", first.metadata_location, "warehouse/x", "-name=by-file")
    for source, flags, cause in [
        ("a.b.absent", [], "is no table"),
        ("a.b", ["-name=n"], "-name is for one table"),
        ("a.b.first", ["-mode=append"], "-mode is for files"),
    ]:
        assert cause in far.complaint(mini, "import", source, "warehouse/x", *catalog, *flags)
    far.server.stop()
    ours = iceberg(mini)
    found = {it[1]: ids_in(ours.load_table(it)) for it in ours.list_tables("x")}
    assert found == {"first": [1, 3], "renamed": [2], "n": [2], "by-file": [1, 3]}


def test_files_outside_a_table_come_along(start, far):
    mini = start("-bucket=files,lake")
    pq.write_table(rows(7), file := io.BytesIO())

    def with_added_file(catalog, s3, bucket, keys):
        s3.put_object(Bucket=bucket, Key="raw/0.parquet", Body=file.getvalue())
        table = table_with(catalog, "shop.t", 1)
        table.io = load_file_io({**table.io.properties, **keys})
        table.add_files([f"s3://{bucket}/raw/0.parquet"])
        return table

    def keys(id, secret):
        return {"s3.access-key-id": id, "s3.secret-access-key": secret, "s3.session-token": None}

    with_added_file(iceberg(mini, warehouse="lake"), aws(mini), "files", keys("any", "any"))
    export = ["export", "lake/shop", "s3://prod/out"]
    assert "s3://files/raw/0.parquet, outside it" in far.complaint(mini, *export)
    assert far.objects() == {}
    said = far.succeeds(mini, *export, "-outside")
    assert ids_in(far.iceberg(said)) == [1, 7]
    assert "nothing new" in far.succeeds(mini, *export)

    far.s3.create_bucket(Bucket="other")
    there = with_added_file(far.server.pyiceberg("prod"), far.s3, "other", keys(*KEYS))
    assert "1 file outside" in far.succeeds(mini, "import", there.metadata_location, "lake/in")
    far.server.stop()
    assert ids_in(iceberg(mini, warehouse="lake").load_table("in.t")) == [1, 7]
