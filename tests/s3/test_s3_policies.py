"""Bucket policies and the public access block."""

import json

import lance_namespace as ln
import pytest
import requests
from botocore import UNSIGNED
from bucket_helpers import PART, Files, in_seconds, is_allowed, policy_text, retained, user
from clients import aws, identities_flag, keys_for, keys_of, namespace, refused, snippets
from lance_helpers import create_namespace, declare

RIGHTS = {"admin": ["Admin"], "writer": ["Read", "Write", "List", "Tagging"], "ann": [], "bob": []}


class World:
    """The bucket `files`, as each identity and as `nobody` sees it."""

    def __init__(self, mini):
        self.mini, self.url = mini, mini.url("s3") + "/files"
        self.nobody = Files(aws(mini, signature_version=UNSIGNED))
        for name in RIGHTS:
            setattr(self, name, Files(aws(mini, keys=keys_for(name))))
        self.statement, self.policy = self.admin.statement, self.admin.policy


@pytest.fixture
def world(start, tmp_path):
    return World(start("-bucket=files,other", identities_flag(tmp_path, **RIGHTS)))


def test_a_public_read_opens_those_keys_and_nothing_else(world, tmp_path):
    for key in ["public/k", "private/k"]:
        world.admin.put(key, b"body")
    assert not world.admin.get_bucket_policy_status()["PolicyStatus"]["IsPublic"]
    text = json.dumps(
        {"Statement": world.statement("Allow", "s3:GetObject", "/public/*")}, indent=3
    )
    world.admin.put_bucket_policy(Policy=text)
    world.mini.stop()
    world.mini.start(identities_flag(tmp_path, **RIGHTS))
    assert world.admin.get_bucket_policy()["Policy"] == text
    assert world.admin.get_bucket_policy_status()["PolicyStatus"]["IsPublic"]
    as_image = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}
    assert requests.get(f"{world.url}/public/k", headers=as_image).content == b"body"
    assert world.ann.read("public/k") == b"body"
    for files in [world.nobody, world.ann]:
        for call in [
            lambda it: it.read("private/k"),
            lambda it: it.read("public/missing"),
            lambda it: it.read("public/k", "0" * 32),
            lambda it: it.put("public/k"),
            lambda it: it.current(),
            lambda it: it.get_bucket_policy(),
        ]:
            assert not is_allowed(call, files)
    assert not is_allowed(world.nobody.s3.list_buckets)
    world.admin.delete_bucket_policy()
    assert not is_allowed(world.nobody.read, "public/k")


def test_each_user_gets_a_home_by_a_variable(world):
    home, users = "home/${aws:username}/*", {"AWS": [user("ann")["AWS"], user("bob")["AWS"]]}
    world.policy(
        world.statement("Allow", "s3:*Object", f"/{home}", Principal=users),
        world.statement(
            "Allow",
            "s3:ListBucket",
            "",
            Principal=users,
            Condition={"StringLike": {"s3:prefix": home}},
        ),
    )
    world.ann.put("home/ann/k"), world.bob.put("home/bob/k")
    assert world.ann.list_objects_v2(Prefix="home/ann/")["KeyCount"] == 1
    with refused("NoSuchKey"):
        world.admin.read("home/ann/missing")
    assert not is_allowed(world.ann.read, "home/bob/k") and not is_allowed(world.ann.current)
    assert not is_allowed(world.ann.copy_object, Key="home/ann/c", CopySource="files/home/bob/k")
    batch = world.ann.delete_objects(
        Delete={"Objects": [{"Key": "home/ann/k"}, {"Key": "home/bob/k"}]}
    )
    assert [it["Key"] for it in batch["Errors"]] == world.admin.current() == ["home/bob/k"]


def test_a_deny_binds_an_admin_who_can_still_take_it_back(world):
    everything = [world.admin.arn(), world.admin.arn("/*")]
    world.policy(world.statement("Deny", "s3:*", Resource=everything, NotPrincipal=user("writer")))
    world.writer.put("k")
    for call in [world.admin.current, world.admin.versioning, lambda: world.admin.read("k")]:
        assert not is_allowed(call)
    assert not is_allowed(world.admin.s3.copy_object, Bucket="other", Key="k", CopySource="files/k")
    assert world.admin.delete_objects(Delete={"Objects": [{"Key": "k"}]})["Errors"]
    world.admin.put_bucket_policy(Policy=world.admin.get_bucket_policy()["Policy"])
    world.admin.delete_bucket_policy()
    assert world.admin.current() == ["k"]


