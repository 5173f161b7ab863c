"""Presigned links that carry headers in their query, as the JavaScript SDK's do."""

import base64
import hashlib
import zlib
from urllib.parse import urlencode

import pytest
import requests
from botocore.auth import S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from clients import REGION, aws, identities_flag, keys_for, refused

ADMIN = keys_for("admin")
OBJECT = {"Bucket": "files", "Key": "k"}
OF_NOTHING = {
    "crc32": "AAAAAA==",
    "crc32c": "AAAAAA==",
    "crc64nvme": "AAAAAAAAAAA=",
    "sha1": base64.b64encode(hashlib.sha1().digest()).decode(),
    "sha256": base64.b64encode(hashlib.sha256().digest()).decode(),
}


@pytest.fixture(params=["open", "secured"])
def server(request, start, tmp_path):
    secured = [identities_flag(tmp_path, admin=["Admin"])] if request.param == "secured" else []
    return start("-bucket=files", *secured)


def follow(mini, method, query, body=None, path="/files/k"):
    request = AWSRequest(method, f"{mini.url('s3')}{path}?{urlencode(query)}")
    S3SigV4QueryAuth(Credentials(*ADMIN), "s3", REGION).add_auth(request)
    return requests.request(method, request.url, data=body)


def sha256_of(body):
    digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
    return {"x-amz-checksum-sha256": digest, "x-amz-sdk-checksum-algorithm": "SHA256"}


def test_metadata_of_any_name_is_stored(server):
    metadata = {"checksum": "abc", "x-amz-checksum-crc32": "AAAAAA==", "signature": "mine"}
    query = {f"x-amz-meta-{name}": value for name, value in metadata.items()}
    assert follow(server, "PUT", query, b"v").ok
    broken = follow(server, "PUT", {"x-amz-meta-note": "two\nlines"}, b"other")
    assert (broken.status_code, "x-amz-meta-note" in broken.text) == (400, True)
    assert aws(server, keys=ADMIN).head_object(**OBJECT)["Metadata"] == metadata


def test_a_link_for_one_checksum_takes_no_other_body(server):
    s3, promise = aws(server, keys=ADMIN), sha256_of(b"promised")
    for other in [b"another", b""]:
        assert "<Code>BadDigest<" in follow(server, "PUT", promise, other).text
    with refused("NoSuchKey"):
        s3.get_object(**OBJECT)
    assert follow(server, "PUT", promise, b"promised").ok
    headers = follow(server, "GET", {"x-amz-checksum-mode": "ENABLED"}).headers
    assert headers["x-amz-checksum-sha256"] == promise["x-amz-checksum-sha256"]

    batch, delete = b"<Delete><Object><Key>k</Key></Object></Delete>", {"delete": ""}
    assert "BadDigest" in follow(server, "POST", delete | promise, batch, "/files").text
    assert "<Deleted>" in follow(server, "POST", delete | sha256_of(batch), batch, "/files").text


def test_the_checksum_of_an_empty_body_is_ignored(server):
    s3 = aws(server, keys=ADMIN)
    upload = {"uploadId": s3.create_multipart_upload(**OBJECT)["UploadId"], "partNumber": 1}
    for name, value in OF_NOTHING.items():
        query = {f"x-amz-checksum-{name}": value, "x-amz-sdk-checksum-algorithm": name.upper()}
        assert follow(server, "PUT", query | upload, b"part").ok
        assert follow(server, "PUT", query, name).ok
        assert s3.get_object(**OBJECT)["Body"].read() == name.encode()


def test_an_upload_through_links_is_checked_part_by_part_and_whole(server):
    def crc32_of(body):
        return {"x-amz-checksum-crc32": base64.b64encode(zlib.crc32(body).to_bytes(4)).decode()}

    s3 = aws(server, keys=ADMIN)
    kind = {"x-amz-checksum-algorithm": "CRC32", "x-amz-checksum-type": "FULL_OBJECT"}
    assert follow(server, "POST", {"uploads": ""} | kind).ok
    [listed] = s3.list_multipart_uploads(Bucket="files")["Uploads"]
    assert (listed["ChecksumAlgorithm"], listed["ChecksumType"]) == ("CRC32", "FULL_OBJECT")

    upload = {"uploadId": listed["UploadId"]}
    part = upload | {"partNumber": 1} | crc32_of(b"promised")
    assert "BadDigest" in follow(server, "PUT", part, b"another").text
    etag = follow(server, "PUT", part, b"promised").headers["ETag"]
    parts = f"<Part><PartNumber>1</PartNumber><ETag>{etag}</ETag></Part>"
    parts = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>"
    assert "BadDigest" in follow(server, "POST", upload | crc32_of(b"another"), parts).text
    assert follow(server, "POST", upload | crc32_of(b"promised"), parts).ok
    assert s3.get_object(**OBJECT)["Body"].read() == b"promised"
