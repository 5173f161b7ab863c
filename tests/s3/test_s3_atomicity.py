"""Races, stalls, full disks and kill -9: an object is the old one or the new one, and whole."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from botocore.exceptions import BotoCoreError, ClientError
from clients import BINARY, aws, eventually, refused
from multipart_helpers import PARTS, TARGET, upload
from wire import begin, reply_to


def read(s3, key="k"):
    return s3.get_object(Bucket="files", Key=key)["Body"].read()


def race(calls):
    """Runs the calls at once, and returns the indexes of those whose condition held."""
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return bool(call())
        except ClientError as error:
            assert error.response["Error"]["Code"] == "PreconditionFailed"
            return False

    with ThreadPoolExecutor(len(calls)) as pool:
        return [n for n, won in enumerate(pool.map(run, calls)) if won]


def test_one_of_64_racing_creates_wins_every_round(mini):
    s3, headers = aws(mini), {"If-None-Match": "*", "Content-Length": 2}
    for round in range(200):
        # Each request lacks only its last byte, so that all reach the commit together.
        sockets = [begin(mini, "PUT", f"/files/{round}", headers, bytes([n])) for n in range(64)]
        for socket in sockets:
            socket.sendall(b".")
        statuses = [reply_to(socket).status for socket in sockets]
        assert sorted(statuses) == [200] + [412] * 63
        assert read(s3, str(round)) == bytes([statuses.index(200)]) + b"."


@pytest.mark.parametrize("flags", [[], ["-fsync"]])
def test_puts_copies_and_completions_race_under_one_rule(start, flags):
    s3 = aws(start("-bucket=files", *flags), max_pool_connections=9)
    condition = {"IfNoneMatch": "*"}
    for round in range(10):
        bodies = [f"{round}.{n}".encode() for n in range(9)]
        calls = []
        for n, body in enumerate(bodies):
            if n % 3 == 0:
                call, arguments = s3.put_object, TARGET | {"Body": body}
            elif n % 3 == 1:
                s3.put_object(Bucket="files", Key=f"source{n}", Body=body)
                call, arguments = s3.copy_object, TARGET | {"CopySource": f"files/source{n}"}
            else:
                call, arguments = s3.complete_multipart_upload, upload(s3, [body])
            calls.append(lambda call=call, arguments=arguments | condition: call(**arguments))
        [winner] = race(calls)
        assert read(s3) == bodies[winner]
        condition = {"IfMatch": s3.head_object(**TARGET)["ETag"]}


def test_a_failed_condition_changes_nothing_and_keeps_the_upload(mini):
    s3 = aws(mini)
    with refused("NoSuchKey"):
        s3.put_object(**TARGET, IfMatch='"x"')
    s3.put_object(**TARGET, Body=b"old")
    completion = upload(s3, PARTS)
    with refused("PreconditionFailed"):
        s3.complete_multipart_upload(**completion, IfNoneMatch="*")
    assert read(s3) == b"old"
    s3.complete_multipart_upload(**completion)
    assert read(s3) == b"".join(PARTS)


def test_a_stalled_write_blocks_nobody_and_is_judged_at_its_commit(mini):
    s3 = aws(mini)
    etag = s3.put_object(**TARGET, Body=b"old")["ETag"]
    stalled = begin(mini, "PUT", "/files/k", {"If-Match": etag, "Content-Length": 4}, b"la")
    assert read(s3) == b"old"
    s3.put_object(**TARGET, Body=b"newer")
    stalled.sendall(b"te")
    assert (reply_to(stalled).status, read(s3)) == (412, b"newer")


def test_many_stalled_and_cut_off_writes_harm_nothing(mini):
    s3, staging = aws(mini), mini.data / "staging"
    s3.put_object(**TARGET, Body=b"old")
    with ExitStack() as sockets:
        for n in range(200):
            sent = bytes(2_000_000 if n % 50 == 0 else 10)
            sockets.enter_context(
                begin(mini, "PUT", "/files/k", {"Content-Length": 9_000_000}, sent)
            )
        eventually(lambda: len(list(staging.iterdir())) == 4)
        s3.put_object(Bucket="files", Key="other", Body=b"served")
        assert read(s3, "other") == b"served"
    eventually(lambda: not any(staging.iterdir()))
    assert read(s3) == b"old"


def test_a_write_that_the_disk_cannot_hold_leaves_the_old_object(start, tmp_path, monkeypatch):
    limited = tmp_path / "limited"
    limited.write_text(f'#!/bin/sh\nulimit -f 4096 && exec "{BINARY}" "$@"\n')
    limited.chmod(0o755)
    monkeypatch.setenv("MINI_BINARY", str(limited))
    mini = start("-bucket=files")
    s3 = aws(mini)
    s3.put_object(**TARGET, Body=b"old")
    with refused("InsufficientStorage"):
        s3.put_object(**TARGET, Body=bytes(9_000_000))
    assert read(s3) == b"old"
    assert not any((mini.data / "staging").iterdir())


def test_kill_9_loses_no_acknowledged_write_and_tears_none(mini):
    sent, acknowledged = {}, {}

    def body(key, version):
        return f"{key}@{version};".encode() * (20_000 if version % 4 == 0 else 50)

    def write(s3, cycle, writer):
        with suppress(BotoCoreError):
            for version in range(5000):
                key = f"{cycle}/{writer}/{version if writer % 2 else 'overwritten'}"
                sent[key] = version
                metadata = {"version": str(version)}
                s3.put_object(Bucket="files", Key=key, Body=body(key, version), Metadata=metadata)
                acknowledged[key] = version

    for cycle in range(4):
        s3, enough = aws(mini), len(acknowledged) + 40
        with ThreadPoolExecutor(6) as pool:
            writers = [pool.submit(write, s3, cycle, writer) for writer in range(6)]
            eventually(lambda enough=enough: len(acknowledged) >= enough)
            mini.process.kill()
        for writer in writers:
            writer.result()
        mini.stop()
        mini.start()

    s3 = aws(mini)
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket="files")
    stored = set(pages.search("Contents[].Key"))
    assert set(acknowledged) <= stored <= set(sent)
    for key in stored:
        reply = s3.get_object(Bucket="files", Key=key)
        version, content = int(reply["Metadata"]["version"]), reply["Body"].read()
        assert acknowledged.get(key, 0) <= version <= sent[key]
        assert content == body(key, version)
        assert reply["ETag"].strip('"') == hashlib.md5(content).hexdigest()
