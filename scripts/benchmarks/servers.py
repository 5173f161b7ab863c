"""Starts mini and its peers, each on loopback with a scratch directory and the same keys."""

import http.client
import os
import random
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from s3_client import CAP, HOST, KEY_ID, REGION, SECRET, SMALL, Client, Failure, ok

READ_VARIANTS = ("mini-tls", "mini-versions")
MINIS = ("mini", "mini-fsync", *READ_VARIANTS)
STORES = ("mini", "weed", "minio", "s3s-fs")
NGINX_CONF = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http { access_log off; sendfile on; keepalive_requests 100000000; client_max_body_size 0;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
  scgi_temp_path t; server { listen %s; root data; dav_methods PUT; create_full_put_path on; } }
"""
VERSIONING = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
REST_ADAPTER = """import signal, sys, lance.namespace as ns
with ns.RestAdapter("dir", {"root": sys.argv[1]}, host=sys.argv[2], port=int(sys.argv[3])):
    signal.pause()
"""


def free_ports(count: int) -> list[int]:
    """Pick random ports below the ephemeral range (weed names Unix sockets after its ports)."""
    ports = []
    for port in random.sample(range(10_000, 20_000), 100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((HOST, port))
            ports.append(port)
    return ports[:count]


class Server:
    """A server process with its own scratch directory, removed on close."""

    def __init__(self, name: str, binary: str) -> None:
        self.name, self.binary = name, binary
        self.scratch = tempfile.TemporaryDirectory(prefix=f"bench-{name}-")
        self.home = Path(self.scratch.name)
        (self.home / "data").mkdir()
        self.port, self.catalog_port, *self.spare = free_ports(7)
        self.seeded: set[str] = set()
        self.is_tls = name == "mini-tls"  # for wrk; loopback may still seed it over plain HTTP

    def certificate(self) -> list[str]:
        subprocess.run(
            [self.binary, "cert", "-out=."], cwd=self.home, check=True, capture_output=True
        )
        return ["-s3.cert.file=public.crt", "-s3.key.file=private.key"]

    def arguments(self) -> list[str]:
        data, address, spare = self.home / "data", f"{HOST}:{self.port}", self.spare
        if self.name == "minio":
            return f"server data --address {address} --console-address {HOST}:{spare[0]}".split()
        if self.name == "s3s-fs":
            keys = [f"--access-key={KEY_ID}", f"--secret-key={SECRET}"]
            return [f"--host={HOST}", f"--port={self.port}", *keys, str(data)]
        if self.name == "nginx":
            (self.home / "nginx.conf").write_text(NGINX_CONF % address)
            return ["-p", str(self.home), "-c", "nginx.conf", "-e", "stderr"]
        if self.name == "rest-adapter":
            return ["-c", REST_ADAPTER, str(data), HOST, str(self.catalog_port)]
        shared = [
            f"-dir={data}",
            f"-ip.bind={HOST}",
            f"-s3.port={self.port}",
            "-s3.port.iceberg=0",
            f"-admin.port={spare[0]}",
        ]
        if self.name in MINIS:
            own = [f"-s3.port.lance={self.catalog_port}", "-bucket=bench"]
            fsync = f"-fsync={str(self.name == 'mini-fsync').lower()}"
            return [*shared, *own, fsync, *(self.certificate() if self.is_tls else [])]
        parts = ("master", "volume", "filer", "webdav")  # each also takes its port + 10000
        ports = [f"-{part}.port={port}" for part, port in zip(parts, spare[1:], strict=True)]
        return ["mini", *shared, f"-ip={HOST}", "-master.telemetry=false", *ports]

    def start(self) -> float:
        """Start, or restart on the same data; return the seconds to the first good PUT."""
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "MINIO_UPDATE": "off",
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
        }
        began, argv = time.perf_counter(), [self.binary, *self.arguments()]
        with (self.home / "log").open("ab") as log:
            self.process = subprocess.Popen(argv, cwd=self.home, env=env, stdout=log, stderr=log)
        while (waited := time.perf_counter() - began) < 2 * CAP and self.process.poll() is None:
            with suppress(OSError, http.client.HTTPException, Failure):
                if self.name == "rest-adapter":
                    socket.create_connection((HOST, self.catalog_port), CAP).close()
                else:
                    self.put_all("bench", ["ready"], SMALL)
                return time.perf_counter() - began
            time.sleep(max(0.0005, waited / 50))
        raise Failure(f"{self.name} did not start: {(self.home / 'log').read_text()[-500:]}")

    def kill(self) -> None:
        if hasattr(self, "process"):
            self.process.kill()
            self.process.wait()

    def close(self) -> None:
        self.kill()
        self.scratch.cleanup()

    def cpu(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024

    def put_all(self, bucket: str, keys: list[str], body: bytes) -> None:
        """Make the bucket if it is missing and store `body` under every key."""
        with closing(Client(self.port)) as client:
            if self.name != "nginx" and client.call("HEAD", f"/{bucket}").status != 200:
                ok(client.call("PUT", f"/{bucket}"))
                if self.name == "mini-versions":
                    ok(client.call("PUT", f"/{bucket}", VERSIONING, {"versioning": ""}))
                    keys = keys * 2
        self.parallel(keys, lambda c, key: ok(c.call("PUT", f"/{bucket}/{key}", body)), 8)

    def parallel(self, items: list[str], work: Callable[[Client, str], object], n: int) -> None:
        deadline = time.monotonic() + 4 * CAP

        def worker(offset: int) -> None:
            with closing(Client(self.port)) as client:
                for item in items[offset::n]:
                    work(client, item)
                    if time.monotonic() > deadline:
                        raise Failure("over the time cap")

        with ThreadPoolExecutor(n) as pool:
            list(pool.map(worker, range(min(n, len(items)))))

    def warm(self) -> None:
        with suppress(Failure):  # weed can answer 500 to its first concurrent PUTs
            self.put_all("bench", [f"warm{i}" for i in range(32)], SMALL)
        time.sleep(2)

    def seed(self, bucket: str, keys: list[str], body: bytes) -> None:
        if bucket not in self.seeded:
            self.put_all(bucket, keys, body)
            self.seeded.add(bucket)
