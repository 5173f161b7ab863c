"""Bodies that are large, many or slow, and Iceberg commits that come all at once."""

import json
import select
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from measure import Metrics
from s3_client import HOST, MIB
from subject import Subject

TABLES = "/v1/warehouse/namespaces/ns/tables"
Json = dict[str, Any]


def encoded(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def struct(count: int, first_id: int = 1) -> Json:
    ids = range(first_id, first_id + count)
    fields = [{"id": n, "name": f"column_{n}", "type": "long", "required": False} for n in ids]
    return {"type": "struct", "fields": fields}


def setting(name: str, value: str = "") -> bytes:
    return encoded({"updates": [{"action": "set-properties", "updates": {name: value}}]})


@contextmanager
def serving(binary: str) -> Iterator[Subject]:
    with Subject(binary) as mini:
        mini.start()
        mini.send("iceberg", "POST", "/v1/warehouse/namespaces", encoded({"namespace": ["ns"]}))
        yield mini


def at_once(mini: Subject, count: int, request: Callable[[int], object]) -> Metrics:
    before = mini.cpu_seconds()
    with mini.bystanders() as slowest, ThreadPoolExecutor(count) as pool:
        for _ in pool.map(lambda number: bool(request(number)), range(count)):
            pass
    return {"peak MiB": mini.peak_mib(), "CPU s": mini.cpu_seconds() - before, **slowest}


def creates(binary: str, count: int, schema: bytes, expect: int | None) -> Metrics:
    def create(number: int) -> bytes:
        body = b'{"name":"t%d","schema":%s}' % (number, schema)
        return mini.send("iceberg", "POST", TABLES, body, expect=expect)

    with serving(binary) as mini:
        return at_once(mini, count, create)


def iceberg_junk(binary: str) -> Metrics:
    """Four creates, each with 16 MiB of tiny objects."""
    junk = b'{"type":"struct","fields":[' + b'{"a":0},' * (2 * MIB - 20) + b"0]}"
    return creates(binary, 4, junk, 400)


def iceberg_wide_schemas(binary: str) -> Metrics:
    """Eight creates of 30,000 columns, near the most that a table can have."""
    return creates(binary, 8, encoded(struct(30_000)), 200)


def iceberg_deep_schemas(binary: str) -> Metrics:
    """Eight creates with 2,500 columns under 35 levels of structs."""
    schema = struct(2_500, 100)
    for level in range(35):
        field = {"id": level + 1, "name": "level", "type": schema, "required": False}
        schema = {"type": "struct", "fields": [field]}
    return creates(binary, 8, encoded(schema), 200)


def iceberg_long_properties(binary: str) -> Metrics:
    """Twenty commits of 15 MiB, to a table each."""
    body = setting("p", "v" * 15 * MIB)
    with serving(binary) as mini:
        for n in range(20):
            mini.send("iceberg", "POST", TABLES, encoded({"name": f"t{n}", "schema": struct(1)}))
        return at_once(mini, 20, lambda n: mini.send("iceberg", "POST", f"{TABLES}/t{n}", body))


def iceberg_long_views(binary: str) -> Metrics:
    """Eight views, each created with 15 MiB of properties."""
    sql = {"type": "sql", "sql": "select 1", "dialect": "spark"}
    version = {"version-id": 1, "schema-id": 0, "timestamp-ms": 0, "summary": {}}
    view = {
        "schema": struct(1),
        "view-version": version | {"default-namespace": ["ns"], "representations": [sql]},
        "properties": {"p": "v" * 15 * MIB},
    }

    # Beforehand, as encoding would hold up the bystanders' threads.
    bodies = [encoded({"name": f"v{number}", **view}) for number in range(8)]
    path = "/v1/warehouse/namespaces/ns/views"
    with serving(binary) as mini:
        return at_once(mini, 8, lambda number: mini.send("iceberg", "POST", path, bodies[number]))


def table_with_history(mini: Subject, snapshots: int) -> None:
    """Makes the table `t`, with about 680 bytes of metadata for each snapshot."""
    created = mini.send("iceberg", "POST", TABLES, encoded({"name": "t", "schema": struct(10)}))
    url, metadata = (json.loads(created)[it] for it in ["metadata-location", "metadata"])
    counts = ["data-files", "records", "files-size", "delete-files", "position-deletes"]
    summary = {f"{kind}-{name}": "1000000" for kind in ["added", "total"] for name in counts}
    ids, began = range(10**18, 10**18 + snapshots), metadata["last-updated-ms"] - snapshots
    log = [{"snapshot-id": it, "timestamp-ms": began + n} for n, it in enumerate(ids)]
    metadata |= {
        "current-snapshot-id": ids[-1],
        "refs": {"main": {"snapshot-id": ids[-1], "type": "branch"}},
        "last-sequence-number": snapshots,
        "snapshot-log": log,
        "snapshots": [
            entry
            | {
                "parent-snapshot-id": entry["snapshot-id"] - 1,
                "sequence-number": number + 1,
                "manifest-list": f"s3://warehouse/ns/t/metadata/snap-{number:060}.avro",
                "summary": {"operation": "append", **summary},
                "schema-id": 0,
            }
            for number, entry in enumerate(log)
        ],
    }
    mini.send("s3", "PUT", url.removeprefix("s3:/"), encoded(metadata))


def iceberg_big_metadata(binary: str) -> Metrics:
    """Fourteen loads, four admin pages and two commits at once, on a file of over 60 MiB."""

    def request(number: int) -> bytes:
        if number % 10 == 0:
            return mini.send("iceberg", "POST", f"{TABLES}/t", setting(f"p{number}"))
        if number % 10 < 3:
            return mini.send("admin", "GET", "/table?id=warehouse/ns/t")
        return mini.send("iceberg", "GET", f"{TABLES}/t")

    with serving(binary) as mini:
        table_with_history(mini, 100_000)
        return at_once(mini, 20, request)


def iceberg_racing_commits(binary: str) -> Metrics:
    """Compatible commits to one table of 2,000 snapshots."""

    def commit(number: int) -> bytes:
        return mini.send("iceberg", "POST", f"{TABLES}/t", setting(f"p{number}"))

    metrics = Metrics()
    with serving(binary) as mini:
        table_with_history(mini, 2_000)
        for count in [4, 16, 40]:
            before = mini.cpu_seconds()
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(commit, range(count)))
            metrics[f"{count} at once CPU s"] = mini.cpu_seconds() - before
    return metrics


