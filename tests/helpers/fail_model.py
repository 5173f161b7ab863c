"""One bucket as a set of facts, and the changes whose steps `test_fail_points.py` makes fail.

A fact is `(kind, name): value`. A change says which facts it sets, with `None` for one that goes.
"""

import hashlib
import tempfile
from contextlib import suppress
from functools import partial

import lance
import lance_namespace as ln
import requests
from botocore.exceptions import ClientError
from bucket_helpers import Files
from clients import aws, eventually, namespace
from iceberg_clients import iceberg, named, rest, setting
from iceberg_clients import rows as iceberg_rows
from lance_helpers import create_namespace, declare, describe, namespaces_in, read, rows, tables_in
from transfer_helpers import command

PART = b"p" * (5 << 20)
# A failed change may leave one of these, which holds no row.
HARMLESS = (".metadata.json", ".lance-deregistered")


def digest(body):
    return hashlib.md5(body).hexdigest()


class Bucket:
    """Each method that changes something returns the facts that it sets."""

    def __init__(self, mini, s3, name):
        self.mini, self.s3, self.ns, self.name = mini, s3, namespace(mini), name
        self.uploads, self.locations, self.files = {}, set(), Files(s3, name)
        # The bodies of versions that no change may take, by key and id.
        self.locked = {}

    @classmethod
    def maker(cls, mini):
        return partial(cls, mini, aws(mini))

    def id(self, path):
        return [self.name, *path.split("/")]

    def iceberg(self):
        return iceberg(self.mini, warehouse=self.name)

    def create(self, _="", format=None):
        if format == "LANCE":
            create_namespace(self.ns, [self.name], mode="ExistOk")
        else:
            self.s3.create_bucket(Bucket=self.name)

    def put(self, key, body=b"new", **options):
        self.files.put(key, body, Metadata={"of": digest(body)}, **options)

    def begin_upload(self, key, bodies=(), whole=b""):
        upload = {"Bucket": self.name, "Key": key}
        begun = self.s3.create_multipart_upload(**upload, Metadata={"of": digest(whole)})
        self.uploads[key] = upload | {"UploadId": begun["UploadId"]}
        for number, body in enumerate(bodies, 1):
            self.s3.upload_part(**self.uploads[key], PartNumber=number, Body=body)

    def complete(self, key, bodies):
        parts = [{"PartNumber": n, "ETag": digest(body)} for n, body in enumerate(bodies, 1)]
        self.s3.complete_multipart_upload(**self.uploads[key], MultipartUpload={"Parts": parts})

    def write_lance(self, path, *ids):
        """Creates the table, or overwrites it."""
        try:
            table = describe(self.ns, self.id(path))
        except ln.TableNotFoundError:
            table = declare(self.ns, self.id(path))
        options = table.storage_options | {"client_max_retries": "0"}
        lance.write_dataset(rows(*ids), table.location, mode="overwrite", storage_options=options)

    def set_iceberg(self, name, value, **properties):
        table = self.iceberg().create_table_if_not_exists(("ns", name), iceberg_rows().schema)
        table.transaction().set_properties(value=value, **properties).commit_transaction()

    def facts(self):
        """Lists before it reads, since a read would repair what a listing lacks."""
        try:
            listed = self.s3.list_objects_v2(Bucket=self.name).get("Contents", [])
        except ClientError as error:
            assert error.response["Error"]["Code"] == "NoSuchBucket"
            return {}
        is_lance = self.name in namespaces_in(self.ns, [])
        facts = {("bucket", ""): "LANCE" if is_lance else "plain"}
        owned = self.add_lance(facts) if is_lance else self.add_iceberg(facts)
        for entry in listed:
            key = entry["Key"]
            if not f"s3://{self.name}/{key}".startswith(owned) and not key.endswith(HARMLESS):
                facts["object", key] = self.read_whole(entry)
        for upload in self.s3.list_multipart_uploads(Bucket=self.name).get("Uploads", []):
            target = {"Bucket": self.name, "Key": upload["Key"], "UploadId": upload["UploadId"]}
            parts = self.s3.list_parts(**target).get("Parts", [])
            facts["upload", upload["Key"]] = [part["ETag"].strip('"') for part in parts]
            self.uploads[upload["Key"]] = target
        return facts | self.settings_and_versions()

    def settings_and_versions(self):
        """Of versions and ACLs, it follows those of the key `k`."""
        facts = {}
        with suppress(ClientError):
            facts["policy", ""] = bool(self.files.get_bucket_policy())
        with suppress(ClientError):
            if len(self.files.get_object_acl(Key="k")["Grants"]) > 1:
                facts["public", "k"] = True
        if status := self.files.get_bucket_versioning().get("Status"):
            facts["versioning", ""] = status
            if history := [body and digest(body) for body in self.files.history("k")]:
                facts["versions", "k"] = history
            with suppress(ClientError):
                facts["hold", "k"] = self.files.get_object_legal_hold(Key="k")["LegalHold"][
                    "Status"
                ]
            assert {it: self.files.read(*it) for it in self.locked} == self.locked
        return facts

    def count_old_versions(self):
        if not (self.mini.data / "buckets" / self.name).exists():
            return 0
        return sum(not it["IsLatest"] for it in self.files.listed(MaxKeys=1000) if "ETag" in it)

    def read_whole(self, entry):
        try:
            reply = self.s3.get_object(Bucket=self.name, Key=entry["Key"])
        except ClientError as error:
            return error.response["Error"]["Code"]
        body, etag = reply["Body"].read(), reply["ETag"].strip('"')
        assert (entry["ETag"], entry["Size"]) == (reply["ETag"], len(body))
        assert etag == digest(body) or etag.endswith("-2")
        return digest(body) if reply["Metadata"] == {"of": digest(body)} else "without metadata"

    def add_lance(self, facts):
        owned = []
        for space in namespaces_in(self.ns, [self.name]):
            facts["namespace", space] = True
            written = tables_in(self.ns, self.id(space), include_declared=False)
            for name in tables_in(self.ns, self.id(space)):
                id = self.id(path := f"{space}/{name}")
                facts["lance", path] = read(self.ns, id) if name in written else []
                if name in written:
                    owned.append(describe(self.ns, id).location + "/")
        return tuple(owned)

    def add_iceberg(self, facts):
        catalog = self.iceberg()
        names = [name for space in catalog.list_namespaces() for name in catalog.list_tables(space)]
        tables = [catalog.load_table(name) for name in names]
        facts |= {("iceberg", it.name()[-1]): it.properties.get("value", "") for it in tables}
        return tuple(table.location() + "/" for table in tables)

    def trash(self, verb=None, **body):
        url = f"{self.mini.url('admin')}/api/v1/trash"
        reply = requests.post(f"{url}/{verb}", json=body) if verb else requests.get(url)
        reply.raise_for_status()
        return reply.json()

    def trashed(self):
        paths = (it["table"].partition("/") for it in self.trash())
        return [path for bucket, _, path in paths if bucket == self.name]

    def undrop(self, path):
        self.trash("restore", table=f"{self.name}/{path}")

    def write_again(self, kind, name, facts):
        """Writes to a name whatever has become of it."""
        if kind == "bucket":
            self.create(format=(format := facts.get((kind, name)) or "LANCE").removesuffix("plain"))
            return {(kind, name): format}
        if kind == "namespace":
            create_namespace(self.ns, self.id(name), mode="ExistOk")
            return {(kind, name): True}
        if kind == "lance":
            self.write_lance(name, 99)
            return {(kind, name): [99]}
        if kind == "iceberg":
            self.set_iceberg(name, "again")
            return {(kind, name): "again"}
        if kind == "policy":
            self.files.policy(self.files.statement("Deny", "s3:GetObject", "/nothing"))
            return {(kind, name): True}
        if kind == "versioning":
            self.create()
            self.files.versioning()
            return {("bucket", ""): "plain", (kind, name): "Enabled"}
        if kind == "hold":
            self.files.put_object_legal_hold(Key=name, LegalHold={"Status": "OFF"})
            return {(kind, name): "OFF"}
        if kind == "public":
            self.files.put_object_acl(Key=name, ACL="public-read")
            return {(kind, name): True}
        if kind == "versions":
            self.files.versioning()
            self.put(name, b"again")
            history = [digest(b"again"), *facts.get((kind, name), [])]
            return {
                ("versioning", ""): "Enabled",
                (kind, name): history,
                ("object", name): history[0],
            }
        if ("versioning", "") in facts and name == "k":
            # That of its versions has written it.
            return {}
        if kind == "upload" and (kind, name) in facts:
            self.s3.abort_multipart_upload(**self.uploads[name])
        self.put(name, b"again")
        return {("object", name): digest(b"again"), ("upload", name): None}


