"""The spec's data operations through its own client, checked against pylance reading from S3."""

from concurrent.futures import ThreadPoolExecutor

import lance
import lance_namespace as ln
import pyarrow as pa
import pytest
from clients import aws, eventually, namespace
from data_helpers import T, create, dataset, ids, ipc, query, request_for, sample, vector
from lance_helpers import describe, fails, post
from operations_table import check_table


@pytest.fixture
def ns(mini):
    return create(mini, sample())


def make_index(ns, column, index_type, **fields):
    request = ln.CreateTableIndexRequest(id=T, column=column, index_type=index_type, **fields)
    ns.create_table_index(request)


def count(ns, **fields):
    return ns.count_table_rows(ln.CountTableRowsRequest(id=T, **fields)).count


def test_the_table_of_operations_is_true_of_this_build(mini):
    check_table(mini, "Engine")


def test_projection_filter_limit_offset_and_version(ns):
    assert query(ns) == sample() == query(ns, k=0) == query(ns, k=2**31 - 1)
    picked = query(ns, filter="id > 10", k=2, offset=1, columns={"column_names": ["id"]})
    assert picked.to_pydict() == {"id": [12, 13]}
    renamed = query(ns, k=1, with_row_id=True, columns={"column_aliases": {"words": "text"}})
    assert renamed.to_pylist() == [{"words": "red fox", "_rowid": 0}]
    ns.delete_from_table(ln.DeleteFromTableRequest(id=T, predicate="id > 0"))
    assert (ids(ns), len(ids(ns, version=1)), ids(ns, filter="id = 5")) == ([0], 300, [])
    assert (count(ns), count(ns, version=1, predicate="id < 7")) == (1, 7)


def test_a_result_of_many_batches_and_dictionaries_arrives_whole(mini):
    def part(kind):
        kinds = pa.array([kind] * 20_000).dictionary_encode()
        return pa.table({"kind": kinds, "text": [f"{n:0100}" for n in range(20_000)]})

    ns = create(mini, part("a"))
    ns.insert_into_table(ln.InsertIntoTableRequest(id=T), ipc(part("b"), 3000, compression="zstd"))
    whole = pa.concat_tables([part("a"), part("b")])
    assert query(ns, k=0).to_pydict() == whole.to_pydict()
    assert query(ns, k=0, columns={"column_names": ["text"]}) == whole.select(["text"])


def test_search_options_reach_the_index(ns):
    make_index(ns, "vector", "IVF_PQ", num_partitions=4, num_sub_vectors=2, sample_rate=64)
    for options in [
        {"nprobes": 1},
        {"nprobes": 4},
        {"minimum_nprobes": 1, "maximum_nprobes": 2},
        {"nprobes": 4, "refine_factor": 5},
    ]:
        for k in [5, 300]:
            nearest = {"column": "vector", "q": vector(7), "k": k, **options}
            wanted = dataset(ns).to_table(nearest=nearest)
            got = query(ns, vector=vector(7), k=k, **options)
            assert got["_distance"].to_pylist() == pytest.approx(wanted["_distance"].to_pylist())
    assert len(ids(ns, vector=vector(7), nprobes=1)) < 300
    exact = query(ns, vector=vector(7), k=1, bypass_vector_index=True)
    assert exact.select(["id", "_distance"]).to_pylist() == [{"id": 7, "_distance": 0}]
    filtered = {"vector": vector(7), "k": 5, "filter": "id > 290", "bypass_vector_index": True}
    assert len(ids(ns, prefilter=False, **filtered)) < len(ids(ns, **filtered)) == 5
    assert ids(ns, vector=[vector(4), vector(9)], k=1, refine_factor=99) == [4, 9]
    huge = 2**31 - 1
    assert len(ids(ns, vector=vector(7), k=huge, nprobes=huge, refine_factor=huge, ef=huge)) == 300


def test_index_parameters_are_honoured(ns):
    options = {"num_partitions": 3, "num_sub_vectors": 4, "num_bits": 4, "m": 6, "sample_rate": 64}
    make_index(ns, "vector", "IVF_HNSW_PQ", distance_type="dot", ef_construction=33, **options)
    built = dataset(ns).stats.index_stats("vector_idx")["indices"][0]
    assert (built["num_partitions"], built["metric_type"]) == (3, "dot")
    assert (built["sub_index"]["num_sub_vectors"], built["sub_index"]["nbits"]) == (4, 4)
    assert {"m": 6, "ef_construction": 33}.items() <= built["sub_index"]["params"].items()
    make_index(ns, "vector", "IVF_FLAT", name="sized", target_partition_size=60)
    assert dataset(ns).stats.index_stats("sized")["indices"][0]["num_partitions"] == 5

    request = ln.DescribeTableIndexStatsRequest(id=T, index_name="vector_idx")
    stats = ns.describe_table_index_stats(request)
    assert (stats.index_type, stats.distance_type) == ("IVF_HNSW_PQ", "dot")
    assert (stats.num_indexed_rows, stats.num_unindexed_rows) == (300, 0)


