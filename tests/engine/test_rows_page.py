"""Looking through a Lance table's rows, in a browser."""
# ruff: noqa: F811

import datetime
import io
import uuid
from decimal import Decimal

import lance
import numpy as np
import pyarrow as pa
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
    write_iceberg,
    write_lance,
)
from data_helpers import remote
from lance.arrow import bfloat16_array
from PIL import Image
from playwright.sync_api import expect
from sql_helpers import adbc, fetch

MARKUP = (
    "</td></pre><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
)


def explore(page, mini, query=""):
    page.goto(f"{mini.url('admin')}/table/rows?id=vectors/ml/t{query}")


def show(page, **fields):
    for label, text in fields.items():
        page.get_by_label(label, exact=True).fill(text)
    follow(page, "Show rows")


def column(page, name):
    names = [it.strip() for it in page.locator("#rows th").all_text_contents()]
    return [row[names.index(name)] for row in cells(page, "rows")]


def assert_python_repeats_it(page):
    names = {}
    exec(page.locator("#the-same-in-python code").text_content(), names)
    assert [str(it) for it in names["rows"]["id"].to_pylist()] == column(page, "id")


def summary(page):
    return page.locator("#summary").text_content()


def picture(format):
    Image.new("RGB", (300, 200), "teal").save(file := io.BytesIO(), format)
    return file.getvalue()


def test_a_million_rows_are_paged_and_filtered_at_any_version(mini, page):
    write_lance(mini, "vectors/ml/t", pa.table({"id": np.arange(1_000_000)})).tags.create("full", 1)
    latest = write_lance(mini, "vectors/ml/t", pa.table({"id": [-1]}), mode="append")
    page.goto(f"{mini.url('admin')}/table?id=vectors/ml/t")
    follow(page, "Rows")
    assert column(page, "id") == [str(n) for n in range(25)] and "has 1,000,001" in summary(page)
    latest.delete("id < 10")
    follow(page, "Next page")
    assert column(page, "id")[0] == "25"
    follow(page, "Last page")
    assert column(page, "id") == ["-1"]
    assert_python_repeats_it(page)

    show(page, Version="", Filter="id % 250000 = 0")
    assert column(page, "id") == ["250000", "500000", "750000"]
    assert "used no index" in summary(page) and " ms" in summary(page)
    page.get_by_label("Or tag").select_option("full")
    show(page)
    assert column(page, "id")[0] == "0" and "Version 1 " in summary(page)
    assert_python_repeats_it(page)


def test_searches_show_their_measure_their_index_and_their_python(mini, page):
    vectors = np.random.default_rng(1).random((300, 8), np.float32)
    texts = [f"word{n % 3} " + "filler " * n for n in range(300)]
    data = {
        "id": range(300),
        "my text": texts,
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 8),
    }
    table = write_lance(mini, "vectors/ml/t", pa.table(data))
    distances = ((vectors - vectors[3]) ** 2).sum(axis=1)
    for verdict in ["used no index", "used an index"]:
        explore(page, mini)
        with page.expect_navigation():
            page.get_by_label("Nearest rows").nth(3).press("Enter")
        assert column(page, "id") == [str(it) for it in np.argsort(distances)[:25]]
        assert list(map(float, column(page, "_distance"))) == pytest.approx(
            np.sort(distances)[:25], abs=1e-5
        )
        assert verdict in summary(page)
        show(page, Filter="id >= 100")
        follow(page, "Next page")
        assert column(page, "id") == [str(it + 100) for it in np.argsort(distances[100:])[25:50]]
        assert_python_repeats_it(page)

        show(page, Words="word1", Filter="")
        assert column(page, "id")[:3] == ["1", "4", "7"] and float(column(page, "_score")[0]) > 0
        assert verdict in summary(page)
        assert_python_repeats_it(page)
        explore(page, mini, "&filter=id = 5")
        assert column(page, "id") == ["5"] and verdict in summary(page)
        table.create_index("vector", "IVF_FLAT", num_partitions=2, replace=True)
        table.create_scalar_index("my text", "INVERTED")
        table.create_scalar_index("id", "BTREE")
    assert_fits_a_phone(page)


