"""Wide expressions, long lists, stalled readers, and many large operations at once.

The budget is 512 MiB, so the server may take 1,024 MiB. A binary without the flag ignores it.
"""

import http.client
import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import lance
import numpy as np
import pyarrow as pa
from measure import Metrics
from s3_client import HOST
from subject import PATIENCE_SECONDS, Subject

# A KiB each, so 198 MiB in all.
ROWS = 200_000
MERGE = "merge_insert?on=id&when_matched_update_all=true&when_not_matched_insert_all=true"
Request = tuple[str, bytes]


def wide_rows(count: int) -> Any:
    random = np.random.default_rng(count)
    vectors = pa.FixedSizeListArray.from_arrays(random.random(count * 256, np.float32), 256)
    return pa.table({"id": random.permutation(count), "vector": vectors})


def stream_of(rows: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows, max_chunksize=8192)
    return bytes(sink.getvalue())


def call(table: str, operation: str, **fields: object) -> Request:
    return f"/v1/table/vectors${table}/{operation}", json.dumps(fields).encode()


@contextmanager
def serving(binary: str, **tables: Any) -> Iterator[tuple[Subject, Metrics]]:
    """Yields a server with those tables, and figures to which it adds its own at the end."""
    with Subject(binary) as mini:
        for name, rows in {"small": wide_rows(10), **tables}.items():
            lance.write_dataset(rows, mini.data / f"buckets/vectors/{name}.lance")
        mini.start({"MINI_ENGINE_MEMORY": "512MiB"})
        count_seconds(mini)
        figures = Metrics()
        with mini.bystanders() as beside:
            yield mini, figures
        figures |= {"peak memory MiB": mini.peak_mib(), **beside}


def count_seconds(mini: Subject) -> float:
    began = time.perf_counter()
    mini.send("lance", "POST", *call("small", "count_rows", predicate="id > 4"))
    return time.perf_counter() - began


def begin(mini: Subject, request: Request) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection(HOST, mini.ports["lance"], timeout=PATIENCE_SECONDS)
    connection.request("POST", *request)
    return connection


def succeeds(connection: http.client.HTTPConnection) -> bool:
    with closing(connection):
        reply = connection.getresponse()
        while reply.read(1 << 20):
            pass
        return reply.status == 200


def at_once(binary: str, requests: Sequence[Request], **tables: Any) -> Metrics:
    with serving(binary, **tables) as (mini, figures), ThreadPoolExecutor(len(requests)) as pool:
        began, slowest = time.perf_counter(), 0.0
        results = [pool.submit(lambda it: succeeds(begin(mini, it)), it) for it in requests]
        while not all(result.done() for result in results):
            slowest = max(slowest, count_seconds(mini))
            time.sleep(0.05)
        figures["time s"] = time.perf_counter() - began
        figures["refused requests"] = sum(not result.result() for result in results)
        figures["slowest small count beside it ms"] = slowest * 1e3
    return figures


def long_strings(binary: str) -> Metrics:
    request = call("t", "count_rows", predicate="length(repeat(s, 2000000)) > 0")
    return at_once(binary, [request], t=pa.table({"s": ["a"] * 1000}))


def six_sorts(binary: str) -> Metrics:
    request = call("t", "query", order_by=[{"column_name": "id"}])
    return at_once(binary, [request] * 6, t=wide_rows(ROWS))


def six_merges(binary: str) -> Metrics:
    names, body = "abcdef", stream_of(wide_rows(ROWS // 2))
    requests = [(call(name, MERGE)[0], body) for name in names]
    return at_once(binary, requests, **dict.fromkeys(names, wide_rows(ROWS // 4)))


def twenty_uploads(binary: str) -> Metrics:
    body = stream_of(wide_rows(ROWS // 2))
    return at_once(binary, [(call(f"t{n}", "create")[0], body) for n in range(20)])


def four_index_builds(binary: str) -> Metrics:
    index = {"column": "vector", "index_type": "IVF_FLAT", "num_partitions": 4}
    requests = [call(name, "create_index", **index) for name in "abcd"]
    return at_once(binary, requests, **dict.fromkeys("abcd", wide_rows(ROWS)))


def ten_stalled_readers(binary: str) -> Metrics:
    with serving(binary, t=wide_rows(ROWS)) as (mini, figures), ExitStack() as stalled:
        request = call("t", "query")
        readers = [stalled.enter_context(closing(begin(mini, request))) for _ in range(10)]
        time.sleep(5)
        figures["small count beside it ms"] = count_seconds(mini) * 1e3
        figures["refused requests"] = sum(not succeeds(reader) for reader in readers)
    return figures


def abandoned_long_lists(binary: str) -> Metrics:
    request = call("small", "query", filter=f"id IN ({', '.join(map(str, range(100_000)))})")
    with serving(binary) as (mini, figures):
        connections = [begin(mini, request) for _ in range(2)]
        time.sleep(0.5)
        for connection in connections:
            connection.close()
        figures["small count beside it ms"] = count_seconds(mini) * 1e3
    # Again without bystanders, whose own work would count.
    with Subject(binary) as mini:
        lance.write_dataset(wide_rows(10), mini.data / "buckets/vectors/small.lance")
        mini.start()
        before = mini.cpu_seconds()
        succeeds(begin(mini, request))
        figures["one run to its end CPU-s"] = mini.cpu_seconds() - before
        figures["peak memory of that run MiB"] = mini.peak_mib()
        with closing(begin(mini, request)), closing(begin(mini, request)):
            time.sleep(figures["one run to its end CPU-s"] / 3)
        before = mini.cpu_seconds()
        mini.wait_until_idle()
        figures["two, after their clients left CPU-s"] = mini.cpu_seconds() - before
    return figures


def writers_of_one_table(binary: str) -> Metrics:
    figures, rows = Metrics(), wide_rows(1000)
    changes: dict[str, Callable[[int], Request]] = {
        "updates": lambda n: call("t", "update", predicate="id < 9", updates=[["id", "id"]]),
        "deletes": lambda n: call("t", "delete", predicate=f"id = {n}"),
        "merges": lambda n: (call("t", MERGE)[0], stream_of(rows.slice(0, 1))),
        "inserts": lambda n: (call("t", "insert")[0], stream_of(rows.slice(n, 1))),
    }
    for name, change in changes.items():
        for count in [4, 40]:
            with Subject(binary) as mini:
                lance.write_dataset(rows, mini.data / "buckets/vectors/t.lance")
                mini.start()
                succeeds(begin(mini, change(count)))
                before = mini.cpu_seconds()
                connections = [begin(mini, change(n)) for n in range(count)]
                figures[f"{count} {name} refused"] = sum(not succeeds(it) for it in connections)
                figures[f"{count} {name} CPU-s"] = mini.cpu_seconds() - before
    return figures


CASES: list[Callable[[str], Metrics]] = [
    long_strings,
    ten_stalled_readers,
    abandoned_long_lists,
    six_sorts,
    six_merges,
    twenty_uploads,
    four_index_builds,
    writers_of_one_table,
]
