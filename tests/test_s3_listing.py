"""Listings: order, paging and encoding."""

from xml.etree import ElementTree

import pytest
from clients import aws
from wire import send


@pytest.mark.parametrize("operation", ["list_objects", "list_objects_v2", "list_object_versions"])
def test_pages_give_each_key_and_prefix_once_in_byte_order(mini, operation):
    s3 = aws(mini)
    for key in ["d0", "d/2", "d.x", "d/1", "e +/1"]:
        s3.put_object(Bucket="files", Key=key)

    def listed(**options):
        pages = s3.get_paginator(operation).paginate(
            Bucket="files", PaginationConfig={"PageSize": 1}, **options
        )
        entries = [
            page.get(part, [])
            for page in pages
            for part in ["Contents", "Versions", "CommonPrefixes"]
        ]
        return [entry.get("Key") or entry["Prefix"] for group in entries for entry in group]

    assert listed(Delimiter="/") == ["d.x", "d/", "d0", "e +/"]
    assert listed() == ["d.x", "d/1", "d/2", "d0", "e +/1"]
    assert listed(Prefix="d/") == ["d/1", "d/2"]


def test_start_after_and_versions(mini):
    s3 = aws(mini)
    for key in "abc":
        s3.put_object(Bucket="files", Key=key)
    assert s3.list_objects_v2(Bucket="files", StartAfter="b")["Contents"][0]["Key"] == "c"
    version = s3.list_object_versions(Bucket="files")["Versions"][0]
    assert (version["VersionId"], version["IsLatest"]) == ("null", True)
    s3.delete_object(Bucket="files", Key="a", VersionId="null")
    assert s3.list_objects_v2(Bucket="files")["KeyCount"] == 2


def test_keys_are_url_encoded_only_when_asked(mini):
    aws(mini).put_object(Bucket="files", Key="a+b c%2F$é\r")

    def listing(query):
        root = ElementTree.fromstring(send(mini, "GET", f"/files?list-type=2{query}").data)
        return root.findtext(".//{*}Key"), root.findtext("{*}EncodingType")

    assert listing("") == ("a+b c%2F$é\r", None)
    assert listing("&encoding-type=url") == ("a%2Bb%20c%252F%24%C3%A9%0D", "url")