class Change:
    """`prepare` and `make` take a `Bucket`. With `is_atomic`, `sets` happens whole or not at all.

    `deletes` are prefixes whose files may linger until a drop has ended. `unnames` are prefixes
    whose files belong to no table once the change is made. `settle` waits for what the server goes
    on with by itself. `trashes` are the facts that an undrop must bring back once it is made.
    """

    def __init__(
        self, prepare, make, sets, deletes=(), unnames=(), is_atomic=True, settle=None, trashes=()
    ):
        self.prepare, self.make, self.sets, self.trashes = prepare, make, sets, trashes
        self.settle = settle or (lambda bucket: None)
        self.deletes, self.unnames, self.is_atomic = tuple(deletes), tuple(unnames), is_atomic


def with_objects(*keys):
    def prepare(bucket):
        bucket.create()
        for key in keys:
            bucket.put(key, b"old")

    return prepare


def with_upload(*bodies):
    def prepare(bucket):
        with_objects("k")(bucket)
        bucket.begin_upload("k", bodies, whole=b"".join(bodies))

    return prepare


def with_lance(declared=0):
    def prepare(bucket):
        bucket.create(format="LANCE")
        for space in ["ml", "other"]:
            create_namespace(bucket.ns, bucket.id(space))
        bucket.write_lance("ml/t", 1, 2)
        for n in range(declared):
            declare(bucket.ns, bucket.id(f"ml/empty{n}"))

    return prepare


