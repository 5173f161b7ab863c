"""Bad input gets the spec's code and a reason, and changes nothing."""

import random
import struct

import lance
import pyarrow as pa
import pytest
from clients import eventually, namespace
from data_helpers import T, create, dataset, ids, ipc, sample, vector
from lance_helpers import declare, keys_under, post
from lance_namespace import ErrorCode

KEY = vector(1).tolist()
PQ = {"column": "vector", "index_type": "IVF_PQ"}
NESTED = {"match": {"terms": "a"}}
for _ in range(20):
    NESTED = {"boolean": {"must": [NESTED]}}

# For each code: the operation, its body, and a part of the reason.
REFUSALS = {
    "INVALID_INPUT": [
        ("query", {"filter": "id >"}, "pars"),
        ("query", {"filter": "nothing = 1"}, "nothing"),
        ("query", {"filter": "text"}, "boolean"),
        ("query", {"filter": "10 / (id - 5) > 1"}, "zero"),
        ("query", {"filter": "CAST(text AS int) > 1"}, "cast"),
        ("query", {"filter": " OR ".join(["id = 1"] * 300)}, "IN"),
        ("query", {"filter": "(" * 100_000}, "at most"),
        ("query", {"filter": "id" + " + 1" * 100_000 + " > 0"}, "at most"),
        ("query", {"columns": {"column_aliases": {"a": "range(1000000000000)"}}}, "range"),
        ("query", {"columns": {"column_names": ["id"], "column_aliases": {"a": "id"}}}, "not both"),
        ("query", {"columns": ["nothing"]}, "nothing"),
        ("query", {"k": -1}, "k is not valid"),
        ("query", {"k": 0, "vector": KEY[:3], "vector_column": "vector"}, "dim"),
        ("query", {"vector": KEY[:3]}, "dimension 3"),
        ("query", {"vector": [KEY, KEY[:3]]}, "one length"),
        ("query", {"vector": [1e300] * 8}, "finite"),
        ("query", {"vector": KEY, "vector_column": "id"}, "vector"),
        ("query", {"vector": KEY, "distance_type": "hamming"}, "amming"),
        ("query", {"vector": KEY, "distance_type": "taxi"}, "cosine"),
        ("query", {"vector": KEY, "minimum_nprobes": 3, "maximum_nprobes": 2}, "exceed"),
        ("query", {"vector": KEY, "refine_factor": 0}, "from 1"),
        ("query", {"full_text_query": {"query": "fox"}}, "index"),
        ("query", {"full_text_query": {"query": NESTED}}, "nest"),
        ("query", {"full_text_query": {"query": {}}}, "exactly one"),
        ("query", {"branch": "../u"}, ".."),
        ("query", {"id": ["vectors", "u"]}, "differs"),
        ("count_rows", {"predicate": "id = 'x' +"}, "pars"),
        ("delete", {}, "needs predicate"),
        ("delete", {"predicate": " "}, "empty"),
        ("delete", {"predicate": "id > 1 id < 5"}, "ends before"),
        ("delete", {"predicate": "id > 1; DROP TABLE t"}, "ends before"),
        ("update", {"updates": []}, "empty"),
        ("update", {"updates": [["id"]]}, "updates"),
        ("update", {"updates": [["id", "'many'"]]}, "many"),
        ("update", {"updates": [["id", "10 / (id - 5)"]]}, "zero"),
        ("create_index", {"column": "id", "index_type": "HASH"}, "BTree"),
        ("create_index", {"column": "id", "index_type": "FTS"}, "Utf8"),
        ("create_index", {"column": "id", "index_type": "LABEL_LIST"}, "list"),
        ("create_index", {"column": "text", "index_type": "FTS", "language": "Elvish"}, "Elvish"),
        (
            "create_index",
            {"column": "text", "index_type": "FTS", "base_tokenizer": "x"},
            "tokenizer",
        ),
        (
            "create_index",
            {"column": "text", "index_type": "FTS", "base_tokenizer": "jieba/a"},
            "no dictionary",
        ),
        ("create_index", PQ | {"column": "text"}, "vector"),
        ("create_index", PQ | {"num_sub_vectors": 3}, "divisor"),
        ("create_index", PQ | {"num_partitions": 0}, "from 1"),
        ("create_index", PQ | {"num_bits": 5}, "4 or 8"),
        ("create_scalar_index", PQ, "create_index"),
        ("add_columns", {"new_columns": [{"name": "id", "expression": "1"}]}, "id"),
        ("add_columns", {"new_columns": [{"name": "a"}]}, "expression"),
        ("alter_columns", {"alterations": [{"path": "id", "data_type": "odd"}]}, "data type"),
        ("alter_columns", {"alterations": [{"path": "id", "rename": "text"}]}, "text"),
        ("drop_columns", {"columns": ["id", "text", "labels", "vector"]}, "all columns"),
        ("tags/create", {"tag": "../x", "version": 1}, "characters"),
        ("branches/create", {"name": "main"}, "reserved"),
        ("restore", {}, "needs version"),
    ],
    "UNSUPPORTED": [
        ("query", {"rerank": True}, "rerank"),
        ("query", {"use_lsm": True}, "use_lsm"),
        ("query", {"full_text_query": {"query": {"match": {"terms": "a", "x": 1}}}}, '"x"'),
        ("explain_plan", {"query": {"rerank": True}}, "rerank"),
        ("delete?limit=1", {"predicate": "true"}, "limit"),
        ("delete", {"predicate": "true", "version": 1}, "version"),
        ("update", {"updates": [["id", "1"]], "properties": {"a": "b"}}, "properties"),
        ("create_index", {"column": "id", "index_type": "BTREE", "num_partitions": 2}, "num_part"),
        ("create_index", PQ | {"m": 4}, '"m"'),
        ("add_columns", {"new_columns": [{"name": "a", "computed": "id"}]}, "computed"),
        ('create?mode=overwrite&storage_options={"a":"b"}', {}, "storage_options"),
    ],
    "TABLE_COLUMN_NOT_FOUND": [
        ("query", {"vector": KEY, "vector_column": "nothing"}, "labels"),
        ("update", {"updates": [["nothing", "1"]]}, "nothing"),
        ("create_index", {"column": "nothing", "index_type": "BTREE"}, "nothing"),
        ("alter_columns", {"alterations": [{"path": "nothing", "rename": "a"}]}, "nothing"),
        ("drop_columns", {"columns": ["id", "nothing"]}, "nothing"),
        ("update_field_metadata", {"updates": [{"path": "nothing", "metadata": {}}]}, "nothing"),
    ],
    "TABLE_VERSION_NOT_FOUND": [
        ("query", {"version": 9}, "9"),
        ("query", {"version": 2**64 - 1}, "version"),
        ("restore", {"version": 0}, "0"),
        ("tags/create", {"tag": "new", "version": 9}, "9"),
        ("branches/create", {"name": "new", "from_version": 9}, "9"),
    ],
    "TABLE_INDEX_NOT_FOUND": [("index/x/stats", {}, '"x"'), ("index/x/drop", {}, '"x"')],
    "TABLE_TAG_NOT_FOUND": [
        ("tags/delete", {"tag": "x"}, "x"),
        ("tags/update", {"tag": "x", "version": 1}, "x"),
    ],
    "TABLE_TAG_ALREADY_EXISTS": [("tags/create", {"tag": "old", "version": 1}, "old")],
    "TABLE_BRANCH_NOT_FOUND": [
        ("query", {"branch": "x"}, "x"),
        ("delete", {"branch": "x", "predicate": "true"}, "x"),
        ("branches/delete", {"name": "x"}, "x"),
    ],
    "TABLE_BRANCH_ALREADY_EXISTS": [("branches/create", {"name": "old"}, "old")],
}