def test_a_deny_applies_on_an_open_server(mini):
    files = Files(aws(mini)).versioning()
    files.policy(files.statement("Deny", "s3:DeleteObjectVersion"))
    version = files.put("k")
    assert is_allowed(files.delete, "k") and not is_allowed(files.delete, "k", version)
    batch = files.delete_objects(Delete={"Objects": [{"Key": "k", "VersionId": version}]})
    assert batch["Errors"][0]["Code"] == "AccessDenied"


def test_attributes_come_with_reading_and_can_be_denied_alone(world):
    world.admin.put("k")
    target = {"Key": "k", "ObjectAttributes": ["ETag"]}
    public = world.statement("Allow", "s3:GetObject")
    world.policy(public, world.statement("Deny", "s3:GetObjectAttributes", Principal=user("ann")))
    assert is_allowed(world.bob.get_object_attributes, **target) and is_allowed(world.ann.read, "k")
    assert not is_allowed(world.ann.get_object_attributes, **target)


def test_the_manuals_policy_makes_a_folder_public(world):
    [text] = snippets("docs/policies.md", "json")
    world.admin.put_bucket_policy(Policy=text), world.admin.put("public/k")
    assert is_allowed(world.nobody.read, "public/k")


def test_an_allow_opens_no_setting_no_catalog_and_no_temporary_keys(world):
    catalog = namespace(world.mini, keys=keys_for("admin"))
    create_namespace(catalog, ["files", "ml"])
    vended = Files(
        aws(world.mini, keys=keys_of(declare(catalog, ["files", "ml", "t"]).storage_options))
    )
    role = {"RoleArn": "arn:aws:iam::000000000000:role/any", "RoleSessionName": "test"}
    keys = aws(world.mini, "sts", keys_for("ann")).assume_role(**role)["Credentials"]
    session = Files(
        aws(
            world.mini, keys=[keys[it] for it in ["AccessKeyId", "SecretAccessKey", "SessionToken"]]
        )
    )
    world.policy(
        world.statement("Allow", "s3:*", Resource=[world.admin.arn(), world.admin.arn("/*")])
    )

    assert is_allowed(world.nobody.put, "k") and is_allowed(vended.put, "ml/t/k")
    assert not is_allowed(vended.read, "k") and not is_allowed(session.read, "k")
    for files in [world.nobody, world.ann]:
        for call in [files.versioning, files.delete_bucket_policy, files.delete_bucket]:
            assert not is_allowed(call)
    for keys in [None, keys_for("ann")]:
        with pytest.raises(ln.LanceNamespaceError):
            declare(namespace(world.mini, keys=keys), ["files", "ml", "u"])
    assert requests.get(world.mini.url("admin") + "/download?bucket=files&key=k").status_code == 401


def test_every_operation_on_a_version_is_judged_by_that_versions_tags(world):
    world.admin.locking()
    lock = retained("GOVERNANCE", 600) | {"ObjectLockLegalHoldStatus": "OFF"}
    secret = world.admin.put("k", b"secret", Tagging="class=secret", **lock)
    shown = world.admin.put("k", b"shown", Tagging="class=open", **lock)
    upload = {"Key": "u", "UploadId": world.admin.create_multipart_upload(Key="u")["UploadId"]}
    later = {"Mode": "GOVERNANCE", "RetainUntilDate": in_seconds(700)}

    def outcomes(files, version):
        target = {"Key": "k", "VersionId": version}
        source = {"CopySource": {"Bucket": "files", **target}}
        calls = [
            *[
                (name, target)
                for name in ["get_object", "head_object", "get_object_acl", "get_object_tagging"]
            ],
            *[(name, target) for name in ["get_object_retention", "get_object_legal_hold"]],
            ("get_object_attributes", target | {"ObjectAttributes": ["ETag"]}),
            ("copy_object", {"Key": "copy"} | source),
            ("upload_part_copy", upload | source | {"PartNumber": 1}),
            ("put_object_acl", target | {"ACL": "private"}),
            ("put_object_retention", target | {"Retention": later}),
            ("put_object_legal_hold", target | {"LegalHold": {"Status": "OFF"}}),
            (
                "put_object_tagging",
                target | {"Tagging": {"TagSet": [{"Key": "class", "Value": "open"}]}},
            ),
            ("delete_object_tagging", target),
        ]
        return {is_allowed(getattr(files, name), **arguments) for name, arguments in calls}

    def tagged(value):
        return {"StringEquals": {"s3:ExistingObjectTag/class": value}}

    world.policy(
        world.statement("Allow", "s3:*", "/k", Condition=tagged("open")),
        world.statement(
            "Allow", ["s3:PutObject", "s3:PutObjectTagging"], "/copy", Principal=user("ann")
        ),
        world.statement("Allow", "s3:PutObject", "/u", Principal=user("ann")),
        world.statement("Deny", "s3:*", "/k", Principal=user("writer"), Condition=tagged("secret")),
    )
    for files in [world.ann, world.writer]:
        assert (outcomes(files, secret), outcomes(files, shown)) == ({False}, {True})
        world.admin.tag("k", shown, **{"class": "open"})


