"""A cleanup removes only what was decided, of a table that can be read, even on a full disk."""

import re

import lance
import numpy as np
import pyarrow as pa
import pytest
import requests
from clients import eventually, namespace
from data_helpers import ipc
from disks import fill
from lance_helpers import post
from lance_namespace import DropTableRequest
from maintenance_helpers import (
    BUCKET,
    api,
    declare,
    directory,
    files,
    finish,
    history,
    ids,
    latest,
    maintain,
    outcomes,
    rows,
    version_numbers,
    write,
)

ID, T = "vectors/ml/t", ["vectors", "ml", "t"]


def overwritten(mini, times=8, location=None):
    """Version n holds only the row n."""
    location = location or declare(mini, "t")
    for number in range(1, times + 1):
        table = write(mini, location, rows(number, number + 1), mode="overwrite")
    return table


def submit(mini, **fields):
    """Sends the maintenance form, as the table's page would."""
    page = requests.get(f"{mini.url('admin')}/table?id={ID}").text
    fields |= {"id": ID, "csrf": re.findall(r'name="csrf" value="([^"]*)"', page)[0]}
    return requests.post(f"{mini.url('admin')}/table/maintenance", fields)


def preview(mini, retain="0s"):
    return re.findall(r'name="remove" value="([0-9a-f]{32})"', submit(mini, retain=retain).text)


def test_a_confirmation_removes_what_was_shown_and_is_still_free_to_go(mini):
    table = overwritten(mini)
    (shown,) = preview(mini)
    overwritten(mini, 3, table.uri).tags.create("kept", 2)
    assert version_numbers(mini, table) == list(range(1, 12))
    assert submit(mini, remove=shown).ok
    assert outcomes(eventually(lambda: history(mini, "ml/t"))[0]) == [("cleanup", "done")]
    assert version_numbers(mini, table) == [2, *range(4, 12)]
    assert [ids(latest(mini, table, version=n)) for n in (2, 4)] == [[2], [4]]


def test_a_blank_retention_is_the_servers_and_is_previewed_too(start):
    mini = start(BUCKET, "-maintenance.retain=0s")
    table = overwritten(mini)
    assert "3 of 8 versions are deleted" in submit(mini, retain="").text
    assert submit(mini, remove="nothing").ok
    assert outcomes(eventually(lambda: history(mini, "ml/t"))[0]) == []
    assert len(version_numbers(mini, table)) == 8


@pytest.mark.parametrize("by_catalog", [True, False])
def test_a_confirmation_spares_a_table_that_took_the_place_of_the_one_shown(mini, by_catalog):
    old = overwritten(mini)
    (shown,) = preview(mini)
    if by_catalog:
        namespace(mini).drop_table(DropTableRequest(id=T))
    else:
        for path in files(mini, old):
            assert requests.delete(f"{mini.url('s3')}/{ID}/{path}").ok
    new = overwritten(mini, location=None if by_catalog else old.uri)
    refusal = submit(mini, remove=shown)
    assert (refusal.status_code, "look again" in refusal.text) == (409, True)
    assert (new.uri, len(version_numbers(mini, new))) == (old.uri, 8)


def test_a_run_that_waited_spares_a_table_made_meanwhile(start, control):
    mini = start(BUCKET, env=control.env)
    overwritten(mini)

    def ask():
        return api(mini, "run", {"id": ID, "retain": "0s"})["run"]

    with control.paused_at("maintenance.compact", ask) as first:
        second = ask()
        namespace(mini).drop_table(DropTableRequest(id=T))
        new = overwritten(mini)
    for run in (first, second):
        assert ("cleanup", "done") not in outcomes(finish(mini, run))
    assert len(version_numbers(mini, new)) == 8


def test_a_version_that_is_tagged_or_restored_at_the_last_moment_keeps_its_files(start, control):
    mini = start(BUCKET, env=control.env)
    table = overwritten(mini)

    def ask():
        return api(mini, "run", {"id": ID, "retain": "0s"})["run"]

    with control.paused_at("maintenance.cleanup.versions", ask) as run:
        table.tags.create("late", 1)
        latest(mini, table, version=2).restore()
    assert outcomes(finish(mini, run)) == [("cleanup", "done")]
    assert [ids(latest(mini, table, version=it)) for it in ("late", None)] == [[1], [2]]

    with control.paused_at("maintenance.cleanup.versions", ask) as run:
        latest(mini, table, version=4).restore()
    assert outcomes(finish(mini, run)) == [("cleanup", "done")]
    assert ids(latest(mini, table)) == [4]


@pytest.mark.parametrize("folder", ["data", "_deletions", "_indices"])
def test_a_table_that_misses_a_file_is_not_cleaned_up_by_any_way_in(start, control, folder):
    mini = start(BUCKET, "-maintenance.retain=0s", env=control.env)
    table = overwritten(mini)
    before = files(mini, table)
    table = write(mini, table.uri, rows(0, 100), mode="overwrite")
    table.create_scalar_index("id", "BTREE")
    table.delete("id = 1")
    lost = min(it for it in files(mini, table) - before if it.startswith(folder))
    assert requests.delete(f"{mini.url('s3')}/{ID}/{lost}").ok
    before = files(mini, table)

    assert f"{lost} is missing" in submit(mini, retain="0s").text
    assert not preview(mini)
    assert "cleanup done" not in maintain(mini, "-retain=0s", status=1)
    control.advance(301)
    eventually(lambda: history(mini, "ml/t")[0]["automatic"])
    assert files(mini, table) == before


def test_on_a_full_disk_writes_say_so_and_a_cleanup_makes_room(small_disk):
    mini = small_disk(BUCKET)
    noise = pa.table({"id": np.random.default_rng(0).integers(2**62, size=50_000)})
    location = declare(mini, "t")
    for data in [noise] * 4 + [noise.slice(0, 1)] * 5:
        table = write(mini, location, data, mode="overwrite")
    table.insert(noise.slice(1, 1))
    fill(mini.data)

    for operation, request in [
        ("insert", {"data": ipc(noise)}),
        ("merge_insert?on=id&when_not_matched_insert_all=true", {"data": ipc(noise)}),
        ("update", {"json": {"updates": [["id", "1"]]}}),
        ("create_scalar_index", {"json": {"column": "id", "index_type": "BTREE"}}),
        ("tags/create", {"json": {"tag": "a", "version": 1}}),
        ("branches/create", {"json": {"name": "a"}}),
    ]:
        reply = post(mini, T, operation, **request)
        assert (reply.status_code, reply.json()["error"][:9]) == (507, "disk full"), reply.text
    assert post(mini, T, "count_rows", json={}).json() == 2
    assert "compact failed: disk full" in maintain(mini, status=1)
    assert outcomes(history(mini, "ml/t")[0]) == [("compact", "failed")]

    assert "cleanup done: 5 old versions" in maintain(mini, "-retain=0s", status=1)
    assert post(mini, T, "insert", data=ipc(noise)).ok
    assert lance.dataset(directory(mini, table)).count_rows() == 50_002