@pytest.fixture
def ns(mini):
    """Checks afterwards that the table is as it was, and that the server did not panic."""
    ns = create(mini, sample(0, 20))
    yield ns
    assert (dataset(ns).version, dataset(ns).to_table()) == (1, sample(0, 20))
    assert "panicked" not in mini.log.read_text()


def refusal(reply):
    assert not reply.ok
    assert ".rs:" not in reply.text
    return ErrorCode(reply.json()["code"]).name, reply.json()["error"]


def test_bad_requests(mini, ns):
    assert post(mini, T, "tags/create", json={"tag": "old", "version": 1}).ok
    assert post(mini, T, "branches/create", json={"name": "old"}).ok
    wrong = []
    for code, cases in REFUSALS.items():
        for operation, body, reason in cases:
            reply = post(mini, T, operation, json=body)
            got, message = ("OK", "") if reply.ok else refusal(reply)
            if got != code or reason.lower() not in message.lower():
                wrong.append(f"{operation} {str(body)[:100]}: {got} {message[:300]}")
    assert not wrong, "\n".join(wrong)


def test_the_longest_expressions_that_are_allowed_run(ns):
    assert ids(ns, filter=" OR ".join(f"id = {-n}" for n in range(200))) == [0]
    assert ids(ns, filter="id" + " + id" * 495 + " = 0") == [0]
    assert ids(ns, filter=f"id IN ({', '.join(str(-n) for n in range(1500))})") == [0]


