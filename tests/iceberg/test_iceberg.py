"""The Iceberg catalog, through PyIceberg."""

import json

import pyarrow as pa
import pytest
from clients import aws, namespace
from iceberg_clients import (
    SCHEMA,
    error_of,
    files_in,
    iceberg,
    ids_in,
    named,
    rest,
    rows,
    table_with,
    view_version,
)
from lance_namespace import DeclareTableRequest, DescribeTableRequest, ListTablesRequest
from pyiceberg import exceptions as errors
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import StringType
from pyiceberg.view.metadata import ViewVersion


@pytest.fixture
def catalog(mini):
    catalog = iceberg(mini)
    catalog.create_namespace("ns")
    return catalog


@pytest.mark.parametrize("version", [1, 2])
def test_a_table_from_create_to_purge(mini, catalog, version):
    table = table_with(catalog, "ns.t", 1, 2, properties={"format-version": version})
    assert (table.location(), table.format_version) == ("s3://warehouse/ns/t", version)
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "first").commit()

    with table.update_schema() as schema:
        schema.add_column("city", StringType())
    with table.update_spec() as spec:
        spec.add_identity("city")
        spec.add_field("id", BucketTransform(2), "shard")
    table.append(pa.table({"id": [3, 4], "city": ["São Paulo", "a/b+c"]}))
    assert ids_in(table, row_filter="city = 'a/b+c'") == [4]
    table.overwrite(pa.table({"id": [5], "city": ["Oslo"]}), overwrite_filter="id < 4")

    catalog.create_namespace("other")
    table = catalog.rename_table("ns.t", "other.u")
    assert (catalog.table_exists("ns.t"), catalog.table_exists("other.u")) == (False, True)
    assert ids_in(table) == [4, 5]
    assert ids_in(table, snapshot_id=table.snapshot_by_name("first").snapshot_id) == [1, 2]
    times = [snapshot.timestamp_ms for snapshot in table.snapshots()]
    assert times == sorted(times)

    successor = table_with(catalog, "ns.t", 6)
    catalog.purge_table("other.u")
    assert files_in(mini, table.location()) == []
    assert ids_in(successor) == [6]
    with pytest.raises(errors.NoSuchTableError):
        catalog.load_table("other.u")


def test_upgrading_keeps_rows_and_tags_and_old_snapshots_expire(catalog):
    table = table_with(catalog, "ns.t", 1, properties={"format-version": 1})
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "kept").commit()
    table.transaction().upgrade_table_version(2).commit_transaction()
    table.append(rows(2))
    middle = table.current_snapshot().snapshot_id
    table.append(rows(3))
    table.maintenance.expire_snapshots().by_id(middle).commit()
    table = catalog.load_table("ns.t")
    assert (ids_in(table), set(table.refs())) == ([1, 2, 3], {"main", "kept"})
    assert (table.format_version, len(table.snapshots())) == (2, 2)


@pytest.mark.parametrize(
    "warehouse",
    [
        "warehouse",
        "s3://warehouse/",
        "arn:aws:s3tables:us-east-1:000000000000:bucket/warehouse",
        "",
    ],
)
def test_every_spelling_of_a_warehouse_gives_its_prefix(mini, warehouse):
    assert iceberg(mini, warehouse=warehouse).properties["prefix"] == "warehouse"


@pytest.mark.parametrize("warehouse", ["missing", "Not A Bucket"])
def test_an_unknown_warehouse_names_those_that_exist(mini, warehouse):
    reply = rest(mini, "GET", "/v1/config", params={"warehouse": warehouse})
    assert error_of(reply, 404).endswith("one of: warehouse")


def test_routes_work_without_a_prefix(mini, catalog):
    iceberg(mini, warehouse="files").create_namespace("plain")
    assert rest(mini, "GET", "/v1/namespaces").json()["namespaces"] == [["ns"]]
    assert rest(mini, "GET", "/v1/namespaces?warehouse=files").json()["namespaces"] == [["plain"]]
    assert rest(mini, "GET", "/v1/namespaces/ns/tables").json()["identifiers"] == []


def test_nested_namespaces_and_their_properties(catalog):
    catalog.create_namespace("ns.a b", {"owner": "me", "old": "x"})
    catalog.create_namespace("ns.a b.é")
    assert catalog.list_namespaces() == [("ns",)]
    assert catalog.list_namespaces("ns.a b") == [("ns", "a b", "é")]
    summary = catalog.update_namespace_properties("ns.a b", {"old", "absent"}, {"new": "y"})
    assert (summary.removed, summary.missing, summary.updated) == (["old"], ["absent"], ["new"])
    assert catalog.load_namespace_properties("ns.a b") == {
        "owner": "me",
        "new": "y",
        "location": "s3://warehouse/ns.a b",
    }
    assert ids_in(table_with(catalog, "ns.a b.é.my table", 1)) == [1]

    with pytest.raises(errors.NamespaceAlreadyExistsError):
        catalog.create_namespace("ns")
    with pytest.raises(errors.NamespaceNotEmptyError):
        catalog.drop_namespace("ns.a b.é")
    with pytest.raises(errors.NoSuchNamespaceError):
        catalog.create_table("absent.t", rows().schema)
    catalog.drop_table("ns.a b.é.my table")
    catalog.drop_namespace("ns.a b.é")
    assert not catalog.namespace_exists("ns.a b.é")
    assert not catalog.table_exists(("no/such", "t"))


