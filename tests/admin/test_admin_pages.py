"""The admin's pages, in a real browser."""

# ruff: noqa: F811

import gzip
import re

import lance
import pyarrow as pa
import pytest
import requests
from admin_helpers import (  # noqa: F401
    browser,
    cells,
    follow,
    iceberg,
    page,
    tiles,
    vectors,
    write_iceberg,
    write_lance,
)
from clients import aws, duck, identities_flag, keys_for, lance_db, namespace, refused
from clients import storage_options as options_for
from lance_namespace import CreateNamespaceRequest, DeclareTableRequest

BUCKETS = "-tableBucket=warehouse,vectors:LANCE"
MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"


def open_table(page, mini, id):
    page.goto(f"{mini.url('admin')}/table?id={id}")


def search(page, text):
    page.fill("[name=q]", text)
    with page.expect_navigation():
        page.press("[name=q]", "Enter")


def test_a_walk_from_home_to_a_lance_table_finds_its_numbers(mini, page):
    table = write_lance(mini, "vectors/ml/embeddings", vectors(0, 1200), max_rows_per_file=400)
    table.create_scalar_index("id", "BTREE")
    table.tags.create("indexed", 2)
    table.insert(vectors(1200, 1250))
    table.delete("id < 10 or id = 1249")
    stored = aws(mini).list_objects_v2(Bucket="vectors")["Contents"]
    size = f"{sum(it['Size'] for it in stored) / 1024:.1f} KiB"

    page.goto(mini.url("admin"))
    assert cells(page, "buckets") == [
        ["files", "Plain", mini.url("s3"), "0", "0", "0 B"],
        ["vectors", "Lance", mini.url("lance"), "1", str(len(stored)), size],
        ["warehouse", "Iceberg", mini.url("iceberg"), "0", "0", "0 B"],
    ]
    follow(page, "vectors")
    follow(page, "ml")
    assert cells(page, "tables")[0][:5] == ["embeddings", "vectors/ml", "Lance", "1,239", size]
    follow(page, "embeddings")

    assert table.count_rows() == 1239
    assert tiles(page) == {
        "Rows": "1,239",
        "Deleted rows": "11",
        "Fragments": "4",
        "Version": "4",
        "Size, with history": size,
    }
    assert [row[0] for row in cells(page, "schema")] == ["id", "vector"]
    assert cells(page, "schema")[0] == ["id", "int64", "yes"]
    assert cells(page, "indices") == [["id_idx", "id", "BTree", "1", "49"]]
    assert cells(page, "tags") == [["indexed", "main", "2"]]
    history = [(row[0], row[3]) for row in cells(page, "versions")]
    assert history == [("4", "1,239"), ("3", "1,250"), ("2", "1,200"), ("1", "1,200")]
    plotted = page.locator(".plot").first.locator("circle title").all_text_contents()
    assert plotted == [f"version {version}: {rows} rows" for version, rows in reversed(history)]
    assert table.uri in page.text_content("#details")
    assert re.search(r"Read at\d{4}-", page.text_content("#details"))

    page.click("label[for=DuckDB]")
    page.click("[data-client=DuckDB] button")
    page.wait_for_selector("text=Copied")
    assert "ATTACH" in page.evaluate("navigator.clipboard.readText()")


def test_an_iceberg_table_shows_its_schema_snapshots_and_rows(mini, page):
    rows = pa.table({"id": [1, 2, 3], "at": [{"x": 1.0, "tags": ["a"]}] * 3})
    table = write_iceberg(mini, ("sales", "orders"), rows)
    table.append(rows)
    with table.update_schema() as update:
        update.rename_column("at", "place")

    page.goto(mini.url("admin"))
    follow(page, "warehouse")
    follow(page, "orders")
    assert [tiles(page)[name] for name in ["Rows", "Data files", "Snapshots"]] == ["6", "2", "2"]
    assert cells(page, "schema") == [
        ["id", "long", "yes"],
        ["place", "struct<x: double, tags: list<string>>", "yes"],
    ]
    first, second = (snapshot.snapshot_id for snapshot in table.snapshots())
    assert [(row[0], *row[2:]) for row in cells(page, "snapshots")] == [
        (f"{second} main", "append", "6"),
        (str(first), "append", "3"),
    ]

    # DuckDB deletes with delete files, whose effect the metadata does not state exactly.
    connection = duck("httpfs", "avro", "iceberg")
    attach = f"TYPE iceberg, ENDPOINT '{mini.url('iceberg')}', AUTHORIZATION_TYPE 'none'"
    connection.sql(f"ATTACH 'warehouse' AS w ({attach}); DELETE FROM w.sales.orders WHERE id = 1")
    page.reload()
    assert tiles(page)["Rows"] == "at most 6"

    key = table.refresh().metadata_location.removeprefix("s3://warehouse/")
    for body, cause in [(gzip.compress(b"{}"), "compressed"), (b"{", "not Iceberg metadata")]:
        aws(mini).put_object(Bucket="warehouse", Key=key, Body=body)
        page.reload()
        assert cause in page.text_content(".problem")
        assert not tiles(page)


