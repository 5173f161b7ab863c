"""Object lock: retention, legal holds, and what cannot get past them."""

import lance
import lance_namespace as ln
import pytest
from bucket_helpers import Files, in_seconds, is_allowed, lose, retained
from clients import aws, identities_flag, keys_for, namespace, refused
from iceberg_clients import iceberg
from iceberg_clients import rows as iceberg_rows
from lance_helpers import create_namespace, declare, rows

BYPASS = {"BypassGovernanceRetention": True}


@pytest.fixture
def files(start, control):
    files = Files(aws(mini := start(env=control.env)))
    files.create_bucket(ObjectLockEnabledForBucket=True)
    files.mini = mini
    return files


def retain(files, mode, seconds, **options):
    retention = {"Mode": mode, "RetainUntilDate": in_seconds(seconds)} if mode else {}
    return is_allowed(files.put_object_retention, Key="k", Retention=retention, **options)


def hold(files, status):
    files.put_object_legal_hold(Key="k", LegalHold={"Status": status})


@pytest.mark.parametrize("mode", ["GOVERNANCE", "COMPLIANCE"])
def test_a_retained_version_stays_until_its_time(files, control, mode):
    lock = retained(mode, 300)
    version = files.put("k", b"kept", **lock)
    assert lock.items() <= files.head_object(Key="k").items()
    files.put("k", b"newer"), files.delete("k")
    lose(files.mini, "index.db")
    assert not is_allowed(files.delete, "k", version)
    batch = files.delete_objects(Delete={"Objects": [{"Key": "k", "VersionId": version}]})
    assert "retained" in batch["Errors"][0]["Message"]
    assert files.history("k") == [None, b"newer", b"kept"]
    control.advance(301)
    files.delete("k", version)
    assert files.history("k") == [None, b"newer"]


def test_compliance_can_only_be_made_longer(files):
    version = files.put("k", **retained("COMPLIANCE", 300))
    for change in [("COMPLIANCE", 200), ("GOVERNANCE", 400), (None, 0)]:
        assert not retain(files, *change, **BYPASS)
    assert not is_allowed(files.delete, "k", version, **BYPASS)
    assert retain(files, "COMPLIANCE", 400)
    assert files.get_object_retention(Key="k")["Retention"]["RetainUntilDate"] > in_seconds(350)


def test_governance_gives_way_to_an_admin_who_asks(start, tmp_path):
    mini = start(
        "-bucket=files", identities_flag(tmp_path, admin=["Admin:files"], writer=["Read", "Write"])
    )
    admin, writer = (Files(aws(mini, keys=keys_for(name))) for name in ["admin", "writer"])
    admin.locking()
    version = writer.put("k", **retained("GOVERNANCE", 300))
    assert not retain(admin, "GOVERNANCE", 200) and not retain(writer, "GOVERNANCE", 200, **BYPASS)
    assert not is_allowed(writer.delete, "k", version, **BYPASS)
    assert retain(admin, "GOVERNANCE", 200, **BYPASS)
    admin.policy(admin.statement("Deny", "s3:BypassGovernanceRetention"))
    assert not is_allowed(admin.delete, "k", version, **BYPASS)
    admin.delete_bucket_policy()
    admin.delete("k", version, **BYPASS)
    assert admin.listed() == []


def test_a_legal_hold_yields_to_nothing_but_its_lifting(files):
    version = files.put("k")
    with refused("NoSuchObjectLockConfiguration"):
        files.get_object_legal_hold(Key="k")
    hold(files, "ON")
    lose(files.mini, "index.db")
    assert files.get_object_legal_hold(Key="k")["LegalHold"] == {"Status": "ON"}
    assert not is_allowed(files.delete, "k", version, **BYPASS)
    hold(files, "OFF")
    assert is_allowed(files.delete, "k", version)


