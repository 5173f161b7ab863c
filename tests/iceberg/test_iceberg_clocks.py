"""No clock, a client's or the server's, locks an Iceberg table or view."""

import json
import time
from itertools import pairwise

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
    view_version,
)

MINUTE = 60_000


def now():
    return int(time.time() * 1000)


def assert_in_order(metadata, *later):
    """What Java's TableMetadata requires of anything that it loads or is about to commit."""
    for log in ["snapshot-log", "metadata-log"]:
        times = [entry["timestamp-ms"] for entry in metadata.get(log, [])]
        times += [metadata["last-updated-ms"], *later]
        assert all(b - a >= -MINUTE for a, b in pairwise(times)), (log, times)


def stored(mini, url):
    return json.loads((mini.data / "buckets" / url.removeprefix("s3://")).read_text())


def assert_open_to_java(mini, name="t"):
    loaded = rest(mini, "GET", f"namespaces/ns/tables/{name}").json()
    assert_in_order(loaded["metadata"], now())
    assert_in_order(stored(mini, loaded["metadata-location"]))


def pointing(snapshot_id, name="main", kind="branch"):
    return {
        "action": "set-snapshot-ref",
        "ref-name": name,
        "type": kind,
        "snapshot-id": snapshot_id,
    }


@pytest.mark.parametrize("minutes", [5, 600, -5])
@pytest.mark.parametrize("version", [1, 2])
def test_a_client_with_a_wrong_clock_stops_nobody(mini, monkeypatch, minutes, version):
    table = table_with(iceberg(mini), "ns.t", 1, properties={"format-version": version})
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: time.time_ns() / 1e9 + minutes * 60)
        table.append(rows(2))
    skewed = table.current_snapshot()
    assert abs(skewed.timestamp_ms - now() - minutes * MINUTE) < MINUTE
    assert_open_to_java(mini)

    table.transaction().set_properties(a="b").commit_transaction()
    table.append(rows(3))
    assert ids_in(table) == [1, 2, 3]
    assert [it.snapshot_id for it in table.history()] == [
        it.snapshot_id for it in table.snapshots()
    ]
    assert table.history()[-1].timestamp_ms == table.current_snapshot().timestamp_ms
    table.manage_snapshots().rollback_to_snapshot(skewed.snapshot_id).commit()
    assert ids_in(table.refresh()) == [1, 2]
    assert_open_to_java(mini)


def test_one_commit_may_mix_clocks(mini):
    table_with(iceberg(mini), "ns.t")
    ahead = adding_snapshot(1, 1, **{"timestamp-ms": now() + 5 * MINUTE})
    reply = commit(mini, "t", ahead, pointing(1, "v1", "tag"), adding_snapshot(2, 2), pointing(2))
    assert reply.json()["metadata"]["snapshots"][0] == ahead["snapshot"]
    assert_open_to_java(mini)


@pytest.mark.parametrize("how", ["left in place", "registered"])
def test_metadata_that_is_already_ahead_takes_commits(mini, how):
    catalog = iceberg(mini)
    table = table_with(catalog, "ns.t", 1)
    metadata = stored(mini, table.metadata_location)
    metadata["last-updated-ms"] += 30 * MINUTE
    for entry in metadata["snapshots"] + metadata["snapshot-log"] + metadata["metadata-log"]:
        entry["timestamp-ms"] += 30 * MINUTE
    key = table.metadata_location.removeprefix("s3://warehouse/")
    aws(mini).put_object(Bucket="warehouse", Key=key, Body=json.dumps(metadata))
    if how == "registered":
        catalog.drop_table("ns.t")
        table = catalog.register_table("ns.t", table.metadata_location)
    assert_open_to_java(mini)
    assert_in_order(commit(mini, "t", setting(a="b")).json()["metadata"], now())
    table.refresh().append(rows(2))
    assert ids_in(table) == [1, 2]
    assert_in_order(stored(mini, table.metadata_location), now())


def test_logs_that_no_client_would_load_are_not_registered(mini):
    table = table_with(iceberg(mini), "ns.t", 1)
    metadata = stored(mini, table.metadata_location)
    metadata["snapshot-log"][0]["timestamp-ms"] += 5 * MINUTE
    aws(mini).put_object(Bucket="warehouse", Key="ns/t/bad.json", Body=json.dumps(metadata))
    body = {"name": "t", "metadata-location": "s3://warehouse/ns/t/bad.json", "overwrite": True}
    assert "back in time" in error_of(rest(mini, "POST", "namespaces/ns/register", body), 400)


def test_the_server_s_clock_runs_ahead_and_is_corrected(start, control):
    mini = start("-tableBucket=warehouse", env=control.env)
    table = table_with(iceberg(mini), "ns.t", 1)
    first = table.history()[0]
    control.advance(600)
    assert commit(mini, "t", setting(a="b")).json()["metadata"]["last-updated-ms"] > now() + MINUTE
    table.refresh().append(rows(2))
    control.advance(-600)
    assert_open_to_java(mini)
    table.refresh().append(rows(3))
    assert (ids_in(table), table.history()[0]) == ([1, 2, 3], first)
    assert_in_order(stored(mini, table.metadata_location), now())


@pytest.mark.parametrize("minutes", [5, -5])
def test_a_view_is_replaced_whatever_the_clocks(mini, minutes):
    iceberg(mini).create_namespace("ns")
    create = {"name": "v", "schema": SCHEMA, "view-version": view_version()}
    assert rest(mini, "POST", "namespaces/ns/views", create).status_code == 200
    for number, skew in enumerate([minutes * MINUTE, 0]):
        version = view_version(f"select {number}") | {"timestamp-ms": now() + skew}
        updates = [
            {"action": "add-view-version", "view-version": version},
            {"action": "set-current-view-version", "view-version-id": -1},
        ]
        reply = rest(mini, "POST", "namespaces/ns/views/v", {"updates": updates})
        assert reply.status_code == 200, reply.text
    log = reply.json()["metadata"]["version-log"]
    assert [entry["version-id"] for entry in log] == [1, 2, 3]
    assert all(abs(entry["timestamp-ms"] - now()) < MINUTE for entry in log)
