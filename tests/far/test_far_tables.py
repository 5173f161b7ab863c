"""What a copy of a Lance table sends, refuses and survives. The far side is a second mini."""

import random
import signal

import lance
import lance_namespace as ln
import pyarrow as pa
import pytest
from clients import aws, eventually, lance_db, namespace
from far_helpers import KEYS, history, second_mini
from lance_helpers import ids_in, keys_under, rows
from transfer_helpers import complaint, opened, succeeds

EXPORT = ["export", "vectors/ml", "s3://prod/lake"]
IMPORT = ["import", "s3://prod/lake/t.lance", "vectors/ml"]
MANIFESTS = "prod/lake/t.lance/_versions/*"
LARGE = pa.table({"id": [1], "data": [random.Random(1).randbytes(11 << 20)]})


@pytest.fixture
def far():
    with second_mini() as it:
        yield it


def ours(mini):
    return opened(mini, "vectors/ml/t")


def make(mini, *ids):
    """With a version for each."""
    table = lance_db(mini, "/vectors/ml").create_table("t", rows(ids[0]))
    for id in ids[1:]:
        table.add(rows(id))


def clean_up(table):
    table.cleanup_old_versions(retain_versions=1)


def test_a_second_run_sends_only_what_is_new_and_a_dry_run_nothing(mini, far):
    make(mini, 1, 2)
    assert "Would export vectors/ml/t: 2 rows, version 2, 6 files" in far.succeeds(
        mini, *EXPORT, "-dry-run"
    )
    assert far.objects() == {}
    far.succeeds(mini, *EXPORT)
    ours(mini).insert(rows(3))
    ours(mini).tags.create("three", 3)
    with far.server.usage() as used:
        assert "4 files" in far.succeeds(mini, *EXPORT)
    assert used.requests["PutObject"] == 4
    assert history(far.open("lake/t.lance")) == history(ours(mini))

    far.open("lake/t.lance").insert(rows(4))
    before = keys_under(mini)
    assert "3 files" in far.succeeds(mini, *IMPORT, "-dry-run")
    assert "13 files" in far.succeeds(mini, *IMPORT[:2], "vectors/new", "-dry-run")
    assert keys_under(mini) == before
    assert namespace(mini).list_namespaces(ln.ListNamespacesRequest(id=["vectors"])).namespaces == [
        "ml"
    ]
    with far.server.usage() as used:
        assert "3 files" in far.succeeds(mini, *IMPORT)
    assert set(used.requests) == {"ListObjectsV2", "GetObject"}
    assert history(far.open("lake/t.lance")) == history(ours(mini))


@pytest.mark.parametrize("managed", ["true", "false"])
def test_latest_takes_what_one_version_reads(mini, far, managed):
    def blobs(*ids):
        fields = [pa.field("id", pa.int64()), lance.blob_field("blob")]
        data = lance.blob_array([bytes([it]) * 200_000 for it in ids])
        return pa.table([ids, data], schema=pa.schema(fields, {"lance.blob.managed": managed}))

    options = {"data_storage_version": "2.2", "enable_stable_row_ids": True}
    dropped = far.write("lake/t.lance", blobs(9), **options).get_fragments()[0].data_files()[0].path
    table = far.write("lake/t.lance", blobs(1, 2), mode="overwrite", **options)
    table.insert(blobs(3, 4))
    table.optimize.compact_files()
    table.create_scalar_index("id", "BTREE")
    table.delete("id = 1")
    table.tags.create("old", 1)
    table.create_branch("side").insert(blobs(5))

    far.succeeds(mini, *IMPORT, "-latest")
    copy = ours(mini)
    assert [it["version"] for it in copy.versions()] == [table.version]
    assert not [it for it in keys_under(mini) if dropped in it or "tree/" in it or "_refs/" in it]
    assert "ScalarIndexQuery" in copy.scanner(filter="id = 2").explain_plan()
    assert [it.read()[-1] for it in copy.take_blobs("blob", indices=[0, 1, 2])] == [2, 3, 4]

    copy.insert(blobs(6))
    far.succeeds(mini, *EXPORT)
    assert ids_in(far.open("lake/t.lance").to_table(["id"])) == [2, 3, 4, 6]
    far.succeeds(mini, *IMPORT)
    assert ids_in(ours(mini).checkout_version("old").to_table(["id"])) == [9]