def test_values_show_as_what_they_are_and_never_run(mini, page):
    blob = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    long, svg = (
        "\nfirst line\n" + MARKUP * 20,
        b"<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>",
    )
    data = pa.table(
        {
            "id": [1, 2],
            "<i>text": [long, None],
            "words": [["a, b", "c"], None],
            "image": [{"bytes": picture("PNG"), "path": "cat.png"}, {"bytes": svg, "path": None}],
            "half": pa.FixedSizeListArray.from_arrays(bfloat16_array([1.5, -2, 0.25, 3]), 2),
            "day": [datetime.date(2024, 1, 31), None],
            "deep": [{"a": [{"b": MARKUP[:9]}]}, {"a": None}],
        }
    ).append_column(blob, pa.array([picture("JPEG"), b"other"], blob.type))
    write_lance(mini, "vectors/ml/t", data, data_storage_version="2.1")
    explore(page, mini)
    assert column(page, "words") == ['["a, b", "c"] (2 values)', "null"]
    assert column(page, "half") == ["[1.5, -2.0]", "[0.25, 3.0]"]
    assert column(page, "deep") == ['{a: [{b: "</td></pr"}]}', "{a: null}"]
    assert column(page, "image")[0].endswith('bytes), path: "cat.png"}')
    assert (
        page.get_by_text("2024-01-31").evaluate("it => getComputedStyle(it).whiteSpace") == "nowrap"
    )
    assert page.locator("#rows svg.bars").count() == 2
    expect(thumbnails := page.locator("#rows img")).to_have_count(2)
    for it in thumbnails.all():
        it.scroll_into_view_if_needed()
        expect(it).to_have_js_property("naturalWidth", 300)
    assert_fits_a_phone(page)

    with page.expect_navigation():
        page.locator("#rows a.cut").first.press("Enter")
    assert page.locator("#value code").text_content() == long and page.title() != "ran"
    assert_fits_a_phone(page)
    reply = requests.get(
        f"{mini.url('admin')}/table/value/bytes?id=vectors/ml/t&column=image&row=1"
    )
    assert (reply.content, reply.headers["content-type"]) == (svg, "application/octet-stream")


def test_a_mistake_is_shown_beside_its_field_and_kept(mini, page):
    write_lance(mini, "vectors/ml/t", pa.table({"id": [1]}))
    explore(page, mini)
    for fields, cause in [
        ({"Filter": "nowhere = '<b>'"}, "nowhere"),
        ({"Filter": "id ="}, "id ="),
        ({"Filter": "", "Version": "7"}, "no version 7"),
        ({"Version": "x"}, "whole number"),
    ]:
        show(page, **fields)
        label, typed = list(fields.items())[-1]
        assert_refused_at(page.get_by_label(label, exact=True), typed, cause)
        assert all(page.get_by_label(it, exact=True).input_value() == fields[it] for it in fields)


def test_the_routes_need_the_login_and_survive_odd_arguments(start):
    mini = start("-tableBucket=vectors:LANCE", "-admin.password=pw")
    write_lance(mini, "vectors/ml/t", pa.table({"id": [1], "text": ["a"], "b": [b"a"]}))
    sound = {"id": "vectors/ml/t", "column": "b", "row": "0"}
    odd = ["..", "\0", "`", "é" * 2000, "-1", "9", str(2**64 - 1)]
    for path, arguments in [
        ("rows", {"id": sound["id"], "words": "a"}),
        ("value", sound),
        ("value/bytes", sound),
    ]:
        url = f"{mini.url('admin')}/table/{path}"
        assert requests.get(url, arguments).status_code == 401
        assert requests.get(url, arguments, auth=("admin", "pw")).status_code == 200
        for name in [
            "id",
            "tag",
            "branch",
            "version",
            "filter",
            "words",
            "column",
            "near",
            "row",
            "offset",
        ]:
            for value in odd:
                reply = requests.get(url, arguments | {name: value}, auth=("admin", "pw"))
                assert reply.status_code < 500, (path, name, value, reply.text[-600:])


def test_a_tag_on_a_branch_shows_that_branchs_rows(mini, page):
    main = write_lance(mini, "vectors/ml/t", pa.table({"id": [1]}))
    branch = lance.write_dataset(pa.table({"id": [2]}), main.create_branch("trial"), mode="append")
    main.tags.create("tried", ("trial", branch.version))
    page.goto(f"{mini.url('admin')}/table?id=vectors/ml/t")
    follow(page, "tried")
    assert column(page, "id") == ["1", "2"]
    assert_python_repeats_it(page)


def all_pages(page, most=4):
    """The ids on each page in turn, each of which its Python must repeat."""
    ids = []
    for _ in range(most):
        ids += column(page, "id")
        assert_python_repeats_it(page)
        if not page.get_by_text("Next page").count():
            break
        follow(page, "Next page")
    return [int(it) for it in ids]


def nearest_to_the_first(page):
    with page.expect_navigation():
        page.get_by_label("Nearest rows").first.click()


