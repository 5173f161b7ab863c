"""`python -m mini_lakehouse` is the `mini` command, for an environment that is not on PATH."""

import os
import sys

from . import find_binary

if __name__ == "__main__":
    os.execv(find_binary(), ["mini", *sys.argv[1:]])