def test_commits_that_the_source_lacks_stop_the_whole_run(mini, far):
    make(mini, 1, 2)
    far.succeeds(mini, *EXPORT)
    lance_db(mini, "/vectors/ml").create_table("another", rows(1))
    for id in [3, 4]:
        far.open("lake/t.lance").insert(rows(id))
    before = far.objects()
    refusal = "s3://prod/lake/t.lance has versions 3 to 4, which vectors/ml/t lacks"
    assert refusal in far.complaint(mini, *EXPORT)
    for id in [5, 6, 7]:
        ours(mini).insert(rows(id))
        assert refusal in far.complaint(mini, *EXPORT)
    clean_up(ours(mini))
    assert "which vectors/ml/t lacks" in far.complaint(mini, *EXPORT, "-latest")
    assert far.objects() == before
    assert "vectors/ml/t has version 5, which" in far.complaint(mini, *IMPORT)
    assert ids_in(ours(mini).to_table()) == [1, 2, 5, 6, 7]


def test_a_copy_is_known_after_its_version_has_been_cleaned_up(mini, far):
    make(mini, 1)
    far.succeeds(mini, *EXPORT)
    for id in [2, 3]:
        ours(mini).insert(rows(id))
    clean_up(ours(mini))
    far.succeeds(mini, *EXPORT)
    assert list(history(far.open("lake/t.lance"))) == [1, 3]
    for id in [4, 5]:
        far.open("lake/t.lance").insert(rows(id))
    clean_up(far.open("lake/t.lance"))
    far.succeeds(mini, *IMPORT)
    assert ids_in(ours(mini).to_table()) == [1, 2, 3, 4, 5]
    ours(mini).insert(rows(6))
    assert "vectors/ml/t keeps its version 6" in far.succeeds(mini, *IMPORT)


def test_a_tag_that_has_moved_is_not_overwritten(mini, far):
    make(mini, 1, 2)
    ours(mini).tags.create("best", 1)
    far.succeeds(mini, *EXPORT)
    ours(mini).tags.update("best", 2)
    assert "best.json points at another version" in far.succeeds(mini, *EXPORT)
    assert far.open("lake/t.lance").tags.get_version("best") == 1


@pytest.mark.parametrize("ids", [[2], [2, 3, 4]])
def test_a_far_commit_during_a_run_wins(mini, far, ids):
    make(mini, 1)
    far.succeeds(mini, *EXPORT)
    for id in ids:
        ours(mini).insert(rows(id))
    hold = far.server.fault("PutObject", key=MANIFESTS, do="hold", times=1)
    with far.running(mini, *EXPORT) as run:
        hold.wait_until_held()
        (writer := far.open("lake/t.lance")).insert(rows(9))
        hold.end()
        assert "something else has committed version 2" in run.communicate()[0]
    assert ids_in(far.open("lake/t.lance").to_table()) == [1, 9]
    writer.insert(rows(10))
    assert ids_in(far.open("lake/t.lance").to_table()) == [1, 9, 10]
    far.complaint(mini, *EXPORT)
    assert "histories differ" in far.complaint(mini, *IMPORT)
    assert ids_in(ours(mini).to_table()) == [1, *ids]


def test_a_second_export_that_is_killed_leaves_the_old_version_or_the_newest(mini, far):
    make(mini, 1)
    for done in range(3):
        far.succeeds(mini, "export", "vectors/ml", f"s3://prod/{done}")
    for id in [2, 3, 4]:
        ours(mini).insert(rows(id))
    for done in range(3):
        export = ["export", "vectors/ml", f"s3://prod/{done}"]
        hold = far.server.fault("PutObject", key="prod/*/_versions/*", do="hold", skip=done)
        with far.running(mini, *export):
            hold.wait_until_held()
            assert far.open(f"{done}/t.lance").version == (4 if done else 1)
        hold.end()
        far.succeeds(mini, *export)
        assert history(far.open(f"{done}/t.lance")) == history(ours(mini))


def test_a_table_that_is_made_there_during_a_run_wins(mini, far):
    make(mini, 1, 2, 3)
    hold = far.server.fault("PutObject", key="prod/*/data/*", do="hold", times=1)
    with far.running(mini, *EXPORT) as run:
        hold.wait_until_held()
        far.write("lake/t.lance", rows(9))
        hold.end()
        assert "something else has committed version 1" in run.communicate()[0]
    assert ids_in(far.open("lake/t.lance").to_table()) == [9]


@pytest.mark.parametrize("action", ["lost-reply", "reset-after", "conflict"])
def test_a_write_whose_reply_is_lost_is_known_for_ours(mini, far, action):
    lance_db(mini, "/vectors/ml").create_table("t", LARGE)
    rules = [
        far.server.fault("PutObject", key=MANIFESTS, do=action, times=1),
        far.server.fault("CompleteMultipartUpload", do=action, times=1),
        far.server.fault("CreateMultipartUpload", do="lost-reply", times=1),
    ]
    far.succeeds(mini, *EXPORT)
    assert [it.fired for it in rules] == [1, 1, 1]
    assert far.uploads() and far.loose_parts() == []
    assert far.open("lake/t.lance").to_table() == LARGE


