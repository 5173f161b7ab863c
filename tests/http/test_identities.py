"""Where identities come from, and how signatures are checked."""

import datetime
import hashlib
import hmac
import json
import re
from unittest import mock

import pytest
import requests
from botocore import UNSIGNED
from botocore.auth import S3SigV4Auth, S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from clients import REGION, aws, identities_flag, keys_for, refused, run_mini, snippets
from transfer_helpers import succeeds
from wire import send

TARGET = {"Bucket": "files", "Key": "k"}
CONFIG = """{"identities": [
  {"name": "ci",
   "credentials": [{"accessKey": "ci-key", "secretKey": "ci-secret"}],
   "actions": ["Admin"]}
]}"""


@pytest.fixture
def secured(start, tmp_path):
    return start("-bucket=files", "-v", identities_flag(tmp_path, admin=["Admin"]))


def test_open_mode_takes_any_key_or_none(mini):
    aws(mini, signature_version=UNSIGNED).put_object(**TARGET, Body=b"open")
    for version in ["s3v4", "s3"]:
        s3 = aws(mini, signature_version=version)
        assert s3.get_object(**TARGET)["Body"].read() == b"open"
        assert requests.get(s3.generate_presigned_url("get_object", TARGET)).content == b"open"
        assert requests.get(s3.generate_presigned_url("get_object", TARGET, -5)).status_code == 403
    assert "open: there are no identities" in mini.banner


@pytest.mark.parametrize("keys", [("key", "sécret"), ("clé", "秘密 🔑")])
def test_keys_beyond_ascii_open_every_port_and_no_wrong_ones_pass_for_none(start, keys):
    env = dict(zip(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], keys, strict=True))
    mini, pair = start("-tableBucket=vectors:LANCE,files:ICEBERG", env=env), ":".join(keys)
    assert len(aws(mini, keys=keys).list_buckets()["Buckets"]) == 2
    assert "saved" in succeeds(mini, "snapshot", "save", "s", env=env).lower()
    script = """s3tables.namespace -create -bucket files -name ns
        s3tables.table -create -bucket files -namespace ns -name t"""
    assert run_mini("shell", f"-dir={mini.data}", input=script, env=env).returncode == 0
    spellings = {pair.encode(), pair.encode("latin-1" if max(pair) <= "\xff" else "utf-8")}
    for url in [
        mini.url("lance") + "/v1/namespace/vectors/table/list",
        mini.url("iceberg") + "/v1/files/namespaces",
        mini.url("admin") + "/api/v1/trash",
    ]:
        for name, prefix in [("x-api-key", b""), ("authorization", b"Bearer ")]:
            for sent in spellings:
                assert requests.get(url, headers={name: prefix + sent}).ok, (url, name, sent)
                wrong = requests.get(url, headers={name: prefix + sent + b"\xff"})
                assert wrong.status_code in (401, 403), (url, name, sent)
                assert wrong.text != requests.get(url).text or prefix and "/api/" in url
    for sent in spellings:
        assert requests.get(url, auth=tuple(sent.split(b":"))).ok


def test_the_variables_make_an_admin_and_the_banner_says_so(start):
    mini = start(env={"AWS_ACCESS_KEY_ID": "env-key", "AWS_SECRET_ACCESS_KEY": "env-secret"})
    assert (
        "secured" in mini.banner
        and "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are set" in mini.banner
    )
    assert "env-secret" not in mini.banner
    aws(mini, keys=("env-key", "env-secret", "a token from the environment")).create_bucket(
        Bucket="new"
    )
    with refused("AccessDenied") as caught:
        aws(mini, signature_version=UNSIGNED).list_buckets()
    assert "AWS_ACCESS_KEY_ID" in str(caught.value)
    with refused("InvalidAccessKeyId"):
        aws(mini).list_buckets()
    assert "is ignored" in start(env={"AWS_ACCESS_KEY_ID": "alone"}).banner


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CONFIG.replace("\n", "\r\n").encode(),
        CONFIG.encode("utf-16"),
        CONFIG.replace("accessKey", "access_key").replace("secretKey", "secret_key").encode(),
        CONFIG.replace('"name"', '"account": {"id": "1"}, "policyNames": [], "name"').encode(),
    ],
)
def test_a_config_is_read_however_it_was_saved(start, tmp_path, content):
    (tmp_path / "s3.json").write_bytes(content)
    mini = start(f"-s3.config={tmp_path / 's3.json'}")
    assert aws(mini, keys=keys_for("ci")).list_buckets()["Buckets"] == []
    assert send(mini, "GET", "/").status == 403


