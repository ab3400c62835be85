"""Finds the outside programs that tests need."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


def require_program(*names, package):
    """The first of `names` that is installed. With none, skip; in CI, where all must run, fail."""
    # Debian keeps PostgreSQL's server programs off the PATH.
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    search_path = os.pathsep.join([os.environ.get("PATH", ""), *map(str, postgres)])
    for name in names:
        if found := shutil.which(name, path=search_path):
            return found
    return _do_without(f"{names[0]} is not installed (Debian package: {package})")


def in_namespace(kind):
    """The start of a command that runs with mounts, or a network, of its own. It needs no privilege."""
    command = [require_program("unshare", package="util-linux"), "--map-root-user", f"--{kind}"]
    trial = subprocess.run([*command, "true"], capture_output=True, text=True)
    if trial.returncode:
        _do_without(f"this host allows no {kind} namespace: {trial.stderr.strip()}")
    return command


def _do_without(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
