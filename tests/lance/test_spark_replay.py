"""Spark's statements on the Lance catalog, replayed without Spark."""

import lance
import lance_namespace as ln
import pytest
from clients import aws, identities_flag, keys_for, keys_of, refused, run_mini
from lance_helpers import fails, ids_in, keys_under, rows
from spark_connector import Spark


@pytest.fixture(params=["open", "secured"])
def spark(request, start, tmp_path):
    is_secured = request.param == "secured"
    rights = [identities_flag(tmp_path, etl=["Admin:vectors"])] if is_secured else []
    server = start("-tableBucket=vectors:LANCE", *rights)
    spark = Spark(server, keys_for("etl") if is_secured else None)
    spark.call("create_namespace", "ml", properties={"owner": "etl"})
    return spark


def ids(dataset):
    return ids_in(dataset.to_table())


def test_namespaces_are_made_shown_and_dropped(spark):
    assert spark.exists("namespace", "ml") and not spark.exists("namespace", "default")
    with fails("NAMESPACE_ALREADY_EXISTS"):
        spark.call("create_namespace", "ml")
    spark.call("create_namespace", "ml.eu")
    assert (spark.show_namespaces(), spark.show_namespaces("ml")) == (["ml"], ["eu"])
    assert spark.call("describe_namespace", "ml").properties == {"owner": "etl"}
    for operation in ["describe_namespace", "list_namespaces"]:
        with fails("NAMESPACE_NOT_FOUND"):
            spark.call(operation, "absent")

    spark.create("ml.eu.t", rows().schema)
    with fails("NAMESPACE_NOT_EMPTY"):
        spark.call("drop_namespace", "ml.eu", behavior="Restrict")
    spark.call("drop_namespace", "ml", behavior="Cascade")
    assert spark.show_namespaces() == []


@pytest.mark.parametrize("name", ["ml.absent", "absent", "default.absent", "ml.absent.absent"])
def test_a_missing_table_is_a_missing_table_in_any_namespace(spark, name):
    """With any other error, IF EXISTS fails, and so does a name that Spark only tries."""
    assert not spark.exists("table", name)
    for operation in ["describe_table", "deregister_table", "drop_table"]:
        with fails("TABLE_NOT_FOUND"):
            spark.call(operation, name)


def test_create_insert_alter_and_time_travel(spark):
    spark.create("ml.t", rows().schema)
    assert spark.show_tables("ml") == ["t"] and ids(spark.load("ml.t")) == []
    spark.insert("ml.t", rows(1), rows(2))
    inserted = spark.load("ml.t").versions()[-1]
    spark.insert("ml.t", rows(4), meanwhile=lambda: spark.insert("ml.t", rows(3)))
    assert ids(spark.load("ml.t")) == [1, 2, 3, 4]

    spark.load("ml.t").update_config({"team": "search"})
    spark.load("ml.t").add_columns({"twice": "id * 2"})
    spark.rename("ml.t", "ml.u")
    assert spark.show_tables("ml") == ["u"] and spark.load("ml.u").config()["team"] == "search"
    assert sorted(spark.load("ml.u").to_table()["twice"].to_pylist()) == [2, 4, 6, 8]
    spark.create("ml.t", rows().schema)
    with fails("TABLE_ALREADY_EXISTS"):
        spark.rename("ml.u", "ml.t")

    spark.insert("ml.u", rows(5), rows(6), overwrite=True)
    assert ids(spark.load("ml.u")) == [5, 6]
    assert ids(spark.load("ml.u", inserted["version"])) == [1, 2]
    assert ids(spark.load_as_of("ml.u", inserted["timestamp"])) == [1, 2]


@pytest.mark.parametrize("location", [None, "s3://vectors/chosen"])
def test_create_as_select_can_be_aborted_repeated_and_replaced(spark, location):
    spark.stage("ml.t", rows(0), location=location)
    spark.call("deregister_table", "ml.t")
    assert spark.show_tables("ml") == []

    spark.stage("ml.t", rows(1), rows(2), replace=True, location=location)()
    commit = spark.stage("ml.t", rows(3), replace=True, location=location)
    assert ids(spark.load("ml.t")) == [1, 2]
    commit()
    assert (ids(spark.load("ml.t")), ids(spark.load("ml.t", 1))) == ([3], [1, 2])


def test_no_other_location_with_files_is_taken_over(mini):
    spark, s3 = Spark(mini), aws(mini)
    spark.stage("committed", rows(1), location="committed")()
    for name in ["mixed", "emptied"]:
        commit = spark.stage(name, rows(1), location=name)
    commit()
    for key in keys_under(mini, "emptied/_versions/"):
        s3.delete_object(Bucket="vectors", Key=key)
    for key in ["mixed/notes.txt", "unowned/data/0.lance"]:
        s3.put_object(Bucket="vectors", Key=key, Body=b"kept")
    for name in ["committed", "mixed", "emptied"]:
        spark.call("deregister_table", name)
    before = keys_under(mini)
    for location in ["committed", "mixed", "emptied", "unowned"]:
        with fails("INVALID_INPUT"):
            spark.call("declare_table", "t", location=location)
    assert keys_under(mini) == before


def test_drop_keeps_the_files_and_purge_goes_to_the_trash(mini):
    spark = Spark(mini)
    spark.stage("t", rows(1))()
    kept = spark.call("deregister_table", "t").location
    assert spark.show_tables("") == []
    spark.stage("t", rows(2))()
    assert ids(spark.load("t")) == [2]

    spark.call("register_table", "old", location=kept)
    assert ids(spark.load("old")) == [1]
    for name in ["t", "old"]:
        spark.call("drop_table", name)
    assert keys_under(mini) == []
    assert run_mini("trash", "restore", "vectors/t", f"-dir={mini.data}").returncode == 0
    assert ids(spark.load("t")) == [2]


def test_without_a_parent_the_buckets_are_the_first_level(mini):
    spark = Spark(mini, parent="")
    spark.stage("vectors.t", rows(1))()
    assert (spark.show_namespaces(), spark.show_tables("vectors")) == (["vectors"], ["t"])
    assert spark.show_tables("") == [] and not spark.exists("namespace", "default")


def test_tasks_renew_keys_that_reach_only_their_table(start, tmp_path, control):
    rights = identities_flag(tmp_path, etl=["Admin:vectors"], reader=["Read", "List"])
    lifetime = "-s3.iceberg.credentialDurationSeconds=60"
    server = start("-tableBucket=vectors:LANCE", rights, lifetime, env=control.env)
    spark = Spark(server, keys_for("etl"))
    for name in ["t", "other"]:
        spark.create(name, rows().schema)
    described = spark.call("describe_table", "t")
    s3 = aws(server, keys=keys_of(described.storage_options))
    with refused("AccessDenied"):
        s3.list_objects_v2(Bucket="vectors", Prefix="other.lance/")

    control.advance(61)
    with refused("ExpiredToken"):
        s3.list_objects_v2(Bucket="vectors", Prefix="t.lance/")
    # The client's clock has not moved.
    described.storage_options["expires_at_millis"] = "1"
    late = lance.LanceOperation.Append(spark.write_tasks("t", described, [rows(1)], "append"))
    lance.LanceDataset.commit(spark.load("t"), late, read_version=1)

    reader = Spark(server, keys_for("reader"))
    assert ids(reader.load("t")) == [1]
    with pytest.raises(OSError, match="403"):
        reader.insert("t", rows(2))
    with pytest.raises(ln.UnauthenticatedError):
        Spark(server)
