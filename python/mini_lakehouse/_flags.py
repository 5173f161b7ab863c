"""What the flags that a server is started with say about it."""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

_APIS = ["s3", "lance", "iceberg", "admin"]
# The server drops spaces and quotes around the items of a list.
_PADDING = re.compile("[\\s\"'\u2018\u2019\u201c\u201d\ufeff]")


class Flags:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)

    def all(self, name: str) -> list[str]:
        """Each value of a flag, whether it follows `=` or a space."""
        values = []
        for word, following in pairwise([*self.words, ""]):
            flag, has_value, value = word.partition("=")
            if flag in (f"-{name}", f"--{name}"):
                values.append(value if has_value else following)
        return values

    def last(self, name: str, default: str = "") -> str:
        """The value that counts."""
        return [default, *self.all(name)][-1]

    def data(self) -> Path:
        return Path(self.last("dir")).absolute()

    def urls(self, ports: Mapping[str, int]) -> dict[str, str]:
        """By API. A port of its own for TLS leaves the others plain."""
        scheme = "https" if self.last("s3.cert.file") and "https" not in ports else "http"
        return {api: f"{scheme}://{self._host()}:{ports[api]}" for api in _APIS if api in ports}

    def table_buckets(self, ports: Mapping[str, int]) -> dict[str, str]:
        """Each one's format. The server skips a bucket whose catalog is off."""
        formats = {}
        for item in re.split("[,\r\n]", ",".join(self.all("tableBucket"))):
            name, _, format = _PADDING.sub("", item).partition(":")
            formats[name] = format.upper() or "ICEBERG"
        for name in re.findall(r"(?:^|,)\s*([a-z0-9.-]+)\s*=", ",".join(self.all("mount")), re.M):
            formats.setdefault(name, "LANCE")
        return {name: it for name, it in formats.items() if name and it.lower() in ports}

    def has_remote_mount(self) -> bool:
        return any("://" in it for it in self.all("mount"))

    def _host(self) -> str:
        given = self.last("ip.bind", "localhost").strip().strip("[]")
        if given.lower() == "localhost" or (address := ipaddress.ip_address(given)).is_unspecified:
            return "127.0.0.1"
        return f"[{address}]" if address.version == 6 else str(address)
