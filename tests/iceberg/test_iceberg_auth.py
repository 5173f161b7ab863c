"""Who may do what in the Iceberg catalog, and the keys that it vends."""

import json
import time

import pytest
from clients import REGION, aws, eventually, identities_flag, keys_for, refused
from iceberg_clients import (
    SCHEMA,
    error_of,
    files_in,
    iceberg,
    ids_in,
    named,
    rest,
    rows,
    setting,
    table_with,
    vended_keys,
    view_version,
)
from pyiceberg import exceptions as errors

ADMIN = keys_for("admin")
ADMIN_TOKEN = ":".join(ADMIN)
CHANGE = {"requirements": [], "updates": [setting(a="b")]}
NAMESPACE = "/v1/{prefix}/namespaces/{namespace}"
TABLE, VIEW = NAMESPACE + "/tables/{table}", NAMESPACE + "/views/{view}"
READS, WRITES = True, False


@pytest.fixture
def flags(tmp_path):
    identities = identities_flag(
        tmp_path,
        admin=["Admin"],
        reader=["Read:warehouse", "List:warehouse"],
        stranger=["Admin:other"],
        team=[f"{action}:warehouse/team/*" for action in ["Read", "Write", "List"]],
    )
    return ["-tableBucket=warehouse,other", identities]


@pytest.fixture
def secured(start, flags):
    return start(*flags)


def routes(registrable, view_file):
    """Every route: whether a reader may call it, and a body. An admin can call them in order."""
    view = {"name": "new-view", "schema": SCHEMA, "view-version": view_version()}
    return {
        "GET /v1/config": (READS, None),
        "GET /v1/{prefix}/namespaces": (READS, None),
        "POST /v1/{prefix}/namespaces": (WRITES, {"namespace": ["new"]}),
        f"GET {NAMESPACE}": (READS, None),
        f"HEAD {NAMESPACE}": (READS, None),
        f"POST {NAMESPACE}/properties": (WRITES, {"updates": {"a": "b"}}),
        f"GET {NAMESPACE}/tables": (READS, None),
        f"POST {NAMESPACE}/tables": (WRITES, {"name": "new", "schema": SCHEMA}),
        f"POST {NAMESPACE}/register": (WRITES, {"name": "r", "metadata-location": registrable}),
        f"POST {TABLE}/unregister": (WRITES, None),
        f"POST {NAMESPACE}/register-view": (WRITES, {"name": "rv", "metadata-location": view_file}),
        f"GET {TABLE}": (READS, None),
        f"HEAD {TABLE}": (READS, None),
        f"POST {TABLE}": (WRITES, CHANGE),
        f"GET {TABLE}/credentials": (READS, None),
        f"POST {TABLE}/metrics": (READS, {"report-type": "scan-report"}),
        "POST /v1/{prefix}/transactions/commit": (
            WRITES,
            {"table-changes": [{"identifier": named("t"), **CHANGE}]},
        ),
        "POST /v1/{prefix}/tables/rename": (
            WRITES,
            {"source": named("t2"), "destination": named("t3")},
        ),
        f"GET {NAMESPACE}/views": (READS, None),
        f"POST {NAMESPACE}/views": (WRITES, view),
        f"GET {VIEW}": (READS, None),
        f"HEAD {VIEW}": (READS, None),
        f"POST {VIEW}": (WRITES, CHANGE),
        "POST /v1/{prefix}/views/rename": (
            WRITES,
            {"source": named("v2"), "destination": named("v3")},
        ),
        f"DELETE {TABLE}": (WRITES, None),
        f"DELETE {VIEW}": (WRITES, None),
        f"DELETE {NAMESPACE}": (WRITES, None),
    }


def copy_of_view(mini, name):
    metadata = rest(mini, "GET", f"namespaces/ns/views/{name}", token=ADMIN_TOKEN).json()[
        "metadata"
    ]
    body = json.dumps(metadata | {"location": "s3://warehouse/ns/copy"})
    aws(mini, keys=ADMIN).put_object(Bucket="warehouse", Key="ns/copy/m.json", Body=body)
    return "s3://warehouse/ns/copy/m.json"


def log_in(mini, keys):
    form = {"client_id": keys[0], "client_secret": ":".join(keys[1:])} if keys else {}
    return rest(mini, "POST", "/v1/oauth/tokens", data={"grant_type": "client_credentials", **form})


def wait_until_expired(config):
    eventually(lambda: time.time() * 1000 > int(config["s3.session-token-expires-at-ms"]))


