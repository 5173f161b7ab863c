"""A user's tests. They run outside the checkout, against the installed package and its plugin."""

import pytest
from mini_lakehouse import Server


def test_the_example():
    with Server(table_buckets={"vectors": "LANCE"}) as mini:
        table = mini.lancedb("vectors/ml").create_table("t", [{"id": 1, "vector": [0.1, 0.2]}])
        listing = mini.boto3().list_objects_v2(Bucket="vectors")
        assert table.count_rows() == 1
        assert any(it["Key"].startswith("ml/t/_versions/") for it in listing["Contents"])


def test_a_search_on_the_server(mini):
    rows = [{"id": n, "vector": [float(n), 1.0]} for n in range(10)]
    table = mini.lancedb("db://vectors").create_table("t", rows)
    assert [row["id"] for row in table.search([6.9, 1.0]).limit(2).to_list()] == [7, 6]
    assert type(table).__name__ == "RemoteTable"


@pytest.mark.parametrize("number", range(100))
def test_each_test_starts_clean(mini, number):
    s3 = mini.boto3()
    assert [it["Name"] for it in s3.list_buckets()["Buckets"]] == ["files", "vectors", "warehouse"]
    s3.put_object(Bucket="files", Key=str(number), Body=b"")
    assert [it["Key"] for it in s3.list_objects_v2(Bucket="files")["Contents"]] == [str(number)]
