import os
import re
import subprocess
import sys

from PIL import Image


def test_the_demo_leaves_an_overlay_and_no_state(tmp_path):
    environment = os.environ | {"SEGSERVE_HOME": str(tmp_path / "home")}
    command = [sys.executable, "-m", "segserve", "demo"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert float(re.search(r"mIoU ([\d.]+) on \d+ synthetic", printed)[1]) > 0.8
    overlay = re.search(r"The overlay is (.+)", printed)[1]
    assert Image.open(overlay).size == Image.open(tmp_path / "segserve-demo" / "new.png").size
    assert not (tmp_path / "home").exists()
