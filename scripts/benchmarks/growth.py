"""How mini alone holds up as its data, its uploads and its connections grow."""

import json
import socket
import statistics
import time
from contextlib import ExitStack, closing
from functools import partial

from measure import Metrics, timed, wrk
from s3_client import HOST, KEY_ID, MIB, SECRET, SMALL, Client, Failure, Reply, ok, sign
from servers import Server

API_KEY = {"x-api-key": f"{KEY_ID}:{SECRET}"}


def wait_until_idle(server: Server) -> None:
    """Waits out the walk that follows a start, which shares the CPU with requests."""
    for _ in range(300):
        before = server.cpu()
        time.sleep(0.2)
        if server.cpu() == before:
            return
    raise Failure("the server never became idle")


def restart(server: Server) -> float:
    """The median time to the first PUT, in milliseconds."""
    samples = []
    for _ in range(7):
        server.process.terminate()
        server.process.wait()
        samples.append(server.start() * 1e3)
    wait_until_idle(server)
    return statistics.median(samples)


def objects(template: Server, seconds: int) -> Metrics:
    """Ten objects to a directory. They are copied in, which is quicker than 200,000 requests."""
    out, made = Metrics(), 0
    with closing(Server(template.name, template.binary)) as server:
        for total in (20_000, 200_000):
            for n in range(made // 10, total // 10):
                (directory := server.home / f"data/buckets/many/d{n:05}").mkdir(parents=True)
                for k in range(10):
                    (directory / f"k{k}").write_bytes(b"x")
            made = total
            server.start()
            wait_until_idle(server)
            out[f"start/{total}-objects ms"] = restart(server)
            with closing(Client(server.port)) as client:
                page = partial(client.call, "GET", "/many", query={"list-type": "2"})
                if ok(page()).body.count(b"<Key>") != 1000:
                    raise Failure("a page did not hold 1000 keys")
                out |= timed(f"list-1000/{total}-objects", server, page, seconds)
            out[f"rss/{total}-objects MiB"] = server.memory("VmRSS")
            server.kill()
    return out


def ask_catalog(client: Client, method: str, path: str) -> bytes:
    client.request(method, f"/v1/{path}", headers=API_KEY)
    reply = client.getresponse()
    return ok(Reply(reply.status, "", reply.read())).body


def tables(template: Server, seconds: int) -> Metrics:
    """Tables in one namespace, each with a file where its versions go."""
    out, made = Metrics(), 0
    with closing(Server(template.name, template.binary)) as server:
        server.start()
        for total in (1_000, 10_000):
            with closing(Client(server.catalog_port)) as client:
                for namespace in ("cat", "cat$ns"):
                    ask_catalog(client, "POST", f"namespace/{namespace}/create?mode=ExistOk")
                for n in range(made, total):
                    ask_catalog(client, "POST", f"table/cat$ns$t{n}/declare")
            server.put_all("cat", [f"ns/t{n}/_versions/1" for n in range(made, total)], b"x")
            made = total
            out[f"start/{total}-tables ms"] = restart(server)
            with closing(Client(server.catalog_port)) as client:
                page = partial(ask_catalog, client, "GET", "namespace/cat$ns/table/list?limit=100")
                if len(json.loads(page())["tables"]) != 100:
                    raise Failure("a page did not hold 100 tables")
                out |= timed(f"list-100/{total}-tables", server, page, seconds)
                describe = partial(ask_catalog, client, "POST", "table/cat$ns$t500/describe")
                out |= timed(f"describe/{total}-tables", server, describe, seconds)
            out[f"rss/{total}-tables MiB"] = server.memory("VmRSS")
    return out


def huge_upload(template: Server, _seconds: int) -> Metrics:
    """One PUT of 5 GiB, the largest that S3 allows."""
    with closing(Server(template.name, template.binary)) as server:
        server.start()
        target, headers = sign(server.port, "PUT", "/bench/huge")
        block = bytes(MIB)
        with closing(Client(server.port)) as client:
            length = {"content-length": str(5120 * MIB)}
            client.request("PUT", target, (block for _ in range(5120)), headers | length)
            ok(Reply(client.getresponse().status, "", b""))
        return {"peak-rss/5-GiB-put MiB": server.memory("VmHWM")}


def stalled_connections(template: Server, seconds: int) -> Metrics:
    """Small GETs, alone and beside 500 connections of which half are stalled in mid-body."""
    with closing(Server(template.name, template.binary)) as server, ExitStack() as open_sockets:
        server.start()
        get = [sign(server.port, "GET", "/bench/ready")]
        out = wrk("get-4k/alone", server, server.port, "GET", seconds, get)
        for n in range(500):
            connection = open_sockets.enter_context(socket.create_connection((HOST, server.port)))
            if n % 2:
                target, headers = sign(server.port, "PUT", f"/bench/stalled{n}")
                lines = [f"{k}: {v}" for k, v in (headers | {"content-length": str(MIB)}).items()]
                head = "\r\n".join([f"PUT {target} HTTP/1.1", *lines, "", ""])
                connection.sendall(head.encode() + SMALL * 16)
        out |= wrk("get-4k/500-connections", server, server.port, "GET", seconds, get)
        return out | {"rss/500-connections MiB": server.memory("VmRSS")}
