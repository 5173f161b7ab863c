"""A server that this process owns."""

import atexit
import os
import shlex
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ._admin import password_login
from ._binary import find_binary
from ._clients import Clients
from ._flags import Flags
from ._identity import PLACEHOLDER, Identity, config_file
from ._lifeline import Scratch
from ._process import Run
from ._transfer import Transfers

if TYPE_CHECKING:
    from typing_extensions import Self

_PORT_FLAGS = ["s3.port", "s3.port.lance", "s3.port.iceberg", "admin.port"]

# So a server outlives the last reference to it, as its clients may.
_open: list["Server"] = []


class Server(Clients, Transfers):
    """Starts `mini` on free ports. It runs until `close`, the end of `with`, or the end of Python.

    Args:
        table_buckets: Each bucket's format, `LANCE` or `ICEBERG`.
        buckets: Plain buckets.
        mounts: By bucket, a folder or an `s3://` prefix to serve where it lies, as with `-mount`.
        identities: With any, every request needs keys. The ready clients use the first one's.
        directory: Where the data is kept. Without one it is temporary, and goes at `close`.
        flags: Any of the command's flags. They overrule the settings above.

    Raises:
        StartError: With the server's own message.
    """

    _run: Run

    def __init__(
        self,
        *,
        table_buckets: Mapping[str, str] | None = None,
        buckets: Iterable[str] = (),
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
        identities: Iterable[Identity] = (),
        directory: str | os.PathLike[str] | None = None,
        flags: Iterable[str] = (),
    ) -> None:
        tables = [f"{name}:{format}" for name, format in dict(table_buckets or {}).items()]
        plain = [buckets] if isinstance(buckets, str) else list(buckets)
        own_flags = shlex.split(flags) if isinstance(flags, str) else list(flags)
        known = list(identities)
        if not all(isinstance(it, Identity) for it in known):
            raise TypeError('identities must be a list such as [Identity("admin", ["Admin"])]')
        if known and Flags(own_flags).all("s3.config"):
            raise ValueError("give identities or the flag -s3.config, not both")
        super().__init__(self, next((it for it in known if it.name != "anonymous"), PLACEHOLDER))

        self._identities = {it.name: it for it in known}
        self._binary, self._owner, self._lock = find_binary(), os.getpid(), threading.RLock()
        self._scratch = Scratch()
        self._is_running = False
        _open.append(self)
        try:
            data = self._scratch.path / "data" if directory is None else Path(directory)
            self._flags = [f"-dir={data.expanduser().absolute()}"]
            self._flags += [f"-{flag}=auto" for flag in _PORT_FLAGS]
            self._flags += [f"-tableBucket={it}" for it in tables]
            self._flags += [f"-bucket={it}" for it in plain]
            self._flags += [f"-mount={name}={os.fspath(it)}" for name, it in (mounts or {}).items()]
            if known:
                config = self._scratch.path / "identities.json"
                config.write_text(config_file(known), encoding="utf-8")
                self._flags.append(f"-s3.config={config}")
            self._flags += own_flags
            self.start()
        except BaseException:
            self.close()
            raise

    @property
    def data(self) -> Path:
        """The data directory. An object is the file `buckets/<bucket>/<key>` in it."""
        return self._run.data

    @property
    def log(self) -> Path:
        """The file with the server's log, until `close`."""
        return self._scratch.path / "mini.log"

    @property
    def pid(self) -> int | None:
        """The server's process id, or `None` if it is not running."""
        is_ours = self._owner == os.getpid()
        has_ended = not self._is_running or (is_ours and self._run.process.poll() is not None)
        return None if has_ended else self._run.process.pid

    def acting_as(self, identity: str | Identity) -> Clients:
        """The same clients with another identity's keys. Takes one of `identities` by name, or an
        `Identity` with the keys of one in a file of your own."""
        if isinstance(identity, Identity):
            return Clients(self, identity)
        if identity not in self._identities:
            raise ValueError(f"no identity is named {identity!r}; use one of {[*self._identities]}")
        return Clients(self, self._identities[identity])

    def start(self, *flags: str) -> "Self":
        """Starts again on the same data, and on the same ports if they are still free. `flags` are
        added for this run."""
        with self._lock:
            self._require_owner()
            if self not in _open:
                raise RuntimeError("this server is closed; make a new one")
            if self.pid is None:
                self.stop()
                given = Flags([*self._flags, *flags])
                self._run = Run(self._binary, given, self._scratch, self.log)
                self._password_login = password_login(given)
                self._is_running = True
            elif flags:
                raise RuntimeError("the server is running; stop it before you give it new flags")
        return self

    def stop(self) -> None:
        """Stops the server and keeps its data, for `start`."""
        with self._lock:
            self._require_owner()
            if self._is_running:
                self._is_running = False
                self._run.stop()

    def close(self) -> None:
        """Stops the server for good, and removes its data if that is temporary. In a forked process
        it does nothing."""
        if self._owner != os.getpid():
            return
        with self._lock:
            if self not in _open:
                return
            if self._is_running and self.data.is_relative_to(self._scratch.path):
                self._run.kill()
            self.stop()
            _open.remove(self)
            self._scratch.remove()

    def _admin_login(self) -> dict[str, str]:
        return self._password_login or super()._admin_login()

    def _require_owner(self) -> None:
        if self._owner != os.getpid():
            raise RuntimeError("only the process that made a server can stop or start it")

    def __enter__(self) -> "Self":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self.pid is None:
            return "<mini stopped>" if self in _open else "<mini closed>"
        return f"<mini {' '.join(f'{api}={url}' for api, url in self._run.urls.items())}>"


def open_servers() -> list[Server]:
    return list(_open)


@atexit.register
def _close_all() -> None:
    for server in open_servers():
        server.close()
