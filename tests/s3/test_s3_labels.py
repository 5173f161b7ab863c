"""The settings that are only stored and echoed, and those that read as not configured."""

import pytest
from bucket_helpers import Files, tag_set
from clients import aws, refused

KMS = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "alias/own"}


@pytest.fixture
def files(mini):
    return Files(aws(mini))


def test_a_buckets_labels_outlive_a_restart_but_not_the_bucket(mini, files):
    tags = tag_set({"team": "<données>"})
    ownership = {"Rules": [{"ObjectOwnership": "ObjectWriter"}]}
    default = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "alias/own"}
    encryption = {
        "Rules": [{"ApplyServerSideEncryptionByDefault": default, "BucketKeyEnabled": True}]
    }
    files.put_bucket_tagging(Tagging={"TagSet": tags})
    files.put_bucket_ownership_controls(OwnershipControls=ownership)
    files.put_bucket_encryption(ServerSideEncryptionConfiguration=encryption)
    mini.stop()
    mini.start()
    assert files.get_bucket_tagging()["TagSet"] == tags
    assert files.get_bucket_ownership_controls()["OwnershipControls"] == ownership
    assert files.get_bucket_encryption()["ServerSideEncryptionConfiguration"] == encryption
    assert (KMS | {"BucketKeyEnabled": True}).items() <= files.put_object(Key="k").items()
    assert (
        files.put_object(Key="k", ServerSideEncryption="AES256")["ServerSideEncryption"] == "AES256"
    )

    files.delete("k"), files.delete_bucket()
    files.create_bucket(CreateBucketConfiguration={"Tags": tag_set({"new": "yes"})})
    assert files.get_bucket_tagging()["TagSet"] == tag_set({"new": "yes"})
    assert "ServerSideEncryption" not in files.put_object(Key="k")


def test_an_objects_labels_come_back_from_every_way_of_writing(mini, files):
    labels = KMS | {"StorageClass": "STANDARD_IA"}
    replies = [
        files.put_object(Key="put", Body=b"plain", **labels),
        files.upload("parts", b"x", **labels),
    ]
    files.put("copy")
    replies.append(files.copy_object(Key="copy", CopySource="files/copy", **labels))
    assert all(KMS.items() <= reply.items() for reply in replies)
    assert all(labels.items() <= files.head_object(Key=key).items() for key in files.current())
    assert {it["StorageClass"] for it in files.list_objects_v2()["Contents"] + files.listed()} == {
        "STANDARD_IA"
    }
    assert (mini.data / "buckets/files/put").read_bytes() == b"plain"
    files.copy_object(Key="fresh", CopySource="files/put")
    assert not labels.keys() & files.head_object(Key="fresh").keys()


def test_labels_that_aws_would_refuse_are_refused(files):
    for code, options in [
        ("InvalidArgument", {"ServerSideEncryption": "rot13"}),
        ("InvalidArgument", KMS | {"ServerSideEncryption": "AES256"}),
        ("InvalidStorageClass", {"StorageClass": "COLD"}),
    ]:
        with refused(code):
            files.put("k", **options)
    with refused("InvalidTag"):
        files.put_bucket_tagging(Tagging={"TagSet": tag_set({str(n): "" for n in range(51)})})
    assert files.current() == []


def test_an_acl_reads_as_the_owners_and_can_be_set_to_that(files):
    files.put("k")
    for get, put in [
        (files.get_bucket_acl, files.put_bucket_acl),
        (files.get_object_acl, files.put_object_acl),
    ]:
        target = {"Key": "k"} if get.func.__name__ == "get_object_acl" else {}
        acl = get(**target)
        [grant] = acl["Grants"]
        assert (grant["Permission"], grant["Grantee"]["ID"]) == ("FULL_CONTROL", acl["Owner"]["ID"])
        put(**target, ACL="private")
        put(**target, AccessControlPolicy={"Owner": acl["Owner"], "Grants": [grant]})
        with refused("NotImplemented"):
            put(**target, AccessControlPolicy={"Grants": [grant, grant | {"Permission": "READ"}]})


def test_a_setting_that_a_bucket_lacks_reads_as_in_aws(files):
    for code, name in [
        ("NoSuchBucketPolicy", "get_bucket_policy"),
        ("NoSuchTagSet", "get_bucket_tagging"),
        ("NoSuchWebsiteConfiguration", "get_bucket_website"),
        ("ObjectLockConfigurationNotFoundError", "get_object_lock_configuration"),
        ("OwnershipControlsNotFoundError", "get_bucket_ownership_controls"),
        ("ReplicationConfigurationNotFoundError", "get_bucket_replication"),
        ("ServerSideEncryptionConfigurationNotFoundError", "get_bucket_encryption"),
    ]:
        with refused(code):
            getattr(files, name)()
        with refused("NoSuchBucket"):
            getattr(Files(files.s3, "missing"), name)()
    for name in ["logging", "notification_configuration", "accelerate_configuration"]:
        assert list(getattr(files, f"get_bucket_{name}")()) == ["ResponseMetadata"]
    assert files.get_bucket_request_payment()["Payer"] == "BucketOwner"
    assert "InventoryConfigurationList" not in files.list_bucket_inventory_configurations()