def with_iceberg(*names):
    def prepare(bucket):
        bucket.create()
        bucket.iceberg().create_namespace("ns")
        forgetful = {
            "write.metadata.delete-after-commit.enabled": "true",
            "write.metadata.previous-versions-max": "1",
        }
        for name in names:
            bucket.set_iceberg(name, "old", **forgetful)

    return prepare


def with_deregistered(bucket):
    with_lance()(bucket)
    deregister(bucket)


def deregister(bucket):
    bucket.ns.deregister_table(ln.DeregisterTableRequest(id=bucket.id("ml/t")))


def drop(bucket):
    bucket.ns.drop_table(ln.DropTableRequest(id=bucket.id("ml/t")))


def with_dropped(bucket):
    with_lance()(bucket)
    drop(bucket)


def undrop_unless_back(bucket):
    """Whatever has failed, the table is live or in the trash, and never both."""
    is_back = lambda: "t" in tables_in(bucket.ns, bucket.id("ml"))  # noqa: E731
    eventually(lambda: is_back() or bucket.trashed())
    if not is_back():
        assert bucket.facts().keys() == {
            ("bucket", ""),
            ("namespace", "ml"),
            ("namespace", "other"),
        }
        bucket.undrop("ml/t")
    assert not bucket.trashed()


def undrop_if_listed(bucket):
    """A table that is listed must be whole."""
    for path in bucket.trashed():
        bucket.undrop(path)
        assert read(bucket.ns, bucket.id(path)) == [1, 2]
        drop(bucket)


