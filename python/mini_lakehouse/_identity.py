"""Who may use a server, and with which keys."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Identity:
    """`actions` are those of `-s3.config`, such as `Admin` or `Read:files`. Keys that are left out
    are random. The name `anonymous` covers requests without keys."""

    name: str
    actions: Sequence[str] = ("Admin",)
    access_key: str = field(default_factory=lambda: "MINI" + os.urandom(8).hex().upper())
    secret_key: str = field(default_factory=lambda: os.urandom(20).hex(), repr=False)


# An open server takes any keys. With these, a `mini` started under `Server.env` stays open too.
PLACEHOLDER = Identity("placeholder", access_key="mini-placeholder", secret_key="mini-placeholder")


def config_file(identities: Iterable[Identity]) -> str:
    """The contents of a file for `-s3.config`."""
    entries = [
        {
            "name": it.name,
            "credentials": [{"accessKey": it.access_key, "secretKey": it.secret_key}],
            "actions": it.actions.split() if isinstance(it.actions, str) else list(it.actions),
        }
        for it in identities
    ]
    return json.dumps({"identities": entries})
