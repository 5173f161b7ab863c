"""Trino 434. With MINI_RECORD=1 this rewrites the calls that CI replays."""

import pytest
from catalog_recording import recorded
from clients import identities_flag, keys_for
from iceberg_clients import files_in, iceberg, ids_in
from trino_server import catalog_properties, trino

ADMIN = keys_for("admin")


def whole_life(engine, lake, mini, keys=None):
    def sql(statement):
        return engine.sql(statement.replace("$", lake))

    def ids(source="$.s.t"):
        return [row[0] for row in sql(f"SELECT id FROM {source} ORDER BY id")]

    sql("CREATE SCHEMA $.s")
    sql("CREATE TABLE $.s.t (id bigint, at timestamp(6)) WITH (partitioning = ARRAY['day(at)'])")
    sql("INSERT INTO $.s.t SELECT n, TIMESTAMP '2026-01-01' FROM UNNEST(sequence(1, 4)) AS u(n)")
    sql("UPDATE $.s.t SET id = 20 WHERE id = 2")
    sql("DELETE FROM $.s.t WHERE id = 3")
    sql("ALTER TABLE $.s.t SET PROPERTIES partitioning = ARRAY['day(at)', 'bucket(id, 2)']")
    sql("ALTER TABLE $.s.t ADD COLUMN note varchar")
    sql("INSERT INTO $.s.t VALUES (5, TIMESTAMP '2026-01-02', 'new')")
    before = iceberg(mini, keys).load_table("s.t")
    assert ids() == ids_in(before) == [1, 4, 5, 20]

    sql("CREATE OR REPLACE TABLE $.s.t AS SELECT BIGINT '7' AS id")
    after, old = iceberg(mini, keys).load_table("s.t"), before.current_snapshot().snapshot_id
    assert after.location() != before.location()
    assert ids() == ids_in(after) == [7]
    assert ids(f"$.s.t FOR VERSION AS OF {old}") == ids_in(after, snapshot_id=old) == [1, 4, 5, 20]

    sql("CREATE TABLE $.s.placed WITH (location = 's3://warehouse/placed') AS SELECT * FROM $.s.t")
    sql("ALTER TABLE $.s.placed RENAME TO $.s.renamed")
    assert ids("$.s.renamed") == [7]
    for statement in ["DROP TABLE $.s.t", "DROP TABLE $.s.renamed", "DROP SCHEMA $.s"]:
        sql(statement)
    assert files_in(mini, "s3://warehouse") == []


@pytest.mark.timeout(600)
def test_a_tables_whole_life_open_and_secured(start, tmp_path):
    unlocked = start("-tableBucket=warehouse")
    secured = start("-tableBucket=warehouse", identities_flag(tmp_path, admin=["Admin"]))
    with recorded(secured, "trino") as url:
        catalogs = {
            "unlocked": catalog_properties(unlocked),
            "secured": catalog_properties(secured, url, ADMIN),
        }
        with trino(tmp_path, **catalogs) as engine:
            whole_life(engine, "secured", secured, ADMIN)
            for _ in range(2):
                whole_life(engine, "unlocked", unlocked)
