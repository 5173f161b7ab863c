"""The workloads on which mini is compared with its peers."""

import os
import random
import re
import time
from contextlib import closing
from functools import cache, partial

from measure import Metrics, timed, wrk
from s3_client import (
    CAP,
    HOST,
    KEY_ID,
    MIB,
    REGION,
    SECRET,
    SMALL,
    Client,
    Failure,
    Fields,
    ok,
    sign,
)
from servers import Server


def lance_options(port: int) -> Fields:
    return {
        "aws_endpoint": f"http://{HOST}:{port}",
        "aws_region": REGION,
        "allow_http": "true",
        "aws_access_key_id": KEY_ID,
        "aws_secret_access_key": SECRET,
    }


@cache
def big() -> bytes:
    return os.urandom(256 * MIB)


def start(server: Server, seconds: int) -> Metrics:
    with closing(Server(server.name, server.binary)) as fresh:
        elapsed = fresh.start()
        time.sleep(seconds)
        return {"start-to-put ms": elapsed * 1e3, "idle-rss MiB": fresh.memory("VmRSS")}


def put(server: Server, seconds: int) -> Metrics:
    run = time.time_ns()
    paths = (f"/bench/put/{run}/{i // 1000}/{i}" for i in range(25_000 * seconds))
    requests = (sign(server.port, "PUT", path) for path in paths)
    return wrk("put-4k", server, server.port, "PUT", seconds, requests, SMALL, distinct=True)


def read(method: str, server: Server, seconds: int) -> Metrics:
    """HEAD uses empty objects: wrk waits for a body whenever Content-Length is not 0."""
    name, body = ("get-4k", SMALL) if method == "GET" else ("head", b"")
    server.seed(name, keys := [f"k{i}" for i in range(1000)], body)
    requests = (sign(server.port, method, f"/{name}/{key}") for key in keys)
    return wrk(name, server, server.port, method, seconds, requests)


def ranged(server: Server, seconds: int) -> Metrics:
    server.seed("big", ["object"], big())
    starts = random.Random(1).sample(range(len(big()) - 65536), 4096)
    ranges = [{"range": f"bytes={at}-{at + 65535}"} for at in starts]
    with closing(Client(server.port)) as client:
        got = ok(client.call("GET", "/big/object", headers=ranges[0])).body
    if got != big()[starts[0] : starts[0] + 65536]:
        raise Failure("a ranged GET returned the wrong bytes")
    target, headers = sign(server.port, "GET", "/big/object")
    requests = ((target, headers | r) for r in ranges)
    return wrk("range-64k", server, server.port, "GET", seconds, requests)


def large(server: Server, _seconds: int) -> Metrics:
    """A 256 MiB PUT, its GET, and a multipart PUT of 32 parts over 4 connections."""
    data, buffer, path = memoryview(big()), bytearray(b"\1") * len(big()), "/bench/large"

    def get() -> None:
        target, headers = sign(server.port, "GET", path)
        client.request("GET", target, headers=headers)
        client.getresponse().readinto(buffer)

    def multipart() -> None:
        created = ok(client.call("POST", f"{path}-mp", b"", {"uploads": ""})).body.decode()
        upload, etags = {"uploadId": re.findall("<UploadId>(.+?)<", created)[0]}, {}

        def part(c: Client, n: str) -> None:
            chunk = data[(int(n) - 1) * 8 * MIB : int(n) * 8 * MIB]
            etags[n] = ok(c.call("PUT", f"{path}-mp", chunk, upload | {"partNumber": n})).etag

        server.parallel(numbers := [str(n) for n in range(1, 33)], part, 4)
        xml = "".join(
            f"<Part><PartNumber>{n}</PartNumber><ETag>{etags[n]}</ETag></Part>" for n in numbers
        )
        xml = f"<CompleteMultipartUpload>{xml}</CompleteMultipartUpload>"
        if b"<Error>" in ok(client.call("POST", f"{path}-mp", xml.encode(), upload)).body:
            raise Failure("CompleteMultipartUpload failed")

    with closing(Client(server.port)) as client:
        out = timed("put-256m", server, lambda: ok(client.call("PUT", path, data)))
        out |= timed("get-256m", server, get)
        if buffer != big():
            raise Failure("GET returned the wrong bytes")
        if server.name != "nginx":
            out |= timed("multipart-256m", server, multipart)
    rates = {k[:-2] + "MiB/s": 256e3 / v for k, v in out.items() if k.endswith(" ms")}
    return rates | {k: v for k, v in out.items() if not k.endswith(" ms")}


def listing(total: int, server: Server, seconds: int) -> Metrics:
    """List a bucket of `total` objects, ten to a directory, over one connection."""
    bucket, out = f"list{total}", Metrics()
    server.seed(bucket, [f"d{i // 10:05}/k{i % 10}" for i in range(total)], b"x")

    def page(keys: int, prefix: str) -> None:
        reply = ok(client.call("GET", f"/{bucket}", query={"list-type": "2", "prefix": prefix}))
        if (got := reply.body.count(b"<Key>")) != keys:
            raise Failure(f"listed {got} keys, not {keys}")

    with closing(Client(server.port)) as client:
        for keys, prefix in ((10, "d00100/"), (1000, "")):
            out |= timed(f"list-{keys}/{total}", server, partial(page, keys, prefix), seconds / 2)
    return out


def lance_table(server: Server, _seconds: int) -> Metrics:
    """200 appends of 100 rows; open the latest version; open it and take 1000 random rows."""
    import lance
    import pyarrow as pa

    server.put_all(bucket := f"lance{time.time_ns()}", [], b"")
    uri, options = f"s3://{bucket}/t.lance", lance_options(server.port)
    rows, deadline = random.Random(2).sample(range(20_000), 1000), time.monotonic() + 2 * CAP

    def append() -> None:
        for version in range(200):
            ids = range(version * 100, version * 100 + 100)
            table = pa.table({"id": ids, "text": [f"row {i}" for i in ids]})
            mode = "append" if version else "create"
            lance.write_dataset(table, uri, mode=mode, storage_options=options)
            if time.monotonic() > deadline:
                raise Failure(f"over the time cap after {version + 1} appends")

    def take() -> None:
        if lance.dataset(uri, storage_options=options).take(rows)["id"].to_pylist() != rows:
            raise Failure("take returned the wrong rows")

    out = timed("lance-200-appends", server, append)
    out |= timed("lance-open", server, lambda: lance.dataset(uri, storage_options=options), 1)
    return out | timed("lance-take-1000", server, take, 1)


def catalog(server: Server, seconds: int) -> Metrics:
    """describe_table over 16 connections and declare_table over one, on an empty catalog."""
    with closing(Server(server.name, server.binary)) as fresh:
        fresh.start()
        port, table = fresh.catalog_port, "/v1/table/cat%24ns%24t"
        headers = {
            "host": f"{HOST}:{port}",
            "content-type": "application/json",
            "x-api-key": f"{KEY_ID}:{SECRET}",
        }
        with closing(Client(port)) as client:
            for path in (
                "namespace/cat/create",
                "namespace/cat%24ns/create",
                "table/cat%24ns%24t/declare",
            ):
                client.request("POST", f"/v1/{path}", b"{}", headers)
                client.getresponse().read()  # "exists already" is fine; describe checks the rest
        out = wrk("describe", fresh, port, "POST", seconds, [(f"{table}/describe", headers)], b"{}")
        requests = ((f"{table}{i}/declare", headers) for i in range(25_000 * seconds))
        return out | wrk("declare", fresh, port, "POST", seconds, requests, b"{}", 1, True)