def test_an_export_that_is_killed_at_any_write_leaves_no_table_or_the_new_one(mini, far):
    make(mini, 1, 2)
    ours(mini).tags.create("first", 1)
    for done in range(7):
        export = ["export", "vectors/ml", f"s3://prod/{done}"]
        hold = far.server.fault("PutObject", do="hold", skip=done)
        with far.running(mini, *export):
            hold.wait_until_held()
            eventually(lambda done=done: len(far.objects(f"{done}/")) == done)
            if done > 4:
                assert ids_in(far.open(f"{done}/t.lance").to_table()) == [1, 2]
            else:
                assert not far.objects(f"{done}/t.lance/_versions/")
        hold.end()
        far.succeeds(mini, *export)
        assert history(copy := far.open(f"{done}/t.lance")) == history(ours(mini))
        assert copy.tags.get_version("first") == 1


@pytest.mark.parametrize("killed", ["command", "server"])
def test_an_import_carries_on_within_a_file(mini, far, killed):
    far.write("lake/t.lance", LARGE)
    hold = far.server.fault("GetObject", key="prod/*/data/*", do="hold", skip=2)

    def parts():
        uploads = aws(mini).list_multipart_uploads(Bucket="vectors").get("Uploads", [])
        names = [{"Key": it["Key"], "UploadId": it["UploadId"]} for it in uploads]
        return [
            p for it in names for p in aws(mini).list_parts(Bucket="vectors", **it).get("Parts", [])
        ]

    with far.running(mini, *IMPORT) as run:
        eventually(lambda: len(parts()) == 2)
        if killed == "server":
            mini.process.kill()
            mini.stop()
            hold.end()
            assert "cannot reach the server" in run.communicate()[0]
            mini.start()
    hold.end()
    assert not [it for it in keys_under(mini) if "_versions" in it]
    count = far.server.fault("GetObject", key="prod/*/data/*", do="delay", delay="1ms")
    far.succeeds(mini, *IMPORT)
    assert count.fired == 1 and not parts()
    assert ours(mini).to_table() == LARGE


@pytest.mark.parametrize("is_needed", [True, False])
def test_a_killed_exports_parts_are_taken_up_or_freed(mini, far, tmp_path, is_needed):
    lance_db(mini, "/vectors/ml").create_table("t", LARGE)
    far.env["HOME"] = str(tmp_path)
    hold = far.server.fault("UploadPart", do="hold", skip=2)
    with far.running(mini, *EXPORT):
        hold.wait_until_held()
        [upload] = far.uploads()
        eventually(lambda: len(far.s3.list_parts(Bucket="prod", **upload).get("Parts", [])) == 2)
    hold.end()
    others = far.s3.create_multipart_upload(Bucket="prod", Key=upload["Key"])["UploadId"]
    if not is_needed:
        lance_db(mini, "/vectors/ml").create_table("t", rows(1), mode="overwrite")
        clean_up(ours(mini))
    with far.server.usage() as used:
        far.succeeds(mini, *EXPORT)
    assert used.requests.get("UploadPart", 0) <= is_needed
    assert far.open("lake/t.lance").to_table() == ours(mini).to_table()
    assert [it["UploadId"] for it in far.uploads()] == [others]
    assert not [it for it in tmp_path.rglob("*") if it.is_file()]


def test_an_interrupted_export_leaves_no_upload_behind(mini, far):
    lance_db(mini, "/vectors/ml").create_table("t", LARGE)
    hold = far.server.fault("UploadPart", do="hold", times=1)
    with far.running(mini, *EXPORT) as run:
        hold.wait_until_held()
        run.send_signal(signal.SIGINT)
        assert "the next run carries on" in run.communicate()[0]
    assert "Uploads" not in far.s3.list_multipart_uploads(Bucket="prod")


def test_an_import_goes_on_beside_a_far_writer_and_its_cleanup(mini, far):
    far.write("lake/t.lance", rows(1))
    hold = far.server.fault("GetObject", key="prod/*/data/*", do="hold", times=1)
    with far.running(mini, *IMPORT) as run:
        hold.wait_until_held()
        clean_up(far.write("lake/t.lance", rows(2), mode="overwrite"))
        hold.end()
        assert "version 2" in run.communicate()[0] and run.returncode == 0
    assert history(ours(mini)) == history(far.open("lake/t.lance"))


