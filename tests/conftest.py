import os

import pytest
from builds import (  # noqa: F401
    pytest_addoption,
    pytest_collection_modifyitems,
    pytest_configure,
    pytest_ignore_collect,
)
from control import Control
from disks import small_disk  # noqa: F401
from mini_fixture import Mini, mini  # noqa: F401

# No client may find keys, settings or a network beyond the server that its test started.
for name in list(os.environ):
    if name.startswith(("AWS_", "S3_", "WEED_")) or name.lower().endswith("_proxy"):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_EC2_METADATA_SERVICE_ENDPOINT="http://127.0.0.1:9",
    AWS_METADATA_ENDPOINT="http://127.0.0.1:9",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    DO_NOT_TRACK="1",
    LANCE_LOG="error",
    RAY_USAGE_STATS_ENABLED="0",
)


@pytest.fixture
def start(tmp_path_factory):
    """Starts servers with a test's own flags, and stops them afterwards."""
    servers = []

    def start(*flags, env=None):
        servers.append(Mini(tmp_path_factory.mktemp("mini"), *flags, env=env))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
        assert "panicked" not in server.log.read_text()


@pytest.fixture
def control(tmp_path_factory, pytestconfig):
    is_obeyed = pytestconfig.getoption("build") != "wheel"
    return Control(tmp_path_factory.mktemp("control"), is_obeyed)
