"""Terraform's AWS provider. With MINI_RECORD=1 this rewrites the calls that CI replays."""

import os
import shutil
import subprocess

import requests
from bucket_helpers import Files, tag_set
from clients import ROOT, aws
from recording import recording_proxy, save

FIXTURES = ROOT / "tests/fixtures/terraform"
KEYS = {"AWS_ACCESS_KEY_ID": "tool-key", "AWS_SECRET_ACCESS_KEY": "tool-secret"}


def test_apply_plan_change_and_destroy(start, tmp_path):
    mini, calls = start(env=KEYS), []
    assets = Files(aws(mini, keys=KEYS.values()), "assets")
    shutil.copy(FIXTURES / "main.tf", tmp_path)
    (tmp_path / "empty.tfrc").touch()

    # The provider puts buckets and the account before the host's name. Through the proxy, those
    # names need no resolver.
    with recording_proxy(mini, calls) as proxy:
        env = os.environ | KEYS | {
            "HTTP_PROXY": proxy,
            "CHECKPOINT_DISABLE": "1",
            "TF_CLI_CONFIG_FILE": str(tmp_path / "empty.tfrc"),
            "TF_VAR_endpoint": f"http://mini.localhost:{mini.ports['s3']}",
        }  # fmt: skip

        def terraform(*arguments):
            command = ["terraform", *arguments, "-no-color", "-input=false"]
            done = subprocess.run(
                command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=240
            )
            assert done.returncode == 0, done.stdout + done.stderr

        terraform("init", f"-plugin-dir={os.environ['TERRAFORM_PLUGINS']}")
        for team in ["data", "ml"]:
            options = [f"-var=team={team}", "-parallelism=1"]
            terraform("apply", "-auto-approve", *options)
            terraform("plan", "-detailed-exitcode", *options)
            assert assets.get_bucket_tagging()["TagSet"] == tag_set({team: "yes", "team": team})
            assert (
                requests.get(mini.url("s3") + "/assets/public/index.html").text == f"hello {team}"
            )
        assert len(assets.history("public/index.html")) == 2
        terraform("destroy", "-auto-approve", *options)

    assert assets.s3.list_buckets()["Buckets"] == []
    if os.environ.get("MINI_RECORD"):
        save([it for it in calls if it["service"] == "s3"], FIXTURES / "calls.jsonl")
