"""Buckets and single objects."""

import base64
import datetime
import hashlib
import random
import stat
import zlib

import pytest
from clients import aws, refused
from wire import begin, reply_to, send

AWKWARD_KEYS = [
    *[
        "a",
        "a/",
        "a/b",
        "a//b",
        "/lead",
        "..",
        "../../escape",
        "x/../y",
        "./",
        "K",
        "k",
        "D/1",
        "d/2",
    ],
    *["a+b c%2F$é", "e\u0301", "é", "?#&=;", "<&\"'>", " edge ", "tab\there", "back\\slash"],
    *["s" * 300, "/".join(["k" * 99] * 10) + "/" + "k" * 24],
]


def read(s3, key, **options):
    return s3.get_object(Bucket="files", Key=key, **options)["Body"].read()


def keys(s3, **options):
    return [o["Key"] for o in s3.list_objects_v2(Bucket="files", **options).get("Contents", [])]


def test_a_bucket_is_created_listed_and_deleted_only_when_empty(mini):
    s3 = aws(mini)
    s3.create_bucket(Bucket="new")
    s3.put_object(Bucket="new", Key="k", Body=b"kept")
    s3.create_bucket(Bucket="new")
    s3.head_bucket(Bucket="new")
    assert s3.get_bucket_location(Bucket="new")["LocationConstraint"] is None
    listed = [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]
    assert listed == ["files", "new", "vectors", "warehouse"]
    with refused("BucketNotEmpty"):
        s3.delete_bucket(Bucket="new")
    s3.delete_object(Bucket="new", Key="k")
    s3.delete_bucket(Bucket="new")
    with refused("NoSuchBucket"):
        s3.put_object(Bucket="new", Key="k", Body=b"x" * 100_000)
    for name in ["Bad_Name", "ab", "readyz", "status", "healthz"]:
        with refused("InvalidBucketName"):
            s3.create_bucket(Bucket=name)


@pytest.mark.parametrize("order", range(3))
def test_every_legal_key_round_trips_inside_the_data_directory(mini, order):
    s3 = aws(mini)
    for key in random.Random(order).sample(AWKWARD_KEYS, len(AWKWARD_KEYS)):
        s3.put_object(Bucket="files", Key=key, Body=key.encode())
    mini.stop()
    mini.start()
    s3 = aws(mini)
    assert keys(s3) == sorted(AWKWARD_KEYS, key=str.encode)
    for key in AWKWARD_KEYS:
        assert read(s3, key) == key.encode()
        s3.copy_object(Bucket="vectors", Key="copy", CopySource={"Bucket": "files", "Key": key})
        assert s3.get_object(Bucket="vectors", Key="copy")["Body"].read() == key.encode()
    assert {path.name for path in mini.data.parent.iterdir()} == {"data", "mini.log"}

    delete = {"Objects": [{"Key": key} for key in keys(s3)]}
    assert len(s3.delete_objects(Bucket="files", Delete=delete)["Deleted"]) == len(AWKWARD_KEYS)
    assert keys(s3) == []
    with refused("KeyTooLongError"):
        s3.put_object(Bucket="files", Key="k" * 1025)


def test_objects_are_plain_files_and_plain_files_are_objects(mini):
    s3, root = aws(mini), mini.data / "buckets/files"
    s3.put_object(Bucket="files", Key="d/put", Body=b"through S3")
    assert (root / "d/put").read_bytes() == b"through S3"
    assert (root / "d/put").stat().st_mode & stat.S_IROTH
    assert keys(s3) == ["d/put"]

    (root / "copied").mkdir()
    (root / "copied/in").write_bytes(b"by hand")
    (root / "d/put").write_bytes(b"edited")
    with refused("PreconditionFailed"):
        s3.put_object(Bucket="files", Key="copied/in", IfNoneMatch="*")
    assert (read(s3, "copied/in"), read(s3, "d/put")) == (b"by hand", b"edited")
    assert "-" in s3.head_object(Bucket="files", Key="d/put")["ETag"]
    (root / "d/put").unlink()
    assert keys(s3, Prefix="d/") == []

    (mini.data / "buckets/dropped-in").mkdir()
    (mini.data / "buckets/dropped-in/k").write_bytes(b"bucket too")
    assert s3.list_objects_v2(Bucket="dropped-in")["Contents"][0]["Size"] == 10


