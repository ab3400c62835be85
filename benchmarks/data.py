"""Where the benchmarks find their real datasets."""

import os
import sys
from pathlib import Path


def real_data() -> Path:
    folder = Path(__file__).parents[1] / os.environ.get("SEGSERVE_TEST_DATA", "../shared/data")
    if not folder.is_dir():
        sys.exit(f"There are no real datasets at {folder}. Set SEGSERVE_TEST_DATA to their folder.")
    return folder.resolve()