def test_conditions_on_what_a_write_asks_for_hold_however_it_asks(world):
    def deny(action, operator, key, value):
        return world.statement("Deny", action, Condition={operator: {key: value}})

    files = world.writer
    world.admin.locking().policy(
        deny("s3:PutObject", "StringNotEquals", "s3:x-amz-server-side-encryption", "AES256"),
        deny("s3:PutObject*", "ForAnyValue:StringEquals", "s3:RequestObjectTagKeys", "owner"),
        deny(
            "s3:PutObjectRetention",
            "NumericGreaterThan",
            "s3:object-lock-remaining-retention-days",
            2,
        ),
        deny("s3:PutObject", "StringLike", "s3:x-amz-copy-source", "files/no copy*"),
    )
    sse = {"ServerSideEncryption": "AES256"}
    assert is_allowed(files.put, "no copy", **sse) and is_allowed(
        files.upload, "k", PART, b"x", **sse
    )
    assert not is_allowed(files.put, "k") and not is_allowed(files.upload, "k", b"x")
    assert not is_allowed(files.put, "k", Tagging="owner=me", **sse)
    assert not is_allowed(files.tag, "k", owner="me") and is_allowed(files.tag, "k", other="fine")
    assert not is_allowed(files.put, "k", **sse, **retained("GOVERNANCE", 3 * 86400))
    for days, expected in [(3, False), (1, True)]:
        retention = {"Mode": "GOVERNANCE", "RetainUntilDate": in_seconds(days * 86400)}
        assert is_allowed(files.put_object_retention, Key="k", Retention=retention) == expected
    assert not is_allowed(files.copy_object, Key="c", CopySource="/files/no copy", **sse)
    form = files.s3.generate_presigned_post("files", "k")
    assert requests.post(form["url"], form["fields"], files={"file": b"x"}).status_code == 403


