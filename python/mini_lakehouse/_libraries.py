"""The client libraries, none of which this package requires."""

from importlib import import_module
from types import ModuleType


def require(module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f"this client needs {error.name}, which is not installed: pip install {package}"
        raise ModuleNotFoundError(message, name=error.name) from error
