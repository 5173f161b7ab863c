"""Who gets into the admin, what protects its changes, and its metrics."""

import os
import re
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from clients import (
    ANY_KEYS,
    REGION,
    ROOT,
    aws,
    identities_flag,
    keys_for,
    keys_of,
    lance_db,
    namespace,
)
from lance_namespace import CreateNamespaceRequest, DeclareTableRequest

BUCKETS = "-tableBucket=vectors:LANCE,other:LANCE"
ROOT_KEYS = keys_for("root")
# Seconds that outlast a slow machine and all the moves of the clock.
LONG = 3600
TABLE = {"id": "vectors/ml/t"}
FILE = {"bucket": "vectors", "key": "ml/t/file"}

PUBLIC = {
    "GET /login",
    "POST /login",
    "GET /assets/admin.css",
    "GET /assets/admin.js",
    "GET /assets/icon.svg",
}
# Every other route, with arguments that succeed for an admin who goes through them in order.
GUARDED = {
    "GET /": {},
    "GET /tables": {},
    "GET /namespace": {"id": "vectors"},
    "GET /table": TABLE,
    "GET /objects": {"bucket": "vectors"},
    "GET /download": {"bucket": "vectors", "key": "ml/t/file"},
    "GET /versions": {"bucket": "vectors", "key": "ml/t/file"},
    "GET /settings": {"bucket": "vectors"},
    "GET /object": FILE,
    "POST /object/private": FILE,
    "POST /object/unarchive": {"bucket": "copies", "key": "cold", "days": "1"},
    "POST /folder/create": {"bucket": "copies", "prefix": "t/", "name": "new"},
    "GET /objects/delete": {"bucket": "copies", "folder.0": "t/", "version": "all"},
    "POST /objects/delete": {"bucket": "copies", "key.0": "t/m", "seen": "other"},
    "GET /settings/document": {"bucket": "copies", "of": "policy"},
    **{
        f"POST /settings/{form}": {"bucket": "copies"} | fields
        for form, fields in {
            "versioning": {"status": "Enabled"},
            "public": {"prefix": "a/"},
            "block": {"lift": "true"},
            "private": {},
            "expiry": {"prefix": "a/", "days": "1"},
            "cors": {"origins": "*"},
            "retention": {"mode": "GOVERNANCE", "count": "1"},
            "document": {"of": "cors", "document": ""},
        }.items()
    },
    "GET /object/image": FILE,
    "GET /object/delete": FILE,
    "POST /object/restore": FILE,
    "GET /api/v1/export/tables": {"id": "vectors/written"},
    "GET /api/v1/export/files": TABLE,
    "GET /api/v1/export/file": FILE,
    "POST /api/v1/export/rows": {"id": "vectors/written", "encoding": "parquet"},
    "GET /api/v1/transfer/table": TABLE,
    "POST /api/v1/transfer/table": TABLE,
    "POST /api/v1/transfer/hold": {"bucket": "vectors", "path": "held", "token": "a"},
    "GET /api/v1/transfer/objects": {"bucket": "vectors", "prefix": "ml/"},
    "GET /api/v1/transfer/object": FILE | {"start": 0, "end": 1},
    "POST /object/delete": FILE | {"key": "other"},
    "POST /api/v1/import/check": {"kind": "lance", "tables": ["vectors/new"]},
    "POST /api/v1/import/lend": {"kind": "lance", "tables": ["vectors/new"]},
    "POST /snapshot/save": {"name": "s"},
    "GET /snapshots": {},
    "GET /snapshot/restore": {"name": "s"},
    "POST /snapshot/restore": {"name": "s"},
    "GET /snapshot/delete": {"name": "s"},
    "POST /snapshot/delete": {"name": "s"},
    "POST /api/v1/snapshot/save": {"name": "s"},
    "GET /api/v1/snapshots": {},
    "POST /api/v1/reset": {},
    "POST /api/v1/snapshot/restore": {"name": "s"},
    "POST /api/v1/snapshot/delete": {"name": "s"},
    "GET /cloud": {},
    "GET /timeline": {"table": "vectors"},
    **{
        f"POST {base}{path}": arguments
        for base in ["/cloud", "/api/v1"]
        for path, arguments in {
            "/latency": {"latency": "off", "seed": "1"},
            "/fault/add": {"op": "GetObject", "key": "a/*", "do": "hold", "times": "1"},
            "/fault/release": {},
            "/fault/clear": {},
            "/usage/reset": {},
        }.items()
    },
    "GET /api/v1/latency": {},
    "GET /api/v1/faults": {},
    "GET /api/v1/usage": {"id": "vectors", "prices": "s3"},
    "GET /requests": {},
    "GET /metrics": {},
    "GET /namespace/drop": {"id": "vectors/ml"},
    "GET /table/deregister": TABLE,
    "GET /table/drop": TABLE,
    "GET /api/v1/buckets": {},
    "GET /api/v1/namespaces": {"id": "vectors"},
    "GET /api/v1/namespace": {"id": "vectors/ml"},
    "GET /api/v1/tables": {"id": "vectors/ml", "limit": 1},
    "GET /api/v1/table": TABLE,
    "GET /api/v1/settings": {"id": "vectors"},
    "POST /api/v1/settings": {"id": "vectors"},
    "POST /bucket/create": {"name": "fresh"},
    "GET /api/v1/transfer/iceberg": {"id": "copies/ml/t"},
    "POST /api/v1/transfer/iceberg": {
        "id": "copies/ml/t",
        "path": "t",
        "metadata": "s3://copies/t/m",
    },
    "POST /namespace/create": {"id": "vectors", "name": "a"},
    "POST /namespace/drop": {"id": "vectors/a"},
    "POST /table/deregister": {**TABLE, "location": "s3://vectors/ml/t"},
    "POST /table/register": {"id": "vectors/ml", "name": "t", "location": "s3://vectors/ml/t"},
    "POST /table/drop": {**TABLE, "location": "s3://vectors/ml/t"},
    "POST /api/v1/namespace/create": {"id": "vectors/b"},
    "POST /api/v1/namespace/drop": {"id": "vectors/b"},
    "GET /trash": {},
    "GET /api/v1/trash": {},
    "POST /trash/restore": {"table": "vectors/ml/t"},
    "POST /api/v1/table/drop": TABLE,
    "POST /api/v1/trash/restore": {"table": "vectors/ml/t", "name": "back"},
    "POST /api/v1/table/declare": TABLE,
    "GET /trash/empty": {},
    "POST /trash/empty": {},
    "POST /api/v1/trash/empty": {},
    "POST /logout": {},
}
# Their bodies are files, which no form can send.
STREAMED = {"POST /api/v1/import", "POST /api/v1/transfer/object", "POST /object/upload"}
# Their arguments hold a list, which no form has.
ONLY_JSON = {"POST /api/v1/import/check", "POST /api/v1/import/lend"}


