"""The code blocks of the manual, and a shell to run them in."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.programs import require_program

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_script(script, folder, environment):
    """What the script printed. Any command that fails, fails the test."""
    require_program("curl", package="curl")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    log = folder.parent / "script.txt"
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script + "wait"],
            cwd=folder,
            env=environment | {"PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait() == 0, log.read_text()[-4000:]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return log.read_text()
