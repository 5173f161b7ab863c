"""The jobs of test_ray.py, on a cluster of their own. Usage: ray_jobs.py CODE PROPERTIES."""

import json
import os
import sys
import time
from pathlib import Path

import lance_ray
import ray
from lance_ray.datasink import LanceDatasink

WORKERS = 3
WRITERS = Path.home() / "writers"


class Together(LanceDatasink):
    """Holds each write until every worker process has one."""

    def write(self, blocks, ctx):
        (WRITERS / str(os.getpid())).touch()
        deadline = time.monotonic() + 120
        while len(os.listdir(WRITERS)) < WORKERS and time.monotonic() < deadline:
            time.sleep(0.02)
        return super().write(blocks, ctx)


def manual(code):
    names = {}
    exec(code, names)
    return names["total"]


def together(properties):
    table = {
        "namespace_impl": "rest",
        "namespace_properties": json.loads(properties),
        "table_id": ["vectors", "t"],
    }
    WRITERS.mkdir()
    rows = ray.data.range(6000, override_num_blocks=6)
    rows.write_datasink(Together(min_rows_per_file=1000, **table))
    lance_ray.write_lance(rows, mode="append", min_rows_per_file=1000, **table)
    ids = sorted(row["id"] for row in lance_ray.read_lance(**table).take_all())
    return {"writers": len(os.listdir(WRITERS)), "ids": ids}


if __name__ == "__main__":
    ray.init(
        address="local",
        num_cpus=WORKERS,
        include_dashboard=False,
        object_store_memory=200 << 20,
        _temp_dir=str(Path.home()),
    )
    result = {"total": manual(sys.argv[1]), **together(sys.argv[2])}
    (Path.home() / "result.json").write_text(json.dumps(result))