def test_iceberg_partitions_and_views_are_shown(mini, page):
    table = write_iceberg(mini, ("sales", "orders"), pa.table({"id": [1]}))
    with table.update_spec() as update:
        update.add_identity("id")
    open_table(page, mini, "warehouse/sales/orders")
    assert "id (identity)" in page.text_content("#details")

    sql = "SELECT id FROM orders WHERE id < 5"
    version = {"version-id": 1, "schema-id": 0, "timestamp-ms": table.metadata.last_updated_ms}
    version |= {"summary": {}, "default-namespace": ["sales"]}
    version |= {"representations": [{"type": "sql", "sql": sql, "dialect": "spark"}]}
    view = {"name": "few", "view-version": version, "properties": {}}
    view["schema"] = table.schema().model_dump(mode="json")
    url = mini.url("iceberg") + "/v1/warehouse/namespaces/sales/views"
    requests.post(url, json=view).raise_for_status()
    follow(page, "sales")
    follow(page, "few")
    assert cells(page, "schema") == [["id", "long", "yes"]]
    assert page.text_content("#sql code") == sql


@pytest.mark.parametrize("secured", [False, True])
def test_every_snippet_reads_its_table_twice(start, tmp_path, page, monkeypatch, secured):
    keys = keys_for("root") if secured else None
    mini = start(BUCKETS, *([identities_flag(tmp_path, root=["Admin"])] if secured else []))
    if keys:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys[0])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys[1])
        page.set_extra_http_headers({"x-api-key": ":".join(keys)})
    rows = pa.table({"word": ["periwinkle"]})
    write_lance(mini, "vectors/my ml/deep/My-words.v2", rows, keys)
    write_iceberg(mini, ("my sales", "words"), rows, keys)

    ran = []
    for id in ["vectors/my ml/deep/My-words.v2", "warehouse/my sales/words"]:
        open_table(page, mini, id)
        assert "root-secret" not in page.content()
        for tab in page.locator("[data-client]").all():
            client, code = tab.get_attribute("data-client"), tab.locator("code").text_content()
            printed = []
            if client == "DuckDB":
                install, code = code.split("\n", 1)
                code = code.replace("ACCESS_KEY", "root-key").replace("SECRET_KEY", "root-secret")
                connection = duck("httpfs", "avro", re.match(r"INSTALL (\w+);", install)[1])
                printed = [connection.sql(code).fetchall() for _ in range(2)]
            else:
                for names in [{"print": printed.append}] * 2:
                    exec(code, names)
            assert ["periwinkle" in str(it) for it in printed] == [True, True], client
            ran.append(client)
    assert ran == ["pylance", "LanceDB", "DuckDB", "Polars", "PyIceberg", "DuckDB", "Polars"]


@pytest.mark.parametrize(("format", "table"), [("LANCE", "demo"), ("ICEBERG", "events")])
def test_an_empty_server_leads_to_a_first_table(start, page, format, table):
    page.goto(start().url("admin"))
    assert "-tableBucket=" in page.text_content("#get-started")
    page.fill("[name=name]", "first")
    page.select_option("[name=format]", format)
    follow(page, "Create bucket")
    exec(page.text_content("[data-client] code"), {})
    page.reload()
    assert not page.locator("#get-started").count()
    follow(page, "Tables")
    assert [row[0] for row in cells(page, "tables")] == [table]


