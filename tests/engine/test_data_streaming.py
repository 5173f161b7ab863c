"""Bodies stream, and a client that leaves takes its work with it."""

import http.client
import json
import subprocess
import time

import numpy as np
import pyarrow as pa
import pytest
from clients import eventually
from data_helpers import T, create, dataset, ipc, remote, sample, vector_column
from lance_helpers import keys_under, post

MIB = 1 << 20


def connect(mini):
    return http.client.HTTPConnection("127.0.0.1", mini.ports["lance"], timeout=120)


def ps(mini, column):
    command = ["ps", "-o", f"{column}=", "-p", str(mini.process.pid)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_more_passes_through_than_the_server_holds(mini):
    values = np.random.default_rng(1).random((2048, 1024), np.float32)
    batch = pa.table({"vector": vector_column(values)})
    stream, peak = ipc(batch), 0
    schema_bytes = len(batch.schema.serialize())

    def watch(parts):
        nonlocal peak
        for part in parts:
            peak = max(peak, int(ps(mini, "rss")) * 1024)
            yield part

    parts = [stream[:schema_bytes], *[stream[schema_bytes:-8]] * 96, stream[-8:]]
    assert post(mini, T, "create", data=watch(parts)).ok
    reply = post(mini, T, "query", json={}, stream=True)
    assert sum(map(len, watch(reply.iter_content(8 * MIB)))) > 768 * MIB > peak
    assert remote(mini).open_table("t").count_rows() == 96 * 2048
    assert post(mini, T, "drop").ok


def test_a_merge_is_refused_once_it_is_too_large_to_hold(mini):
    row = pa.table({"id": [1], "bytes": [bytes(8 * MIB)]})
    ns = create(mini, row.slice(0, 0))
    body = ipc(pa.concat_tables([row] * 65), compression="zstd")
    reply = post(mini, T, "merge_insert?on=id&when_not_matched_insert_all=true", data=body).json()
    assert (reply["code"], "512 MiB" in reply["error"], dataset(ns).version) == (13, True, 1)


def test_a_client_that_leaves_in_mid_upload_commits_nothing(mini):
    ns = create(mini, sample(0, 1))
    files, body = keys_under(mini), ipc(sample(), 50)
    connection = connect(mini)
    headers = {"Content-Length": str(len(body) + 1)}
    # Even the end marker has arrived, but the HTTP body is not whole.
    connection.request("POST", "/v1/table/vectors$t/insert", body, headers)
    connection.close()
    assert post(mini, T, "insert", data=ipc(sample(1, 2))).ok
    assert dataset(ns).to_table() == sample(0, 2)
    eventually(lambda: len(keys_under(mini, "t.lance/data/")) == 2)
    assert set(files) <= set(keys_under(mini))


def test_a_client_that_leaves_cancels_its_query(mini):
    """The query would keep a processor busy for far longer than this test waits."""
    create(mini, pa.table({"id": range(1_000_000)}))
    slow = "repeat(CAST(id AS string), 300)"
    for _ in range(12):
        slow = f"translate({slow}, '01', '10')"

    def is_busy():
        before = ps(mini, "time")
        time.sleep(2.5)
        return ps(mini, "time") != before

    connection = connect(mini)
    connection.request("POST", "/v1/table/vectors$t/query", json.dumps({"filter": f"{slow} = ''"}))
    eventually(is_busy)
    connection.close()
    eventually(lambda: not is_busy())


def test_a_failure_in_mid_reply_is_never_taken_for_the_end(mini):
    table = remote(mini).create_table("t", pa.table({"id": range(600_000)}))
    with pytest.raises(Exception, match="body"):
        table.search().select({"a": "id", "b": "1 / (599999 - id)"}).to_arrow()
