"""What the Lance catalog holds just now, for one identity."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from ._admin import AdminError, call

# A namespace's id: its bucket, and then its levels.
Namespace = tuple[str, ...]


class Version(NamedTuple):
    """Differs after each commit, and for another table under the same name."""

    number: int
    manifest: str
    etag: str


class LanceCatalog:
    def __init__(self, url: str, api_key: str) -> None:
        self._url, self.api_key = url, api_key

    def url_of(self, namespace: Namespace) -> str:
        """On which that namespace is the root."""
        return "/".join([self._url, *map(quote, namespace)])

    def namespaces(self, below: Namespace = ()) -> Iterator[Namespace]:
        """All that the identity can reach by listing, each before its children."""
        try:
            names = self._call("namespace", below, "list")["namespaces"]
        except AdminError as error:
            # The last is a remote mount whose far side fails.
            if error.status not in (403, 404, 424):
                raise
            return
        for name in names:
            yield (*below, name)
            yield from self.namespaces((*below, name))

    def tables(self) -> Mapping[Namespace, set[str]]:
        found = defaultdict(set)
        for id in call(self._url, {"x-api-key": self.api_key}, "/v1/table", None)["tables"]:
            *namespace, name = id.split("$")
            found[tuple(namespace)].add(name)
        return dict(found)

    def version(
        self, namespace: Namespace, table: str, number: int | None = None
    ) -> Version | None:
        """The latest, up to that `number`. `None` if there is none that the identity may read."""
        asked = {"descending": True, "limit": 1, "page_token": number and str(number + 1)}
        try:
            reply = self._call("table", (*namespace, table), "version/list", asked)
        except AdminError as error:
            if error.status >= 500:
                raise
            return None
        for it in reply["versions"]:
            return Version(it["version"], it["manifest_path"], it["e_tag"])
        return None

    def is_only_declared(self, table: tuple[str, ...]) -> bool:
        asked = {"check_declared": True, "vend_credentials": False}
        try:
            return bool(self._call("table", table, "describe", asked)["is_only_declared"])
        except AdminError:
            return False

    def _call(
        self, kind: str, id: tuple[str, ...], operation: str, body: Mapping[str, Any] | None = None
    ) -> Any:
        path = f"/v1/{kind}/{quote('$'.join(id) or '$')}/{operation}"
        return call(self._url, {"x-api-key": self.api_key}, path, body)


def namespace_at(path: str) -> Namespace:
    """From `vectors/ml`."""
    return tuple(filter(None, re.split("[/$]", path)))