def test_lists_are_searched_and_paged(mini, page):
    catalog, s3, names = namespace(mini), aws(mini), [f"n{n:02}" for n in range(60)]
    for name in names:
        catalog.create_namespace(CreateNamespaceRequest(id=["vectors", name]))
        catalog.declare_table(DeclareTableRequest(id=["vectors", "n00", name]))
        s3.put_object(Bucket="files", Key=f"dir/{name}", Body=b"")
    long = write_lance(mini, "files/long", vectors(0, 1))
    for version in range(2, 53):
        long.update_metadata({"version": str(version)})

    for path, section, expected in [
        ("/namespace?id=vectors", "namespaces", names),
        ("/namespace?id=vectors", "tables", names),
        ("/tables", "tables", ["long", *names]),
        ("/objects?bucket=files&prefix=dir/", "objects", names),
        ("/table?id=files/long", "versions", [str(n) for n in range(52, 0, -1)]),
    ]:
        page.goto(mini.url("admin") + path)
        first = cells(page, section)
        with page.expect_navigation():
            page.click(f"#{section} [rel=next]")
        assert len(first) == 50
        assert [row[0] for row in first + cells(page, section)] == expected
        assert not page.locator(f"#{section} [rel=next]").count()
        if section != "versions":
            search(page, "n5" if section == "objects" else "N5")
            assert [row[0] for row in cells(page, section)] == names[50:]


def test_markup_in_names_keys_and_properties_stays_text(mini, page):
    rows = pa.table({MARKUP: [1], "id": [1]}, metadata={MARKUP: MARKUP})
    uri = f"s3://vectors/{MARKUP}/t.lance"
    local = lance.write_dataset(rows, mini.data.parent / "local")
    local.create_scalar_index("id", "BTREE", name=MARKUP)
    local.update_metadata({MARKUP: MARKUP})
    for file in filter(lambda it: it.is_file(), (mini.data.parent / "local").rglob("*")):
        key = f"{MARKUP}/{MARKUP}.lance/{file.relative_to(mini.data.parent / 'local')}"
        aws(mini).put_object(Bucket="vectors", Key=key, Body=file.read_bytes())
    properties = {MARKUP: MARKUP}
    namespace(mini).create_namespace(CreateNamespaceRequest(id=["other"], properties=properties))
    write_iceberg(mini, ("sales", "t"), pa.table({MARKUP: [1]}), properties=properties)
    with refused("NoSuchBucket"):
        aws(mini).put_object(Bucket="missing", Key=uri, Body=b"")

    id = f"vectors/{MARKUP}/{MARKUP}"
    for path, query in [
        ("/tables", {}),
        ("/tables", {"q": MARKUP}),
        ("/namespace", {"id": f"vectors/{MARKUP}"}),
        ("/namespace", {"id": "other"}),
        ("/table", {"id": id}),
        ("/table", {"id": "warehouse/sales/t"}),
        ("/table", {"id": f"vectors/{MARKUP}"}),
        ("/table/drop", {"id": id}),
        ("/table/deregister", {"id": id}),
        ("/objects", {"bucket": "vectors", "prefix": f"{MARKUP}/"}),
        ("/requests", {}),
    ]:
        page.goto(requests.Request("GET", mini.url("admin") + path, params=query).prepare().url)
        assert MARKUP in page.text_content("main"), path
        assert not page.locator("main img").count(), path

    page.goto(mini.url("admin") + "/tables")
    follow(page, MARKUP)
    assert tiles(page)["Rows"] == "1"
    compile(page.text_content("[data-client=pylance] code"), "snippet", "exec")


def test_an_object_is_downloaded_and_never_rendered(mini, page):
    body, name = b"<script>document.title = 'ran'</script>" * 40_000, "a+b %2F é.html"
    headers = {"ContentType": "text/html", "ContentDisposition": "inline"}
    aws(mini).put_object(Bucket="files", Key=f"in/{name}", Body=body, **headers)
    page.goto(mini.url("admin"))
    follow(page, "files")
    follow(page, "in/")
    with page.expect_download() as started:
        page.click("text=Download")
    assert started.value.path().read_bytes() == body
    assert started.value.suggested_filename.endswith("é.html")
    reply = requests.get(started.value.url)
    assert reply.headers["content-type"] == "application/octet-stream"
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in reply.headers["content-security-policy"]


