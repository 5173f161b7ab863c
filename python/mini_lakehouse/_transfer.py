"""Runs `mini import` and `mini export`, which hold the far side's keys so that no server does."""

import base64
import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from ._binary import find_binary

StrPath = str | os.PathLike[str]


class TransferError(RuntimeError):
    """With the command's own message."""


class Transfers(ABC):
    @property
    @abstractmethod
    def admin_url(self) -> str: ...

    @abstractmethod
    def _admin_login(self) -> dict[str, str]: ...

    def import_(
        self,
        source: StrPath | Sequence[StrPath],
        target: str,
        *,
        mode: str | None = None,
        env: Mapping[str, str] | None = None,
        **flags: str | int | bool | None,
    ) -> str:
        """Does what `mini import` does, and returns what that prints.

        Args:
            source: A path or several, `s3://bucket/prefix`, or with `catalog` a table's name.
            target: `bucket/namespace`, or `bucket/namespace/table`.
            mode: `append`, `overwrite` or `merge:KEY`, to load rows into a table that is there.
            env: Variables to add for the command, such as the far side's `AWS_*` keys.
            flags: The command's, such as `latest=True`, `dry_run=True` or `profile="prod"`.

        Raises:
            TransferError: If it fails.
        """
        sources = [source] if isinstance(source, str | os.PathLike) else source
        return self._transfer("import", [*sources, target], {**flags, "mode": mode}, env or {})

    def export(
        self,
        source: str,
        target: StrPath,
        *,
        env: Mapping[str, str] | None = None,
        **flags: str | int | bool | None,
    ) -> str:
        """The reverse of `import_`. `target` is the path or the URL.

        One that ends in `.parquet` or `.jsonl` gets the rows, of a `version` or a `tag` if given.
        """
        return self._transfer("export", [source, target], flags, env or {})

    def _transfer(
        self,
        verb: str,
        ends: list[StrPath],
        flags: Mapping[str, str | int | bool | None],
        added: Mapping[str, str],
    ) -> str:
        words = [os.path.expanduser(it) for it in ends]
        given = [
            f"-{name.replace('_', '-')}={str(it).lower() if isinstance(it, bool) else it}"
            for name, it in flags.items()
            if it is not None
        ]
        # Those that could name another server.
        env = {k: v for k, v in os.environ.items() if not k.startswith("MINI_") or "CATALOG" in k}
        env |= {**added, "MINI_ADMIN_URL": self.admin_url, **_as_variables(self._admin_login())}
        if not any("://" in it for it in words) and not flags.get("catalog"):
            # The command would take them for the server's login.
            env["AWS_ACCESS_KEY_ID"] = ""
        command = [str(find_binary()), verb, *given, "--", *words]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        notes, _, failure = f"\n{done.stderr}".partition("\nmini: ")
        if done.returncode:
            raise TransferError((failure or done.stderr).strip())
        sys.stderr.writelines(f"{it}\n" for it in notes.splitlines() if it.startswith("note: "))
        return done.stdout


def _as_variables(login: Mapping[str, str]) -> dict[str, str]:
    basic = base64.b64decode(login.get("authorization", "").removeprefix("Basic ")).decode()
    user, _, password = login.get("x-api-key", basic).partition(":")
    return {"WEED_ADMIN_USER": user, "WEED_ADMIN_PASSWORD": password}
