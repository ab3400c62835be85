"""The machine-learning library behind segserve. It needs no server: `segcore.load(path).predict(image)`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from segcore.inference.manifest import Precision
    from segcore.inference.predictor import Predictor

# After each call OpenCV's threads would spin for milliseconds, on the cores that the network needs next.
# OpenCV reads this as it is imported.
os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_WORKER", "0")


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: "Precision | None" = None,
    engine_dir: Path | None = None,
) -> "Predictor":
    """Loads a model bundle. With an `engine_dir` to keep the compiled engine in, later loads are faster."""
    from segcore.inference.predictor import Predictor

    return Predictor.load(Path(path), device=device, precision=precision, engine_dir=engine_dir)
