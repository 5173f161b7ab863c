"""What people trip over on the admin's pages: two tabs, a double click, a phone, a damaged file."""
# ruff: noqa: F811

import lance_namespace as ln
import pytest
import requests
from admin_helpers import (
    assert_fits_a_phone,
    assert_refused_at,
    browser,  # noqa: F401
    cells,
    follow,
    go,
    iceberg,
    page,  # noqa: F401
    vectors,
    write_iceberg,
    write_lance,
)
from bucket_helpers import Files
from clients import aws, identities_flag, keys_for, lance_db, namespace, refused
from lance_helpers import create_namespace, describe, read, tables_in, write
from playwright.sync_api import expect
from pyiceberg.exceptions import UnauthorizedError


def test_deregistered_tables_are_listed_and_restored(mini, page):
    write_lance(mini, "vectors/ml/t", vectors(0, 2))
    lance_db(mini, "/vectors/ml").rename_table("t", "renamed")
    write_iceberg(mini, ("ns", "t"), vectors(0, 3).select(["id"]))
    for id in ["vectors/ml/renamed", "warehouse/ns/t"]:
        go(page, mini, f"/table/deregister?id={id}")
        follow(page, "Deregister and keep the data")
        expect(page.get_by_role("status")).to_contain_text(f"{id.split('/')[2]} is deregistered")
        assert_fits_a_phone(page)
        go(page, mini, f"/namespace?id={id.split('/')[0]}")
        follow(page, "Restore")
        assert page.url.endswith(f"/table?id={id}")
    assert read(namespace(mini), ["vectors", "ml", "renamed"]) == [0, 1]
    assert len(iceberg(mini).load_table("ns.t").scan().to_arrow()) == 3
    go(page, mini, "/namespace?id=vectors&deregistered=s3://vectors/ml/t")
    assert "eregistered" not in page.locator("main").text_content()


def test_two_tabs_log_in_and_both_log_out(start, page):
    mini, cookies = start("-admin.password=pw"), []
    tabs = [page, page.context.new_page()]
    for tab in tabs:
        go(tab, mini, "/")
    for tab in tabs:
        tab.get_by_label("User").fill("admin")
        tab.get_by_label("Password").fill("pw")
        follow(tab, "Log in")
        cookies += [{it["name"]: it["value"]} for it in page.context.cookies()]
    for tab in tabs:
        follow(tab, "Log out")
        assert "/login" in tab.url
    assert [requests.get(mini.url("admin"), cookies=it).status_code for it in cookies] == [401, 401]


def test_a_tab_from_before_the_last_login_logs_out(start, page):
    mini, newer = start("-admin.password=pw"), page.context.new_page()

    def log_in(tab):
        go(tab, mini, "/")
        tab.get_by_label("User").fill("admin")
        tab.get_by_label("Password").fill("pw")
        follow(tab, "Log in")

    log_in(page)
    go(newer, mini, "/")
    follow(newer, "Log out")
    log_in(newer)
    follow(page, "Log out")
    newer.reload()
    assert "/login" in page.url and "/login" in newer.url


def test_each_form_shows_a_mistake_beside_its_field_and_keeps_what_was_typed(mini, page):
    for name in ["kept", "gone", "dropped"]:
        write_lance(mini, f"vectors/ml/{name}", vectors(0, 1))
    namespace(mini).deregister_table(ln.DeregisterTableRequest(id=["vectors", "ml", "gone"]))
    namespace(mini).drop_table(ln.DropTableRequest(id=["vectors", "ml", "dropped"]))
    ml, gone = "/namespace?id=vectors/ml", "s3://vectors/ml/gone"
    for path, button, fields, cause in [
        ("/", "Create bucket", {"Bucket name": "My <b>"}, "My <b>"),
        ("/namespace?id=vectors", "Create namespace", {"Namespace name": "ml"}, "exists"),
        (ml, "Register table", {"Table name": "n", "Location": "s3://vectors/no"}, "vectors/no"),
        (ml, "Register table", {"Location": gone, "Table name": "kept"}, "exists"),
        (ml, "Restore", {"Name to restore it under": "kept"}, "exists"),
        ("/trash", "Restore", {"Another name to restore it under": "kept"}, "kept"),
        ("/snapshots", "Save a snapshot", {"Snapshot name": "a/b"}, "name"),
        ("/objects?bucket=files", "Create folder", {"Folder name": ".."}, "such as photos"),
        ("/cloud", "Set latency", {"Seed": "4", "Latency": "80"}, "with its unit"),
        ("/cloud", "Set latency", {"Latency": "s3", "Seed": "x"}, "whole number"),
        ("/cloud", "Add rule", {"Key": "files/*", "Times": "0"}, 'Times is "0", and must'),
        ("/cloud", "Add rule", {"Delay": "2s"}, "Delay is for Action delay;"),
    ]:
        go(page, mini, path)
        inputs = page.locator("input")
        found = {it: page.get_by_label(it, exact=True).and_(inputs) for it in fields}
        for label, text in fields.items():
            found[label].fill(text)
        follow(page, button)
        assert_refused_at(found[label], text, cause)
        assert {label: it.input_value() for label, it in found.items()} == fields
        assert page.url == mini.url("admin") + path


