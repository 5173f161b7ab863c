"""The pages of a bucket's settings and an object's versions, in a real browser."""

# ruff: noqa: F811

import html
import json
import random
import re

import pytest
import requests
from admin_helpers import (  # noqa: F401
    assert_fits_a_phone,
    assert_refused_at,
    browser,
    cells,
    follow,
    go,
    page,
    said,
    vectors,
    write_lance,
)
from bucket_helpers import Files, retained, tag_set, user
from clients import aws, eventually, identities_flag, keys_for, refused

MARKUP = "<img src=x onerror=alert(1)>"
AGREE = "Make the change"


def settings(page, mini, bucket="files"):
    go(page, mini, "/settings", bucket=bucket)


def send(page, section, button, **fields):
    """Returns what the next page says."""
    for name, text in fields.items():
        field = page.locator(f"#{section} [name={name}]")
        is_choice = field.evaluate("it => it.matches('select')")
        field.select_option(text) if is_choice else field.fill(text)
    with page.expect_navigation():
        page.locator(f"#{section}").get_by_role("button", name=button).last.click()
    return said(page)


def listed(page, section):
    return page.locator(f"#{section} li > div").all_text_contents()


def save_text(page, text):
    page.get_by_label("Document").fill(text)
    follow(page, "Save")
    return said(page)


@pytest.fixture
def guarded(start, tmp_path, page):
    """The files of a server that has identities, in a browser that is its admin's."""
    mini = start("-bucket=files", identities_flag(tmp_path, root=["Admin"]))
    page.set_extra_http_headers({"x-api-key": ":".join(keys_for("root"))})
    files = Files(aws(mini, keys=keys_for("root")))
    files.mini = mini
    files.unsigned = lambda key: requests.get(f"{mini.url('s3')}/files/{key}").status_code
    return files


def test_a_buckets_settings_are_shown_as_text(mini, page):
    files = Files(aws(mini)).locking(Mode="GOVERNANCE", Days=1)
    files.rules({"ID": MARKUP, "Filter": {"Prefix": "tmp/"}, "Expiration": {"Days": 7}})
    files.policy(statement := files.statement("Deny", "s3:PutObject", Sid=MARKUP))
    files.put_bucket_tagging(Tagging={"TagSet": tag_set({"team": MARKUP})})
    page.goto(mini.url("admin"))
    follow(page, "files")
    follow(page, "Settings")
    assert "Each new version is kept for 1 day, in governance mode" in said(page)
    assert listed(page, "expiry") == [
        f"{MARKUP} deletes files after 7 days, if the name begins with tmp/."
    ]
    assert [json.loads(it) for it in listed(page, "public-access")] == [statement]
    assert page.text_content("#tags dd") == MARKUP and not page.locator("main img").count()
    settings(page, mini, "vectors")
    assert page.locator("h2").all_text_contents() == ["Public access", "CORS", "Other settings"]


def test_versioning_and_a_default_retention_are_set(mini, page):
    files = Files(aws(mini))
    settings(page, mini)
    assert not page.locator("#retention form").count()
    send(page, "versioning", "Turn on versioning")
    assert "no longer kept" in send(page, "versioning", "Suspend versioning")
    assert files.get_bucket_versioning()["Status"] == "Enabled"
    follow(page, AGREE)
    assert files.get_bucket_versioning()["Status"] == "Suspended"
    send(page, "versioning", "Turn on versioning")

    send(page, "retention", "Set retention", mode="COMPLIANCE", count="101", unit="years")
    assert_refused_at(page.get_by_label("Keep for"), "101", "from 1 to 100")
    asked = send(page, "retention", "Set retention", count="2")
    assert "for 2 years, in compliance mode" in asked and "turned on for good" in asked
    with refused("ObjectLockConfigurationNotFoundError"):
        files.get_object_lock_configuration()
    follow(page, AGREE)
    with refused("AccessDenied"):
        files.delete("k", files.put("k"))
    assert "no longer protected" in send(page, "retention", "Set retention", mode="")
    follow(page, AGREE)
    files.delete("k", files.put("k"))


