"""`mini import` and `mini export` with Lance tables, which every build takes."""

import os
import socket

import lance
import lancedb
import pytest
from clients import eventually, identities_flag, keys_for, lance_db, namespace
from disks import MIB
from lance_helpers import ML, declare, ids_in, keys_under, namespaces_in, rows, tables_in
from transfer_helpers import complaint, fingerprints, opened, succeeds


@pytest.fixture
def folder(tmp_path):
    """A LanceDB folder. Its table `docs` has versions, a tag and an index."""
    db = lancedb.connect(tmp_path / "my data")
    db.create_table("other", rows(9))
    docs = db.create_table("docs", rows(1, 2))
    docs.tags.create("first", 1)
    docs.add(rows(3))
    docs.delete("id = 1")
    docs.create_index("id", config=lancedb.index.BTree())
    return tmp_path / "my data"


def assert_is_docs(dataset):
    assert ids_in(dataset.to_table()) == [2, 3]
    assert ids_in(dataset.checkout_version("first").to_table()) == [1, 2]
    assert len(dataset.versions()) == 4
    assert "ScalarIndexQuery" in dataset.scanner(filter="id = 3").explain_plan()


def test_a_folder_goes_in_and_comes_out_whole(mini, folder, tmp_path):
    before = fingerprints(folder)
    said = succeeds(mini, "import", folder, "vectors/ml")
    assert "Imported vectors/ml/docs: 2 rows" in said and "vectors/ml/other: 1 row," in said
    assert fingerprints(folder) == before
    assert_is_docs(opened(mini, "vectors/ml/docs"))
    lance_db(mini, "/vectors/ml").open_table("other").add(rows(10))

    succeeds(mini, "export", "vectors/ml", tmp_path / "out")
    out = lancedb.connect(tmp_path / "out")
    assert ids_in(out.open_table("other").to_arrow()) == [9, 10]
    assert_is_docs(lance.dataset(tmp_path / "out/docs.lance"))
    assert sorted(os.listdir(tmp_path / "out")) == ["docs.lance", "other.lance"]
    assert "exists already" in complaint(mini, "export", "vectors/ml/docs", tmp_path / "out")


@pytest.mark.parametrize(
    ("target", "id"),
    [
        ("vectors", "vectors/docs"),
        ("vectors/ml", "vectors/ml/docs"),
        ("s3://vectors/ml/eu/", "vectors/ml/eu/docs"),
        ("vectors/ml/my notes", "vectors/ml/my notes"),
        ("files/ml", "files/ml/docs"),
    ],
)
def test_the_target_names_a_namespace_or_the_table(mini, folder, target, id):
    succeeds(mini, "import", f"{folder}/docs.lance/", target)
    assert_is_docs(opened(mini, id))


def test_an_import_that_is_refused_leaves_nothing(mini, folder, tmp_path):
    succeeds(mini, "import", folder / "other.lance", "vectors/ml")
    before = keys_under(mini)
    assert "table vectors/ml/other exists already" in complaint(
        mini, "import", folder, "vectors/ml"
    )
    assert "no bucket nowhere" in complaint(mini, "import", folder, "nowhere/ml")
    assert "ICEBERG" in complaint(mini, "import", folder, "warehouse/ml")
    assert "cannot read" in complaint(mini, "import", tmp_path / "missing", "vectors/ml")
    (tmp_path / "empty").mkdir()
    assert "holds no Lance table" in complaint(mini, "import", tmp_path / "empty", "vectors/ml")
    next((folder / "other.lance/data").iterdir()).write_bytes(b"cut")
    assert "missing or incomplete" in complaint(mini, "import", folder, "vectors/new")
    assert (keys_under(mini), namespaces_in(namespace(mini), ["vectors"])) == (before, ["ml"])
    eventually(lambda: not list(mini.data.glob("imports/*")))


def test_an_upload_that_stops_or_names_a_path_outside_leaves_no_table(mini):
    for path in ["data/a", "../../escaped"]:
        body = '{"kind": "lance", "tables": ["vectors/ml/t"]}\n'
        body += f'{{"file": {{"path": "{path}", "bytes": 9}}}}\nhalf'
        head = "POST /api/v1/import HTTP/1.1\r\nhost: localhost\r\n"
        head += f"content-type: application/octet-stream\r\ncontent-length: {len(body)}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", mini.ports["admin"])) as connection:
            connection.sendall((head + body).encode())
            assert connection.recv(100).startswith(b"HTTP/1.1 4")
    assert not list(mini.data.parent.rglob("escaped"))
    assert namespaces_in(namespace(mini), ["vectors"]) == []


def test_a_table_that_does_not_fit_is_not_made(small_disk, tmp_path):
    mini = small_disk("-tableBucket=vectors:LANCE")
    lance.write_dataset(rows(1).append_column("b", [[os.urandom(9 * MIB)]]), tmp_path / "t")
    assert "disk full" in complaint(mini, "import", tmp_path / "t", "vectors/ml")
    lance.write_dataset(rows(1), tmp_path / "small")
    succeeds(mini, "import", tmp_path / "small", "vectors/ml/t")
    assert tables_in(namespace(mini), ML) == ["t"]


def test_only_written_lance_tables_are_exported(mini, tmp_path):
    declare(namespace(mini), ["vectors", "t"])
    assert "no Lance table that has been written" in complaint(mini, "export", "vectors", tmp_path)
    assert "no table vectors/u" in complaint(mini, "export", "vectors/u", tmp_path)


def test_both_need_an_admin(start, folder, tmp_path):
    identities = identities_flag(tmp_path, root=["Admin"], writer=["Read", "List", "Write"])
    mini = start("-tableBucket=vectors:LANCE", identities)
    for arguments in [("import", folder, "vectors/ml"), ("export", "vectors", tmp_path / "out")]:
        names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
        writer, root = (dict(zip(names, keys_for(it), strict=True)) for it in ["writer", "root"])
        assert "AWS_ACCESS_KEY_ID" in complaint(mini, *arguments)
        assert '"Admin"' in complaint(mini, *arguments, env=writer)
        succeeds(mini, *arguments, env=root)
    assert_is_docs(lance.dataset(tmp_path / "out/ml/docs.lance"))
