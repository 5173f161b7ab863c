"""Canned ACLs: what each opens, to whom, and what shuts it again."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import lance
import pytest
import requests
from botocore import UNSIGNED
from bucket_helpers import PART, Files, is_allowed, lose, policy_text, user
from clients import (
    aws,
    identities_flag,
    keys_for,
    keys_of,
    namespace,
    refused,
    snippets,
    storage_options,
)
from disks import fill
from iceberg_clients import iceberg
from iceberg_clients import rows as iceberg_rows
from lance_helpers import create_namespace, declare, register, rows
from transfer_helpers import succeeds
from wire import begin, reply_to

RIGHTS = {"admin": ["Admin"], "writer": ["Read", "Write"], "dropper": ["Write"], "ann": []}
ACLS = ["private", "authenticated-read", "public-read", "public-read-write"]
PUBLIC = {"ACL": "public-read"}
GROUPS = "http://acs.amazonaws.com/groups/global/"
ANYONE_READS = {"Grantee": {"Type": "Group", "URI": f"{GROUPS}AllUsers"}, "Permission": "READ"}
AS_IMAGE = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}
AS_ADMIN = dict(zip(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], keys_for("admin"), strict=True))


class World:
    """The bucket `files`, as each identity and as `nobody` sees it."""

    def __init__(self, start, tmp_path, *flags):
        self.flag = identities_flag(tmp_path, **RIGHTS)
        self.mini = start("-bucket=files,other", "-tableBucket=vectors:LANCE", self.flag, *flags)
        self.url = self.mini.url("s3") + "/files"
        self.nobody = Files(aws(self.mini, signature_version=UNSIGNED))
        for name in RIGHTS:
            setattr(self, name, Files(aws(self.mini, keys=keys_for(name))))

    def readers(self, key, version=None):
        """Those who can read it, of the two who have no right of their own."""
        return [it for it in ["ann", "nobody"] if is_allowed(getattr(self, it).read, key, version)]

    def is_public(self, key, version=None):
        readers = self.readers(key, version)
        assert readers in ([], ["ann", "nobody"])
        return bool(readers)

    def block(self, **settings):
        self.admin.put_public_access_block(PublicAccessBlockConfiguration=settings)

    def ownership(self, name):
        rules = {"Rules": [{"ObjectOwnership": name}]}
        self.admin.put_bucket_ownership_controls(OwnershipControls=rules)

    def post(self, key, signer=None, **fields):
        form = {"url": self.url, "fields": {"key": key, **fields}}
        if signer:
            conditions = [{name: value} for name, value in fields.items()]
            form = signer.generate_presigned_post(Key=key, Fields=fields, Conditions=conditions)
        return requests.post(form["url"], form["fields"], files={"file": b"posted"})

    def restart(self):
        self.mini.stop()
        self.mini.start(self.flag)

    def snapshot(self, *arguments):
        return succeeds(self.mini, "snapshot", *arguments, env=AS_ADMIN)


@pytest.fixture
def world(start, tmp_path):
    return World(start, tmp_path)


def groups_in(reply):
    owner, *others = reply["Grants"]
    assert (owner["Permission"], owner["Grantee"]["ID"]) == ("FULL_CONTROL", reply["Owner"]["ID"])
    return [(it["Grantee"]["URI"].removeprefix(GROUPS), it["Permission"]) for it in others]


def admitted(mini, method, path, **headers):
    """A request without keys whose rights have been checked, and whose one byte is still owed."""
    connection = begin(
        mini, method, path, {"Content-Length": 1, "Expect": "100-continue", **headers}
    )
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    return connection


def finished(connection):
    connection.sendall(b"x")
    return reply_to(connection).status


def test_the_manuals_example(world):
    [code] = snippets("docs/policies.md", "python")
    exec(code, {"s3": world.admin.s3})
    assert requests.get(f"{world.url}/logo.svg").content == b"<svg/>"


def test_every_way_to_set_an_acl_opens_the_object_to_its_group(world):
    admin = world.admin
    admin.put("source", b"body")
    for acl, readers, groups in [
        ("private", [], []),
        ("bucket-owner-full-control", [], []),
        ("authenticated-read", ["ann"], [("AuthenticatedUsers", "READ")]),
        ("public-read", ["ann", "nobody"], [("AllUsers", "READ")]),
        ("public-read-write", ["ann", "nobody"], [("AllUsers", "READ"), ("AllUsers", "WRITE")]),
    ]:
        admin.put("put", b"body", ACL=acl)
        admin.copy_object(Key="copy", CopySource="files/source", ACL=acl)
        admin.upload("parts", b"body", ACL=acl)
        assert world.post("form", admin, acl=acl).ok
        link = {"Bucket": "files", "Key": "link", "ACL": acl}
        url = admin.s3.generate_presigned_url("put_object", link)
        assert requests.put(url, b"body", headers={"x-amz-acl": acl}).ok
        admin.put("later"), admin.put_object_acl(Key="later", ACL=acl)
        document = {it: admin.get_object_acl(Key="put")[it] for it in ["Owner", "Grants"]}
        admin.put("grants"), admin.put_object_acl(Key="grants", AccessControlPolicy=document)
        for key in ["put", "copy", "parts", "form", "link", "later", "grants"]:
            assert world.readers(key) == readers, (acl, key)
            assert groups_in(admin.get_object_acl(Key=key)) == groups, (acl, key)
    assert requests.get(f"{world.url}/put").content == b"body"
    assert not world.is_public("source")


def test_a_public_object_can_be_read_and_nothing_more(world):
    world.admin.put("k", b"body", ACL="public-read-write", Tagging="a=b")
    world.admin.put("secret"), Files(world.admin.s3, "other").put("k")
    for files in [world.nobody, world.ann]:
        assert files.read("k", Range="bytes=1-2") == b"od"
        assert (
            "x-amz-tagging-count"
            not in files.head_object(Key="k")["ResponseMetadata"]["HTTPHeaders"]
        )
        assert (
            files.get_object_attributes(Key="k", ObjectAttributes=["ObjectSize"])["ObjectSize"] == 4
        )
        for call in [
            lambda it: it.put("k"),
            lambda it: it.delete("k"),
            lambda it: it.tags("k"),
            lambda it: it.tag("k", a="c"),
            lambda it: it.get_object_acl(Key="k"),
            lambda it: it.put_object_acl(Key="k", ACL="private"),
            lambda it: it.restore_object(Key="k", RestoreRequest={"Days": 1}),
            lambda it: it.copy_object(Key="copy", CopySource="files/k"),
            lambda it: it.current(),
            lambda it: it.head_bucket(),
            lambda it: it.s3.get_object(Bucket="other", Key="k"),
        ]:
            assert not is_allowed(call, files)
    replies = [requests.get(f"{world.url}/{key}") for key in ["secret", "missing"]]
    assert len({(it.status_code, it.text.split("<RequestId>")[0]) for it in replies}) == 1
    with refused("SignatureDoesNotMatch"):
        Files(aws(world.mini, keys=(keys_for("ann")[0], "wrong"))).read("k")


def test_an_acl_stays_with_its_version_and_passes_to_no_other(world):
    admin = world.admin
    admin.put("plain", **PUBLIC), admin.tag("plain", a="b")
    admin.copy_object(Key="copy", CopySource="files/plain")
    assert world.is_public("plain") and not world.is_public("copy")
    admin.put("plain")
    assert not world.is_public("plain")

    admin.put("k", b"first", **PUBLIC)
    second, third = admin.versioning().put("k", b"second"), admin.put("k", b"third", **PUBLIC)

    def public():
        return [world.is_public("k", it) for it in ["null", second, third, None]]

    assert public() == [True, False, True, True]
    assert (
        admin.put_object_acl(Key="k", VersionId=second, **PUBLIC)["ResponseMetadata"][
            "HTTPHeaders"
        ]["x-amz-version-id"]
        == second
    )
    admin.put_object_acl(Key="k", ACL="private")
    assert public() == [True, True, False, False]
    admin.delete("k", third)
    assert world.nobody.read("k") == b"second"
    admin.delete("k")
    assert public() == [True, True, False, False]


def test_a_read_is_judged_by_the_version_that_it_gets(world):
    for replace, status in [({}, 403), (PUBLIC, 200)]:
        world.admin.put("k", **PUBLIC)
        asked = {"x-amz-object-attributes": "ETag"}
        reading = admitted(world.mini, "GET", "/files/k?attributes", **asked)
        world.admin.put("k", b"other", **replace)
        assert finished(reading) == status


def test_a_buckets_acl_lets_its_group_list_and_reads_no_object(world):
    world.admin.put("k")
    for acl, listers in zip(ACLS, [[], ["ann"], ["ann", "nobody"], ["ann", "nobody"]], strict=True):
        world.admin.put_bucket_acl(ACL=acl)
        assert world.admin.get_bucket_policy_status()["PolicyStatus"]["IsPublic"] == bool(listers)
        for name in ["ann", "nobody"]:
            files = getattr(world, name)
            for call in [
                files.current,
                files.listed,
                files.list_multipart_uploads,
                files.head_bucket,
            ]:
                assert is_allowed(call) == (name in listers), (acl, name)
            with refused("NoSuchKey" if name in listers else "AccessDenied"):
                files.read("missing")
            assert is_allowed(files.put, f"by-{name}") == (acl == "public-read-write")
            for call in [files.get_bucket_acl, files.get_bucket_policy, files.delete_bucket]:
                assert not is_allowed(call)
            assert not is_allowed(files.put_bucket_acl, ACL="private")
        assert not world.is_public("k")
        with refused("NoSuchKey" if listers else "AccessDenied"):
            world.writer.read("missing")
    assert not is_allowed(world.nobody.s3.list_buckets)
    assert not is_allowed(Files(world.nobody.s3, "other").current)


def test_a_bucket_can_be_made_with_an_acl_which_goes_with_it(world):
    made, seen = Files(world.admin.s3, "made"), Files(world.nobody.s3, "made")
    made.create_bucket(**PUBLIC), made.create_bucket(**PUBLIC), made.create_bucket()
    assert groups_in(made.get_bucket_acl()) == [("AllUsers", "READ")] and seen.current() == []
    for files, acl in [(made, "private"), (world.admin, "public-read")]:
        with refused("BucketAlreadyOwnedByYou"):
            files.create_bucket(ACL=acl)
    made.delete_bucket(), made.create_bucket()
    assert not is_allowed(seen.current) and not is_allowed(world.nobody.current)


def test_a_guest_adds_objects_and_changes_none(world):
    admin, guest = world.admin, world.nobody
    admin.put_bucket_acl(ACL="public-read-write")
    admin.put("kept", b"kept"), admin.put("shown", b"shown", **PUBLIC)
    guest.put("put", b"put"), guest.upload("parts", PART, b"end", **PUBLIC)
    guest.copy_object(Key="copy", CopySource="files/shown")
    assert world.post("form", acl="public-read").ok
    assert [world.is_public(it) for it in ["put", "parts", "copy", "form"]] == [False, True] * 2
    guest.abort_multipart_upload(
        Key="a", UploadId=guest.create_multipart_upload(Key="a")["UploadId"]
    )

    upload = {"Key": "big", "UploadId": admin.create_multipart_upload(Key="big")["UploadId"]}
    parts = [{"PartNumber": 1, "ETag": admin.upload_part(**upload, PartNumber=1)["ETag"]}]
    for call in [
        lambda: guest.put("kept"),
        lambda: guest.upload("kept", b"x"),
        lambda: guest.copy_object(Key="kept", CopySource="files/shown"),
        lambda: guest.copy_object(Key="taken", CopySource="files/kept", **PUBLIC),
        lambda: guest.delete("kept"),
        lambda: guest.delete_objects(Delete={"Objects": [{"Key": "kept"}]}),
        lambda: guest.put_object_acl(Key="kept", **PUBLIC),
        lambda: guest.put("held", ObjectLockLegalHoldStatus="ON"),
        lambda: guest.upload_part(**upload, PartNumber=1),
        lambda: guest.list_parts(**upload),
        lambda: guest.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts}),
        lambda: guest.abort_multipart_upload(**upload),
    ]:
        assert not is_allowed(call)
    assert world.post("kept").status_code == 403 and admin.read("kept") == b"kept"

    writing = admitted(world.mini, "PUT", "/files/race")
    begun = {"Key": "race", "UploadId": guest.create_multipart_upload(Key="race")["UploadId"]}
    parts = [{"PartNumber": 1, "ETag": guest.upload_part(**begun, PartNumber=1)["ETag"]}]
    admin.put("race", b"first")
    with refused("PreconditionFailed"):
        guest.complete_multipart_upload(**begun, MultipartUpload={"Parts": parts})
    assert finished(writing) == 412 and admin.read("race") == b"first"

    world.dropper.put("put", b"by its own right")
    admin.versioning().delete("kept")
    admin.versioning("Suspended")
    assert not is_allowed(guest.put, "kept") and admin.read("kept", "null") == b"kept"


def test_only_who_may_read_an_object_may_publish_it(world):
    admin = world.admin
    admin.put("k")
    assert not is_allowed(world.dropper.put_object_acl, Key="k", **PUBLIC)
    world.dropper.put_object_acl(Key="k", ACL="private"), world.dropper.put("own", **PUBLIC)
    admin.policy(admin.statement("Deny", "s3:GetObject", Principal=user("writer")))
    assert not is_allowed(world.writer.put_object_acl, Key="k", **PUBLIC)
    admin.policy(admin.statement("Allow", "s3:PutObject", Principal=user("ann")))
    assert not is_allowed(world.ann.put, "k", **PUBLIC)
    link = admin.s3.generate_presigned_url("put_object", {"Bucket": "files", "Key": "k"})
    assert requests.put(link, headers={"x-amz-acl": "public-read"}).status_code == 403
    assert requests.put(f"{link}&x-amz-acl=public-read").status_code == 403
    form = admin.generate_presigned_post(Key="k")
    posted = requests.post(
        form["url"], form["fields"] | {"acl": "public-read"}, files={"file": b""}
    )
    assert posted.status_code == 403 and not world.is_public("k")

    admin.policy(admin.statement("Allow", "s3:PutObjectAcl", Principal=user("ann")))
    for files in [world.ann, world.writer]:
        admin.put("k"), files.put_object_acl(Key="k", **PUBLIC)
        assert world.is_public("k")


def test_a_policy_denies_what_an_acl_allows(world):
    admin = world.admin
    admin.put("k", **PUBLIC), admin.put("tagged", **PUBLIC, Tagging="a=b"), admin.put("secret")
    admin.put_bucket_acl(ACL="public-read-write")
    by_tag = {"Condition": {"StringEquals": {"s3:ExistingObjectTag/a": "b"}}}
    for effect, public in [("Deny", [True, False, False]), ("Allow", [True, True, False])]:
        admin.policy(admin.statement(effect, "s3:GetObject", **by_tag))
        assert [world.is_public(it) for it in ["k", "tagged", "secret"]] == public
    admin.policy(
        admin.statement("Deny", "s3:ListBucket", ""), admin.statement("Deny", "s3:PutObject")
    )
    assert not is_allowed(world.nobody.current) and not is_allowed(world.nobody.put, "new")
    assert not is_allowed(world.nobody.read, "missing")

    no_public = {"Condition": {"StringLike": {"s3:x-amz-acl": "public-*"}}}
    admin.policy(
        admin.statement("Deny", "s3:PutObjectAcl", **no_public),
        admin.statement("Deny", "s3:PutBucketAcl", "", **no_public),
    )
    for asked in [PUBLIC, {"AccessControlPolicy": {"Grants": [ANYONE_READS]}}]:
        assert not is_allowed(admin.put_object_acl, Key="secret", **asked)
        assert not is_allowed(admin.put_bucket_acl, **asked)


def test_temporary_keys_gain_nothing_beyond_their_bounds(world):
    world.admin.put("k", ACL="authenticated-read")
    sts = aws(world.mini, "sts", keys_for("ann"))

    def session(**options):
        role = {"RoleArn": "arn:aws:iam::000000000000:role/any", "RoleSessionName": "test"}
        keys = sts.assume_role(**role, **options)["Credentials"]
        return keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]

    narrow = policy_text({"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "*"})
    vended = declare(namespace(world.mini, keys=keys_for("admin")), ["vectors", "t"])
    all_keys = [session(), session(Policy=narrow), keys_of(vended.storage_options)]
    allowed = [is_allowed(Files(aws(world.mini, keys=it)).read, "k") for it in all_keys]
    assert allowed == [True, False, False]


def test_the_public_access_block_refuses_and_ignores_acls(world):
    admin = world.admin
    admin.put("k", **PUBLIC), admin.put("signed", ACL="authenticated-read")
    admin.put_bucket_acl(ACL="public-read-write")
    world.block(BlockPublicAcls=True)
    for acl in ACLS[1:]:
        for call in [
            lambda it: admin.put("new", ACL=it),
            lambda it: admin.copy_object(Key="new", CopySource="files/k", ACL=it),
            lambda it: admin.create_multipart_upload(Key="new", ACL=it),
            lambda it: admin.put_object_acl(Key="k", ACL=it),
            lambda it: admin.put_bucket_acl(ACL=it),
        ]:
            assert not is_allowed(call, acl)
    assert not is_allowed(admin.put_bucket_acl, AccessControlPolicy={"Grants": [ANYONE_READS]})
    assert world.post("new", admin, acl="public-read").status_code == 403
    assert world.is_public("k")

    world.block(IgnorePublicAcls=True)
    admin.put("new", **PUBLIC)
    assert not any(map(world.is_public, ["k", "signed", "new"]))
    assert not is_allowed(world.ann.current) and not is_allowed(world.nobody.put, "guest")
    assert groups_in(admin.get_object_acl(Key="k")) == groups_in(admin.get_bucket_acl()) == []

    world.block(RestrictPublicBuckets=True)
    assert world.is_public("new")
    admin.policy(admin.statement("Allow", "s3:GetObject", "/elsewhere"))
    assert world.readers("new") == ["ann"] and not is_allowed(world.nobody.current)


def test_enforced_ownership_disables_acls_until_it_is_lifted(world):
    admin = world.admin
    admin.put("k", **PUBLIC), admin.put_bucket_acl(**PUBLIC)
    for call in [
        lambda: world.ownership("BucketOwnerEnforced"),
        lambda: admin.s3.create_bucket(
            Bucket="new", ObjectOwnership="BucketOwnerEnforced", **PUBLIC
        ),
    ]:
        with refused("InvalidBucketAclWithObjectOwnership"):
            call()
    admin.put_bucket_acl(ACL="private"), world.ownership("BucketOwnerEnforced")
    assert not world.is_public("k") and groups_in(admin.get_object_acl(Key="k")) == []
    admin.put("new", ACL="bucket-owner-full-control"), admin.put("new", ACL="private")
    for call in [
        lambda: admin.put("new", **PUBLIC),
        lambda: admin.put_object_acl(Key="k", ACL="private"),
        lambda: admin.put_bucket_acl(**PUBLIC),
    ]:
        with refused("AccessControlListNotSupported"):
            call()
    world.ownership("ObjectWriter")
    assert world.is_public("k")


def test_what_is_no_canned_acl_is_refused_and_changes_nothing(world):
    admin = world.admin
    admin.put("k", b"kept")
    named = {"Grantee": {"Type": "CanonicalUser", "ID": "ann"}, "Permission": "READ"}
    others = [named, *(ANYONE_READS | {"Permission": it} for it in ["WRITE", "FULL_CONTROL"])]
    for code, asked in [
        ("InvalidArgument", {"ACL": "Public-Read"}),
        ("NotImplemented", {"GrantRead": "id=ann"}),
        ("UnexpectedContent", {"AccessControlPolicy": {"Grants": [ANYONE_READS]}, **PUBLIC}),
        ("MissingRequestBodyError", {}),
        ("NotImplemented", {"AccessControlPolicy": {"Grants": [ANYONE_READS, named]}}),
        *[("NotImplemented", {"AccessControlPolicy": {"Grants": [it]}}) for it in others],
    ]:
        with refused(code):
            admin.put_object_acl(Key="k", **asked)
        with refused(code):
            admin.put_bucket_acl(**asked)
    with refused("InvalidArgument"):
        admin.put("k", ACL="public")
    assert admin.read("k") == b"kept" and not world.is_public("k")
    assert not is_allowed(world.nobody.current)


def test_no_acl_opens_a_tables_files(start, tmp_path):
    (tmp_path / "folder").mkdir()
    world = World(start, tmp_path, f"-mount=shelf={tmp_path}/folder:rw")
    admin, keys = world.admin, keys_for("admin")
    for bucket in (Files(admin.s3, it) for it in ["vectors", "shelf"]):
        bucket.put("k", ACL="private"), bucket.put_bucket_acl(ACL="private")
        for call in [
            lambda it: it.put("k", **PUBLIC),
            lambda it: it.put_object_acl(Key="k", **PUBLIC),
            lambda it: it.put_bucket_acl(**PUBLIC),
        ]:
            with refused("AccessControlListNotSupported"):
                call(bucket)

    admin.put_bucket_acl(ACL="public-read-write")
    catalog, tables = namespace(world.mini, keys=keys), iceberg(world.mini, keys, "files")
    create_namespace(catalog, ["files", "ml"])
    declared = declare(catalog, ["files", "ml", "t"])
    with refused("AccessControlListNotSupported"):
        Files(aws(world.mini, keys=keys_of(declared.storage_options))).put("ml/t/k", **PUBLIC)
    tables.create_namespace("ns")
    table = tables.create_table("ns.a", iceberg_rows().schema)
    lance.write_dataset(
        rows(1), "s3://files/loose", storage_options=storage_options(world.mini, keys)
    )
    world.restart()
    for place in [
        "ml/t/",
        "ml/t.lance/",
        table.location().removeprefix("s3://files/") + "/",
        "loose/",
    ]:
        assert not is_allowed(world.nobody.put, f"{place}_versions/9.manifest"), place
    world.nobody.put("ml/t-beside")

    [published] = [it for it in admin.current() if it.startswith("loose/data/")]
    admin.put_object_acl(Key=published, **PUBLIC)
    assert world.is_public(published)
    register(catalog, ["files", "ml", "found"], "s3://files/loose")
    assert not any(map(world.is_public, admin.current()))
    assert groups_in(admin.get_object_acl(Key=published)) == []
    assert world.nobody.current() == admin.current()


def test_acls_survive_a_kill_and_a_snapshot_which_says_what_it_opens(world):
    admin = world.admin
    (
        admin.put("a", **PUBLIC),
        admin.put("b", **PUBLIC),
        admin.put("c"),
        admin.put_bucket_acl(**PUBLIC),
    )
    upload = {"Key": "d", "UploadId": admin.create_multipart_upload(Key="d", **PUBLIC)["UploadId"]}
    world.mini.process.kill(), world.restart()
    parts = [{"PartNumber": 1, "ETag": admin.upload_part(**upload, PartNumber=1)["ETag"]}]
    admin.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})

    def public():
        return [it for it in "abcd" if world.is_public(it)], is_allowed(world.nobody.current)

    assert public() == (["a", "b", "d"], True)
    world.snapshot("save", "s")
    admin.put_object_acl(Key="a", ACL="private"), admin.put_object_acl(Key="c", **PUBLIC)
    admin.put_bucket_acl(ACL="private")
    assert public() == (["b", "c", "d"], False)
    assert world.snapshot("restore", "s").splitlines()[2:] == [
        "Bucket files gets back the ACL public-read.",
        'Bucket files gets back objects with a public ACL: "a".',
    ]
    assert public() == (["a", "b", "d"], True)


def test_a_snapshot_whose_index_is_damaged_is_restored_with_its_objects_private(world):
    world.admin.put("k", b"body", **PUBLIC)
    world.snapshot("save", "s")
    world.admin.delete("k")
    with closing(sqlite3.connect(world.mini.data / "snapshots/s/index.db")) as db, db:
        db.execute("UPDATE objects SET attributes = substr(attributes, 2)")
    assert "its saved index is damaged" in world.snapshot("restore", "s")
    assert world.admin.read("k") == b"body" and not world.is_public("k")


@pytest.mark.parametrize("is_versioned", [False, True])
def test_an_object_whose_record_is_lost_or_whose_file_is_replaced_is_private(world, is_versioned):
    admin = world.admin.versioning() if is_versioned else world.admin
    admin.put("edited", b"shown", **PUBLIC), admin.put("k", b"body", **PUBLIC)
    assert world.is_public("edited")
    (world.mini.data / "buckets/files/edited").write_bytes(b"a secret")
    assert not world.is_public("edited") and admin.read("edited") == b"a secret"
    lose(world.mini, "index.db", world.flag)
    assert world.is_public("k") == is_versioned and not world.is_public("edited")
    world.mini.stop()
    for path in world.mini.data.glob("versions.db*"):
        path.unlink()
    lose(world.mini, "index.db", world.flag)
    assert not world.is_public("k") and admin.read("k") == b"body"


@pytest.mark.parametrize("is_versioned", [False, True])
def test_a_lost_catalog_opens_nothing_that_its_settings_kept_shut(world, is_versioned):
    admin = world.admin.versioning() if is_versioned else world.admin
    admin.put("k", b"body", **PUBLIC), admin.upload("parts", b"body", **PUBLIC)
    upload = {"Key": "d", "UploadId": admin.create_multipart_upload(Key="d", **PUBLIC)["UploadId"]}
    admin.put_bucket_acl(**PUBLIC), world.snapshot("save", "s")
    world.block(IgnorePublicAcls=True)
    lose(world.mini, "catalog.db", world.flag)

    def public():
        return [it for it in admin.current() if world.is_public(it)]

    assert public() == [] and not is_allowed(world.nobody.current)
    admin.put("new", **PUBLIC), admin.tag("k", a="b")
    parts = [{"PartNumber": 1, "ETag": admin.upload_part(**upload, PartNumber=1)["ETag"]}]
    admin.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
    assert public() == ["new"] and groups_in(admin.get_object_acl(Key="k")) == []
    admin.put_object_acl(Key="k", **PUBLIC), world.restart()
    assert public() == ["k", "new"]
    assert 'with a public ACL: "parts".' in world.snapshot("restore", "s")
    assert public() == ["k", "parts"]


def test_first_public_writes_at_once_are_all_public_and_may_make_their_bucket(start, tmp_path):
    world, keys = World(start, tmp_path, "-s3.autoCreateBucket"), [f"k{n}" for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda it: world.admin.put(it, **PUBLIC), keys))
    assert all(is_allowed(world.nobody.read, it) for it in keys)
    Files(world.admin.s3, "made").put("k", b"body", **PUBLIC)
    assert Files(world.nobody.s3, "made").read("k") == b"body"


def test_the_record_of_the_last_write_does_not_bring_back_an_acl(world):
    world.admin.put("k"), world.admin.put("k", b"body", **PUBLIC)
    world.admin.put_object_acl(Key="k", ACL="private")
    world.mini.stop()
    with closing(sqlite3.connect(world.mini.data / "index.db")) as db, db:
        assert db.execute("DELETE FROM objects").rowcount == 1
    world.mini.start(world.flag)
    assert not world.is_public("k") and world.admin.read("k") == b"body"


def test_on_a_full_disk_an_acl_is_what_its_reply_said(small_disk, tmp_path):
    world = World(small_disk, tmp_path)
    world.admin.put("k", **PUBLIC), world.admin.put_bucket_acl(**PUBLIC)
    fill(world.mini.data)
    url = world.admin.s3.generate_presigned_url(
        "put_object_acl", {"Bucket": "files", "Key": "k", "ACL": "private"}
    )
    status = requests.put(url, headers={"x-amz-acl": "private"}).status_code
    assert status in (200, 507) and world.is_public("k") == (status == 507)
    world.block(IgnorePublicAcls=True)
    assert not world.is_public("k") and not is_allowed(world.nobody.current)


def test_any_web_page_may_embed_a_public_object_and_no_other(world, mini):
    for files, url in [(world.admin, world.url), (Files(aws(mini)), mini.url("s3") + "/files")]:
        statuses = []
        for acl in ACLS[:3]:
            files.put("k", ACL=acl)
            statuses.append(requests.get(f"{url}/k", headers=AS_IMAGE).status_code)
        assert statuses == [403, 403, 200]
        files.put_bucket_acl(ACL="public-read-write")
        assert (
            requests.put(f"{url}/new", headers={"Origin": "https://a.example"}).status_code == 403
        )


def test_random_changes_open_just_what_a_model_says(world):
    rng, admin, versions, is_ignored = random.Random(30), world.admin.versioning(), {}, False
    for _ in range(60):
        acl, id = rng.choice(ACLS), rng.choice([None, *versions])
        match rng.choice(["put", "copy", "set", "set", "delete", "block"]) if id else "put":
            case "put":
                versions[admin.put("k", ACL=acl)] = acl
            case "copy":
                source = {"Bucket": "files", "Key": "k", "VersionId": id}
                versions[admin.copy_object(Key="k", CopySource=source)["VersionId"]] = "private"
            case "set":
                admin.put_object_acl(Key="k", VersionId=id, ACL=acl)
                versions[id] = acl
            case "delete":
                admin.delete("k", id), versions.pop(id)
            case "block":
                world.block(IgnorePublicAcls=(is_ignored := not is_ignored))
        latest = [*versions.values()][-1] if versions else "private"
        for asked, acl in [(None, latest), (id, versions.get(id, "private") if id else latest)]:
            expected = ["ann", "nobody"][: 0 if is_ignored else ACLS.index(acl)]
            assert world.readers("k", asked) == expected
