"""Tables that need maintenance, and ways to ask for it and to see what it did."""

import struct

import lance
import numpy as np
import pyarrow as pa
import requests
from clients import aws, eventually, namespace, run_mini, storage_options
from lance_namespace import CreateNamespaceRequest, DeclareTableRequest

BUCKET = "-tableBucket=vectors:LANCE"
QUIET_SECONDS = 300
DIMENSIONS = 16


def vector_of(number):
    return np.random.default_rng(number).random(DIMENSIONS, dtype=np.float32)


def rows(start, stop):
    numbers = range(start, stop)
    values = pa.array(np.array([vector_of(n) for n in numbers], dtype=np.float32).ravel())
    return pa.table(
        {
            "id": pa.array(numbers, pa.int64()),
            "text": pa.array([f"common word{n}" for n in numbers], pa.string()),
            "vector": pa.FixedSizeListArray.from_arrays(values, DIMENSIONS),
        }
    )


def declare(mini, name, **request):
    """Declares vectors/ml/<name>, and returns its location."""
    catalog = namespace(mini)
    catalog.create_namespace(CreateNamespaceRequest(id=["vectors", "ml"], mode="ExistOk"))
    declared = catalog.declare_table(DeclareTableRequest(id=["vectors", "ml", name], **request))
    return declared.location


def write(mini, location, data, **options):
    return lance.write_dataset(data, location, storage_options=storage_options(mini), **options)


def fragmented(mini, name, fragments=10, each=10, **options):
    """A table in the catalog, written in one commit."""
    data = rows(0, fragments * each)
    return write(mini, declare(mini, name), data, max_rows_per_file=each, **options)


def append(dataset, times, each=1):
    """Adds rows in `times` commits, numbering on from the count."""
    first = dataset.count_rows()
    for start in range(first, first + times * each, each):
        dataset.insert(rows(start, start + each))


def latest(mini, dataset, **options):
    return lance.dataset(dataset.uri, storage_options=storage_options(mini), **options)


def ids(dataset):
    return sorted(dataset.to_table(columns=["id"])["id"].to_pylist())


def version_numbers(mini, dataset):
    return [version["version"] for version in latest(mini, dataset).versions()]


def fragment_count(mini, dataset):
    return len(latest(mini, dataset).get_fragments())


def unindexed_rows(dataset):
    names = [index.name for index in dataset.describe_indices()]
    return {name: dataset.stats.index_stats(name)["num_unindexed_rows"] for name in names}


def directory(mini, dataset):
    return mini.data / "buckets" / dataset.uri.removeprefix("s3://")


def files(mini, dataset):
    top = directory(mini, dataset)
    return {str(path.relative_to(top)) for path in top.rglob("*") if path.is_file()}


def stray_files(mini, dataset):
    """The data and index files that no version refers to."""
    used, current = set(), latest(mini, dataset)
    for number in version_numbers(mini, dataset):
        version = current.checkout_version(number)
        used |= {file.path for it in version.get_fragments() for file in it.metadata.files}
        used |= {it.uuid for index in version.describe_indices() for it in index.segments}
    paths = [path.split("/") for path in files(mini, dataset)]
    return [path for path in paths if path[0] in ("data", "_indices") and path[1] not in used]


def replace(mini, dataset, path, body):
    key = f"{dataset.uri.removeprefix('s3://vectors/')}/{path}"
    aws(mini).put_object(Bucket="vectors", Key=key, Body=body)


def set_feature_flag(mini, dataset, field, bit):
    """Rewrites the latest manifest as a later Lance might. Field 9 is readers', 10 writers'."""
    path = min(it for it in files(mini, dataset) if it.endswith(".manifest"))
    old = (directory(mini, dataset) / path).read_bytes()
    (start,) = struct.unpack("<Q", old[-16:-8])
    message = old[start + 4 : -16] + bytes([field << 3, *[0x80] * (bit // 7), 1 << bit % 7])
    replace(
        mini, dataset, path, old[:start] + struct.pack("<I", len(message)) + message + old[-16:]
    )


def maintain(mini, *arguments, status=0, env=None):
    """Runs `mini maintain`, and returns its output with single spaces."""
    done = run_mini("maintain", f"-dir={mini.data}", *arguments, env=env)
    assert done.returncode == status, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


def api(mini, route, body=None, **query):
    url = f"{mini.url('admin')}/api/v1/maintenance/{route}"
    reply = requests.request("GET" if body is None else "POST", url, params=query, json=body)
    assert reply.ok, reply.text
    return reply.json()


def history(mini, name):
    return api(mini, "history", id=f"vectors/{name}")["reports"]


def outcomes(report):
    return [(job["job"], job["outcome"]) for job in report["jobs"]]


def finish(mini, run):
    """Waits for a run on one table, and returns its report."""
    return eventually(lambda: api(mini, "progress", run=run)["reports"])[0]


def compacting(mini, control, name):
    """Starts a run, and yields its id while the compaction is about to write its first file."""
    return control.paused_at("engine.put.file", lambda: api(mini, "run", {"id": name})["run"])


def after_quiet(control, check):
    """Moves the clock on, a quiet period at a time, until `check` holds. Returns its result."""

    def step():
        control.advance(QUIET_SECONDS)
        return check()

    return eventually(step)


def let_the_scheduler_pass(mini, control, name):
    """Tables are taken in the order of their last writes, so all earlier ones have had a turn."""
    fragmented(mini, name)
    after_quiet(control, lambda: history(mini, f"ml/{name}"))
