"""DuckDB beside PyIceberg, in open and in secured mode."""

import duckdb
import pytest
from clients import REGION, identities_flag, keys_for
from iceberg_clients import attached, duck_iceberg, iceberg, ids_in, rows, table_with

ADMIN = keys_for("admin")


@pytest.fixture
def secured(tmp_path):
    return identities_flag(tmp_path, admin=["Admin"], reader=["Read", "List"])


def ids(connection, source):
    return [row[0] for row in connection.sql(f"SELECT id FROM {source} ORDER BY id").fetchall()]


def add_own_secret(db, mini):
    db.sql(
        f"CREATE SECRET (TYPE s3, KEY_ID '{ADMIN[0]}', SECRET '{ADMIN[1]}', REGION '{REGION}', "
        f"ENDPOINT '127.0.0.1:{mini.ports['s3']}', URL_STYLE 'path', USE_SSL false)"
    )


@pytest.mark.parametrize("keys", [None, ADMIN], ids=["open", "secured"])
def test_duckdb_and_pyiceberg_share_tables(start, secured, keys):
    mini = start("-tableBucket=warehouse", *([secured] if keys else []))
    catalog, db = iceberg(mini, keys), attached(mini, keys)
    theirs = table_with(catalog, "ns.t", 1, 2)
    first = theirs.current_snapshot().snapshot_id
    assert ids(db, "lake.ns.t") == [1, 2]
    db.sql("INSERT INTO lake.ns.t VALUES (3)")
    assert ids_in(theirs.refresh()) == [1, 2, 3]
    assert ids(db, f"lake.ns.t AT (VERSION => {first})") == [1, 2]

    db.sql("CREATE SCHEMA lake.made")
    db.sql(
        "CREATE TABLE lake.made.t2 AS "
        "SELECT {'x': range, 'tags': ['a']} AS point, range AS id FROM range(5)"
    )
    db.sql("DELETE FROM lake.made.t2 WHERE id = 0")
    db.sql("UPDATE lake.made.t2 SET id = 40 WHERE id = 4")
    made = catalog.load_table("made.t2").scan().to_arrow().sort_by("id")
    assert made["id"].to_pylist() == [1, 2, 3, 40]
    assert made["point"][3].as_py() == {"x": 4, "tags": ["a"]}
    assert ids(db, "lake.ns.t JOIN lake.made.t2 USING (id)") == [1, 2, 3]

    db.execute(
        "BEGIN; INSERT INTO lake.ns.t VALUES (7); INSERT INTO lake.made.t2 (id) VALUES (7); COMMIT"
    )
    theirs.refresh().append(rows(8))
    assert (ids(db, "lake.ns.t"), ids(db, "lake.made.t2")) == ([1, 2, 3, 7, 8], [1, 2, 3, 7, 40])
    assert {row[2] for row in db.sql("SHOW ALL TABLES").fetchall()} == {"t", "t2"}
    db.execute("DROP TABLE lake.made.t2; DROP SCHEMA lake.made")
    assert catalog.list_namespaces() == [("ns",)]


def test_duckdb_writes_format_version_3(mini):
    catalog, db = iceberg(mini), attached(mini)
    catalog.create_namespace("ns")
    db.sql("CREATE TABLE lake.ns.t (id BIGINT) WITH ('format-version' = 3)")
    db.sql("INSERT INTO lake.ns.t VALUES (1), (2)")
    db.sql("INSERT INTO lake.ns.t VALUES (3)")
    db.sql("DELETE FROM lake.ns.t WHERE id = 2")
    assert ids(db, "lake.ns.t") == [1, 3]
    assert catalog.load_table("ns.t").format_version == 3


def test_a_reader_reads_and_cannot_write(start, secured):
    mini = start("-tableBucket=warehouse", secured)
    table = table_with(iceberg(mini, ADMIN), "ns.t", 1)
    db = attached(mini, keys_for("reader"))
    assert ids(db, "lake.ns.t") == [1]
    with pytest.raises(duckdb.Error, match="403|Forbidden"):
        db.sql("INSERT INTO lake.ns.t VALUES (2)")
    assert ids_in(table.refresh()) == [1]


def test_without_vending_clients_use_their_own_keys(start, secured):
    mini = start("-tableBucket=warehouse", secured, "-s3.vendCredentials=false")
    own = {"s3.access-key-id": ADMIN[0], "s3.secret-access-key": ADMIN[1]}
    catalog = iceberg(mini, ADMIN, **own, **{"s3.endpoint": mini.url("s3")})
    assert table_with(catalog, "ns.t", 1).config == {}
    db = attached(mini, ADMIN)
    add_own_secret(db, mini)
    assert ids(db, "lake.ns.t") == [1]


def test_the_keys_work_as_a_bearer_token(start, secured):
    mini, token = start("-tableBucket=warehouse", secured), ":".join(ADMIN)
    table_with(iceberg(mini, token=token), "ns.t", 1)
    db, url = duck_iceberg(), mini.url("iceberg")
    db.sql(f"ATTACH 'warehouse' AS lake (TYPE iceberg, ENDPOINT '{url}', TOKEN '{token}')")
    assert ids(db, "lake.ns.t") == [1]


def test_with_its_own_secret_duckdb_outlasts_vended_keys(start, secured, control):
    mini = start("-tableBucket=warehouse", secured, env=control.env)
    table = table_with(iceberg(mini, ADMIN), "ns.t", 1)
    mini.stop()
    mini.start("-tableBucket=warehouse", secured, "-s3.iceberg.credentialDurationSeconds=1")
    db = duck_iceberg()
    # Should it use expired keys after all, this makes it fail instead of hang.
    db.sql("SET httpfs_enable_credential_refresh = false")
    add_own_secret(db, mini)
    db.sql(
        f"ATTACH 'warehouse' AS lake (TYPE iceberg, ENDPOINT '{mini.url('iceberg')}', "
        f"TOKEN '{':'.join(ADMIN)}', ACCESS_DELEGATION_MODE 'none')"
    )
    assert ids(db, "lake.ns.t") == [1]
    control.advance(1)
    # A new file, which no cache can hold. The keys that `table` has are from before the restart.
    table.append(rows(2))
    assert ids(db, "lake.ns.t") == [1, 2]
    assert db.sql("SELECT count(*) FROM duckdb_secrets() WHERE type = 's3'").fetchone() == (1,)
