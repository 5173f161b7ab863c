"""MinIO's own clients, s3fs and the JavaScript SDK, with their signatures checked."""

import io
import json
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import requests
from bucket_helpers import Files, in_seconds, policy_text
from clients import REGION, ROOT, aws
from minio import Minio, S3Error
from minio.commonconfig import ENABLED, GOVERNANCE, CopySource, Filter, Tags
from minio.datatypes import PostPolicy
from minio.deleteobjects import DeleteObject
from minio.lifecycleconfig import Expiration, LifecycleConfig, Rule
from minio.retention import Retention
from minio.sse import SseS3
from minio.versioningconfig import VersioningConfig

KEYS = ("tool-key", "tool-secret")
ENV = {"AWS_ACCESS_KEY_ID": KEYS[0], "AWS_SECRET_ACCESS_KEY": KEYS[1], "AWS_REGION": REGION}


@pytest.fixture
def mini(start):
    return start(env=ENV)


def test_mc(mini, tmp_path):
    def mc(*arguments, status=0):
        command = ["mc", "--config-dir", tmp_path / "config", "--json", *arguments]
        env = os.environ | {"MC_UPDATE": "off"}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    up, back, url = tmp_path / "up", tmp_path / "back", mini.url("s3")
    (up / "deep").mkdir(parents=True)
    contents = {"a b+é.txt": b"first", "deep/large": bytes(20 << 20)}
    for name, body in contents.items():
        (up / name).write_bytes(body)
    mc("alias", "set", "wrong", url, KEYS[0], "not the secret", status=1)
    mc("alias", "set", "local", url, *KEYS)
    mc("ready", "local")
    mc("mb", "local/photos"), mc("mb", "--ignore-existing", "local/photos")
    mc("version", "enable", "local/photos")
    assert json.loads(mc("version", "info", "local/photos"))["versioning"]["status"] == "Enabled"
    mc("mirror", up, "local/photos")
    (up / "a b+é.txt").write_bytes(b"the second")
    mc("mirror", "--overwrite", up, "local/photos")
    assert len(mc("ls", "--versions", "--recursive", "local/photos").splitlines()) == 3
    mc("undo", "local/photos/a b+é.txt")
    mc("mirror", "local/photos", back)
    assert {name: (back / name).read_bytes() for name in contents} == contents

    for permission, can_read, can_write in [
        ("download", 1, 0),
        ("upload", 0, 1),
        ("public", 1, 1),
        ("none", 0, 0),
    ]:
        mc("anonymous", "set", permission, "local/photos")
        assert json.loads(mc("anonymous", "get", "local/photos"))[
            "permission"
        ] == permission.replace("none", "private")
        assert requests.get(f"{url}/photos/a b+é.txt").ok == can_read
        assert requests.put(f"{url}/photos/dropped").ok == can_write
    mc("anonymous", "set", "download", "local/photos/deep")
    assert (
        requests.head(f"{url}/photos/deep/large").ok
        and not requests.head(f"{url}/photos/dropped").ok
    )

    mc(
        "ilm",
        "rule",
        "add",
        "--expire-days=9",
        "--prefix=tmp/",
        "--noncurrent-expire-days=3",
        "local/photos",
    )
    mc("ilm", "rule", "add", "--expire-delete-marker", "local/photos")
    assert len(json.loads(mc("ilm", "rule", "ls", "local/photos"))["config"]["Rules"]) == 2
    mc("tag", "set", "local/photos", "team=data"), mc("stat", "local/photos")
    (
        mc("mb", "--with-lock", "local/vault"),
        mc("retention", "set", "--default", "governance", "1d", "local/vault"),
    )
    mc("rb", "--force", "local/photos")
    assert [it["Name"] for it in aws(mini, keys=KEYS).list_buckets()["Buckets"]] == ["vault"]


def test_minio_py(mini):
    client = Minio(mini.url("s3").removeprefix("http://"), *KEYS, secure=False, region=REGION)
    assert not client.bucket_exists("files")
    client.make_bucket("files", object_lock=True)
    client.set_bucket_versioning("files", VersioningConfig(ENABLED))
    rule = Rule(
        ENABLED, rule_filter=Filter(prefix="tmp/"), rule_id="tmp", expiration=Expiration(days=9)
    )
    client.set_bucket_lifecycle("files", LifecycleConfig([rule]))
    assert client.get_bucket_lifecycle("files").rules[0].expiration.days == 9
    tags = Tags.new_bucket_tags()
    tags["team"] = "data"
    client.set_bucket_tags("files", tags)
    assert client.get_bucket_tags("files") == tags

    large, retention = bytes(11 << 20), Retention(GOVERNANCE, in_seconds(600))
    first = client.put_object("files", "a b", io.BytesIO(large), -1, part_size=5 << 20, sse=SseS3())
    second = client.put_object("files", "a b", io.BytesIO(b"new"), 3, retention=retention)
    assert client.get_object("files", "a b", version_id=first.version_id).data == large
    assert (
        client.get_object_retention("files", "a b").retain_until_date == retention.retain_until_date
    )
    with pytest.raises(S3Error, match="AccessDenied"):
        client.remove_object("files", "a b", version_id=second.version_id)
    client.copy_object("files", "copy", CopySource("files", "a b", version_id=first.version_id))
    assert (
        requests.get(client.presigned_get_object("files", "a b", timedelta(minutes=1))).content
        == b"new"
    )

    policy = PostPolicy("files", in_seconds(60))
    policy.add_starts_with_condition("key", "in/")
    fields = client.presigned_post_policy(policy) | {"key": "in/k"}
    assert requests.post(mini.url("s3") + "/files", fields, files={"file": b"posted"}).ok
    client.set_bucket_policy("files", policy_text(Files(None).statement("Allow", "s3:GetObject")))
    assert requests.get(mini.url("s3") + "/files/in/k").content == b"posted"

    versions = list(client.list_objects("files", recursive=True, include_version=True))
    doomed = [DeleteObject(it.object_name, it.version_id) for it in versions]
    assert len(doomed) == 4 and not list(
        client.remove_objects("files", doomed, bypass_governance_mode=True)
    )
    client.remove_bucket("files")


def run_script(mini, command, **env):
    env = os.environ | ENV | {"ENDPOINT": f"http://localhost:{mini.ports['s3']}"} | env
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_s3fs(mini):
    """It needs an older botocore, and so a process of its own."""
    script = [sys.executable, ROOT / "tests/helpers/s3fs_job.py"]
    assert run_script(mini, script, PYTHONPATH=str(Path(sys.prefix) / "for-s3fs")) == {
        "creates": ["made", "FileExistsError", "FileExistsError", "FileExistsError"],
        "versions": ["1", "2"],
        "opened before the overwrite": "1",
        "left": [],
    }


def test_the_javascript_sdk_with_its_default_addressing(mini):
    script = ["node", ROOT / "tests/helpers/js_sdk_job.cjs"]
    assert run_script(mini, script, NODE_PATH=str(Path(sys.prefix) / "for-node/node_modules")) == {
        "hosts": ["photos.localhost"],
        "versions": ["streamed", "first"],
        "refusal": "PreconditionFailed",
        "posted": 204,
    }
    assert Files(aws(mini, keys=KEYS), "photos").current() == ["a b/é", "posted"]
