"""Servers that have the far side's `s3://prod/search` mounted as `lake`."""

import lance
import pytest
import requests
from clients import ANY_KEYS, OFFLINE, eventually, storage_options
from far_helpers import second_mini

MOUNT = "-mount=lake=s3://prod/search"
FLAGS = [MOUNT, "-tableBucket=vectors:LANCE", "-s3.adminFromEnv=false"]
READS = {"GetObject", "HeadObject", "ListObjectsV2"}


@pytest.fixture
def far():
    with second_mini() as far:
        yield far


@pytest.fixture
def mount(start, far):
    """Starts such servers, and waits for the listing with which each tries its far side."""

    def mount(*flags):
        with far.server.usage() as asked:
            mini = start(*FLAGS, *flags, env=OFFLINE | far.env)
            eventually(lambda: asked.requests)
        return mini

    return mount


def restart(mini, *flags):
    mini.stop()
    mini.start(*FLAGS, *flags)


def through(mini, path, keys=ANY_KEYS, **options):
    return lance.dataset(f"s3://{path}", storage_options=storage_options(mini, keys), **options)


def usage(mini):
    reply = requests.get(f"{mini.url('admin')}/api/v1/usage", timeout=60)
    return reply.json()["mounts"]["lake"]


def cached(mini):
    return list((mini.data / "mount-cache").glob("*"))
