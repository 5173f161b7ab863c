"""What the tests of the data operations share."""

import io

import lance
import lance_namespace as ln
import lancedb
import numpy as np
import pyarrow as pa
from clients import ANY_KEYS, REGION, namespace

T = ["vectors", "t"]
WORDS = ["red fox", "quick brown fox", "lazy dog", "brown dog runs", "foxes running"]


def remote(mini, uri="db://vectors", keys=ANY_KEYS, path=""):
    return lancedb.connect(
        uri,
        api_key=":".join(keys),
        region=REGION,
        host_override=mini.url("lance") + path,
        client_config={"retry_config": {"retries": 0}},
    )


def vector_column(values):
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def vector(id):
    return np.random.default_rng(id).random(8, np.float32)


def sample(first=0, end=300):
    """The same row for the same id. No two texts are equally long, so no two scores tie."""
    ids = range(first, end)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "text": [WORDS[id % 5] + " pad" * (id // 5) for id in ids],
            "labels": [[f"l{id % 3}", f"m{id % 7}"] for id in ids],
            "vector": vector_column(np.stack([vector(id) for id in ids])),
        }
    )


def ipc(table, rows_per_batch=None, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=rows_per_batch)
    return sink.getvalue()


def create(mini, data, id=T, keys=None, **fields):
    """Creates a table through the spec's client, and returns that client."""
    ns = namespace(mini, keys=keys)
    ns.create_table(ln.CreateTableRequest(id=id, **fields), ipc(data))
    return ns


def request_for(id=T, vector=None, k=1000, **fields):
    key = "multi_vector" if np.ndim(vector) == 2 else "single_vector"
    vector = {} if vector is None else {key: np.asarray(vector).tolist()}
    return ln.QueryTableRequest.from_dict({"id": id, "k": k, "vector": vector, **fields})


def query(ns, **fields):
    return pa.ipc.open_file(ns.query_table(request_for(**fields)).data).read_all()


def ids(ns, **fields):
    return query(ns, **fields)["id"].to_pylist()


def dataset(ns, id=T):
    """The table as pylance reads it from S3, without the server's engine."""
    return lance.dataset(namespace_client=ns, table_id=id)
