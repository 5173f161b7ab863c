"""DuckDB, with the extensions, secrets and attachments that reach a server."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ._libraries import require

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Database:
    def __init__(self, storage_options: Mapping[str, str], api_key: str) -> None:
        self._duckdb = require("duckdb", "duckdb")
        self._options, self._api_key = storage_options, api_key
        self.connection: DuckDBPyConnection = self._duckdb.connect()
        # The user's stored secrets are for real buckets, and one with a scope would beat ours.
        self.connection.execute("SET allow_persistent_secrets = false")
        self._load("httpfs")
        # httpfs has just copied the user's keys here, and fills any secret's gaps from them.
        for setting in ["s3_access_key_id", "s3_secret_access_key", "s3_session_token"]:
            self.connection.execute(f"SET GLOBAL {setting} = ''")
        fields = {
            "KEY_ID": storage_options["aws_access_key_id"],
            "SECRET": storage_options["aws_secret_access_key"],
            "REGION": storage_options["aws_region"],
            "ENDPOINT": storage_options["aws_endpoint"].removeprefix("http://"),
            "URL_STYLE": "path",
        }
        listed = ", ".join(f"{key} {_text(value)}" for key, value in fields.items())
        self.connection.execute(f"CREATE SECRET mini_s3 (TYPE s3, USE_SSL false, {listed})")

    def attach_iceberg(self, bucket: str, url: str) -> None:
        self._load("avro")
        self._load("iceberg")
        self.connection.execute(
            f"ATTACH {_text(bucket)} AS {_name(bucket)} "
            f"(TYPE iceberg, ENDPOINT {_text(url)}, TOKEN {_text(self._api_key)})"
        )

    def attach_lance(self, name: str, scoped_url: str) -> None:
        self._load("lance")
        pairs = ", ".join(f"{_text(key)}: {_text(value)}" for key, value in self._options.items())
        self.connection.execute(
            "CREATE OR REPLACE SECRET mini_lance "
            f"(TYPE lance, PROVIDER config, SCOPE 's3://', STORAGE_OPTIONS MAP {{{pairs}}})"
        )
        self.connection.execute(
            f"ATTACH '$' AS {_name(name)} "
            f"(TYPE lance, ENDPOINT {_text(scoped_url)}, API_KEY {_text(self._api_key)})"
        )
        # Until the tables have been listed once, CREATE TABLE AS silently writes no rows.
        self.connection.execute(f"SHOW TABLES FROM {_name(name)}").fetchall()

    def _load(self, extension: str) -> None:
        """From its Python package if that is installed, and otherwise as DuckDB gets it."""
        version = self._duckdb.__version__
        spec = find_spec(f"duckdb_extension_{extension}")
        folders = (spec and spec.submodule_search_locations) or []
        pattern = f"**/v{version}/{extension}.duckdb_extension"
        packaged = next((file for it in folders for file in Path(it).glob(pattern)), None)
        try:
            if not packaged:
                self.connection.install_extension(extension)
            self.connection.load_extension(str(packaged or extension))
        except self._duckdb.Error as error:
            other_way = "" if extension == "httpfs" else ", or leave its tables out with attach=[]"
            raise ImportError(
                f"DuckDB cannot get its extension {extension}: "
                f"pip install duckdb-extension-{extension}=={version}{other_way}\n{error}"
            ) from error


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _name(value: str) -> str:
    return '"' + value.replace('"', '""') + '"'
