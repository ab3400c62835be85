import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from segcore.data.synthetic import draw_shapes
from tests.programs import require_program
from tests.services import free_port


def test_the_tutorial_runs_as_written(pytestconfig, alone):
    require_program("curl", package="curl")
    page = (pytestconfig.rootpath / "docs" / "tutorial.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("8000", str(free_port()))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    log = alone.folder.parent / "log.txt"

    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script + "wait"],
            cwd=alone.folder,
            env=alone.environment | {"PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait() == 0, log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)

    by_command, by_curl = (
        np.asarray(Image.open(alone.folder / name)) for name in ("segmented/new.mask.png", "mask.png")
    )
    assert (by_command == by_curl).all()
    assert (by_curl == draw_shapes(seed=99)[1]).mean() > 0.9
    assert Image.open(alone.folder / "segmented" / "new.overlay.jpg").size == (96, 96)
    assert re.search(r"^ball \d+ pixels$", log.read_text(), re.MULTILINE)
