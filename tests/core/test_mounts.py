"""A bucket, or a folder in one, may be a filesystem of its own."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from botocore.exceptions import ClientError
from clients import aws, eventually, namespace, refused
from disks import MIB, mounted
from lance_helpers import ML, create_namespace, keys_under, read, write
from wire import begin, reply_to


@pytest.fixture(params=["disk", "bound folder", "disk further down", "disk mounted later"])
def mount(request, mini, tmp_path):
    """The mount's path, and the prefix of its keys in the bucket `files`."""
    prefix = "deep/down/" if request.param == "disk further down" else ""
    source = tmp_path if request.param == "bound folder" else None
    if request.param != "disk mounted later":
        mini.stop()
    with mounted(mini.data / "buckets/files" / prefix, 48, source) as path:
        if request.param != "disk mounted later":
            mini.start()
        yield path, prefix
        mini.stop()


def on_disk(path):
    return sorted(str(it.relative_to(path)) for it in path.rglob("*"))


def test_every_kind_of_write_lands_there_and_leaves_nothing_else(mini, mount):
    (path, prefix), s3 = mount, aws(mini)
    large, parts = bytes(range(256)) * 8192, [b"a" * 5 * MIB, b"b" * 5 * MIB, b"c"]
    s3.put_object(Bucket="files", Key=f"{prefix}large", Body=large, Metadata={"a": "b"})
    for key in ["small", "small", "dir/k", "odd//key", "small/below"]:
        s3.put_object(Bucket="files", Key=prefix + key, Body=key.encode())
    s3.copy_object(Bucket="files", Key=f"{prefix}copy", CopySource=f"files/{prefix}large")
    upload = {"Bucket": "files", "Key": f"{prefix}joined"}
    upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
    sent = [
        {"PartNumber": n, "ETag": s3.upload_part(**upload, PartNumber=n, Body=body)["ETag"]}
        for n, body in enumerate(parts, 1)
    ]
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": sent})

    assert on_disk(path) == ["copy", "dir", "dir/k", "joined", "large", "small"]
    assert (path / "joined").read_bytes() == b"".join(parts)
    for key in ["large", "copy"]:
        reply = s3.get_object(Bucket="files", Key=prefix + key)
        assert (reply["Body"].read(), reply["Metadata"]) == (large, {"a": "b"})
        assert reply["ETag"].strip('"') == hashlib.md5(large).hexdigest()
    for key in ["odd//key", "small/below"]:
        assert s3.get_object(Bucket="files", Key=prefix + key)["Body"].read() == key.encode()


def test_of_racing_creates_one_wins(mini, mount):
    (path, prefix), s3 = mount, aws(mini, max_pool_connections=8)

    def create(key, racer):
        try:
            s3.put_object(Bucket="files", Key=prefix + key, Body=f"{racer}", IfNoneMatch="*")
        except ClientError as error:
            assert error.response["Error"]["Code"] == "PreconditionFailed"
            return []
        return [f"{racer}"]

    with ThreadPoolExecutor(8) as pool:
        for key in map(str, range(10)):
            winners = sum(pool.map(create, [key] * 8, range(8)), [])
            assert winners == [(path / key).read_text()]
    assert len(on_disk(path)) == 10


def test_unfinished_writes_are_never_listed_and_never_stay(mini, mount):
    (path, prefix), s3 = mount, aws(mini)
    s3.put_object(Bucket="files", Key=f"{prefix}k", Body=b"old")

    def begin_write():
        length = {"Content-Length": 9 * MIB}
        connection = begin(mini, "PUT", f"/files/{prefix}k", length, bytes(3 * MIB))
        eventually(lambda: len(on_disk(path)) == 3)
        return closing(connection)

    with begin_write():
        working_file = prefix + on_disk(path)[1]
        assert keys_under(mini, bucket="files") == [f"{prefix}k"]
        with refused("NoSuchKey"):
            s3.get_object(Bucket="files", Key=working_file)
    eventually(lambda: on_disk(path) == ["k"])

    with begin_write():
        mini.process.kill()
        mini.stop()
    mini.start()
    assert keys_under(mini, bucket="files") == [f"{prefix}k"]
    eventually(lambda: on_disk(path) == ["k"])
    assert (path / "k").read_bytes() == b"old"

    s3.put_object(Bucket="files", Key=working_file, Body=b"a key like any other")
    assert keys_under(mini, bucket="files") == [working_file, f"{prefix}k"]
    assert on_disk(path) == ["k"]


def test_a_mount_takes_what_the_data_directory_could_not_and_fills_alone(small_disk):
    mini = small_disk("-bucket=files,other")
    mini.stop()
    with mounted(mini.data / "buckets/files", 24) as path:
        mini.start()
        s3 = aws(mini)
        s3.put_object(Bucket="files", Key="k", Body=bytes(16 * MIB))
        with refused("InsufficientStorage"):
            s3.put_object(Bucket="files", Key="more", Body=bytes(16 * MIB))
        s3.put_object(Bucket="other", Key="k", Body=b"x")
        eventually(lambda: on_disk(path) == ["k"])
        s3.delete_object(Bucket="files", Key="k")
        with refused("InvalidRequest") as caught:
            s3.delete_bucket(Bucket="files")
        assert "unmount it" in str(caught.value)
        mini.stop()


def test_a_table_bucket_can_be_a_mount(mini):
    mini.stop()
    with ExitStack() as stack:
        path = stack.enter_context(mounted(mini.data / "buckets/vectors"))
        mini.start()
        stack.callback(mini.stop)
        ns = namespace(mini)
        create_namespace(ns, ML)
        write(ns, [*ML, "t"], 1, 2)
        assert read(ns, [*ML, "t"]) == [1, 2]
        assert [it.name for it in path.iterdir()] == ["ml"]
        assert reply_to(begin(mini, "DELETE", "/vectors", {})).status == 409