@pytest.mark.parametrize(
    ("old", "new", "line", "advice"),
    [
        ('"ci",', '"ci"', 3, "not valid JSON"),
        ('"Admin"', '"WriteAcp"', 4, "not implemented"),
        ('"Admin"', '"Read:data/in/"', 4, "Read:data/in/*"),
        ('"Admin"', '"Read:s3://data"', 4, "names no bucket"),
        ('"actions"', '"policyNames": ["p"], "actions"', 4, 'named "p"'),
        ('"identities"', '"policies": [{"content": "{}"}], "identities"', 1, "Statement"),
        ('"identities"', '"groups": [{}], "identities"', 1, "not implemented"),
        ('"identities"', '"identites"', 1, "unknown field"),
        ('"ci-secret"', '"ci-secret", "expiration": 1', 3, "unknown field"),
        ('"ci-secret"', '""', 3, "cannot be empty"),
        (
            '[{"accessKey": "ci-key", "secretKey": "ci-secret"}]',
            '"ci-key:ci-secret"',
            3,
            "expected",
        ),
        ("}],", '}, {"accessKey": "ci-key", "secretKey": "x"}],', 3, "used twice"),
    ],
)
def test_a_bad_config_stops_the_start_and_names_the_line(tmp_path, old, new, line, advice):
    (tmp_path / "s3.json").write_text(CONFIG.replace(old, new))
    result = run_mini("-ephemeral", "-s3.config=s3.json", cwd=tmp_path)
    assert result.returncode == 1
    assert f"s3.json, line {line}:" in result.stderr and advice in result.stderr
    assert "ci-secret" not in result.stderr


@pytest.mark.parametrize(
    "change",
    [('"name"', '"disabled": true, "name"'), ('"accessKey"', '"status": "Inactive", "accessKey"')],
)
def test_switching_the_last_identity_off_does_not_open_the_server(start, tmp_path, change):
    (tmp_path / "s3.json").write_text(CONFIG.replace(*change))
    with refused("InvalidAccessKeyId"):
        aws(start(f"-s3.config={tmp_path / 's3.json'}"), keys=keys_for("ci")).list_buckets()


def test_the_manuals_config_gives_the_rights_that_it_shows(start, tmp_path):
    config, _ = snippets("docs/authentication.md", "json")
    (tmp_path / "s3.json").write_text(config)
    mini = start("-bucket=data,public,other", f"-s3.config={tmp_path / 's3.json'}")
    keys = {
        it["name"]: tuple(it["credentials"][0].values())
        for it in json.loads(config)["identities"]
        if "credentials" in it
    }
    admin, loader = aws(mini, keys=keys["admin"]), aws(mini, keys=keys["loader"])
    anonymous = aws(mini, signature_version=UNSIGNED)

    admin.put_object(Bucket="public", Key="k", Body=b"for all")
    loader.put_object(Bucket="data", Key="in/k", Body=b"loaded")
    assert anonymous.get_object(Bucket="public", Key="k")["Body"].read() == b"for all"
    assert [bucket["Name"] for bucket in loader.list_buckets()["Buckets"]] == ["data"]
    for call in [
        lambda: loader.put_object(Bucket="data", Key="input"),
        lambda: loader.put_object(Bucket="data", Key="in/k", Tagging="a=b"),
        lambda: anonymous.put_object(Bucket="public", Key="k"),
        lambda: anonymous.get_object(Bucket="data", Key="in/k"),
        lambda: anonymous.list_objects_v2(Bucket="public"),
    ]:
        with refused("AccessDenied"):
            call()


@pytest.mark.parametrize("spell", [str.lower, str.title])
def test_the_headers_in_a_link_count_in_any_case(secured, spell):
    s3 = aws(secured, keys=keys_for("admin"))
    s3.put_object(Bucket="files", Key="source", Body=b"copied")

    def put_by_link(name, value):
        url = f"{secured.url('s3')}/files/k"
        request = AWSRequest("PUT", url, params={spell(name): value})
        S3SigV4QueryAuth(Credentials(*keys_for("admin")), "s3", REGION).add_auth(request)
        return requests.put(request.url).status_code

    assert put_by_link("x-amz-copy-source", "files/source") == 200
    assert put_by_link("x-amz-storage-class", "OUTPOSTS") == 501
    assert s3.get_object(Bucket="files", Key="k")["Body"].read() == b"copied"


