"""The server keeps open tables and the plans of searches. No search can tell."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import lance
import lance_namespace as ln
import pyarrow as pa
import pytest
from clients import namespace
from data_helpers import T, remote, sample, vector
from lance_helpers import post
from transfer_helpers import succeeds

# The first is a row, so that a distance left over from its search would cut the next one short.
QUERIES = [vector(7), vector(1000) * 5, vector(1001), vector(207)]


def write(path, first, element=None):
    rows = sample(first, first + 300)
    if element:
        rows = rows.set_column(3, "vector", rows["vector"].cast(pa.list_(element, 8)))
    lance.write_dataset(rows, path).create_index("vector", "IVF_FLAT", num_partitions=4)


def served(mini, query, id=T, **options):
    body = {"vector": {"single_vector": query.tolist()}, "k": 5, "nprobes": 2, **options}
    reply = post(mini, id, "query", json=body)
    assert reply.ok, reply.text
    return pa.ipc.open_file(reply.content).read_all()


def on_disk(path, query, k=5, nprobes=2, offset=0, version=None, columns=None, **options):
    nearest = {"column": "vector", "q": query, "k": k + offset, "nprobes": nprobes, **options}
    table = lance.dataset(path, version=version).to_table(nearest=nearest, columns=columns)
    return table.slice(offset)


def agree(mini, path, id=T, **options):
    for query in QUERIES:
        assert served(mini, query, id, **options) == on_disk(path, query, **options), options


@pytest.fixture
def path(mini):
    namespace(mini).create_namespace(ln.CreateNamespaceRequest(id=T[:1], mode="exist_ok"))
    write(path := mini.data / "buckets/vectors/t.lance", 0)
    agree(mini, path)
    return path


def test_each_search_has_its_own_vector_and_options(mini, path):
    shapes = [{"k": 20}, {"offset": 3}, {"nprobes": 4}, {"refine_factor": 3}, {}]
    shapes.append({"columns": ["id", "_distance"]})
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda options: agree(mini, path, **options), shapes * 2))
    short = {"vector": {"single_vector": [1.0]}, "vector_column": "vector"}
    served(mini, QUERIES[0], vector_column="vector")
    assert post(mini, T, "query", json={**short, "k": 5, "nprobes": 2}).status_code == 400


def test_each_search_sees_the_latest_commit_or_the_one_that_it_names(mini, path):
    assert post(mini, T, "delete", json={"predicate": "id = 7"}).ok
    agree(mini, path)
    agree(mini, path, version=2)
    lance.dataset(path).delete("id = 207")
    agree(mini, path)
    lance.write_dataset(sample(1000, 1002), path, mode="append")
    agree(mini, path)


@pytest.mark.parametrize("element", [pa.float32(), pa.float64()])
def test_a_table_that_is_replaced_on_disk_has_the_same_version_and_other_rows(mini, path, element):
    shutil.rmtree(path)
    write(path, 300, element)
    agree(mini, path)


def test_a_name_that_changes_hands_and_a_restore(mini, path):
    succeeds(mini, "snapshot", "save", "before")
    ns, other = namespace(mini), path.with_name("u.lance")
    write(other, 300)
    ns.drop_table(ln.DropTableRequest(id=T))
    assert post(mini, T, "query", json={}).status_code == 404
    ns.rename_table(ln.RenameTableRequest(id=["vectors", "u"], new_table_name="t"))
    agree(mini, other)
    succeeds(mini, "snapshot", "restore", "before")
    agree(mini, path)


@pytest.mark.parametrize("prefilter", [True, False])
def test_several_vectors_share_one_scan_and_find_what_each_would(prefilter, mini):
    table = remote(mini).create_table("t", sample())

    def search(vectors):
        return table.search(vectors).where("id % 3 > 0", prefilter).select(["id"]).limit(4)

    vectors = [vector(id) for id in (1, 30, 200)]
    assert "queries=3" in search(vectors).explain_plan()
    alone = [search(it).to_list() for it in vectors]
    expected = [{"query_index": at, **row} for at, rows in enumerate(alone) for row in rows]
    assert search(vectors).to_list() == expected
    assert search(vectors).to_arrow().schema == search(vectors).offset(1).to_arrow().schema
