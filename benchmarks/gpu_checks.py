"""Each training and inference path on a device, against the CPU's result."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from torch import nn

from segcore.cuda_graphs import RUNS_BEFORE_CAPTURE
from segcore.data import Dataset, scan_dataset
from segcore.data.synthetic import draw_shapes, write_shapes, write_tagged_shapes
from segcore.errors import Interrupted
from segcore.inference.bundle import load_network
from segcore.inference.engines.cuda import CudaEngine
from segcore.inference.manifest import read_manifest
from segcore.inference.options import PredictOptions
from segcore.inference.predictor import Predictor
from segcore.networks.spec import TAG_DECODERS
from segcore.training.recipe import Recipe, split_for
from segcore.training.run import train_run
from segcore.training.task import EpochRecord, Observer, RunResult, RunTask
from segcore.weak.engine import ExplainingEngine

_COMMON = {"preset": "tiny", "steps": 60, "epochs": 4}
_RESNET = {"encoder": "resnet18", "batch": 4, "learning_rate": 2e-3}
PATHS: dict[str, dict[str, Any]] = {
    "pyramid": {"color": 0.2, "mosaic": True, "paste": 0.3, "average": 0.2},
    "windows": {"outputs": "sigmoid", "scale": 2, "window": 96, "loss": {"focal": 1, "tversky": 1}},
    "unet": _RESNET | {"decoder": "unet"},
    "smp": _RESNET | {"decoder": "smp-fpn", "frozen_stride": 4},
    "smp-linknet": _RESNET | {"decoder": "smp-linknet", "frozen_stride": 4},
    "tokens": {"encoder": "test_vit", "decoder": "tokens", "learning_rate": 5e-3},
    "tags": {},
    "prm": {"preset": "prm", "encoder": "test_resnet", "pretrained": False, "size": (192, 192), "steps": 20},
}
# A GPU trains in half precision and draws other random colours, so two runs drift apart as two seeds would.
_LOSS_LIMIT, _SCORE_LIMIT = 0.15, 0.1
_LOGIT_LIMIT, _PIXEL_LIMIT = 0.03, 0.005


class Check(NamedTuple):
    what: str
    difference: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.limit

    def __str__(self) -> str:
        return (
            f"{'ok    ' if self.passed else 'FAILED'} {self.what}: {self.difference:.4f} (limit {self.limit})"
        )


class _History(Observer):
    def __init__(self, stop_after_epochs: int | None = None) -> None:
        self.losses: list[float] = []
        self.saved: Path | None = None
        self._stop_after_epochs = stop_after_epochs

    def epoch(self, record: EpochRecord) -> None:
        self.losses.append(record.loss)

    def checkpoint(self, path: Path) -> None:
        self.saved = path

    def should_stop(self) -> bool:
        return len(self.losses) == self._stop_after_epochs


def train(
    dataset: Dataset,
    settings: dict[str, Any],
    device: str,
    folder: Path,
    observer: Observer | None = None,
    **task: Any,
) -> RunResult:
    recipe = Recipe(**settings)
    fold = split_for(recipe, dataset, folds=None, seed=0).folds[0]
    folders = {"output_dir": folder, "cache_dir": folder / "cache"}
    return train_run(
        RunTask(dataset=dataset, fold=fold, recipe=recipe, device=device, **folders, **task), observer
    )


def check_paths(names: Iterable[str], device: str, folder: Path) -> Iterator[Check]:
    write_shapes(folder / "masks", count=20, test=0)
    write_tagged_shapes(folder / "tags", count=40)
    for name in names:
        dataset = scan_dataset(folder / ("tags" if name in TAG_DECODERS else "masks"))
        for check in _check_path(dataset, _COMMON | PATHS[name], device, folder / "runs" / name):
            yield check._replace(what=f"{name}, {check.what}")


def _check_path(dataset: Dataset, recipe: dict[str, Any], device: str, folder: Path) -> Iterator[Check]:
    ours, theirs = (_first_loss(dataset, recipe, side, folder / "first") for side in (device, "cpu"))
    yield Check("first epoch's loss", abs(ours / theirs - 1), _LOSS_LIMIT)

    on_cpu, stopped = train(dataset, recipe, "cpu", folder / "cpu"), _History(stop_after_epochs=1)
    with suppress(Interrupted):
        train(dataset, recipe, device, folder / "device", stopped)
    resumed = train(dataset, recipe, device, folder / "device", resume_from=stopped.saved)
    ours, theirs = (run.val.tags.aupr if run.val.tags else run.val.miou for run in (resumed, on_cpu))
    yield Check("validation score, stopped and resumed", abs(ours - theirs), _SCORE_LIMIT)

    reference = Predictor.from_network(load_network(resumed.bundle), read_manifest(resumed.bundle))
    if reference.manifest.network.decoder != "prm":
        yield from check_engine(reference, CudaEngine(load_network(resumed.bundle), device))
    if dataset.kind == "tags":
        pixels = reference.prepare(draw_shapes()[0])[0]
        explainers = (ExplainingEngine.load(resumed.bundle, 0, side) for side in (device, "cpu"))
        found, expected = (explainer.run([pixels])[0] for explainer in explainers)
        yield Check("tag scores", np.abs(found.tag_scores - expected.tag_scores).max(), _LOGIT_LIMIT)
        gaps = [np.abs(found.maps[head] - maps).max() for head, maps in expected.maps.items()]
        yield Check("activation maps", max(gaps), _LOGIT_LIMIT)


def _first_loss(dataset: Dataset, recipe: dict[str, Any], device: str, folder: Path) -> float:
    """With dropout off, since each device would draw its own masks. The runs that are scored have it on."""
    history = _History(stop_after_epochs=1)
    with patch.object(nn.Dropout2d, "forward", nn.Identity.forward), suppress(Interrupted):
        train(dataset, recipe, device, folder, history)
    return history.losses[0]


def check_engine(on_cpu: Predictor, engine: CudaEngine) -> Iterator[Check]:
    # Batches of two shapes take turns, until both are replayed. No output is read before the last has run.
    unit = on_cpu.manifest.preprocessing.multiple
    tiles = [
        draw_shapes((96 // unit * unit, 64 // unit * unit), seed)[0]
        for seed in range(3 * (RUNS_BEFORE_CAPTURE + 3))
    ]
    batches = [
        part for at in range(0, len(tiles), 3) for part in (tiles[at : at + 1], tiles[at + 1 : at + 3])
    ]
    outputs = [output for batch in batches for output in engine.run(batch)]
    found, expected = (np.stack([one.logits() for one in run]) for run in (outputs, on_cpu.engine.run(tiles)))
    yield Check("batched logits", np.abs(found - expected).max() / np.abs(expected).max(), _LOGIT_LIMIT)
    if engine.device.type == "cuda":
        yield Check("batch shapes with no CUDA graph", 2 - len(engine.replayer.recordings), 0)

    on_device, image = Predictor(on_cpu.manifest, engine), draw_shapes((333, 250), 1)[0]
    for what, options in {
        "plain mask": PredictOptions(probabilities=False),
        "mask with flips and probabilities": PredictOptions(flip=True),
    }.items():
        changed = on_device.predict(image, options).labels != on_cpu.predict(image, options).labels
        yield Check(f"{what}, share of pixels", changed.mean(), _PIXEL_LIMIT)
