"""A prefix on another service is a read-only bucket, whose bytes are cached and never wrong."""
# ruff: noqa: F811

import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import BotoCoreError
from clients import OFFLINE, aws, eventually, refused, run_mini
from disks import fill
from far_helpers import KEYS, free_ports, minio
from mount_helpers import FLAGS, MOUNT, READS, cached, far, mount, restart, usage  # noqa: F401

KIB, MIB = 1 << 10, 1 << 20
BLOCK = 64 * KIB


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def data_file():
    """A key of the kind that Lance writes once."""
    return f"t.lance/data/{uuid.uuid4()}.lance"


def put(far, key, body, **options):
    far.s3.put_object(Bucket="prod", Key=f"search/{key}", Body=body, **options)


def get(s3, key, first=None, end=None):
    range = {} if first is None else {"Range": f"bytes={first}-{end - 1}"}
    return s3.get_object(Bucket="lake", Key=key, **range)["Body"].read()


def listed(s3, bucket, top, prefix, delimiter, after, size):
    asked = {"Prefix": top + prefix, "Delimiter": delimiter, "PaginationConfig": {"PageSize": size}}
    asked |= {"StartAfter": top + after} if after else {}
    found = []
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, **asked):
        found += [(it["Key"], it["Size"], it["ETag"]) for it in page.get("Contents", [])]
        found += [(it["Prefix"],) for it in page.get("CommonPrefixes", [])]
    return sorted((key.removeprefix(top), *rest) for key, *rest in found if key != top)


def check_objects(far, mini):
    keys = ["a", "a b+c%é", "d/1", "d/2/x", "d/2/y", "d-e", "empty", "z/" + "k" * 200]
    for number, key in enumerate(keys):
        put(far, key, b"" if key == "empty" else noise(70_000 * number + 1, number))
    put(far, "page", b"<p>", ContentType="text/html", Metadata={"by": "me"})
    for outside in ["search-old/a", "secret"]:
        far.s3.put_object(Bucket="prod", Key=outside, Body=b"outside")
    s3, seeded = aws(mini), random.Random(1)

    assert [it[0] for it in listed(s3, "lake", "", "", "", "", 1000)] == sorted([*keys, "page"])
    for prefix, delimiter, after in [
        ("", "/", ""),
        ("d", "/", ""),
        ("d/", "", "d/1"),
        ("q", "", ""),
    ]:
        expected = listed(far.s3, "prod", "search/", prefix, delimiter, after, 1000)
        for size in [1, 2, 1000]:
            assert listed(s3, "lake", "", prefix, delimiter, after, size) == expected

    for key in keys:
        body = far.s3.get_object(Bucket="prod", Key=f"search/{key}")["Body"].read()
        for _ in range(3 if body else 0):
            first = seeded.randrange(len(body))
            end = first + seeded.choice([1, BLOCK, 3 * BLOCK])
            assert get(s3, key, first, end) == body[first:end]
        assert get(s3, key) == body
    assert s3.get_object(Bucket="lake", Key="page", Range="bytes=-2")["Body"].read() == b"p>"
    head = s3.head_object(Bucket="lake", Key="page")
    assert (head["ContentType"], head["Metadata"]) == ("text/html", {"by": "me"})
    with refused("InvalidRange"):
        get(s3, "a", 5 * MIB, 6 * MIB)
    for key in ["nothing", "../secret"]:
        with refused("NoSuchKey"):
            get(s3, key)

    put(far, "a", b"replaced")
    assert get(s3, "a") == b"replaced"
    far.s3.delete_object(Bucket="prod", Key="search/a")
    with refused("NoSuchKey"):
        get(s3, "a")


def test_objects_are_those_of_another_mini(far, mount):
    check_objects(far, mount())


def test_objects_are_those_of_minio_in_a_region_that_is_found_out(start, tmp_path):
    with minio(tmp_path, "eu-west-1") as far:
        check_objects(far, start(*FLAGS, env=OFFLINE | far.env | {"AWS_REGION": "us-east-1"}))


def test_only_the_blocks_that_are_read_are_fetched_and_each_once(far, mount):
    key, body = data_file(), noise(5 * MIB)
    put(far, key, body)
    mini = mount()
    s3 = aws(mini, max_pool_connections=16)
    with far.server.latency("50ms"), far.server.usage() as asked, ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda _: get(s3, key, MIB + 5, MIB + 9), range(16)))
    assert replies == [body[MIB + 5 : MIB + 9]] * 16
    assert (asked.requests["GetObject"], asked.requests["HeadObject"]) == (1, 0)
    assert usage(mini)["bytes_fetched"] == BLOCK

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: get(s3, key), range(4))) == [body] * 4
    assert usage(mini)["bytes_fetched"] == len(body)

    eventually(lambda: usage(mini)["cache_bytes"] > len(body))
    restart(mini)
    assert get(aws(mini), key) == body
    counts = usage(mini)
    assert (counts["reads"], counts["hits"], counts["bytes_fetched"]) == (1, 1, 0)
    assert (counts["requests"]["GET"], counts["requests"]["HEAD"]) == (0, 0)
    printed = run_mini("usage", f"-dir={mini.data}").stdout
    assert "Far LIST" in printed and "holds 5.0 MiB of 10.0 GiB" in printed


