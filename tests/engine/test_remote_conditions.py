"""Conditions on floats and shapes, which the server mends before its Lance plans them."""

import itertools
import math
import operator

import lancedb
import numpy as np
import pyarrow as pa
import pytest
from data_helpers import remote
from lancedb import index

FLOATS = [-math.nan, -math.inf, -1.0, -0.0, 0.0, 0.1, 1.0, math.inf, math.nan, None]
OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}
CONDITIONS = [
    *(f"{a} {sign} {b}" for sign in OPERATORS for a, b in [("x", "y"), ("x", 0), ("0.1", "X")]),
    "NOT x < 1",
    "(x >= -1) IS NOT TRUE",
    "x > -2 AND x < 1",
    "x > -2 AND y < 1",
    "x BETWEEN -1 AND 1",
    "x NOT BETWEEN -1 AND 1",
    "x BETWEEN y AND 1",
    "0 BETWEEN x AND y",
    "x IN (0, 1)",
    "x = CAST('NaN' AS DOUBLE)",
    "x IS DISTINCT FROM y",
    "X + 1 < 1",
    "- -x > y",
    "-x > 0",
    "x * y >= 1",
    "coalesce(x, y) < 0",
    "s.f < 0.5",
    "s['f'] <= 0.1",
    "id / 0.0 > 1",
    "x < 1 AND note != 'it''s \\'' -- a comment'",
    "x < 1 AND \"note\" = 'x' -- a comment",
    "x < 1 AND id > 20.5 AND length(note) > 0",
]


@pytest.fixture
def both(mini, tmp_path):
    return remote(mini), lancedb.connect(tmp_path)


def pairs(kind=np.float64):
    def column(values):
        known = np.array([0.0 if it is None else it for it in values], kind)
        return pa.array(known, mask=np.array([it is None for it in values]))

    x, y = map(column, zip(*itertools.product(FLOATS, repeat=2), strict=True))
    nested = pa.StructArray.from_arrays([x], ["f"])
    return pa.table({"id": range(len(x)), "x": x, "y": y, "s": nested, "note": ["x"] * len(x)})


def ids(table, condition):
    return sorted(table.search().where(condition).select(["id"]).to_arrow()["id"].to_pylist())


@pytest.mark.parametrize(
    ("kind", "config"),
    [(np.float64, None), (np.float32, index.BTree()), (np.float16, index.Bitmap())],
)
def test_floats_are_filtered_as_embedded(kind, config, both):
    served, embedded = (db.create_table("t", pairs(kind)) for db in both)
    if config:
        served.create_index("x", config=config)
        for condition in ["x < 1", "x > 1", "x > 0 AND x < 1"]:
            assert "ScalarIndexQuery" in served.search().where(condition).explain_plan()
    differing = [it for it in CONDITIONS if ids(served, it) != ids(embedded, it)]
    assert not differing


def test_writes_and_computed_columns_compare_floats_as_embedded(both):
    tables = [db.create_table("t", pairs()) for db in both]
    for table in tables:
        table.add_columns({"less": "x < y", "negative": "x < 0"})
        table.update("x > 1", values_sql={"note": "'large'", "less": "y <= x"})
        source = table.search().to_arrow().sort_by("id").slice(0, 90)
        table.merge_insert("id").when_not_matched_by_source_delete("y > 0").execute(source)
        table.delete("y < -1")
    columns = {"id": "id", "note": "note", "a": "less", "b": "negative", "c": "x = y"}
    served, embedded = (it.search().select(columns).to_arrow().sort_by("id") for it in tables)
    assert served.to_pylist() == embedded.to_pylist() and 0 < len(served) < 90


def holds(a, sign, b):
    ranks = [(1, 0) if it != it else (0, it) for it in (a, b)]
    return None if None in (a, b) else OPERATORS[sign](*ranks)


@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_merge_compares_floats_by_value(is_indexed, both):
    rows = pairs(np.float32)
    table = both[0].create_table("t", rows)
    if is_indexed:
        table.create_index("id", config=index.BTree())
    for sign in ["<", "=", ">="]:
        source = rows.set_column(4, "note", [[sign] * len(rows)])
        where = f"target.x {sign} source.y AND source.id + 0.5 > 0"
        table.merge_insert("id").when_matched_update_all(where=where).execute(source)
        expected = [it["id"] for it in rows.to_pylist() if holds(it["x"], sign, it["y"])]
        assert ids(table, f"note = '{sign}'") == expected


@pytest.mark.parametrize("sign", OPERATORS)
def test_a_statement_compares_floats_by_value(sign, both):
    rows = both[0].create_table("t", pairs()).search().to_list()
    for other in ["y", "0", "1.0"]:
        expected = [holds(it["x"], sign, it["y"] if other == "y" else float(other)) for it in rows]
        result = both[0].execute_query(f"SELECT x {sign} {other} FROM t").read_all()
        assert result.column(0).to_pylist() == expected
        assert "canonical" not in result.column_names[0]
        result = both[0].execute_query(f"SELECT id FROM t WHERE x {sign} {other}").read_all()
        assert sorted(result["id"].to_pylist()) == [id for id, it in enumerate(expected) if it]


SQUARE = "ST_GeomFromText('POLYGON ((0 0, 4 0, 4 4, 0 4, 0 0))')"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ST_Contains", [1]),
        ("ST_Covers", [1, 4]),
        ("st_within", []),
        ("ST_CoveredBy", []),
        ("ST_Touches", [4]),
        ("ST_Disjoint", [9]),
    ],
)
def test_a_spatial_condition_may_begin_with_its_constant(name, expected, both):
    table = both[0].create_table("t", [{"id": it, "x": float(it)} for it in (1, 4, 9)])
    condition = f"{name}({SQUARE}, ST_Point(x, x))"
    assert ids(table, condition) == expected
    found = both[0].execute_query(f"SELECT id FROM t WHERE {condition}").read_all()
    assert found["id"].to_pylist() == expected
    nothing = "ST_GeomFromText(CAST(NULL AS STRING))"
    assert table.count_rows(f"{name}({nothing}, ST_Point(x, x)) IS NULL") == 3
    table.delete(f"NOT {condition}")
    assert ids(table, "true") == expected
