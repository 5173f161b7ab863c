"""The Lance tables under a mounted prefix are in the catalog, for every client."""
# ruff: noqa: F811

import lance
import lance_namespace as ln
import lancedb
import pytest
import requests
from clients import (
    OFFLINE,
    aws,
    duck,
    eventually,
    identities_flag,
    keys_for,
    keys_of,
    lance_db,
    namespace,
    refused,
    run_mini,
    storage_options,
)
from data_helpers import sample, vector
from far_helpers import KEYS, minio
from mini_lakehouse import Server
from mount_helpers import FLAGS, MOUNT, READS, cached, far, mount, restart, through  # noqa: F401


def ids(table):
    return sorted(table.to_table(columns=["id"])["id"].to_pylist())


def nearest(table, id):
    return table.to_table(nearest={"column": "vector", "q": vector(id), "k": 3})


def write_docs(far):
    far.write("search/docs.lance", sample(0, 40)).create_index(
        "vector", "IVF_FLAT", num_partitions=2
    )
    far.open("search/docs.lance").delete("id = 0")
    return far.open("search/docs.lance")


def check_clients(far, mini):
    docs = write_docs(far)
    for path in ["search/bare", "search/ml/nested.lance", "elsewhere.lance"]:
        far.write(path, sample(0, 3))
    catalog = namespace(mini)
    assert catalog.list_tables(ln.ListTablesRequest(id=["lake"])).tables == ["bare", "docs"]
    assert catalog.list_namespaces(ln.ListNamespacesRequest(id=["lake"])).namespaces == ["ml"]
    for id in [["lake", "bare"], ["lake", "ml", "nested"]]:
        assert ids(lance.dataset(namespace_client=catalog, table_id=id)) == [0, 1, 2]
    assert nearest(through(mini, "lake/docs.lance"), 7) == nearest(docs, 7)
    direct = lancedb.connect("s3://lake", storage_options=storage_options(mini))
    for db in [direct, lance_db(mini, "/lake")]:
        assert db.open_table("docs").search(vector(7)).limit(1).to_list()[0]["id"] == 7
    connection = duck("lance")
    connection.execute(f"ATTACH '$' AS lake (TYPE lance, ENDPOINT '{mini.url('lance')}/lake')")
    assert connection.sql("SELECT sum(id) FROM lake.main.docs").fetchall() == [(780,)]


def test_every_client_reads_the_tables_of_a_slow_and_faulty_mini(far, mount):
    mini = mount()
    with far.server.latency("s3-express", seed=1):
        far.server.fault(sorted(READS), do=503, probability=0.1, seed=1)
        check_clients(far, mini)


def test_every_client_reads_the_tables_of_minio(start, tmp_path):
    with minio(tmp_path) as far:
        check_clients(far, start(*FLAGS, env=OFFLINE | far.env))


def test_a_search_costs_no_more_requests_than_without_the_mount_and_then_one(far, mount):
    write_docs(far)
    mini = mount()
    with far.server.usage() as straight:
        expected = nearest(far.open("search/docs.lance"), 7)
    with far.server.usage() as cold:
        assert nearest(through(mini, "lake/docs.lance"), 7) == expected
    assert cold.requests.total() <= straight.requests.total()
    with far.server.usage() as warm:
        table = lance.dataset(namespace_client=namespace(mini), table_id=["lake", "docs"])
        assert nearest(table, 7) == expected
    assert warm.requests == {"ListObjectsV2": 1}


def test_the_next_open_sees_a_commit_and_a_table_that_was_made_anew(far, mount):
    mini = mount()
    with pytest.raises(Exception, match="not exist|not found"):
        lance_db(mini, "/lake").open_table("docs")
    far.write("search/docs.lance", sample(0, 3))
    assert lance_db(mini, "/lake").open_table("docs").count_rows() == 3
    for key in far.objects():
        far.s3.delete_object(Bucket="prod", Key=key)
    far.write("search/docs.lance", sample(5, 8))
    assert ids(through(mini, "lake/docs.lance")) == [5, 6, 7]
    far.write("search/docs.lance", sample(8, 9), mode="append")
    assert ids(through(mini, "lake/docs.lance")) == [5, 6, 7, 8]


