"""Terraform, with the provider that `scripts/test --outside` installs."""

import os
import shutil
import subprocess

from clients import ROOT

FIXTURES = ROOT / "tests/fixtures/terraform"
KEYS = {"AWS_ACCESS_KEY_ID": "tool-key", "AWS_SECRET_ACCESS_KEY": "tool-secret"}


def terraform_in(directory, configuration, **variables):
    """Returns a function that runs a command, and fails unless that succeeds."""
    shutil.copy(FIXTURES / configuration, directory)
    (directory / "empty.tfrc").touch()
    quiet = {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": str(directory / "empty.tfrc")}
    env = os.environ | KEYS | quiet | variables

    def terraform(*arguments):
        command = ["terraform", *arguments, "-no-color", "-input=false"]
        done = subprocess.run(
            command, cwd=directory, env=env, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stdout + done.stderr

    terraform("init", f"-plugin-dir={os.environ['TERRAFORM_PLUGINS']}")
    return terraform
