"""The manual's tutorial, and what else of a restore needs the engine."""

import re
import shlex

import lancedb
from clients import ROOT, lance_db
from lance_helpers import ids_in, rows
from transfer_helpers import complaint, fingerprints, succeeds


def test_the_tutorial_runs_from_top_to_bottom(start, tmp_path, monkeypatch):
    text = (ROOT / "docs/tutorial.md").read_text()
    mini, names, said = start(re.search(r"`mini (-\S+)`", text)[1]), {}, ""
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(code.replace("http://localhost:9101", mini.url("lance")), names)
        else:
            said += succeeds(mini, *shlex.split(code)[1:])
    assert "Saved the state before as auto-1" in said and names["nearest"]() == ["cat", "dog"]


def test_the_engine_remembers_nothing_of_the_other_history(mini):
    db = lancedb.connect(
        "db://vectors", api_key="any", region="us-east-1", host_override=mini.url("lance")
    )
    table = db.create_table("t", rows(1))
    succeeds(mini, "snapshot", "save", "start")
    for id in [2, 3]:
        table.add(rows(id))
        table.create_scalar_index("id")
        assert ids_in(table.search().where("id > 1").to_arrow()) == [id]
        succeeds(mini, "snapshot", "restore", "start")
    succeeds(mini, "snapshot", "restore", "auto-1")
    assert ids_in(table.search().where("id > 0").to_arrow()) == [1, 2]


def test_maintenance_takes_a_mount_only_if_it_is_writable_and_named(start, tmp_path):
    for name in ["ro", "rw"]:
        table = lancedb.connect(tmp_path / name).create_table("t", rows(0))
        for id in range(1, 12):
            table.add(rows(id))
    before = fingerprints(tmp_path)
    mini = start(f"-mount=fixed={tmp_path}/ro,mine={tmp_path}/rw:rw", "-maintenance.quiet=1ms")
    succeeds(mini, "maintain")
    assert "read-only" in complaint(mini, "maintain", "fixed/t")
    assert fingerprints(tmp_path) == before
    succeeds(mini, "maintain", "mine/t")
    assert lance_db(mini, "/mine").open_table("t").stats()["fragment_stats"]["num_fragments"] == 1
