"""Homes that releases left, each in an archive. `make_home.py` writes them; none ever changes."""

import json
import shutil
from pathlib import Path

from packaging.version import Version

FOLDER = Path(__file__).parent
SUFFIX = ".tar.xz"
RELEASES = sorted((path.name.removesuffix(SUFFIX) for path in FOLDER.glob(f"*{SUFFIX}")), key=Version)
NEWEST = RELEASES[-1]


def unpack(release, folder):
    """Leaves `home/`, `image.png` and its `mask.png` in the folder, and gives what that release answered."""
    shutil.unpack_archive(FOLDER / f"{release}{SUFFIX}", folder)
    return json.loads((folder / "answers.json").read_text())
