"""Records what a heavy client sends, so that CI can replay it without that client."""

import json
import re
from contextlib import contextmanager
from urllib.parse import urlsplit

from relay import record, relaying
from wire import send

VERSION_ID = re.compile(r"(?<=<VersionId>)[0-9a-f]{32}|(?<=versionId=)[0-9a-f]{32}")
VOLATILE = re.compile(r"<(RequestId|LastModified|VersionId|DeleteMarkerVersionId)>[^<]*</\1>")
LEFT_OUT = ("x-amz-date", "x-amz-content-sha256", "x-amz-security-token")


def answer(reply):
    """What must be the same each time."""
    names = ["etag", "x-amz-server-side-encryption", "x-amz-transition-default-minimum-object-size"]
    headers = {name: reply.headers[name] for name in names if name in reply.headers}
    return {
        "status": reply.status,
        "headers": headers,
        "body": VOLATILE.sub("", reply.data.decode()),
    }


@contextmanager
def recording_proxy(mini, calls):
    """Yields the URL of an HTTP proxy that hands every request to the server, whatever its host."""

    def forward(method, url, headers, body):
        target = urlsplit(url)._replace(scheme="", netloc="").geturl()
        reply = send(mini, method, target, body, headers)
        call = {
            "service": re.search(r"/(\w+)/aws4_request", headers["authorization"])[1],
            "method": method,
            "host": headers["host"].rpartition(":")[0],
            "target": target,
            "headers": {
                name: value
                for name, value in headers.items()
                if name.startswith(("x-amz-", "content-type")) and name not in LEFT_OUT
            },
            "body": body.decode(),
            "listed": VERSION_ID.findall(reply.data.decode()),
            "answer": answer(reply),
        }
        record(calls, call)
        return reply

    with relaying(forward) as url:
        yield url


def save(calls, path):
    path.write_text("".join(json.dumps(call) + "\n" for call in calls))


def with_ids(text, ids):
    return VERSION_ID.sub(lambda it: ids[it[0]], text)


def replay(mini, path):
    """The server must be open, since the signatures are not kept. Returns the calls."""
    calls, ids = [json.loads(line) for line in path.read_text().splitlines()], {}
    for call in calls:
        target, body = (with_ids(call[name], ids) for name in ["target", "body"])
        scope = f"any/20250101/us-east-1/{call['service']}/aws4_request"
        headers = call["headers"] | {
            "host": call["host"],
            "x-amz-date": "20250101T000000Z",
            "authorization": f"AWS4-HMAC-SHA256 Credential={scope},SignedHeaders=host,Signature=0",
        }
        if body != call["body"]:
            headers = {name: value for name, value in headers.items() if "checksum" not in name}
        reply = send(mini, call["method"], target, body.encode(), headers)
        assert answer(reply) == call["answer"], f"{call['method']} {target}"
        ids |= dict(zip(call["listed"], VERSION_ID.findall(reply.data.decode()), strict=True))
    return calls
