"""Round trips through MinIO, SeaweedFS, and a second mini that is slow and fails."""

import gzip
import random
import shlex

import lancedb
import pyarrow as pa
import pytest
from clients import REGION, aws, duck, lance_db, snippets
from far_helpers import KEYS, breaking, history, minio, printed, seaweedfs, second_mini, snapshots
from iceberg_clients import duck_iceberg, iceberg, table_with
from lance_helpers import ids_in, rows
from lancedb.index import IvfFlat
from transfer_helpers import assert_is_whole, branched, complaint, opened, succeeds

FAULTS = ["lost-reply", "slow-down", "reset-before", "reset-after", "cut-body", "internal-error"]
# Three parts.
LARGE = random.Random(1).randbytes(11 << 20)


@pytest.fixture(scope="module", params=["minio", "seaweedfs", "mini"])
def far(request, tmp_path_factory):
    if request.param == "mini":
        with second_mini() as far, far.server.latency("s3-express", seed=1):
            yield far
    else:
        service = {"minio": minio, "seaweedfs": seaweedfs}[request.param]
        with service(tmp_path_factory.mktemp("far")) as far:
            yield far


def under_faults(far, mini, *arguments):
    """Only the command meets them, and only at a mini."""
    rules = [
        far.server.fault(do=action, probability=0.03, seed=seed)
        for seed, action in enumerate(FAULTS if far.server else [])
    ]
    try:
        return far.succeeds(mini, *arguments)
    finally:
        for rule in rules:
            rule.end()


def test_the_manuals_two_lines(mini, far, monkeypatch):
    there = lancedb.connect("s3://prod/lake", storage_options=far.options)
    docs = there.create_table("docs", rows(*range(300)))
    docs.tags.create("first", docs.version)
    docs.create_index("vector", config=IvfFlat(num_partitions=2))
    docs.delete("id = 42")
    before = far.objects("lake/")
    bring, send = (shlex.split(it)[1:] for it in snippets("docs/buckets.md", "sh")[0].splitlines())

    assert "299 rows" in under_faults(far, mini, *bring)
    assert far.objects("lake/") == before
    assert history(opened(mini, "vectors/ml/docs")) == history(far.open("lake/docs.lance"))

    db = lance_db(mini, "/vectors/ml")
    db.open_table("docs").add(rows(1000))
    db.create_table("draft", pa.table({"id": [1], "data": [LARGE]}))
    # After a rename, the name no longer tells where the files are.
    db.rename_table("draft", "large")
    expected = {name: history(opened(mini, f"vectors/ml/{name}")) for name in ["docs", "large"]}
    assert "3 files" in under_faults(far, mini, *send)
    assert far.objects("lake/").items() >= before.items()
    assert under_faults(far, mini, *send).count("nothing new") == 2
    mini.stop()

    assert {name: history(far.open(f"lake/{name}.lance")) for name in expected} == expected
    assert sorted(there.list_tables().tables) == ["docs", "large"]
    search = there.open_table("docs").search([42.1, 1.0]).nprobes(2).limit(2)
    assert "ANN" in search.explain_plan()
    assert [it["id"] for it in search.to_list()] == [43, 41]
    assert far.open("lake/docs.lance").checkout_version("first").count_rows() == 300
    for name, value in far.env.items():
        monkeypatch.setenv(name, value)
    counted = duck("lance").sql("SELECT count(*), max(id) FROM 's3://prod/lake/docs.lance'")
    assert counted.fetchall() == [(300, 1000)]


def test_branches_read_their_own_files_at_both_ends(mini, far):
    branched("s3://prod/first/t.lance", storage_options=far.options)
    under_faults(far, mini, "import", "s3://prod/first", "vectors/my ml")
    assert_is_whole(opened(mini, "vectors/my ml/t"))

    side = far.open("first/t.lance").create_branch("late")
    side.insert(rows(9))
    assert "points at another" not in under_faults(
        far, mini, "import", "s3://prod/first/", "vectors/my ml"
    )
    for key in far.objects("first/"):
        far.s3.delete_object(Bucket="prod", Key=key)
    under_faults(far, mini, "export", "vectors/my ml/t", "s3://prod/se cond/u.lance")
    again = far.succeeds(mini, "export", "vectors/my ml/t", "s3://prod/se cond/u.lance")
    assert "nothing new" in again and "points at another" not in again
    mini.stop()
    assert_is_whole(copy := far.open("se cond/u.lance"))
    assert ids_in(copy.checkout_version(("late", None)).to_table()) == [1, 2, 5, 9]