def test_every_route_in_the_source_has_a_row():
    """Those of maintenance and rows stand behind the same guard, and are tested with the engine."""
    found = set()
    for file in (ROOT / "src/api/admin").rglob("*.rs"):
        source = "" if file.parent.name in ("maintenance", "rows") else file.read_text()
        assert not re.search(r"\.(nest|nest_service|route_service)\(", source)
        for route in re.split(r"\.route\(\s*", source)[1:]:
            path, handlers = re.match(r'"([^"]+)",([^;]*)', route.split("\n}")[0]).groups()
            methods = re.findall(r"\b(get|file|post|put|patch|delete|any)\(", handlers)
            assert methods, path
            found |= {f"{'GET' if it == 'file' else it.upper()} {path}" for it in methods}
    assert found == PUBLIC | STREAMED | set(GUARDED)


def call(mini, route, **options):
    method, path = route.split()
    arguments = {"params" if method == "GET" else "json": GUARDED.get(route)}
    url = mini.url("admin") + path
    if route == "POST /api/v1/import/lend":
        # A loan's reply stays open, and each takes a token of its own.
        arguments["json"] = GUARDED[route] | {"loan": os.urandom(16).hex()}
        arguments["stream"] = True
    return requests.request(method, url, allow_redirects=False, **(arguments | options))


def log_in(mini, user, password, **fields):
    return call(mini, "POST /login", data={"user": user, "password": password, **fields})


def ways_to_show(keys, control):
    def sign(request):
        signed = AWSRequest(request.method, request.url, data=request.body)
        # By the server's clock, which a test moves further with each route that there is.
        now = datetime.now(UTC) + timedelta(milliseconds=control.lead_millis)
        with patch("botocore.auth.get_current_datetime", return_value=now):
            SigV4Auth(Credentials(*keys), "s3tables", REGION).add_auth(signed)
        request.headers.update(signed.headers.items())
        return request

    return [
        {"headers": {"x-api-key": ":".join(keys)}},
        {"headers": {"authorization": "Bearer " + ":".join(keys)}},
        {"auth": (keys[0], ":".join(keys[1:]))},
        {"auth": sign},
    ]


