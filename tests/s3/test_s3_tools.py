"""Command-line clients sync a tree up and back, with their signatures checked."""

import os
import random
import subprocess

import pytest
from clients import REGION, aws

KEYS = {"AWS_ACCESS_KEY_ID": "tool-key", "AWS_SECRET_ACCESS_KEY": "tool-secret"}


def command(tool, url, source, destination):
    if tool == "aws":
        return ["aws", "--endpoint-url", url, "s3", "sync", "--delete", source, destination]
    if tool == "s5cmd":
        source = f"{source}/*" if source.startswith("s3://") else f"{source}/"
        return ["s5cmd", "--endpoint-url", url, "sync", "--delete", source, f"{destination}/"]
    remote = [
        "--s3-provider=Other",
        "--s3-env-auth",
        f"--s3-endpoint={url}",
        "--s3-upload-cutoff=6M",
    ]
    paths = [path.replace("s3://", ":s3:") for path in (source, destination)]
    return ["rclone", "--config=", *remote, "--retries=1", "sync", *paths]


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("tool", ["aws", "rclone", "s5cmd"])
def test_sync_up_and_back(start, tmp_path, tool):
    mini, rng = start("-bucket=files", env=KEYS), random.Random(0)
    up, back = tmp_path / "up", tmp_path / "back"
    sizes = {
        "empty": 0,
        "a b+c%20é&=.txt": 9,
        "deep/er/still": 70_000,
        "large": 52 * 2**20,
        "gone": 1,
    }
    for name, size in sizes.items():
        (up / name).parent.mkdir(parents=True, exist_ok=True)
        (up / name).write_bytes(rng.randbytes(size))

    def sync(source, destination):
        env = os.environ | KEYS | {"AWS_REGION": REGION, "AWS_DEFAULT_REGION": REGION}
        subprocess.run(
            command(tool, mini.url("s3"), str(source), str(destination)), env=env, check=True
        )

    sync(up, "s3://files/tree")
    (up / "gone").unlink()
    (up / "empty").write_bytes(b"no longer")
    sync(up, "s3://files/tree")
    back.mkdir()
    sync("s3://files/tree", back)
    assert contents(back) == contents(up)
    assert aws(mini, keys=tuple(KEYS.values())).list_objects_v2(Bucket="files")["KeyCount"] == 4
