"""AssumeRole and GetCallerIdentity."""

import json
import os
import subprocess

import pytest
from clients import REGION, aws, identities_flag, keys_for, namespace, refused
from lance_namespace import ListNamespacesRequest
from lance_namespace.errors import PermissionDeniedError

ROLE = {"RoleArn": "arn:aws:iam::000000000000:role/etl", "RoleSessionName": "night"}


@pytest.fixture
def secured(start, tmp_path):
    return start("-bucket=files,other", identities_flag(tmp_path, ci=["Admin:files"]))


def assume(mini, keys=None, statements=None):
    policy = (
        {"Policy": json.dumps({"Version": "2012-10-17", "Statement": statements})}
        if statements
        else {}
    )
    session = aws(mini, "sts", keys or keys_for("ci")).assume_role(**ROLE, **policy)["Credentials"]
    return session["AccessKeyId"], session["SecretAccessKey"], session["SessionToken"]


def test_a_session_has_the_callers_rights_and_gives_no_further_keys(secured):
    keys = assume(secured)
    aws(secured, keys=keys).put_object(Bucket="files", Key="k")
    assert aws(secured, "sts", keys).get_caller_identity()["Arn"].endswith("assumed-role/etl/night")
    with refused("AccessDenied"):
        aws(secured, keys=keys).put_object(Bucket="other", Key="k")
    with refused("AccessDenied"):
        assume(secured, keys)
    for forged in [
        keys[:2],
        (*keys[:2], assume(secured)[2]),
        (*keys[:2], "e30." + keys[2].split(".")[1]),
    ]:
        with refused("InvalidToken"):
            aws(secured, keys=forged).list_buckets()


def test_the_aws_cli_calls_both(secured):
    def cli(*arguments):
        names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
        env = os.environ | dict(zip(names, keys_for("ci"), strict=True))
        command = [
            "aws",
            "--region",
            REGION,
            "--endpoint-url",
            secured.url("s3"),
            "sts",
            *arguments,
        ]
        return json.loads(subprocess.check_output(command, env=env))

    assert cli("get-caller-identity")["Arn"] == "arn:aws:iam::000000000000:user/ci"
    session = cli("assume-role", "--role-arn", ROLE["RoleArn"], "--role-session-name", "cli")
    assert session["Credentials"]["AccessKeyId"].startswith("ASIA")


@pytest.mark.parametrize("is_open", [False, True])
def test_a_session_policy_is_enforced(start, secured, is_open):
    mini = start("-bucket=files") if is_open else secured
    statements = [
        {
            "Effect": "Allow",
            "Action": ["s3:Get*", "s3:PutObject"],
            "Resource": "arn:aws:s3:::files/in/*",
        },
        {"Effect": "Deny", "Action": "s3:*", "Resource": "arn:aws:s3:::files/in/private*"},
        {
            "Effect": "Allow",
            "Action": "s3:ListBucket",
            "Resource": "arn:aws:s3:::files",
            "Condition": {"StringLike": {"s3:prefix": "in/*"}},
        },
    ]
    keys = assume(mini, statements=statements)
    s3 = aws(mini, keys=keys)
    s3.put_object(Bucket="files", Key="in/k", Body=b"x")
    assert s3.list_objects_v2(Bucket="files", Prefix="in/")["KeyCount"] == 1
    for call in [
        lambda: s3.delete_object(Bucket="files", Key="in/k"),
        lambda: s3.put_object(Bucket="files", Key="out"),
        lambda: s3.get_object(Bucket="files", Key="in/private"),
        lambda: s3.list_objects_v2(Bucket="files"),
        lambda: s3.delete_bucket(Bucket="files"),
    ]:
        with refused("AccessDenied"):
            call()
    with pytest.raises(PermissionDeniedError):
        namespace(mini, keys=keys).list_namespaces(ListNamespacesRequest(id=[]))


def test_a_restriction_that_cannot_be_enforced_is_refused(secured):
    allow = {"Effect": "Allow", "Action": "s3:*", "Resource": "*"}
    for extra in [
        {"Condition": {"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}}},
        {"NotResource": "arn:aws:s3:::files/private"},
        {"Resource": "arn:aws:s3:::files/${aws:username}/*"},
    ]:
        with refused("MalformedPolicyDocument"):
            assume(secured, statements=[allow | extra])
    with refused("ValidationError"):
        aws(secured, "sts", keys_for("ci")).assume_role(
            **ROLE, PolicyArns=[{"arn": "arn:aws:iam::aws:policy/x"}]
        )
