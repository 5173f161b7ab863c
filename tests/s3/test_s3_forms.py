"""Uploads by form, and SigV2, with which boto3 signs forms and links by default."""

import base64
import random
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from admin_helpers import browser, page  # noqa: F401
from bucket_helpers import Files, is_allowed
from clients import aws, identities_flag, keys_for, refused
from wire import begin, reply_to, send


@pytest.fixture
def secured(start, control, tmp_path):
    rights = identities_flag(tmp_path, admin=["Admin"], reader=["Read"])
    return start("-bucket=files,other", rights, env=control.env)


def client(mini, version, name="admin", **config):
    """Without a `version`, it signs as boto3 does by default."""
    return Files(aws(mini, keys=keys_for(name), signature_version=version, **config))


@pytest.fixture(params=[None, "s3v4"])
def files(secured, request):
    return client(secured, request.param)


def form_for(files, key="k", *conditions, expires=3600, **fields):
    """`fields` have `_` for `-` after `x`, and are fixed by the policy."""
    fields = {
        name.replace("_", "-") if name[0] in "xC" else name: it for name, it in fields.items()
    }
    fixed = [{name: value} for name, value in fields.items()]
    return files.s3.generate_presigned_post(files.name, key, fields, [*fixed, *conditions], expires)


def post(form, body=b"body", name="a.txt", **changed):
    fields = {
        name: value for name, value in (form["fields"] | changed).items() if value is not None
    }
    return requests.post(form["url"], fields, files={"file": (name, body)}, allow_redirects=False)


def outcome(reply):
    return reply.status_code, reply.text.partition("<Code>")[2].partition("<")[0]


def test_a_form_gives_its_object_what_a_put_would(files):
    files.versioning()
    tagging = "<Tagging><TagSet><Tag><Key>a b</Key><Value>c&amp;d</Value></Tag></TagSet></Tagging>"
    options = {
        "Content_Type": "text/plain",
        "x_amz_meta_from": "form",
        "x_amz_storage_class": "ONEZONE_IA",
    }
    body = random.Random(0).randbytes(3 << 20)
    reply = post(
        form_for(files, "in/${filename}", tagging=tagging, **options), body, "C:\\dir\\é +.txt"
    )
    assert reply.status_code == 204 and reply.headers["Location"].endswith(
        "/files/in/%C3%A9%20%2B.txt"
    )
    stored = files.get_object(Key="in/é +.txt")
    assert (stored["Body"].read(), stored["ETag"]) == (body, reply.headers["ETag"])
    assert stored["VersionId"] == reply.headers["x-amz-version-id"]
    assert (stored["ContentType"], stored["Metadata"]) == ("text/plain", {"from": "form"})
    assert (stored["StorageClass"], files.tags("in/é +.txt")) == ("ONEZONE_IA", {"a b": "c&d"})


def test_a_form_chooses_its_reply(files):
    assert post(form_for(files, success_action_status="200")).status_code == 200
    created = post(form_for(files, "<k>", success_action_status="201"))
    assert created.status_code == 201 and "<Key>&lt;k&gt;</Key>" in created.text
    moved = post(form_for(files, "a&b", success_action_redirect="https://page.example/done?n=1"))
    query = parse_qs(urlsplit(moved.headers["Location"]).query)
    assert moved.status_code == 303
    assert query == {
        "n": ["1"],
        "bucket": ["files"],
        "key": ["a&b"],
        "etag": [moved.headers["ETag"]],
    }


def test_a_form_allows_only_what_its_policy_does(secured, files, control):
    typed = ["starts-with", "$Content-Type", "image/"]
    form = form_for(files, "in/${filename}", ["content-length-range", 2, 5], typed, expires=60)
    form["fields"]["Content-Type"] = "image/png"
    signature = next(name for name in form["fields"] if name.endswith("signature"))
    wider = base64.b64encode(
        base64.b64decode(form["fields"]["policy"]).replace(b"in/", b"")
    ).decode()
    for expected, reply in [
        ((400, "EntityTooSmall"), post(form, b"1")),
        ((400, "EntityTooLarge"), post(form, bytes(1 << 20))),
        ((403, "AccessDenied"), post(form, key="out/k")),
        ((403, "AccessDenied"), post(form, **{"Content-Type": "image/png, text/html"})),
        ((403, "AccessDenied"), post(form, **{"x-amz-meta-extra": "1"})),
        ((403, "AccessDenied"), post(form | {"url": secured.url("s3") + "/other"})),
        ((403, "SignatureDoesNotMatch"), post(form, policy=wider)),
        ((400, "InvalidArgument"), post(form, **{signature: None})),
        ((400, "InvalidArgument"), post(form, key=None)),
        ((403, "AccessDenied"), post(form_for(client(secured, "s3v4", "reader")))),
    ]:
        assert outcome(reply) == expected, reply.text
    assert files.current() == [] and post(form, **{"x-ignore-this": "1"}).ok
    control.advance(61)
    assert "expired" in post(form).text


def test_an_open_server_holds_a_form_to_its_policy_and_a_public_bucket_needs_none(mini, secured):
    form = form_for(Files(aws(mini)))
    assert (post(form).status_code, post(form, key="other").status_code) == (204, 403)
    files, bare = (
        client(secured, None),
        {"url": secured.url("s3") + "/files", "fields": {"key": "in/k"}},
    )
    assert post(bare).status_code == 403
    files.policy(files.statement("Allow", "s3:PutObject", "/in/*"))
    assert (post(bare).status_code, post(bare, key="k").status_code) == (204, 403)


