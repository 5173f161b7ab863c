"""Other S3 services on loopback, for the far side of `mini import` and `mini export`."""

import math
import os
import random
import select
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import boto3
import lance
from botocore.exceptions import BotoCoreError, ClientError
from clients import BINARY, OFFLINE, REGION, eventually
from iceberg_clients import ids_in
from mini_lakehouse import Identity, Server
from pyiceberg.table import StaticTable
from transfer_helpers import complaint, succeeds

KEYS = ("far-key", "far-secret-that-stays-here")


class Far:
    """A service with the bucket `prod`, and the commands that reach it."""

    def __init__(self, url, server=None, region=REGION):
        self.url, self.server = url, server
        keys = {"aws_access_key_id": KEYS[0], "aws_secret_access_key": KEYS[1]}
        self.s3 = boto3.client("s3", region, endpoint_url=url, **keys)
        self.env = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": KEYS[0],
            "AWS_SECRET_ACCESS_KEY": KEYS[1],
            "AWS_REGION": region,
            "AWS_ALLOW_HTTP": "true",
        }
        self.options = {name.lower(): value for name, value in self.env.items()}

    def succeeds(self, mini, *arguments):
        return succeeds(mini, *arguments, env=self.env)

    def complaint(self, mini, *arguments):
        return complaint(mini, *arguments, env=self.env)

    @contextmanager
    def running(self, mini, *arguments):
        command = [BINARY, *arguments, f"-admin.port={mini.ports['admin']}"]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=OFFLINE | self.env, **output) as process:
            try:
                yield process
            finally:
                process.kill()

    def write(self, path, data, **options):
        url = f"s3://prod/{path}"
        return lance.write_dataset(data, url, storage_options=self.options, **options)

    def open(self, path):
        return lance.dataset(f"s3://prod/{path}", storage_options=self.options)

    def objects(self, prefix=""):
        """What any write would change."""
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket="prod", Prefix=prefix)
        listed = [it for page in pages for it in page.get("Contents", [])]
        return {it["Key"]: (it["ETag"], it["LastModified"]) for it in listed}

    def loose_parts(self):
        """An upload whose first reply was lost stays, but has none."""
        listings = [self.s3.list_parts(Bucket="prod", **it) for it in self.uploads()]
        return [part for it in listings for part in it.get("Parts", [])]

    def uploads(self):
        listed = self.s3.list_multipart_uploads(Bucket="prod").get("Uploads", [])
        return [{"Key": it["Key"], "UploadId": it["UploadId"]} for it in listed]

    def iceberg(self, said):
        """The table whose metadata file an export has printed."""
        keys = {"s3.access-key-id": KEYS[0], "s3.secret-access-key": KEYS[1]}
        settings = {"s3.endpoint": self.url, "s3.region": REGION, **keys}
        return StaticTable.from_metadata(printed(said), settings)


def printed(said):
    return next(it for it in said.split() if it.endswith(".metadata.json"))


def snapshots(table):
    """The ids at each of an Iceberg table's snapshots, and its tags and branches."""
    ids = [it.snapshot_id for it in table.snapshots()]
    return {it: ids_in(table, snapshot_id=it) for it in ids}, set(table.refs())


def history(table):
    """The rows at each version."""
    versions = [it["version"] for it in table.versions()]
    return {it: table.checkout_version(it).to_table().to_pylist() for it in versions}


def free_ports(count):
    """Ports below the range that the system hands out, since a server binds them only later."""
    ports = []
    for port in random.sample(range(10_000, 20_000), 200):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.append(port)
    return ports[:count]


@contextmanager
def serving(command, home, port, env, region=REGION):
    far, log = Far(f"http://127.0.0.1:{port}", region=region), home / "log"
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **OFFLINE, **env}

    def answers():
        assert process.poll() is None, log.read_text()
        with suppress(BotoCoreError, ClientError):
            return far.s3.create_bucket(Bucket="prod")

    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=home, env=env, stdout=output, stderr=output) as process,
    ):
        try:
            eventually(answers, 180)
            yield far
        finally:
            process.kill()


def seaweedfs(home):
    parts = ["s3", "master", "volume", "filer", "admin"]
    names = [f"{part}.port{kind}" for part in parts for kind in ["", ".grpc"]]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *["weed", "mini", f"-dir={home}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"],
        *["-master.telemetry=false", "-webdav=false", "-admin.ui=false", "-s3.port.iceberg=0"],
        *[f"-{name}={port}" for name, port in ports.items()],
    ]
    env = {"AWS_ACCESS_KEY_ID": KEYS[0], "AWS_SECRET_ACCESS_KEY": KEYS[1]}
    return serving(command, home, ports["s3.port"], env)


def minio(home, region=REGION):
    [port] = free_ports(1)
    env = {"MINIO_SITE_REGION": region, "MINIO_ROOT_USER": KEYS[0], "MINIO_ROOT_PASSWORD": KEYS[1]}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    return serving(
        ["minio", "server", "data", f"--address=127.0.0.1:{port}"], home, port, env, region
    )


@contextmanager
def second_mini(*identities, **settings):
    admin = Identity("admin", ["Admin"], access_key=KEYS[0], secret_key=KEYS[1])
    with Server(buckets=["prod"], identities=[admin, *identities], **settings) as server:
        yield Far(server.s3_url, server)
        assert "panicked" not in server.log.read_text()


class Line(socketserver.ThreadingTCPServer):
    """Passes connections on, until `limit` bytes have been sent. Then none gets through."""

    daemon_threads = True

    def __init__(self, url, limit):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.limit, self.sent = int(url.rpartition(":")[2]), limit, 0
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def mend(self):
        self.limit, self.sent = math.inf, 0

    def finish_request(self, near, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as far:
            while self.sent <= self.limit:
                for end in select.select([near, far], [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    self.sent += len(data) * (end is near)
                    if self.sent > self.limit:
                        # What the service has got in full, it has stored by then.
                        time.sleep(1)
                        return
                    (far if end is near else near).sendall(data)


@contextmanager
def breaking(url, limit):
    with Line(url, limit) as line:
        threading.Thread(target=line.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield line
        finally:
            line.shutdown()
