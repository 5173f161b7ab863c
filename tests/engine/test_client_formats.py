"""The server reads and maintains whatever the pinned clients write.

When a newer client fails here, the server needs a newer Lance or a way around it.
"""

import inspect
import json
import re
import typing

import lance
import lance.debug
import lancedb
import numpy as np
import pyarrow as pa
import pytest
from data_helpers import remote, vector_column
from lance.indices import IndexConfig
from maintenance_helpers import (
    BUCKET,
    compacting,
    declare,
    finish,
    latest,
    maintain,
    version_numbers,
    write,
)

POINT = pa.struct([pa.field(axis, pa.float64(), False) for axis in "xy"])
AREA = "ST_GeomFromText('POLYGON ((5 0, 45 0, 45 2, 5 2, 5 0))')"
# Each kind's column, a filter that it serves, and its parameters.
SCALAR = {
    "BTREE": ("id", "id > 25", {}),
    "BITMAP": ("kind", "kind = 2", {}),
    "LABEL_LIST": ("labels", "array_has_any(labels, [3])", {}),
    "NGRAM": ("grams", "contains(grams, 'word4')", {}),
    "FM": ("bytes", "contains(bytes, 'word3')", {}),
    "ZONEMAP": ("zoned", "zoned >= 30.0", {"rows_per_zone": 4}),
    "BLOOMFILTER": ("bloomed", "bloomed IN (7, 31, 44)", {}),
    "RTREE": ("at", f"ST_Intersects(at, {AREA})", {}),
    "JSON": ("j", "json_get_int(j, 'a') < 22", {"target_index_type": "bitmap", "path": "a"}),
    "MINHASHLSH": ("alike", None, {"num_hashes": 32, "num_bands": 8}),
    "INVERTED": ("text", None, {}),
}
VECTOR = ["IVF_FLAT", "IVF_SQ", "IVF_PQ", "IVF_RQ", "IVF_HNSW_FLAT", "IVF_HNSW_SQ", "IVF_HNSW_PQ"]
ADDRESS_FLAG = 1 << 18
NEGATIVE_NANS = {9, 27, 45, 63}


def choices(function, parameter):
    """The values that a parameter's annotation lists."""

    def literals(hint):
        return [hint] if isinstance(hint, str) else sum(map(literals, typing.get_args(hint)), [])

    hint = inspect.signature(function).parameters[parameter].annotation
    return re.findall(r"""["']([\w.]+)["']""", hint) if isinstance(hint, str) else literals(hint)


def rows(start, stop):
    ids = list(range(start, stop))
    texts = [f"common word{id} and some more" for id in ids]
    at = pa.field("at", POINT, metadata={"ARROW:extension:name": "geoarrow.point"})
    return pa.table(
        {
            "id": ids,
            "kind": [id % 4 or None for id in ids],
            "labels": [[id % 5] for id in ids],
            "zoned": [-np.nan if id in NEGATIVE_NANS else id if id % 9 else np.nan for id in ids],
            "bloomed": ids,
            "j": pa.array([json.dumps({"a": id}) for id in ids], pa.json_()),
            **dict.fromkeys(["grams", "bytes", "alike", "text"], texts),
        }
    ).append_column(at, pa.array([{"x": id, "y": id % 4} for id in ids], POINT))


def writer_flags(table):
    return int(re.search(r"writer_feature_flags: (\d+)", lance.debug.format_manifest(table))[1])


def settings(table):
    """Lance 14 keeps a JSON index's type of value in the index's files alone."""
    indices = table.describe_indices()
    return {it.name: (it.index_type, it.details | {"target_data_type": None}) for it in indices}


def behind(table):
    return {it.name for it in table.describe_indices() if it.num_rows_indexed < table.count_rows()}


def check_filters(mini, table):
    """With the indices, pylance and the server find what a plain scan does."""
    served = remote(mini, "db://vectors/ml").open_table("t")
    assert {it.name for it in served.list_indices()} == {it.name for it in table.describe_indices()}
    for column, where, _ in SCALAR.values():
        if where:
            expected = table.to_table(["id"], where, use_scalar_index=False).sort_by("id")
            assert expected.num_rows > 0
            assert table.to_table(["id"], where).sort_by("id") == expected, column
            found = served.search().where(where).select(["id"]).to_arrow()
            assert found.sort_by("id")["id"] == expected["id"], column
    assert served.search("word31", query_type="fts", fts_columns="text").to_arrow()[
        "id"
    ].to_pylist() == [31]


