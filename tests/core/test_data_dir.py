"""A folder that is not ours is refused untouched, and in our own only our names are swept."""

import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest
from bucket_helpers import Files
from clients import aws, eventually, run_mini
from data_dirs import ARCHIVES, unpack
from mini_fixture import PORT_FLAGS, Mini
from mini_lakehouse import Server, StartError

AUTO_PORTS = [f"-{flag}=auto" for flag in PORT_FLAGS]
OUR_FOLDERS = [
    *["staging", "uploads", "imports", "snapshots", "restoring", "engine-spill", "trash"],
    *["overflow", "versions"],
]
OUR_FILES = [
    *["catalog.db", "catalog.db-wal", "index.db", "index.db.damaged", "versions.db", "reserve"],
    *["maintenance.db", "ports.json", "ports.json.new", "mini.lock", "mini.format"],
]
# Those that we would sweep, and those that people use.
NAMES_BELOW = [".tmpA1b2C3", "0" * 40, ".0123456789abcdef", "chosen", "old", "files", ".x", "a.csv"]
WAYS = {
    "-dir": lambda it: run_mini(f"-dir={it}", "-bucket=files", *AUTO_PORTS),
    "MINI_DIR, as in the image": lambda it: run_mini(*AUTO_PORTS, env={"MINI_DIR": str(it)}),
    "server": lambda it: run_mini("server", it, "--address", "127.0.0.1:0"),
    "run": lambda it: run_mini("run", f"-dir={it}", "--", "true"),
}


def state(top):
    """Every name, with its bytes and its mtime. A folder's shows a name that came and went."""
    found = {}
    for path in [top, *top.rglob("*")]:
        stat = path.lstat()
        content = path.read_bytes() if path.is_file() else None
        found[path] = (content, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_mode)
    return found