@pytest.mark.parametrize(
    ("condition", "is_met"),
    [
        ({"IpAddress": {"aws:SourceIp": "127.0.0.0/8"}}, True),
        ({"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}}, False),
        ({"Bool": {"aws:SecureTransport": True}}, False),
        ({"StringLike": {"aws:Referer": "https://page.example/*"}}, True),
        ({"StringEquals": {"aws:PrincipalType": "Anonymous"}}, True),
        ({"DateLessThan": {"aws:CurrentTime": "2020-01-01T00:00:00Z"}}, False),
        ({"Null": {"s3:authType": "true"}, "StringLike": {"aws:UserAgent": "other/*"}}, False),
    ],
)
def test_conditions_on_the_caller(world, condition, is_met):
    world.admin.put("k")
    world.policy(world.statement("Allow", "s3:GetObject", Condition=condition))
    assert (
        requests.get(f"{world.url}/k", headers={"Referer": "https://page.example/a"}).ok == is_met
    )


def test_the_public_access_block_refuses_and_restricts(world):
    def block(**settings):
        world.admin.put_public_access_block(PublicAccessBlockConfiguration=settings)

    public = world.statement("Allow", "s3:GetObject")
    world.admin.put("k")
    block(BlockPublicPolicy=True, BlockPublicAcls=True)
    assert not is_allowed(world.policy, public) and not is_allowed(
        world.admin.put, "k", ACL="public-read"
    )
    world.policy(public | {"Principal": user("ann")})
    block(RestrictPublicBuckets=True)
    world.policy(public)
    assert is_allowed(world.ann.read, "k") and not is_allowed(world.nobody.read, "k")
    world.admin.delete_public_access_block()
    assert is_allowed(world.nobody.read, "k")
    with refused("NoSuchPublicAccessBlockConfiguration"):
        world.admin.get_public_access_block()


def test_a_policy_that_cannot_be_evaluated_whole_is_refused(mini):
    files = Files(aws(mini))
    good = files.statement("Deny", "s3:PutObject")
    files.policy(good)
    for cause, change in [
        ("aws:SourceVpc", {"Condition": {"StringEquals": {"aws:SourceVpc": "vpc-1"}}}),
        ("BinaryEquals", {"Condition": {"BinaryEquals": {"s3:prefix": "YQ=="}}}),
        ("10.0.0.0/33", {"Condition": {"IpAddress": {"aws:SourceIp": "10.0.0.0/33"}}}),
        ("Conditions", {"Conditions": {}}),
        ("s3:GetObjcet", {"Action": "s3:GetObjcet"}),
        ("not in this bucket", {"Resource": "arn:aws:s3:::other/*"}),
        ("applies to none", {"Resource": files.arn()}),
        ("aws:PrincipalTag", {"Resource": files.arn("/${aws:PrincipalTag/a}")}),
        ("role/app", {"Principal": {"AWS": "arn:aws:iam::000000000000:role/app"}}),
        ("NotAction", {"NotAction": "s3:GetObject"}),
        ("deny", {"Effect": "deny"}),
    ]:
        with refused("MalformedPolicy") as caught:
            files.policy(files.statement("Allow", "s3:*"), good | change)
        assert "statement 2" in str(caught.value) and cause in str(caught.value)
    for text in ["{}", "not JSON", policy_text(), policy_text(*[good] * 400), "[" * 9000]:
        with refused("MalformedPolicy"):
            files.put_bucket_policy(Policy=text)
    assert not is_allowed(files.put, "k")


def test_a_policy_that_aws_refuses_is_refused(mini):
    files = Files(aws(mini))
    good = files.statement("Deny", "s3:DeleteObject", Condition={"Null": {"aws:userid": "false"}})
    text = policy_text(good)
    files.put_bucket_policy(Policy=text.replace(", ", ",\r\n"))
    for cause, change in [
        ("not in this bucket", {"Resource": "*"}),
        ("s3:ListBucket applies to none", {"Action": ["s3:GetObject", "s3:ListBucket"]}),
        ("s3:ListAllMyBuckets", {"Action": "s3:ListAllMyBuckets", "Resource": files.arn()}),
        ("no condition key", {"Condition": {"StringEquals": {"s3:ExistingObjectTag/a": "b"}}}),
        ("no condition key", {"Condition": {"StringLike": {"s3:prefix": "a*"}}}),
        ("null", {"Condition": None}),
        ("list of some", {"Action": []}),
        ("needs a name", {"Principal": user("")}),
    ]:
        with refused("MalformedPolicy") as caught:
            files.policy(good | change)
        assert cause in str(caught.value)
    for bad in [
        "\n" + text,
        "\ufeff" + text,
        text.replace("2012-10-17", "2012-10-18"),
        text.replace('"Version"', '"ID": "a", "Version"'),
        text.replace('"Principal": "*", ', ""),
        text.replace('"Principal": "*"', '"Principal": {"AWS": "*", "AWS": "000000000000"}'),
        text.replace('{"Null"', '{"Null": {"aws:Referer": "false"}, "Null"'),
    ]:
        with refused("MalformedPolicy"):
            files.put_bucket_policy(Policy=bad)
    assert not is_allowed(files.delete, "k")


def test_a_buckets_cors_rules_do_not_let_a_page_change_its_settings(mini):
    files, page = Files(aws(mini)), {"Origin": "https://page.example"}
    rule = {"AllowedOrigins": ["*"], "AllowedMethods": ["GET", "PUT", "DELETE"]}
    files.put_bucket_cors(CORSConfiguration={"CORSRules": [rule]})
    url = mini.url("s3") + "/files"
    assert (
        requests.put(f"{url}/k", headers=page).ok
        and requests.delete(f"{url}/k?tagging", headers=page).ok
    )
    for setting in [
        "policy",
        "lifecycle",
        "versioning",
        "object-lock",
        "tagging",
        "publicAccessBlock",
    ]:
        assert requests.put(f"{url}?{setting}", headers=page).status_code == 403
    arn = f"{mini.url('s3')}/v20180820/tags/arn:aws:s3:::files?tagKeys=a"
    assert requests.delete(arn, headers=page | {"x-amz-account-id": "0"}).status_code == 403
