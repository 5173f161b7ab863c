"""`mini import -mode` into a partitioned Iceberg table."""

import datetime
import decimal
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from iceberg_clients import attached, files_in, iceberg, ids_in, table_with
from iceberg_maintenance import live_files, run, unneeded_files
from pyiceberg import types
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import parse_transform
from transfer_helpers import complaint, succeeds

DAY = 86_400_000_000
OF_TIME = ["identity", "bucket[7]", "year", "month", "day"]
OF_TEXT = ["identity", "bucket[7]", "truncate[2]"]
OF_NUMBERS = ["identity", "bucket[7]", "truncate[10]"]
MOMENTS = [0, -1, DAY - 1, -DAY, -DAY - 1, -DAY - 500_000, 1_709_251_199_999_999]
CENTS = [decimal.Decimal(it) for it in ["0.00", "-0.01", "1.28", "-1.29", "9999999.00"]]
# A type, its transforms, and values at their edges.
KINDS = [
    (types.BooleanType(), ["identity"], [True, False]),
    (types.IntegerType(), OF_NUMBERS, [0, -1, 10, -10, 2**31 - 1]),
    (types.LongType(), OF_NUMBERS, [0, -1, 2**40, -(2**40) - 1]),
    (types.FloatType(), ["identity"], [0.5, -2.25]),
    # PyIceberg reads a double in a manifest with the precision of a float.
    (types.DoubleType(), ["identity"], [0.25, float("-inf")]),
    (types.DecimalType(9, 2), OF_NUMBERS, CENTS),
    (types.DecimalType(38, 2), ["identity"], CENTS),
    (types.DateType(), OF_TIME, [0, -1, -366, 19_782]),
    (types.TimeType(), ["identity", "bucket[7]"], [0, DAY - 1]),
    (types.TimestampType(), [*OF_TIME, "hour"], MOMENTS),
    (types.TimestamptzType(), [*OF_TIME, "hour"], MOMENTS),
    (types.StringType(), OF_TEXT, ["", "a/b=c", "é日本語", "a"]),
    (types.BinaryType(), OF_TEXT, [b"", b"\xff\x00\x01"]),
    (types.FixedType(3), ["identity", "bucket[7]"], [b"abc", b"\xff\x00\x01"]),
    (types.UUIDType(), ["bucket[7]"], [uuid.UUID(int=it << 70).bytes for it in range(4)]),
]


def load(mini, tmp_path, data, mode="append", expect=succeeds):
    pq.write_table(data, tmp_path / "t.parquet")
    return expect(mini, "import", tmp_path / "t.parquet", "warehouse/ns", f"-mode={mode}")


def created(mini, schema, *fields, **options):
    catalog = iceberg(mini)
    catalog.create_namespace("ns")
    spec = [
        PartitionField(source, 1000 + at, parse_transform(transform), name)
        for at, (name, source, transform) in enumerate(fields)
    ]
    return catalog.create_table("ns.t", schema, partition_spec=PartitionSpec(*spec), **options)


def rows_in(table, file, column="id"):
    with table.io.new_input(file.file_path).open() as contents:
        return pq.read_table(contents)[column].to_pylist()


@pytest.mark.parametrize("version", ["1", "2"])
def test_each_transform_gives_the_partition_that_pyiceberg_would(mini, tmp_path, version):
    chance, count = random.Random(5), 60
    cases = [(kind, it, values) for kind, transforms, values in KINDS for it in transforms]
    fields = [types.NestedField(at, f"c{at}", it[0]) for at, it in enumerate(cases, 2)]
    schema = Schema(types.NestedField(1, "id", types.LongType()), *fields)
    partitions = [(f"p{at}", at, it[1]) for at, it in enumerate(cases, 2)]
    table = created(mini, schema, *partitions, properties={"format-version": version})
    columns = [chance.sample([*it[2], None] * count, count) for it in cases]
    load(mini, tmp_path, pa.table([range(count), *columns], schema=schema_to_pyarrow(schema)))

    functions = [parse_transform(transform).transform(kind) for kind, transform, _ in cases]
    for file in live_files(table):
        for row in rows_in(table, file):
            expected = [function(it[row]) for function, it in zip(functions, columns, strict=True)]
            assert [file.partition[at] for at in range(len(cases))] == expected
    assert ids_in(table) == [*range(count)]
    assert attached(mini).sql("SELECT count(DISTINCT id) FROM lake.ns.t").fetchall() == [(count,)]


