"""The pages of a bucket's settings and an object's versions, in a real browser."""

# ruff: noqa: F811

from admin_helpers import browser, cells, follow, page  # noqa: F401
from bucket_helpers import Files, retained, tag_set
from clients import aws

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_buckets_settings_are_shown_as_text(mini, page):
    files = Files(aws(mini)).locking(Mode="GOVERNANCE", Days=1)
    files.rules({"ID": MARKUP, "Filter": {"Prefix": "tmp/"}, "Expiration": {"Days": 7}})
    files.policy(files.statement("Allow", "s3:GetObject", Sid=MARKUP))
    files.put_bucket_tagging(Tagging={"TagSet": tag_set({"team": MARKUP})})
    page.goto(mini.url("admin"))
    follow(page, "files")
    follow(page, "Settings")
    assert page.locator("#general dd").all_text_contents()[:2] == [
        "enabled",
        "on; new versions are retained in governance mode for 1 day",
    ]
    assert cells(page, "lifecycle-rules") == [
        [MARKUP, "keys that begin with tmp/", "expires objects after 7 days"]
    ]
    assert page.text_content("#policy pre") == files.get_bucket_policy()["Policy"]
    assert page.text_content("#tags dd") == MARKUP and page.text_content("main .badge") == "public"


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
