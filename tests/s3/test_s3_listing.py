"""Listings: order, paging and encoding."""

import os
import subprocess
from urllib.parse import unquote_plus, urlencode
from xml.etree import ElementTree

import pytest
from clients import ANY_KEYS, REGION, aws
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
    assert listed(Prefix="e +/") == ["e +/1"]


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


ODD = "a+b %41é/"


@pytest.mark.parametrize(
    ("query", "marker", "fields"),
    [
        ("", "marker", {"Marker", "NextMarker"}),
        ("list-type=2", "start-after", {"StartAfter"}),
        ("versions", "key-marker", {"KeyMarker", "NextKeyMarker"}),
        ("uploads", "key-marker", {"KeyMarker", "NextKeyMarker"}),
    ],
)
def test_every_field_that_holds_a_key_is_encoded(mini, query, marker, fields):
    s3 = aws(mini)
    for name in ["1", "2", "3+x", "4"]:
        s3.put_object(Bucket="files", Key=ODD + name)
        s3.create_multipart_upload(Bucket="files", Key=ODD + name)
    asked = {"prefix": ODD, "delimiter": "+", marker: ODD + "1", "encoding-type": "url"}
    reply = send(mini, "GET", f"/files?{query}&max-keys=2&max-uploads=2&{urlencode(asked)}")
    found = [(it.tag.split("}")[1], it.text) for it in ElementTree.fromstring(reply.data).iter()]
    assert ("Delimiter", "%2B") in found
    encoded = [name for name, text in found if text and text.startswith("a%2Bb%20%2541%C3%A9/")]
    assert sorted(encoded) == sorted([*fields, "Prefix", "Prefix", "Key"])


def test_a_client_can_page_with_the_prefix_that_it_got_back(mini):
    """As the Java SDK 1 does, after decoding it."""
    keys, seen = [ODD + name for name in "123"], []
    for key in keys:
        aws(mini).put_object(Bucket="files", Key=key)
    asked = {"prefix": ODD, "max-keys": 1, "encoding-type": "url"}
    for _ in keys:
        page = ElementTree.fromstring(send(mini, "GET", f"/files?{urlencode(asked)}").data)
        seen += [unquote_plus(key.text) for key in page.iterfind(".//{*}Key")]
        asked["prefix"] = unquote_plus(page.findtext("{*}Prefix"))
        asked["marker"] = unquote_plus(page.findtext("{*}NextMarker", ""))
    assert seen == keys


@pytest.mark.parametrize("tool", ["aws", "rclone", "s5cmd"])
def test_tools_page_under_an_odd_prefix_with_version_1(mini, tool):
    # s5cmd has no flag for the size of a page.
    names = [f"{n:04}+" for n in range(1001 if tool == "s5cmd" else 3)]
    (directory := mini.data / "buckets/files" / ODD).mkdir()
    for name in names:
        (directory / name).touch()
    url = mini.url("s3")
    command = {
        "aws": [
            *["aws", "--endpoint-url", url, "s3api", "list-objects", "--bucket=files"],
            *[f"--prefix={ODD}", "--page-size=1", "--query=Contents[].[Key]", "--output=text"],
        ],
        "rclone": [
            *["rclone", "--config=", "--s3-provider=Other", "--s3-env-auth"],
            *[f"--s3-endpoint={url}", "--s3-list-version=1", "--s3-list-url-encode=true"],
            *["--s3-list-chunk=1", "lsf", f":s3:files/{ODD}"],
        ],
        "s5cmd": [
            "s5cmd",
            "--endpoint-url",
            url,
            "--use-list-objects-v1",
            "ls",
            f"s3://files/{ODD}",
        ],
    }[tool]
    keys = {"AWS_ACCESS_KEY_ID": ANY_KEYS[0], "AWS_SECRET_ACCESS_KEY": ANY_KEYS[1]}
    env = os.environ | keys | {"AWS_REGION": REGION, "AWS_DEFAULT_REGION": REGION}
    lines = subprocess.check_output(command, env=env, text=True).splitlines()
    assert [line[-5:] for line in lines] == names