def test_a_table_of_many_files_is_listed_in_stretches(mini, far):
    # Its metadata makes the manifest as large as that of a table with thousands.
    table = rows(*range(24)).replace_schema_metadata({"padding": "x" * 70_000})
    far.write("many.lance", table, max_rows_per_file=1)
    assert "26 files" in under_faults(far, mini, "import", "s3://prod/many.lance", "vectors")
    assert opened(mini, "vectors/many").to_table() == table


def test_iceberg_goes_there_and_back(mini, far):
    table = table_with(iceberg(mini), "shop.orders", 1, 2)
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "first").commit()
    under_faults(far, mini, "export", "warehouse/shop", "s3://prod/ice")
    table.append(pa.table({"id": [3]}))
    table.delete("id = 1")
    said, expected = (
        under_faults(far, mini, "export", "warehouse/shop", "s3://prod/ice"),
        snapshots(table),
    )
    under_faults(far, mini, "import", printed(said), "warehouse/back")
    assert snapshots(iceberg(mini).load_table("back.orders")) == expected
    mini.stop()
    assert snapshots(far.iceberg(said)) == expected
    (lake := duck_iceberg()).sql(
        f"CREATE SECRET (TYPE s3, KEY_ID '{KEYS[0]}', SECRET '{KEYS[1]}', REGION '{REGION}', "
        f"ENDPOINT '{far.url.removeprefix('http://')}', URL_STYLE 'path', USE_SSL false)"
    )
    assert lake.sql(f"FROM iceberg_scan('{printed(said)}') ORDER BY id").fetchall() == [(2,), (3,)]


def test_a_large_file_is_taken_up_after_a_broken_connection(mini, far, tmp_path):
    aws(mini).put_object(Bucket="files", Key="large", Body=LARGE)
    export = ["export", "files", "s3://prod/taken-up"]
    # Enough for at least one part, however the three share the line, and too little for all.
    with breaking(far.url, len(LARGE) - 1000) as line:
        env = far.env | {
            "AWS_ENDPOINT_URL": line.url,
            "AWS_MAX_ATTEMPTS": "1",
            "HOME": str(tmp_path),
        }
        assert "no answer" in complaint(mini, *export, env=env)
        assert far.objects("taken-up/") == {}
        line.mend()
        succeeds(mini, *export, env=env)
    assert 0 < line.sent < len(LARGE)
    assert far.s3.get_object(Bucket="prod", Key="taken-up/large")["Body"].read() == LARGE
    assert far.loose_parts() == []


def test_objects_keep_their_names_and_headers(mini, far):
    headers = {
        "ContentType": "text/csv; charset=utf-8",
        "ContentEncoding": "gzip",
        "CacheControl": "no-cache",
        "ContentDisposition": 'attachment; filename="a b.csv"',
        "ContentLanguage": "de",
        "Metadata": {"owner": "ml team"},
    }
    bodies = {"a b+c%20&.txt": gzip.compress(b"x"), "deep/é/名.bin": LARGE, "empty": b""}
    for name, body in bodies.items():
        far.s3.put_object(Bucket="prod", Key=f"raw/{name}", Body=body, **headers)
    far.s3.put_object(Bucket="prod", Key="raw-not/this", Body=b"x")

    assert "3 files" in under_faults(far, mini, "import", "s3://prod/raw", "files/in")
    assert "nothing new" in under_faults(far, mini, "import", "s3://prod/raw", "files/in")
    assert "3 files" in under_faults(far, mini, "export", "files/in", "s3://prod/back")
    assert "nothing new" in under_faults(far, mini, "export", "files/in", "s3://prod/raw")
    for s3, bucket, prefix in [(aws(mini), "files", "in"), (far.s3, "prod", "back")]:
        for name, body in bodies.items():
            found = s3.get_object(Bucket=bucket, Key=f"{prefix}/{name}")
            found["Metadata"] = {key.lower(): it for key, it in found["Metadata"].items()}
            assert found["Body"].read() == body
            assert {name: found.get(name) for name in headers} == headers
    assert far.loose_parts() == []


def test_a_refusal_says_what_to_do(mini, far):
    assert "has no bucket absent" in far.complaint(mini, "import", "s3://absent/t", "vectors")
    assert "nothing at s3://prod/no" in far.complaint(mini, "import", "s3://prod/no", "vectors")
    for name, meaning in [
        ("AWS_ACCESS_KEY_ID", "does not know the keys in AWS_ACCESS_KEY_ID"),
        ("AWS_SECRET_ACCESS_KEY", "the secret is wrong"),
    ]:
        wrong = type(far)(far.url)
        wrong.env[name] = "mistaken"
        assert meaning in wrong.complaint(mini, "import", "s3://prod/lake", "vectors")