def test_a_space_may_arrive_as_a_plus(mini, catalog):
    table_with(catalog, "a b.c d")
    for path in ["a%20b/tables/c%20d", "a+b/tables/c+d"]:
        assert rest(mini, "GET", f"namespaces/{path}").status_code == 200
    assert "NoSuchNamespace" in error_of(rest(mini, "GET", "namespaces/a%2Bb"), 404)
    with pytest.raises(errors.BadRequestError, match="use letters"):
        catalog.create_namespace("a+b")


def test_listings_come_in_pages(mini, catalog):
    names = [f"n{number}" for number in range(5)]
    for name in names:
        table_with(catalog, f"ns.{name}")
        catalog.create_namespace(name)
    paged = iceberg(mini, **{"rest-page-size": "2"})
    assert paged.list_tables("ns") == [("ns", name) for name in names]
    assert paged.list_namespaces() == [(name,) for name in [*names, "ns"]]
    page = rest(mini, "GET", "namespaces/ns/tables?pageToken=&pageSize=2").json()
    assert page["identifiers"] == [named("n0"), named("n1")]


def test_a_drop_keeps_files_that_can_be_registered_again(mini, catalog):
    dropped = table_with(catalog, "ns.t", 1)
    files = files_in(mini, dropped.location())
    catalog.drop_table("ns.t")
    with pytest.raises(errors.BadRequestError, match="overlaps"):
        table_with(catalog, "ns.inside", location=dropped.location() + "/data")
    assert table_with(catalog, "ns.t", 2).location() != dropped.location()
    catalog.purge_table("ns.t")
    assert files_in(mini, dropped.location()) == files

    table = catalog.register_table("ns.back", dropped.metadata_location)
    table.append(rows(3))
    assert ids_in(table) == [1, 3]
    with pytest.raises(errors.BadRequestError, match="already table"):
        catalog.register_table("ns.twin", dropped.metadata_location)
    with pytest.raises(errors.TableAlreadyExistsError):
        catalog.register_table("ns.back", dropped.metadata_location)
    assert ids_in(catalog.register_table("ns.back", dropped.metadata_location, True)) == [1]


def test_register_refuses_what_is_not_a_table_here(mini, catalog):
    metadata = rest(mini, "POST", "namespaces/ns/tables", {"name": "t", "schema": SCHEMA}).json()
    for body, cause in [
        (json.dumps(metadata["metadata"] | {"location": "s3://warehouse/x"}), "must be inside"),
        (json.dumps(metadata["metadata"] | {"location": "s3://warehouse"}), "name a directory"),
        (json.dumps(metadata["metadata"] | {"location": "s3://files/x"}), "its own bucket"),
        ("not json", "is not valid"),
    ]:
        aws(mini).put_object(Bucket="warehouse", Key="loose/m.json", Body=body)
        with pytest.raises(errors.BadRequestError, match=cause):
            catalog.register_table("ns.u", "s3://warehouse/loose/m.json")
    for url, cause in [("s3://warehouse/absent", "no file"), ("s3://files/m", "not in this")]:
        with pytest.raises(errors.BadRequestError, match=cause):
            catalog.register_table("ns.u", url)


def test_a_table_whose_metadata_file_was_deleted_can_be_dropped(mini, catalog):
    key = table_with(catalog, "ns.t").metadata_location.removeprefix("s3://warehouse/")
    aws(mini).delete_object(Bucket="warehouse", Key=key)
    with pytest.raises(errors.BadRequestError, match="was deleted"):
        catalog.load_table("ns.t")
    catalog.purge_table("ns.t")
    assert catalog.list_tables("ns") == []


def test_files_stay_inside_a_location_of_the_tables_own(mini, catalog):
    aws(mini).put_object(Bucket="warehouse", Key="ns/t2/notes", Body=b"mine")
    table = table_with(catalog, "ns.t", properties={"write.data.path": "s3://warehouse/ns/t/rows"})
    table.append(rows(1))
    for place in ["warehouse", "warehouse/ns", "warehouse/ns/t/in", "warehouse/ns/t2", "files/t"]:
        with pytest.raises(errors.BadRequestError):
            table_with(catalog, "ns.u", location=f"s3://{place}")
    elsewhere = {"write.data.path": "s3://warehouse/ns/t2"}
    with pytest.raises(errors.BadRequestError, match="inside its location"):
        table.transaction().set_properties(elsewhere).commit_transaction()
    with pytest.raises(errors.BadRequestError, match="inside its location"):
        table_with(catalog, "ns.u", properties=elsewhere)
    catalog.purge_table("ns.t")
    assert files_in(mini, "s3://warehouse") == ["ns/t2/notes"]


