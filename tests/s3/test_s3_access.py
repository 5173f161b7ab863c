"""Every S3 and STS operation against every kind of caller who must not run it."""

import re
import time

import pytest
import requests
from botocore import UNSIGNED, xform_name
from botocore.exceptions import ClientError
from bucket_helpers import Files, policy_text
from clients import ROOT, aws, eventually, identities_flag, keys_for, keys_of, namespace, refused
from lance_namespace import CreateNamespaceRequest, DeclareTableRequest
from mini_fixture import Mini

BUCKET = {"Bucket": "vectors"}
OBJECT = BUCKET | {"Key": "ml/t2/k"}
UPLOAD = OBJECT | {"UploadId": "filled in by the test"}
LISTING = BUCKET | {"Prefix": "ml/t2/"}
CORS = {"CORSRules": [{"AllowedOrigins": ["https://page.example"], "AllowedMethods": ["GET"]}]}
TAGS = {"TagSet": [{"Key": "a", "Value": "b"}]}
ROLE = {"RoleArn": "arn:aws:iam::000000000000:role/any", "RoleSessionName": "test"}
ARN = {"AccountId": "000000000000", "ResourceArn": "arn:aws:s3:::vectors"}
LOCK = {"ObjectLockEnabled": "Enabled"}
RULES = {"Rules": [{"Status": "Enabled", "Filter": {}, "Expiration": {"Days": 1}}]}
OWNERSHIP = {"Rules": [{"ObjectOwnership": "ObjectWriter"}]}
POLICY = policy_text(Files(None, "vectors").statement("Deny", "s3:GetObject", "/nothing"))
FOR_ADMINS = """get_bucket_policy get_bucket_policy_status get_public_access_block
    delete_bucket_policy delete_public_access_block delete_bucket_lifecycle delete_bucket_tagging
    delete_bucket_ownership_controls delete_bucket_encryption"""
FOR_READERS = """get_object_lock_configuration get_bucket_lifecycle_configuration get_bucket_tagging
    get_bucket_ownership_controls get_bucket_encryption get_bucket_accelerate_configuration
    get_bucket_logging get_bucket_notification_configuration get_bucket_replication
    get_bucket_request_payment get_bucket_website"""
BY_ID = ["analytics", "intelligent_tiering", "inventory", "metrics"]
# What a table bucket answers to someone who has the right, since it lacks the setting.
LACKING = "NoSuch.*(Configuration|Policy|TagSet)|.*NotFoundError|InvalidRequest|InvalidBucketState"

