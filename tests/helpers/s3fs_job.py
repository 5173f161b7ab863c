"""Uses the server at ENDPOINT through s3fs, and prints what it saw."""

import json
import os

import s3fs


def outcome(create):
    try:
        create()
    except OSError as error:
        return type(error).__name__
    return "made"


def write_exclusively(body):
    with fs.open("files/lock", "xb", block_size=5 << 20) as file:
        file.write(body)


fs = s3fs.S3FileSystem(endpoint_url=os.environ["ENDPOINT"], version_aware=True)
fs.mkdir("files")
fs.make_bucket_versioned("files")
creates = [
    outcome(lambda: write_exclusively(b"first")),
    outcome(lambda: write_exclusively(b"second")),
    outcome(lambda: write_exclusively(bytes(11 << 20))),
    outcome(lambda: fs.pipe_file("files/lock", b"third", mode="create")),
]
fs.pipe_file("files/dir/k", b"1")
early = fs.open("files/dir/k")
fs.pipe_file("files/dir/k", b"2")
ids = [it["VersionId"] for it in fs.object_version_info("files/dir/k")]
seen = {
    "creates": creates,
    "versions": sorted(fs.cat_file(f"files/dir/k?versionId={it}").decode() for it in ids),
    "opened before the overwrite": early.read().decode(),
}
fs.rm("files/dir/k")
print(json.dumps(seen | {"left": [it for it in fs.find("files") if it != "files/lock"]}))