def declare(mini, keys=None):
    """Makes the table that the rows name, and returns its vended keys."""
    catalog = namespace(mini, keys=keys)
    catalog.create_namespace(CreateNamespaceRequest(id=["vectors", "ml"]))
    request = DeclareTableRequest(id=["vectors", "ml", "t"], location="s3://vectors/ml/t")
    vended = keys_of(catalog.declare_table(request).storage_options)
    aws(mini, keys=vended).put_object(Bucket="vectors", Key="ml/t/file", Body=b"x")
    lance_db(mini, "/vectors", keys).create_table("written", [{"id": 1}])
    (plain := aws(mini, keys=keys or ANY_KEYS)).create_bucket(Bucket="copies")
    plain.put_object(Bucket="copies", Key="t/m", Body=b"{}")
    plain.put_object(Bucket="copies", Key="cold", StorageClass="GLACIER")
    return vended


def temporary_keys(mini, keys, seconds, **more):
    sts = aws(mini, "sts", keys, parameter_validation=False)
    role = {"RoleArn": "arn:aws:iam::000000000000:role/any", "RoleSessionName": "test"}
    issued = sts.assume_role(**role, DurationSeconds=seconds, **more)["Credentials"]
    return issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"]


def assert_shut_out(mini, control, callers):
    for route in [*GUARDED, *STREAMED]:
        assert call(mini, route).status_code == 401, route
        to_login = call(mini, route, headers={"accept": "text/html"})
        assert to_login.headers["location"].startswith("/login"), route
    for who, keys in callers.items():
        login = log_in(mini, keys[0], ":".join(keys[1:]))
        assert login.status_code in (401, 403) and not login.cookies, who
        for route in [*GUARDED, *STREAMED]:
            # Past the wait that failed logins earn, a tenth of a second each.
            control.advance(0.5)
            for way in ways_to_show(keys, control):
                assert call(mini, route, **way).status_code in (401, 403), (who, route, way)


def assert_let_in(mini, **way):
    for route in GUARDED:
        reply = call(mini, route, **way)
        assert reply.status_code in (200, 303), (route, reply.text)


@pytest.mark.parametrize("anonymous", [{}, {"anonymous": ["Admin"]}], ids=["keys", "anonymous"])
def test_with_identities_only_an_admin_of_everything_gets_in(start, control, tmp_path, anonymous):
    rights = {"root": ["Admin"], "reader": ["Read", "List"], "neighbour": ["Admin:other"]}
    rights |= {"owner": ["Admin:vectors"], "writer": ["Read", "List", "Write"], **anonymous}
    mini = start(BUCKETS, identities_flag(tmp_path, **rights), env=control.env)
    expired = temporary_keys(mini, ROOT_KEYS, 1)
    control.advance(1)
    assert "expired" in call(mini, "GET /", **ways_to_show(expired, control)[0]).text
    policy = '{"Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]}'
    callers = {name: keys_for(name) for name in rights if name != "root"} | {
        "an unknown key": keys_for("nobody"),
        "a wrong secret": (ROOT_KEYS[0], "wrong"),
        "an unset password": ("admin", ""),
        "an expired key": expired,
        "a table's vended keys": declare(mini, ROOT_KEYS),
        "keys under a policy": temporary_keys(mini, ROOT_KEYS, LONG, Policy=policy),
    }
    lasting = temporary_keys(mini, ROOT_KEYS, LONG)
    assert_shut_out(mini, control, callers)

    for route in PUBLIC - {"POST /login"} | {"GET /health", "GET /healthz"}:
        assert call(mini, route).status_code == 200, route
    for way in ways_to_show(ROOT_KEYS, control) + ways_to_show(lasting, control):
        assert call(mini, "GET /metrics", **way).status_code == 200
    assert_let_in(mini, cookies=log_in(mini, *ROOT_KEYS).cookies)
    assert ROOT_KEYS[1] not in mini.log.read_text()


def test_a_password_closes_the_admin_of_an_open_server(start, control):
    flags = [BUCKETS, f"-s3.iceberg.credentialDurationSeconds={LONG}"]
    mini = start(*flags, env={"WEED_ADMIN_PASSWORD": "open sesame", **control.env})
    callers = {
        "any key": keys_for("any"),
        "a wrong password": ("admin", "open"),
        "a wrong user": ("root", "open sesame"),
        "a table's vended keys": declare(mini),
        "keys that anyone can ask for": temporary_keys(mini, keys_for("any"), LONG),
    }
    assert_shut_out(mini, control, callers)
    assert_let_in(mini, auth=("admin", "open sesame"))
    assert "sesame" not in mini.log.read_text()


