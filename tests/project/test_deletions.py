"""Each place that unlinks, truncates or renames over a path, and why that can only be ours."""

import re

from clients import ROOT

DESTRUCTIVE = re.compile(
    r"\b(fs::(remove_file|remove_dir|remove_dir_all|rename|write|copy)|unlinkat|renameat(_with)?"
    r"|remove_dir_if_present|File::create|sweep::(clear|remove)|set_len|truncate\(true)\b"
    r"|\.persist\("
)
OBJECT = "an object that a request named, reached through no symlink, under the commit lock"
REASONS = {
    "catalog/mounts/shelf.rs": "fixed names in a shelf, which has our folder.json",
    "catalog/upgrade.rs": "the catalog's backup, under its fixed name",
    "cli/transfer/cloud/journal.rs": "its own record of an upload, which it has parsed and locked",
    "cli/transfer/export.rs": "a folder that it has just made, where nothing was",
    "cli/transfer/local.rs": "a file that it has just made, in a folder lent to it",
    "engine/memory/spill.rs": "the temporary names that Lance and DataFusion make",
    "formats/lance/copy.rs": "the copy that an import or an export has just made",
    "remote/cache.rs": "names of 32 hex digits in mount-cache/",
    "snapshots/clone.rs": "files that it has just made, in a hidden snapshot",
    "snapshots/hidden.rs": "a hidden name that we make",
    "snapshots/migration.rs": "a snapshot's own file, replaced by its copy",
    "snapshots/record.rs": "a new file in a hidden snapshot",
    "snapshots/save.rs": "a snapshot's own files; a rename onto a folder that holds any fails",
    "snapshots/snapshots.rs": "a folder that has a snapshot's own files",
    "snapshots/swap.rs": "the state that a restore replaces; foreign files move back",
    "snapshots/unpack.rs": "new files in the state that a restore prepares",
    "store/buckets/folders.rs": "the empty directory of a bucket that a mount replaces",
    "store/buckets/mod.rs": "a bucket's directory, which must be empty",
    "store/data_dir/claim.rs": "the marker and ports.json, once the directory is known to be ours",
    "store/data_dir/sweep.rs": "only the names that its caller could have made; an empty folder",
    "store/dirs/staged_dir.rs": "its own marker; a vacant location, as a full one fails",
    "store/files/mounts.rs": "a working directory whose name is ours alone",
    "store/files/place.rs": f"{OBJECT}; or a name in the overflow that is a SHA-256",
    "store/files/reserve.rs": "the reserve, never through a symlink",
    "store/files/spelling.rs": "a probe in staging/",
    "store/files/tree.rs": "a folder in a bucket, which must be empty; what its caller names",
    "store/index/rebuild.rs": "index.db.damaged",
    "store/objects/commit.rs": OBJECT,
    "store/store.rs": "temporary names in staging/ and imports/",
    "store/trash/mod.rs": "trash/dropped-<id>",
    "store/trash/moves.rs": "trash/dropped-<id>",
    "store/uploads/complete.rs": "a staged file",
    "store/uploads/mod.rs": "uploads/<id>, for an id of the form that we make",
    "store/versions/archive.rs": "names under versions/ that are versions' ids",
    "store/versions/remove.rs": f"{OBJECT}; or a version's id",
    "store/versions/write.rs": "a version's id under versions/",
    "util/fail.rs": "a test's control directory, in debug builds alone",
}


def test_each_file_that_destroys_a_path_has_its_reason():
    found = set()
    for path in (ROOT / "src").rglob("*.rs"):
        code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", path.read_text())[0]
        if "tests" not in (path.stem, path.parent.name) and DESTRUCTIVE.search(code):
            found.add(str(path.relative_to(ROOT / "src")))
    assert found == set(REASONS)
