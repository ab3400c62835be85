import json
import os
import subprocess
import sys

import pytest


class Shell:
    """Runs `segserve` in one folder, with only the given settings."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("SEGSERVE_")
        }
        self.environment |= {f"SEGSERVE_{name.upper()}": str(value) for name, value in settings.items()}

    def start(self, *arguments):
        command = [sys.executable, "-m", "segserve", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **pipes)

    def run(self, *arguments):
        process = self.start(*arguments)
        printed, errors = process.communicate()
        assert process.returncode == 0, errors
        return printed

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def error(self, *arguments):
        """The one line that a failing command prints."""
        process = self.start(*arguments)
        errors = process.communicate()[1]
        assert process.returncode == 1, errors
        (line,) = errors.splitlines()
        assert line.startswith("error: ")
        return line


@pytest.fixture
def alone(tmp_path):
    """A shell on a machine where no service runs."""
    (tmp_path / "work").mkdir()
    return Shell(tmp_path / "work", home=tmp_path / "home")


@pytest.fixture
def beside(embedded, tmp_path):
    """A shell on the machine where the shared service runs."""
    return Shell(tmp_path, home=embedded.home, api_key=embedded.key)


@pytest.fixture
def job(embedded, trained_on):
    return trained_on(embedded)
