"""Each step of the engine's changes, met with a crash, an I/O error and a full disk."""

import random
import re
import shutil
from collections import Counter
from contextlib import suppress

import lance
import pyarrow as pa
import requests
from clients import ROOT, eventually, storage_options
from data_helpers import ipc
from lance_helpers import post
from maintenance_helpers import BUCKET, api, outcomes

FAMILIES = ("engine.", "maintenance.")
TAGS = {"kept": 2}
PAD = bytes(5 << 20)


def points_in_the_source():
    code = "".join(path.read_text() for path in (ROOT / "src").rglob("*.rs"))
    return {it for it in re.findall(r'fail::point\(\s*"([^"]+)"', code) if it.startswith(FAMILIES)}


def numbered(*ids, pad=b""):
    return pa.table({"id": pa.array(ids, pa.int64()), "pad": [pad] * len(ids)})


def ids_in(dataset):
    return sorted(dataset.to_table(columns=["id"], filter="id >= 0")["id"].to_pylist())


def make_template(path):
    """A table that needs every job. Returns the rows of each of its versions."""
    for number in range(3):
        table = lance.write_dataset(numbered(number), path, mode="overwrite")
    table.create_scalar_index("id", "BTREE")
    for number in range(3, 6):
        table.insert(numbered(number))
    table.tags.create("kept", TAGS["kept"])
    return {1: [0], 2: [1], 3: [2], 4: [2], 5: [2, 3], 6: [2, 3, 4], 7: [2, 3, 4, 5]}


class Table:
    """A copy of the template, and what may be true of it. Its changes return their error."""

    def __init__(self, mini, name, template, versions):
        self.mini, self.id, self.versions = mini, ["vectors", name], versions
        self.path = mini.data / f"buckets/vectors/{name}.lance"
        shutil.copytree(template, self.path)
        self.rows, self.maybe_rows = set(versions[max(versions)]), set()
        self.kept_from, self.has_branch = 1, False

    def send(self, operation, **request):
        reply = post(self.mini, self.id, operation, **request)
        return None if reply.ok else f"{reply.status_code} {reply.json()['error']}"

    def maintain(self):
        self.kept_from = lance.dataset(self.path).version
        run = api(self.mini, "run", {"id": "/".join(self.id), "retain": "0s"})["run"]
        (report,) = eventually(lambda: api(self.mini, "progress", run=run)["reports"])
        self.jobs = outcomes(report)
        return next((it["detail"] for it in report["jobs"] if it["outcome"] == "failed"), None)

    def add(self, operation, number, pad=b""):
        self.maybe_rows.add(number)
        error = self.send(operation, data=ipc(numbered(number, pad=pad), compression="zstd"))
        self.rows |= set() if error else {number}
        return error

    def merge(self):
        return self.add("merge_insert?on=id&when_not_matched_insert_all=true", 100, PAD)

    def branch(self):
        self.has_branch = None
        error = self.send("branches/create", json={"name": "side"})
        self.has_branch = None if error else True
        return error

    def write_again(self):
        assert self.add("insert", 200) is None
        if self.has_branch is None:
            self.send("branches/delete", json={"name": "side"})
            assert self.branch() is None

    def check(self):
        table = lance.dataset(self.path)
        table.validate()
        assert self.rows <= set(ids_in(table)) <= self.rows | self.maybe_rows
        assert post(self.mini, self.id, "count_rows", json={}).json() == len(set(ids_in(table)))
        assert {name: it["version"] for name, it in table.tags.list().items()} == TAGS
        listed = [it["version"] for it in table.versions()]
        assert {*TAGS.values(), *range(self.kept_from, table.version + 1)} <= set(listed)
        last = self.versions[max(self.versions)]
        for version in listed:
            found = [it for it in ids_in(table.checkout_version(version)) if it < 100]
            assert found == self.versions.get(version, last), version
        assert list(table.branches.list()) == (["side"] if self.has_branch else [])
        if self.has_branch:
            # A branch refers to the main one's files by their S3 address.
            uri, options = f"s3://vectors/{self.path.name}", storage_options(self.mini)
            branch = lance.dataset(uri, storage_options=options).checkout_version(("side", None))
            assert set(last) <= set(ids_in(branch))


def test_every_step_survives_a_crash_an_error_and_a_full_disk(start, control, tmp_path):
    mini, choices = start(BUCKET, "-maintenance=false", env=control.env), random.Random(12)
    versions, tables = make_template(tmp_path / "template"), []

    def fresh():
        tables.append(Table(mini, f"t{len(tables)}", tmp_path / "template", versions))
        assert post(mini, tables[-1].id, "count_rows", json={}).ok
        control.take_reached()
        return tables[-1]

    def restart():
        mini.process.kill()
        mini.stop()
        mini.start("-maintenance=false")

    # A run without faults shows which change passes which point, and how often.
    visits = {}
    # The history's file is made only once, so not in any of those runs.
    assert api(mini, "history", id="/".join(fresh().id))["reports"] == []
    for change in [Table.maintain, Table.merge, Table.branch]:
        assert change(table := fresh()) is None
        for point, count in Counter(control.take_reached()).items():
            if point.startswith(FAMILIES) or change is Table.maintain:
                visits.setdefault(point, []).append((change, count))
    assert tables[1].jobs == [(job, "done") for job in ["reindex", "compact", "cleanup"]]

    def fail_midway(table):
        """Writes the first fragment's new column, and divides by zero in the last."""
        table.send(
            "add_columns", json={"new_columns": [{"name": "a", "expression": "1 / (id - 5)"}]}
        )
        eventually(control.has_fired)

    visits["engine.discard"] = [(fail_midway, 1)]
    assert points_in_the_source() <= set(visits)

    for point, ways in sorted(visits.items()):
        for action in ["crash", "error", "full"]:
            (change, count), table = choices.choice(ways), fresh()
            # The store's bookkeeping is not written equally often in every run.
            skip = choices.randrange(count if point.startswith(FAMILIES) else (count + 1) // 2)
            case, error = (point, action, skip, change.__name__), None
            print(case)
            control.arm(point, action, skip)
            with suppress(requests.RequestException):
                error = change(table)
            assert control.has_fired(), case
            control.disarm()
            if action == "crash":
                restart()
            if error and action == "full":
                assert "disk full" in error, (case, error)
                assert change is Table.maintain or error.startswith("507 "), (case, error)
            if error and change is Table.merge:
                table.maybe_rows.clear()
            table.write_again()
            table.check()

    restart()
    for table in tables:
        table.check()
    for table in choices.sample(tables, 8):
        assert table.maintain() is None
        table.check()
