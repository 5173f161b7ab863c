"""What Trino, Spark and other engines ask of the catalog."""

import base64
import gzip
import json

import pytest
from catalog_recording import replay
from clients import aws, identities_flag, keys_for, refused
from iceberg_clients import (
    SCHEMA,
    adding_snapshot,
    commit,
    error_of,
    files_in,
    iceberg,
    ids_in,
    rest,
    rows,
    table_with,
    vended_keys,
    view_version,
)
from pyiceberg.transforms import DayTransform, HourTransform

ADMIN = keys_for("admin")
TOKEN = ":".join(ADMIN)


@pytest.fixture
def mini(start):
    return start("-tableBucket=warehouse")


@pytest.fixture
def catalog(mini):
    catalog = iceberg(mini)
    catalog.create_namespace("ns")
    return catalog


@pytest.fixture
def secured(start, tmp_path, control):
    flags = ["-tableBucket=warehouse", identities_flag(tmp_path, admin=["Admin"])]
    return start(*flags, "-s3.iceberg.credentialDurationSeconds=60", env=control.env)


@pytest.mark.parametrize("engine", ["trino", "clickhouse", "sail", "daft"])
def test_an_engines_recorded_calls_get_the_same_answers(mini, engine):
    assert any(call["method"] == "POST" for call in replay(mini, engine))


def test_clickhouse_alone_gets_an_endpoint_that_ends_in_a_slash(mini, catalog):
    assert table_with(catalog, "ns.t").config["s3.endpoint"] == mini.url("s3")
    reply = rest(mini, "GET", "namespaces/ns/tables/t", headers={"User-Agent": "ClickHouse/25.8"})
    assert reply.json()["config"]["s3.endpoint"] == mini.url("s3") + "/"


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("s3://warehouse/zones/raw", "s3://warehouse/zones/raw/t"),
        ("s3://warehouse/zones/raw/", "s3://warehouse/zones/raw/t"),
        ("hdfs://elsewhere/raw", "s3://warehouse/raw/t"),
    ],
)
def test_a_namespaces_location_places_its_tables_if_it_can(catalog, asked, expected):
    catalog.create_namespace("raw", {"location": asked})
    table = table_with(catalog, "raw.t", 1)
    assert (table.location(), ids_in(table)) == (expected, [1])


def test_an_abandoned_create_leaves_nothing(mini, catalog):
    catalog.create_table_transaction("ns.t", rows().schema)
    assert files_in(mini, "s3://warehouse") == []


def test_spark_renews_the_keys_of_a_long_staged_create(secured, control):
    iceberg(secured, ADMIN).create_namespace("ns")
    new = {"name": "t", "schema": SCHEMA, "stage-create": True}
    config = rest(secured, "POST", "namespaces/ns/tables", new, TOKEN).json()["config"]
    control.advance(120)
    write = {"Bucket": "warehouse", "Key": "ns/t/data/a", "Body": b""}
    with refused("ExpiredToken"):
        aws(secured, keys=vended_keys(config)).put_object(**write)
    reply = rest(secured, "GET", "/" + config["client.refresh-credentials-endpoint"], token=TOKEN)
    [renewed] = reply.json()["storage-credentials"]
    aws(secured, keys=vended_keys(renewed["config"])).put_object(**write)


def test_spark_purges_with_the_keys_that_it_had_before_the_drop(secured):
    catalog = iceberg(secured, ADMIN)
    for _ in range(2):
        table = table_with(catalog, "ns.t", 1)
        assert table.location() == "s3://warehouse/ns/t"
        rest(secured, "DELETE", "namespaces/ns/tables/t?purgeRequested=false", token=TOKEN)
        assert ids_in(table) == [1]
        keys = [{"Key": f"ns/t/{it}"} for it in files_in(secured, table.location())]
        s3 = aws(secured, keys=vended_keys(table.config))
        assert "Errors" not in s3.delete_objects(Bucket="warehouse", Delete={"Objects": keys})
        assert files_in(secured, "s3://warehouse") == []


def test_sparks_two_replace_transactions_both_commit(mini, catalog):
    table = table_with(catalog, "ns.t")
    for snapshot in [1, 2]:
        main = {"ref-name": "main", "type": "branch", "snapshot-id": snapshot}
        reply = commit(
            mini, "t", adding_snapshot(snapshot, 1), {"action": "set-snapshot-ref", **main}
        )
        assert reply.status_code == 200, reply.text
    assert table.refresh().current_snapshot().snapshot_id == 2


def test_a_token_is_exchanged_hour_after_hour(secured, control):
    form = {"grant_type": "client_credentials", "client_id": ADMIN[0], "client_secret": ADMIN[1]}
    first = token = rest(secured, "POST", "/v1/oauth/tokens", data=form).json()["access_token"]
    for _ in range(12):
        control.advance(3300)
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": token,
            "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
        }
        reply = rest(secured, "POST", "/v1/oauth/tokens", token=token, data=form)
        token = reply.json()["access_token"]
        assert rest(secured, "GET", "namespaces", token=token).status_code == 200
    assert "exp" in json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    assert rest(secured, "GET", "namespaces", token=first).status_code == 401
    # Java's client, when it has slept past the expiry.
    control.advance(7200)
    form["subject_token"] = token
    assert rest(secured, "POST", "/v1/oauth/tokens", data=form).status_code in (400, 401)
    assert rest(secured, "POST", "/v1/oauth/tokens", data=form, auth=ADMIN).status_code == 200