def test_readers_prune_by_a_nested_column_and_by_a_name_that_avro_lacks(mini, tmp_path):
    place = types.StructType(types.NestedField(4, "city", types.StringType(), required=True))
    schema = Schema(
        types.NestedField(1, "id", types.LongType()),
        types.NestedField(2, "at", types.TimestampType()),
        types.NestedField(3, "place", place),
    )
    table = created(mini, schema, ("1. día", 2, "day"), ("place.city", 4, "identity"))
    times = [datetime.datetime(2024, 2, day) for day in [28, 29, 28, 28]]
    places = [{"city": "Oslo"}, {"city": "Oslo"}, None, {"city": "Oslo"}]
    load(mini, tmp_path, pa.table({"id": range(4), "at": times, "place": places}))
    found = {(it.partition[0], it.partition[1]): rows_in(table, it) for it in live_files(table)}
    assert found == {(19781, "Oslo"): [0, 3], (19782, "Oslo"): [1], (19781, None): [2]}
    assert ids_in(table, row_filter="at >= '2024-02-29T00:00:00'") == [1]
    query = "SELECT id FROM lake.ns.t WHERE \"at\" < '2024-02-29' AND place.city = 'Oslo'"
    assert sorted(attached(mini).sql(query).fetchall()) == [(0,), (3,)]


@pytest.mark.parametrize("version", ["1", "2"])
def test_the_spec_may_change_between_imports(mini, tmp_path, version):
    table = table_with(iceberg(mini), "ns.t", 1, properties={"format-version": version})
    table.update_spec().add_field("id", parse_transform("truncate[10]"), "tens").commit()
    load(mini, tmp_path, pa.table({"id": [2, 11]}))
    table.refresh().append(pa.table({"id": [3]}))
    assert run(mini, "t")["compact"] == "done"
    assert sorted(sorted(rows_in(table, it)) for it in live_files(table)) == [[1], [2, 3], [11]]
    table.update_spec().remove_field("tens").commit()
    load(mini, tmp_path, pa.table({"id": [4, 12]}))
    assert ids_in(table.refresh(), row_filter="id < 10") == [1, 2, 3, 4]
    load(mini, tmp_path, pa.table({"id": [5]}), "overwrite")
    assert ids_in(table.refresh()) == [5] and unneeded_files(mini, table) == []


def test_sorted_rows_make_one_file_for_each_partition_however_large(mini, tmp_path):
    data = pa.table({"id": range(3000), "text": ["x" * 100_000] * 3000})
    table = created(mini, schema_of(data), ("part", 1, "truncate[2000]"))
    pq.write_table(data, tmp_path / "t.parquet", row_group_size=100)
    succeeds(mini, "import", tmp_path / "t.parquet", "warehouse/ns", "-mode=append")
    assert [it.record_count for it in live_files(table)] == [2000, 1000]


def schema_of(data):
    kinds = {pa.int64(): types.LongType(), pa.string(): types.StringType()}
    fields = enumerate(data.schema, 1)
    return Schema(*[types.NestedField(at, it.name, kinds[it.type]) for at, it in fields])


def test_too_many_partitions_are_refused_before_a_file_is_written(start, tmp_path):
    mini = start("-tableBucket=warehouse", "-engine.memory=256MiB")
    data = pa.table({"id": range(200_000)})
    table = created(mini, schema_of(data), ("id", 1, "identity"))
    before = files_in(mini, table.location())
    said = load(mini, tmp_path, data, expect=complaint)
    assert "so many partitions" in said and "-engine.memory" in said
    assert files_in(mini, table.location()) == before


def test_a_time_beyond_the_calendar_is_refused(mini, tmp_path):
    schema = Schema(types.NestedField(1, "at", types.TimestampType()))
    created(mini, schema, ("month", 1, "month"))
    data = pa.table({"at": pa.array([2**63 - 1], pa.timestamp("us"))})
    assert '"month" has no value' in load(mini, tmp_path, data, expect=complaint)
