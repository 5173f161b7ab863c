"""The Cloud page and the timeline, in a browser."""
# ruff: noqa: F811

from concurrent.futures import ThreadPoolExecutor

from admin_helpers import assert_fits_a_phone, browser, cells, follow, page, tiles  # noqa: F401
from bucket_helpers import Files
from clients import aws, refused
from mini_lakehouse import Server
from playwright.sync_api import expect


def test_latency_and_rules_are_set_and_every_page_says_so(mini, page):
    files, cloud = Files(aws(mini)), mini.url("admin") + "/cloud"
    page.goto(cloud)
    page.get_by_role("combobox", name="Latency").fill("3ms")
    follow(page, "Set latency")
    page.get_by_label("Operation").fill("PutObjekt")
    page.get_by_label("Key").fill("files/<b>*")
    page.get_by_label("Action").select_option("slow-down")
    follow(page, "Add rule")
    expect(page.get_by_role("alert")).to_contain_text("not an operation")
    page.get_by_label("Operation").fill("PutObject")
    follow(page, "Add rule")
    with refused("SlowDown") as caught:
        files.put("<b>")
    assert caught.value.response["ResponseMetadata"]["HTTPHeaders"]["x-mini-latency"] == "3.0ms"

    page.reload()
    expect(page.locator(".injected")).not_to_contain_text("Faults")
    page.get_by_label("Times").fill("2")
    follow(page, "Add rule")

    for path in ["/", "/objects?bucket=files", "/nowhere", "/requests", "/timeline", "/cloud"]:
        page.goto(mini.url("admin") + path)
        expect(page.locator(".injected")).to_contain_text("3ms. Faults are injected, by 1 rule")
        assert_fits_a_phone(page)
    rule = "-op=PutObject -key='files/<b>*' -do=slow-down -times=1"
    assert cells(page, "fault-rules")[0] == ["1", f"{rule} used up", "1", "1", "0", "Remove"]
    assert tiles(page)["Requests"] == "1"
    for button in ["Remove", "Remove", "Reset usage"]:
        follow(page, button)
    page.get_by_role("combobox", name="Latency").fill("off")
    follow(page, "Set latency")
    assert (page.locator(".injected").count(), tiles(page)["Requests"]) == (0, "0")


def test_the_timeline_tells_parallel_requests_from_sequential_ones(page):
    def bars(table):
        page.goto(lake.admin_url + "/timeline")
        page.get_by_label("Table or bucket").select_option(table)
        follow(page, "Show")
        read = "all => all.map(it => it.getBoundingClientRect()).map(it => [it.left, it.right])"
        return page.locator(".burst rect").evaluate_all(read), page.locator(
            ".burst h2"
        ).text_content()

    with Server(buckets=["files"]) as lake, ThreadPoolExecutor(4) as pool:
        files = Files(aws(lake))
        with lake.fault(do="hold") as hold:
            puts = [pool.submit(files.put, f"wide.lance/{n}") for n in range(4)]
            hold.wait_until_held(4)
            page.goto(lake.admin_url + "/cloud")
            follow(page, "Release")
            [it.result() for it in puts]
        with lake.latency("10ms"):
            for n in range(3):
                files.put(f"deep.lance/{n}")

        stack, heading = bars("files/wide")
        assert heading.startswith("4 requests in 1 round trip,")
        assert max(left for left, _ in stack) < min(right for _, right in stack)
        stairs, heading = bars("files/deep")
        assert heading.startswith("3 requests in 3 round trips,")
        assert sorted(edges := [it for bar in stairs for it in bar]) == edges