def test_no_change_to_a_table_reaches_the_far_side(far, mount):
    write_docs(far)
    mini, before = mount(), far.objects()
    db, catalog = lance_db(mini, "/lake"), namespace(mini)
    with far.server.usage() as asked:
        for change in [
            lambda: db.open_table("docs").add(sample(40, 41)),
            lambda: db.create_table("new", sample(0, 1)),
            lambda: db.drop_table("docs"),
            lambda: catalog.deregister_table(ln.DeregisterTableRequest(id=["lake", "docs"])),
            lambda: catalog.drop_namespace(
                ln.DropNamespaceRequest(id=["lake"], behavior="Cascade")
            ),
        ]:
            with pytest.raises(Exception, match="clone it into a local bucket"):
                change()
    assert set(asked.requests) <= READS and far.objects() == before
    assert db.open_table("docs").count_rows() == 39


def test_a_cached_version_reads_while_the_far_side_is_away(far, mount):
    docs = write_docs(far)
    far.write("search/unread.lance", sample(0, 3))
    mini, expected = mount(), nearest(docs, 7)
    options = storage_options(mini)
    lancedb.connect("s3://lake", storage_options=options)
    catalog = namespace(mini)
    assert (
        nearest(lance.dataset(namespace_client=catalog, table_id=["lake", "docs"]), 7) == expected
    )
    far.server.stop()
    restart(mini)

    assert nearest(through(mini, "lake/docs.lance", version=docs.version), 7) == expected
    pinned = lance.dataset(
        namespace_client=catalog, table_id=["lake", "docs"], version=docs.version
    )
    assert nearest(pinned, 7) == expected
    for path in ["lake/docs.lance", "lake/unread.lance"]:
        with pytest.raises(Exception, match=f"no answer from {far.url}"):
            through(mini, path)
    for page in ["/", "/cloud", "/tables", "/metrics"]:
        assert requests.get(mini.url("admin") + page, timeout=60).status_code == 200, page

    mini.stop()
    mini.start(f"{MOUNT}?offline", *FLAGS[1:])
    for db in [lance_db(mini, "/lake"), lancedb.connect("s3://lake", storage_options=options)]:
        assert db.open_table("docs").search(vector(7)).limit(1).to_list()[0]["id"] == 7
    with pytest.raises(Exception, match="no answer from"):
        through(mini, "lake/unread.lance")

    far.server.start()
    assert ids(through(mini, "lake/unread.lance")) == [0, 1, 2]


def test_a_shallow_clone_reads_through_the_mount_with_its_callers_rights(far, mount, tmp_path):
    write_docs(far)
    local = ["Read:vectors", "Write:vectors", "List:vectors"]
    mini = mount(identities_flag(tmp_path, admin=["Admin"], local=local))
    admin = keys_for("admin")
    source = through(mini, "lake/docs.lance", admin)
    source.shallow_clone(
        "s3://vectors/trial.lance", source.version, storage_options=storage_options(mini, admin)
    )
    trial = lance_db(mini, "/vectors", admin).open_table("trial")
    trial.add(sample(40, 42))
    assert sorted(trial.to_arrow()["id"].to_pylist()) == [*range(1, 42)]

    far.s3.put_object(Bucket="prod", Key="search/other", Body=b"theirs")
    request = ln.DescribeTableRequest(id=["vectors", "trial"])
    options = namespace(mini, keys=admin).describe_table(request).storage_options
    assert not set(KEYS) & set(options.values())
    with refused("AccessDenied"):
        aws(mini, keys=keys_of(options)).get_object(Bucket="lake", Key="other")
    with pytest.raises(Exception, match="lacks Read"):
        lance_db(mini, "/vectors", keys_for("local")).open_table("trial").to_arrow()


