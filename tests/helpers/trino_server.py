"""A Trino with one node, whose catalogs are those of a test's servers."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import requests
from clients import ANY_KEYS, REGION


def home():
    return Path(os.environ["TRINO_PREFIX"]) / "opt/trino-server"


def java():
    return str(Path(os.environ["TRINO_PREFIX"]) / "bin/java")


def catalog_properties(mini, url=None, keys=None):
    """Trino 434 takes no storage settings from a catalog."""
    key, secret = keys or ANY_KEYS
    login = {"security": "OAUTH2", "oauth2.credential": f"{key}:{secret}"} if keys else {}
    rest = {"uri": url or mini.url("iceberg"), "warehouse": "warehouse"} | login
    return {f"iceberg.rest-catalog.{name}": value for name, value in rest.items()} | {
        "connector.name": "iceberg",
        "iceberg.catalog.type": "rest",
        "fs.native-s3.enabled": "true",
        "s3.endpoint": mini.url("s3"),
        "s3.region": REGION,
        "s3.path-style-access": "true",
        "s3.aws-access-key": key,
        "s3.aws-secret-key": secret,
    }


class Trino:
    def __init__(self, url):
        self.url = url

    def sql(self, statement):
        """Returns the rows, or raises with Trino's message."""
        headers = {"X-Trino-User": "test"}
        reply = requests.post(f"{self.url}/v1/statement", statement, headers=headers, timeout=60)
        rows = []
        for _ in range(2000):
            page = reply.json()
            assert "error" not in page, f"{statement}: {page['error']['message']}"
            rows += page.get("data", [])
            if "nextUri" not in page:
                return rows
            reply = requests.get(page["nextUri"], headers=headers, timeout=60)
        raise AssertionError(f"{statement} never ended")

    def is_ready(self):
        try:
            return not requests.get(f"{self.url}/v1/info", timeout=5).json()["starting"]
        except requests.RequestException:
            return False


@contextmanager
def trino(directory, **catalogs):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Trino(f"http://127.0.0.1:{port}")
    config = {
        "node.environment": "test",
        "node.internal-address": "127.0.0.1",
        "node.bind-ip": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": server.url,
    }
    (directory / "etc/catalog").mkdir(parents=True)
    (directory / "plugin").mkdir()
    (directory / "plugin/iceberg").symlink_to(home() / "plugin/iceberg")
    files = {"config": config} | {f"catalog/{name}": it for name, it in catalogs.items()}
    for name, properties in files.items():
        lines = [f"{key}={value}\n" for key, value in properties.items()]
        (directory / f"etc/{name}.properties").write_text("".join(lines))
    options = ["-Xmx2G", "-XX:TieredStopAtLevel=1", "-Dconfig=etc/config.properties"]
    command = [java(), *options, "-cp", f"{home()}/lib/*", "io.trino.server.TrinoServer"]
    log = directory / "trino.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=directory, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 180
        while not server.is_ready():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.5)
        yield server
    finally:
        process.kill()
        process.wait()
