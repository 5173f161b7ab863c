"""Small filesystems for tests. On Linux, mounting takes root or a `sudo` that asks nothing."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import pytest
from mini_fixture import Mini

MIB = 1 << 20


def as_root(*command):
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    subprocess.run([*sudo, *map(str, command)], check=True)


@contextmanager
def mounted(path, mib=8, source=None):
    """A new filesystem at `path`. On Linux, with a `source`, it is that folder bound there."""
    path.mkdir(parents=True, exist_ok=True)
    if sys.platform == "darwin":
        image = path.parents[2] / f"{path.name}.dmg"
        subprocess.run(["hdiutil", "create", "-size", f"{mib}m", "-fs", "APFS", image], check=True)
        subprocess.run(["hdiutil", "attach", "-nobrowse", "-mountpoint", path, image], check=True)
    elif source:
        as_root("mount", "--bind", source, path)
    else:
        as_root("mount", "-t", "tmpfs", "-o", f"size={mib}m,uid={os.getuid()}", "tmpfs", path)
    try:
        yield path
    finally:
        if sys.platform == "darwin":
            subprocess.run(["hdiutil", "detach", "-force", path], check=True)
        else:
            as_root("umount", "--lazy", path)


def fill(directory, name="filler"):
    """Takes every free byte of the directory's disk, as another program would. Returns the file."""
    with (directory / name).open("ab", buffering=0) as file:
        for size in [MIB, 4096, 1]:
            with suppress(OSError):
                for _ in range(4096):
                    file.write(bytes(size))
    return directory / name


@pytest.fixture
def small_disk(tmp_path_factory):
    """Starts servers whose data directory is a disk of its own. Their logs are elsewhere."""
    with ExitStack() as cleanup:

        def start(*flags, mib=8, env=None):
            home = tmp_path_factory.mktemp("mini")
            cleanup.enter_context(mounted(home / "data", mib))
            server = Mini(home, *flags, env=env)
            cleanup.callback(server.stop)
            return server

        yield start
