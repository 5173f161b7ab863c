"""The default build says how to get the engine wherever it is needed."""

import duckdb
import pytest
import requests
from clients import duck, lance_db, namespace, run_mini
from data_helpers import remote
from lance_helpers import post
from lance_namespace import CountTableRowsRequest, UnsupportedOperationError
from sql_helpers import adbc, fetch, sql

REMEDY = "--features engine"
pytestmark = pytest.mark.default_build


@pytest.mark.parametrize(
    "flag", ["-maintenance", "-maintenance.retain=168h", "-maintenance.quiet=1m"]
)
def test_asking_for_maintenance_stops_the_server_from_starting(tmp_path, flag):
    refused = run_mini(f"-dir={tmp_path}", "-s3.port=auto", flag)
    assert refused.returncode == 1
    assert REMEDY in refused.stderr


def test_turning_maintenance_off_works_in_either_build(start):
    assert "is ready." in start("-maintenance=false", "-maintenance.retain=168h").banner


def test_the_engines_memory_is_accepted_and_checked(start, tmp_path):
    assert "is ready." in start("-engine.memory=512MB").banner
    refused = run_mini(f"-dir={tmp_path}", "-s3.port=auto", env={"MINI_ENGINE_MEMORY": "512"})
    assert (refused.returncode, "such as 2GiB" in refused.stderr) == (2, True)


def test_mini_maintain(mini):
    refused = run_mini("maintain", f"-dir={mini.data}", "-dry-run")
    assert refused.returncode == 1
    assert REMEDY in refused.stderr


def test_sql_on_either_port(mini):
    with pytest.raises(Exception, match=REMEDY):
        sql(remote(mini), "SELECT 1")
    with pytest.raises(Exception, match=REMEDY):
        fetch(adbc(mini, keys=["any", "any"]), "SELECT 1")


def test_duckdb_is_told_how_to_get_the_build_that_answers_its_queries(mini):
    lance_db(mini, "/vectors").create_table("t", [{"id": 1, "vector": [1.0, 0.0]}])
    connection = duck("lance")
    connection.sql(f"ATTACH '$' AS ns (TYPE lance, ENDPOINT '{mini.url('lance')}/vectors')")
    with pytest.raises(duckdb.Error) as searched:
        connection.execute("FROM lance_vector_search('ns.main.t', 'vector', [1.0, 0.0])")
    # What its next extension sends for any SELECT.
    scan = {"id": ["vectors", "t"], "k": 0, "vector": {}, "columns": {"column_names": ["id"]}}
    scanned = post(mini, scan["id"], "query", params={"delimiter": "$"}, json=scan)
    for message in [str(searched.value), scanned.json()["error"]]:
        assert all(it in message for it in [REMEDY, "wheel", ".lance'"]), message


def test_a_tables_page_and_the_data_operations(mini):
    lance_db(mini).create_table("t", [{"id": 1}], namespace_path=["vectors"])
    page = requests.get(f"{mini.url('admin')}/table?id=vectors/t").text
    assert page.count(REMEDY) == 2
    assert "Maintain now" not in page
    sample = requests.get(f"{mini.url('admin')}/table/sample?id=vectors/t")
    assert (sample.status_code, REMEDY in sample.text) == (501, True)
    with pytest.raises(UnsupportedOperationError, match=REMEDY):
        namespace(mini).count_table_rows(CountTableRowsRequest(id=["vectors", "t"]))