def test_each_catalog_names_the_other(mini, catalog):
    lance = namespace(mini)
    with pytest.raises(errors.BadRequestError, match=mini.url("lance")):
        iceberg(mini, warehouse="vectors")
    assert mini.url("lance") in error_of(rest(mini, "GET", "/v1/vectors/namespaces"), 400)
    with pytest.raises(Exception, match=mini.url("iceberg")):
        lance.list_tables(ListTablesRequest(id=["warehouse", "ns"]))

    plain = iceberg(mini, warehouse="files")
    table = table_with(plain, "ns.ice")
    declared = lance.declare_table(DeclareTableRequest(id=["files", "ns", "vec"]))
    assert plain.list_tables("ns") == [("ns", "ice")]
    for refused in [plain.load_table, plain.purge_table]:
        with pytest.raises(errors.BadRequestError, match=mini.url("lance")):
            refused("ns.vec")
    with pytest.raises(Exception, match=mini.url("iceberg")):
        lance.describe_table(DescribeTableRequest(id=["files", "ns", "ice"]))
    with pytest.raises(errors.BadRequestError, match="overlaps"):
        table_with(plain, "ns.u", location=declared.location + "/in")
    with pytest.raises(Exception, match="overlaps"):
        inside = table.location() + "/in"
        lance.declare_table(DeclareTableRequest(id=["files", "ns", "u"], location=inside))


def test_views(mini, catalog):
    table_with(catalog, "ns.t")
    version = ViewVersion.model_validate(view_version())
    view = catalog.create_view("ns.v", rows().schema, version)
    assert (catalog.list_views("ns"), catalog.list_tables("ns")) == ([("ns", "v")], [("ns", "t")])
    assert not catalog.table_exists("ns.v") and not catalog.view_exists("ns.t")
    with pytest.raises(errors.ViewAlreadyExistsError):
        catalog.create_view("ns.t", rows().schema, version)

    def replace(uuid):
        updates = [
            {"action": "add-view-version", "view-version": view_version("select 2 as id")},
            {"action": "set-current-view-version", "view-version-id": -1},
        ]
        requirements = [{"type": "assert-view-uuid", "uuid": str(uuid)}]
        body = {"requirements": requirements, "updates": updates}
        return rest(mini, "POST", "namespaces/ns/views/v", body)

    assert "CommitFailed" in error_of(replace("0" * 32), 409)
    assert replace(view.metadata.view_uuid).status_code == 200
    rest(mini, "POST", "views/rename", {"source": named("v"), "destination": named("w")})
    metadata = catalog.load_view("ns.w").metadata
    assert metadata.current_version_id == 2
    assert metadata.versions[-1].representations[0].root.sql == "select 2 as id"
    catalog.drop_view("ns.w")
    assert files_in(mini, metadata.location) == []
    assert "NoSuchViewException" in error_of(rest(mini, "GET", "namespaces/ns/views/w"), 404)


@pytest.mark.parametrize(
    ("column_type", "version", "cause"),
    [
        ("timestamp_ns", "3", None),
        ("variant", "3", None),
        ("timestamp_ns", "2", "v3"),
        ("geometry", "3", None),
        ("unknown", "3", None),
        ("geometry", "2", "v3"),
        ("uint8", "3", "uint8"),
        ("long", "4", "supports 1 to 3"),
    ],
)
def test_types_and_format_versions(mini, catalog, column_type, version, cause):
    fields = [{"id": 1, "name": "c", "type": column_type, "required": False}]
    body = {"name": "t", "schema": SCHEMA | {"fields": fields}}
    body["properties"] = {"format-version": version}
    reply = rest(mini, "POST", "namespaces/ns/tables", body)
    if cause:
        assert cause in error_of(reply, 400)
        assert files_in(mini, "s3://warehouse") == []
    else:
        assert reply.json()["metadata"]["schemas"][0]["fields"] == fields


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "namespaces", {"namespace": []}, 400, "at least one level"),
        ("POST", "namespaces", {"namespace": ["a.b"]}, 400, "dots join"),
        ("POST", "namespaces", None, 400, "not valid"),
        ("POST", "namespaces/ns/tables", {"name": "t"}, 400, "schema"),
        ("POST", "namespaces/ns/tables", {"name": "..", "schema": SCHEMA}, 400, "not a valid"),
        (
            "POST",
            "namespaces/ns/properties",
            {"removals": ["a"], "updates": {"a": ""}},
            422,
            "both",
        ),
        ("GET", "namespaces?pageSize=0", None, 400, "pageSize"),
        ("GET", "namespaces?parent=absent", None, 404, "absent"),
        ("GET", "namespaces/%FF", None, 404, "Namespace does not exist"),
        ("DELETE", "namespaces/%1F", None, 404, "not a valid"),
        ("DELETE", "namespaces/ns/tables/t?purgeRequested=yes", None, 400, "true or false"),
        ("POST", "namespaces/ns/tables/t/plan", {}, 404, "/v1/config lists"),
        ("PUT", "namespaces", {}, 405, "/v1/config lists"),
    ],
)
def test_bad_requests_name_their_cause(mini, catalog, method, path, body, status, cause):
    assert cause in error_of(rest(mini, method, path, body), status)