def test_a_table_that_is_exempt_from_maintenance_says_so(start, page):
    mini, off = start("-tableBucket=warehouse,vectors:LANCE"), {"mini.maintenance": "False"}
    write(namespace(mini), ["vectors", "property"], 1, properties=off)
    write_lance(mini, "vectors/config", vectors(0, 1)).update_config(off)
    write_lance(mini, "vectors/metadata", vectors(0, 1)).update_metadata(off)
    write_lance(mini, "vectors/usual", vectors(0, 1))
    write_iceberg(mini, ("ns", "t"), vectors(0, 1).select(["id"]), properties=off)
    for id in ["vectors/property", "vectors/config", "vectors/metadata", "warehouse/ns/t"]:
        go(page, mini, "/table", id=id)
        expect(page.locator("#maintenance")).to_contain_text("exempt from automatic maintenance")
        expect(page.locator("#maintenance")).not_to_contain_text("nce unwritten")
    go(page, mini, "/table", id="vectors/usual")
    expect(page.locator("#maintenance")).not_to_contain_text("exempt")


def test_a_double_click_makes_one_change(mini, page):
    held = []
    go(page, mini, "/")
    page.get_by_label("Bucket name").fill("once")
    page.on("request", lambda it: it.method == "POST" and held.append(it))
    submit_twice = """button => {
        const prevented = [];
        addEventListener("submit", event => prevented.push(event.defaultPrevented));
        button.click();
        button.click();
        return prevented;
    }"""
    with page.expect_navigation():
        assert page.get_by_role("button", name="Create bucket").evaluate(submit_twice) == [
            False,
            True,
        ]
    assert len(held) == 1 and "once" in [row[0] for row in cells(page, "buckets")]


def test_an_error_keeps_a_name_as_it_was_typed(mini, page):
    go(page, mini, "/")
    page.get_by_label("Bucket name").fill("my_vectors")
    follow(page, "Create bucket")
    alert = page.get_by_role("alert")
    assert "my_vectors" in alert.inner_text()
    assert alert.evaluate("it => getComputedStyle(it, '::first-letter').textTransform") == "none"


def test_a_views_sql_keeps_its_lines(mini, page):
    sql = "SELECT 1 -- one\n  FROM t"
    query = {"type": "sql", "sql": sql, "dialect": "spark"}
    version = {"version-id": 1, "schema-id": 0, "timestamp-ms": 1, "summary": {}}
    version |= {"representations": [query], "default-namespace": ["ns"]}
    view = {"name": "v", "schema": {"type": "struct", "fields": []}, "view-version": version}
    iceberg(mini).create_namespace("ns")
    url = mini.url("iceberg") + "/v1/warehouse/namespaces/ns/views"
    requests.post(url, json=view | {"properties": {}}).raise_for_status()
    go(page, mini, "/table?id=warehouse/ns/v")
    assert page.locator("#sql code").inner_text() == sql


def test_a_namespaces_snippet_writes_into_that_namespace(mini, page):
    for id in [["vectors", "my ml"], ["vectors", "my ml", "eu"]]:
        create_namespace(namespace(mini), id)
    iceberg(mini).create_namespace("shop")
    for id in ["vectors/my ml/eu", "warehouse/shop"] * 2:
        go(page, mini, f"/namespace?id={id}")
        exec(page.locator("#write-a-table-here code").text_content(), {})
    assert tables_in(namespace(mini), ["vectors", "my ml", "eu"]) == ["demo"]
    assert iceberg(mini).list_tables("shop") == [("shop", "demo")]


