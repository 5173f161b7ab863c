"""Terraform's AWS provider. With MINI_RECORD=1 this rewrites the calls that CI replays."""

import os

import pytest
import requests
from bucket_helpers import Files, tag_set
from catalog_recording import recorded
from clients import aws
from iceberg_clients import iceberg, ids_in, rows
from recording import recording_proxy, save
from terraform_cli import FIXTURES, KEYS, terraform_in


def test_apply_plan_change_and_destroy(start, tmp_path):
    mini, calls = start(env=KEYS), []
    assets = Files(aws(mini, keys=KEYS.values()), "assets")

    # The provider puts buckets and the account before the host's name. Through the proxy, those
    # names need no resolver.
    with recording_proxy(mini, calls) as proxy:
        endpoint = f"http://mini.localhost:{mini.ports['s3']}"
        terraform = terraform_in(tmp_path, "main.tf", HTTP_PROXY=proxy, TF_VAR_endpoint=endpoint)
        for team in ["data", "ml"]:
            options = [f"-var=team={team}", "-parallelism=1"]
            terraform("apply", "-auto-approve", *options)
            terraform("plan", "-detailed-exitcode", *options)
            assert assets.get_bucket_tagging()["TagSet"] == tag_set({team: "yes", "team": team})
            assert (
                requests.get(mini.url("s3") + "/assets/public/index.html").text == f"hello {team}"
            )
            for path in ["/site", "/site/logo.svg"]:
                assert requests.get(mini.url("s3") + path).ok == (team == "data")
        assert len(assets.history("public/index.html")) == 2
        terraform("destroy", "-auto-approve", *options)

    assert assets.s3.list_buckets()["Buckets"] == []
    if os.environ.get("MINI_RECORD"):
        save([it for it in calls if it["service"] == "s3"], FIXTURES / "calls.jsonl")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("keys", [{}, KEYS], ids=["open", "secured"])
def test_a_table_bucket_with_tables(start, tmp_path, keys):
    mini = start(env=keys)
    with recorded(mini, None if keys else "terraform", api="s3") as url:
        terraform = terraform_in(tmp_path, "tables/main.tf", TF_VAR_endpoint=url)
        for team in ["data", "ml"]:
            options = [f"-var=team={team}", "-parallelism=1"]
            terraform("apply", "-auto-approve", *options)
            table = iceberg(mini, list(keys.values()), "lake").load_table(f"shop.orders_{team}")
            if keys:
                table.append(rows(1))
                assert ids_in(table) == ([1] if team == "data" else [1, 1])
            terraform("plan", "-detailed-exitcode", *options)
        terraform("destroy", "-auto-approve", *options)
    assert aws(mini, keys=KEYS.values()).list_buckets()["Buckets"] == []