def test_scalar_indices_are_listed_in_pages_and_dropped(ns):
    kinds = {"BLOOMFILTER": "id", "BTREE": "id", "FM": "text", "NGRAM": "text", "ZONEMAP": "id"}
    for kind, column in kinds.items():
        request = ln.CreateTableIndexRequest(id=T, column=column, index_type=kind, name=f"a {kind}")
        ns.create_table_scalar_index(request)
    with fails("TABLE_INDEX_ALREADY_EXISTS"):
        ns.create_table_scalar_index(request)
    first = ns.list_table_indices(ln.ListTableIndicesRequest(id=T, limit=3))
    rest = ns.list_table_indices(ln.ListTableIndicesRequest(id=T, page_token=first.page_token))
    assert (len(first.indexes), rest.page_token) == (3, None)
    assert {it.index_type: it.columns[0] for it in first.indexes + rest.indexes} == kinds
    ns.drop_table_index(ln.DropTableIndexRequest(id=T, index_name="a BTREE"))
    assert len(dataset(ns).describe_indices()) == 4
    assert ns.list_table_indices(ln.ListTableIndicesRequest(id=T, version=1)).indexes == []


def test_full_text_in_the_spec_s_forms(ns):
    def matches(query):
        form = "string_query" if isinstance(query, str) else "structured_query"
        return {id % 5 for id in ids(ns, full_text_query={form: {"query": query}})}

    def match(terms, **fields):
        return {"match": {"column": "text", "terms": terms, **fields}}

    make_index(ns, "text", "FTS", stem=False, with_position=True)
    assert (matches("fox"), matches(match("fix"))) == ({0, 1}, set())
    assert matches(match("fix", fuzziness=1)) == {0, 1}
    assert matches(match("brown fox", operator="and")) == {1}
    assert matches({"phrase": {"column": "text", "terms": "brown dog"}}) == {3}
    clauses = {"must": [match("dog")], "must_not": [match("lazy")], "should": []}
    assert matches({"boolean": clauses}) == {3}
    assert matches({"multi_match": {"match_queries": [match("lazy")["match"]]}}) == {2}
    ns.drop_table_index(ln.DropTableIndexRequest(id=T, index_name="text_idx"))
    make_index(ns, "text", "FTS", stem=True, language="English")
    assert matches("fox") == {0, 1, 4}


def test_explain_and_analyze(ns):
    search = request_for(vector=vector(1), k=3, filter="id > 5")
    explained = ns.explain_table_query_plan(ln.ExplainTableQueryPlanRequest(id=T, query=search))
    analyzed = ns.analyze_table_query_plan(ln.AnalyzeTableQueryPlanRequest(**search.to_dict()))
    assert "KNNVectorDistance" in str(explained)
    assert "output_rows=3" in str(analyzed)


def test_create_modes_and_properties(mini):
    ns = create(mini, sample(0, 2), properties={"owner": "ml"})
    assert describe(ns, T).properties == {"owner": "ml"}
    with fails("TABLE_ALREADY_EXISTS"):
        create(mini, sample(2, 3))
    assert ids(create(mini, sample(2, 3), mode="ExistOk")) == [0, 1]
    with fails("UNSUPPORTED", "other properties"):
        create(mini, sample(2, 3), mode="Overwrite", properties={"owner": "hr"})
    assert ids(create(mini, sample(2, 3), mode="Overwrite")) == [2]
    assert not any("auto_cleanup" in key for key in dataset(ns).config())


def test_insert_merge_update_delete_and_restore(ns):
    inserted = ns.insert_into_table(
        ln.InsertIntoTableRequest(id=T, mode="Overwrite"), ipc(sample(0, 4))
    )
    assert (inserted.version, inserted.num_inserted_rows) == (2, 4)
    arms = {"when_matched_update_all": True, "when_not_matched_insert_all": True}
    request = ln.MergeInsertIntoTableRequest(id=T, on=["id"], timeout="5m", **arms)
    merged = ns.merge_insert_into_table(request, ipc(sample(3, 6)))
    assert (merged.version, merged.num_updated_rows, merged.num_inserted_rows) == (3, 1, 2)
    updated = ns.update_table(
        ln.UpdateTableRequest(id=T, predicate="id = 5", updates=[["id", "id * 10"]])
    )
    assert (updated.version, updated.updated_rows) == (4, 1)
    assert ns.delete_from_table(ln.DeleteFromTableRequest(id=T, predicate="id < 4")).version == 5
    assert sorted(dataset(ns).to_table()["id"].to_pylist()) == [4, 50]
    ns.restore_table(ln.RestoreTableRequest(id=T, version=1))
    assert (dataset(ns).version, dataset(ns).to_table()) == (6, sample())


