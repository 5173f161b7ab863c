"""What `mini maintain` does to a table."""

import shlex
import shutil

import lance
import pyarrow as pa
import pytest
from clients import duck, identities_flag, keys_for, lance_db, snippets
from lancedb.index import FTS
from maintenance_helpers import (
    BUCKET,
    append,
    declare,
    directory,
    files,
    fragment_count,
    fragmented,
    history,
    ids,
    latest,
    maintain,
    rows,
    unindexed_rows,
    vector_of,
    version_numbers,
    write,
)


def nearest(dataset, number):
    query = {"column": "vector", "q": vector_of(number), "k": 1, "nprobes": 8, "refine_factor": 50}
    return dataset.to_table(columns=["id"], nearest=query, fast_search=True)["id"].to_pylist()


def test_200_appends_and_stale_indices_end_up_compact_and_indexed(mini):
    table = write(mini, declare(mini, "t"), rows(0, 512))
    table.create_index("vector", "IVF_PQ", num_partitions=2, num_sub_vectors=4)
    table.create_scalar_index("id", "BTREE")
    table.create_scalar_index("text", "INVERTED")
    append(table, 200, each=2)
    table.delete("id = 7 OR id = 700")
    before = table.to_table().sort_by("id")
    # Rows added after indexing are scanned, unless the client asks for fast_search.
    scanned = table.to_table(nearest={"column": "vector", "q": vector_of(900), "k": 1})
    assert scanned["id"].to_pylist() == [900] != nearest(table, 900)

    output = maintain(mini, "vectors/ml/t")

    assert "fragments 201 -> 1 unindexed rows 399 -> 0" in output
    assert "[1/1] vectors/ml/t: " in output
    table = latest(mini, table)
    table.validate()
    assert len(table.get_fragments()) == 1
    assert unindexed_rows(table) == {"vector_idx": 0, "id_idx": 0, "text_idx": 0}
    assert table.to_table().sort_by("id") == before
    for number in (8, 900):
        assert nearest(table, number) == [number]
        assert table.to_table(filter=f"id = {number}")["text"][0].as_py().endswith(str(number))
        assert table.to_table(full_text_query=f"word{number}")["id"].to_pylist() == [number]

    duckdb = duck("lance")
    duckdb.sql(f"ATTACH 'vectors$ml' AS ml (TYPE lance, ENDPOINT '{mini.url('lance')}')")
    read = duckdb.sql("SELECT id, text, vector FROM ml.main.t ORDER BY id").fetchall()
    assert read == [(it["id"], it["text"], tuple(it["vector"])) for it in before.to_pylist()]
    assert duckdb.sql("SELECT text FROM ml.main.t WHERE id = 900").fetchall() == [
        ("common word900",)
    ]

    assert "nothing to do" in maintain(mini, "vectors/ml/t")
    assert latest(mini, table).version == table.version


def test_every_kind_of_index_follows_its_rows(mini):
    kinds = ["BTREE", "BITMAP", "BLOOMFILTER", "NGRAM", "INVERTED"]

    def batch(start, stop):
        data = rows(start, stop)
        for kind in kinds:
            data = data.append_column(kind.lower(), data["text"])
        return data.append_column("labels", pa.array([[n] for n in range(start, stop)]))

    table = write(mini, declare(mini, "t"), batch(0, 100))
    for column, kind in [*((kind.lower(), kind) for kind in kinds), ("labels", "LABEL_LIST")]:
        table.create_scalar_index(column, kind)
    table.create_index("vector", "IVF_HNSW_SQ", num_partitions=1)
    table.insert(batch(100, 110))
    table.delete("id < 20")

    maintain(mini)

    table = latest(mini, table)
    assert len(table.get_fragments()) == 1
    assert set(unindexed_rows(table).values()) == {0}
    for number in (50, 105):
        filters = [f"{kind.lower()} = 'common word{number}'" for kind in kinds[:3]]
        filters += [f"contains(ngram, 'word{number}')", f"array_has_any(labels, [{number}])"]
        for condition in filters:
            assert table.to_table(filter=condition)["id"].to_pylist() == [number], condition
        assert table.to_table(full_text_query=f"word{number}")["id"].to_pylist() == [number]
        assert nearest(table, number) == [number]


