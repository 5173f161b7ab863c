"""The subcommands that move data in and out, and that go back."""

import lance
from clients import namespace, run_mini


def command(mini, *arguments, **options):
    """Finds the server by its admin port alone, as it would one in a container."""
    return run_mini(*map(str, arguments), f"-admin.port={mini.ports['admin']}", **options)


def succeeds(mini, *arguments, **options):
    done = command(mini, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def complaint(mini, *arguments, **options):
    done = command(mini, *arguments, **options)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


def opened(mini, path):
    return lance.dataset(namespace_client=namespace(mini), table_id=path.split("/"))


def fingerprints(folder):
    """What any change to the folder's files would alter."""
    files = (it for it in folder.rglob("*") if it.is_file())
    return {it: (it.read_bytes(), it.stat().st_mtime_ns) for it in files}
