"""Deleting several files, folders and versions, and emptying a bucket, in a browser."""
# ruff: noqa: F811

import pytest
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
from bucket_helpers import Files, retained
from clients import aws, namespace
from disks import fill
from lance_helpers import read


def delete_row(page, place):
    with page.expect_navigation():
        page.locator("#versions").get_by_role("link", name="Delete").nth(place).click()


def test_a_folder_is_made_and_ticked_files_and_folders_are_deleted(mini, page):
    files = Files(aws(mini))
    for key in ["a", "ab", "b", "dir/x", "dir/deep/y", "dir2/z"]:
        files.put(key, b"12")
    go(page, mini, "/objects", bucket="files")
    page.get_by_label("Folder name").fill("new/")
    follow(page, "Create folder")
    assert (page.text_content("h1"), cells(page, "objects")) == ("new", [])
    assert "new/" in files.current()
    follow(page, "Delete the folder")
    follow(page, "Delete")

    assert page.get_by_role("button", name="Delete the ticked").is_disabled()
    for name in ["a", "dir/"]:
        page.get_by_label(name, exact=True).check()
    follow(page, "Delete the ticked")
    assert "This deletes 3 files (6 B). It cannot be undone" in said(page)
    assert_fits_a_phone(page)
    files.put("dir/late", b"1")
    follow(page, "Delete")
    assert "nothing was deleted" in said(page) and "4 files (7 B)" in said(page)
    assert len(files.current()) == 7
    follow(page, "Delete")
    assert "Deleted 4 files." in said(page) and files.current() == ["ab", "b", "dir2/z"]
    files.put("a")
    page.reload()
    assert [row[0] for row in cells(page, "objects")] == ["a", "ab", "b", "dir2/"]


@pytest.mark.parametrize(
    ("status", "promise", "left"),
    [
        ("Enabled", "Each stays as a version", [[None, b"second", b"1"], [None, b"22"]]),
        ("Suspended", 'deletes 2 versions (3 B) with the id "null"', [[None, b"second"], [None]]),
    ],
)
def test_with_versioning_the_question_says_what_stays(mini, page, status, promise, left):
    files = Files(aws(mini))
    files.put("d/a", b"1"), files.put("d/b", b"22")
    files.versioning().put("d/a", b"second")
    files.versioning(status)
    go(page, mini, "/objects", bucket="files", prefix="d/")
    follow(page, "Delete the folder")
    assert promise in said(page)
    follow(page, "Delete")
    assert [files.history(key) for key in ["d/a", "d/b"]] == left


def test_a_marker_and_a_version_are_deleted_and_what_comes_back_is_named(mini, page):
    files = Files(aws(mini)).versioning()
    files.put("k", b"old"), files.put("k", b"newer"), files.delete("k"), files.put("k2")
    go(page, mini, "/versions", bucket="files", key="k")
    delete_row(page, 0)
    assert "deletes 1 delete marker" in said(page) and "(5 B) becomes the current" in said(page)
    follow(page, "Delete")
    assert files.history("k") == [b"newer", b"old"]
    delete_row(page, 1)
    assert "deletes 1 old version (3 B)" in said(page) and "becomes" not in said(page)
    follow(page, "Delete")
    assert files.history("k") == [b"newer"]
    follow(page, "Delete all versions")
    follow(page, "Delete")
    assert [it["Key"] for it in files.listed()] == ["k2"]


def test_a_versioned_bucket_counts_what_is_hidden_and_is_emptied_and_dropped(mini, page):
    # More than one page of the walk, made on the disk because that is quick.
    for n in range(510):
        (mini.data / f"buckets/files/{n:03}").write_bytes(b"x")
    files = Files(aws(mini)).versioning()
    files.delete_objects(Delete={"Objects": [{"Key": key} for key in files.current()]})
    go(page, mini, "/")
    objects, size = cells(page, "buckets")[0][4:]
    assert (objects, size) == ("0+ 510 old versions+ 510 delete markers", "0 B+ 510 B")
    follow(page, "files")
    follow(page, "Drop the bucket")
    assert "still holds 510 old versions, 510 delete markers" in said(page)
    follow(page, "Empty the bucket")
    assert "510 old versions (510 B), 510 delete markers. It cannot be undone" in said(page)
    follow(page, "Delete")
    assert "Deleted 1,020 versions." in said(page)
    follow(page, "Drop the bucket")
    follow(page, "Drop")
    assert "files" not in [row[0] for row in cells(page, "buckets")]


def test_emptying_spares_tables_and_locked_versions(mini, page):
    write_lance(mini, "files/ml/t", vectors(0, 2))
    files = Files(aws(mini)).locking()
    of_table = files.current()
    files.put("free"), files.put("junk.lance/x"), files.put("held", ObjectLockLegalHoldStatus="ON")
    files.put("firm", **retained("COMPLIANCE", 600))
    files.put("soft", **retained("GOVERNANCE", 600))
    go(page, mini, "/objects", bucket="files")
    follow(page, "Empty the bucket")
    assert "drop it: files/ml/t." in said(page) and "Object lock keeps 2 versions" in said(page)
    assert_fits_a_phone(page)
    follow(page, "Delete")
    assert files.current() == ["firm", "held", *of_table, "soft"]
    follow(page, "Empty the bucket")
    page.get_by_label("retained in governance mode").check()
    follow(page, "Delete")
    assert files.current() == ["firm", "held", *of_table]
    assert read(namespace(mini), ["files", "ml", "t"]) == [0, 1]


def test_an_answer_from_before_a_snapshot_was_restored_deletes_no_other_file(mini, page):
    files, other = Files(aws(mini)), page.context.new_page()
    files.put("k", b"saved")
    go(other, mini, "/snapshots")
    other.get_by_label("Snapshot name").fill("s")
    follow(other, "Save a snapshot")
    files.put("k", b"later")
    go(page, mini, "/objects", bucket="files")
    follow(page, "Empty the bucket")
    follow(other, "Restore")
    follow(other, "Restore")
    follow(page, "Delete")
    assert "nothing was deleted" in said(page) and files.read("k") == b"saved"


def test_a_full_disk_refuses_a_folder_beside_its_field_and_can_be_emptied(small_disk, page):
    mini = small_disk("-bucket=files")
    files = Files(aws(mini)).versioning()
    files.put("k", bytes(1 << 20)), files.put("k", bytes(1 << 20))
    fill(mini.data)
    go(page, mini, "/objects", bucket="files")
    page.get_by_label("Folder name").fill("new")
    follow(page, "Create folder")
    assert_refused_at(page.get_by_label("Folder name"), "new", "disk full")
    follow(page, "Empty the bucket")
    follow(page, "Delete")
    assert files.listed() == []
    files.put("k", bytes(1 << 20))


def test_a_mount_offers_no_emptying_and_a_read_only_one_no_change(start, page, tmp_path):
    for name in ["ro", "rw"]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "k").write_bytes(b"mine")
    mini = start(f"-mount=one={tmp_path}/ro", f"-mount=two={tmp_path}/rw:rw")
    for bucket, controls in [("one", 0), ("two", 2)]:
        go(page, mini, "/objects", bucket=bucket)
        assert "Empty the bucket" not in said(page)
        assert page.locator("#objects input[type=checkbox]").count() == controls
        go(page, mini, "/objects/delete", bucket=bucket, whole="true")
        assert page.text_content("h1") == "That can't be done"