def test_the_charts_and_the_tags_beside_a_damaged_one(mini, page):
    table = write_lance(mini, "vectors/ml/t", vectors(0, 2))
    write_lance(mini, "vectors/ml/t", vectors(2, 500), mode="append")
    for name in ["bad", "good"]:
        table.tags.create(name, 1)
    aws(mini).put_object(Bucket="vectors", Key="ml/t/_refs/tags/bad.json", Body=b"{")
    go(page, mini, "/table?id=vectors/ml/t")
    bad, good = cells(page, "tags")
    assert "bad.json" in bad[1] and good == ["good", "main", "1"]
    points = [it.locator("circle title").all_text_contents() for it in page.locator(".plot").all()]
    assert [it[1] for it in points[:2]] == ["version 2: 500 rows", "version 2: 2 fragments"]
    size = sum(it.stat().st_size for it in (mini.data / "buckets/vectors/ml/t/data").iterdir())
    assert points[2][1] == f"version 2: {size / 1024:.1f} KiB"


def test_every_page_fits_a_phone(mini, page):
    name = "a-name-that-goes-on-" * 4
    write_lance(mini, f"vectors/{name}/{name}", vectors(0, 2))
    write_iceberg(mini, ("ns", "t"), vectors(0, 3).select(["id"]))
    files = Files(aws(mini)).locking(Mode="GOVERNANCE", Days=1)
    files.put(name), files.put(name)
    files.policy(
        files.statement("Allow", "s3:GetObject", "/" + name),
        files.statement("Deny", "s3:PutObject", "/locked/*", Sid=name.replace("-", "")),
    )
    requests.post(mini.url("admin") + "/api/v1/snapshot/save", json={"name": name[:60]})
    for path in [
        *["/", "/tables", "/requests", "/snapshots", "/settings?bucket=files"],
        *["/versions?bucket=files", "/objects?bucket=files", f"/object?bucket=files&key={name}"],
        "/settings/document?bucket=files&of=policy",
        *[f"/namespace?id={it}" for it in ["vectors", f"vectors/{name}", "warehouse/ns"]],
        *[f"/table{it}?id=vectors/{name}/{name}" for it in ["", "/drop", "/deregister"]],
        *["/table?id=warehouse/ns/t", f"/objects?bucket=vectors&prefix={name}/"],
    ]:
        go(page, mini, path)
        assert_fits_a_phone(page)


def test_refusals_name_their_real_cause_and_probes_are_none(start, page, tmp_path):
    mini = start("-tableBucket=vectors:LANCE,warehouse", identities_flag(tmp_path, root=["Admin"]))
    root, wrong = keys_for("root"), (keys_for("root")[0], "not-the-secret")

    def refusals():
        page.set_extra_http_headers({"x-api-key": ":".join(root)})
        go(page, mini, "/requests?refused=true")
        return page.locator(".reason").all_text_contents()

    lance_db(mini, "/vectors/ml", root).create_table("t", vectors(0, 1), mode="overwrite")
    catalog = iceberg(mini, root)
    catalog.create_namespace("ns")
    assert not catalog.table_exists("ns.t") and not catalog.namespace_exists("other")
    assert refusals() == []

    with pytest.raises(ln.TableNotFoundError):
        describe(namespace(mini, keys=root), ["vektors", "ml", "t"])
    assert "there is no bucket vektors" in refusals()[0]
    with pytest.raises(UnauthorizedError):
        iceberg(mini)
    assert "a request needs keys" in refusals()[0]
    with refused("SignatureDoesNotMatch"):
        aws(mini, keys=wrong).list_buckets()
    with pytest.raises(ln.UnauthenticatedError):
        tables_in(namespace(mini, keys=wrong), ["vectors"])
    assert all('"root-key"' in it for it in refusals()[:2])
    with refused("InvalidAccessKeyId"):
        aws(mini, keys=root[::-1]).list_buckets()
    assert root[1] not in "".join(refusals()) + mini.log.read_text()
