"""The engine in a plain bucket with versioning, locks and a policy."""

from bucket_helpers import Files
from clients import aws
from maintenance_helpers import append, fragmented, ids, latest, maintain, version_numbers


def test_a_cleanup_gets_past_no_lock_and_no_policy_stops_it(start):
    mini = start("-bucket=vectors")
    files = Files(aws(mini), "vectors").locking(Mode="COMPLIANCE", Days=1)
    table = fragmented(mini, "t")
    append(table, 12)
    before = {(it["Key"], it["VersionId"]): files.read(it["Key"]) for it in files.listed()}
    files.policy(files.statement("Deny", ["s3:PutObject", "s3:DeleteObject"]))

    maintain(mini)
    maintain(mini, "-retain=0s")
    assert len(version_numbers(mini, table)) == 5 and ids(latest(mini, table)) == list(range(112))
    assert sum(key not in files.current() for key, _ in before) >= 10
    assert {version: files.read(*version) for version in before} == before
    assert all("ObjectLockMode" in files.head_object(Key=key) for key in files.current())
