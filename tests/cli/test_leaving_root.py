"""The image starts as root, with MINI_RUN_AS. These take root, or a `sudo` that asks nothing."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from clients import BINARY
from disks import as_root, mounted

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's own tools")


@pytest.fixture
def data():
    """As Docker makes a bind mount that is missing. Any uid can reach it, unlike pytest's."""
    home = Path(tempfile.mkdtemp(dir="/tmp"))
    home.chmod(0o755)
    as_root("mkdir", "-m", "755", home / "data")
    yield home / "data"
    as_root("rm", "-rf", home)


def serve(data, *flags, run_as="4000:4001", within=()):
    """Runs a server as root, whose command prints its uid and groups."""
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    mini = ["env", f"MINI_RUN_AS={run_as}", shutil.which(BINARY), "run", f"-dir={data}", *flags]
    command = [*sudo, *within, *mini, "--", "/bin/sh", "-c", "echo $(id -ru) $(id -u) $(id -G)"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd="/")


def owners(top):
    return {it.lstat().st_uid for it in [top, *top.rglob("*")]}


@needs_linux
def test_a_directory_that_root_owns_goes_to_the_user_who_serves_it(data):
    as_root("mkdir", "-p", data / "buckets/files/deep")
    as_root("touch", data / "buckets/files/deep/k", data.parent / "outside")
    as_root("ln", "-s", data.parent / "outside", data / "buckets/files/link")
    assert serve(data, "-bucket=made").stdout == "4000 4000 4001\n"
    assert (owners(data), (data.parent / "outside").stat().st_uid) == ({4000}, 0)

    # As an entrypoint's script does, before a later start.
    as_root("mkdir", "-p", data / "buckets/later/deep")
    assert serve(data, run_as="5000:5000").stdout == "4000 4000 4001\n"
    assert owners(data) == {4000}


def test_another_users_directory_is_served_as_that_user(data):
    as_root("chown", "4100:4101", data)
    assert serve(data).stdout.split()[:2] == ["4100", "4100"]
    assert owners(data) == {4100}


def test_what_a_server_wrote_as_root_is_taken_over(data):
    assert serve(data, "-bucket=files", run_as="0:0").stdout.startswith("0 0")
    assert owners(data) == {0}
    assert serve(data).stdout.startswith("4000 4000")
    assert owners(data) == {4000}


def test_secrets_that_only_root_can_read_are_read_first(data):
    config = data.parent / "identities.json"
    config.write_text('{"identities": [{"name": "anonymous", "actions": ["Read"]}]}')
    config.chmod(0o600)
    assert serve(data, f"-s3.config={config}").returncode == 0


@pytest.mark.parametrize(
    ("run_as", "cause"), [("4000:4001", "is not a data directory"), ("nobody", "UID:GID")]
)
def test_what_is_refused_keeps_its_owner(data, run_as, cause):
    as_root("touch", data / "precious")
    refused = serve(data, run_as=run_as)
    assert (refused.returncode, cause in refused.stderr) == (1, True)
    assert (owners(data), os.listdir(data)) == ({0}, ["precious"])


@needs_linux
def test_of_volumes_inside_only_an_empty_one_changes_hands(data):
    as_root("mkdir", "-p", data / "buckets/empty", data / "buckets/full")
    empty, full = data.parent / "empty", data.parent / "full"
    as_root("mkdir", empty, full)
    as_root("touch", full / "k")
    with mounted(data / "buckets/empty", source=empty), mounted(data / "buckets/full", source=full):
        assert serve(data).returncode == 0
    assert (owners(empty), owners(full)) == ({4000}, {0})


@needs_linux
def test_a_root_that_cannot_change_its_user_is_refused_before_it_writes(data):
    refused = serve(data, within=["setpriv", "--bounding-set=-all"])
    assert (refused.returncode, "--user 1000:1000" in refused.stderr) == (1, True)
    assert os.listdir(data) == []
