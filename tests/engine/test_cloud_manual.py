"""The manual's page on latency, faults and usage, as it is written."""

import shlex

from clients import snippets
from installed import Installed
from transfer_helpers import succeeds

PAGE = "docs/cloud.md"


def test_its_tests_pass(tmp_path):
    installed, code = Installed(tmp_path), "\n".join(snippets(PAGE, "python"))
    installed.write("test_manual.py", code)
    report = installed.pytest("-s")
    assert f"= {code.count('def test_')} passed" in report, report


def test_its_commands_and_its_file_work(start, tmp_path):
    (rules := tmp_path / "rules").write_text(*snippets(PAGE, "text"))
    mini = start("-tableBucket=vectors:LANCE", f"-faults={rules}")
    lines = "".join(snippets(PAGE, "sh")).splitlines()
    said = [succeeds(mini, *shlex.split(line, comments=True)[1:]) for line in lines]
    assert said[0] == "Latency: s3, with the seed 1\n" and "Removed 3 rules.\n" in said


def test_the_servers_own_work_meets_no_fault_and_has_no_cost(mini, tmp_path):
    (tmp_path / "t.csv").write_text("id\n1\n")
    succeeds(mini, "fault", "add", "-do=internal-error")
    succeeds(mini, "latency", "1h")
    for arguments in [["import", tmp_path / "t.csv", it] for it in ["vectors/ml", "warehouse/ns"]]:
        succeeds(mini, *arguments)
    succeeds(mini, "maintain", "vectors/ml/t")
    assert '"requests": {}' in succeeds(mini, "usage", "-json")