def test_an_expression_reaches_no_file_and_no_other_table(mini, ns, tmp_path):
    create(mini, pa.table({"id": [1]}), ["vectors", "u"])
    file = tmp_path / "ids.csv"
    file.write_text("id\n1\n")
    for source in ["u", "vectors.u", "'s3://vectors/u.lance'", f"'{file}'", f"read_csv('{file}')"]:
        for sql in [f"(SELECT max(id) FROM {source})", f"1 UNION SELECT id FROM {source}"]:
            for operation, body in [
                ("query", {"filter": f"id = {sql}"}),
                ("query", {"columns": {"column_aliases": {"a": sql}}}),
                ("count_rows", {"predicate": f"id IN ({sql})"}),
                ("delete", {"predicate": f"id = {sql}"}),
                ("update", {"updates": [["id", sql]]}),
                ("add_columns", {"new_columns": [{"name": "a", "expression": sql}]}),
            ]:
                assert refusal(post(mini, T, operation, json=body))[0] == "INVALID_INPUT", body


def test_a_blob_cannot_point_at_a_file_or_another_table(mini, ns, tmp_path):
    file = tmp_path / "note"
    file.write_text("text")
    for uri in [file.as_uri(), f"s3://vectors/{keys_under(mini)[0]}"]:
        blobs = pa.table({"b": lance.blob_array([uri])}, pa.schema([lance.blob_field("b")]))
        assert (
            refusal(post(mini, ["vectors", "u"], "create", data=ipc(blobs)))[0] == "INVALID_INPUT"
        )


def test_rows_of_another_schema(mini, ns):
    rows = sample(20, 22)
    for other in [
        rows.set_column(0, "id", pa.array(["a", "b"])),
        rows.append_column("extra", pa.array([1, 2])),
        rows.set_column(3, "vector", pa.array([[1.0], [2.0]], pa.list_(pa.float32(), 1))),
    ]:
        for operation in ["insert", "merge_insert?on=id&when_not_matched_insert_all=true"]:
            code, reason = refusal(post(mini, T, operation, data=ipc(other)))
            assert code == "TABLE_SCHEMA_VALIDATION_ERROR", reason


def test_a_stream_that_is_cut_anywhere_commits_nothing(mini, ns):
    whole = ipc(sample(20, 30), 4, compression="lz4")
    reader, boundaries = pa.BufferReader(whole), []
    for _ in pa.ipc.MessageReader.open_stream(reader):
        boundaries.append(reader.tell())
    cuts = [0, len(whole) - 1, *boundaries, *random.Random(1).sample(range(len(whole)), 8)]
    merge = "merge_insert?on=id&when_not_matched_by_source_delete=true"
    for operation in ["insert", "insert?mode=overwrite", "create?mode=overwrite", merge]:
        for cut in cuts:
            code, reason = refusal(post(mini, T, operation, data=whole[:cut]))
            assert (code, "end marker" in reason) == ("INVALID_INPUT", True), (operation, cut)
    eventually(lambda: len(keys_under(mini, "t.lance/data/")) == 1)


def test_bodies_that_are_not_one_arrow_stream(mini, ns):
    whole, file = ipc(sample(20, 22)), pa.BufferOutputStream()
    pa.ipc.new_file(file, sample().schema).close()
    for body, reason in [
        (b'{"id": 1}', "header"),
        (file.getvalue().to_pybytes(), "file format"),
        (whole + whole, "goes on"),
        (whole[-8:], "no schema"),
    ]:
        assert reason in refusal(post(mini, T, "insert", data=body))[1]


def test_a_batch_over_the_limit_is_refused_before_it_is_unpacked(mini, ns):
    packed = ipc(pa.table({"id": pa.repeat(0, 12_345)}), compression="lz4")
    claimed = packed.replace(struct.pack("<q", 12_345 * 8), struct.pack("<q", 2**50))
    assert "256 MiB" in refusal(post(mini, T, "insert", data=claimed))[1]


def test_a_table_that_is_missing_or_only_declared(mini):
    assert refusal(post(mini, T, "query", json={}))[0] == "TABLE_NOT_FOUND"
    assert refusal(post(mini, T, "insert", data=ipc(sample(0, 20_000))))[0] == "TABLE_NOT_FOUND"
    assert refusal(post(mini, T, "create", data=b"no"))[0] == "INVALID_INPUT"
    declare(namespace(mini), T)
    assert refusal(post(mini, T, "query", json={}))[0] == "INVALID_TABLE_STATE"
    assert refusal(post(mini, T, "create", data=ipc(sample(), 9)[:-9]))[0] == "INVALID_INPUT"
    assert ids(create(mini, sample(0, 1))) == [0]
