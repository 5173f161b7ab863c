"""Files and snapshots on the admin's pages, in a browser."""
# ruff: noqa: F811

import hashlib
import io
from datetime import datetime
from email.utils import parsedate_to_datetime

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
from bucket_helpers import Files
from clients import aws, eventually
from lance_helpers import keys_under
from PIL import Image
from playwright.sync_api import expect

SCRIPT = "<script>document.title = 'ran'</script>"


def look_at(page, mini, key, bucket="files"):
    url = requests.Request(
        "GET", mini.url("admin") + "/object", params={"bucket": bucket, "key": key}
    )
    page.goto(url.prepare().url)
    return page.locator("#preview")


def choose(page, files):
    """Uploads them, and returns the lines of the report."""
    page.get_by_label("Upload files here").set_input_files(files)
    expect(page.locator("#uploading strong")).to_contain_text("Uploads:", timeout=60_000)
    return page.locator("#uploading").locator("strong, li").all_text_contents()


def texts(*names):
    return [{"name": name, "mimeType": "text/plain", "buffer": b"new"} for name in names]


def test_a_report_says_which_uploads_were_stored_failed_and_skipped(mini, page):
    files = Files(aws(mini))
    for key in [f"a{n:02}" for n in range(55)] + ["there"]:
        files.put(key, b"old")
    go(page, mini, "/objects", bucket="files")
    page.route(lambda url: "key=cut" in url, lambda route: route.abort("connectionreset"))
    page.once("dialog", lambda it: it.dismiss())
    summary, cut, *rest = choose(page, texts("first", "cut", "there", "last"))
    assert summary == "Uploads: 2 stored, 1 skipped, 1 failed."
    assert cut.startswith("cut: failed, the connection was lost")
    assert rest == ["first: stored", "there: skipped", "last: stored"]
    assert (files.current()[55:], files.read("there")) == (["first", "last", "there"], b"old")
    assert_fits_a_phone(page)
    follow(page, "last")
    expect(page.locator("#preview")).to_contain_text("new")

    go(page, mini, "/objects", bucket="files")
    mini.stop()
    assert choose(page, texts("late"))[0] == "Uploads: 1 failed."
    mini.start()


@pytest.mark.parametrize("odd", ["a\nb", "a\r\nb", "a\rb%0A*"])
def test_keys_with_line_breaks_go_through_every_form(mini, page, odd):
    files, folder = Files(aws(mini)).versioning(), f"{odd}/"
    key = folder + odd
    files.put(key, b"old"), files.put(key, b"new")
    go(page, mini, "/versions", bucket="files", key=key)
    follow(page, "Restore")
    look_at(page, mini, key)
    follow(page, "Delete")
    follow(page, "Delete the object")
    assert choose(page, texts("up"))[0] == "Uploads: 1 stored."
    page.get_by_label("Names that begin with").fill("u")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.get_by_label("All on this page").check()
    follow(page, "Delete the ticked")
    follow(page, "Delete")
    versions = files.list_object_versions()
    assert sorted(it["Key"] for it in versions["Versions"]) == [key] * 3 + [folder + "up"]
    assert sorted(it["Key"] for it in versions["DeleteMarkers"]) == [key, folder + "up"]


def test_an_old_version_is_marked_and_restored_from_its_preview(mini, page):
    files = Files(aws(mini)).versioning()
    old, new = files.put("k", b"old"), files.put("k", b"new")
    go(page, mini, "/object", bucket="files", key="k", version=new)
    assert "old version" not in said(page)
    go(page, mini, "/object", bucket="files", key="k", version=old)
    assert "This is an old version" in said(page)
    assert_fits_a_phone(page)
    follow(page, "Restore")
    assert files.history("k") == [b"old", b"new", b"old"]


def test_a_files_page_has_the_expiry_that_s3_gives(mini, page):
    files = Files(aws(mini))
    files.rules({"ID": "week", "Filter": {"Prefix": "tmp/"}, "Expiration": {"Days": 7}})
    write_lance(mini, "files/tmp/t", vectors(0, 1))
    in_table = files.current()[0]
    files.put("tmp/k"), files.put("kept")
    date = parsedate_to_datetime(files.head_object(Key="tmp/k")["Expiration"].split('"')[1])
    look_at(page, mini, "tmp/k")
    expiry = page.locator("dt:text('Expires') + dd")
    assert datetime.fromisoformat(expiry.locator("time").get_attribute("datetime")) == date
    expect(expiry).to_contain_text("by the rule week")
    look_at(page, mini, in_table)
    expect(expiry).to_have_text("Not while a table needs it")
    look_at(page, mini, "kept")
    assert not expiry.count()


