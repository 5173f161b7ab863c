"""Ties child processes and their files to this process.

A child reads a pipe whose other end only this process holds, and the system closes that end however
the process ends. Linux's parent-death signal would come when the thread that started the child
ends, and macOS has none.
"""

import os
import subprocess
import tempfile
import threading
from pathlib import Path

# Held across a fork, so that the fork's copy of the set below is complete.
_lock = threading.RLock()
_held: set["Lifeline"] = set()


class Lifeline:
    """A pipe. Give `far_end` to a child, and then close it."""

    def __init__(self) -> None:
        with _lock:
            self.far_end, self.near_end = os.pipe()
            _held.add(self)

    def cut(self) -> None:
        with _lock:
            if self in _held:
                _held.remove(self)
                os.close(self.near_end)


def _let_go_in_fork() -> None:
    """Or a worker of `multiprocessing` would keep its parent's servers alive."""
    for lifeline in list(_held):
        lifeline.cut()
    _lock.release()


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_let_go_in_fork
)


class Scratch:
    """A temporary directory. It goes once nobody holds its lifeline, even after `kill -9`."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="mini-"))
        self.lifeline = Lifeline()
        try:
            self._remover = subprocess.Popen(
                ["/bin/sh", "-c", 'read -r _; exec rm -rf -- "$0"', self.path],
                stdin=self.lifeline.far_end,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
                start_new_session=True,
            )
        finally:
            os.close(self.lifeline.far_end)

    def remove(self) -> None:
        # A line ends the wait even if a fork made outside Python still holds the pipe.
        if self._remover.poll() is None:
            os.write(self.lifeline.near_end, b"\n")
        self.lifeline.cut()
        self._remover.wait()