def test_a_session_ends_with_the_keys_that_began_it(start, control, tmp_path):
    mini = start(identities_flag(tmp_path, root=["Admin"]), env=control.env)
    access_key, *rest = temporary_keys(mini, ROOT_KEYS, 600)
    cookies = log_in(mini, access_key, ":".join(rest)).cookies
    assert call(mini, "GET /", cookies=cookies).status_code == 200
    control.advance(600)
    assert call(mini, "GET /", cookies=cookies).status_code == 401


@pytest.mark.parametrize("password", ["", "open sesame"])
def test_a_change_needs_the_forms_own_token_and_origin(start, password):
    mini = start(BUCKETS, f"-admin.password={password}")
    declare(mini)

    def visit():
        cookies = log_in(mini, "admin", password).cookies
        home = call(mini, "GET /", cookies=cookies).text
        return cookies, re.search(r'name="csrf" value="(\w+)"', home)[1]

    (cookies, token), (_, another_sessions) = visit(), visit()
    wrong = [{"other": token}, {"csrf": ""}, {"csrf": another_sessions if password else "0" * 32}]
    for route in STREAMED:
        assert call(mini, route, cookies=cookies, data={"csrf": token}).status_code == 403
        elsewhere = {"content-type": "application/octet-stream", "origin": "http://127.0.0.1:1"}
        assert call(mini, route, cookies=cookies, headers=elsewhere).status_code == 403
    for route in (route for route in GUARDED if route.startswith("POST")):
        tokenless = [{"data": GUARDED[route] | it} for it in wrong]
        tokenless += [{"headers": {"content-type": "text/plain; application/json"}}]
        attempts = [
            *(tokenless if route != "POST /logout" else []),
            {"headers": {"origin": "http://127.0.0.1:1"}},
            {"headers": {"origin": "null"}, "data": GUARDED[route] | {"csrf": token}},
        ]
        for attempt in attempts:
            assert call(mini, route, cookies=cookies, **attempt).status_code == 403, attempt
        as_form = {} if route in ONLY_JSON else {"data": GUARDED[route] | {"csrf": token}}
        reply = call(mini, route, cookies=cookies, **as_form)
        assert reply.status_code in (200, 303), (route, reply.text)


def test_the_login_leads_only_to_this_server(start):
    mini = start("-admin.password=pw")
    for next in ["//127.0.0.1:1", "/\\127.0.0.1:1", "http://127.0.0.1:1", "/\t/127.0.0.1:1", "/\n"]:
        assert log_in(mini, "admin", "pw", next=next).headers["location"] == "/"
    reply = log_in(mini, "admin", "pw", next="/tables?q=a")
    assert reply.headers["location"] == "/tables?q=a"
    assert "HttpOnly; SameSite=Strict" in reply.headers["set-cookie"]


def test_bad_arguments_get_a_reason_and_never_a_fault(start):
    mini = start(BUCKETS)
    declare(mini)
    odd = ["", "..", "vectors/../x", "vectors//", "\0", "é" * 2000, "-1", str(2**64 - 1)]
    for route, arguments in GUARDED.items():
        place = "params" if route.startswith("GET") else "json"
        for name in [*arguments, "after", "prefix"] if place == "params" else arguments:
            for value in odd:
                reply = call(mini, route, **{place: arguments | {name: value}})
                assert reply.status_code < 500, (route, name, value, reply.text)
                assert reply.ok or 'role="alert"' in reply.text or reply.json()["error"]
    assert call(mini, "POST /bucket/create", json={"name": "x" * 70_000}).status_code == 413
    assert call(mini, "GET /nowhere").json() == {"error": "the admin has no such page"}


def test_metrics_count_requests_and_bytes(mini):
    for key in ["a", "b"]:
        aws(mini).put_object(Bucket="files", Key=key, Body=b"12345")
    requests.get(mini.url("s3") + "/files/missing")
    lines = call(mini, "GET /metrics").text.splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    expected = {
        'mini_requests_total{door="s3",status="200"}': "2",
        'mini_requests_total{door="s3",status="404"}': "1",
        'mini_operations_total{door="s3",operation="PutObject",status="200"}': "2",
        'mini_operations_total{door="s3",operation="GetObject",status="404"}': "1",
        'mini_request_duration_seconds_bucket{door="s3",le="+Inf"}': "3",
        'mini_request_duration_seconds_count{door="s3"}': "3",
        'mini_bucket_objects{bucket="files"}': "2",
        'mini_bucket_bytes{bucket="files"}': "10",
    }
    assert expected.items() <= samples.items()
    counts = [int(count) for name, count in samples.items() if 'seconds_bucket{door="s3"' in name]
    assert counts == sorted(counts)
    manual = (ROOT / "docs/admin.md").read_text()
    assert all(f"`{line.split()[2]}`" in manual for line in lines if line.startswith("# TYPE"))