@pytest.mark.parametrize("bucket", ["vectors", "warehouse"])
def test_deregister_keeps_the_data_and_drop_deletes_it(mini, page, bucket):
    def stored():
        return aws(mini).list_objects_v2(Bucket=bucket)["KeyCount"]

    page.goto(f"{mini.url('admin')}/namespace?id={bucket}")
    page.fill("#new-namespace [name=name]", "ml")
    follow(page, "Create namespace")
    if bucket == "vectors":
        write_lance(mini, "vectors/ml/old", vectors(0, 3))
    else:
        write_iceberg(mini, ("ml", "old"), pa.table({"id": [0, 1, 2]}))

    follow(page, "Drop")
    follow(page, "Drop")
    assert "drop them first" in page.text_content(".problem")

    open_table(page, mini, f"{bucket}/ml/old")
    follow(page, "Deregister")
    assert "The data stays" in page.text_content("main")
    location = page.text_content("main code")
    follow(page, "Deregister and keep the data")
    assert cells(page, "tables") == []
    page.fill("#register-existing-files [name=location]", location)
    page.fill("#register-existing-files [name=name]", "new")
    follow(page, "Register table")
    if bucket == "vectors":
        assert lance_db(mini).open_table("new", namespace_path=[bucket, "ml"]).count_rows() == 3
    else:
        table = iceberg(mini).load_table("ml.new")
        table.append(pa.table({"id": [3]}))
        assert table.scan().count() == 4

    page.reload()
    follow(page, "Drop")
    assert "The data goes to the trash" in page.text_content("main")
    assert f"{stored()} files" in page.text_content("main")
    follow(page, "Drop")
    assert stored() == 0
    for _ in ["the namespace", "the bucket"]:
        follow(page, "Drop")
        follow(page, "Drop")
    assert bucket not in [row[0] for row in cells(page, "buckets")]


def test_a_confirmation_does_not_drop_a_table_that_took_the_name(mini, page):
    for name in ["scratch", "precious"]:
        write_lance(mini, f"vectors/ml/{name}", vectors(0, 3))
    page.goto(mini.url("admin") + "/table/drop?id=vectors/ml/scratch")
    for old, new in [("scratch", "aside"), ("precious", "scratch")]:
        url = f"{mini.url('lance')}/v1/table/vectors$ml${old}/rename"
        requests.post(url, json={"new_table_name": new}).raise_for_status()
    follow(page, "Drop")
    assert "nothing was done" in page.text_content(".problem")
    assert lance_db(mini, "/vectors/ml").open_table("scratch").count_rows() == 3


def test_a_damaged_or_unwritten_table_says_so(mini, page):
    lance.write_dataset(vectors(0, 3), "s3://vectors/t.lance", storage_options=options_for(mini))
    key = f"t.lance/_versions/{2**64 - 1 - 2}.manifest"
    aws(mini).put_object(Bucket="vectors", Key=key, Body=b"not a manifest at all")
    namespace(mini).declare_table(DeclareTableRequest(id=["vectors", "unwritten"]))
    page.goto(mini.url("admin") + "/tables")
    assert [row[3] for row in cells(page, "tables")] == ["can't read", "only declared"]
    follow(page, "t")
    assert "can't read _versions/" in page.locator(".problem").first.text_content()
    assert not tiles(page)
    assert cells(page, "versions")[1][3] == "3"
    open_table(page, mini, "vectors/unwritten")
    assert "nothing has been written" in page.locator(".notice").first.text_content()


def test_a_browser_logs_in_changes_something_and_logs_out(start, page):
    mini = start(BUCKETS, "-admin.user=ops", "-admin.password=open sesame")
    wanted = mini.url("admin") + "/namespace?id=vectors"
    page.goto(wanted)
    for password in ["wrong", "open sesame"]:
        assert "/login" in page.url
        page.fill("[name=user]", "ops")
        page.fill("[name=password]", password)
        follow(page, "Log in")
    assert page.url == wanted
    assert page.evaluate("document.cookie") == ""
    page.fill("#new-namespace [name=name]", "ml")
    follow(page, "Create namespace")
    assert page.text_content("h1") == "ml"

    cookies = {it["name"]: it["value"] for it in page.context.cookies()}
    assert requests.get(wanted, cookies=cookies).status_code == 200
    follow(page, "Log out")
    assert requests.get(wanted, cookies=cookies).status_code == 401
