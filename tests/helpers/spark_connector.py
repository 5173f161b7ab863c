"""The calls that lance-spark makes for each SQL statement, as its source has them.

Its jars wrap the Rust client that pylance wraps, so the same requests reach the server. Java's
request classes start with every list and map empty, and send them so.
"""

import typing

import lance
import lance_namespace as ln
import pyarrow as pa
from clients import snippets
from lance.fragment import write_fragments
from lance_namespace_urllib3_client import models


def java(model, **fields):
    def empty(annotation):
        kinds = [typing.get_origin(it) for it in [annotation, *typing.get_args(annotation)]]
        return next((it() for it in kinds if it in (list, dict)), None)

    defaults = {name: empty(it.annotation) for name, it in model.model_fields.items()}
    return model(**{name: it for name, it in defaults.items() if it is not None} | fields)


def settings_in_the_manual(catalog):
    lines = (
        it.split()
        for block in snippets("docs/scaling.md", "properties")
        for it in block.splitlines()
    )
    prefix = f"spark.sql.catalog.{catalog}."
    return {name.removeprefix(prefix): value for name, value in lines if name.startswith(prefix)}


class Spark:
    """A catalog with the manual's settings. A name is written as in SQL, without the catalog's."""

    def __init__(self, mini, keys=None, **settings):
        self.settings = settings_in_the_manual("lance") | {"uri": mini.url("lance")} | settings
        self.settings |= {"headers.x-api-key": ":".join(keys)} if keys else {}
        self.ns = self.connect()
        # If this fails, it takes the catalog for one without namespaces.
        self.ns.list_namespaces(java(ln.ListNamespacesRequest))

    def connect(self):
        return ln.connect(self.settings["impl"], self.settings)

    def id(self, name):
        return [it for it in f"{self.settings['parent']}.{name}".split(".") if it]

    def call(self, operation, name, **fields):
        model = getattr(ln, operation.title().replace("_", "") + "Request")
        return getattr(self.ns, operation)(java(model, id=self.id(name), **fields))

    def exists(self, kind, name):
        try:
            self.call(f"{kind}_exists", name)
        except ln.LanceNamespaceError as error:
            # It takes any failure for a missing table, but only this one for a missing namespace.
            assert kind == "table" or error.code == ln.ErrorCode.NAMESPACE_NOT_FOUND
            return False
        return True

    def show_namespaces(self, name=""):
        return self.call("list_namespaces", name).namespaces

    def show_tables(self, name):
        listed = self.call("list_tables", name)
        assert not listed.page_token
        return listed.tables

    def load(self, name, version=None):
        self.call("describe_table", name)
        return lance.dataset(namespace_client=self.ns, table_id=self.id(name), version=version)

    def load_as_of(self, name, time):
        earlier = [it for it in self.load(name).versions() if it["timestamp"] <= time]
        return self.load(name, earlier[-1]["version"])

    def create(self, name, schema):
        """CREATE TABLE, with columns."""
        at = {"namespace_client": self.ns, "table_id": self.id(name)}
        lance.write_dataset(schema.empty_table(), mode="create", **at)
        self.call("describe_table", name)

    def write_tasks(self, name, described, parts, mode):
        """Each executor has a connection of its own, and starts with the driver's keys."""
        return [
            fragment
            for part in parts
            for fragment in write_fragments(
                part,
                described.location,
                mode=mode,
                storage_options=described.storage_options,
                namespace_client=self.connect(),
                table_id=self.id(name),
            )
        ]

    def insert(self, name, *parts, overwrite=False, meanwhile=lambda: None):
        """INSERT INTO and INSERT OVERWRITE, with a task for each part."""
        described, version = self.call("describe_table", name), self.load(name).version
        meanwhile()
        fragments = self.write_tasks(name, described, parts, "overwrite" if overwrite else "append")
        operation = lance.LanceOperation.Append(fragments)
        if overwrite:
            operation = lance.LanceOperation.Overwrite(parts[0].schema, fragments)
        lance.LanceDataset.commit(self.load(name, version), operation, read_version=version)

    def stage(self, name, *parts, replace=False, location=None):
        """CREATE [OR REPLACE] TABLE AS SELECT, up to its commit, which it returns."""
        is_new = not (replace and self.exists("table", name))
        if is_new:
            described, version = self.call("declare_table", name, location=location), None
        else:
            described, version = self.call("describe_table", name), self.load(name).version
        fragments = self.write_tasks(name, described, parts, "create" if is_new else "overwrite")
        return lambda: lance.LanceDataset.commit(
            described.location,
            lance.LanceOperation.Overwrite(parts[0].schema, fragments),
            read_version=version,
            storage_options=described.storage_options,
            namespace_client=self.ns,
            table_id=self.id(name),
        )

    def rename(self, name, to):
        *namespace, table = self.id(to)
        self.call("rename_table", name, new_table_name=table, new_namespace_id=namespace)

    def search(self, name, *, k, vector=None, text=None, columns=None, **options):
        """VECTOR_SEARCH and SEARCH."""
        single = {"single_vector": vector} if vector else {}
        options["vector"] = java(models.QueryTableRequestVector, **single)
        if columns:
            options["columns"] = java(models.QueryTableRequestColumns, column_names=columns)
        if text:
            words = java(models.StringFtsQuery, query=text)
            options["full_text_query"] = java(
                models.QueryTableRequestFullTextQuery, string_query=words
            )
        reply = self.call("query_table", name, k=k, **options)
        return pa.ipc.open_file(getattr(reply, "data", reply)).read_all()
