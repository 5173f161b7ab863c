"""lance-ray on a local cluster, as docs/scaling.md has it."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from clients import ROOT, catalog_properties, identities_flag, keys_for, lance_db, snippets

# lance-ray 0.5 cannot import pylance 15.
OLDER_PYLANCE = Path(sys.prefix, "for-ray")


def run_jobs(*arguments, **variables):
    assert OLDER_PYLANCE.is_dir(), "run scripts/setup"
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        # Without this file Ray asks the cloud metadata services where it is, even with usage
        # statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables |= {
            "HOME": home,
            "PYTHONPATH": str(OLDER_PYLANCE),
            # On any system, this keeps Ray on loopback.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        command = [sys.executable, ROOT / "tests/helpers/ray_jobs.py", *arguments]
        subprocess.run(command, env=os.environ | variables, cwd=home, check=True)
        return json.loads(Path(home, "result.json").read_text())


def test_several_workers_write_and_read_through_the_catalog(mini, start, tmp_path):
    """One cluster, which is slow to start, runs the manual's job and then one with vended keys."""
    secured = start("-tableBucket=vectors:LANCE", identities_flag(tmp_path, job=["Admin"]))
    properties = json.dumps(catalog_properties(secured, keys=keys_for("job")))
    code = snippets("docs/scaling.md", "python")[0]
    result = run_jobs(code, properties, MINI_LANCE_URL=mini.url("lance"))

    assert result["total"] == sum(range(100_000))
    table = lance_db(mini, "/vectors").open_table("numbers")
    assert table.count_rows() == 100_000
    assert len(table.to_lance().get_fragments()) > 1

    assert result["writers"] >= 3
    assert result["ids"] == sorted([*range(6000)] * 2)
