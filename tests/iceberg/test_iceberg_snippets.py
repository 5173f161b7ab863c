"""The Iceberg examples in the manual and in the banner."""

import os
import subprocess
import sys

import pytest
from clients import snippets
from iceberg_clients import duck_iceberg, iceberg

KEYS = {"AWS_ACCESS_KEY_ID": "my-key", "AWS_SECRET_ACCESS_KEY": "my-secret"}


def output_of(code, env):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("env", [{}, KEYS], ids=["open", "secured"])
def test_the_banners_snippet(start, env):
    mini = start("-tableBucket=lake", env=env)
    iceberg(mini, tuple(env.values()), "lake").create_namespace("ns")
    [code] = [part for part in mini.banner.split("\n\n") if "pyiceberg" in part]
    assert output_of(code, env) == "[('ns',)]"


def test_the_manuals_snippets(mini):
    [python], [sql] = (
        [it.replace("http://localhost:8181", mini.url("iceberg")) for it in found]
        for found in [snippets("docs/iceberg.md", "python"), snippets("docs/iceberg.md", "sql")]
    )
    assert output_of(python, {}) == "2"
    assert duck_iceberg().execute(sql).fetchall() == [(30.0,)]
