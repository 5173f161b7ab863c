"""`mini import` with Parquet, CSV and JSON."""

import datetime
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clients import lance_db, namespace
from iceberg_clients import iceberg
from lance_helpers import keys_under, namespaces_in
from mini_fixture import Mini
from transfer_helpers import complaint, opened, succeeds

CLEAN = 'id,name,price,day\n1,Zoë,1234.5,2024-01-31\n2,"a, b",0.25,2024-02-01\n3,,,\n'
ROWS = [
    {"id": 1, "name": "Zoë", "price": 1234.5, "day": datetime.date(2024, 1, 31)},
    {"id": 2, "name": "a, b", "price": 0.25, "day": datetime.date(2024, 2, 1)},
    {"id": 3, "name": None, "price": None, "day": None},
]
AS_SAVED = {
    "clean": CLEAN,
    "from Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title": "Prices in 2024,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "tabs": "id\tname\tprice\tday\n1\tZoë\t1234.5\t2024-01-31\n"
    "2\ta, b\t0.25\t2024-02-01\n3\t\t\t\n",
    "German": "id;name;price;day\n1;Zoë;1.234,5;31.01.2024\n2;a, b;0,25;01.02.2024\n3;;;\n",
    "American": 'id, name, price, day\n1, Zoë, "1,234.5", 01/31/2024\n'
    '2, "a, b", .25, 02/01/2024\n3,,NA,',
}
UNCLEAR = {
    "day\n01/02/2024\n": ["line 2", "two ways", "-dates="],
    "a;b\nx;1.234\n": ["two ways", "-decimal="],
    "a,b\n1,2\n3,4\nn/k,6\n": ["line 4", '"n/k" is not a number', "-text="],
    'a,b\n1,"open\n2,x\n': ["line 2", "never closed"],
    "a,b\n1,2,3\n4,5\n6,7\n": ["line 2", "does not name"],
    "a,a\n1,2\n": ["twice"],
    "1,2\n3,4\n": ["looks like data", "-skip"],
    "": ["no header"],
    "a,b\n1,\udce9\n": ["line 2", "CSV UTF-8"],
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    server = Mini(tmp_path_factory.mktemp("mini"), "-tableBucket=vectors:LANCE,untouched:LANCE")
    yield server
    server.stop()


@pytest.fixture
def imported(shared, tmp_path):
    def imported(name, content, *flags):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        target = f"vectors/{tmp_path.name}/{name.replace('.', '_')}"
        succeeds(shared, "import", tmp_path / name, target, *flags)
        return opened(shared, target).to_table()

    return imported


@pytest.mark.parametrize("how", AS_SAVED)
def test_csv_as_people_save_it_gives_the_same_rows(imported, how):
    assert imported("t.csv", AS_SAVED[how]).to_pylist() == ROWS


@pytest.mark.parametrize("text", UNCLEAR)
def test_csv_that_is_unclear_gets_the_cause_and_no_table(shared, tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode(errors="surrogateescape"))
    said = complaint(shared, "import", tmp_path / "t.csv", "untouched/ml")
    assert all(part in said for part in UNCLEAR[text]), said
    assert (
        namespaces_in(namespace(shared), ["untouched"])
        == keys_under(shared, bucket="untouched")
        == []
    )


def test_flags_settle_what_a_file_leaves_open(imported):
    text = "junk\nday|n|code\n01/02/2024|1.234|7\n"
    flags = ["-skip=1", "-separator=|", "-dates=%d/%m/%Y", "-decimal=,", "-text=code"]
    row = {"day": datetime.date(2024, 2, 1), "n": 1234, "code": "7"}
    assert imported("t.txt", text, *flags).to_pylist() == [row]


def test_a_late_value_decides_its_columns_type_and_codes_keep_their_digits(imported):
    text = "n,zip,vector\n" + '1,10115,"[0.5, 1]"\n' * 20_000 + '0.5,01067,"[1, 2]"\n'
    table = imported("t.csv.gz", gzip.compress(text.encode()))
    assert table.schema.types == [pa.float64(), pa.string(), pa.list_(pa.float32(), 2)]
    assert table[20_000:].to_pylist() == [{"n": 0.5, "zip": "01067", "vector": [1, 2]}]


RECORDS = [
    {"id": 2**62, "vector": [0.5, 1], "ragged": [0.5], "about": {"tags": ["a"], "n": None}},
    {"id": 2, "vector": None, "ragged": [1, 2], "late": "<b>", "about": {"tags": [], "n": 1}},
]
LINES = "".join(json.dumps(it) + "\n" for it in RECORDS)


@pytest.mark.parametrize(
    "text",
    [LINES, "\ufeff" + LINES.replace("\n", "\r\n\r\n"), json.dumps(RECORDS, indent=1)],
    ids=["lines", "windows", "array"],
)
def test_json_keeps_nesting_and_finds_vectors(imported, text):
    table = imported("t.jsonl", text)
    assert table.to_pylist() == [{"late": None} | it for it in RECORDS]
    assert table["vector"].type == pa.list_(pa.float32(), 2)
    assert pa.types.is_list(table["ragged"].type)


def test_bad_json_and_parquet_get_the_cause(shared, tmp_path):
    for name, text, cause in [
        ("a.jsonl", '{"a": 1}\n{"a": "x"}\n', "line 2"),
        ("b.jsonl", '{"a": 1}\n{"a": NaN}\n', "line 2 is not valid JSON"),
        ("c.jsonl", '{"a": 1}\n{"a": ', "line 2"),
        ("d.parquet", "PAR1 and no more", "not a whole Parquet file"),
        ("e.xlsx", "PK", "save a spreadsheet as CSV"),
    ]:
        (tmp_path / name).write_text(text)
        assert cause in complaint(shared, "import", tmp_path / name, "untouched/ml")
    assert namespaces_in(namespace(shared), ["untouched"]) == []


def varied(ids):
    return pa.table(
        {
            "id": pa.array(ids, pa.int32()),
            "text": [None if it % 2 else f"row {it}" for it in ids],
            "at": pa.array(ids, pa.timestamp("ms", "UTC")),
            "vector": pa.array([[it, 1.0] for it in ids], pa.list_(pa.float32())),
            "about": [{"a": it, "b": [b"\xff"]} for it in ids],
        }
    )


@pytest.mark.parametrize("codec", ["snappy", "zstd", "gzip", "brotli", "lz4"])
def test_parquet_becomes_a_lance_table_that_can_be_searched(shared, tmp_path, codec):
    pq.write_table(varied(range(100)), tmp_path / f"{codec}.parquet", 30, compression=codec)
    assert "100 rows" in succeeds(shared, "import", tmp_path / f"{codec}.parquet", "vectors/ml")
    table = lance_db(shared, "/vectors/ml").open_table(codec)
    assert table.to_arrow().to_pylist() == varied(range(100)).to_pylist()
    assert table.search([7.1, 1]).limit(1).to_list()[0]["id"] == 7


def test_an_iceberg_bucket_gets_an_iceberg_table(mini, tmp_path):
    (parts := tmp_path / "events").mkdir()
    (parts / "_SUCCESS").touch()
    for n in range(2):
        pq.write_table(varied(range(50 * n, 50 * n + 50)), parts / f"part-{n}.parquet")
    (tmp_path / "prices.csv").write_text(CLEAN, encoding="utf-8")
    for source in [parts, tmp_path / "prices.csv"]:
        succeeds(mini, "import", source, "warehouse/shop")
    events = iceberg(mini).load_table("shop.events")
    assert events.scan().to_arrow().sort_by("id").to_pylist() == varied(range(100)).to_pylist()
    assert len(events.scan(row_filter="id == 99").to_arrow()) == 1
    prices = iceberg(mini).load_table("shop.prices")
    prices.append(prices.scan().to_arrow())
    assert prices.scan().to_arrow().to_pylist() == ROWS * 2

    before = keys_under(mini, bucket="warehouse")
    assert "exists already" in complaint(mini, "import", parts, "warehouse/shop")
    assert "lives in a namespace" in complaint(mini, "import", parts, "warehouse")
    (parts / "part-1.parquet").write_bytes(b"PAR1")
    assert "part-1" in complaint(mini, "import", parts, "warehouse/other")
    assert keys_under(mini, bucket="warehouse") == before
    assert iceberg(mini).list_namespaces() == [("shop",)]