def test_nothing_but_reads_reaches_the_far_side(far, mount):
    put(far, "a", b"theirs")
    s3, before = aws(mount("-bucket=files")), far.objects()
    at = {"Bucket": "lake", "Key": "a"}
    with far.server.usage() as asked:
        for write in [
            lambda: s3.put_object(**at, Body=b"ours"),
            lambda: s3.put_object(Bucket="lake", Key="new", Body=b"ours"),
            lambda: s3.delete_object(**at),
            lambda: s3.copy_object(Bucket="lake", Key="b", CopySource=at),
            lambda: s3.put_object_tagging(**at, Tagging={"TagSet": [{"Key": "k", "Value": "v"}]}),
            lambda: s3.create_multipart_upload(**at),
            lambda: s3.delete_bucket(Bucket="lake"),
        ]:
            with refused("AccessDenied") as caught:
                write()
            assert "clone it into a local bucket" in str(caught.value)
        deleted = s3.delete_objects(Bucket="lake", Delete={"Objects": [{"Key": "a"}]})
        assert [it["Code"] for it in deleted["Errors"]] == ["AccessDenied"]
        s3.copy_object(Bucket="files", Key="copy", CopySource=at)
    assert s3.get_object(Bucket="files", Key="copy")["Body"].read() == b"theirs"
    assert asked.requests and set(asked.requests) <= READS
    assert far.objects() == before


def test_a_replaced_file_is_never_a_mix(far, mount):
    old, new, s3 = noise(MIB, 1), noise(MIB, 2), aws(mount())
    for key in ["plain.bin", written_once := data_file()]:
        put(far, key, old)
        assert get(s3, key, 0, 3 * BLOCK) == old[: 3 * BLOCK]
        put(far, key, new)
    assert get(s3, "plain.bin", 0, 10) == new[:10]

    assert get(s3, written_once, 0, 10) == old[:10]
    with refused("MountFailed") as caught:
        get(s3, written_once, 5 * BLOCK, 6 * BLOCK)
    assert "was replaced" in str(caught.value)
    assert get(s3, written_once) == new
    s3.list_objects_v2(Bucket="lake", Prefix="t.lance/_versions/")
    assert get(s3, written_once, 0, 10) == new[:10]

    put(far, written_once, old)
    s3.list_objects_v2(Bucket="lake")
    assert get(s3, written_once, 0, 10) == old[:10]


def test_a_reply_breaks_off_if_its_file_is_replaced_meanwhile(far, mount):
    # More than the sockets hold and the mount fetches ahead of a reader that waits.
    put(far, "big", old := noise(64 * MIB, 1))
    s3 = aws(mount())
    body = s3.get_object(Bucket="lake", Key="big")["Body"]
    put(far, "big", new := bytes(64 * MIB))
    received = b""
    with pytest.raises(BotoCoreError):
        for chunk in body.iter_chunks(BLOCK):
            received += chunk
    assert old.startswith(received)
    assert get(s3, "big", 0, BLOCK) == new[:BLOCK]


