"""After training: find the fastest engine that keeps the model's accuracy, and record it in the bundle."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from segcore.data.schema import Dataset, Fold, Sample
from segcore.images import resize_image
from segcore.inference.arrays import Bytes
from segcore.inference.bundle import Ranges, copy_bundle
from segcore.inference.engines import load_engine
from segcore.inference.engines.base import Engine
from segcore.inference.engines.calibration import calibrate, layer_choices
from segcore.inference.engines.compiled import CompiledEngine
from segcore.inference.evaluation import evaluate
from segcore.inference.gate import accuracy_fault, agreement_fault, packed_labels
from segcore.inference.manifest import Manifest, Precision, read_manifest
from segcore.inference.predictor import Predictor
from segcore.metrics import Metrics

logger = logging.getLogger(__name__)

_CALIBRATION_IMAGES = 24
_WINDOWS_OF_AN_IMAGE = 4
_WORTHWHILE_SPEEDUP = 1.1
_TOO_FAST_TO_MATTER_S = 0.003


@dataclass(frozen=True)
class _Choice:
    precision: Precision
    reason: str
    ranges: Ranges | None = None
    val: dict[Precision, Metrics | None] = field(default_factory=dict)


def optimise_bundle(
    bundle: Path,
    output: Path,
    dataset: Dataset,
    fold: Fold,
    *,
    precision: Literal["auto", "float", "int8"] = "auto",
    device: str = "auto",
    engine_dir: Path | None = None,
) -> Manifest:
    """Writes `output`, with the precision to serve and the validation scores of each precision tried.

    "auto" serves int8 if it is faster and passes the gate; "int8" serves it even if not.
    """
    manifest = read_manifest(bundle)
    engine = load_engine(bundle, manifest, 0, device=device, precision="float", engine_dir=engine_dir)
    trial = _Trial(Predictor(manifest, engine), dataset, fold)
    if precision == "float":
        choice = _Choice("float", "The recipe asks for float.")
    elif isinstance(engine, CompiledEngine):
        choice = _try_int8(trial, engine, insist=precision == "int8")
    else:
        choice = _Choice(
            "float", f"int8 is for the compiled CPU engine, and this model runs on {engine.name}."
        )
    logger.info("Serving %s. %s", choice.precision, choice.reason)

    scores = {"float": trial.exact_scores, **choice.val}
    metrics = {name: {"val": val} for name, val in scores.items() if val}
    manifest = manifest.model_copy(
        update={"precision": choice.precision, "precision_reason": choice.reason, "metrics": metrics}
    )
    copy_bundle(bundle, output, manifest, choice.ranges)
    return manifest


class _Trial:
    """Compares engines with the float one: on validation masks if there are any, else by agreement."""

    def __init__(self, exact: Predictor, dataset: Dataset, fold: Fold) -> None:
        self.exact, self.dataset, self.fold = exact, dataset, fold
        self.exact_scores = self._score(exact)

    def judge(self, engine: Engine) -> tuple[Metrics | None, str | None]:
        """The engine's scores, and its fault if it fails the gate."""
        quantised = Predictor(self.exact.manifest, engine)
        scores = self._score(quantised)
        if scores and self.exact_scores:
            return scores, accuracy_fault(self.exact_scores, scores)
        return None, agreement_fault(self._exact_labels, quantised)

    def training_tiles(self) -> Iterator[Bytes]:
        random = np.random.default_rng(0)
        for sample in _spread_over_classes(self.dataset.select(self.fold.train)):
            pixels, _, windows = self.exact.prepare(self.dataset.image_path(sample))
            tiles = windows.tiles(pixels)
            yield from (tiles[at].copy() for at in random.permutation(len(tiles))[:_WINDOWS_OF_AN_IMAGE])

    @cached_property
    def _exact_labels(self) -> dict[Path, bytes]:
        samples = self.dataset.select((self.fold.val or self.fold.train)[-_CALIBRATION_IMAGES:])
        return packed_labels(self.exact, map(self.dataset.image_path, samples))

    def _score(self, predictor: Predictor) -> Metrics | None:
        if self.dataset.kind != "masks" or not self.fold.val:
            return None
        return evaluate(predictor, self.dataset, self.fold.val).metrics


def _try_int8(trial: _Trial, exact: CompiledEngine, *, insist: bool) -> _Choice:
    tile = next(trial.training_tiles())
    tile = resize_image(tile, exact.usual_size) if exact.usual_size else tile
    if not insist and _best_seconds([exact], tile)[0] < _TOO_FAST_TO_MATTER_S:
        return _Choice("float", "The network is so fast that int8 would save nothing worth having.")
    calibrated = calibrate(exact.graph, trial.training_tiles())
    failures: list[_Choice] = []
    reason = "The network has no layer that int8 would speed up."
    for names in layer_choices(exact.graph):
        ranges = {name: calibrated[name] for name in names}
        engine = CompiledEngine(exact.graph, exact.usual_size, ranges)
        float_seconds, int8_seconds = _best_seconds([exact, engine], tile)
        speedup = float_seconds / int8_seconds
        what = f"int8 in {len(ranges)} of {len(calibrated)} layers is {speedup:.2f} times as fast as float"
        if speedup < _WORTHWHILE_SPEEDUP and not insist:
            reason = f"{failures[-1].reason} " if failures else ""
            reason += f"{what}, too little to be worth it."
            break
        scores, fault = trial.judge(engine)
        if fault is None:
            return _Choice("int8", f"{what}, and keeps its accuracy.", ranges, {"int8": scores})
        reason = f"{what}, but {fault}."
        logger.info("%s", reason)
        failures.append(_Choice("int8", reason, ranges, {"int8": scores}))
    if insist and failures:
        return replace(failures[0], reason=f"The recipe asks for int8. {failures[0].reason}")
    return _Choice("float", reason, val=failures[-1].val if failures else {})


def _best_seconds(engines: list[Engine], tile: Bytes) -> list[float]:
    """Each engine's best time. They take turns, so that other work on the machine slows all alike."""
    best = [float("inf")] * len(engines)
    deadline = time.monotonic() + 1
    for turn in range(12):
        if turn >= 3 and time.monotonic() > deadline:
            break
        for index, engine in enumerate(engines):
            started = time.perf_counter()
            engine.run([tile])
            best[index] = min(best[index], time.perf_counter() - started)
    return best


def _spread_over_classes(samples: list[Sample]) -> list[Sample]:
    """An image of every class, then others from all over the list: rare classes have the rarest values."""
    richest = {
        class_id: max(samples, key=lambda sample: sample.class_pixels.get(class_id, 0))
        for class_id in sorted({class_id for sample in samples for class_id in sample.class_pixels})
    }
    spread = samples[:: max(1, len(samples) // _CALIBRATION_IMAGES)]
    chosen = {sample.name: sample for sample in [*richest.values(), *spread]}
    return list(chosen.values())[: max(_CALIBRATION_IMAGES, len(richest))]