@pytest.mark.parametrize("prefix", ["/warehouse", ""])
def test_every_route_against_every_kind_of_caller(start, flags, prefix):
    mini = start(*flags, "-s3.iceberg.credentialDurationSeconds=1")
    expired = table_with(iceberg(mini, ADMIN), "ns.t").config
    mini.stop()
    mini.start(*flags)
    catalog = iceberg(mini, ADMIN)
    catalog.create_namespace("empty")
    other_table = table_with(catalog, "ns.t2").config
    registrable = table_with(catalog, "ns.dropped").metadata_location
    catalog.drop_table("ns.dropped")
    for name in ["v", "v2"]:
        view = {"name": name, "schema": SCHEMA, "view-version": view_version()}
        rest(mini, "POST", "namespaces/ns/views", view, ADMIN_TOKEN).raise_for_status()
    table_with(catalog, "ns.leaving")
    view_file = copy_of_view(mini, "v")
    wait_until_expired(expired)

    table = routes(registrable, view_file)
    served = rest(mini, "GET", "/v1/config", token=ADMIN_TOKEN).json()["endpoints"]
    assert set(table) == {*served, "GET /v1/config"}, "each route needs a row"

    def status(route, keys):
        method, path = route.replace("/{prefix}", prefix).split()
        namespace = "empty" if route == f"DELETE {NAMESPACE}" else "ns"
        name = "leaving" if route.endswith("/unregister") else "t"
        path = path.format(namespace=namespace, table=name, view="v")
        return rest(mini, method, path, table[route][1], ":".join(keys)).status_code

    files = files_in(mini, "s3://warehouse")
    for keys, expected, gets_token in [
        ((), 401, False),
        ((ADMIN[0], "wrong"), 401, False),
        (("unknown", "wrong"), 401, False),
        (vended_keys(expired), 401, False),
        (keys_for("stranger"), 403, True),
        (vended_keys(other_table), 403, False),
    ]:
        assert {route: status(route, keys) for route in table} == dict.fromkeys(table, expected)
        assert log_in(mini, keys).status_code == (200 if gets_token else 401)
    reader_token = log_in(mini, keys_for("reader")).json()["access_token"]
    for route, (reads, _) in table.items():
        for keys in [keys_for("reader"), [reader_token]]:
            assert status(route, keys) in ((200, 204) if reads else (403,)), route
    assert files_in(mini, "s3://warehouse") == files
    for route in table:
        assert status(route, ADMIN) in (200, 204), route


def test_a_refusal_says_how_to_authenticate(secured):
    with pytest.raises(errors.UnauthorizedError, match="credential=ACCESS_KEY:SECRET_KEY"):
        iceberg(secured)
    with pytest.raises(errors.OAuthError, match="invalid_client"):
        iceberg(secured, (ADMIN[0], "wrong"))


def test_tokens(secured, flags):
    def ask(grant_type):
        form = {"grant_type": grant_type}
        return rest(secured, "POST", "/v1/oauth/tokens", data=form, auth=ADMIN).json()

    assert ask("password")["error"] == "unsupported_grant_type"
    token = ask("client_credentials")["access_token"]
    assert ADMIN[1] not in token
    secured.stop()
    secured.start(*flags)
    assert rest(secured, "GET", "namespaces", token=token).status_code == 200
    assert token not in secured.log.read_text()


def test_vended_keys_may_outlast_the_token_that_asked_for_them(start, flags):
    mini = start(*flags, "-s3.iceberg.credentialDurationSeconds=7200")
    began = time.time()
    config = table_with(iceberg(mini, ADMIN), "ns.t").config
    assert int(config["s3.session-token-expires-at-ms"]) // 1000 >= int(began) + 7200


def test_open_mode_takes_any_credential(mini):
    assert ids_in(table_with(iceberg(mini, ("any", "thing")), "ns.t", 1)) == [1]


@pytest.mark.parametrize("service", ["execute-api", "s3tables", "s3"])
def test_sigv4(secured, service):
    def signing(secret):
        properties = {
            "rest.sigv4-enabled": "true",
            "rest.signing-name": service,
            "rest.signing-region": REGION,
            "client.region": REGION,
            "client.access-key-id": ADMIN[0],
            "client.secret-access-key": secret,
        }
        return iceberg(secured, **properties)

    catalog = signing(ADMIN[1])
    catalog.create_namespace("a")
    assert ids_in(table_with(catalog, "a.b c.t", 1)) == [1]
    assert catalog.list_namespaces("a") == [("a", "b c")]
    with pytest.raises(errors.UnauthorizedError):
        signing("wrong")


