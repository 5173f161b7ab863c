"""Where the `mini` binary is."""

import os
import shutil
import sys
from functools import cache
from pathlib import Path


def find_binary() -> Path:
    """The binary that `MINI_BINARY` names, or else the one installed with this package."""
    if not (chosen := os.environ.get("MINI_BINARY")):
        return _installed()
    if not (found := shutil.which(os.path.expanduser(chosen))):
        raise FileNotFoundError(
            f"MINI_BINARY is {chosen!r}, which is not an executable file; correct it or unset it"
        )
    return Path(found).absolute()


@cache
def _installed() -> Path:
    from importlib import metadata

    site = Path(__file__).parent.parent
    # `pip install --target` moves the binary here after it has recorded another place.
    places = [site / "bin" / "mini"]
    # The record beside this copy of the package comes first. An editable install has none there.
    for package in metadata.distributions(name="mini-lakehouse", path=[str(site), *sys.path]):
        places += [Path(it.locate()) for it in package.files or [] if it.name == "mini"]
    for place in places:
        if place.is_file():
            return place.resolve()
    raise FileNotFoundError(
        "the mini binary is not installed with this package; "
        "install the wheel again, or set MINI_BINARY to a binary"
    )