def test_headers_metadata_and_tags_survive_a_restart_and_a_copy(mini):
    headers = {
        "CacheControl": "max-age=1",
        "ContentDisposition": 'attachment; filename="a b.txt"',
        "ContentEncoding": "gzip",
        "ContentLanguage": "de",
        "ContentType": "text/x-own; charset=utf-8",
        "Metadata": {"one": "two  words", "empty": ""},
    }
    aws(mini).put_object(Bucket="files", Key="k", Body=b"x\r", Tagging="a=1&b=x%20y", **headers)
    mini.stop()
    mini.start()
    s3 = aws(mini)
    s3.copy_object(Bucket="files", Key="copy", CopySource="files/k")
    for key in ["k", "copy"]:
        reply = s3.get_object(Bucket="files", Key=key)
        assert {name: reply[name] for name in headers} == headers
        assert reply["ETag"] == '"' + hashlib.md5(b"x\r").hexdigest() + '"'
        tags = s3.get_object_tagging(Bucket="files", Key=key)["TagSet"]
        assert tags == [{"Key": "a", "Value": "1"}, {"Key": "b", "Value": "x y"}]
    overridden = s3.get_object(Bucket="files", Key="k", ResponseContentType="text/plain")
    assert (overridden["ContentType"], overridden["Body"].read()) == ("text/plain", b"x\r")

    replace = {"MetadataDirective": "REPLACE", "Metadata": {"new": "1"}}
    s3.copy_object(Bucket="files", Key="k", CopySource="files/k", **replace)
    s3.delete_object_tagging(Bucket="files", Key="k")
    reply = s3.get_object(Bucket="files", Key="k")
    assert (reply["Metadata"], reply.get("TagCount")) == ({"new": "1"}, None)
    with refused("MetadataTooLarge"):
        s3.put_object(Bucket="files", Key="k", Metadata={"big": "x" * 2048})
    with refused("InvalidTag"):
        s3.put_object(Bucket="files", Key="k", Tagging="&".join(f"t{n}=" for n in range(11)))


def test_ranges(mini):
    s3, body = aws(mini), random.Random(0).randbytes(3_000_000)
    s3.put_object(Bucket="files", Key="k", Body=body)
    cases = {"5-9": body[5:10], "7-": body[7:], "-4": body[-4:], "2999999-9999999": body[-1:]}
    for text, expected in cases.items():
        reply = s3.get_object(Bucket="files", Key="k", Range=f"bytes={text}")
        assert reply["ResponseMetadata"]["HTTPStatusCode"] == 206
        assert reply["Body"].read() == expected
    assert s3.head_object(Bucket="files", Key="k", Range="bytes=5-9")["ContentLength"] == 5
    assert read(s3, "k", Range="bytes=0-1,5-6") == body
    with refused("InvalidRange"):
        read(s3, "k", Range="bytes=3000000-")


