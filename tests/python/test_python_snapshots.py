"""Snapshots through the Python package."""

import pytest
from bucket_helpers import Files
from mini_lakehouse import AdminError, Identity, Server


@pytest.mark.parametrize(
    "flags", [[], ["-admin.password=p w"], ["--admin.user", "me", "-admin.password", "é"]]
)
def test_the_owner_of_a_server_goes_back_and_forth(flags):
    with Server(buckets=["files"], flags=flags) as mini:
        s3 = mini.boto3()
        s3.put_object(Bucket="files", Key="k", Body=b"one")
        mini.snapshot("one")
        assert mini.reset() == "auto-1" and "Contents" not in s3.list_objects_v2(Bucket="files")
        assert mini.restore("one", save=False) is None
        assert s3.get_object(Bucket="files", Key="k")["Body"].read() == b"one"
        mini.delete_snapshot("auto-1")
        assert mini.snapshots() == ["one"]
        with pytest.raises(AdminError, match="no snapshot"):
            mini.restore("two")


def test_a_restore_warns_of_what_it_opens():
    with Server(buckets=["files"]) as mini:
        files = Files(mini.boto3())
        files.policy(files.statement("Allow", "s3:GetObject"))
        mini.snapshot("one")
        files.delete_bucket_policy()
        with pytest.warns(UserWarning, match="Bucket files becomes public"):
            mini.restore("one")


def test_an_admins_secret_may_be_any_text():
    with Server(identities=[Identity("root", secret_key="秘密")]) as mini:
        mini.snapshot("one")
        assert mini.snapshots() == ["one"]


def test_only_an_admin_may():
    with Server(identities=[Identity("root"), Identity("writer", ["Write"])]) as mini:
        mini.snapshot("one")
        with pytest.raises(AdminError, match="Admin") as caught:
            mini.acting_as("writer").reset()
        assert caught.value.status == 403
