"""A drop deletes what was there when it was decided, and nothing that came later."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import lance
import lance_namespace as ln
import pytest
from botocore.exceptions import ClientError
from clients import aws, eventually, namespace, refused, storage_options
from lance_helpers import (
    ML,
    create_namespace,
    declare,
    fails,
    ids_in,
    keys_under,
    post,
    read,
    rows,
    tables_in,
    write,
)

T = [*ML, "t"]


@pytest.fixture
def mini(start, control):
    mini = start("-tableBucket=vectors:LANCE", env=control.env)
    create_namespace(namespace(mini), ML)
    write(namespace(mini), T, 1, 2)
    return mini


def drop(mini, id=T):
    return namespace(mini).drop_table(ln.DropTableRequest(id=id))


def was_stored(s3, key):
    try:
        return bool(s3.put_object(Bucket="vectors", Key=key, Body=b"later"))
    except ClientError as error:
        assert error.response["Error"]["Code"] == "ServiceUnavailable"
        return False


def test_writes_are_kept_or_refused_while_a_killed_drop_is_finished(mini):
    data, s3 = mini.data / "buckets/vectors/ml/t/data", aws(mini)
    for n in range(10_000):
        (data / f"{n:05}").touch()
    with ThreadPoolExecutor() as pool:
        pool.submit(drop, mini)
        eventually(lambda: not (data / "00000").exists())
        mini.process.kill()
    mini.stop()
    mini.start()
    stored = [key for n in range(5) if was_stored(s3, key := f"ml/t/zz{n}")]
    eventually(lambda: not data.exists() and was_stored(s3, "ml/t/zzz"))
    assert keys_under(mini) == [*stored, "ml/t/zzz"]


def test_a_drop_under_way_refuses_writes_there_and_delays_nothing_else(mini, control):
    s3, ns = aws(mini), namespace(mini)
    upload = {"Bucket": "vectors", "Key": "ml/t/data/late"}
    upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
    part = {"PartNumber": 1, "ETag": s3.upload_part(**upload, PartNumber=1, Body=b"x")["ETag"]}
    with ThreadPoolExecutor() as pool:
        with control.paused_at("drop.delete_files", lambda: pool.submit(drop, mini)) as dropping:
            assert not was_stored(s3, "ml/t/k")
            with refused("ServiceUnavailable") as caught:
                s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})
            assert "still being dropped" in str(caught.value)
            assert was_stored(s3, "ml/t2/k")
            assert write(ns, T, 3).location != "s3://vectors/ml/t"
            declare(ns, [*ML, "other"])
            drop(mini, [*ML, "other"])
        dropping.result()
    assert was_stored(s3, "ml/t/k")
    assert (keys_under(mini, "ml/t/"), read(ns, T)) == (["ml/t/k"], [3])


@pytest.mark.parametrize("ended_by", ["repeating it", "time", "a restart"])
def test_a_failed_drop_ends_without_taking_the_next_table(mini, control, ended_by):
    control.arm("delete.unlink", "error", skip=1)
    with fails("INTERNAL"):
        drop(mini)
    if ended_by == "repeating it":
        # The server may have got there first.
        assert post(mini, T, "drop").status_code in (200, 404)
    elif ended_by == "time":
        control.advance(10)
    else:
        mini.stop()
        mini.start()
    eventually(lambda: was_stored(aws(mini), "ml/t/k"))
    assert keys_under(mini) == ["ml/t/k"]

    lance.write_dataset(rows(3), "s3://vectors/ml/t", storage_options=storage_options(mini))
    mini.stop()
    mini.start()
    written = lance.dataset("s3://vectors/ml/t", storage_options=storage_options(mini))
    assert ids_in(written.to_table()) == [3]


def test_a_table_copied_in_after_a_crash_is_spared_however_old_its_files(mini, control, tmp_path):
    lance.write_dataset(rows(7), tmp_path / "older")
    control.arm("drop.delete_files", "crash")
    with suppress(ln.LanceNamespaceError):
        drop(mini)
    mini.stop()
    place = mini.data / "buckets/vectors/ml/t"
    old_files = set((place / "data").iterdir())
    # The kernel's own clock, which dates files, may lag by some milliseconds.
    decided = (control.directory / "reached").stat().st_ctime_ns
    eventually(lambda: tmp_path.touch() or tmp_path.stat().st_ctime_ns > decided + 20_000_000)
    shutil.copytree(tmp_path / "older", place, dirs_exist_ok=True)

    mini.start()
    eventually(lambda: was_stored(aws(mini), "ml/t/k"))
    assert ids_in(lance.dataset(place).to_table()) == [7]
    assert not any(file.exists() for file in old_files)
    eventually(lambda: "put there or changed after its table was dropped" in mini.log.read_text())


def test_a_long_cascade_lets_other_changes_in_and_takes_what_joins_it(mini, control):
    ns = namespace(mini)
    for n in range(200):
        declare(ns, [*ML, f"empty{n}"])
    cascade = ln.DropNamespaceRequest(id=ML, behavior="Cascade")
    with ThreadPoolExecutor() as pool:
        begin = lambda: pool.submit(ns.drop_namespace, cascade)  # noqa: E731
        with control.paused_at("drop.delete_files", begin) as dropping:
            other = namespace(mini)
            write(other, [*ML, "joined"], 5)
            other.rename_table(
                ln.RenameTableRequest(id=T, new_table_name="left", new_namespace_id=["vectors"])
            )
        dropping.result()
    assert (tables_in(ns, ["vectors"]), read(ns, ["vectors", "left"])) == (["left"], [1, 2])
    assert keys_under(mini) == keys_under(mini, "ml/t/")
    with fails("NAMESPACE_NOT_FOUND"):
        tables_in(ns, ML)
