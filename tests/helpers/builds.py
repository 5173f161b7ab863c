"""Chooses the tests that apply to the build under test, which `--build` names.

A test is for every build, unless it is in `tests/engine`, has the mark `default_build`, or steers
the server through the fixture `control`, which takes a debug build.
"""

import inspect
from pathlib import Path

TESTS = Path(__file__).parents[1]
# Where the builds differ most: the command line, the allocator, and what stands in for the engine.
SAMPLE = [
    "admin/test_admin_pages.py",
    "cli/test_command_line.py",
    "cli/test_transfer.py",
    "core/test_old_data.py",
    "iceberg/test_iceberg.py",
    "lance/test_lance_catalog.py",
    "lance/test_lance_clients.py",
    "lance/test_table_details.py",
    "s3/test_s3_multipart.py",
    "s3/test_s3_objects.py",
]


def pytest_addoption(parser):
    parser.addoption("--build", choices=["default", "engine", "wheel"], help="what MINI_BINARY is")
    parser.addoption("--sample", action="store_true", help="only a part of what all builds share")


def pytest_configure(config):
    config.addinivalue_line("markers", "default_build: true only of a build without the engine")


def pytest_ignore_collect(collection_path, config):
    if collection_path == TESTS / "engine" and config.getoption("build") == "default":
        return True
    return None


def applies(item, config):
    build = config.getoption("build")
    if item.get_closest_marker("default_build"):
        return build in (None, "default")
    if config.getoption("sample"):
        return item.path in [TESTS / it for it in SAMPLE]
    # One that has `control` only through a fixture may never use it, and is skipped when it does.
    return build != "wheel" or "control" not in inspect.signature(item.function).parameters


def pytest_collection_modifyitems(config, items):
    assert all((TESTS / it).exists() for it in SAMPLE)
    config.hook.pytest_deselected(items=[it for it in items if not applies(it, config)])
    items[:] = [it for it in items if applies(it, config)]
