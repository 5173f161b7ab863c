"""How LanceDB's `db://` client meets the catalog, and the manual's examples."""

import lance_namespace as ln
import pytest
from clients import duck, identities_flag, keys_for, lance_db, namespace, snippets
from data_helpers import T, dataset, remote, sample
from lance_helpers import declare, describe, post, tables_in


def test_the_database_names_the_bucket_and_a_path_its_namespace(mini):
    db, ns = remote(mini), namespace(mini)
    db.create_table("t", sample(0, 1))
    db.create_namespace(["ml"])
    db.create_namespace(["ml"], mode="exist_ok")
    db.create_table("u", sample(0, 2), namespace_path=["ml"])
    assert (tables_in(ns, ["vectors"]), tables_in(ns, ["vectors", "ml"])) == (["t"], ["u"])
    assert (list(db.table_names()), db.list_namespaces().namespaces) == (["t"], ["ml"])
    for uri, path in [
        ("db://vectors/ml", ""),
        ("db://vectors", "/ml"),
        ("db://vectors", "/vectors/ml"),
    ]:
        assert remote(mini, uri, path=path).open_table("u").count_rows() == 2
    with pytest.raises(Exception, match="nowhere.*create it first"):
        remote(mini, "db://nowhere").create_table("t", sample(0, 1))


def test_rename_moves_between_namespaces(mini):
    db = remote(mini)
    db.create_namespace(["ml"])
    db.create_table("t", sample(0, 3))
    db.rename_table("t", "u", new_namespace_path=["ml"])
    assert db.list_tables().tables == []
    assert dataset(namespace(mini), ["vectors", "ml", "u"]).count_rows() == 3


def test_only_this_client_gets_a_schema_unasked(mini):
    remote(mini).create_table("t", sample(0, 1))
    assert describe(namespace(mini), T).var_schema is None
    assert "schema" not in post(mini, T, "describe").json()
    described = post(mini, ["t"], "describe/", headers={"x-lancedb-database": "vectors"}).json()
    assert set(described) == {"location", "schema", "version"}


def test_a_declared_name_is_no_table_until_it_is_created(mini):
    db = remote(mini)
    declare(namespace(mini), T)
    assert db.list_tables().tables == []
    with pytest.raises(ValueError, match="not found"):
        db.open_table("t")
    assert db.create_table("t", sample(0, 2)).count_rows() == 2


def test_every_client_sees_every_other_s_commits_at_once(mini):
    table = remote(mini).create_table("t", sample(0, 1))
    direct, ns = lance_db(mini, "/vectors").open_table("t"), namespace(mini)
    for n in range(1, 7, 2):
        direct.add(sample(n, n + 1))
        assert table.count_rows() == n + 1
        table.add(sample(n + 1, n + 2))
        assert dataset(ns).count_rows() == n + 2
    ns.drop_table(ln.DropTableRequest(id=T))
    lance_db(mini, "/vectors").create_table("t", sample(50, 51))
    assert table.search().to_arrow()["id"].to_pylist() == [50]


def test_a_source_that_fails_midway_commits_nothing(mini):
    def batches():
        yield from sample(1, 5).to_batches()
        raise OSError("the source broke")

    table = remote(mini).create_table("t", sample(0, 1))
    with pytest.raises(Exception, match="broke|Http|error"):
        table.add(batches())
    assert (table.version, table.count_rows()) == (1, 1)


def test_the_api_key_carries_an_identity(start, tmp_path):
    flag = identities_flag(tmp_path, admin=["Admin"], reader=["Read:vectors", "List:vectors"])
    mini = start("-tableBucket=vectors:LANCE", flag)
    remote(mini, keys=keys_for("admin")).create_table("t", sample(0, 1))
    table = remote(mini, keys=keys_for("reader")).open_table("t")
    with pytest.raises(Exception, match="lacks Write"):
        table.add(sample(1, 20_000))
    with pytest.raises(Exception, match="401"):
        remote(mini, keys=("admin-key", "wrong")).open_table("t")
    assert table.count_rows() == 1


def test_the_manual_s_examples(mini, capsys):
    def local(code):
        return code.replace("http://localhost:9101", mini.url("lance"))

    for code in snippets("docs/queries.md", "python"):
        exec(local(code), {})
    assert capsys.readouterr().out.split("\n") == ["a fox", "a dog", "[2]", "[1]", ""]
    attach, *searches = snippets("docs/queries.md", "sql")[0].strip().splitlines()
    connection = duck("lance")
    connection.sql(local(attach))
    assert [connection.sql(search).fetchall() for search in searches] == [[(1,)], [(2,)]]