def put(path, content=b"the user's"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def make_foreign(top, rng):
    top.mkdir()
    names = [*OUR_FOLDERS, *OUR_FILES, "src", "README.md", ".git", ".env", "é \n"]
    for name in rng.sample(names, rng.choice([1, 1, 2, 3, 8])):
        kind = rng.choice(
            ["folder"] * 4 + ["link"] if name in OUR_FOLDERS else ["file", "database"]
        )
        if kind == "link":
            (top / name).symlink_to(put(top.parent / "linked/.tmpA1b2C3").parent)
        elif kind == "folder":
            for below in rng.sample(NAMES_BELOW, 3):
                put(top.joinpath(name, below, *["inner"][: rng.randrange(2)]))
        elif kind == "file" or name == "catalog.db-wal":
            put(top / name, rng.randbytes(rng.choice([1, 100, 5000])))
        else:
            with closing(sqlite3.connect(top / name)) as database:
                database.execute("CREATE TABLE iceberg_tables (name TEXT)")
                database.execute(f"PRAGMA user_version = {rng.randrange(3)}")
    if rng.random() < 0.3:
        put(top / "buckets/files/k")


@pytest.mark.parametrize("way", WAYS)
def test_a_folder_of_foreign_files_is_refused_untouched(tmp_path, way):
    for seed in range(60):
        (home := tmp_path / str(seed)).mkdir()
        make_foreign(home / "proj", random.Random(f"{way} {seed}"))
        before = state(home)
        done = WAYS[way](home / "proj")
        assert done.returncode == 1 and "left untouched" in done.stderr, (seed, done.stderr)
        assert state(home) == before, seed


def test_the_refusal_names_what_is_there_and_what_to_do(tmp_path):
    proj = tmp_path / "proj"
    for name in ["imports/a.csv", *(f"notes{n}.txt" for n in range(6)), ".DS_Store"]:
        put(proj / name)
    before = state(proj)
    with pytest.raises(StartError) as refusal:
        Server(directory=proj)
    for words in ['"imports/", "notes0.txt"', "and 2 more", f"{proj}/mini-data", "-mount="]:
        assert words in str(refusal.value)
    assert state(proj) == before

    assert "is a file" in run_mini(f"-dir={proj}/notes0.txt").stderr
    assert "not a URL" in run_mini("-dir=s3://prod/lake", cwd=proj).stderr
    assert "only URLs that can be mounted" in run_mini("-mount=mine=gs://a/b", cwd=proj).stderr
    assert state(proj) == before


def test_a_folder_of_litter_and_fixtures_becomes_ours(tmp_path):
    names = [".DS_Store", "._buckets", ".gitkeep", "lost+found/#12", "buckets/files/k"]
    kept = [put(tmp_path / "data" / name) for name in names]
    # What a first start leaves if it is killed at once.
    put(tmp_path / "data/mini.lock", b""), put(tmp_path / "data/mini.format", b"")
    mini = Mini(tmp_path)
    assert Files(aws(mini)).read("k") == b"the user's"
    mini.stop()
    assert (mini.data / "mini.format").read_text() == "mini data directory, format 3\n"
    assert all(path.read_bytes() == b"the user's" for path in kept)


def test_a_directory_of_a_newer_format_is_refused_untouched(tmp_path):
    put(tmp_path / "mini.format", b"mini data directory, format 4\nand more\n")
    put(tmp_path / "staging/.tmpA1b2C3")
    before = state(tmp_path)
    assert "has format 4" in WAYS["-dir"](tmp_path).stderr
    assert state(tmp_path) == before


@pytest.mark.parametrize(
    "lost", [[], ["mini.lock", "ports.json"], ["catalog.db", "catalog.db-wal"]]
)
def test_a_released_directory_opens_though_it_lies_among_other_files(tmp_path, lost):
    unpack(ARCHIVES / "5d12968.tar.xz", tmp_path / "data")
    put(tmp_path / "data/mini.lock", b"")
    for name in lost:
        (tmp_path / "data" / name).unlink(missing_ok=True)
    notes = put(tmp_path / "data/notes.txt")
    mini = Mini(tmp_path)
    assert Files(aws(mini)).read("a//b")
    mini.stop()
    assert notes.exists() and (mini.data / "mini.format").exists()


def test_in_our_own_directory_only_our_own_names_are_swept(mini):
    mini.stop()
    below = ["a.csv", ".x/inner", ".tmp/inner", "2024/inner", "photos/a.jpg", "photos/00/a.jpg"]
    theirs = [put(mini.data / folder / name) for folder in OUR_FOLDERS for name in below]
    left_by_a_crash = [
        put(mini.data / name)
        for name in [
            "staging/.tmpA1b2C3",
            "imports/.tmpA1b2C3/files/x",
            f"uploads/{'0' * 40}/1",
            "snapshots/.0123456789abcdef/catalog.db",
        ]
    ]
    (mini.data / "reserve").unlink(missing_ok=True)
    (mini.data / "reserve").symlink_to(outside := put(mini.data.parent / "outside"))
    (mini.data / "ports.json.new").symlink_to(outside)
    mini.start()
    eventually(lambda: not any(path.exists() for path in left_by_a_crash))

    photos = Files(aws(mini), "photos")
    photos.create_bucket(), photos.versioning()
    photos.put("a//b", b"first"), photos.put("a//b", b"second")
    for version in photos.list_object_versions()["Versions"]:
        photos.delete_object(Key="a//b", VersionId=version["VersionId"])
    photos.delete_bucket()
    assert run_mini("snapshot", "delete", "2024", f"-dir={mini.data}").returncode == 1
    assert run_mini("reset", "-save=false", f"-dir={mini.data}").returncode == 0
    mini.stop()
    assert [path for path in [*theirs, outside] if not path.exists()] == []
    assert outside.read_bytes() == b"the user's"


def test_a_copy_without_its_marker_or_empty_folders_opens(mini, tmp_path):
    Files(aws(mini)).put("k", b"kept")
    mini.process.kill()
    mini.stop()
    left_out = shutil.ignore_patterns("mini.*", "ports.json", "staging", "uploads")
    shutil.copytree(mini.data, tmp_path / "data", ignore=left_out)
    assert "mini.format" not in os.listdir(tmp_path / "data")
    copy = Mini(tmp_path)
    assert Files(aws(copy)).read("k") == b"kept"
    copy.stop()