def test_no_kind_of_index_is_left_out_here():
    assert set(choices(lance.LanceDataset.create_scalar_index, "index_type")) == {
        *SCALAR,
        "FTS",
    } - {"JSON"}
    ours = {it.replace("_", "").lower() for it in [*SCALAR, *VECTOR, "FTS", "SCALAR_PLUGIN"]}
    configs = [it for it in vars(lancedb.index).values() if hasattr(it, "__dataclass_fields__")]
    assert configs
    assert {it.__name__.replace("Hnsw", "IvfHnsw").lower() for it in configs} <= ours


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable row ids"])
def test_every_scalar_index(stable, mini):
    table = write(
        mini, declare(mini, "t"), rows(0, 40), max_rows_per_file=20, enable_stable_row_ids=stable
    )
    for kind, (column, _, parameters) in SCALAR.items():
        table.create_scalar_index(column, IndexConfig(kind.replace("_", "").lower(), parameters))
    first_settings = settings(table)

    for start in (40, 50):
        table.insert(rows(start, start + 10))
        table.delete(f"id % 10 = {start // 10 + 1}")
        table.update({"kind": "2", "zoned": "99.0"}, f"id = {start - 37}")
        check_filters(mini, table)
        before, versions = table.to_table(["id"], with_row_id=stable), table.version

        output = maintain(mini, "-retain=0s")

        assert "skipped" not in output and "cleanup done" in output, output
        table = latest(mini, table)
        table.validate()
        assert table.version <= versions + 4
        assert (len(table.get_fragments()), behind(table)) == (1, set())
        assert table.to_table(["id"], with_row_id=stable) == before
        assert settings(table) == first_settings
        assert bool(writer_flags(table) & ADDRESS_FLAG) == stable, "older writers stay out"
        check_filters(mini, table)
        assert "nothing to do" in maintain(mini)

    # The client can carry on with what the server built.
    table.insert(rows(60, 70))
    # No release of Lance adds rows to a JSON index of bitmaps.
    table.optimize.optimize_indices(index_names=sorted(set(first_settings) - {"j_idx"}))
    table.optimize.compact_files()
    check_filters(mini, table)


def test_a_newer_index_that_is_made_during_a_compaction_misleads_no_reader(start, control):
    mini = start(BUCKET, env=control.env)
    table = write(
        mini, declare(mini, "t"), rows(0, 40), max_rows_per_file=10, enable_stable_row_ids=True
    )
    table.create_scalar_index("id", "BTREE")
    with compacting(mini, control, "vectors/ml/t") as run:
        table.create_scalar_index("kind", "BITMAP")
    finish(mini, run)
    table = latest(mini, table)
    assert table.to_table(["id"], "kind = 2")["id"].to_pylist() == list(range(2, 40, 4))


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable row ids"])
def test_every_vector_index(stable, mini):
    vectors = np.random.default_rng(0).random((310, 8), np.float32)
    data = pa.table({"id": range(310)} | dict.fromkeys(VECTOR, vector_column(vectors)))
    table = write(mini, declare(mini, "t"), data[:300], enable_stable_row_ids=stable)
    for kind in VECTOR:
        table.create_index(kind, kind, num_partitions=1, num_sub_vectors=2, m=4, ef_construction=20)
    table.insert(data[300:])
    assert "skipped" not in maintain(mini)
    table, served = latest(mini, table), remote(mini, "db://vectors/ml").open_table("t")
    assert (len(table.get_fragments()), behind(table)) == (1, set())
    for kind in VECTOR:
        nearest = {"column": kind, "q": vectors[305], "k": 1, "refine_factor": 200}
        assert table.to_table(["id"], nearest=nearest, fast_search=True)["id"].to_pylist() == [305]
        search = served.search(vectors[305], kind).limit(1).refine_factor(200).fast_search()
        assert search.to_list()[0]["id"] == 305


STABLE = {"enable_stable_row_ids": True}
OPTIONS = {
    **{
        f"files {version}": ({"data_storage_version": version}, {})
        for version in choices(lance.write_dataset, "data_storage_version")
    },
    "old manifest names": ({"enable_v2_manifest_paths": False}, {}),
    "row id ranges": (STABLE, {"lance.row_ids.range_segments": "true"}),
    "spilled lineage": (
        STABLE,
        {"lance.row_lineage.spill": "true", "lance.row_lineage.inline_max_bytes": "1"},
    ),
    "deferred remapping": ({}, {"lance.compaction.defer_index_remap": "true"}),
}


@pytest.mark.parametrize("options, config", OPTIONS.values(), ids=OPTIONS)
def test_every_option_of_a_table(options, config, mini):
    data = rows(0, 60).select(["id", "text"])
    table = write(mini, declare(mini, "t"), data[:40], max_rows_per_file=20, **options)
    table.update_config(config | {"any": "thing"})
    table.create_scalar_index("id", "BTREE")
    table.delete("id = 3")
    table.optimize.compact_files()
    table.insert(data[40:])
    table.delete("id = 44")
    expected, served = table.to_table(), remote(mini, "db://vectors/ml").open_table("t")
    assert served.search().to_arrow() == expected

    assert "skipped" not in maintain(mini, "-retain=0s")

    table = latest(mini, table)
    assert (len(table.get_fragments()), behind(table)) == (1, set())
    assert (
        table.to_table(filter="id >= 0") == served.search().where("id >= 0").to_arrow() == expected
    )


def test_inline_deletions_are_the_one_option_that_the_server_cannot_read(mini):
    table = write(mini, declare(mini, "t"), rows(0, 4).select(["id"]), max_rows_per_file=2)
    table.update_config({"lance.deletions.inline_max_bytes": "1000"})
    table.delete("id = 1")
    versions = version_numbers(mini, table)
    assert "inspect skipped" in maintain(mini, "-retain=0s")
    with pytest.raises(Exception, match="cannot be read by this version of Lance"):
        remote(mini, "db://vectors/ml").open_table("t")
    assert version_numbers(mini, table) == versions
