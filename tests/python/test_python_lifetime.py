"""A server lives as long as its `Server` is open, and never longer than Python."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests
from clients import BINARY, ROOT, eventually
from mini_fixture import PORT_FLAGS
from mini_lakehouse import Server
from mini_lakehouse._server import open_servers

OPENING = """
import os, signal, sys, time
from mini_lakehouse import Server
server = Server(buckets=["files"])
"""
TELLING = """
print(server.s3_url, flush=True)
sys.stdin.readline()
"""


def answers(url):
    try:
        return requests.get(url + "/readyz", timeout=60).ok
    except requests.ConnectionError:
        return False


@contextmanager
def script(scratch, before="", after=""):
    """Yields a Python that holds a server, and its URL. It runs `after` once it is sent a line."""
    env = os.environ | {"PYTHONPATH": str(ROOT / "python"), "TMPDIR": str(scratch)}
    command = [sys.executable, "-W", "error", "-c", OPENING + before + TELLING + after]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes) as python:
        yield python, python.stdout.readline().strip()


@pytest.mark.parametrize(
    "ending",
    ["os._exit(0)", "os.kill(os.getpid(), 9)", "os.kill(os.getpid(), 15)", "os.killpg(0, 9)"]
    + ["os.execv('/bin/cat', ['cat'])", "server.stop(); os._exit(0)"],
)
def test_it_ends_with_python_and_its_directory_goes(tmp_path, ending):
    with script(tmp_path, after=ending) as (python, url):
        assert answers(url) and os.listdir(tmp_path)
        print(file=python.stdin, flush=True)
        eventually(lambda: not answers(url) and not os.listdir(tmp_path))


@pytest.mark.parametrize("ending", ["pass", "sys.exit(3)"])
def test_an_ordinary_exit_waits_for_it_and_warns_of_nothing(tmp_path, ending):
    with script(tmp_path, after=ending) as (python, url):
        assert python.communicate("\n") == ("", "")
        assert not answers(url) and not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "child",
    [
        "if not os.fork(): os.read(0, 1); os._exit(0)",
        "import subprocess; child = subprocess.Popen(['cat'], close_fds=False)",
        "other = Server(); other.stop(); other.start()",
    ],
)
def test_pythons_other_children_do_not_keep_it_alive(tmp_path, child):
    with script(tmp_path, before=child) as (python, url):
        assert answers(url)
        python.kill()
        eventually(lambda: not answers(url) and not os.listdir(tmp_path))


def test_a_fork_that_ends_leaves_its_parents_server(tmp_path):
    fork = "if not os.fork():\n    server.close()\n    sys.exit()\nos.wait()"
    with script(tmp_path, before=fork) as (_, url):
        assert requests.put(url + "/files/k", b"v").ok


def test_an_interrupt_of_a_notebooks_cell_leaves_it_running(tmp_path):
    # A signal from outside could come just before a read blocks, which Python would not notice.
    interrupted = """
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    os.killpg(0, signal.SIGINT)
    for _ in range(6000):
        time.sleep(0.01)
    sys.exit("not interrupted")
except KeyboardInterrupt:
    pass
"""
    with script(tmp_path, before=interrupted, after="print(server.pid)") as (python, url):
        assert requests.put(url + "/files/k", b"v").ok
        assert python.communicate("\n")[0].strip().isdigit()


def test_it_outlives_the_thread_that_started_it_and_the_last_reference():
    with ThreadPoolExecutor(4) as threads:
        clients = list(threads.map(lambda n: Server(buckets=[f"own{n}"]).boto3(), range(8)))
    gc.collect()
    try:
        for n, s3 in enumerate(clients):
            assert [it["Name"] for it in s3.list_buckets()["Buckets"]] == [f"own{n}"]
    finally:
        for server in open_servers():
            server.close()


def test_the_flag_stops_the_binary_when_its_input_ends(tmp_path):
    command = [BINARY, "-stopOnEof", "-ephemeral", *[f"-{flag}=auto" for flag in PORT_FLAGS]]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    result = subprocess.run(command, input=b"ignored\n", env=env, capture_output=True, timeout=60)
    assert (result.returncode, b"is ready" in result.stdout, os.listdir(tmp_path)) == (0, True, [])