def test_a_folder_is_opened_to_anyone_and_closed_beside_other_statements(guarded, page):
    files, mini = guarded, guarded.mini
    files.put("site/a", b"abc"), files.put("secret")
    files.policy(other := files.statement("Allow", "s3:GetObject", Principal=user("root")))
    settings(page, mini)
    send(page, "public-access", "Let anyone read", prefix="a?")
    assert_refused_at(page.locator("#public-access [name=prefix]"), "a?", "leave them out")
    asked = send(page, "public-access", "Let anyone read", prefix=" s3://files/site/* ")
    assert "begin with site/, without keys. That is 1 file (3 B) now" in asked
    assert_fits_a_phone(page)
    assert files.unsigned("site/a") == 403
    follow(page, AGREE)
    assert (files.unsigned("site/a"), files.unsigned("secret")) == (200, 403)
    for path, is_marked in [
        ("/", True),
        ("/object?bucket=files&key=site/a", True),
        ("/object?bucket=files&key=secret", False),
    ]:
        go(page, mini, path)
        assert ("public" in page.locator("main .badge").all_text_contents()) == is_marked

    settings(page, mini)
    assert "All public access is blocked" in send(page, "public-access", "Block all")
    assert files.unsigned("site/a") == 403 and not page.locator("main .badge").count()
    assert "The bucket becomes public" in send(page, "public-access", "Lift the block")
    follow(page, AGREE)
    assert "The bucket is not public" in send(page, "public-access", "Remove")
    assert files.unsigned("site/a") == 403
    assert json.loads(files.get_bucket_policy()["Policy"])["Statement"] == [other]


def test_a_bucket_that_its_acl_opens_is_marked_and_closed(guarded, page):
    guarded.put_bucket_acl(ACL="public-read")
    settings(page, guarded.mini)
    assert "Its ACL lets anyone list" in said(page) and guarded.unsigned("") == 200
    assert "The bucket is not public" in send(page, "public-access", "Make the ACL private")
    assert guarded.unsigned("") == 403


def test_s3s_own_refusals_bind_the_page(guarded, page):
    guarded.policy(guarded.statement("Deny", "s3:PutBucketVersioning", ""))
    guarded.put_public_access_block(PublicAccessBlockConfiguration={"BlockPublicPolicy": True})
    settings(page, guarded.mini)
    send(page, "versioning", "Turn on versioning")
    assert "denies s3:PutBucketVersioning" in page.text_content("#versioning [role=alert]")
    send(page, "public-access", "Let anyone read", prefix="a/")
    assert "has BlockPublicPolicy" in page.text_content("#public-access [role=alert]")
    assert "Status" not in guarded.get_bucket_versioning() and guarded.unsigned("a/") == 403


def test_an_expiry_says_what_goes_at_once_and_leaves_other_rules_alone(start, control, page):
    mini = start("-bucket=files", "-s3.lifecycle.day=10s", env=control.env)
    files, prefix = Files(aws(mini)), "a&<b>/"
    steps = {"Transitions": [{"Days": 900, "StorageClass": "GLACIER"}], "Expiration": {"Days": 999}}
    files.put_bucket_lifecycle_configuration(
        LifecycleConfiguration={
            "Rules": [{"ID": "</Rule>", "Status": "Enabled", "Filter": {"Prefix": prefix}} | steps]
        },
        TransitionDefaultMinimumObjectSize="varies_by_storage_class",
    )
    [other] = files.get_bucket_lifecycle_configuration()["Rules"]
    write_lance(mini, "files/ml/t", vectors(0, 1))
    of_table = files.current()
    files.put(prefix + "old", b"12345"), files.put("elsewhere")
    control.advance(300)
    files.put(prefix + "new")

    settings(page, mini)
    send(page, "expiry", "Expire them", prefix=prefix, days="1.5")
    assert_refused_at(page.get_by_label("After days"), "1.5", "whole number")
    assert "takes no file at once" in send(page, "expiry", "Expire them", days="90")
    follow(page, AGREE)
    assert "takes 2 files (5 B) at once" in send(page, "expiry", "Expire them", days="20")
    follow(page, "Cancel")
    asked = send(page, "expiry", "Expire them", prefix=prefix, days="20")
    assert "takes 1 file (5 B) at once" in asked and "gone for good" in asked
    assert "This ends: the rule expiry-" in asked and len(files.current()) == len(of_table) + 3
    follow(page, AGREE)
    eventually(lambda: files.current() == [prefix + "new", "elsewhere", *of_table])
    now = files.get_bucket_lifecycle_configuration()
    assert [now["Rules"][0], now["Rules"][1]["Expiration"]] == [other, {"Days": 20}]
    assert now["TransitionDefaultMinimumObjectSize"] == "varies_by_storage_class"

    for left in [1, 0]:
        assert "This ends" in send(page, "expiry", "Remove")
        follow(page, AGREE)
        assert len(listed(page, "expiry")) == left
    files.versioning()
    settings(page, mini)
    assert "deletes old versions after 3" in send(page, "expiry", "Expire them", of="old", days="3")
    follow(page, AGREE)
    [rule] = files.get_bucket_lifecycle_configuration()["Rules"]
    assert rule["NoncurrentVersionExpiration"] == {"NoncurrentDays": 3}


