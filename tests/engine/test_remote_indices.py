"""Index options and text search on `db://`, beside embedded LanceDB."""

import json

import lancedb
import pyarrow as pa
import pytest
from clients import namespace
from data_helpers import create, dataset, remote, sample
from lancedb import index
from lancedb.query import BoostQuery, MatchQuery, MultiMatchQuery, PhraseQuery
from maintenance_helpers import BUCKET, maintain

INDEXED = ["fox", "fox dog dog", "cat cat", "fox cat bird bird", "box dog"]
ADDED = ["fox bird", "dog", "fox dog and four more words", "", None, "fix dig", "föx"]


@pytest.fixture
def both(mini, tmp_path):
    return remote(mini), lancedb.connect(tmp_path)


def scores(search):
    return {row["id"]: row["_score"] for row in search.to_list()}


@pytest.mark.parametrize("shape", ["plain", "list", "struct"])
def test_scores_while_some_rows_are_unindexed(shape, both):
    def rows(texts, first):
        shaped = {
            "plain": texts,
            "list": [[it] for it in texts],
            "struct": [{"a": it} for it in texts],
        }
        return pa.table({"id": range(first, first + len(texts)), "t": shaped[shape]})

    column = "t.a" if shape == "struct" else "t"
    tables = [db.create_table("t", rows(INDEXED, 0)) for db in both]
    for table in tables:
        table.create_index(column, config=index.FTS(with_position=True))
        table.add(rows(ADDED, len(INDEXED)))
    fox, dog = MatchQuery("fox", column), MatchQuery("dog", column)
    for query in [
        "fox",
        MatchQuery("fox dog", column, operator="AND", boost=2.0),
        MatchQuery("fax", column, fuzziness=1),
        MatchQuery("fax dug", column, fuzziness=1, operator="AND"),
        MatchQuery("fix", column, fuzziness=1, prefix_length=1),
        PhraseQuery("fox dog", column),
        MultiMatchQuery("fox", [column]),
        BoostQuery(fox, dog),
        fox & dog,
    ]:
        for refine in [
            lambda search: search,
            lambda search: search.where("id NOT IN (0, 5, 6)"),
            lambda search: search.where("id NOT IN (0, 5, 6)", prefilter=False),
            lambda search: search.fast_search(),
        ]:
            got, expected = (
                scores(refine(table.search(query, query_type="fts"))) for table in tables
            )
            assert got.keys() == expected.keys() and expected, query
            # Lance 15 does not score a list by the whole column's statistics, and the server does.
            assert shape == "list" or got == pytest.approx(expected, rel=1e-5), query


def test_scalar_indices_with_parameters_and_by_plugin(both):
    def listed(db):
        documents = pa.array([json.dumps({"a": id}) for id in range(30)], pa.json_())
        table = db.create_table("t", sample(0, 30).append_column("j", documents))
        for name, column, config in [
            ("bloom", "id", index.ScalarPlugin("bloomfilter", {"number_of_items": 8})),
            ("zones", "id", index.ScalarPlugin("ZoneMap", {"rows_per_zone": 8})),
            ("words", "text", index.ScalarPlugin("inverted", {"stem": False})),
            ("alike", "text", index.ScalarPlugin("minhashlsh", {"num_hashes": 32})),
            ("a", "j", index.ScalarPlugin("json", {"target_index_type": "btree", "path": "a"})),
        ]:
            table.create_index(column, config=config, name=name)
        with pytest.raises(Exception, match="nonesuch"):
            table.create_index("id", config=index.ScalarPlugin("nonesuch"))
        assert table.count_rows("id = 20") == table.count_rows("json_get_int(j, 'a') = 3") == 1
        return sorted((it.name, it.index_type, it.columns) for it in table.list_indices())

    assert listed(both[0]) == listed(both[1])


def test_a_spatial_index(both):
    def within(db):
        point = pa.struct([pa.field(axis, pa.float64(), False) for axis in "xy"])
        field = pa.field("at", point, metadata={"ARROW:extension:name": "geoarrow.point"})
        rows = [{"id": id, "at": {"x": id, "y": id % 5}} for id in range(30)]
        table = db.create_table(
            "t", pa.Table.from_pylist(rows, pa.schema([("id", "int64"), field]))
        )
        table.create_index("at", config=index.RTree(page_size=4))
        area = "ST_GeomFromText('POLYGON ((2 0, 9 0, 9 3, 2 3, 2 0))')"
        search = table.search().where(f"ST_Intersects(at, {area})")
        assert "at_idx" in search.explain_plan()
        return search.to_arrow()["id"].to_pylist(), table.list_indices()[0].index_type

    assert within(both[0]) == within(both[1])


