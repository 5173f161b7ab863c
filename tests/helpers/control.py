"""Steers a debug build's clock and fail points, which `src/util/control.rs` describes."""

from contextlib import contextmanager

import pytest
from clients import eventually


class Control:
    """Start the server with `env=control.env`."""

    def __init__(self, directory, is_obeyed):
        self.directory, self.is_obeyed, self.lead_millis = directory, is_obeyed, 0
        self.env = {"MINI_TEST_CONTROL": str(directory)}

    def require_debug_build(self):
        if not self.is_obeyed:
            pytest.skip("it needs a debug build")

    def write(self, name, text):
        self.require_debug_build()
        (unfinished := self.directory / "unfinished").write_text(text)
        unfinished.rename(self.directory / name)

    def advance(self, seconds):
        """Moves the server's clock ahead. Signatures are good for 15 minutes of difference."""
        self.lead_millis += round(seconds * 1000)
        self.write("clock", str(self.lead_millis))

    def arm(self, point, action, skip=0):
        """Has `point` fire once, after `skip` visits. `action` is crash, error, full or pause."""
        self.disarm()
        self.write("armed", f"{point} {action} {skip}")

    def disarm(self):
        """Also lets a paused server go on."""
        for name in ["armed", "fired"]:
            (self.directory / name).unlink(missing_ok=True)

    def has_fired(self):
        return (self.directory / "fired").exists()

    def take_reached(self):
        """The points visited since the last call, in order."""
        self.require_debug_build()
        log = self.directory / "reached"
        points = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return points

    @contextmanager
    def paused_at(self, point, begin, skip=0):
        """Calls `begin`, which must not wait. Yields its result while `point` holds a thread."""
        self.arm(point, "pause", skip)
        try:
            begun = begin()
            eventually(self.has_fired)
            yield begun
        finally:
            self.disarm()
