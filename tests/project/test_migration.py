"""Moves tables to SeaweedFS's S3 with the commands in docs/scaling.md."""

import os
import random
import socket
import subprocess
from contextlib import suppress

import pyarrow as pa
import pytest
from botocore.exceptions import BotoCoreError, ClientError
from clients import REGION, aws, eventually, lance_db, snippets
from lancedb.index import IvfFlat
from pyiceberg.catalog import load_catalog

KEYS = ("target-key", "target-secret")


def free_ports(count):
    """Ports below the range that the system hands out, since `weed` binds them only later."""
    ports = []
    for port in random.sample(range(10_000, 20_000), 200):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.append(port)
    return ports[:count]


@pytest.fixture
def target(tmp_path):
    """A SeaweedFS, as the variables that point AWS clients at it."""
    parts = ["s3", "master", "volume", "filer", "admin"]
    names = [f"{part}.port{kind}" for part in parts for kind in ["", ".grpc"]]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEYS[0],
        "AWS_SECRET_ACCESS_KEY": KEYS[1],
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ALLOW_HTTP": "true",
    }
    command = [
        *["weed", "mini", f"-dir={tmp_path}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"],
        *["-master.telemetry=false", "-webdav=false", "-admin.ui=false", "-s3.port.iceberg=0"],
        *[f"-{name}={port}" for name, port in ports.items()],
    ]
    env = os.environ | variables | {"HOME": str(tmp_path)}
    s3 = aws(None, keys=KEYS, endpoint=variables["AWS_ENDPOINT_URL"])
    log = tmp_path / "weed.log"

    def answers():
        assert weed.poll() is None, log.read_text()
        with suppress(BotoCoreError, ClientError):
            return s3.list_buckets()

    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output) as weed,
    ):
        try:
            eventually(answers, 180)
            yield variables
        finally:
            weed.kill()


def test_tables_keep_their_rows_history_and_index_on_seaweedfs(mini, target, monkeypatch):
    db = lance_db(mini, "/vectors")
    table = db.create_table("draft", [{"id": n, "vector": [float(n), 1.0]} for n in range(300)])
    table.tags.create("first", table.version)
    table.create_index("vector", config=IvfFlat(num_partitions=2))
    table.delete("id = 42")
    # After a rename, the name no longer tells where the files are.
    db.rename_table("draft", "points")
    catalog = load_catalog("mini", uri=mini.url("iceberg"), warehouse="warehouse")
    catalog.create_namespace("sales")
    orders = pa.table({"id": [1, 2, 3]})
    catalog.create_table("sales.orders", orders.schema).append(orders)

    _, note_locations, open_tables = snippets("docs/scaling.md", "python")
    [copy] = [block for block in snippets("docs/scaling.md", "sh") if "s3 sync" in block]
    session = {}
    monkeypatch.setenv("MINI_LANCE_URL", mini.url("lance"))
    monkeypatch.setenv("MINI_ICEBERG_URL", mini.url("iceberg"))
    exec(note_locations, session)
    mini.stop()
    mini.data.rename(mini.data.with_name("mini-data"))
    for name, value in target.items():
        monkeypatch.setenv(name, value)
    subprocess.run(["sh", "-ec", copy], cwd=mini.data.parent, check=True)
    exec(open_tables, session)

    assert session["orders"].scan().to_arrow() == orders
    points = session["points"]
    assert points.count_rows() == 299
    assert points.checkout_version("first").count_rows() == 300
    search = points.scanner(nearest={"column": "vector", "q": [42.1, 1.0], "k": 2, "nprobes": 2})
    assert "ANN" in search.explain_plan()
    assert search.to_table()["id"].to_pylist() == [43, 41]
    points.delete("id < 10")
    exec(open_tables, session)
    assert session["points"].count_rows() == 289
