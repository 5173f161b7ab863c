"""The server queries the tables of a remote mount, and clones of them take writes."""
# ruff: noqa: F811

import lance
import pyarrow as pa
import pytest
import requests
from clients import (
    OFFLINE,
    duck,
    identities_flag,
    keys_for,
    lance_db,
    namespace,
    run_mini,
    snippets,
)
from data_helpers import remote, sample, vector
from lancedb import index
from mount_helpers import READS, far, mount, restart, through  # noqa: F401
from sql_helpers import adbc, fetch
from table_policies import Policies

LIVE = [*range(1, 40)]


def write_docs(far, path="search/docs.lance", **options):
    """With several fragments, a deleted row and three kinds of index."""
    docs = far.write(path, sample(0, 40), max_rows_per_file=20, **options)
    docs.delete("id = 0")
    docs.create_scalar_index("id", "BTREE")
    docs.create_scalar_index("text", "INVERTED")
    return docs.create_index("vector", "IVF_FLAT", num_partitions=2)


def ids(table):
    return sorted(table.search().to_arrow()["id"].to_pylist())


def assert_whole(table, expected=LIVE):
    assert ids(table) == expected
    assert len(table.list_indices()) == 3
    assert table.search().where("id = 7").to_arrow()["id"].to_pylist() == [7]
    assert table.search(vector(7)).limit(1).to_list()[0]["id"] == 7
    assert 7 in table.search("lazy").limit(40).to_arrow()["id"].to_pylist()


def data_files(mini, name):
    return list((mini.data / f"buckets/vectors/{name}.lance").glob("data/*"))


def test_the_server_queries_a_mounted_table_and_never_changes_it(far, mount):
    write_docs(far)
    mini, before = mount(), far.objects()
    with far.server.usage() as asked:
        table = remote(mini, "db://lake").open_table("docs")
        assert_whole(table)
        with adbc(mini, "lake") as connection:
            assert fetch(connection, "SELECT sum(id) FROM docs") == [(780,)]
        page = requests.get(f"{mini.url('admin')}/table/sample?id=lake/docs", timeout=60)
        assert "lazy dog" in page.text
        for change in [
            lambda: table.add(sample(40, 41)),
            lambda: table.delete("id = 1"),
            lambda: table.tags.create("v", 1),
            lambda: table.create_index("labels", config=index.LabelList()),
        ]:
            with pytest.raises(Exception, match="clone it into a local bucket"):
                change()
        assert run_mini("maintain", f"-dir={mini.data}").returncode == 0
        assert "only reads there" in run_mini("maintain", "lake", f"-dir={mini.data}").stderr
    assert set(asked.requests) <= READS and far.objects() == before

    with far.server.usage() as warm:
        again = remote(mini, "db://lake").open_table("docs")
        assert again.search(vector(7)).limit(1).to_list()[0]["id"] == 7
    assert warm.requests == {"ListObjectsV2": 2}


def test_the_next_query_sees_a_commit_and_a_table_that_was_made_anew(far, mount):
    far.write("search/docs.lance", sample(0, 5), enable_stable_row_ids=True)
    table = remote(mount(), "db://lake").open_table("docs")

    def rows():
        return sorted(
            table.search().with_row_id(True).select(["id"]).to_list(), key=lambda it: it["id"]
        )

    assert [it["id"] for it in rows()] == [0, 1, 2, 3, 4]
    for key in far.objects():
        far.s3.delete_object(Bucket="prod", Key=key)
    far.write("search/docs.lance", sample(7, 9), enable_stable_row_ids=True)
    for first in [9, 10]:
        anew = far.write("search/docs.lance", sample(first, first + 1), mode="append")
        assert rows() == anew.to_table(columns=["id"], with_row_id=True).to_pylist()


@pytest.mark.parametrize("path", ["docs.lance", "docs"])
def test_a_clone_takes_no_space_and_every_client_changes_it(far, mount, tmp_path, path):
    write_docs(far, f"search/{path}")
    mini, keys, before = (
        mount(identities_flag(tmp_path, admin=["Admin"])),
        keys_for("admin"),
        far.objects(),
    )
    db = remote(mini, keys=keys)
    with far.server.usage() as asked:
        trial = db.clone_table("trial", f"s3://lake/{path}")
    assert asked.requests["GetObject"] <= 2
    files = [it for it in (mini.data / "buckets/vectors").rglob("*") if it.is_file()]
    assert {it.suffix for it in files} <= {".manifest", ".txn"}
    assert_whole(trial)

    trial.add(sample(40, 42))
    trial.delete("id = 1")
    trial.update(where="id = 2", values={"text": "changed"})
    trial.merge_insert("id").when_not_matched_insert_all().execute(sample(41, 43))
    trial.create_index("vector", config=index.IvfFlat(num_partitions=3), replace=True)
    embedded = lance_db(mini, "/vectors", keys).open_table("trial")
    embedded.add(sample(43, 44))
    embedded.create_index("id", config=index.BTree(), replace=True)
    trial.add_columns({"twice": "id * 2"})
    lance.dataset(
        namespace_client=namespace(mini, keys=keys), table_id=["vectors", "trial"]
    ).add_columns({"thrice": "id * 3"})
    expected = [*range(2, 44)]
    second = db.clone_table("second", "trial")
    for table in [trial, second, lance_db(mini, "/vectors", keys).open_table("second")]:
        assert_whole(table, expected)
    db.drop_table("trial")
    with adbc(mini, keys=keys) as connection:
        assert fetch(connection, "SELECT sum(thrice - twice) FROM second") == [(sum(expected),)]
    connection = duck("lance")
    options = f"ENDPOINT '{mini.url('lance')}/vectors', API_KEY '{':'.join(keys)}'"
    connection.execute(f"ATTACH '$' AS v (TYPE lance, {options})")
    assert connection.sql("SELECT sum(id) FROM v.main.second").fetchall() == [(sum(expected),)]
    assert far.objects() == before


