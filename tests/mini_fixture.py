"""A pytest fixture that runs `mini` on free ports. Copy this file into your own tests."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

import pytest

PORT_FLAGS = ["s3.port", "s3.port.lance", "s3.port.iceberg", "admin.port"]


class Mini:
    """A server whose data and log are under `home`. Set MINI_BINARY if `mini` is not on PATH."""

    def __init__(self, home: Path, *flags: str, env: Mapping[str, str] | None = None) -> None:
        self.data, self.log = home / "data", home / "mini.log"
        # Only the variables given here reach the server: AWS keys would make it ask for them.
        self.env = {"PATH": os.environ["PATH"], **(env or {})}
        self.start(*flags)

    def start(self, *flags: str) -> None:
        """Returns once the buckets exist. After a stop, it takes the same ports again."""
        ports = [f"-{flag}=auto" for flag in PORT_FLAGS]
        command = [os.environ.get("MINI_BINARY", "mini"), f"-dir={self.data}", *ports, *flags]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.banner = ""
        for line in self.process.stdout or []:
            self.banner += line
            if "is ready." in line:
                self.ports: dict[str, int] = json.loads((self.data / "ports.json").read_text())
                return
        self.stop()
        raise RuntimeError(f"mini did not start: {self.log.read_text()}")

    def url(self, door: str) -> str:
        """`door` is s3, lance, iceberg or admin."""
        return f"http://127.0.0.1:{self.ports[door]}"

    def stop(self) -> None:
        with self.process:
            self.process.terminate()


@pytest.fixture
def mini(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Mini]:
    """A new server for each test: it starts in milliseconds."""
    flags = ["-tableBucket=warehouse,vectors:LANCE", "-bucket=files"]
    server = Mini(tmp_path_factory.mktemp("mini"), *flags)
    yield server
    server.stop()
