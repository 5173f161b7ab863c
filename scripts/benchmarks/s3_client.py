"""A minimal signed S3 client, so that the benchmark measures the server and not an SDK."""

import hashlib
import hmac
import http.client
import random
import time
from functools import cache
from typing import NamedTuple
from urllib.parse import quote

HOST, REGION, KEY_ID, SECRET = "127.0.0.1", "us-east-1", "benchkey", "benchsecret"
MIB, SMALL = 1 << 20, random.Random(0).randbytes(4096)
CAP = 30.0  # seconds allowed for one request or one timed loop
Fields = dict[str, str]


class Failure(Exception):
    """A server gave a wrong answer, or none in time."""


class Reply(NamedTuple):
    status: int
    etag: str
    body: bytes


@cache
def signing_key(scope: str) -> bytes:
    key = f"AWS4{SECRET}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key


def sign(port: int, method: str, path: str, query: Fields | None = None) -> tuple[str, Fields]:
    """Return the target and SigV4 headers of a request with an unsigned payload."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    scope, payload, path = f"{now[:8]}/{REGION}/s3/aws4_request", "UNSIGNED-PAYLOAD", quote(path)
    params = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted((query or {}).items()))
    headers = {"host": f"{HOST}:{port}", "x-amz-content-sha256": payload, "x-amz-date": now}
    names, lines = ";".join(headers), "".join(f"{k}:{v}\n" for k, v in headers.items())
    digest = hashlib.sha256("\n".join([method, path, params, lines, names, payload]).encode())
    text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest.hexdigest()}"
    mac = hmac.digest(signing_key(scope), text.encode(), "sha256").hex()
    auth = f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope}, SignedHeaders={names}, Signature={mac}"
    return f"{path}?{params}" if params else path, headers | {"authorization": auth}


class Client(http.client.HTTPConnection):
    """One signed keep-alive connection that never retries."""

    def __init__(self, port: int) -> None:
        super().__init__(HOST, port, timeout=CAP)

    def call(
        self,
        method: str,
        path: str,
        body: bytes | memoryview | None = None,
        query: Fields | None = None,
        headers: Fields | None = None,
    ) -> Reply:
        target, signed = sign(self.port, method, path, query)
        self.request(method, target, body, signed | (headers or {}))
        response = self.getresponse()
        return Reply(response.status, response.getheader("etag", ""), response.read())


def ok(reply: Reply) -> Reply:
    if reply.status // 100 != 2:
        raise Failure(f"HTTP {reply.status}: {reply.body[:200]!r}")
    return reply
