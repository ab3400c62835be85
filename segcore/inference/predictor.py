"""The one path from an image to a mask, for serving, evaluation and validation alike."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from segcore.errors import InputError
from segcore.images import decode_image, image_size
from segcore.inference.arrays import Bytes, Floats, Size
from segcore.inference.engines import load_engine
from segcore.inference.engines.base import Engine, Output
from segcore.inference.manifest import Manifest, Precision, read_manifest
from segcore.inference.options import PredictOptions
from segcore.inference.prediction import Prediction, assemble, class_ids
from segcore.inference.stopwatch import Stopwatch
from segcore.inference.windows import Band, Windows, blend_windows, plan_windows
from segcore.standardising import network_input
from segcore.weak.evidence import Evidence

if TYPE_CHECKING:
    from torch import nn

    from segcore.weak.engine import ExplainingEngine

Image = bytes | str | os.PathLike[str] | Bytes
"""An image file's content or path, or RGB pixels [H, W, 3]."""
Scheduler = Callable[[Engine, Bytes], Output]
"""Runs one tile on an engine. A server passes its own, to share the engine fairly between requests."""


def run_at_once(engine: Engine, tile: Bytes) -> Output:
    return engine.run([tile])[0]


class Predictor:
    """Safe to share between threads."""

    def __init__(
        self,
        manifest: Manifest,
        engine: Engine,
        load_member: Callable[[int], Engine] | None = None,
        load_explainer: "Callable[[], ExplainingEngine] | None" = None,
    ) -> None:
        self.manifest = manifest
        self.engine = engine
        self._load_member = load_member
        self._ensemble = [engine]
        self._load_explainer = load_explainer
        self._explainer: ExplainingEngine | None = None
        self._loading = threading.Lock()

    @classmethod
    def load(
        cls,
        bundle: Path,
        *,
        device: str = "auto",
        precision: Precision | None = None,
        engine_dir: Path | None = None,
    ) -> Self:
        """Loads a bundle on the fastest engine for the device. Compiled engines are kept in `engine_dir`."""
        manifest = read_manifest(bundle)

        def load_member(member: int) -> Engine:
            # Only the first member was calibrated and checked for int8.
            wanted = "float" if member else precision or manifest.precision
            return load_engine(
                bundle, manifest, member, device=device, precision=wanted, engine_dir=engine_dir
            )

        def load_explainer() -> "ExplainingEngine":
            from segcore.weak.engine import ExplainingEngine

            return (
                engine if isinstance(engine, ExplainingEngine) else ExplainingEngine.load(bundle, 0, device)
            )

        engine = load_member(0)
        return cls(
            manifest, engine, load_member, load_explainer if manifest.network.learns_from_tags else None
        )

    @classmethod
    def from_network(cls, network: "nn.Module", manifest: Manifest) -> Self:
        """Predicts with the network's current weights, on its own device, with nothing to compile."""
        from segcore.inference.engines.eager import EagerEngine

        return cls(manifest, EagerEngine(network))

    @property
    def precision(self) -> str:
        return self.engine.precision

    def predict(
        self, image: Image, options: PredictOptions | None = None, *, scheduler: Scheduler = run_at_once
    ) -> Prediction:
        options = options or PredictOptions()
        options.check(self.manifest)
        engines, flips = self.engines(options), options.flipped_axes(self.manifest)
        watch = Stopwatch()
        pixels, size, windows = self.prepare(image, watch)

        def run(engine: Engine, tile: Bytes) -> Output:
            with watch.stage("network"):
                return scheduler(engine, tile)

        def averaged_logits(tile: Bytes) -> Floats:
            views = [
                np.flip(run(engine, _flipped(tile, axes)).logits(), axes)
                for axes in flips
                for engine in engines
            ]
            return views[0] if len(views) == 1 else np.mean(views, axis=0)

        with watch.stage("upsample"):
            if windows.count == len(engines) == len(flips) == 1:
                prediction = self._from_one_output(run(self.engine, pixels), size, options)
            else:
                bands = blend_windows(pixels, windows, averaged_logits)
                prediction = assemble(bands, size, self.manifest, options)
            if options.min_area > 1:
                prediction.remove_small_regions(options.min_area)
        prediction.milliseconds = watch.milliseconds
        return prediction

    def explain(self, image: Image, *, scheduler: Scheduler = run_at_once) -> Prediction:
        """The prediction of a model that was trained on tags, with its `evidence`."""
        watch = Stopwatch()
        pixels, size, windows = self.prepare(image, watch)
        if windows.count > 1:
            raise InputError(
                f"This model would see the image in {windows.count} windows, and evidence is given for one. "
                "Send the part that matters, at the size of the training images."
            )
        with watch.stage("network"):
            evidence = scheduler(self.explainer(), pixels)
        assert isinstance(evidence, Evidence)
        with watch.stage("upsample"):
            prediction = self._from_one_output(evidence, size, PredictOptions(probabilities=False))
        prediction.evidence, prediction.milliseconds = evidence, watch.milliseconds
        return prediction

    def tag_scores(self, image: Image) -> Floats:
        """The probability of each class after the background: its highest in any window."""
        pixels, _, windows = self.prepare(image)
        return np.asarray(
            np.max([self.explainer().tag_scores(tile) for tile in windows.tiles(pixels)], axis=0)
        )

    def explainer(self) -> "ExplainingEngine":
        """Loaded when first asked for, since a compiled model's masks need no PyTorch."""
        if self._load_explainer is None:
            raise InputError("This model was trained on masks, so it predicts no tags or activations.")
        with self._loading:
            self._explainer = self._explainer or self._load_explainer()
        return self._explainer

    def prepare(self, image: Image, watch: Stopwatch | None = None) -> tuple[Bytes, Size, Windows]:
        """The pixels at the working size, the size of the upright image, and the windows to run."""
        watch = watch or Stopwatch()
        preprocessing = self.manifest.preprocessing
        with watch.stage("decode"):
            if isinstance(image, np.ndarray):
                pixels, size = image, _checked_size(image)
            else:
                source = image if isinstance(image, bytes) else Path(image)
                needed = preprocessing.working_size(image_size(source))
                decoded = decode_image(source, intensity=preprocessing.intensity, at_least=needed)
                pixels, size = decoded.pixels, decoded.size
        windows = plan_windows(preprocessing, size)
        with watch.stage("resize"):
            return network_input(pixels, windows.working_size, preprocessing), size, windows

    def engines(self, options: PredictOptions) -> list[Engine]:
        """The engines that these options run. The other folds are loaded when first asked for."""
        if not options.ensemble or self._load_member is None:
            return [self.engine]
        with self._loading:
            for member in range(len(self._ensemble), self.manifest.members):
                self._ensemble.append(self._load_member(member))
        return self._ensemble

    def _from_one_output(self, output: Output, size: Size, options: PredictOptions) -> Prediction:
        if not (self.manifest.overlapping or options.probabilities):
            mask = output.mask(size, class_ids(self.manifest))
            if mask is not None:
                return Prediction(self.manifest, mask)
        logits = output.logits()
        return assemble([Band(logits, 0, logits.shape[1])], size, self.manifest, options)


def _flipped(tile: Bytes, axes: tuple[int, ...]) -> Bytes:
    return np.flip(tile, tuple(axis - 1 for axis in axes))


def _checked_size(pixels: Bytes) -> Size:
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise InputError(
            f"Pass uint8 RGB pixels [height, width, 3], not {pixels.dtype} {list(pixels.shape)}."
        )
    return pixels.shape[1], pixels.shape[0]
