"""LanceDB's two kinds of connection."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

from ._environment import REGION
from ._libraries import require

if TYPE_CHECKING:
    from lancedb import DBConnection


def remote(database: str, url: str, api_key: str, options: dict[str, Any]) -> DBConnection:
    defaults = {"api_key": api_key, "region": REGION, "host_override": url}
    connection = require("lancedb", "lancedb").connect(database, **defaults | options)
    return cast("DBConnection", connection)


def embedded(scoped_url: str, api_key: str, options: dict[str, Any]) -> DBConnection:
    # Lance puts this variable above every option, and then says only "builder error".
    if os.environ.get("AWS_ALLOW_HTTP", "true").lower() not in {"1", "true", "on", "yes", "y"}:
        raise RuntimeError("AWS_ALLOW_HTTP forbids Lance to reach a local server; unset it")
    properties = {"uri": scoped_url, "header.x-api-key": api_key}
    connection = require("lancedb", "lancedb").connect_namespace("rest", properties, **options)
    # If a catalog vends an endpoint but no keys, LanceDB ignores the connection's keys and takes
    # the user's own. It does heed those of a call.
    for name in ["create_table", "open_table"]:
        method = getattr(connection, name)
        setattr(connection, name, _with_storage(method, options["storage_options"]))
    return cast("DBConnection", connection)


def _with_storage(method: Callable[..., Any], defaults: dict[str, str]) -> Callable[..., Any]:
    @wraps(method)
    def call(*arguments: Any, storage_options: dict[str, str] | None = None, **rest: Any) -> Any:
        return method(*arguments, storage_options=defaults | (storage_options or {}), **rest)

    return call