def test_conditional_reads_and_deletes(mini):
    s3 = aws(mini)
    etag = s3.put_object(Bucket="files", Key="k", Body=b"x")["ETag"]
    modified = s3.head_object(Bucket="files", Key="k")["LastModified"]
    earlier = modified - datetime.timedelta(days=1)
    assert read(s3, "k", IfMatch=etag, IfUnmodifiedSince=earlier) == b"x"
    assert read(s3, "k", IfNoneMatch='"other"', IfModifiedSince=modified) == b"x"
    for code, condition in [
        ("304", {"IfNoneMatch": etag}),
        ("304", {"IfModifiedSince": modified}),
        ("PreconditionFailed", {"IfMatch": '"other"'}),
        ("PreconditionFailed", {"IfUnmodifiedSince": earlier}),
    ]:
        with refused(code):
            read(s3, "k", **condition)

    with refused("PreconditionFailed"):
        s3.delete_object(Bucket="files", Key="k", IfMatch='"other"')
    batch = s3.delete_objects(Bucket="files", Delete={"Objects": [{"Key": "k", "ETag": '"x"'}]})
    assert batch["Errors"][0]["Code"] == "PreconditionFailed"
    s3.delete_object(Bucket="files", Key="k", IfMatch=etag)
    assert keys(s3) == []


# The published check values for the nine bytes "123456789".
CHECKSUMS = {
    "CRC32": zlib.crc32(b"123456789").to_bytes(4, "big"),
    "CRC32C": bytes.fromhex("e3069283"),
    "CRC64NVME": bytes.fromhex("ae8b14860a799888"),
    "SHA1": hashlib.sha1(b"123456789").digest(),
    "SHA256": hashlib.sha256(b"123456789").digest(),
}


@pytest.mark.parametrize("algorithm", CHECKSUMS)
def test_a_checksum_is_verified_and_kept(mini, algorithm):
    s3, field = aws(mini), f"Checksum{algorithm}"
    checksum = {field: base64.b64encode(CHECKSUMS[algorithm]).decode()}
    etag = s3.put_object(Bucket="files", Key="k", Body=b"123456789", **checksum)["ETag"]
    with refused("BadDigest"):
        s3.put_object(Bucket="files", Key="k", Body=b"other", **checksum)
    assert s3.head_object(Bucket="files", Key="k", ChecksumMode="ENABLED")[field] == checksum[field]
    attributes = s3.get_object_attributes(
        Bucket="files", Key="k", ObjectAttributes=["Checksum", "ETag"]
    )
    assert (attributes["Checksum"][field], attributes["ETag"]) == (checksum[field], etag.strip('"'))


def chunked(crc, length=5):
    headers = {
        "Content-Encoding": "aws-chunked",
        "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
        "x-amz-decoded-content-length": length,
        "x-amz-trailer": "x-amz-checksum-crc32",
    }
    return f"2\r\nhe\r\n3\r\nllo\r\n0\r\nx-amz-checksum-crc32:{crc}\r\n\r\n".encode(), headers


def test_aws_chunked_stores_only_the_data_and_only_if_it_is_whole(mini):
    s3, crc = aws(mini), base64.b64encode(zlib.crc32(b"hello").to_bytes(4, "big")).decode()
    body, headers = chunked(crc)
    for code, bad in [
        (b"BadDigest", chunked("AAAAAA==")),
        (b"IncompleteBody", chunked(crc, length=6)),
        (b"IncompleteBody", (body[:7], headers)),
        (b"XAmzContentSHA256Mismatch", (b"hello", {"x-amz-content-sha256": "0" * 64})),
        (b"BadDigest", (b"hello", {"Content-MD5": base64.b64encode(bytes(16))})),
    ]:
        reply = send(mini, "PUT", "/files/k", *bad)
        assert (reply.status, code in reply.data, keys(s3)) == (400, True, [])
    assert send(mini, "PUT", "/files/k", body, headers).status == 200
    reply = s3.get_object(Bucket="files", Key="k")
    assert (reply["Body"].read(), reply.get("ContentEncoding")) == (b"hello", None)


def test_an_empty_put_gets_its_100_continue(mini):
    with begin(mini, "PUT", "/files/e", {"Content-Length": 0, "Expect": "100-continue"}) as socket:
        assert socket.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        assert reply_to(socket).status == 200
    s3 = aws(mini)
    etags = [s3.put_object(Bucket="files", Key="k", Body=body)["ETag"] for body in [b"", b"full"]]
    assert etags == [f'"{hashlib.md5(body).hexdigest()}"' for body in [b"", b"full"]]


