"""A damaged page in the middle of a database."""

import hashlib
import sqlite3
from contextlib import closing

import pytest
from clients import aws, eventually, namespace
from damage import damage, is_leaf_with
from lance_helpers import declare, fails, tables_in


@pytest.mark.parametrize("first", ["list", "get", "put", "delete", "nothing"])
def test_the_index_is_rebuilt_with_the_rows_that_can_be_read(mini, first):
    s3, keys = aws(mini), [f"key{n:04}" for n in range(240)] + ["odd//key"]
    for key in keys:
        s3.put_object(Bucket="files", Key=key, Body=key, Metadata={"name": key})
    upload = {"Bucket": "files", "Key": "upload"}
    upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
    part = {"PartNumber": 1, "ETag": s3.upload_part(**upload, PartNumber=1, Body=b"x")["ETag"]}
    mini.stop()
    lost = damage(mini.data / "index.db", is_leaf_with(b"key0060", b"key0061", b"key0180"))

    mini.start()
    {
        "list": lambda: s3.list_objects_v2(Bucket="files"),
        "get": lambda: s3.get_object(Bucket="files", Key="key0060"),
        "put": lambda: s3.put_object(Bucket="files", Key="key0060", Body="key0060"),
        "delete": lambda: s3.delete_object(Bucket="files", Key="key0060x"),
        "nothing": lambda: eventually((mini.data / "index.db.damaged").exists),
    }[first]()
    assert [it["Key"] for it in s3.list_objects_v2(Bucket="files")["Contents"]] == keys
    readable = [key for key in keys if key.encode() not in lost]
    assert len(readable) > 100
    for key in keys:
        reply = s3.get_object(Bucket="files", Key=key)
        assert reply["Body"].read() == key.encode()
        if key in readable:
            assert reply["Metadata"] == {"name": key}
            assert reply["ETag"].strip('"') == hashlib.md5(key.encode()).hexdigest()
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})
    mini.stop()
    assert mini.log.read_text().count("set aside as index.db.damaged and rebuilt") == 1
    with closing(sqlite3.connect(mini.data / "index.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("PRAGMA journal_mode").fetchall() == [("wal",)]


@pytest.mark.parametrize("key", [b"key0030", b"key0090", b"key0150"])
def test_garbled_rows_cost_no_others_theirs(mini, key):
    s3, keys = aws(mini), [f"key{n:04}" for n in range(200)]
    for name in keys:
        s3.put_object(Bucket="files", Key=name, Body=b"", Metadata={"name": name})
    mini.stop()
    lost = damage(mini.data / "index.db", is_leaf_with(key), last_bytes=512)
    mini.start()
    eventually(lambda: "set aside" in mini.log.read_text())
    assert [it["Key"] for it in s3.list_objects_v2(Bucket="files")["Contents"]] == keys
    for name in (it for it in keys if it.encode() not in lost):
        assert s3.head_object(Bucket="files", Key=name)["Metadata"] == {"name": name}


def test_an_index_with_only_its_first_page_left_is_rebuilt_too(mini):
    s3 = aws(mini)
    for key in ["a//b", "k"]:
        s3.put_object(Bucket="files", Key=key, Body=key)
    mini.stop()
    damage(mini.data / "index.db", lambda page: True)
    mini.start()
    assert [it["Key"] for it in s3.list_objects_v2(Bucket="files")["Contents"]] == ["a//b", "k"]


def test_a_damaged_catalog_gives_the_remedy_and_the_remedy_works(mini):
    ns = namespace(mini)
    for n in range(200):
        declare(ns, ["vectors", f"table{n:04}"])
    aws(mini).put_object(Bucket="files", Key="k", Body=b"kept")
    mini.stop()
    damage(mini.data / "catalog.db", is_leaf_with(b"table0100.lance"))
    mini.start()
    with fails("INTERNAL", "catalog.db.*restore it from a backup, or move it"):
        tables_in(ns, ["vectors"])
    assert aws(mini).get_object(Bucket="files", Key="k")["Body"].read() == b"kept"

    mini.stop()
    for file in mini.data.glob("catalog.db*"):
        file.unlink()
    mini.start("-tableBucket=vectors:LANCE")
    assert tables_in(ns, ["vectors"]) == []