def test_a_clone_says_when_the_far_side_has_cleaned_up_its_files(far, mount):
    far.write("search/docs.lance", sample(0, 5))
    mini = mount()
    options = storage_options(mini)
    through(mini, "lake/docs.lance").shallow_clone(
        "s3://vectors/trial.lance", 1, storage_options=options
    )
    for key in far.objects("search/docs.lance/data/"):
        far.s3.delete_object(Bucket="prod", Key=key)
    with pytest.raises(Exception, match=r"no longer has s3://prod/search/docs.lance/data/.*import"):
        ids(through(mini, "vectors/trial.lance"))


def test_snapshots_leave_the_mount_and_its_cache_alone(far, mount):
    write_docs(far)
    mini = mount()

    def command(*arguments):
        done = run_mini(*arguments, f"-dir={mini.data}")
        assert done.returncode == 0, done.stderr

    rows = ids(through(mini, "lake/docs.lance"))
    files = {it.name for it in eventually(lambda: cached(mini))}
    with far.server.usage() as asked:
        command("snapshot", "save", "one")
        assert not files & {it.name for it in (mini.data / "snapshots").rglob("*")}
        command("snapshot", "restore", "one")
    assert not asked.requests
    assert ids(through(mini, "lake/docs.lance")) == rows
    assert files <= {it.name for it in cached(mini)}


def test_names_belong_to_the_prefix_and_a_deeper_table_can_be_registered(far, mount):
    far.write("search/2026/01/docs.lance", sample(0, 3))
    far.write("archive/old.lance", sample(0, 1))
    mini = mount()

    def names():
        return namespace(mini).list_tables(ln.ListTablesRequest(id=["lake"])).tables

    location = "s3://lake/2026/01/docs.lance"
    namespace(mini).register_table(ln.RegisterTableRequest(id=["lake", "deep"], location=location))
    assert lance_db(mini, "/lake").open_table("deep").count_rows() == 3
    mini.stop()
    mini.start("-mount=lake=s3://prod/archive", "-s3.adminFromEnv=false")
    assert names() == ["old"]
    restart(mini)
    assert names() == ["deep"]


def test_the_admin_shows_the_tables_and_the_cache(far, mount):
    write_docs(far)
    mini = mount()

    def page(path):
        reply = requests.get(mini.url("admin") + path, timeout=60)
        assert reply.status_code == 200, reply.text
        return reply.text

    assert "s3://prod/search" in page("/")
    assert "lake%2Fdocs" in page("/namespace?id=lake").replace("lake/docs", "lake%2Fdocs")
    assert "vector_idx" in page("/table?id=lake/docs")
    assert "Far GET" in page("/cloud") and "of 10.0 GiB" in page("/cloud")


def test_python_takes_mounts_and_leaves_aws_keys_to_them(far, monkeypatch, tmp_path):
    write_docs(far)
    lance.write_dataset(sample(0, 2), tmp_path / "mine.lance")
    for name, value in far.env.items():
        monkeypatch.setenv(name, value)
    with Server(mounts={"lake": "s3://prod/search", "here": tmp_path}) as server:
        for name in far.env:
            monkeypatch.delenv(name)
        assert server.lancedb().open_table("docs").to_arrow().num_rows == 39
        with server.usage() as again:
            assert server.lancedb().open_table("docs").to_arrow().num_rows == 39
        counts = again.mounts["lake"]
        assert counts["reads"] == counts["hits"] > 0 and counts["requests"] == {"LIST": 1}
        both = "SELECT count(*) FROM lake.main.docs JOIN here.main.mine USING (id)"
        assert server.duckdb().sql(both).fetchall() == [(1,)]
        far.server.stop()
        assert server.duckdb().sql("SELECT count(*) FROM here.main.mine").fetchall() == [(2,)]
