"""The Python package as an installer lays it out, around the binary under test."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from clients import BINARY, ROOT


class Installed:
    """Building a wheel would compile the binary again, so `scripts/test-wheel` tests that."""

    def __init__(self, prefix, site="lib/python3/site-packages"):
        self.site, self.binary, self.project = (
            prefix / site,
            prefix / "bin/mini",
            prefix / "project",
        )
        shutil.copytree(ROOT / "python", self.site, dirs_exist_ok=True)
        self.binary.parent.mkdir()
        self.binary.symlink_to(Path(shutil.which(BINARY)).absolute())
        self.project.mkdir()

        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        plugins = [f"{k}={v}" for k, v in project["entry-points"]["pytest11"].items()]
        (info := self.site / "mini_lakehouse-0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
        (info / "entry_points.txt").write_text("\n".join(["[pytest11]", *plugins]))
        (info / "RECORD").write_text("../../../bin/mini,,\n")

    def write(self, name, text):
        (self.project / name).write_text(text, encoding="utf-8")

    def python(self, *arguments, **variables):
        """Runs in `project`, with no `mini` on PATH."""
        env = {k: v for k, v in os.environ.items() if not k.startswith(("MINI_", "PYTEST_"))}
        env |= {"PATH": os.defpath, "PYTHONPATH": str(self.site), **variables}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, cwd=self.project, env=env, capture_output=True, text=True, timeout=500
        )

    def pytest(self, *arguments, **variables):
        """Returns the report."""
        result = self.python("-m", "pytest", *arguments, **variables)
        return result.stdout + result.stderr