def test_exist_ok_keeps_an_index(both):
    for db in both:
        table = db.create_table("t", sample(0, 5))
        for config in [index.BTree(), index.Bitmap()]:
            table.create_index("id", config=config, exist_ok=True)
        assert ([it.index_type for it in table.list_indices()], table.version) == (["BTree"], 2)


def test_text_within_a_list_of_structs(both):
    for db in both:
        table = db.create_table(
            "t", [{"id": id, "parts": [{"text": INDEXED[id]}]} for id in range(5)]
        )
        table.create_index("parts.text", config=index.FTS())
        assert [it.columns for it in table.list_indices()] == [["parts.text"]]
        assert list(scores(table.search("bird", query_type="fts"))) == [3]


def test_the_columns_of_an_embedding_function_keep_their_names(mini):
    function = {"name": "any", "model": {}, "source_column": "text", "vector_column": "vector"}
    create(
        mini, sample(0, 2).replace_schema_metadata({"embedding_functions": json.dumps([function])})
    )
    table = remote(mini).open_table("t")
    with pytest.raises(Exception, match="used by an embedding function"):
        table.drop_columns(["vector"])
    with pytest.raises(Exception, match="used by an embedding function"):
        table.alter_columns({"path": "TEXT", "rename": "words"})
    assert table.drop_columns(["labels"]).version == 2


@pytest.fixture
def models(tmp_path, monkeypatch):
    """A folder of dictionaries for the clients, with a stranger's beside it."""
    for folder in ["models/jieba/default", "private"]:
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "dict.txt").write_text("光明 9 n\n前途 9 n\n我们 9 r\n")
    monkeypatch.setenv("LANCE_LANGUAGE_MODEL_HOME", str(tmp_path / "models"))
    return tmp_path / "models"


CHINESE = [{"id": 1, "text": "我们都有光明的前途"}, {"id": 2, "text": "光明"}]


def test_jieba_splits_words_by_the_servers_dictionary(models, start, tmp_path):
    mini = start(BUCKET, env={"LANCE_LANGUAGE_MODEL_HOME": str(models)})
    tables = [db.create_table("t", CHINESE) for db in (remote(mini), lancedb.connect(tmp_path))]
    for table in tables:
        table.create_index("text", config=index.FTS(base_tokenizer="jieba/default"))
        table.add([{"id": 3, "text": "前途光明"}])
    got, expected = (scores(table.search("前途", query_type="fts")) for table in tables)
    assert got == pytest.approx(expected) and set(got) == {1, 3}
    assert "1 row into text_idx" in maintain(mini)
    assert set(scores(tables[0].search("前途", query_type="fts").fast_search())) == {1, 3}

    with pytest.raises(
        Exception, match=r"no dictionary.*lindera/ipadic.*LANCE_LANGUAGE_MODEL_HOME"
    ):
        tables[0].create_index("text", config=index.FTS(base_tokenizer="lindera/ipadic"))
    (models / "jieba/default/dict.txt").write_text("secret words\n")
    with pytest.raises(Exception, match="cannot load the tokenizer's dictionary") as caught:
        tables[0].create_index("text", config=index.FTS(base_tokenizer="jieba"))
    assert "secret" not in str(caught.value)


def test_a_tokenizers_name_leads_to_no_other_folder(models, start):
    mini = start(BUCKET, env={"LANCE_LANGUAGE_MODEL_HOME": str(models)})
    table, name = remote(mini).create_table("t", CHINESE), "jieba/../../private"
    for config in [
        index.FTS(base_tokenizer=name),
        index.ScalarPlugin("inverted", {"base_tokenizer": name}),
    ]:
        with pytest.raises(Exception, match="leads out of the folder"):
            table.create_index("text", config=config)

    stored = dataset(namespace(mini))
    stored.create_scalar_index("text", "INVERTED", base_tokenizer=name)
    stored.insert(pa.Table.from_pylist(CHINESE))
    with pytest.raises(Exception, match="leads out of the folder"):
        table.search("光明", query_type="fts").to_list()
    assert "leads out of the folder" in maintain(mini, status=1)


@pytest.mark.parametrize("column", ["a b", "user-id", "`a.b`", "s.`x y`"])
@pytest.mark.parametrize("config", [index.BTree(), index.FTS()], ids=["btree", "text"])
def test_an_index_that_may_exist_gets_its_usual_name(column, config, both):
    rows = [{"a b": "fox", "user-id": "fox", "s": {"x y": "fox", "a.b": "fox"}}]
    column = "s." + column if column == "`a.b`" else column
    tables = [db.create_table("t", rows) for db in both]
    for table in tables:
        table.create_index(column, config=config, exist_ok=True)
        table.create_index(column, config=config, exist_ok=True)
    served, embedded = ([it.name for it in table.list_indices()] for table in tables)
    assert served == embedded and len(served) == 1
    assert tables[0].version == 2
