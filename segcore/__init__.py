"""The machine-learning library behind segserve. It needs no server: `segcore.load(path).predict(image)`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from segcore.inference.manifest import Precision
    from segcore.inference.predictor import Predictor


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
