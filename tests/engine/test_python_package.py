"""The Python package around the engine build, as the wheel has it."""

from clients import ROOT
from installed import Installed
from mini_lakehouse import Identity, Server


def test_a_users_suite_passes_in_parallel(tmp_path):
    installed = Installed(tmp_path)
    installed.write("test_all.py", (ROOT / "tests/python/user_suite.py").read_text())
    assert "= 102 passed" in installed.pytest("-n", "2")


def test_searches_on_the_server_use_the_identitys_keys():
    with Server(table_buckets={"vectors": "LANCE"}, identities=[Identity("admin")]) as mini:
        rows = [{"id": n, "vector": [float(n), 1.0]} for n in range(3)]
        table = mini.lancedb("db://vectors/ml").create_table("t", rows)
        assert table.search([1.1, 1.0]).limit(1).to_list()[0]["id"] == 1
        search = (
            "SELECT id FROM lance_vector_search('ml.main.t', 'vector', [2, 1]::FLOAT[2], k = 1)"
        )
        assert mini.duckdb(["vectors/ml"]).sql(search).fetchall() == [(2,)]