def with_files_left(bucket):
    with_iceberg("a")(bucket)
    bucket.iceberg().drop_table("ns.a")


def create_among_files(bucket):
    location = f"s3://{bucket.name}/ns/a"
    bucket.iceberg().create_table("ns.b", iceberg_rows().schema, location=location)


def cascade(bucket):
    bucket.ns.drop_namespace(ln.DropNamespaceRequest(id=bucket.id("ml"), behavior="Cascade"))


def commit_both(bucket):
    changes = [{"identifier": named(name), "updates": [setting(value="new")]} for name in "ab"]
    path = f"/v1/{bucket.name}/transactions/commit"
    rest(bucket.mini, "POST", path, {"table-changes": changes}).raise_for_status()


def put(key, *before):
    return Change(with_objects(*before), lambda it: it.put(key), {("object", key): digest(b"new")})


def delete(key):
    def make(bucket):
        bucket.s3.delete_object(Bucket=bucket.name, Key=key)

    return Change(with_objects(key), make, {("object", key): None})


def delete_both(bucket):
    keys = {"Objects": [{"Key": "a"}, {"Key": "d/b"}]}
    if errors := bucket.s3.delete_objects(Bucket=bucket.name, Delete=keys).get("Errors"):
        raise ClientError({"Error": errors[0]}, "DeleteObjects")


def with_empty_bucket(bucket):
    bucket.create()
    bucket.begin_upload("k", [b"part"])


def with_versions(*bodies, then=lambda bucket: None):
    """The oldest was written before versioning. `None` is a delete marker."""

    def prepare(bucket):
        bucket.create()
        for body in bodies:
            bucket.put("k", body) if body else bucket.files.delete("k")
            bucket.files.versioning()
        then(bucket)

    return prepare


def history(*bodies):
    """The facts about `k` when these are its versions, the latest first."""
    digests = [body and digest(body) for body in bodies]
    return {("versions", "k"): digests or None, ("object", "k"): digests[0] if digests else None}


def delete_version(at):
    return lambda it: it.files.delete("k", it.files.listed()[at]["VersionId"])


def publish(bucket):
    bucket.write_again("public", "k", {})


def with_locked_table(bucket):
    bucket.create()
    bucket.files.locking(Mode="COMPLIANCE", Days=1)
    with_iceberg("a")(bucket)
    versions = [(it["Key"], it["VersionId"]) for it in bucket.files.listed()]
    bucket.locked = {it: bucket.files.read(*it) for it in versions}


def expire(bucket):
    """Returns once the rule has been carried out. A pass that fails is asked for again."""

    def failures():
        return bucket.mini.log.read_text().count(f"rules of {bucket.name} are behind")

    rule = {"Filter": {"Tag": {"Key": "old", "Value": "yes"}}, "Expiration": {"Date": "2020-01-01"}}
    while "k" in bucket.files.current():
        before = failures()
        bucket.files.rules(rule)
        eventually(lambda before=before: "k" not in bucket.files.current() or failures() > before)


def finish_expiry(bucket):
    with suppress(ClientError):
        bucket.files.get_bucket_lifecycle_configuration()
        expire(bucket)


class CommandError(Exception):
    pass


def run(bucket, *arguments):
    if (done := command(bucket.mini, *arguments)).returncode:
        raise CommandError(done.stderr)
    return done.stdout


def import_table(bucket):
    with tempfile.TemporaryDirectory() as folder:
        lance.write_dataset(rows(7), folder)
        run(bucket, "import", folder, f"{bucket.name}/ml/u")


