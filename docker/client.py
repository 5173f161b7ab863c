"""Writes and searches a table with LanceDB, given only the catalog's URL in MINI_LANCE_URL.

Usage: client.py [write] [search]. With no arguments it does both.
"""

import os
import sys

import lancedb

ROWS = [{"id": n, "vector": [float(n), 1.0]} for n in range(100)]


def main(steps: list[str]) -> None:
    if not set(steps) <= {"write", "search"}:
        sys.exit(__doc__)
    db = lancedb.connect_namespace("rest", {"uri": os.environ["MINI_LANCE_URL"] + "/vectors"})
    if "write" in steps:
        db.create_table("points", ROWS, mode="overwrite")
    if "search" in steps:
        table = db.open_table("points")
        nearest = [row["id"] for row in table.search([41.9, 1.0]).limit(3).to_list()]
        found = (table.count_rows(), nearest)
        if found != (len(ROWS), [42, 41, 43]):
            sys.exit(f"wrong row count or neighbours: {found}")
        print(f"{len(ROWS)} rows; the nearest to 41.9 are {nearest}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["write", "search"])