def test_a_site_is_allowed_by_cors_beside_another_rule(mini, page):
    def allows(method):
        asked = {"origin": "https://app.example.com", "access-control-request-method": method}
        return requests.options(mini.url("s3") + "/files/k", headers=asked).ok

    files = Files(aws(mini))
    other = {"ID": "a", "AllowedOrigins": ["https://b.example"], "AllowedMethods": ["PUT"]}
    files.put_bucket_cors(CORSConfiguration={"CORSRules": [other | {"MaxAgeSeconds": 5}]})
    before = files.get_bucket_cors()["CORSRules"]
    settings(page, mini)
    send(page, "cors", "Allow them", origins="app.example.com")
    assert_refused_at(page.get_by_label("Pages from"), "app.example.com", "https://")
    asked = send(page, "cors", "Allow them", origins="https://App.example.com:443/")
    assert "may read this bucket" in asked and "need no keys" in asked and not allows("GET")
    follow(page, AGREE)
    assert allows("GET") and not allows("PUT")
    send(page, "cors", "Remove")
    follow(page, AGREE)
    assert files.get_bucket_cors()["CORSRules"] == before and not allows("GET")


def test_a_change_since_the_page_or_its_question_is_never_overwritten(mini, page):
    def meanwhile(id):
        files.rules({"ID": id, "Expiration": {"Days": 9}})

    def ids():
        return [it["ID"] for it in files.get_bucket_lifecycle_configuration()["Rules"]]

    files = Files(aws(mini))
    settings(page, mini)
    meanwhile("one")
    assert "has changed since" in send(page, "expiry", "Expire them", prefix="a/", days="5")
    assert listed(page, "expiry")[0].startswith("one ")
    send(page, "expiry", "Expire them")
    meanwhile("two")
    follow(page, AGREE)
    assert "has changed since" in said(page) and ids() == ["two"]
    meanwhile("three")
    assert "has changed since" in send(page, "expiry", "Remove") and ids() == ["three"]

    files.versioning()
    assert "stays as an old version" in send(page, "expiry", "Expire them", prefix="a/", days="5")
    files.versioning("Suspended")
    follow(page, AGREE)
    assert "Versioning is suspended" in said(page) and ids() == ["three"]

    go(page, mini, "/settings/document", bucket="files", of="lifecycle")
    meanwhile("four")
    assert "<ID>four</ID>" in save_text(page, "") and ids() == ["four"]


def test_each_document_is_a_click_away_and_saves_as_it_was(mini, page):
    files = Files(aws(mini)).locking(Mode="GOVERNANCE", Days=1)
    files.rules({"ID": " a\n<b>&", "Filter": {"Prefix": ""}, "Expiration": {"Days": 7}})
    files.policy(files.statement("Allow", "s3:GetObject", Sid=MARKUP))
    rule = {"AllowedOrigins": ["*"], "AllowedMethods": ["GET"]}
    files.put_bucket_cors(CORSConfiguration={"CORSRules": [rule]})
    files.put_public_access_block(PublicAccessBlockConfiguration={"BlockPublicAcls": True})

    def stored():
        names = ["versioning", "lifecycle", "cors", "object-lock", "publicAccessBlock", "policy"]
        *others, policy = (requests.get(f"{mini.url('s3')}/files?{it}") for it in names)
        return [it.text for it in others], policy.json()

    before = stored()
    settings(page, mini)
    links = page.get_by_role("link", name="as text").all_text_contents()
    for link in links:
        follow(page, link)
        follow(page, "Save")
        assert page.text_content("h1") == "Settings", said(page)
    assert len(links) == 6 and stored() == before


