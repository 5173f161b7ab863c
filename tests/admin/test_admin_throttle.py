"""Guesses at the admin's login are slowed, and the admin still gets in."""

import base64
import resource
import select
import socket
import time
from contextlib import ExitStack

import pytest
import requests
from clients import eventually, identities_flag, keys_for
from wire import reply_to

PER_SECOND, FREE, UNPAID = 10, 10, 1000


def basic(password):
    pair = base64.b64encode(f"admin:{password}".encode()).decode()
    return f"GET /metrics HTTP/1.1\r\nAuthorization: Basic {pair}\r\n\r\n"


def form(password):
    body = f"user=admin&password={password}"
    return f"POST /login HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}"


def api_key(secret):
    return f"GET /metrics HTTP/1.1\r\nx-api-key: root-key:{secret}\r\n\r\n"


def bearer(secret):
    return f"GET /metrics HTTP/1.1\r\nAuthorization: Bearer root-key:{secret}\r\n\r\n"


@pytest.fixture
def server(start, control, tmp_path):
    identities = identities_flag(tmp_path, root=["Admin"])
    return start(identities, "-admin.password=right", env=control.env)


@pytest.fixture
def begin(server):
    """Sends a request on a connection of its own, and does not wait for the reply."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    with ExitStack() as stack:

        def begin(request, host="127.0.0.1"):
            address = (host, server.ports["admin"])
            connection = stack.enter_context(socket.create_connection(address, timeout=60))
            connection.sendall(request.encode())
            return connection

        yield begin


def answered(connections):
    poll = select.poll()
    for connection in connections:
        poll.register(connection, select.POLLIN)
    return len(poll.poll(0))


@pytest.mark.parametrize("way", [form, basic, api_key, bearer])
def test_guesses_wait_however_many_come_at_once_and_right_logins_do_not(
    server, control, begin, way
):
    began = time.monotonic()
    guesses = [begin(way(f"guess{n}")) for n in range(300)]
    for request in [form("right"), basic("right"), api_key(keys_for("root")[1])]:
        assert reply_to(begin(request)).status in (200, 303)
    eventually(lambda: answered(guesses) >= FREE)
    assert answered(guesses) <= FREE + PER_SECOND * (time.monotonic() - began) < len(guesses)

    control.advance(len(guesses) / PER_SECOND)
    assert {reply_to(guess).status for guess in guesses} == {401}


def test_under_a_flood_a_right_password_does_not_stand_out_and_still_gets_in(
    server, control, begin
):
    url = server.url("admin")
    login = {"user": "admin", "password": "right"}
    session = requests.post(f"{url}/login", login, allow_redirects=False).cookies
    for n in range(UNPAID + 500):
        begin(basic(f"guess{n}"))
        if n % 100 == 99:
            # A live session never waits. This also keeps the backlog of connections short.
            assert requests.get(f"{url}/metrics", cookies=session).status_code == 200
    among_the_guesses = begin(basic("right"))
    assert reply_to(begin(basic("right"), host="::1")).status == 200
    assert requests.get(f"{url}/metrics").status_code == 401
    assert not answered([among_the_guesses])

    control.advance(60)
    assert reply_to(among_the_guesses).status == 200