@pytest.mark.parametrize("count", [60, 1500])
def test_rows_that_tie_come_once_each(mini, page, count):
    same = pa.array([[1, 2]] * count, pa.list_(pa.float32(), 2))
    data = pa.table({"id": range(count), "vector": same, "text": ["same word"] * count})
    table = write_lance(mini, "vectors/ml/t", data, max_rows_per_file=count // 3)
    table.create_scalar_index("text", "INVERTED")
    explore(page, mini, "&words=word")
    assert all_pages(page, 3) == list(range(min(count, 75)))
    nearest_to_the_first(page)
    assert all_pages(page, 3) == list(range(min(count, 75)))


def test_a_partly_indexed_table_is_ranked_once(mini, page):
    def rows(ids):
        values = np.random.default_rng(ids.start).random(len(ids) * 16, np.float32)
        return pa.table({"id": ids, "vector": pa.FixedSizeListArray.from_arrays(values, 16)})

    table = write_lance(mini, "vectors/ml/t", rows(range(1200)))
    table.create_index("vector", "IVF_PQ", num_partitions=4, num_sub_vectors=2)
    table.insert(rows(range(1200, 1300)))
    explore(page, mini)
    nearest_to_the_first(page)
    first = page.url
    assert len(set(all_pages(page))) == 100 and "used an index" in summary(page)
    page.goto(first + "&offset=975")
    assert len(column(page, "id")) == 25 and "pages end here" in page.text_content("#rows")
    assert not page.get_by_text("Next page").count()


def test_the_form_follows_the_index_the_version_and_what_was_given_last(mini, page):
    data = pa.table({"id": [1, 2], "title": ["cat", "dog"], "body": ["dog", "cat"]})
    table = write_lance(mini, "vectors/ml/t", data)
    table.create_scalar_index("body", "INVERTED")
    table.tags.create("first", 2)
    explore(page, mini)
    show(page, Words="cat")
    assert column(page, "id") == ["2"] and "used an index" in summary(page)

    write_lance(mini, "vectors/ml/t", pa.table({"id": [3], "note": ["cat"]}), mode="overwrite")
    options = page.get_by_label("In column").locator("option")
    show(page)
    assert (options.all_text_contents(), column(page, "id")) == (["note"], ["3"])
    show(page, Version="1", Words="")
    assert options.all_text_contents() == ["title", "body"]
    page.get_by_label("Or tag").select_option("first")
    show(page)
    assert "Version 2 " in summary(page) and not page.get_by_label("Version").input_value()
    show(page, Version="3")
    assert "Version 3 " in summary(page) and not page.get_by_label("Or tag").input_value()


def test_any_column_of_a_wide_table_is_within_reach(mini, page):
    data = pa.table({"id": range(30)} | {f"c {n}": [n] * 30 for n in range(1, 45)})
    write_lance(mini, "vectors/ml/t", data)
    write_iceberg(mini, ("ns", "t"), data)
    go(page, mini, "/table", id="vectors/ml/t")
    follow(page, "Choose columns")
    page.get_by_text("Columns: 40 of 45").click()
    for name in ["id", "c 44"]:
        page.get_by_label(name, exact=True).check()
    assert_fits_a_phone(page)
    show(page)
    follow(page, "Next page")
    assert cells(page, "rows") == [[str(n), "44"] for n in range(25, 30)]
    assert_python_repeats_it(page)

    go(page, mini, "/table", id="warehouse/ns/t")
    page.get_by_text("Next columns").click()
    expect(page.locator("#sample-rows th")).to_have_text([f"c {n}" for n in range(40, 45)])
    page.get_by_text("Previous columns").click()
    expect(page.locator("#sample-rows th")).to_have_count(40)


def test_plain_lists_are_searched_and_decimals_filtered(mini, page):
    lists = [[float(n * 7 % 30), 1.0] for n in range(30)] + [None, [1.0, 2.0, 3.0]]
    prices = pa.array([Decimal(n) / 2 for n in range(32)], pa.decimal128(6, 2))
    write_lance(mini, "vectors/ml/t", pa.table({"id": range(32), "v": lists, "price": prices}))
    explore(page, mini)
    nearest_to_the_first(page)
    assert all_pages(page) == sorted(range(30), key=lambda n: n * 7 % 30)
    show(page, Filter="price < 9.99")
    assert all_pages(page) == sorted(range(20), key=lambda n: n * 7 % 30)


@pytest.mark.parametrize("id", ["vectors/ml/t", "warehouse/ml/t"])
def test_pictures_in_lists_and_uuids_show_in_either_format(mini, page, id):
    key, png = uuid.UUID(int=2**127 + 5), picture("PNG")
    data = {
        "key": pa.array([key.bytes] * 2, pa.uuid()),
        "digest": pa.array([key.bytes] * 2, pa.binary(16)),
        "image": [None, png],
        "images": [[], [b"other", png, picture("JPEG")]],
    }
    if id.startswith("vectors"):
        write_lance(mini, id, pa.table(data))
    else:
        write_iceberg(mini, ("ml", "t"), pa.table(data))
    go(page, mini, "/table", id=id)
    expect(thumbnails := page.locator("#sample-rows img")).to_have_count(3)
    for it in thumbnails.all():
        it.scroll_into_view_if_needed()
        expect(it).to_have_js_property("naturalWidth", 300)
    shown, digest, image, _ = cells(page, "sample-rows")[1]
    assert image == f"image/png ({len(png)} bytes)"
    assert shown == str(key) and digest.startswith("0x8000")
    with page.expect_navigation():
        thumbnails.last.click()
    expect(page.locator("#value img")).to_have_count(2)
    assert_fits_a_phone(page)


def test_streamed_rows_that_were_read_whole_are_not_listed_as_cut_off(mini, page):
    write_lance(mini, "vectors/t", pa.table({"id": np.arange(100_000)}))
    table = remote(mini).open_table("t")
    assert len(table.search().limit(100_000).to_arrow()) == 100_000
    with adbc(mini) as connection:
        assert len(fetch(connection, "SELECT id FROM t")) == 100_000
    go(page, mini, "/requests")
    assert {"QueryTable", "DoGet"} <= set(page.locator("#requests b").all_text_contents())
    assert page.locator(".reason").all_text_contents() == []