def test_columns_and_metadata(mini, ns):
    new = [{"name": "half", "expression": "id / 2"}]
    ns.alter_table_add_columns(ln.AlterTableAddColumnsRequest(id=T, new_columns=new))
    change = {"path": "text", "rename": "words", "data_type": {"type": "large_utf8"}}
    ns.alter_table_alter_columns(ln.AlterTableAlterColumnsRequest(id=T, alterations=[change]))
    dropped = ns.alter_table_drop_columns(ln.AlterTableDropColumnsRequest(id=T, columns=["labels"]))
    assert (dropped.version, dataset(ns).schema.names) == (4, ["id", "words", "vector", "half"])
    assert dataset(ns).schema.field("words").type == pa.large_string()

    for metadata in [{"old": "1"}, {"id": "x", "branch": "y"}]:
        request = ln.UpdateTableSchemaMetadataRequest(id=T, metadata=metadata)
        assert ns.update_table_schema_metadata(request).metadata == metadata
    assert dataset(ns).schema.metadata == {b"id": b"x", b"branch": b"y"}
    for update, left in [
        ({"metadata": {"a": "1"}}, {"a": "1"}),
        ({"metadata": {"b": "2"}}, {"a": "1", "b": "2"}),
        ({"metadata": {"c": "3"}, "replace": True}, {"c": "3"}),
    ]:
        reply = post(mini, T, "update_field_metadata", json={"updates": [{"path": "id", **update}]})
        assert reply.json()["fields"] == {"id": left}


def test_tags_and_branches(ns):
    ns.create_table_branch(ln.CreateTableBranchRequest(id=T, name="team/a"))
    ns.delete_from_table(ln.DeleteFromTableRequest(id=T, branch="team/a", predicate="id > 1"))
    ns.insert_into_table(ln.InsertIntoTableRequest(id=T, branch="team/a"), ipc(sample(7, 8)))
    ns.create_table_branch(
        ln.CreateTableBranchRequest(id=T, name="b", from_branch="team/a", from_version=2)
    )
    assert (count(ns), ids(ns, branch="team/a"), ids(ns, branch="b")) == (300, [0, 1, 7], [0, 1])
    listed = ns.list_table_branches(ln.ListTableBranchesRequest(id=T)).branches
    assert (listed["b"].parent_branch, listed["b"].parent_version) == ("team/a", 2)

    ns.create_table_tag(ln.CreateTableTagRequest(id=T, tag="v", version=1))
    ns.update_table_tag(ln.UpdateTableTagRequest(id=T, tag="v", version=3, branch="team/a"))
    assert dataset(ns).checkout_version("v").count_rows() == 3
    ns.restore_table(ln.RestoreTableRequest(id=T, branch="team/a", version=2))
    assert (count(ns), ids(ns, branch="team/a")) == (300, [0, 1])
    with fails("INVALID_INPUT"):
        ns.delete_table_branch(ln.DeleteTableBranchRequest(id=T, name="team/a"))
    ns.delete_table_tag(ln.DeleteTableTagRequest(id=T, tag="v"))
    for name in ["b", "team/a"]:
        ns.delete_table_branch(ln.DeleteTableBranchRequest(id=T, name=name))
    assert (dataset(ns).tags.list(), dataset(ns).branches.list(), count(ns)) == ({}, {}, 300)


def test_the_server_s_writes_race_a_client_s_and_lose_nothing(mini):
    ns = create(mini, sample(0, 1))

    def append(id):
        if id % 2:
            ns.insert_into_table(ln.InsertIntoTableRequest(id=T), ipc(sample(id, id + 1)))
        else:
            lance.write_dataset(sample(id, id + 1), namespace_client=ns, table_id=T, mode="append")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(1, 25)))
    assert (sorted(ids(ns)), dataset(ns).version) == (list(range(25)), 25)


def test_a_slow_create_does_not_overwrite_one_that_finished_first(mini):
    def body():
        whole = ipc(sample(1, 3), 1)
        yield whole[:-8]
        eventually(lambda: post(mini, T, "exists").ok)
        create(mini, sample(0, 1))
        yield whole[-8:]

    assert post(mini, T, "create", data=body()).json()["code"] == 5
    assert ids(namespace(mini)) == [0]


def test_a_branch_that_was_left_half_made_can_be_deleted(mini, ns):
    ns.create_table_branch(ln.CreateTableBranchRequest(id=T, name="b"))
    aws(mini).delete_object(Bucket="vectors", Key="t.lance/_refs/branches/b.json")
    with fails("TABLE_BRANCH_ALREADY_EXISTS"):
        ns.create_table_branch(ln.CreateTableBranchRequest(id=T, name="b"))
    ns.delete_table_branch(ln.DeleteTableBranchRequest(id=T, name="b"))
    ns.create_table_branch(ln.CreateTableBranchRequest(id=T, name="b"))
    assert dataset(ns).checkout_version(("b", None)).count_rows() == 300


def test_racing_creates_have_one_winner(mini):
    def attempt(id):
        return post(mini, T, "create", data=ipc(sample(id, id + 1))).json().get("code")

    with ThreadPoolExecutor(6) as pool:
        codes = list(pool.map(attempt, range(6)))
    assert (codes.count(5), ids(namespace(mini))) == (5, [codes.index(None)]), codes