@pytest.mark.parametrize("drop", ["drop_table", "purge_table"])
def test_vended_keys_reach_one_table_until_its_place_is_anothers(secured, drop):
    catalog = iceberg(secured, ADMIN)
    table = table_with(catalog, "ns.t", 1)
    table_with(catalog, "ns.t2", 2)
    renewed = catalog.load_credentials("ns.t", table.location())
    assert (renewed["s3.endpoint"], renewed["s3.region"]) == (secured.url("s3"), REGION)
    assert renewed["s3.path-style-access"] == "true"
    s3 = aws(secured, keys=vended_keys(renewed))
    s3.put_object(Bucket="warehouse", Key="ns/t/extra", Body=b"")
    with refused("AccessDenied"):
        s3.put_object(Bucket="warehouse", Key="ns/t2/extra", Body=b"")

    readable = iceberg(secured, keys_for("reader")).load_table("ns.t")
    assert ids_in(readable) == [1]
    with pytest.raises(OSError):
        readable.append(rows(2))
    getattr(catalog, drop)("ns.t")
    if drop == "drop_table":
        # As Spark purges.
        for file in files_in(secured, table.location()):
            s3.delete_object(Bucket="warehouse", Key=f"ns/t/{file}")
        assert files_in(secured, table.location()) == []
        assert table_with(catalog, "ns.t").location() == table.location()
    with refused("AccessDenied"):
        s3.put_object(Bucket="warehouse", Key="ns/t/late", Body=b"")


def test_expired_keys_are_renewed_at_the_advertised_route(start):
    mini = start("-tableBucket=warehouse", "-s3.iceberg.credentialDurationSeconds=1")
    catalog = iceberg(mini)
    catalog.create_namespace("a")
    config = table_with(catalog, "a.b c.t").config
    wait_until_expired(config)
    with refused("ExpiredToken"):
        aws(mini, keys=vended_keys(config)).get_object(Bucket="warehouse", Key="a.b c/t/x")
    reply = rest(mini, "GET", "/" + config["client.refresh-credentials-endpoint"])
    [renewed] = reply.json()["storage-credentials"]
    expiry = "s3.session-token-expires-at-ms"
    assert int(renewed["config"][expiry]) > int(config[expiry])


def test_the_vended_endpoint_is_one_that_the_caller_reaches(mini):
    table_with(iceberg(mini), "ns.t")
    for host, endpoint in [
        (f"localhost:{mini.ports['iceberg']}", f"http://localhost:{mini.ports['s3']}"),
        ("localhost:1", "http://localhost:1"),
    ]:
        reply = rest(mini, "GET", "namespaces/ns/tables/t", headers={"Host": host})
        assert reply.json()["config"]["s3.endpoint"] == endpoint


def test_without_vending_the_endpoint_never_stands_in_for_keys(start):
    mini = start("-tableBucket=warehouse", "-s3.vendCredentials=false")
    assert table_with(iceberg(mini), "ns.t").config == {}
    config = rest(mini, "GET", "namespaces/ns/tables/t").json()["config"]
    assert (config["s3.endpoint"], vended_keys(config)) == (mini.url("s3"), ())
    assert rest(mini, "GET", "/v1/config").json()["defaults"]["s3.endpoint"] == mini.url("s3")


def test_nobody_gains_access_by_naming_a_location(secured):
    admin, team = iceberg(secured, ADMIN), iceberg(secured, keys_for("team"))
    private = table_with(admin, "private.t", 1)
    admin.drop_table("private.t")
    team.create_namespace("team")
    with team.create_table_transaction("team.t", rows().schema) as staged:
        staged.append(rows(2))
    assert ids_in(team.load_table("team.t")) == [2]
    assert team.list_namespaces() == [("team",)]

    s3, key = aws(secured, keys=ADMIN), private.metadata_location.removeprefix("s3://warehouse/")
    metadata = json.load(s3.get_object(Bucket="warehouse", Key=key)["Body"])
    s3.put_object(Bucket="warehouse", Key="team/copy/m.json", Body=json.dumps(metadata))
    for url in [private.metadata_location, "s3://warehouse/private/absent"]:
        with pytest.raises(errors.ForbiddenError):
            team.register_table("team.r", url)
    with pytest.raises(errors.BadRequestError, match="must be inside"):
        team.register_table("team.r", "s3://warehouse/team/copy/m.json")
    for create in [team.create_table, team.create_table_transaction]:
        with pytest.raises(errors.ForbiddenError):
            create("team.r", rows().schema, location="s3://warehouse/private/new")
    with pytest.raises(errors.ForbiddenError):
        team.register_table("team.t", team.load_table("team.t").metadata_location, overwrite=True)

    staged = admin.create_table_transaction("private.s", rows().schema).table_metadata.location
    updates = [
        {"action": "add-schema", "schema": SCHEMA},
        {"action": "set-location", "location": staged},
    ]
    body = {"requirements": [{"type": "assert-create"}], "updates": updates}
    reply = rest(secured, "POST", "namespaces/team/tables/r", body, ":".join(keys_for("team")))
    assert "lacks Write" in error_of(reply, 403)