def test_a_public_file_is_marked_and_made_private_and_an_archived_one_readable(mini, page):
    files = Files(aws(mini))
    files.put("open", ACL="public-read"), files.put("cold", b"ice", StorageClass="GLACIER")
    go(page, mini, "/objects", bucket="files")
    assert "the new one is private" in upload_answering(page, "open", b"", "dismiss")
    follow(page, "open")
    expect(page.locator("main .badge")).to_have_text("public")
    assert "not in force" not in page.text_content("main")
    files.put_public_access_block(PublicAccessBlockConfiguration={"IgnorePublicAcls": True})
    page.reload()
    assert "It is not in force" in page.text_content("main")
    files.delete_public_access_block()
    follow(page, "Make private")
    assert not page.locator("main .badge").count()
    assert len(files.get_object_acl(Key="open")["Grants"]) == 1

    look_at(page, mini, "cold")
    expect(page.locator("#archive")).to_contain_text("clients cannot read it")
    page.get_by_label("For days").fill("0")
    follow(page, "Make it readable")
    assert_refused_at(page.get_by_label("For days"), "0", "whole number")
    page.get_by_label("For days").fill("2")
    follow(page, "Make it readable")
    eventually(lambda: "expiry-date" in files.head_object(Key="cold")["Restore"])
    page.reload()
    expect(page.locator("#archive")).to_contain_text("can read it until")
    assert files.read("cold") == b"ice"


def test_uploads_land_in_the_folder_and_replace_only_when_told_to(mini, page):
    def upload(*files):
        chosen = [{"name": name, "mimeType": "text/plain", "buffer": body} for name, body in files]
        choose(page, chosen)

    s3, large = aws(mini), bytes(range(256)) * 20_000
    page.goto(f"{mini.url('admin')}/objects?bucket=files&prefix=in/")
    upload(("a+b & <é>.txt", large), ("empty", b""))
    assert [row[0] for row in cells(page, "objects")] == ["a+b & <é>.txt", "empty"]
    got = s3.get_object(Bucket="files", Key="in/a+b & <é>.txt")
    assert (got["Body"].read(), got["ContentType"]) == (large, "text/plain")
    assert got["ETag"].strip('"') == hashlib.md5(large).hexdigest()
    for answer, body in [("dismiss", b""), ("accept", b"new")]:
        page.once("dialog", lambda it, answer=answer: getattr(it, answer)())
        upload(("empty", b"new"))
        assert Files(s3, "files").read("in/empty") == body
    assert_fits_a_phone(page)


def test_previews_show_text_json_and_pictures_and_run_nothing(mini, page):
    s3 = aws(mini)
    svg = f'<svg xmlns="http://www.w3.org/2000/svg">{SCRIPT}</svg>'
    for key, text, shown in [
        ("page.html", "\n" + SCRIPT, "\n" + SCRIPT),
        ("picture.svg", svg, svg),
        ("m.json", '{"z":9007199254740993,"a":[]}', '{\n  "z": 9007199254740993,\n  "a": []\n}'),
    ]:
        s3.put_object(Bucket="files", Key=key, Body=text, ContentType="image/svg+xml")
        assert look_at(page, mini, key).locator("code").text_content() == shown
        assert page.title() != "ran"
        raw = requests.get(f"{mini.url('admin')}/object/image?bucket=files&key={key}")
        assert raw.headers["content-disposition"].startswith("attachment")
    Image.new("RGB", (900, 20)).save(file := io.BytesIO(), "PNG")
    for key, body in [("p", file.getvalue()), ("binary", b"\0\1"), ("long", b"x" * 300_000)]:
        s3.put_object(Bucket="files", Key=key, Body=body)
    expect(look_at(page, mini, "p").locator("img")).to_have_js_property("naturalWidth", 900)
    assert_fits_a_phone(page)
    expect(look_at(page, mini, "binary")).to_contain_text("neither UTF-8 text nor a picture")
    expect(look_at(page, mini, "long")).to_contain_text("These are the first 256")
    assert_fits_a_phone(page)


def test_a_delete_asks_and_takes_only_what_it_showed(mini, page):
    files = Files(aws(mini), "files")
    files.put("d/k", b"shown")
    look_at(page, mini, "d/k")
    follow(page, "Delete")
    files.put("d/k", b"newer")
    follow(page, "Delete the object")
    expect(page.get_by_role("alert")).to_contain_text("look again")
    look_at(page, mini, "d/k")
    follow(page, "Delete")
    follow(page, "Delete the object")
    assert keys_under(mini, bucket="files") == []

    write_lance(mini, "vectors/ml/t", vectors(0, 1))
    look_at(page, mini, keys_under(mini)[0], "vectors")
    follow(page, "Delete")
    expect(page.locator("main")).to_contain_text("part of the table vectors/ml/t")


def test_an_older_version_is_brought_back_on_top(mini, page):
    files, old = Files(aws(mini), "files").versioning(), b"old" * 200_000
    files.put_object(Key="k", Body=old, Metadata={"of": "old"}, Tagging="a=b")
    files.put("k", b"new")
    files.delete("k")
    page.goto(f"{mini.url('admin')}/versions?bucket=files&key=k")
    assert_fits_a_phone(page)
    with page.expect_navigation():
        page.get_by_role("button", name="Restore").last.press("Enter")
    assert files.history("k") == [old, None, b"new", old]
    got = files.get_object(Key="k", ChecksumMode="ENABLED")
    assert (got["Metadata"], got["TagCount"], got["Body"].read()) == ({"of": "old"}, 1, old)