def test_stable_row_ids_stay_the_same(mini):
    table = fragmented(mini, "t", enable_stable_row_ids=True)
    table.create_index("vector", "IVF_FLAT", num_partitions=1)
    append(table, 2)
    table.delete("id < 15")
    before = table.to_table(with_row_id=True).sort_by("id")
    assert "-> 1 unindexed rows 2 -> 0" in maintain(mini)
    assert latest(mini, table).to_table(with_row_id=True).sort_by("id") == before
    assert nearest(latest(mini, table), 101) == [101]


@pytest.mark.parametrize("file_format", ["2.0", "2.1", "2.2"])
def test_blobs_survive_compaction_and_cleanup(mini, file_format):
    blobs = [b"small", b"m" * 100_000, b"L" * 6_000_000]
    if file_format == "2.2":
        field, column = lance.blob_field("blob"), lance.blob_array(blobs)
    else:
        field = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        column = pa.array(blobs, field.type)
    data, location = pa.table([column], schema=pa.schema([field])), declare(mini, "t")
    table = write(mini, location, data, max_rows_per_file=1, data_storage_version=file_format)
    assert "fragments 3 -> 1" in maintain(mini)
    for number in range(5):
        latest(mini, table).update_config({"filler": str(number)})
    assert "cleanup done" in maintain(mini, "-retain=0s")
    assert [it.read() for it in latest(mini, table).take_blobs("blob", indices=[0, 1, 2])] == blobs


def test_a_lancedb_table_stays_usable_through_its_open_handle(mini):
    table = lance_db(mini).create_table("t", rows(0, 20), namespace_path=["vectors"])
    table.create_index("text", config=FTS())
    for number in range(20, 28):
        table.add(rows(number, number + 1))
    assert "fragments 9 -> 1 unindexed rows 8 -> 0" in maintain(mini, "-retain=0s")
    table.add(rows(28, 29))
    table.delete("id = 3")
    assert table.count_rows() == 28
    assert [row["id"] for row in table.search("word25").to_list()] == [25]


def test_index_segments_are_merged_so_that_their_fragments_can_be(mini):
    table = fragmented(mini, "t", fragments=1, each=50)
    table.create_index("vector", "IVF_FLAT", num_partitions=1)
    for _ in range(2):
        append(table, 1, each=5)
        table.optimize.optimize_indices(num_indices_to_merge=0)
    assert "3 segments of vector_idx into 1" in maintain(mini)
    assert fragment_count(mini, table) == 1
    assert nearest(latest(mini, table), 57) == [57]


def partitions(table):
    return [it["num_partitions"] for it in table.stats.index_stats("vector_idx")["indices"]]


@pytest.mark.parametrize("kind", ["IVF_FLAT", "IVF_HNSW_SQ"])
def test_an_index_keeps_the_partitions_that_were_asked_for(kind, mini):
    table = write(mini, declare(mini, "t"), rows(0, 600))
    table.create_index("vector", kind, num_partitions=6)
    table.insert(rows(600, 610))
    maintain(mini)
    assert partitions(latest(mini, table)) == [6]
    assert nearest(latest(mini, table), 605) == [605]


def test_partitions_that_have_outgrown_their_size_are_split(mini):
    table = write(mini, declare(mini, "t"), rows(0, 200))
    table.create_index("vector", "IVF_FLAT", target_partition_size=100)
    assert partitions(table) == [2]
    table.insert(rows(200, 1000))
    maintain(mini)
    assert partitions(latest(mini, table))[0] > 2
    assert nearest(latest(mini, table), 605) == [605]


def test_a_dry_run_says_what_it_would_do_and_changes_nothing(mini):
    table = fragmented(mini, "t", fragments=1)
    table.create_scalar_index("id", "BTREE")
    append(table, 8)
    before = files(mini, table)
    output = maintain(mini, "-dry-run", "-retain=0s", "vectors/ml/t")
    assert "reindex planned: 8 rows into id_idx compact planned: 8 fragments" in output
    assert "cleanup planned: 5 old versions" in output
    assert "->" not in output
    assert files(mini, table) == before
    assert history(mini, "ml/t") == []