def with_snapshot(bucket):
    """Since the snapshot, a table, an object and its versions have changed."""
    with_iceberg("a")(bucket)
    bucket.put("k", b"old")
    bucket.files.versioning()
    run(bucket, "snapshot", "save", bucket.name)
    bucket.set_iceberg("a", "new")
    bucket.set_iceberg("b", "new")
    bucket.put("k")


def snapshot(verb):
    return lambda it: run(it, "snapshot", verb, it.name)


def restore_if_listed(bucket):
    """A snapshot that is listed must be whole. It is of the present, so nothing changes."""
    before = bucket.facts()
    for name in (line.split()[0] for line in run(bucket, "snapshot", "list").splitlines()):
        if name == bucket.name:
            assert "Not as saved" not in run(bucket, "snapshot", "restore", name, "-save=false")
    assert bucket.facts() == before


CHANGES = {
    "import": Change(with_lance(), import_table, {("lance", "ml/u"): [7]}),
    "save a snapshot": Change(
        with_versions(b"old", b"new"), snapshot("save"), {}, settle=restore_if_listed
    ),
    "delete a snapshot": Change(
        with_versions(b"old", then=snapshot("save")),
        snapshot("delete"),
        {},
        settle=restore_if_listed,
    ),
    "restore a snapshot": Change(
        with_snapshot,
        snapshot("restore"),
        history(b"old") | {("iceberg", "a"): "old", ("iceberg", "b"): None},
    ),
    "set a policy": Change(
        with_objects(), lambda it: it.write_again("policy", "", {}), {("policy", ""): True}
    ),
    "create a bucket with object lock": Change(
        lambda it: None,
        lambda it: it.files.create_bucket(ObjectLockEnabledForBucket=True),
        {("versioning", ""): "Enabled", ("bucket", ""): "plain"},
    ),
    "add a version": Change(with_versions(b"old"), lambda it: it.put("k"), history(b"new", b"old")),
    "replace the null version": Change(
        with_versions(b"null", b"old", then=lambda it: it.files.versioning("Suspended")),
        lambda it: it.put("k"),
        history(b"new", b"old"),
    ),
    "add a marker": Change(
        with_versions(b"old"), lambda it: it.files.delete("k"), history(None, b"old")
    ),
    "delete a marker": Change(with_versions(b"old", None), delete_version(0), history(b"old")),
    "delete the latest version": Change(
        with_versions(b"old", b"new"), delete_version(0), history(b"old")
    ),
    "delete an old version": Change(
        with_versions(b"old", b"new"), delete_version(1), history(b"new")
    ),
    "set a legal hold": Change(
        with_versions(b"old", then=lambda it: it.files.locking()),
        lambda it: it.files.put_object_legal_hold(Key="k", LegalHold={"Status": "ON"}),
        {("hold", "k"): "ON"},
    ),
    "put a bucket's first public object": Change(
        with_objects("k"),
        lambda it: it.put("k", ACL="public-read"),
        {("object", "k"): digest(b"new"), ("public", "k"): True},
    ),
    "publish an object": Change(with_objects("k"), publish, {("public", "k"): True}),
    "make a version private": Change(
        with_versions(b"old", then=publish),
        lambda it: it.files.put_object_acl(Key="k", ACL="private"),
        {("public", "k"): None},
    ),
    "expire an object": Change(
        with_versions(b"old", then=lambda it: it.files.tag("k", old="yes")),
        expire,
        history(None, b"old"),
        settle=finish_expiry,
    ),
    "purge a table under a lock": Change(
        with_locked_table,
        lambda it: it.iceberg().purge_table("ns.a"),
        {("iceberg", "a"): None},
        deletes=["ns/a/"],
        trashes=[("iceberg", "a")],
    ),
    "put": put("dir/k"),
    "overwrite": put("k", "k"),
    "put to the overflow": put("a//b"),
    "copy": Change(
        with_objects("from"),
        lambda it: it.s3.copy_object(Bucket=it.name, Key="to", CopySource=f"{it.name}/from"),
        {("object", "to"): digest(b"old")},
    ),
    "delete": delete("dir/k"),
    "delete from the overflow": delete("a//b"),
    "batch delete": Change(
        with_objects("a", "d/b"),
        delete_both,
        {("object", "a"): None, ("object", "d/b"): None},
        is_atomic=False,
    ),
    "begin an upload": Change(
        with_objects(), lambda it: it.begin_upload("k"), {("upload", "k"): []}
    ),
    "replace a part": Change(
        with_upload(b"old"),
        lambda it: it.s3.upload_part(**it.uploads["k"], PartNumber=1, Body=b"new"),
        {("upload", "k"): [digest(b"new")]},
    ),
    "complete an upload": Change(
        with_upload(PART, b"end"),
        lambda it: it.complete("k", [PART, b"end"]),
        {("upload", "k"): None, ("object", "k"): digest(PART + b"end")},
    ),
    "abort an upload": Change(
        with_upload(b"part"),
        lambda it: it.s3.abort_multipart_upload(**it.uploads["k"]),
        {("upload", "k"): None},
    ),
    "create a table bucket": Change(
        lambda it: None, lambda it: it.create(format="LANCE"), {("bucket", ""): "LANCE"}
    ),
    "delete a bucket": Change(
        with_empty_bucket,
        lambda it: it.s3.delete_bucket(Bucket=it.name),
        {("bucket", ""): None, ("upload", "k"): None},
    ),
    "declare": Change(
        with_lance(), lambda it: declare(it.ns, it.id("ml/u")), {("lance", "ml/u"): []}
    ),
    "drop": Change(
        with_lance(),
        drop,
        {("lance", "ml/t"): None},
        deletes=["ml/t/"],
        trashes=[("lance", "ml/t")],
    ),
    "undrop": Change(
        with_dropped,
        lambda it: it.undrop("ml/t"),
        {("lance", "ml/t"): [1, 2]},
        settle=undrop_unless_back,
    ),
    "empty the trash": Change(
        with_dropped,
        lambda it: it.trash("empty", table=f"{it.name}/ml/t"),
        {},
        settle=undrop_if_listed,
    ),
    "cascade": Change(
        with_lance(declared=1),
        cascade,
        {("namespace", "ml"): None, ("lance", "ml/t"): None, ("lance", "ml/empty0"): None},
        deletes=["ml/t/"],
        trashes=[("lance", "ml/t")],
    ),
    "rename": Change(
        with_lance(),
        lambda it: it.ns.rename_table(
            ln.RenameTableRequest(
                id=it.id("ml/t"), new_table_name="u", new_namespace_id=it.id("other")
            )
        ),
        {("lance", "ml/t"): None, ("lance", "other/u"): [1, 2]},
    ),
    "deregister": Change(with_lance(), deregister, {("lance", "ml/t"): None}, unnames=["ml/t/"]),
    "register": Change(
        with_deregistered,
        lambda it: it.ns.register_table(ln.RegisterTableRequest(id=it.id("ml/u"), location="ml/t")),
        {("lance", "ml/u"): [1, 2]},
        unnames=["ml/t/"],
    ),
    "create an Iceberg table": Change(
        with_iceberg(),
        lambda it: it.iceberg().create_table("ns.a", iceberg_rows().schema),
        {("iceberg", "a"): ""},
    ),
    "create one among a dropped table's files": Change(
        with_files_left, create_among_files, {("iceberg", "b"): ""}
    ),
    "commit to two Iceberg tables": Change(
        with_iceberg("a", "b"), commit_both, {("iceberg", "a"): "new", ("iceberg", "b"): "new"}
    ),
    "purge an Iceberg table": Change(
        with_iceberg("a"),
        lambda it: it.iceberg().purge_table("ns.a"),
        {("iceberg", "a"): None},
        deletes=["ns/a/"],
        trashes=[("iceberg", "a")],
    ),
}