def test_a_default_applies_to_every_way_of_writing_and_not_to_what_was_there(mini):
    files = Files(aws(mini))
    files.put("before")
    files.locking(Mode="GOVERNANCE", Days=2)
    mini.stop()
    mini.start()
    assert files.get_object_lock_configuration()["ObjectLockConfiguration"]["Rule"] == {
        "DefaultRetention": {"Mode": "GOVERNANCE", "Days": 2}
    }
    files.put("put"), files.upload("parts", b"x"), files.put("own", **retained("COMPLIANCE", 60))
    files.copy_object(Key="copy", CopySource="files/own")
    for key in ["put", "parts", "copy"]:
        head = files.head_object(Key=key)
        assert head["ObjectLockMode"] == "GOVERNANCE"
        assert in_seconds(86400) < head["ObjectLockRetainUntilDate"] < in_seconds(3 * 86400)
    assert files.head_object(Key="own")["ObjectLockMode"] == "COMPLIANCE"
    assert "ObjectLockMode" not in files.head_object(Key="before")
    files.put_object_legal_hold(Key="before", LegalHold={"Status": "ON"})
    lose(mini, "catalog.db")
    for call in [lambda: files.put("before"), lambda: files.delete("before", "null")]:
        assert not is_allowed(call)


def test_what_would_promise_a_lock_in_vain_is_refused(files):
    plain = Files(files.s3, "plain")
    plain.create_bucket()
    for code, call in [
        ("InvalidRequest", lambda: plain.put("k", **retained("COMPLIANCE", 60))),
        (
            "InvalidRequest",
            lambda: plain.create_multipart_upload(Key="k", ObjectLockLegalHoldStatus="ON"),
        ),
        ("BucketAlreadyOwnedByYou", lambda: plain.create_bucket(ObjectLockEnabledForBucket=True)),
        ("InvalidBucketState", lambda: files.versioning("Suspended")),
        ("InvalidArgument", lambda: files.put("k", **retained("COMPLIANCE", -60))),
        ("InvalidArgument", lambda: files.put("k", ObjectLockMode="COMPLIANCE")),
        ("InvalidRetentionPeriod", lambda: files.locking(Mode="COMPLIANCE", Years=101)),
        ("MalformedXML", lambda: files.locking(Mode="COMPLIANCE", Years=1, Days=1)),
    ]:
        with refused(code):
            call()
    assert plain.listed() == files.listed() == []


@pytest.mark.parametrize("bucket", ["vectors", "warehouse"])
def test_table_buckets_refuse_versioning_locks_and_rules(mini, bucket):
    files = Files(aws(mini), bucket)
    for call in [files.versioning, files.locking, lambda: files.rules({"Expiration": {"Days": 1}})]:
        with refused("InvalidRequest") as caught:
            call()
        assert "plain bucket" in str(caught.value)
    assert files.put("k") is None


def test_a_drop_and_a_purge_leave_every_locked_version(mini):
    files, catalog, tables = Files(aws(mini)), namespace(mini), iceberg(mini, warehouse="files")
    files.locking(Mode="COMPLIANCE", Days=1)
    create_namespace(catalog, ["files", "ml"])
    table = declare(catalog, ["files", "ml", "t"])
    lance.write_dataset(rows(1, 2), table.location, storage_options=table.storage_options)
    tables.create_namespace("ns")
    tables.create_table("ns.a", iceberg_rows().schema).append(iceberg_rows())
    before = {(it["Key"], it["VersionId"]): files.read(it["Key"]) for it in files.listed()}

    with pytest.raises(ln.LanceNamespaceError, match="Nothing was dropped"):
        catalog.drop_namespace(ln.DropNamespaceRequest(id=["files"], behavior="Cascade"))
    catalog.drop_table(ln.DropTableRequest(id=["files", "ml", "t"]))
    tables.purge_table("ns.a")
    assert files.current() == [] and len(before) > 5
    assert {version: files.read(*version) for version in before} == before
