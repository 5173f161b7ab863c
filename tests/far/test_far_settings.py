"""Copies beside policies, versioning, object lock and a full disk, at either end."""

import random

import pytest
from bucket_helpers import Files
from clients import aws, identities_flag, keys_for, lance_db
from disks import fill
from far_helpers import Far, history, second_mini
from iceberg_clients import iceberg, table_with
from iceberg_clients import ids_in as iceberg_ids
from lance_helpers import ids_in, keys_under, rows
from mini_lakehouse import Identity
from table_policies import Policies
from transfer_helpers import complaint, opened, succeeds

USER = Identity("user", [], access_key="user-key", secret_key="user-secret")


@pytest.fixture
def far():
    with second_mini(USER) as it:
        yield it


def test_a_policy_for_one_prefix_is_enough_and_a_deny_leaves_the_old_table(mini, far):
    prod = Files(far.s3, "prod")
    listing = {"Condition": {"StringLike": {"s3:prefix": "lake/*"}}}
    allowed = [
        prod.statement("Allow", ["s3:GetObject", "s3:PutObject"], "/lake/*"),
        prod.statement("Allow", "s3:ListBucket", "", **listing),
    ]
    prod.policy(*allowed)
    env = far.env | {"AWS_ACCESS_KEY_ID": "user-key", "AWS_SECRET_ACCESS_KEY": "user-secret"}
    table = lance_db(mini, "/vectors").create_table("t", rows(1))
    succeeds(mini, "export", "vectors", "s3://prod/lake", env=env)
    succeeds(mini, "import", "s3://prod/lake", "vectors/back", env=env)
    assert "s3:ListBucket" in complaint(mini, "export", "vectors", "s3://prod/other", env=env)

    table.add(rows(2))
    prod.policy(*allowed, prod.statement("Deny", "s3:PutObject", "/*/_versions/*"))
    export = ["export", "vectors/t", "s3://prod/lake"]
    assert "s3:PutObject" in complaint(mini, *export, env=env)
    assert ids_in(far.open("lake/t.lance").to_table()) == [1]
    prod.policy(*allowed)
    assert "1 file" in succeeds(mini, *export, env=env)


def test_a_tables_own_policy_holds_for_a_copy(start, far, tmp_path):
    mini, keys = (
        start("-tableBucket=vectors:LANCE", identities_flag(tmp_path, admin=["Admin"])),
        keys_for("admin"),
    )
    far.env |= {"WEED_ADMIN_USER": keys[0], "WEED_ADMIN_PASSWORD": keys[1]}
    bring, table = ["import", "s3://prod/t.lance", "vectors/ml"], far.write("t.lance", rows(1))
    far.succeeds(mini, *bring)
    table.insert(rows(2))
    policies = Policies(mini, "vectors")
    policies.of_bucket(policies.statement("Deny", "PutTableData"))
    for target in ["vectors/ml", "vectors/new"]:
        assert "PutTableData" in far.complaint(mini, *bring[:2], target)
    assert "1 row, version 1" in far.succeeds(mini, "export", "vectors", "s3://prod/out")
    policies.of_bucket(policies.statement("Deny", "GetTableData"))
    assert "GetTableData" in far.complaint(mini, "export", "vectors", "s3://prod/more")
    assert far.objects("more/") == {}


def test_locked_and_versioned_buckets_get_one_version_of_each_file(mini, far):
    prod = Files(far.s3, "prod").locking(Mode="COMPLIANCE", Days=1)
    files = Files(aws(mini)).versioning()
    files.put("raw/a", b"old")
    files.put("raw/a", b"new")
    files.put("raw/gone", b"x")
    files.delete_object(Key="raw/gone")
    table = lance_db(mini, "/vectors").create_table("t", rows(1))
    for id in [2, 3]:
        table.add(rows(id))
        far.succeeds(mini, "export", "vectors", "s3://prod/lake")
        far.succeeds(mini, "export", "files/raw", "s3://prod/raw")
        far.succeeds(mini, "import", "s3://prod/lake", "files/back")
    assert list(far.objects("raw/")) == ["raw/a"] and prod.read("raw/a") == b"new"
    assert history(opened(mini, "files/back/t")) == history(opened(mini, "vectors/t"))
    for bucket, prefix in [(prod, ""), (files, "back/")]:
        listed = bucket.list_object_versions(Prefix=prefix)
        assert listed["Versions"] and all(it["IsLatest"] for it in listed["Versions"])

    # Under a delete marker there is no object, and the old version stays.
    prod.delete_object(Key="raw/a")
    assert "1 file" in far.succeeds(mini, "export", "files/raw", "s3://prod/raw")
    assert len(prod.list_object_versions(Prefix="raw/")["Versions"]) == 2


def test_a_full_disk_at_either_end_leaves_the_old_table(small_disk):
    near, other = (small_disk("-tableBucket=vectors:LANCE", "-bucket=prod", mib=16) for _ in "ab")
    far, export = Far(other.url("s3")), ["export", "vectors", "s3://prod"]
    far.env["AWS_MAX_ATTEMPTS"] = "2"
    large = rows(2).append_column("data", [[random.Random(1).randbytes(1 << 20)]])
    lance_db(near, "/vectors").create_table("t", large.slice(0, 0))
    far.succeeds(near, *export)

    opened(near, "vectors/t").insert(large)
    filler = fill(other.data)
    assert "disk full" in far.complaint(near, *export)
    assert far.open("t.lance").version == 1
    filler.unlink()
    far.succeeds(near, *export)

    far.open("t.lance").insert(large)
    filler = fill(near.data)
    assert "disk full" in far.complaint(near, "import", "s3://prod", "vectors")
    assert opened(near, "vectors/t").version == 2
    filler.unlink()
    far.succeeds(near, "import", "s3://prod", "vectors")
    assert history(opened(near, "vectors/t")) == history(far.open("t.lance"))


def test_an_iceberg_import_on_a_full_disk_makes_no_table(mini, small_disk, far):
    table_with(iceberg(mini), "shop.t", 1)
    said = far.succeeds(mini, "export", "warehouse/shop", "s3://prod")
    bring = ["import", said.split(", to ")[1].split()[0], "warehouse/shop"]
    near = small_disk("-tableBucket=warehouse")
    filler = fill(near.data)
    assert "disk full" in far.complaint(near, *bring)
    assert not iceberg(near).table_exists("shop.t") and not keys_under(near, bucket="warehouse")
    filler.unlink()
    far.succeeds(near, *bring)
    assert iceberg_ids(iceberg(near).load_table("shop.t")) == [1]