def test_history_is_kept_unless_cleanup_is_asked_for(mini):
    table = fragmented(mini, "t", fragments=1)
    append(table, 9)
    table.update_config({"lance.auto_cleanup.interval": "1", "lance.auto_cleanup.older_than": "0s"})
    append_versions = version_numbers(mini, table)
    before = files(mini, table)
    maintain(mini)
    maintain(mini, "-retain=1h")
    assert fragment_count(mini, table) == 1
    assert version_numbers(mini, table)[:-2] == append_versions
    assert files(mini, table) > before


def test_cleanup_keeps_tags_branches_and_the_latest_five(mini):
    location = declare(mini, "t")
    table = write(mini, location, rows(0, 1))
    for number in range(1, 12):
        table = write(mini, location, rows(number, number + 1), mode="overwrite")
    table.tags.create("release", 2)
    table.create_branch("side", 4).insert(rows(100, 101))
    # This branch knows the table by another URI.
    lance.dataset(directory(mini, table)).create_branch("local", 6)

    assert "cleanup done: 4 old versions" in maintain(mini, "-retain=0s")

    assert version_numbers(mini, table) == [2, 4, 6, 8, 9, 10, 11, 12]
    assert sum(path.startswith("data/") for path in files(mini, table)) == 8
    assert ids(latest(mini, table, version="release")) == [1]
    assert ids(latest(mini, table).checkout_version(("side", None))) == [3, 100]
    assert ids(lance.dataset(directory(mini, table)).checkout_version(("local", None))) == [5]


def test_a_bucket_or_a_namespace_stands_for_its_tables(start):
    mini = start(BUCKET + ",other:LANCE")
    assert maintain(mini) == "There are no tables to maintain."
    declared = fragmented(mini, "a b")
    declare(mini, "unwritten")
    direct = write(mini, "s3://vectors/raw/direct.lance", rows(0, 4), max_rows_per_file=1)
    other = write(mini, "s3://other/t.lance", rows(0, 4), max_rows_per_file=1)

    def counts():
        return [fragment_count(mini, table) for table in (declared, direct, other)]

    maintain(mini, "vectors/ml")
    assert counts() == [1, 4, 4]
    maintain(mini, "vectors")
    assert counts() == [1, 1, 4]
    maintain(mini)
    assert counts() == [1, 1, 1]
    assert "not written yet" in maintain(mini, "vectors/ml/unwritten")


def test_mistakes_are_named(mini):
    assert "there is no table vectors/ml/t" in maintain(mini, "vectors/ml/t", status=1)
    assert "there is no bucket nowhere" in maintain(mini, "nowhere", status=1)
    assert "there is no table warehouse/ns/t" in maintain(mini, "warehouse/ns/t", status=1)
    for retention in ("7", "-1h", "soon", "999999999years"):
        assert "such as 90s, 168h" in maintain(mini, f"-retain={retention}", status=2)


def test_only_an_admin_may_ask(start, tmp_path):
    mini = start(BUCKET, identities_flag(tmp_path, root=["Admin"], writer=["Read", "Write"]))

    def keys(name):
        return dict(
            zip(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], keys_for(name), strict=True)
        )

    assert "AWS_ACCESS_KEY_ID" in maintain(mini, status=1)
    maintain(mini, env=keys("writer"), status=1)
    assert "no tables" in maintain(mini, env=keys("root"))


def test_a_copied_table_is_maintained_where_it_is_now(mini, tmp_path):
    lance.write_dataset(rows(0, 4), tmp_path / "t", max_rows_per_file=1)
    shutil.copytree(tmp_path / "t", mini.data / "buckets/vectors/copy.lance")
    assert "fragments 4 -> 1" in maintain(mini, "vectors/copy")
    assert ids(lance.dataset(mini.data / "buckets/vectors/copy.lance")) == [0, 1, 2, 3]
    assert lance.dataset(tmp_path / "t").version == 1


def test_the_manual(mini):
    table = fragmented(mini, "docs")
    lines = "".join(snippets("docs/maintenance.md", "sh")).splitlines()
    commands = [shlex.split(it, comments=True) for it in lines if it.startswith("mini maintain")]
    assert commands
    for command in commands:
        assert "vectors/ml/docs" in maintain(mini, *command[2:])
    (switch,) = snippets("docs/maintenance.md", "python")
    exec(switch, {"dataset": latest(mini, table)})
    assert "mini.maintenance=false" in maintain(mini)
