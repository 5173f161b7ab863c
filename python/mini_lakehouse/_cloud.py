"""The cloud's latency, its failures and its bill, on a local server."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from ._admin import AdminApi, AdminError

if TYPE_CHECKING:
    from typing_extensions import Self

# The rules and latencies that are in force, the oldest first. The pytest plugin ends a test's own.
in_force: list[Injection] = []


class Injection(ABC):
    """In force from when it is made, until `end` or the end of its `with`."""

    def __init__(self, server: Cloud) -> None:
        self._server, self._run = server, server._current_run()
        in_force.append(self)

    def end(self) -> None:
        if self in in_force:
            in_force.remove(self)
            # One that has stopped has forgotten it, and a later run must keep its own.
            if self._server._current_run() is self._run:
                with suppress(ConnectionError):
                    self._undo()

    @abstractmethod
    def _undo(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


class Latency(Injection):
    """Its end brings back the latency from before."""

    def __init__(self, server: Cloud, latency: str, seed: int | None) -> None:
        self._before = server._admin("/latency", {"latency": latency, "seed": _text(seed)})
        super().__init__(server)

    def _undo(self) -> None:
        self._server._admin("/latency", {name: _text(it) for name, it in self._before.items()})


class Fault(Injection):
    """One rule. Its counts stay readable after its end."""

    def __init__(self, server: Cloud, rule: Mapping[str, str]) -> None:
        self._status: dict[str, Any] = server._admin("/fault/add", rule)
        self.id: int = self._status["id"]
        super().__init__(server)

    @property
    def fired(self) -> int:
        return self._count("fired")

    @property
    def matched(self) -> int:
        """The requests that it was for, whether or not it fired."""
        return self._count("matched")

    @property
    def held(self) -> int:
        return self._count("held")

    def wait_until_held(self, requests: int = 1, timeout: float = 30) -> None:
        deadline = time.monotonic() + timeout
        while (held := self.held) < requests:
            if time.monotonic() > deadline:
                raise TimeoutError(f"after {timeout} s, {self} holds {held} of {requests} requests")
            time.sleep(0.005)

    def release(self) -> None:
        """Lets the requests that it holds go on. So does its end."""
        self._server._admin("/fault/release", {"id": self.id})

    def _count(self, name: str) -> int:
        if self in in_force and self._server._current_run() is self._run:
            own = (it for it in self._server._admin("/faults") if it["id"] == self.id)
            self._status = next(own, self._status)
        return int(self._status[name])

    def _undo(self) -> None:
        try:
            self._status = self._server._admin("/fault/clear", {"id": self.id})[0] | {"held": 0}
        except AdminError as error:
            # Someone else has removed it.
            if error.status != 404:
                raise

    def __repr__(self) -> str:
        return f"<mini fault {self.id}: {self._status['text']}>"


class Usage:
    """Since the server's start or last reset. In a `with`, only what happens inside that."""

    def __init__(self, read: Callable[[], dict[str, Any]]) -> None:
        self._read = read
        self._start: dict[str, Any] | None = None
        self._end: dict[str, Any] | None = None

    @property
    def requests(self) -> Counter[str]:
        """By operation, and 0 for one that there was none of."""
        now, before = self._ends()
        return Counter(now["requests"]) - Counter(before.get("requests", {}))

    @property
    def bytes_in(self) -> int:
        """From clients."""
        return int(self._growth("bytes_in"))

    @property
    def bytes_out(self) -> int:
        return int(self._growth("bytes_out"))

    @property
    def cost(self) -> float:
        """In US dollars."""
        return self._growth("cost")

    @property
    def mounts(self) -> dict[str, dict[str, Any]]:
        """For each remote mount, its `reads` and `hits`, the `requests` that the far side was sent,
        the `bytes_fetched`, and the `cache_bytes` that all mounts hold now."""
        now, before = self._ends()
        mounts = {}
        for name, it in now["mounts"].items():
            earlier = before.get("mounts", {}).get(name, {})
            counts = {
                key: it[key] - earlier.get(key, 0) for key in ["reads", "hits", "bytes_fetched"]
            }
            requests = Counter(it["requests"]) - Counter(earlier.get("requests", {}))
            mounts[name] = it | counts | {"requests": requests}
        return mounts

    def _growth(self, name: str) -> float:
        now, before = self._ends()
        return float(now[name] - before.get(name, 0))

    def _ends(self) -> tuple[dict[str, Any], dict[str, Any]]:
        now = self._end or self._read()
        return now, self._start if self._start and self._start["since"] == now["since"] else {}

    def __enter__(self) -> Self:
        self._start, self._end = self._read(), None
        return self

    def __exit__(self, *_: object) -> None:
        self._end = self._read()

    def __repr__(self) -> str:
        return f"<mini usage {dict(self.requests.most_common())}, ${self.cost:.7f}>"


class Cloud(AdminApi):
    def latency(self, latency: str | timedelta, *, seed: int | None = None) -> Latency:
        """Makes requests wait: `s3`, `s3-express`, `off`, or a time such as `80ms`."""
        return Latency(self, _text(latency), seed)

    def fault(
        self,
        op: str | Iterable[str] | None = None,
        *,
        do: str | int,
        key: str | None = None,
        table: str | None = None,
        identity: str | None = None,
        times: int | None = None,
        skip: int | None = None,
        probability: float | None = None,
        seed: int | None = None,
        delay: str | timedelta | None = None,
    ) -> Fault:
        """Adds a rule. The arguments are the flags of `mini fault add`."""
        rule = {
            "op": op if op is None or isinstance(op, str) else ",".join(op),
            "do": do,
            "key": key,
            "table": table,
            "identity": identity,
            "times": times,
            "skip": skip,
            "probability": probability,
            "seed": seed,
            "delay": delay,
        }
        return Fault(self, {name: _text(value) for name, value in rule.items()})

    def usage(self, of: str = "", *, prices: str = "") -> Usage:
        """`of` is a bucket, a namespace or a table. `prices` are as for `mini usage`."""
        from urllib.parse import urlencode

        return Usage(lambda: self._admin("/usage?" + urlencode({"id": of, "prices": prices})))


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    return "" if value is None else str(value)
