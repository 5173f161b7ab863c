"""The clients that call `/query` on a table which they otherwise read from S3."""

import lance_namespace as ln
import lancedb
import pytest
from clients import catalog_properties, duck, eventually, namespace
from data_helpers import create, dataset, sample, vector
from lance_helpers import create_namespace

ID = ["vectors", "ml", "t"]


@pytest.fixture
def logged(start):
    mini = start("-tableBucket=vectors:LANCE", "-v")
    create_namespace(namespace(mini), ID[:-1])
    ns = create(mini, sample(), ID)
    ns.create_table_index(ln.CreateTableIndexRequest(id=ID, column="text", index_type="FTS"))
    return mini


def queries(mini):
    return mini.log.read_text().count("/query")


@pytest.mark.parametrize(("name", "scope"), [("vectors$ml", ""), ("$", "/vectors/ml")])
def test_duckdb_scans_and_searches_an_attached_table(logged, name, scope):
    connection, direct = duck("lance"), dataset(namespace(logged), ID)
    connection.sql(f"ATTACH '{name}' AS n (TYPE LANCE, ENDPOINT '{logged.url('lance')}{scope}')")

    def ids(source):
        return [row[0] for row in connection.sql(f"SELECT id FROM {source}").fetchall()]

    assert ids("n.t WHERE id > 10 ORDER BY id LIMIT 2 OFFSET 1") == [12, 13]
    key = f"{vector(7).tolist()}::FLOAT[8]"
    nearest = direct.to_table(nearest={"column": "vector", "q": vector(7), "k": 5})
    search = f"lance_vector_search('n.main.t', 'vector', {key}, k = 5"
    assert ids(f"{search}) ORDER BY _distance") == nearest["id"].to_pylist()
    assert len(ids(f"{search}, prefilter = true, filter = 'id > 290')")) == 5
    matches = direct.to_table(full_text_query="lazy", limit=3)["id"].to_pylist()
    assert ids("lance_fts('n.main.t', 'text', 'lazy', k = 3) ORDER BY _score DESC") == matches
    eventually(lambda: queries(logged) >= 3)


def test_lancedb_pushes_queries_down(logged):
    def open_with(*operations):
        properties = catalog_properties(logged, "/vectors/ml")
        return lancedb.connect_namespace(
            "rest", properties, namespace_client_pushdown_operations=list(operations)
        ).open_table("t")

    pushed, local = open_with("QueryTable"), open_with()
    for search in [
        lambda table: table.search().where("id > 10").select(["text"]).limit(3).offset(2),
        lambda table: table.search(),
        lambda table: table.search("lazy", query_type="fts").limit(4),
    ]:
        before = queries(logged)
        assert search(pushed).to_list() == search(local).to_list() != []
        eventually(lambda before=before: queries(logged) > before)
    assert pushed.search(vector(7)).limit(1).to_list()[0]["id"] == 7
