"""Spark's VECTOR_SEARCH and SEARCH, which the server answers. They are replayed without Spark."""

import pyarrow as pa
import pytest
from lance_helpers import fails, rows
from spark_connector import Spark


@pytest.fixture
def spark(mini):
    spark = Spark(mini)
    texts = pa.array(["red fox", "red hen", "grey fox", "blue jay"])
    spark.stage("t", rows(1, 2, 3, 4).append_column("text", texts))()
    return spark


@pytest.mark.parametrize("columns", [None, ["id"]])
def test_vector_search(spark, columns):
    names = columns or ["id", "vector", "text"]
    found = spark.search("t", k=2, vector=[3.1, 1.0], columns=columns)
    assert (found["id"].to_pylist(), found.column_names) == ([3, 4], [*names, "_distance"])

    spark.insert("t", rows(0).append_column("text", pa.array(["new"])))
    options = {"filter": "id < 3", "version": 1, "with_row_id": True, "prefilter": True}
    found = spark.search("t", k=3, vector=[0.0, 1.0], columns=columns, **options)
    assert (found["id"].to_pylist(), found["_rowid"].to_pylist()) == ([1, 2], [0, 1])


@pytest.mark.parametrize("columns", [None, ["id"]])
def test_text_search(spark, columns):
    spark.load("t").create_scalar_index("text", "INVERTED")
    found = spark.search("t", k=10, text="fox", columns=columns)
    assert sorted(found["id"].to_pylist()) == [1, 3] and "_score" in found.column_names


def test_of_names_and_aliases_an_empty_one_is_not_given(spark):
    def project(**columns):
        reply = spark.call("query_table", "t", k=1, vector={}, columns=columns)
        return pa.ipc.open_file(getattr(reply, "data", reply)).schema.names

    assert project(column_names=[], column_aliases={"n": "id"}) == ["n"]
    assert project(column_names=[], column_aliases={}) == ["id", "vector", "text"]
    with fails("INVALID_INPUT", "not both"):
        project(column_names=["id"], column_aliases={"n": "id"})
