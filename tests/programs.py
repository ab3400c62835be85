"""Finds the outside programs that tests need."""

import os
import shutil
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
    reason = f"{names[0]} is not installed (Debian package: {package})"
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
