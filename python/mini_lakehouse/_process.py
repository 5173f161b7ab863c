"""One run of the binary, from its start to its stop."""

import json
import os
import re
import subprocess
from pathlib import Path

from ._flags import Flags
from ._lifeline import Lifeline, Scratch

# These describe some other server.
_NOT_INHERITED = ("S3_", "WEED_", "MINI_")
_READY = re.compile(rb"mini \S+ is ready\.")
# The server itself promises two.
_STOP_SECONDS = 10


class StartError(RuntimeError):
    """The server did not start. The message holds the server's own."""


class Run:
    """Returns once the server's buckets exist and its ports answer."""

    def __init__(self, binary: Path, flags: Flags, scratch: Scratch, log: Path) -> None:
        # AWS's variables are for remote mounts alone, and their keys make no identity.
        own = ["-s3.adminFromEnv=false"] if flags.has_remote_mount() else []
        withheld = _NOT_INHERITED if own else ("AWS_", *_NOT_INHERITED)
        self._lifeline = Lifeline()
        try:
            with log.open("ab") as log_file:
                log_start = log_file.tell()
                self.process = subprocess.Popen(
                    [binary, "-stopOnEof", *own, *flags.words],
                    stdin=self._lifeline.far_end,
                    stdout=subprocess.PIPE,
                    stderr=log_file,
                    env={k: v for k, v in os.environ.items() if not k.startswith(withheld)},
                    # The directory stays until the server has ended.
                    pass_fds=[scratch.lifeline.near_end],
                    # Ctrl-C, and a notebook's interrupt, go to Python's whole process group.
                    start_new_session=True,
                )
        except OSError as error:
            self._lifeline.cut()
            raise StartError(f"mini did not start: {error}") from error
        finally:
            os.close(self._lifeline.far_end)

        try:
            banner, is_ready = self._read_banner()
            if not is_ready:
                status = self.process.wait()
                said = log.read_bytes()[log_start:].decode(errors="replace") or banner
                raise StartError(f"mini did not start (exit status {status}):\n{said.strip()}")
            self.data = flags.data()
            ports = self._read_ports()
            self.urls, self.table_buckets = flags.urls(ports), flags.table_buckets(ports)
        except BaseException:
            self.kill()
            raise

    def _read_ports(self) -> dict[str, int]:
        try:
            return dict(json.loads((self.data / "ports.json").read_bytes()))
        except (OSError, ValueError) as error:
            raise StartError(
                f"mini left no record of its ports; is the disk full? {error}"
            ) from error

    def _read_banner(self) -> tuple[str, bool]:
        assert self.process.stdout
        banner = b""
        with self.process.stdout as lines:
            for line in lines:
                if _READY.match(line):
                    return os.fsdecode(banner), True
                banner += line
        return os.fsdecode(banner), False

    def stop(self) -> None:
        """Lets requests under way finish."""
        self.process.terminate()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self._lifeline.cut()
        self.process.wait()
