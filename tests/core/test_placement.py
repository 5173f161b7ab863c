"""A table's files are plain files, which a copy of the bucket takes along, or it is refused."""

import lance
import pytest
from clients import aws, namespace, storage_options
from iceberg_clients import iceberg, table_with
from lance_helpers import ML, create_namespace, declare, fails, read, rows, write
from pyiceberg.exceptions import BadRequestError


def overflow(mini):
    return sorted(key.read_text() for key in (mini.data / "overflow").rglob("*.key"))


def test_a_table_is_not_made_under_a_file(mini):
    s3, ns = aws(mini), namespace(mini)
    for bucket in ["vectors", "warehouse"]:
        s3.put_object(Bucket=bucket, Key="ml", Body=b"a note")
    create_namespace(ns, ML)
    with fails("INVALID_INPUT", "s3://vectors/ml is a file"):
        declare(ns, [*ML, "docs"])
    with fails("INVALID_INPUT", "s3://vectors/ml is a file"):
        declare(ns, ["vectors", "docs"], location="s3://vectors/ml/deep/down")
    with pytest.raises(BadRequestError, match="s3://warehouse/ml is a file"):
        table_with(iceberg(mini), "ml.docs")
    with pytest.raises(OSError, match="s3://vectors/ml is a file"):
        lance.write_dataset(
            rows(1), "s3://vectors/ml/direct.lance", storage_options=storage_options(mini)
        )
    assert overflow(mini) == []

    s3.delete_object(Bucket="vectors", Key="ml")
    write(ns, [*ML, "docs"], 1)
    assert lance.dataset(mini.data / "buckets/vectors/ml/docs").count_rows() == 1


@pytest.mark.parametrize("key", ["ml", "ml/docs"])
def test_a_file_that_comes_between_declaring_and_writing_is_named(mini, key):
    s3, ns = aws(mini), namespace(mini)
    create_namespace(ns, ML)
    declared = declare(ns, [*ML, "docs"])
    s3.put_object(Bucket="vectors", Key=key, Body=b"a note")
    with pytest.raises(OSError, match=f"s3://vectors/{key} is a file"):
        lance.write_dataset(rows(1), declared.location, storage_options=declared.storage_options)
    assert overflow(mini) == []


def test_other_keys_still_live_beside_their_directories(mini):
    s3, ns = aws(mini), namespace(mini)
    create_namespace(ns, ML)
    write(ns, [*ML, "docs"], 1)
    keys = ["a", "a/b", "ml", "ml/docs/", "ml/docs/data"]
    for key in keys:
        s3.put_object(Bucket="vectors", Key=key, Body=b"")
    assert (overflow(mini), read(ns, [*ML, "docs"])) == (keys[1:], [1])
