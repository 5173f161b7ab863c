"""Calls to the server's JSON APIs, above all the admin port's."""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from ._flags import Flags


class AdminError(RuntimeError):
    """The server refused. The message is its own, and `status` that of its reply."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class AdminApi(ABC):
    """Each call needs an admin, and raises `AdminError` if the server refuses it."""

    @abstractmethod
    def _admin(self, path: str, body: Mapping[str, Any] | None = None) -> Any: ...

    @abstractmethod
    def _current_run(self) -> object:
        """Another after each start, and `None` while the server is stopped."""


def password_login(flags: Flags) -> dict[str, str]:
    """The header for the admin's password, if the flags set one."""
    user, password = flags.last("admin.user", "admin"), flags.last("admin.password")
    pair = base64.b64encode(f"{user}:{password}".encode()).decode()
    return {"authorization": f"Basic {pair}"} if password else {}


def call(url: str, login: Mapping[str, str], path: str, body: Mapping[str, Any] | None) -> Any:
    """A GET, or with a `body` a POST. A server with TLS takes plain HTTP from its own machine."""
    from http.client import HTTPConnection

    connection = HTTPConnection(url.partition("://")[2])
    try:
        # Text would have to be Latin-1.
        headers = {name: value.encode() for name, value in login.items()}
        headers["content-type"] = b"application/json"
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, text, headers)
        reply = connection.getresponse()
        answer = json.load(reply)
    finally:
        connection.close()
    if reply.status >= 400:
        raise AdminError(answer["error"], reply.status)
    return answer