def test_a_presigned_link_allows_only_what_was_signed(secured):
    s3 = aws(secured, keys=keys_for("admin"))
    s3.put_object(Bucket="files", Key="private", Body=b"private")
    target = {"Bucket": "files", "Key": "a b+é%20"}
    put = s3.generate_presigned_url("put_object", target)
    assert requests.put(put, b"by link").status_code == 200
    get = s3.generate_presigned_url("get_object", target | {"ResponseContentType": "text/x-own"})
    reply = requests.get(get)
    assert (reply.content, reply.headers["Content-Type"]) == (b"by link", "text/x-own")
    for reply in [
        requests.get(put),
        requests.get(get.replace("a%20b", "other")),
        requests.put(put, headers={"x-amz-copy-source": "files/private"}),
        requests.put(put + "&x-amz-copy-source=files/private"),
        requests.get(s3.generate_presigned_url("get_object", target, -1)),
        requests.get(s3.generate_presigned_url("get_object", target, 604801)),
    ]:
        assert reply.status_code == 403
    old = aws(secured, keys=keys_for("admin"), signature_version="s3")
    assert requests.get(old.generate_presigned_url("get_object", target)).content == b"by link"

    secured.stop()
    signature = re.search("X-Amz-Signature=(.*)", get)[1]
    assert not any(secret in secured.log.read_text() for secret in [signature, "admin-secret"])


def test_a_signature_from_another_time_is_refused(secured):
    yesterday = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
    with (
        mock.patch("botocore.auth.get_current_datetime", return_value=yesterday),
        refused("RequestTimeTooSkewed"),
    ):
        aws(secured, keys=keys_for("admin")).list_buckets()


def test_a_proxy_may_rewrite_the_host_that_was_signed(start, tmp_path):
    mini = start(
        "-s3.externalUrl=https://s3.example:443", identities_flag(tmp_path, admin=["Admin"])
    )
    s3 = aws(mini, keys=keys_for("admin"), endpoint="https://s3.example")
    link = s3.generate_presigned_url("list_buckets")
    assert send(mini, "GET", link.removeprefix("https://s3.example")).status == 200


def signed_chunks(mini, chunks, trailer):
    """A PUT as the Java and Go SDKs frame it, which no Python client does."""
    kind = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" + ("-TRAILER" if trailer else "")
    request = AWSRequest(
        "PUT",
        f"{mini.url('s3')}/files/k",
        {"x-amz-decoded-content-length": str(len(b"".join(chunks)))},
    )
    if trailer:
        request.headers["x-amz-trailer"] = trailer.split(":")[0]
    signer = S3SigV4Auth(Credentials(*keys_for("admin")), "s3", REGION)
    signer.payload = lambda _: kind
    signer.add_auth(request)
    scope, previous = signer.credential_scope(request), request.headers["Authorization"][-64:]
    key = f"AWS4{keys_for('admin')[1]}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")

    def sign(what, *hashed):
        nonlocal previous
        lines = [f"AWS4-HMAC-SHA256-{what}", request.context["timestamp"], scope, previous]
        lines += [hashlib.sha256(data).hexdigest() for data in hashed]
        previous = hmac.digest(key, "\n".join(lines).encode(), "sha256").hex()
        return previous

    body = "".join(
        f"{len(c):x};chunk-signature={sign('PAYLOAD', b'', c)}\r\n{c.decode()}\r\n"
        for c in [*chunks, b""]
    )
    if trailer:
        signature = sign("TRAILER", f"{trailer}\n".encode())
        body = f"{body[:-2]}{trailer}\r\nx-amz-trailer-signature:{signature}\r\n\r\n"
    return body.encode(), dict(request.headers)


@pytest.mark.parametrize("trailer", [None, "x-amz-checksum-crc32:NhCmhg=="])
def test_each_signed_chunk_is_checked(secured, trailer):
    body, headers = signed_chunks(secured, [b"hel", b"lo"], trailer)
    assert send(secured, "PUT", "/files/k", body, headers).status == 200
    tampered = body.replace(b"NhCm", b"AAAA") if trailer else body.replace(b"hel", b"HEL")
    assert b"SignatureDoesNotMatch" in send(secured, "PUT", "/files/k", tampered, headers).data
    assert aws(secured, keys=keys_for("admin")).get_object(**TARGET)["Body"].read() == b"hello"