def test_damaged_cache_files_are_fetched_again(far, mount):
    key, body, seeded = data_file(), noise(3 * MIB), random.Random(2)
    put(far, key, body)
    mini = mount()
    for damage in [
        lambda it: it[: len(it) // 2],
        lambda it: it[:300] + bytes(len(it) - 300),
        lambda it: seeded.randbytes(len(it)),
        lambda it: it[:-1] + bytes([it[-1] ^ 1]),
        lambda it: b"",
    ]:
        assert get(aws(mini), key) == body
        eventually(lambda: sum(it.stat().st_size for it in cached(mini)) > len(body))
        mini.stop()
        for file in cached(mini):
            file.write_bytes(damage(file.read_bytes()))
        mini.start(*FLAGS)
    assert get(aws(mini), key) == body


def test_the_cache_keeps_to_its_limit_and_evicts_by_use(far, mount):
    hot, *others = keys = [data_file() for _ in range(9)]
    for key in keys:
        put(far, key, noise(MIB, key))
    mini = mount("-mount.cache=4MiB")
    (mini.data / "mount-cache").mkdir(exist_ok=True)
    (foreign := mini.data / "mount-cache/notes.txt").write_text("mine")
    s3 = aws(mini)
    for key in others:
        assert [get(s3, hot), get(s3, key)] == [noise(MIB, hot), noise(MIB, key)]
        assert usage(mini)["cache_bytes"] <= 4 * MIB
    restart(mini, "-mount.cache=4MiB")
    assert sum(it.stat().st_blocks * 512 for it in cached(mini) if it != foreign) <= 4 * MIB
    get(aws(mini), hot)
    assert usage(mini)["bytes_fetched"] == 0
    get(aws(mini), others[0])
    assert usage(mini)["bytes_fetched"] == MIB

    restart(mini, "-mount.cache=0")
    assert get(aws(mini), hot) == noise(MIB, hot)
    assert (usage(mini)["cache_bytes"], usage(mini)["bytes_fetched"]) == (0, MIB)
    assert cached(mini) == [foreign]


def test_a_full_disk_stops_no_read_and_the_cache_gives_way_to_writes(far, small_disk):
    key, body = data_file(), noise(20 * MIB)
    put(far, key, body)
    mini = small_disk(*FLAGS, "-bucket=files", mib=16, env=OFFLINE | far.env)
    s3 = aws(mini)
    assert get(s3, key) == body
    assert usage(mini)["cache_bytes"] > 8 * MIB
    s3.put_object(Bucket="files", Key="own", Body=noise(10 * MIB))
    fill(mini.data)
    put(far, other := data_file(), body[: 3 * MIB])
    assert get(s3, other) == body[: 3 * MIB]


def test_passing_faults_are_not_passed_on(far, mount):
    put(far, key := data_file(), body := noise(5 * MIB))
    s3 = aws(mount())
    for number, action in enumerate([503, 500, "reset", "truncate"]):
        with far.server.fault("GetObject", do=action, times=2) as fault:
            assert get(s3, key, number * MIB, number * MIB + 9) == body[number * MIB :][:9]
        assert fault.fired == 2
    with far.server.fault("ListObjectsV2", do=503, times=3):
        assert s3.list_objects_v2(Bucket="lake")["KeyCount"] == 1


def test_start_up_does_not_wait_and_failures_name_the_cause(start):
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    mini = start(f"{MOUNT}?endpoint-url={url}&no-sign-request", "-bucket=files", env=OFFLINE)
    assert "lake is s3://prod/search, read-only" in mini.banner
    assert [it["Name"] for it in aws(mini).list_buckets()["Buckets"]] == ["files", "lake"]
    with refused("MountFailed") as caught:
        aws(mini).list_objects_v2(Bucket="lake")
    assert f"no answer from {url}" in str(caught.value)
    eventually(lambda: f"no answer from {url}" in mini.log.read_text())


def test_keys_that_are_rewritten_or_expire_are_renewed_and_never_shown(far, start, tmp_path):
    put(far, "a", b"theirs")
    keys, config, runs = tmp_path / "credentials", tmp_path / "config", tmp_path / "runs"
    profile = "[file]\naws_access_key_id = {}\naws_secret_access_key = {}\n"
    keys.write_text(profile.format(KEYS[0], "a-secret-of-yesterday"))
    given = f'"AccessKeyId": "{KEYS[0]}", "SecretAccessKey": "{KEYS[1]}"'
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 2))
    program = tmp_path / "keys.sh"
    program.write_text(
        f"""echo >> {runs}; echo '{{"Version": 1, {given}, "Expiration": "{expiry}"}}'"""
    )
    config.write_text(f"[profile program]\ncredential_process = /bin/sh {program}\n")
    env = OFFLINE | {"AWS_SHARED_CREDENTIALS_FILE": str(keys), "AWS_CONFIG_FILE": str(config)}
    url = f"s3://prod/search?endpoint-url={far.url}"
    mini = start(f"-mount=lake={url}&profile=file,other={url}&profile=program", "-v", env=env)
    s3 = aws(mini)

    with refused("MountFailed") as caught:
        get(s3, "a")
    assert 'the secret is wrong in the keys of the profile "file"' in str(caught.value)
    keys.write_text(profile.format(*KEYS))
    assert get(s3, "a") == b"theirs"

    s3.head_object(Bucket="other", Key="a")
    before = runs.stat().st_size
    eventually(lambda: s3.head_object(Bucket="other", Key="a") and runs.stat().st_size > before)
    shown = mini.log.read_text() + mini.banner + str(caught.value)
    assert KEYS[1] not in shown and "yesterday" not in shown


def test_a_mount_of_the_server_itself_is_refused(start):
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    own = f"-mount=lake=s3://lake?endpoint-url={url}&no-sign-request"
    mini = start(own, f"-s3.port={port}", env=OFFLINE)
    with refused("MountFailed") as caught:
        aws(mini).list_objects_v2(Bucket="lake")
    assert "is this server itself" in str(caught.value)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([f"{MOUNT}:rw"], "only ever read"),
        ([f"{MOUNT}/docs.lance"], "mount s3://prod/search/, which holds it"),
        ([f"{MOUNT}?secret=hidden"], "its options are profile, endpoint-url"),
        (["-mount=lake=s3://key:hidden@prod/search"], "its keys in a profile"),
        (["-mount=lake=gs://prod/search"], "s3://bucket/prefix"),
        (["-mount=s3://prod/search?profile=a"], "as in prod=s3://bucket/prefix"),
        ([MOUNT, MOUNT], "twice"),
        ([MOUNT, "-mount.cache=10"], "with its unit"),
        ([MOUNT, "-ip.bind=0.0.0.0", "-s3.adminFromEnv=false"], "could read the far side"),
    ],
)
def test_mistakes_are_refused_at_start(far, tmp_path, flags, said):
    done = run_mini(f"-dir={tmp_path}", *flags, env=far.env)
    assert done.returncode != 0 and said in done.stderr and "hidden" not in done.stderr