def lance_junk(binary: str) -> Metrics:
    """Twenty describes, each with 1 MiB of tiny objects."""
    body = b'{"context":[' + b'{"a":0},' * (MIB // 8 - 3) + b"0]}"
    path = "/v1/namespace/vectors/describe"
    with serving(binary) as mini:
        return at_once(mini, 20, lambda _: mini.send("lance", "POST", path, body))


def deletes(binary: str, keys: bytes, expect: int) -> Metrics:
    body = b"<Delete>" + keys + b"</Delete>"
    with serving(binary) as mini:
        return at_once(
            mini, 12, lambda _: mini.send("s3", "POST", "/files?delete", body, expect=expect)
        )


def delete_too_many_keys(binary: str) -> Metrics:
    """Twelve DeleteObjects of 8 MiB, in short keys."""
    key = b"<Object><Key>k</Key></Object>"
    return deletes(binary, key * (8 * MIB // len(key) - 1), 400)


def delete_escaped_keys(binary: str) -> Metrics:
    """Twelve DeleteObjects of 8 MiB, in 1,000 keys with every byte escaped."""
    return deletes(binary, (b"<Object><Key>" + b"&#x0026;" * 1024 + b"</Key></Object>") * 1000, 200)


def begin(stack: ExitStack, mini: Subject, start: str) -> socket.socket:
    connection = stack.enter_context(socket.create_connection((HOST, mini.ports["s3"]), 60))
    connection.sendall(f"{start}\r\nHost: localhost\r\n\r\n".encode())
    return connection


def many_transfers(binary: str) -> Metrics:
    """400 PUTs that stall after 3 MiB, and then beside them 400 GETs that are never read."""
    with serving(binary) as mini, ExitStack() as stack:
        mini.send("s3", "PUT", "/files/big", bytes(32 * MIB))
        with mini.bystanders() as slowest:
            for number in range(400):
                start = f"PUT /files/{number} HTTP/1.1\r\nContent-Length: {8 * MIB}"
                begin(stack, mini, start).sendall(bytes(3 * MIB))
            for _ in range(400):
                begin(stack, mini, "GET /files/big HTTP/1.1")
            time.sleep(2)
        return {"peak MiB": mini.peak_mib(), **slowest}


def stalled_readers(binary: str) -> Metrics:
    """100 GETs that are never read. It takes as long as the write timeout, or 80 s."""
    with serving(binary) as mini, ExitStack() as stack:
        mini.send("s3", "PUT", "/files/big", bytes(32 * MIB))
        watch, left, began = select.poll(), 100, time.monotonic()
        for _ in range(left):
            watch.register(begin(stack, mini, "GET /files/big HTTP/1.1"), select.POLLHUP)
        while left and time.monotonic() < began + 80:
            for descriptor, _ in watch.poll(1000):
                watch.unregister(descriptor)
                left -= 1
        waited = time.monotonic() - began
        return {"still open": left, "waited s": waited, "peak MiB": mini.peak_mib()}


CASES = [
    iceberg_junk,
    iceberg_wide_schemas,
    iceberg_deep_schemas,
    iceberg_long_properties,
    iceberg_long_views,
    iceberg_big_metadata,
    iceberg_racing_commits,
    lance_junk,
    delete_too_many_keys,
    delete_escaped_keys,
    many_transfers,
    stalled_readers,
]
