import os
import re

import numpy as np
import pytest
from PIL import Image

from segcore.data.synthetic import draw_shapes
from tests.docs.pages import TUTORIAL, blocks, run_script
from tests.services import free_port


@pytest.mark.timeout(600)
def test_the_tutorial_runs_as_written_from_nothing(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SEGSERVE_")}
    script = "".join(blocks(TUTORIAL, "sh")).replace("8000", str(free_port()))
    printed = run_script(script, folder, environment | {"SEGSERVE_HOME": str(tmp_path / "home")})

    by_command, by_curl = (
        np.asarray(Image.open(folder / name)) for name in ("segmented/new.mask.png", "mask.png")
    )
    assert (by_command == by_curl).all()
    assert (by_curl == draw_shapes(seed=99)[1]).mean() > 0.9
    assert Image.open(folder / "segmented" / "new.overlay.jpg").size == (96, 96)
    assert re.search(r"^ball \d+ pixels$", printed, re.MULTILINE)
