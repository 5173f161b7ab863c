"""Holds the manual's table of the Lance Namespace operations against a build."""

import re

import requests
from clients import ROOT, namespace
from lance_helpers import fill, routes_of_the_spec, write

ROW = re.compile(r"^\| \w+ \| `(\w+) (\S+)` \| (yes|no) \| (yes|no) \|$", re.M)


def check_table(mini, build):
    rows = ROW.findall((ROOT / "docs/queries.md").read_text())
    assert len(rows) == 54
    assert {(method, route) for method, route, *_ in rows} == routes_of_the_spec()
    for number, (method, route, default, engine) in enumerate(rows):
        table = ["vectors", f"t{number}"]
        write(namespace(mini), table, 1)
        reply = requests.request(method, mini.url("lance") + fill(route, table), json={})
        is_served = reply.ok or reply.json()["code"] != 0
        assert is_served == ({"Default": default, "Engine": engine}[build] == "yes"), route
        assert reply.status_code not in (405, 500), (route, reply.text)
