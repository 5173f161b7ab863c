"""boto3, cut off from the user's variables and `~/.aws`."""

import os
import threading
from functools import cache
from typing import Any

from ._environment import REGION
from ._identity import Identity
from ._libraries import require

# A session is not safe for threads, though its clients are.
_lock = threading.Lock()


def client(service: str, url: str, identity: Identity, options: dict[str, Any]) -> Any:
    config = require("botocore.config", "boto3").Config(
        # Its links would otherwise have SigV2, which signs less of a request.
        signature_version="s3v4" if service == "s3" else None,
        s3={"addressing_style": "path"},
        proxies={},
    )
    defaults = {
        "endpoint_url": url,
        "region_name": REGION,
        "aws_access_key_id": identity.access_key,
        "aws_secret_access_key": identity.secret_key,
    }
    if options.get("config"):
        config = config.merge(options["config"])
    with _lock:
        return _session().client(service, **defaults | options | {"config": config})


@cache
def _session() -> Any:
    """Shared, because a new one takes longer to load S3's model than a server takes to start."""
    boto3, core = require("boto3", "boto3"), require("botocore.session", "boto3")
    # Each setting is (its name in a file, its variables, its default, its parser).
    settings = {
        name: (None, None, os.devnull if name.endswith("_file") else default, parser)
        for name, (_, _, default, parser) in core.Session.SESSION_VARIABLES.items()
    }
    return boto3.Session(botocore_session=core.Session(session_vars=settings))