def test_a_typed_document_gets_s3s_checks_and_the_same_questions(mini, page):
    files = Files(aws(mini))
    files.policy(files.statement("Deny", "s3:DeleteObject"))
    go(page, mini, "/settings/document", bucket="files", of="policy")
    save_text(page, "{\n  oops")
    assert_refused_at(page.get_by_label("Document"), "{\n  oops", "not applied")
    policy = {"Statement": files.statement("Allow", "s3:PutObject")}
    asked = save_text(page, json.dumps(policy, indent=1))
    assert all(it in asked for it in ["becomes public", "s3:PutObject", "no longer denies"])
    follow(page, AGREE)
    assert files.get_bucket_policy()["Policy"] == json.dumps(policy, indent=1)
    follow(page, "Edit the policy as text")
    save_text(page, " ")
    with refused("NoSuchBucketPolicy"):
        files.get_bucket_policy()


def test_any_prefix_is_stored_as_typed_and_survives_the_next_edit(mini):
    dice, files, url = random.Random(30), Files(aws(mini)), mini.url("admin") + "/settings"
    pieces = ["<Rule>", "</Rule>", "]]>", "&amp;", "&", '"', "'", "\\", "%0A", "é😀", " ", "/", "+"]
    prefixes = [f"{n}{''.join(dice.choices(pieces, k=4))}." for n in range(12)]

    def agree(form, **fields):
        reply = requests.post(f"{url}/{form}", json=(fields := fields | {"bucket": "files"}))
        token = re.search(r'name="agreed" value="(\w+)"', reply.text)[1]
        requests.post(f"{url}/{form}", json=fields | {"agreed": token}).raise_for_status()

    for prefix in prefixes:
        agree("expiry", prefix=prefix, days="9")
        agree("public", prefix=prefix)
    agree("expiry", remove="3")
    shown = requests.get(f"{url}/document?bucket=files&of=lifecycle").text
    document = html.unescape(re.search(r"<textarea[^>]*>(.*)</textarea>", shown, re.S)[1])
    agree("document", of="lifecycle", document=document.replace("<Days>9", "<Days>8"))
    rules = files.get_bucket_lifecycle_configuration()["Rules"]
    assert [it["Filter"]["Prefix"] for it in rules] == prefixes[:3] + prefixes[4:]
    statements = json.loads(files.get_bucket_policy()["Policy"])["Statement"]
    assert [it["Resource"] for it in statements] == [files.arn(f"/{it}*") for it in prefixes]


def test_an_objects_versions_page_and_download(mini, page):
    files = Files(aws(mini)).locking()
    ids = [files.put(MARKUP, b"oldest", **retained("COMPLIANCE", 600))]
    ids += [files.put(MARKUP, b"x") for _ in range(50)]
    files.put(MARKUP + " too"), files.delete(MARKUP + " too")
    page.goto(f"{mini.url('admin')}/objects?bucket=files")
    follow(page, "Versions")
    assert [row[1] for row in cells(page, "versions")] == [f"{ids[-1]} latest", *ids[-2:0:-1]]
    follow(page, "Next page")
    [[key, version, lock, size, *_]] = cells(page, "versions")
    assert (key, version, size) == (MARKUP, ids[0], "6 B") and lock.startswith("compliance until")
    with page.expect_download() as download:
        page.click("text=Download")
    assert download.value.path().read_bytes() == b"oldest"

    page.goto(f"{mini.url('admin')}/objects?bucket=files")
    follow(page, "All versions")
    follow(page, "Next page")
    assert [row[3] for row in cells(page, "versions")] == ["6 B", "delete marker", "0 B"]