@pytest.mark.parametrize("change", ["drop", "restore"])
def test_an_import_stops_if_its_table_goes(mini, far, change):
    far.write("lake/t.lance", rows(1))
    succeeds(mini, "snapshot", "save", "empty")
    hold = far.server.fault("GetObject", key="prod/*/data/*", do="hold", times=1)
    with far.running(mini, *IMPORT) as run:
        hold.wait_until_held()
        eventually(lambda: keys_under(mini))
        if change == "drop":
            namespace(mini).drop_table(ln.DropTableRequest(id=["vectors", "ml", "t"]))
        else:
            succeeds(mini, "snapshot", "restore", "empty")
        hold.end()
        assert "has been dropped, or a snapshot restored" in run.communicate()[0]
    assert keys_under(mini) == []
    far.succeeds(mini, *IMPORT)
    assert ids_in(ours(mini).to_table()) == [1]


def test_a_table_that_cannot_stand_alone_is_refused(mini, far):
    table = far.write("lake/t.lance", rows(1))
    table.shallow_clone("s3://prod/clone.lance", 1, storage_options=far.options)
    assert "shallow clone" in far.complaint(mini, "import", "s3://prod/clone.lance", "vectors")
    [data] = far.objects("lake/t.lance/data/")
    far.s3.delete_object(Bucket="prod", Key=data)
    assert "is missing" in far.complaint(mini, *IMPORT)
    assert keys_under(mini) == []


def test_a_folder_of_tables_keeps_its_shape(mini, far):
    for path in ["a.lance", "eu/b.lance", "__manifest", "eu/a"]:
        far.write(f"lake/{path}", rows(1))
    far.s3.put_object(Bucket="prod", Key="lake/README.md", Body=b"x")
    said = far.succeeds(mini, "import", "s3://prod/lake", "vectors/ml")
    assert said.count("Imported") == 3 and "in no table" in said
    far.succeeds(mini, "export", "vectors", "s3://prod/out")
    tables = {it.split(".lance/")[0] for it in far.objects("out/")}
    assert tables == {"out/ml/a", "out/ml/eu/a", "out/ml/eu/b"}
    assert far.succeeds(mini, "import", "s3://prod/lake/*/?.lance", "vectors/b").count("Imp") == 1
    assert ids_in(opened(mini, "vectors/b/eu/b").to_table()) == [1]
    assert "names one" in far.complaint(mini, "export", "vectors", "s3://prod/one.lance")
    assert "format ICEBERG" in far.complaint(mini, "import", "s3://prod/lake", "warehouse/ml")


def test_a_mounted_table_is_exported_and_never_imported_to(start, far, tmp_path):
    lance.write_dataset(rows(1), tmp_path / "t.lance")
    mini = start(f"-mount=mine={tmp_path}")
    far.succeeds(mini, "export", "mine", "s3://prod/lake")
    far.open("lake/t.lance").insert(rows(2))
    assert "read-only" in far.complaint(mini, *IMPORT[:2], "mine")
    assert lance.dataset(tmp_path / "t.lance").version == 1


def test_a_table_is_registered_in_a_namespace(mini, far):
    make(mini, 1, 2)
    register = [*EXPORT, f"-catalog={far.server.lance_url}", "-namespace=prod/team/search"]
    assert "MINI_CATALOG_API_KEY" in far.complaint(mini, *register)
    assert far.objects() == {}
    far.env["MINI_CATALOG_API_KEY"] = ":".join(KEYS)
    assert "Would register" in far.succeeds(mini, *register, "-dry-run")
    register[2] = "s3://prod/lake/2027/a"
    assert "Registered s3://prod/lake/2027/a/t.lance as" in far.succeeds(mini, *register)
    assert "Registered" not in far.succeeds(mini, *register)
    register[2] = "s3://prod/lake/2027/b"
    assert "is the table at s3://prod/lake/2027/a/t.lance" in far.complaint(mini, *register)
    mini.stop()
    assert ids_in(far.server.lancedb("prod/team/search").open_table("t").to_arrow()) == [1, 2]


def test_a_folder_takes_a_dry_run_and_no_other_flag_of_a_bucket(mini, tmp_path):
    make(mini, 1)
    lance.write_dataset(rows(1), tmp_path / "u.lance")
    before = keys_under(mini)
    send, bring = (
        ["export", "vectors", tmp_path / "out"],
        ["import", tmp_path / "u.lance", "vectors"],
    )
    for command in [send, bring]:
        assert " files, " in succeeds(mini, *command, "-dry-run")
        assert "are for s3://" in complaint(mini, *command, "-latest")
    assert not (tmp_path / "out").exists() and keys_under(mini) == before
