"""Finding a request on the admin's list, in a browser."""
# ruff: noqa: F811

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from admin_helpers import assert_fits_a_phone, browser, cells, follow, go, page  # noqa: F401
from bucket_helpers import Files
from clients import aws, eventually, refused


def listed(page, mini, words):
    """The status, the request and the time of each."""
    go(page, mini, "/requests", q=words)
    return [(row[2], row[3], row[5]) for row in cells(page, "requests")]


def millis(took):
    return float(took.split()[0])


def add_fault(mini, **rule):
    requests.post(mini.url("admin") + "/api/v1/fault/add", json=rule).raise_for_status()


def connected(mini, request, length=0):
    """A client that has sent its headers, and reads only when told to."""
    client, headers = socket.socket(), f"Host: 127.0.0.1\r\nContent-Length: {length}"
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
    client.connect(("127.0.0.1", mini.ports["s3"]))
    client.sendall(f"{request} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n".encode())
    return client


def test_a_request_has_its_operations_name(mini, page):
    Files(aws(mini)).delete_bucket_policy()
    [(status, request, _)] = listed(page, mini, "deletebucket files")
    assert (status, request) == ("204", "DeleteBucketPolicy DELETE /files?policy")


def test_a_slow_and_a_failed_request_are_found_after_thousands_more(mini, page):
    files = Files(aws(mini))
    with refused("NoSuchBucket"):
        aws(mini).get_object(Bucket="missing", Key="k")
    with connected(mini, "PUT /files/slow", length=1) as client:
        # It lasts as long as a page takes to load, far longer than any of the others.
        go(page, mini, "/requests")
        client.sendall(b"x")
        assert client.recv(100).startswith(b"HTTP/1.1 200")
    with requests.Session() as client:
        for _ in range(2300):
            client.head(mini.url("s3") + "/files?X-Amz-Security-Token=hidden").raise_for_status()
    files.put("newest")

    go(page, mini, "/requests")
    assert len(rows := cells(page, "requests")) == 200 and "newest" in rows[0][3]
    assert "hidden" not in page.content()
    follow(page, "Slowest first")
    times = [millis(row[5]) for row in cells(page, "requests")]
    assert times == sorted(times, reverse=True) and "/files/slow" in page.content()
    follow(page, "Next page")
    assert millis(cells(page, "requests")[0][5]) <= times[-1]
    follow(page, "Refused (1)")
    [(_, api, status, request, _, _)] = cells(page, "requests")
    assert (api, status) == ("s3", "404") and "there is no bucket missing" in request
    assert_fits_a_phone(page)
    follow(page, "All")
    page.get_by_role("searchbox").fill("PUT slow")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert [row[3] for row in cells(page, "requests")] == ["PutObject PUT /files/slow"]


@pytest.mark.parametrize("is_read", [True, False])
def test_a_download_is_timed_to_its_last_byte_or_listed_as_cut_off(mini, page, is_read):
    (mini.data / "buckets/files/big").write_bytes(bytes(32 << 20))
    with connected(mini, "GET /files/big") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 200")
        [(status, _, so_far)] = listed(page, mini, "big")
        assert status == "sending"
        while is_read and client.recv(1 << 20):
            pass
    [(_, request, took)] = eventually(lambda: listed(page, mini, "big 200 GetObject"))
    assert millis(took) >= millis(so_far) and ("cut off" in request) != is_read


def test_a_held_request_is_listed_until_it_is_released_or_its_client_leaves(mini, page):
    add_fault(mini, op="PutObject", do="hold")
    with ThreadPoolExecutor() as pool:
        put = pool.submit(Files(aws(mini)).put, "patient")
        try:
            with connected(mini, "PUT /files/hasty"):
                eventually(
                    lambda: [it[0] for it in listed(page, mini, "PutObject")] == ["held"] * 2
                )
            eventually(lambda: listed(page, mini, "hasty left"))
        finally:
            requests.post(mini.url("admin") + "/api/v1/fault/clear", json={})
        put.result()
    assert sorted(it[0] for it in listed(page, mini, "PutObject")) == ["200", "no reply"]