def test_an_oversized_put_is_refused_before_its_body(mini):
    headers = {"Content-Length": 5 * 2**30 + 1, "Expect": "100-continue"}
    assert b"EntityTooLarge" in reply_to(begin(mini, "PUT", "/files/k", headers)).data


def test_what_is_not_implemented_says_so_and_changes_nothing(mini):
    s3, bucket, target = aws(mini), {"Bucket": "files"}, {"Bucket": "files", "Key": "k"}
    s3.put_object(**target, Body=b"kept", ACL="public-read")
    for call in [
        lambda: s3.put_bucket_acl(**bucket, GrantRead="id=someone"),
        lambda: s3.put_bucket_website(**bucket, WebsiteConfiguration={}),
        lambda: s3.put_bucket_notification_configuration(**bucket, NotificationConfiguration={}),
        lambda: s3.delete_bucket_replication(**bucket),
        lambda: s3.put_object(**target, GrantRead="id=someone"),
        lambda: s3.put_object(**target, SSECustomerAlgorithm="AES256", SSECustomerKey="k" * 32),
        lambda: s3.put_object(**target, StorageClass="OUTPOSTS"),
        lambda: s3.rename_object(**target, RenameSource="other"),
        lambda: s3.get_object_torrent(**target),
    ]:
        with refused("NotImplemented"):
            call()
    for method, path in [
        ("DELETE", "/files/k?acl"),
        ("PUT", "/files/k?uploadId=x"),
        ("POST", "/files/k?select&select-type=2"),
    ]:
        assert send(mini, method, path).status == 501
    assert read(s3, "k") == b"kept"


def test_no_request_gets_a_server_error(start):
    mini, rng = start("-bucket=files"), random.Random(0)
    aws(mini).put_object(Bucket="files", Key="k", Body=b"body")
    paths = [
        "/",
        "//",
        "/files",
        "/files/",
        "/files/k",
        "/files/%00",
        "/files/%ff",
        "/%2e%2e/k",
        "*",
    ]
    names = [
        "list-type",
        "max-keys",
        "marker",
        "prefix",
        "delimiter",
        "continuation-token",
        "uploads",
        "uploadId",
        "cors",
        "partNumber",
        "tagging",
        "attributes",
        "delete",
        "versions",
        "max-uploads",
        "max-parts",
        "max-buckets",
        "Signature",
        "response-content-type",
        "response-expires",
        "X-Amz-Signature",
        "X-Amz-Expires",
        "encoding-type",
    ]
    headers = [
        "range",
        "if-match",
        "if-modified-since",
        "x-amz-copy-source",
        "x-amz-copy-source-range",
        "origin",
        "authorization",
        "content-md5",
        "x-amz-content-sha256",
        "x-amz-tagging",
        "x-amz-trailer",
        "x-amz-meta-a",
        "x-amz-object-attributes",
        "x-amz-decoded-content-length",
        "x-amz-checksum-crc32",
    ]
    values = [
        "",
        "0",
        "2",
        "-1",
        "9" * 30,
        "%0d%0a",
        "%ff",
        "files/k",
        "bytes=-0",
        "bytes=3-1",
        "url",
    ]
    for _ in range(1500):
        query = "&".join(
            f"{name}={rng.choice(values)}" for name in rng.sample(names, rng.randrange(3))
        )
        sent = {
            name: rng.choice([*values, "\xe9", "AWS4-HMAC-SHA256 x"])
            for name in rng.sample(headers, rng.randrange(3))
        }
        request = (
            rng.choice(["GET", "HEAD", "PUT", "POST", "OPTIONS", "PATCH"]),
            f"{rng.choice(paths)}?{query}",
            rng.choice([b"", b"<Delete><Object/></Delete>", b"\xff"]),
            sent,
        )
        assert send(mini, *request).status not in (500, 502, 503), request
