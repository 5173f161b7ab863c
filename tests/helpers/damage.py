"""Garbles chosen pages of a SQLite database."""

import random
import sqlite3
from contextlib import closing

PAGE = 4096


def damage(path, is_chosen, last_bytes=PAGE):
    """Overwrites the ends of the pages whose bytes `is_chosen` takes. Returns what those held."""
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    content, lost = bytearray(path.read_bytes()), b""
    for start in range(PAGE, len(content), PAGE):
        if is_chosen(page := bytes(content[start : start + PAGE])):
            end = start + PAGE
            content[end - last_bytes : end] = random.Random(start).randbytes(last_bytes)
            lost += page
    path.write_bytes(content)
    assert lost
    return lost


def is_leaf_with(*texts):
    return lambda page: page[0] == 10 and any(text in page for text in texts)