def test_an_archived_version_is_brought_back_readable(mini, page):
    files = Files(aws(mini), "files").versioning()
    files.put("k", b"old", StorageClass="GLACIER"), files.put("k", b"new")
    page.goto(f"{mini.url('admin')}/versions?bucket=files&key=k")
    follow(page, "Restore")
    assert files.read("k") == b"old"
    assert [it["StorageClass"] for it in files.listed()] == ["STANDARD", "STANDARD", "GLACIER"]


def upload_answering(page, name, body, answer):
    """Returns the question that was asked."""
    asked = []
    page.once("dialog", lambda it: (asked.append(it.message), getattr(it, answer)()))
    choose(page, [{"name": name, "mimeType": "text/plain", "buffer": body}])
    return asked[0]


def test_with_versioning_suspended_a_restore_names_the_only_copy_before_it_goes(mini, page):
    files = Files(aws(mini)).versioning()
    files.put("k", b"old")
    files.versioning("Suspended").put("k", b"the only copy")
    page.goto(f"{mini.url('admin')}/versions?bucket=files&key=k")
    follow(page, "Restore")
    expect(page.locator("main")).to_contain_text("suspended, so the current file (13 B")
    assert_fits_a_phone(page)
    assert files.history("k") == [b"the only copy", b"old"]
    files.put("k", b"newer")
    follow(page, "Restore the version")
    expect(page.locator("main")).to_contain_text("suspended, so the current file (5 B")
    assert files.history("k") == [b"newer", b"old"]
    follow(page, "Restore the version")
    assert files.history("k") == [b"old", b"old"]


def test_an_older_null_version_is_named_before_a_delete_or_an_upload_takes_it(mini, page):
    files = Files(aws(mini))
    for key in ["deleted", "hidden"]:
        files.put(key, b"first")
    files.versioning().put("deleted", b"second")
    files.delete("hidden")
    look_at(page, mini, "deleted")
    follow(page, "Delete")
    expect(page.locator("main")).not_to_contain_text("cannot be undone")
    files.versioning("Suspended")
    follow(page, "Delete the object")
    expect(page.get_by_role("alert")).to_contain_text("look again")

    look_at(page, mini, "deleted")
    follow(page, "Delete")
    expect(page.locator("main")).to_contain_text("The current file stays as a version")
    expect(page.locator("main")).to_contain_text('the older version "null" (5 B')
    follow(page, "Delete the object")
    assert files.history("deleted") == [None, b"second"]

    assert 'the older version "null" (5 B' in upload_answering(page, "hidden", b"new", "dismiss")
    assert files.history("hidden") == [None, b"first"]
    page.goto(f"{mini.url('admin')}/versions?bucket=files&key=hidden")
    follow(page, "Restore")
    assert files.history("hidden") == [b"first", None]


def test_an_upload_or_a_restore_among_a_tables_files_names_the_table(mini, page):
    write_lance(mini, "files/ml/t", vectors(0, 1))
    files = Files(aws(mini))
    [manifest] = [it for it in files.current() if it.endswith(".manifest")]
    (folder, _, name), whole = manifest.rpartition("/"), files.read(manifest)
    page.goto(f"{mini.url('admin')}/objects?bucket=files&prefix={folder}/")
    asked = upload_answering(page, name, b"junk", "dismiss")
    assert "part of the table files/ml/t" in asked and "cannot be undone" in asked
    before = files.current()
    assert "the table files/ml/t" in upload_answering(page, "0.manifest", b"junk", "dismiss")
    assert (files.current(), files.read(manifest)) == (before, whole)

    files.versioning()
    asked = upload_answering(page, name, b"junk", "accept")
    assert "stays as a version" in asked and "cannot be undone" not in asked
    page.goto(f"{mini.url('admin')}/versions?bucket=files&key={manifest}")
    follow(page, "Restore")
    expect(page.locator("main")).to_contain_text("part of the table files/ml/t")
    follow(page, "Restore the version")
    assert files.history(manifest) == [whole, b"junk", whole]


def test_snapshots_are_saved_restored_and_deleted_by_keyboard(mini, page):
    def press(text):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                with page.expect_navigation():
                    return page.keyboard.press("Enter")
        raise AssertionError(f"the keyboard does not reach {text}")

    files = Files(aws(mini), "files")
    files.put("k", b"good")
    page.goto(mini.url("admin"))
    press("Snapshots")
    page.get_by_label("Snapshot name").press_sequentially("good")
    press("Save a snapshot")
    files.put("k", b"bad")
    press("Restore")
    assert_fits_a_phone(page)
    press("Restore")
    expect(page.get_by_role("status")).to_contain_text("saved as auto-1")
    assert_fits_a_phone(page)
    page.reload()
    assert files.read("k") == b"good"
    assert [row[0] for row in cells(page, "snapshots")] == ["auto-1", "good"]
    press("Delete")
    press("Delete the snapshot")
    assert [row[0] for row in cells(page, "snapshots")] == ["good"]
