"""Iceberg tables that need upkeep, and ways to see what it left."""

from iceberg_clients import files_in, rows, table_with
from maintenance_helpers import api, finish


def appended(catalog, name, times, **options):
    table = table_with(catalog, name, **options)
    for number in range(times):
        table.append(rows(number))
    return table


def run(mini, name, **request):
    """Asks for a run on warehouse/ns/<name>, and returns each job's outcome by its name."""
    report = finish(mini, api(mini, "run", {"id": f"warehouse/ns/{name}", **request})["run"])
    assert "failed" not in [job["outcome"] for job in report["jobs"]], report
    return {job["job"]: job["outcome"] for job in report["jobs"]}


def live_files(table):
    """The data and delete files of the current snapshot."""
    manifests = table.refresh().current_snapshot().manifests(table.io)
    return [entry.data_file for it in manifests for entry in it.fetch_manifest_entry(table.io)]


def unneeded_files(mini, table):
    """Fails if a file that a snapshot needs is gone."""
    needed = set()
    for snapshot in table.refresh().snapshots():
        needed.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            needed.add(manifest.manifest_path)
            needed |= {it.data_file.file_path for it in manifest.fetch_manifest_entry(table.io)}
    held = {f"{table.location()}/{it}" for it in files_in(mini, table.location())}
    assert needed <= held
    return sorted(it for it in held - needed if not it.endswith(".metadata.json"))
