"""A headless browser for the admin's pages, and tables to look at."""

import shutil
from urllib.parse import urlencode

import lance
import pyarrow as pa
import pytest
from clients import namespace
from lance_namespace import CreateNamespaceRequest
from playwright.sync_api import expect, sync_playwright
from pyiceberg.catalog import load_catalog

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    on_macos = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", on_macos])), None)
    assert path, "these tests need chromium on PATH, or Chrome on macOS"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """Fails the test if a script fails, or a page tries what its security policy forbids."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Security Policy" in it.text and faults.append(it.text))
        yield page
    assert not faults


def follow(page, text):
    """Clicks the link or button with exactly this text, and waits for the next page."""
    with page.expect_navigation():
        page.locator("a, button").get_by_text(text, exact=True).first.click()


def go(page, mini, path, **query):
    page.goto(mini.url("admin") + path + (f"?{urlencode(query)}" if query else ""))


def said(page):
    return page.locator("main").inner_text()


def assert_refused_at(field, typed, cause):
    """The field keeps what was typed and has the focus, and the reason lies just below it."""
    alert = field.page.get_by_role("alert")
    expect(alert).to_contain_text(cause)
    expect(field).to_have_value(typed)
    expect(field).to_be_focused()
    expect(field).to_have_attribute("aria-invalid", "true")
    box = field.bounding_box()
    assert 0 <= alert.bounding_box()["y"] - box["y"] - box["height"] < 20
    assert_fits_a_phone(field.page)


def cells(page, section):
    """The text of a table's body, row by row."""
    read = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"#{section} tbody tr").evaluate_all(read)


def tiles(page):
    read = "tiles => tiles.map(tile => [...tile.children].map(part => part.textContent))"
    return dict(page.locator(".tile").evaluate_all(read))


def vectors(start, stop):
    ids = range(start, stop)
    return pa.table(
        {"id": ids, "vector": pa.array([[i, 1] for i in ids], pa.list_(pa.float32(), 2))}
    )


def write_lance(mini, path, rows, keys=None, **options):
    """Creates the table `bucket/namespace/name`, and its namespaces."""
    catalog, id = namespace(mini, keys=keys), path.split("/")
    for depth in range(2, len(id)):
        catalog.create_namespace(CreateNamespaceRequest(id=id[:depth], mode="ExistOk"))
    return lance.write_dataset(rows, namespace_client=catalog, table_id=id, **options)


def iceberg(mini, keys=None, warehouse="warehouse"):
    login = {"credential": ":".join(keys)} if keys else {}
    return load_catalog("mini", uri=mini.url("iceberg"), warehouse=warehouse, **login)


def write_iceberg(mini, id, rows, keys=None, **options):
    catalog = iceberg(mini, keys)
    for depth in range(1, len(id)):
        catalog.create_namespace_if_not_exists(id[:depth])
    table = catalog.create_table(id, rows.schema, **options)
    table.append(rows)
    return table


def assert_fits_a_phone(page):
    """At 390 px, no control lies off the edge or on another. Only a table's rows scroll."""
    page.set_viewport_size({"width": 390, "height": 800})
    find = """() => {
        const kinds = "a, button, input, select, textarea, .tabs > label";
        const controls = [...document.querySelectorAll(kinds)]
            .filter(it => !it.closest(".grid") && it.checkVisibility({opacityProperty: true}))
            .flatMap(it => [...it.getClientRects()].map(box => [it.outerHTML, box, it]));
        const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
            && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
        return controls.filter(([, box, it]) => box.left < 0 || box.right > 390
            || controls.some(([, its, other]) => other !== it && overlap(box, its)))
            .map(it => it[0]);
    }"""
    assert page.evaluate(find) == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth") <= 390, page.url
    page.set_viewport_size({"width": 1280, "height": 720})
