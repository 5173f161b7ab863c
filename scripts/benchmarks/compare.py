"""Measures mini and its peers on the same workloads, interleaved, on 127.0.0.1.

Two are shown but never count as peers: nginx, which checks no signature and hashes nothing, and
s3s-fs, whose conditional PUT is not atomic.
An unexpected status fails the cell; the exit status is 1 if a cell of mini's failed.
"""

import argparse
import http.client
import json
import os
import signal
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import growth
from measure import Metrics
from s3_client import Failure
from servers import MINIS, READ_VARIANTS, STORES, Server
from workloads import catalog, lance_table, large, listing, put, ranged, read, start

FILES = (*STORES, "nginx")
PEERS = ("weed", "minio", "rest-adapter")
WORKLOADS: dict[str, tuple[Callable[[Server, int], Metrics], tuple[str, ...]]] = {
    "start": (start, STORES),
    "get": (partial(read, "GET"), (*FILES, *READ_VARIANTS)),
    "head": (partial(read, "HEAD"), FILES),
    "range": (ranged, (*FILES, *READ_VARIANTS)),
    "lance": (lance_table, STORES),
    "list2k": (partial(listing, 2_000), STORES),
    "list20k": (partial(listing, 20_000), STORES),
    "put": (put, (*FILES, "mini-fsync")),
    "large": (large, FILES),
    "catalog": (catalog, ("mini", "rest-adapter")),
    "rss": (lambda server, _: {"peak-rss MiB": server.memory("VmHWM")}, STORES),
    "objects": (growth.objects, ("mini",)),
    "tables": (growth.tables, ("mini",)),
    "huge": (growth.huge_upload, ("mini",)),
    "stalled": (growth.stalled_connections, ("mini",)),
}
# These start servers of their own.
SELF_STARTING = ("start", "catalog", "objects", "tables", "huge", "stalled")


def parser(doc: str | None, names: Iterable[str], only: list[str]) -> argparse.ArgumentParser:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers get cleaned up
    result = argparse.ArgumentParser(description=doc)
    for name in names:
        result.add_argument(f"--{name}", dest=name, metavar="PATH", type=os.path.abspath)
    result.add_argument("--only", nargs="+", choices=only, default=only)
    result.add_argument("--json", type=Path, metavar="FILE", help="also write the raw results")
    return result


def table(samples: dict[str, dict[str, list[float]]], names: list[str]) -> Iterator[str]:
    """Rows of `median ±half the range`; a ratio above 1 means mini beats the best peer."""
    yield " | ".join(["metric", *names, "mini vs best peer (>1 is better)"])
    yield " | ".join(["---"] * (len(names) + 2))
    for metric, runs in samples.items():
        mid = {n: statistics.median(values) for n, values in runs.items()}
        noise = {n: (max(runs[n]) - min(runs[n])) / (2 * m or 1) for n, m in mid.items()}
        cells = {n: f"{m:,.{0 if m >= 100 else 2}f} ±{noise[n]:.0%}" for n, m in mid.items()}
        peers, ratio = [m for n, m in mid.items() if n in PEERS], "-"
        if peers and (mine := mid.get("mini")):
            ratio = (
                f"{mine / (max(peers) or 1) if metric.endswith('/s') else min(peers) / mine:.2f}x"
            )
        yield " | ".join([metric, *(cells.get(n, "-") for n in names), ratio])


def main() -> int:
    cli = parser(__doc__, FILES, list(WORKLOADS))
    cli.add_argument("--rest-adapter", action="store_const", const=sys.executable)
    cli.add_argument("--runs", type=int, default=3)
    cli.add_argument("--seconds", type=int, default=3, help="length of one timed loop")
    args = cli.parse_args()
    given = {n: getattr(args, n) for n in FILES} | {"rest-adapter": args.rest_adapter}
    given |= dict.fromkeys(MINIS, args.mini)
    binaries = {name: binary for name, binary in given.items() if binary}
    samples: dict[str, dict[str, list[float]]] = {}
    log: list[dict[str, object]] = []
    failed: dict[tuple[str, str], str] = {}
    with ExitStack() as stack:
        servers = [stack.enter_context(closing(Server(n, b))) for n, b in binaries.items()]
        for name in args.only:
            work, applies = WORKLOADS[name]
            for server in [s for s in servers if s.name in applies] * args.runs:
                if (server.name, name) in failed:
                    continue
                load = os.getloadavg()[0]
                try:
                    if name not in SELF_STARTING and not hasattr(server, "process"):
                        server.start()
                        server.warm()
                    metrics = work(server, args.seconds)
                except (Failure, OSError, ValueError, http.client.HTTPException) as error:
                    failed[server.name, name], metrics = repr(error), {}
                for metric, value in metrics.items():
                    samples.setdefault(metric, {}).setdefault(server.name, []).append(value)
                run = {"server": server.name, "workload": name, "load": round(load, 2)}
                log.append(run | {"metrics": metrics, "error": failed.get((server.name, name))})
                print(json.dumps(log[-1]), file=sys.stderr)
        print(*table(samples, list(binaries)), sep="\n", flush=True)
        for (who, name), reason in failed.items():
            print(f"FAILED {who} {name}: {reason}")
        if args.json:
            args.json.write_text(json.dumps({"samples": samples, "runs": log}, indent=1))
    return int(any(who in MINIS for who, _ in failed))


if __name__ == "__main__":
    sys.exit(main())
