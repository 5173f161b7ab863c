"""Short forms of boto3's calls on one bucket's versions and settings."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial

from botocore.exceptions import ClientError
from clients import eventually

PART = b"p" * (5 << 20)
LONG_AGO = {"Expiration": {"Date": "2020-01-01"}}


class Files:
    """Any other attribute is boto3's method of that name, with the bucket filled in."""

    def __init__(self, s3, name="files"):
        self.s3, self.name = s3, name

    def __getattr__(self, method):
        return partial(getattr(self.s3, method), Bucket=self.name)

    def versioning(self, status="Enabled"):
        self.put_bucket_versioning(VersioningConfiguration={"Status": status})
        return self

    def locking(self, **default):
        rule = {"Rule": {"DefaultRetention": default}} if default else {}
        configuration = {"ObjectLockEnabled": "Enabled", **rule}
        self.versioning().put_object_lock_configuration(ObjectLockConfiguration=configuration)
        return self

    def rules(self, *rules):
        filled = [{"Status": "Enabled", "Filter": {}} | rule for rule in rules]
        return self.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": filled})

    def statement(self, effect, action, path="/*", **more):
        """About anyone, unless `more` has a principal."""
        statement = {"Effect": effect, "Action": action, "Resource": self.arn(path)}
        return statement | ({} if "NotPrincipal" in more else {"Principal": "*"}) | more

    def arn(self, path=""):
        return f"arn:aws:s3:::{self.name}{path}"

    def policy(self, *statements):
        self.put_bucket_policy(Policy=policy_text(*statements))

    def put(self, key, body=b"", **options):
        """Returns the version's id, if it has one."""
        return self.put_object(Key=key, Body=body, **options).get("VersionId")

    def read(self, key, version=None, **options):
        return self.get_object(Key=key, **of_version(version), **options)["Body"].read()

    def delete(self, key, version=None, **options):
        return self.delete_object(Key=key, **of_version(version), **options)

    def upload(self, key, *bodies, **options):
        upload = {
            "Key": key,
            "UploadId": self.create_multipart_upload(Key=key, **options)["UploadId"],
        }
        parts = [
            {"PartNumber": n, "ETag": self.upload_part(**upload, PartNumber=n, Body=body)["ETag"]}
            for n, body in enumerate(bodies, 1)
        ]
        return self.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})

    def current(self):
        """The keys that a plain listing has."""
        return [it["Key"] for it in self.list_objects_v2().get("Contents", [])]

    def listed(self, **options):
        """All versions and markers, one to a page so that boto3 keeps their order."""
        pages = self.s3.get_paginator("list_object_versions").paginate(
            Bucket=self.name, **{"MaxKeys": 1} | options
        )
        return [
            it for page in pages for it in page.get("Versions", []) + page.get("DeleteMarkers", [])
        ]

    def history(self, key):
        """The bodies of a key's versions, the latest first, with None for a marker."""
        own = [it for it in self.listed(Prefix=key) if it["Key"] == key]
        return [self.read(key, it["VersionId"]) if "ETag" in it else None for it in own]

    def tags(self, key, version=None):
        return {
            it["Key"]: it["Value"]
            for it in self.get_object_tagging(Key=key, **of_version(version))["TagSet"]
        }

    def tag(self, key, version=None, **tags):
        return self.put_object_tagging(
            Key=key, **of_version(version), Tagging={"TagSet": tag_set(tags)}
        )


def of_version(version):
    return {"VersionId": version} if version else {}


def tag_set(tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def policy_text(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def user(name):
    return {"AWS": f"arn:aws:iam::000000000000:user/{name}"}


def in_seconds(seconds):
    return datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=seconds)


def retained(mode, seconds):
    return {"ObjectLockMode": mode, "ObjectLockRetainUntilDate": in_seconds(seconds)}


def is_allowed(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except ClientError as error:
        assert error.response["Error"]["Code"] in ("AccessDenied", "403"), error
        return False
    return True


def after_pass(files):
    """Returns once a whole pass of the lifecycle rules has run. Keys are taken in order."""
    for _ in range(2):
        rules = files.get_bucket_lifecycle_configuration()["Rules"]
        files.put("~last")
        files.rules(
            *[it for it in rules if it["ID"] != "last"],
            {"ID": "last", "Filter": {"Prefix": "~"}, **LONG_AGO},
        )
        eventually(lambda: "~last" not in files.current())


def archived(mini):
    """The files of old versions."""
    return [path for path in (mini.data / "versions").rglob("*") if path.is_file()]


def lose(mini, database, *flags):
    """Restarts the server without one of its databases."""
    mini.stop()
    for path in mini.data.glob(f"{database}*"):
        path.unlink()
    mini.start(*flags)