def test_a_client_that_asks_for_no_delegation_keeps_its_own_keys(secured):
    own = {"s3.access-key-id": ADMIN[0], "s3.secret-access-key": ADMIN[1]}
    none = {"header.X-Iceberg-Access-Delegation": "none", "s3.endpoint": secured.url("s3")}
    catalog = iceberg(secured, ADMIN, **own, **none)
    [task] = table_with(catalog, "ns.source", 1).scan().plan_files()
    table = table_with(catalog, "ns.t")
    table.add_files([task.file.file_path])
    assert (vended_keys(table.config), ids_in(table)) == ((), [1])


def test_hours_can_be_added_beside_days_and_a_float_default_is_kept(mini, catalog):
    fields = [
        {"id": 1, "name": "ts", "type": "timestamp", "required": False},
        {"id": 2, "name": "f", "type": "float", "required": False, "write-default": 22.27},
    ]
    new = {"name": "t", "schema": SCHEMA | {"fields": fields}}
    rest(mini, "POST", "namespaces/ns/tables", new | {"properties": {"format-version": "3"}})
    specs = [
        {"source-id": 1, "field-id": 1000 + n, "name": str(it), "transform": str(it)}
        for n, it in enumerate([DayTransform(), HourTransform()])
    ]
    add = {"action": "add-spec", "spec": {"spec-id": 1, "fields": specs}}
    metadata = commit(mini, "t", add, {"action": "set-default-spec", "spec-id": -1}).json()
    assert len(catalog.load_table("ns.t").spec().fields) == 2
    assert metadata["metadata"]["schemas"][0]["fields"][1]["write-default"] == 22.27
    assert metadata["metadata"]["properties"]["write.parquet.compression-codec"] == "zstd"


def test_an_expired_snapshot_takes_its_statistics_along(mini, catalog):
    table_with(catalog, "ns.t")
    sizes = {"file-size-in-bytes": 9, "file-footer-size-in-bytes": 1, "blob-metadata": []}
    statistics = {"snapshot-id": 1, "statistics-path": "s3://warehouse/ns/t/s", **sizes}
    setting = {"action": "set-statistics", "statistics": statistics}
    assert commit(mini, "t", adding_snapshot(1, 1), setting).json()["metadata"]["statistics"]
    reply = commit(mini, "t", {"action": "remove-snapshots", "snapshot-ids": [1]})
    assert not reply.json()["metadata"].get("statistics")


def test_messages_open_as_icebergs_own(mini, catalog):
    table_with(catalog, "ns.t")
    absent = rest(mini, "GET", "namespaces/ns/tables/u")
    assert "Exception: Table does not exist: ns.u" in error_of(absent, 404)
    stale = [{"type": "assert-current-schema-id", "current-schema-id": 9}]
    assert "Exception: Requirement failed" in error_of(commit(mini, "t", requirements=stale), 409)


def test_a_load_can_be_of_references_only_or_conditional(mini, catalog):
    table = table_with(catalog, "ns.t", 1)
    table.append(rows(2))

    def load(snapshots, **headers):
        return rest(mini, "GET", f"namespaces/ns/tables/t?snapshots={snapshots}", headers=headers)

    assert [len(load(it).json()["metadata"]["snapshots"]) for it in ["refs", "all"]] == [1, 2]
    unchanged = {"If-None-Match": load("refs").headers["ETag"]}
    assert [load(it, **unchanged).status_code for it in ["refs", "all"]] == [304, 200]
    table.append(rows(3))
    assert load("refs", **unchanged).status_code == 200


def test_a_script_runs_twice_and_a_purge_spares_the_dropped_tables_files(mini, catalog):
    place = "s3://warehouse/fixed"
    first = table_with(catalog, "ns.t", 1, location=place)
    catalog.drop_table("ns.t")
    theirs = files_in(mini, place)
    for _ in range(2):
        assert ids_in(table_with(catalog, "ns.t", 2, location=place)) == [2]
        catalog.purge_table("ns.t")
        assert files_in(mini, place) == theirs
    assert ids_in(catalog.register_table("ns.back", first.metadata_location)) == [1]


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("v3.metadata.json", str.encode),
        ("00001-a.gz.metadata.json", lambda text: gzip.compress(text.encode())),
        ("v3.metadata.json.gz", lambda text: gzip.compress(text.encode())),
        ("edited.json", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
    ],
)
def test_metadata_registers_as_other_writers_leave_it(mini, catalog, name, encode):
    table_with(catalog, "ns.t", 1)
    metadata = rest(mini, "GET", "namespaces/ns/tables/t").json()["metadata"]
    catalog.drop_table("ns.t")
    text = json.dumps(metadata | {"location": metadata["location"] + "/"}, indent=2)
    aws(mini).put_object(Bucket="warehouse", Key=f"ns/t/metadata/{name}", Body=encode(text))
    table = catalog.register_table("ns.u", f"s3://warehouse/ns/t/metadata/{name}")
    table.append(rows(2))
    assert ids_in(catalog.load_table("ns.u")) == [1, 2]


def test_a_view_can_be_registered(mini, catalog):
    new = {"name": "v", "schema": SCHEMA, "view-version": view_version("select 7")}
    metadata = rest(mini, "POST", "namespaces/ns/views", new).json()["metadata"]
    body = json.dumps(metadata | {"location": "s3://warehouse/copy"})
    aws(mini).put_object(Bucket="warehouse", Key="copy/m.json", Body=body)
    catalog.register_view("ns.w", "s3://warehouse/copy/m.json")
    loaded = rest(mini, "GET", "namespaces/ns/views/w").json()["metadata"]
    assert loaded["versions"][0]["representations"][0]["sql"] == "select 7"