def test_a_browser_sends_a_form_from_another_origin(files, page, tmp_path):  # noqa: F811
    form, chosen = (
        form_for(files, "${filename}", success_action_status="201"),
        tmp_path / 'é "x".txt',
    )
    chosen.write_bytes(b"from a page\r\n--")
    hidden = "".join(
        f'<input type="hidden" name="{name}" value="{it}">' for name, it in form["fields"].items()
    )
    page.set_content(
        '<form method="post" enctype="multipart/form-data" accept-charset="utf-8" '
        f'action="{form["url"]}">'
        f'{hidden}<input type="file" name="file"><input type="submit" name="submit"></form>'
    )
    page.set_input_files("[type=file]", chosen)
    with page.expect_navigation():
        page.click("[type=submit]")
    [key] = files.current()
    assert key.startswith("é ") and files.read(key) == b"from a page\r\n--"


def test_a_broken_form_stores_nothing(mini):
    headers = {"Content-Type": "multipart/form-data; boundary=b"}

    def part(name, value):
        return b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n' % (name, value)

    key, file, end = part(b"key", b"k"), part(b"file", bytes(100_000)), b"--b--\r\n"
    for body in [
        b"",
        key + end,
        key + file[:-9],
        key + part(b"file", b"cut"),
        key + file + file + end,
        file + key + end,
        part(b"key", b"\xff") + file + end,
        key + part(b"x-amz-meta-a", b"line\r\nbreak") + file + end,
        key + part(b"padding", bytes(40_000)) + file + end,
        key + file + b"--b\r\n" + b"x" * (2 << 20),
    ]:
        assert send(mini, "POST", "/files", body, headers).status == 400, body[:80]
    cut_off = begin(mini, "POST", "/files", headers | {"Content-Length": 10**6}, key + file)
    cut_off.shutdown(1)
    assert reply_to(cut_off).status == 400
    assert Files(aws(mini)).current() == []
    rng, whole = random.Random(0), key + part(b"policy", b"e30=") + part(b"file", b"x") + end
    for _ in range(200):
        at = rng.randrange(len(whole))
        assert (
            send(
                mini, "POST", "/files", whole[:at] + whole[at + rng.randrange(9) :], headers
            ).status
            < 500
        )
    assert send(mini, "POST", "/files", key + file + end, headers).status == 204


def test_boto3s_default_links_allow_only_what_was_signed(secured, control):
    files, target = client(secured, None).locking(), {"Bucket": "files", "Key": "a b+é/%20"}
    files.put("private", b"private")
    link = files.s3.generate_presigned_url
    put = link("put_object", target | {"ContentType": "text/plain", "Metadata": {"by": "link"}})
    get = link(
        "get_object", target | {"ResponseContentDisposition": 'attachment; filename="a b"'}, 60
    )
    assert "AWSAccessKeyId" in put
    assert requests.put(put, b"sent", headers={"Content-Type": "text/plain"}).ok
    reply = requests.get(get)
    assert (reply.content, reply.headers["x-amz-meta-by"]) == (b"sent", "link")
    assert requests.get(get.replace(secured.url("s3"), secured.url("lance"))).content == b"sent"
    for reply in [
        requests.get(put),
        requests.get(get.replace("a%20b", "other")),
        requests.get(get + "&versionId=null"),
        requests.put(put.replace("by=link", "by=other")),
        requests.put(put, headers={"x-amz-copy-source": "files/private"}),
        requests.put(put + "&X-Amz-Copy-Source=files/private"),
        requests.put(put + "&legal-hold", "<LegalHold><Status>ON</Status></LegalHold>"),
    ]:
        assert reply.status_code == 403, reply.url
    control.advance(62)
    assert "expired" in requests.get(get).text
    secured.stop()
    assert parse_qs(urlsplit(get).query)["Signature"][0][:8] not in secured.log.read_text()


def test_a_client_may_sign_every_request_with_sigv2(secured, control):
    files = client(secured, "s3").versioning()
    version = files.upload("a b/é", b"part", Metadata={"a": "b  c"})["VersionId"]
    assert files.read("a b/é", version) == b"part" and files.current() == ["a b/é"]
    assert len(files.s3.list_buckets()["Buckets"]) == 2 and len(files.listed()) == 1
    assert not is_allowed(client(secured, "s3", "reader").put, "k")
    with refused("SignatureDoesNotMatch"):
        aws(secured, keys=("admin-key", "wrong"), signature_version="s3").list_buckets()
    control.advance(1000)
    with refused("RequestTimeTooSkewed"):
        files.current()


def test_temporary_keys_sign_links_and_forms(secured):
    role = {"RoleArn": "arn:aws:iam::000000000000:role/any", "RoleSessionName": "test"}
    keys = aws(secured, "sts", keys_for("admin")).assume_role(**role)["Credentials"]
    keys = [keys[it] for it in ["AccessKeyId", "SecretAccessKey", "SessionToken"]]
    for version in [None, "s3v4"]:
        files = Files(aws(secured, keys=keys, signature_version=version))
        assert post(form_for(files)).ok
        link = files.s3.generate_presigned_url("get_object", {"Bucket": "files", "Key": "k"})
        assert requests.get(link).content == b"body"
