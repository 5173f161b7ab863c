"""Large Iceberg requests and tables: real ones work, and the rest are refused by a stated limit."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients import aws
from iceberg_clients import (
    SCHEMA,
    adding_snapshot,
    commit,
    error_of,
    iceberg,
    ids_in,
    rest,
    rows,
    setting,
    table_with,
)


def columns(count, start=1):
    ids = range(start, start + count)
    return [{"id": n, "name": f"column_{n}", "type": "long", "required": False} for n in ids]


def struct(fields):
    return {"type": "struct", "fields": fields}


def create(mini, schema):
    iceberg(mini).create_namespace("ns")
    return rest(mini, "POST", "namespaces/ns/tables", {"name": "t", "schema": schema})


def test_the_widest_schema_is_created_and_takes_commits(mini):
    assert create(mini, struct(columns(40_000))).status_code == 200
    assert commit(mini, "t", setting(a="b"), adding_snapshot(1, 1)).status_code == 200


def test_a_schema_of_ten_thousand_columns_is_created_and_evolves(mini):
    assert create(mini, struct(columns(10_000))).status_code == 200
    add = {"action": "add-schema", "schema": struct(columns(10_001))}
    reply = commit(mini, "t", add, {"action": "set-current-schema", "schema-id": -1})
    schemas = reply.json()["metadata"]["schemas"]
    assert [len(it["fields"]) for it in schemas] == [10_000, 10_001]


@pytest.mark.parametrize(
    "fields",
    [
        lambda: [{"a": 0}] * 100_000,
        lambda: [{**columns(1)[0], "name": "n" * 100_000, "type": struct(columns(500, 2))}],
    ],
    ids=["tiny objects", "a long name over many fields"],
)
def test_a_small_body_that_would_take_much_memory_is_refused(mini, fields):
    assert "the limit is 160 MiB" in error_of(create(mini, struct(fields())), 400)
    assert iceberg(mini).list_tables("ns") == []


def test_a_long_history_is_carried_over_and_can_be_expired(mini):
    catalog = iceberg(mini)
    table = table_with(catalog, "ns.t", 1)
    metadata = rest(mini, "GET", "namespaces/ns/tables/t").json()["metadata"]
    old = [adding_snapshot(n, 0, **{"from-elsewhere": n})["snapshot"] for n in range(1, 3001)]
    metadata["snapshots"][:0] = old
    aws(mini).put_object(Bucket="warehouse", Key="ns/t/long.json", Body=json.dumps(metadata))
    catalog.drop_table("ns.t")
    table = catalog.register_table("ns.t", "s3://warehouse/ns/t/long.json")
    table.append(rows(2))
    assert rest(mini, "GET", "namespaces/ns/tables/t").json()["metadata"]["snapshots"][:-2] == old

    table.manage_snapshots().create_tag(7, "kept").commit()
    expired = [{"action": "remove-snapshots", "snapshot-ids": [n]} for n in range(1, 3001)]
    assert commit(mini, "t", *expired[:6], *expired[7:]).status_code == 200
    assert (len(table.refresh().snapshots()), len(table.history())) == (3, 2)
    assert ids_in(table) == [1, 2]


def test_old_snapshots_get_sequence_numbers_when_the_format_is_upgraded(mini):
    table = table_with(iceberg(mini), "ns.t", 1, properties={"format-version": 1})
    table.append(rows(2))
    table.append(rows(3))
    reply = commit(mini, "t", {"action": "upgrade-format-version", "format-version": 2})
    assert [it["sequence-number"] for it in reply.json()["metadata"]["snapshots"]] == [0, 0, 0]
    assert ids_in(table.refresh()) == [1, 2, 3]


def test_more_large_commits_than_fit_at_once_all_apply(mini):
    catalog = iceberg(mini)
    tables = [table_with(catalog, f"ns.t{number}") for number in range(6)]
    value = "v" * (6 << 20)
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda it: commit(mini, it.name()[1], setting(p=value)), tables)
        assert all(reply.json()["metadata"]["properties"]["p"] == value for reply in replies)


def test_limits_on_counts_and_on_a_namespace_s_properties(mini):
    assert create(mini, SCHEMA).status_code == 200
    assert "10000 updates" in error_of(commit(mini, "t", *[setting()] * 10_001), 400)
    many = {"table-changes": [{"updates": []}] * 1001}
    assert "1000 tables" in error_of(rest(mini, "POST", "transactions/commit", many), 400)

    def update(name, **more):
        body = {"updates": {name: "v" * 600_000}, **more}
        return rest(mini, "POST", "namespaces/ns/properties", body)

    assert update("a").status_code == 200
    assert "1 MiB" in error_of(update("b"), 400)
    assert update("b", removals=["a"]).json()["removed"] == ["a"]


def test_an_error_does_not_echo_a_long_value(mini):
    assert create(mini, SCHEMA).status_code == 200
    cause = error_of(commit(mini, "t", {"action": "set-location", "location": "x" * 10**6}), 400)
    assert "cannot be a table's location" in cause and len(cause) < 10_000
