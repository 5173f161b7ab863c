"""The calls that `outside/test_terraform.py` recorded still get the answers that Terraform took."""

from clients import ROOT, aws
from recording import replay


def test_terraforms_apply_change_and_destroy(start):
    mini = start()
    calls = replay(mini, ROOT / "tests/fixtures/terraform/calls.jsonl")
    assert {"/", "/?acl=", "/?lifecycle=", "/?policy="} <= {
        it["target"] for it in calls if it["method"] == "PUT"
    }
    assert aws(mini).list_buckets()["Buckets"] == []