def test_a_clone_is_maintained_only_by_name(far, mount):
    write_docs(far)
    mini, before = mount(), far.objects()
    trial = remote(mini).clone_table("trial", "s3://lake/docs.lance")
    trial.add(sample(40, 41))
    version = trial.version
    assert "name it to `mini maintain`" in run_mini("maintain", f"-dir={mini.data}").stdout
    assert trial.version == version
    trial.optimize()
    assert trial.index_stats("vector_idx").num_unindexed_rows == 0

    trial.add(sample(41, 42))
    restart(mini)
    done = run_mini("maintain", "vectors/trial", "-retain=0s", f"-dir={mini.data}")
    assert done.returncode == 0 and "skipped" not in done.stdout, done
    assert trial.index_stats("vector_idx").num_unindexed_rows == 0
    assert_whole(trial, [*LIVE, 40, 41])
    assert far.objects() == before


def test_a_clone_gives_no_right_to_the_mount(far, mount, tmp_path):
    write_docs(far)
    local = ["Read:vectors", "Write:vectors", "List:vectors"]
    mini = mount(
        identities_flag(tmp_path, admin=["Admin"], local=local, both=[*local, "Read:lake"])
    )
    both, local = (remote(mini, keys=keys_for(it)) for it in ["both", "local"])
    with pytest.raises(Exception, match="lacks Read"):
        local.clone_table("trial", "s3://lake/docs.lance")
    assert ids(both.clone_table("trial", "s3://lake/docs.lance")) == LIVE
    for read in [
        lambda: ids(local.open_table("trial")),
        lambda: local.clone_table("own", "trial", is_shallow=False),
    ]:
        with pytest.raises(Exception, match="lacks Read"):
            read()
    with (
        adbc(mini, keys=keys_for("local")) as connection,
        pytest.raises(Exception, match="lacks Read"),
    ):
        fetch(connection, "SELECT * FROM trial")

    policies = Policies(mini, "lake")
    policies.of_bucket(policies.statement("Deny", "GetTableData", who="both"))
    with pytest.raises(Exception, match="denies"):
        ids(both.open_table("trial"))


def test_a_cleanup_on_the_far_side_is_named_and_a_full_copy_outlives_it(far, mount):
    write_docs(far)
    mini = mount("-mount.cache=0")
    db = remote(mini)
    db.clone_table("trial", "s3://lake/docs.lance")
    db.clone_table("copy", "trial", is_shallow=False)
    assert (len(data_files(mini, "trial")), len(data_files(mini, "copy"))) == (0, 2)
    for key in far.objects():
        far.s3.delete_object(Bucket="prod", Key=key)
    restart(mini)
    assert_whole(db.open_table("copy"))
    for read in [ids, lambda it: it.search(vector(7)).to_list()]:
        with pytest.raises(Exception, match=r"no longer has s3://prod/search/docs.*mini import"):
            read(db.open_table("trial"))


def test_a_clone_and_a_cached_version_read_while_the_far_side_is_away(far, mount):
    version = write_docs(far).version
    mini = mount()
    assert_whole(remote(mini).clone_table("trial", "s3://lake/docs.lance"))
    latest, pinned = (remote(mini, "db://lake").open_table("docs") for _ in range(2))
    pinned.checkout(version)
    far.server.stop()
    restart(mini)
    assert_whole(remote(mini).open_table("trial"))
    assert ids(pinned) == LIVE
    with pytest.raises(Exception, match=f"no answer from {far.url}"):
        ids(latest)


def test_a_clone_keeps_blobs_and_survives_maintenance_and_a_restore(far, mount):
    schema = pa.schema([("id", pa.int64()), lance.blob_field("blob")])
    blobs = [b"small", bytes(range(256)) * 1024]
    rows = pa.table({"id": [0, 1], "blob": lance.blob_array(blobs)}, schema=schema)
    far.write("search/media.lance", rows, data_storage_version="2.2")
    mini = mount()
    remote(mini).clone_table("trial", "s3://lake/media.lance")
    with far.server.usage() as asked:
        for command in [["snapshot", "save", "one"], ["maintain"], ["snapshot", "restore", "one"]]:
            assert run_mini(*command, f"-dir={mini.data}").returncode == 0
    assert not asked.requests
    files = through(mini, "vectors/trial.lance").take_blobs("blob", indices=[0, 1])
    assert [it.read() for it in files] == blobs


def test_the_manuals_clone(far, start):
    write_docs(far)
    flags = snippets("docs/mounts.md", "sh")[0].replace("company-lake", "prod").split()[1:]
    mini = start(*flags, "-s3.adminFromEnv=false", env=OFFLINE | far.env)
    [code], names = snippets("docs/mounts.md", "python"), {}
    exec(code.replace("localhost:9101", f"127.0.0.1:{mini.ports['lance']}"), names)
    assert ids(names["trial"]) == [*range(10, 40)]
    assert far.open("search/docs.lance").count_rows() == len(LIVE)


def test_the_admin_samples_a_clone_and_says_what_opening_the_mount_means(far, mount):
    write_docs(far)
    mini = mount()
    remote(mini).clone_table("trial", "s3://lake/docs.lance")
    restart(mini)
    url = mini.url("admin")
    assert "lazy" in requests.get(f"{url}/table/sample?id=vectors/trial", timeout=60).text
    asked = requests.post(f"{url}/settings/public", json={"bucket": "lake"}, timeout=60).text
    assert "s3://prod/search" in asked and "0 files" not in asked
