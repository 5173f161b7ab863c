"""ClickHouse, Sail and Daft. With MINI_RECORD=1 this rewrites the calls that CI replays."""

import json
import os
import subprocess

import pytest
from catalog_recording import recorded
from clients import ROOT, identities_flag, keys_for
from iceberg_clients import iceberg, ids_in, table_with

QUIET = {"DAFT_ANALYTICS_ENABLED": "0", "SCARF_NO_ANALYTICS": "true"}


@pytest.mark.parametrize("keys", [(), keys_for("admin")], ids=["open", "secured"])
@pytest.mark.parametrize("engine", ["clickhouse", "sail", "daft"])
def test_it_reads_and_writes(start, tmp_path, engine, keys):
    flags = [identities_flag(tmp_path, admin=["Admin"])] if keys else []
    mini = start("-tableBucket=warehouse", *flags)
    with recorded(mini, keys and engine) as url:
        table = table_with(iceberg(mini, keys, uri=url), "ns.t", 1, 2)
        job = [os.environ["ENGINES_PYTHON"], ROOT / "tests/helpers/engine_jobs.py"]
        done = subprocess.run(
            [*job, engine, url, mini.url("s3"), *keys],
            cwd=tmp_path,
            env=os.environ | QUIET,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        assert json.loads(done.stdout.splitlines()[-1]) == [[1, 2], [1, 2, 3]]
        assert ids_in(table.refresh()) == [1, 2, 3]