# For each operation: its arguments, aimed at the table t2, and who besides an admin may run it.
# "sibling" holds the keys of the table t, and "outsider" is the admin of another bucket.
OPERATIONS = {
    "list_buckets": ({}, "reader outsider sibling"),
    "head_bucket": (BUCKET, "reader sibling"),
    "get_bucket_location": (BUCKET, "reader sibling"),
    "get_bucket_versioning": (BUCKET, "reader sibling"),
    "create_bucket": (BUCKET, ""),
    "delete_bucket": (BUCKET, ""),
    "get_bucket_cors": (BUCKET, "reader"),
    "put_bucket_cors": (BUCKET | {"CORSConfiguration": CORS}, ""),
    "delete_bucket_cors": (BUCKET, ""),
    "list_objects": (LISTING, "reader"),
    "list_objects_v2": (LISTING, "reader"),
    "list_object_versions": (LISTING, "reader"),
    "list_multipart_uploads": (LISTING, "reader"),
    "get_object": (OBJECT, "reader"),
    "head_object": (OBJECT, "reader"),
    "get_object_attributes": (OBJECT | {"ObjectAttributes": ["ETag"]}, "reader"),
    "get_object_tagging": (OBJECT, "reader"),
    "put_object_tagging": (OBJECT | {"Tagging": TAGS}, ""),
    "delete_object_tagging": (OBJECT, ""),
    "put_object": (OBJECT, ""),
    "copy_object": (OBJECT | {"CopySource": "vectors/ml/t/k"}, ""),
    "delete_object": (OBJECT, ""),
    "delete_objects": (BUCKET | {"Delete": {"Objects": [{"Key": "ml/t2/k"}]}}, ""),
    "create_multipart_upload": (OBJECT, ""),
    "upload_part": (UPLOAD | {"PartNumber": 1}, ""),
    "upload_part_copy": (UPLOAD | {"PartNumber": 1, "CopySource": "vectors/ml/t/k"}, ""),
    "list_parts": (UPLOAD, ""),
    "complete_multipart_upload": (
        UPLOAD | {"MultipartUpload": {"Parts": [{"PartNumber": 1, "ETag": "x"}]}},
        "",
    ),
    "abort_multipart_upload": (UPLOAD, ""),
    "post_object": (OBJECT, ""),
    "get_object_acl": (OBJECT, "reader"),
    "put_object_acl": (OBJECT | {"ACL": "private"}, ""),
    "restore_object": (OBJECT | {"RestoreRequest": {"Days": 1}}, ""),
    "get_object_retention": (OBJECT, "reader"),
    "put_object_retention": (OBJECT | {"Retention": {}}, ""),
    "get_object_legal_hold": (OBJECT, "reader"),
    "put_object_legal_hold": (OBJECT | {"LegalHold": {"Status": "ON"}}, ""),
    "get_bucket_acl": (BUCKET, "reader sibling"),
    "put_bucket_acl": (BUCKET | {"ACL": "private"}, ""),
    "put_bucket_versioning": (BUCKET | {"VersioningConfiguration": {"Status": "Enabled"}}, ""),
    "put_object_lock_configuration": (BUCKET | {"ObjectLockConfiguration": LOCK}, ""),
    "put_bucket_lifecycle_configuration": (BUCKET | {"LifecycleConfiguration": RULES}, ""),
    "put_bucket_policy": (BUCKET | {"Policy": POLICY}, ""),
    "put_public_access_block": (BUCKET | {"PublicAccessBlockConfiguration": {}}, ""),
    "put_bucket_tagging": (BUCKET | {"Tagging": TAGS}, ""),
    "put_bucket_ownership_controls": (BUCKET | {"OwnershipControls": OWNERSHIP}, ""),
    "put_bucket_encryption": (BUCKET | {"ServerSideEncryptionConfiguration": {"Rules": [{}]}}, ""),
    **dict.fromkeys(FOR_ADMINS.split(), (BUCKET, "")),
    **dict.fromkeys(FOR_READERS.split(), (BUCKET, "reader")),
    **{f"list_bucket_{it}_configurations": (BUCKET, "reader") for it in BY_ID},
    **{f"get_bucket_{it}_configuration": (BUCKET | {"Id": "a"}, "reader") for it in BY_ID},
    "list_tags_for_resource": (ARN, "reader"),
    "tag_resource": (ARN | {"Tags": TAGS["TagSet"]}, ""),
    "untag_resource": (ARN | {"TagKeys": ["a", "b"]}, ""),
    "assume_role": (ROLE, "reader outsider"),
    "get_caller_identity": ({}, "reader outsider sibling"),
}
SERVICES = dict.fromkeys(["assume_role", "get_caller_identity"], "sts") | dict.fromkeys(
    ["list_tags_for_resource", "tag_resource", "untag_resource"], "s3control"
)


def vend(mini, identity, table):
    catalog = namespace(mini, keys=keys_for(identity))
    catalog.create_namespace(CreateNamespaceRequest(id=["vectors", "ml"], mode="ExistOk"))
    return catalog.declare_table(DeclareTableRequest(id=["vectors", "ml", table])).storage_options


def without_account_in_host(request, **_):
    request.url = request.url.replace(ARN["AccountId"] + ".", "")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    home = tmp_path_factory.mktemp("access")
    rights = {
        "admin": ["Admin"],
        "reader": ["Read:vectors", "List:vectors"],
        "outsider": ["Admin:files"],
    }
    flags = ["-tableBucket=vectors:LANCE", "-bucket=files", identities_flag(home, **rights)]
    mini = Mini(home, *flags, "-s3.iceberg.credentialDurationSeconds=1")
    expiring = vend(mini, "admin", "t2")
    mini.stop()
    mini.start(*flags)
    callers = {name: keys_for(name) for name in rights} | {
        "wrong": (keys_for("admin")[0], "not the secret"),
        "expired": keys_of(expiring),
        "sibling": keys_of(vend(mini, "admin", "t")),
    }
    clients = {
        (name, service, api): aws(mini, service, keys, api)
        for name, keys in callers.items()
        for service, api in [("s3", "s3"), ("s3", "lance"), ("sts", "s3"), ("s3control", "s3")]
    }
    for service in ["s3", "sts", "s3control"]:
        clients["nobody", service, "s3"] = aws(mini, service, signature_version=UNSIGNED)
    for client in clients.values():
        client.meta.events.register("before-sign.s3-control", without_account_in_host)
    eventually(lambda: time.time() > int(expiring["expires_at_millis"]) / 1000 + 0.1)
    yield clients
    mini.stop()


