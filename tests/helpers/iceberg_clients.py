"""The Iceberg clients, each pointed at a test's server and at nothing else."""

import time

import pyarrow as pa
import requests
from clients import REGION, duck
from pyiceberg.catalog.rest import RestCatalog

SCHEMA = {
    "type": "struct",
    "schema-id": 0,
    "fields": [{"id": 1, "name": "id", "type": "long", "required": False}],
}


def rows(*ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


def ids_in(table, **scan):
    return sorted(table.scan(**scan).to_arrow()["id"].to_pylist())


def iceberg(mini, keys=None, warehouse="warehouse", **properties):
    """PyIceberg. Vended settings replace the dead end that S3 points at here."""
    uri = properties.pop("uri", mini.url("iceberg"))
    properties = {"s3.endpoint": "http://127.0.0.1:9", "s3.region": REGION, **properties}
    if keys:
        properties |= {"credential": ":".join(keys), "oauth2-server-uri": f"{uri}/v1/oauth/tokens"}
    return RestCatalog("mini", uri=uri, warehouse=warehouse, **properties)


def table_with(catalog, name, *ids, **options):
    catalog.create_namespace_if_not_exists(name.rpartition(".")[0])
    table = catalog.create_table(name, rows().schema, **options)
    if ids:
        table.append(rows(*ids))
    return table


def duck_iceberg():
    return duck("httpfs", "avro", "iceberg")


def attached(mini, keys=None):
    """A DuckDB with the warehouse attached as `lake`."""
    login = f"CLIENT_ID '{keys[0]}', CLIENT_SECRET '{keys[1]}'" if keys else None
    connection = duck_iceberg()
    connection.sql(
        f"ATTACH 'warehouse' AS lake (TYPE iceberg, ENDPOINT '{mini.url('iceberg')}', "
        f"""{login or "AUTHORIZATION_TYPE 'none'"})"""
    )
    return connection


def rest(mini, method, path, body=None, token=None, **options):
    """A request that no client here can make. A relative path is within the warehouse."""
    path = path if path.startswith("/") else f"/v1/warehouse/{path}"
    if token:
        options["headers"] = {"Authorization": f"Bearer {token}"}
    return requests.request(method, mini.url("iceberg") + path, json=body, timeout=60, **options)


def error_of(reply, status):
    assert reply.status_code == status, reply.text
    error = reply.json()["error"]
    assert error["code"] == status
    return f"{error['type']}: {error['message']}"


def named(name, namespace="ns"):
    return {"namespace": [namespace], "name": name}


def setting(**properties):
    return {"action": "set-properties", "updates": properties}


def commit(mini, name, *updates, requirements=()):
    body = {"requirements": requirements, "updates": updates}
    return rest(mini, "POST", f"namespaces/ns/tables/{name}", body)


def transaction(mini, **changes):
    changes = [{"identifier": named(name), **change} for name, change in changes.items()]
    return rest(mini, "POST", "transactions/commit", {"table-changes": changes})


def adding_snapshot(snapshot_id, sequence_number, **fields):
    snapshot = {
        "snapshot-id": snapshot_id,
        "sequence-number": sequence_number,
        "timestamp-ms": int(time.time() * 1000),
        "manifest-list": "s3://warehouse/ns/t/metadata/list.avro",
        "summary": {"operation": "append"},
    }
    return {"action": "add-snapshot", "snapshot": snapshot | fields}


def view_version(sql="select 1 as id"):
    return {
        "version-id": 1,
        "schema-id": 0,
        "timestamp-ms": int(time.time() * 1000),
        "summary": {},
        "default-namespace": ["ns"],
        "representations": [{"type": "sql", "sql": sql, "dialect": "spark"}],
    }


def vended_keys(config):
    names = ["s3.access-key-id", "s3.secret-access-key", "s3.session-token"]
    return tuple(config[name] for name in names if name in config)


def files_in(mini, location):
    """The files on disk under an s3:// URL, relative to it."""
    directory = mini.data / "buckets" / location.removeprefix("s3://")
    return sorted(str(it.relative_to(directory)) for it in directory.rglob("*") if it.is_file())
