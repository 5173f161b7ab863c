"""What a page of a Lance table's versions or tags costs, as the table gets ten times as many."""

import json
import statistics
import time
from collections.abc import Iterable, Mapping

from measure import Metrics
from s3_client import Failure
from subject import Subject

SIZES = [2_000, 20_000]
PAGE = 20
REPEATS = 15


def v2_name(version: int) -> str:
    return f"_versions/{2**64 - 1 - version}.manifest"


def page_times(
    binary: str, files: Iterable[str], kind: str, pages: Mapping[str, Mapping[str, object]]
) -> Metrics:
    """A list opens no manifest, so each file can hold what a tag does."""
    with Subject(binary) as mini:
        table = mini.data / "buckets/vectors/t.lance"
        for directory in ["_versions", "_refs/tags"]:
            (table / directory).mkdir(parents=True)
        for name in files:
            (table / name).write_text('{"version": 1, "manifestSize": 1}')
        mini.start()
        mini.wait_until_idle()

        def timed(fields: Mapping[str, object]) -> float:
            body = json.dumps({"limit": PAGE, **fields}).encode()
            began = time.perf_counter()
            reply = mini.send("lance", "POST", f"/v1/table/vectors$t/{kind}/list", body)
            seconds = time.perf_counter() - began
            if len(json.loads(reply)["tags" if kind == "tags" else "versions"]) != PAGE:
                raise Failure(f"the page is not full: {reply[:200]!r}")
            return seconds * 1e3

        return {
            f"{name} ms": statistics.median(timed(fields) for _ in range(REPEATS))
            for name, fields in pages.items()
        }


def version_pages(binary: str) -> Metrics:
    """Cleanup has left every hundredth version of the older half of the `gaps` table."""
    figures = Metrics()
    for size in SIZES:
        versions, middle = range(1, size + 1), str(size * 3 // 4)
        tables = {
            "V2": [v2_name(it) for it in versions],
            "V2 gaps": [v2_name(it) for it in versions if it > size // 2 or it % 100 == 0],
            "V1": [f"_versions/{it}.manifest" for it in versions],
        }
        for name, files in tables.items():
            pages: dict[str, Mapping[str, object]] = {
                f"{size} {name}, oldest": {},
                f"{size} {name}, newest": {"descending": True},
                f"{size} {name}, middle, up": {"page_token": middle},
                f"{size} {name}, middle, down": {"page_token": middle, "descending": True},
            }
            figures |= page_times(binary, files, "version", pages)
    return figures


def tag_pages(binary: str) -> Metrics:
    figures = Metrics()
    for size in SIZES:
        files = [v2_name(1), *(f"_refs/tags/v{it}.json" for it in range(size))]
        pages = {f"{size} tags, first": {}, f"{size} tags, middle": {"page_token": "v15"}}
        figures |= page_times(binary, files, "tags", pages)
    return figures


CASES = [version_pages, tag_pages]