def outcome(client, operation, arguments):
    if operation == "post_object":
        signed = client.meta.config.signature_version != UNSIGNED
        bare = {"url": f"{client.meta.endpoint_url}/vectors", "fields": {"key": arguments["Key"]}}
        form = client.generate_presigned_post(**arguments) if signed else bare
        reply = requests.post(form["url"], form["fields"], files={"file": b"posted"})
        return "ok" if reply.ok else re.search("<Code>(.*)</Code>", reply.text)[1]
    try:
        errors = getattr(client, operation)(**arguments).get("Errors")
    except ClientError as error:
        code = error.response["Error"]["Code"]
        return "ok" if re.fullmatch(LACKING, code) else code
    return errors[0]["Code"] if errors else "ok"


def test_every_operation_has_a_row():
    s3 = re.findall(r'\.is\("(\w+)"', (ROOT / "src/api/s3/routes/mod.rs").read_text())
    sts = re.findall(r'Operation::new\("(\w+)"', (ROOT / "src/api/sts/lib.rs").read_text())
    assert sorted(map(xform_name, s3 + sts)) == sorted(OPERATIONS)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_only_those_with_the_right_get_through(world, operation):
    arguments, allowed = OPERATIONS[operation]
    admin, service = world["admin", "s3", "s3"], SERVICES.get(operation, "s3")
    for key in ["ml/t/k", "ml/t2/k"]:
        admin.put_object(**BUCKET, Key=key, Body=b"kept")
    admin.put_bucket_cors(**BUCKET, CORSConfiguration=CORS)
    if "UploadId" in arguments:
        arguments = arguments | {"UploadId": admin.create_multipart_upload(**OBJECT)["UploadId"]}

    codes = {"wrong": ("SignatureDoesNotMatch", "403"), "expired": ("ExpiredToken", "400")}
    for (name, its_service, api), client in world.items():
        if its_service == service and name != "admin":
            # A reply to HEAD has no body, and so no code but its status.
            expected = (
                ("ok",) if name in allowed.split() else codes.get(name, ("AccessDenied", "403"))
            )
            assert outcome(client, operation, arguments) in expected, (name, api)
    assert admin.get_object(**OBJECT)["Body"].read() == b"kept"
    assert outcome(world["admin", service, "s3"], operation, arguments) in (
        "ok",
        "BucketNotEmpty",
        "InvalidObjectState",
        "InvalidPart",
    )


def test_a_tables_keys_reach_nothing_beside_it(world):
    admin, s3, own = (
        world["admin", "s3", "s3"],
        world["sibling", "s3", "s3"],
        BUCKET | {"Key": "ml/t/k"},
    )
    admin.put_object(**OBJECT, Body=b"kept")
    s3.put_object(**own, Body=b"own")
    assert s3.list_objects_v2(**BUCKET, Prefix="ml/t/")["KeyCount"] == 1
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["vectors"]
    upload = own | {"UploadId": s3.create_multipart_upload(**own)["UploadId"], "PartNumber": 1}
    for call in [
        *[
            lambda p=prefix: s3.list_objects_v2(**BUCKET, Prefix=p)
            for prefix in ["", "ml/", "ml/t"]
        ],
        lambda: s3.put_object(**BUCKET, Key="ml/t"),
        lambda: s3.get_object(Bucket="files", Key="ml/t/k"),
        lambda: s3.copy_object(**own, CopySource="vectors/ml/t2/k"),
        lambda: s3.upload_part_copy(**upload, CopySource="vectors/ml/t2/k"),
    ]:
        with refused("AccessDenied"):
            call()
    with refused("NoSuchUpload"):
        s3.abort_multipart_upload(
            **own, UploadId=admin.create_multipart_upload(**OBJECT)["UploadId"]
        )
    with refused("NoSuchKey"):
        s3.get_object(**BUCKET, Key="ml/t/../t2/k")
    batch = s3.delete_objects(**BUCKET, Delete={"Objects": [{"Key": "ml/t/k"}, {"Key": "ml/t2/k"}]})
    assert (batch["Deleted"], batch["Errors"][0]["Key"]) == ([{"Key": "ml/t/k"}], "ml/t2/k")
    assert admin.get_object(**OBJECT)["Body"].read() == b"kept"
