"""The two ways to time a workload: wrk for throughput, and a loop for latency."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterable

from s3_client import CAP, HOST, Failure, Fields
from servers import Server

Metrics = dict[str, float]  # "name unit" -> value; higher is better when the unit ends in /s

WRK_LUA = """
local threads, requests, i = {}, {}, 0
function setup(thread) table.insert(threads, thread) end
function init(args)
  for r in io.open(args[1], "rb"):read("*a"):gmatch("[^|]+") do table.insert(requests, r) end
  body, bad = io.open(args[2], "rb"):read("*a"), 0
end
function request() i = i % #requests + 1; return requests[i] .. body end
function response(status) if status < 200 or status > 299 then bad = bad + 1 end end
function done(s)
  local e = s.errors
  print("RESULT", s.requests, s.duration, threads[1]:get("bad"), e.connect + e.read + e.write)
end
"""


def wrk(
    name: str,
    server: Server,
    port: int,
    method: str,
    seconds: int,
    requests: Iterable[tuple[str, Fields]],
    body: bytes = b"",
    connections: int = 16,
    distinct: bool = False,
) -> Metrics:
    """Cycle through prepared requests; with `distinct`, using one twice fails the run."""
    length = {"content-length": str(len(body))} if body else {}
    raw = [
        f"{method} {target} HTTP/1.1\r\n"
        + "".join(f"{k}: {v}\r\n" for k, v in (headers | length).items())
        + "\r\n"
        for target, headers in requests
    ]
    files = {"wrk.lua": WRK_LUA.encode(), "requests": "|".join(raw).encode(), "body": body}
    for file, content in files.items():
        (server.home / file).write_bytes(content)
    url = f"{'https' if server.is_tls else 'http'}://{HOST}:{port}"
    argv = f"wrk -t1 -c{connections} -d{seconds} -s wrk.lua {url} -- requests body"
    before = server.cpu()
    out = subprocess.check_output(argv.split(), cwd=server.home, text=True, timeout=seconds + CAP)
    count, micros, bad, broken = map(int, out.partition("RESULT")[2].split())
    if bad or broken or not count or (distinct and count > len(raw)):
        raise Failure(f"{count} replies to {len(raw)} prepared: {bad} not 2xx, {broken} I/O errors")
    cpu = (server.cpu() - before) / count
    return {f"{name} op/s": count / micros * 1e6, f"{name} cpu-us/op": cpu * 1e6}


def timed(name: str, server: Server, work: Callable[[], object], seconds: float = 0) -> Metrics:
    """Median latency of `work`, run once and then again until `seconds` have passed."""
    before, deadline = server.cpu(), time.monotonic() + seconds
    samples: list[float] = []
    while not samples or (time.monotonic() < deadline and len(samples) < 100_000):
        began = time.perf_counter()
        work()
        samples.append(time.perf_counter() - began)
    cpu = (server.cpu() - before) / len(samples)
    return {f"{name} ms": statistics.median(samples) * 1e3, f"{name} cpu-ms/op": cpu * 1e3}
