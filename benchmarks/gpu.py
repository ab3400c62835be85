"""Checks every training and inference path on a GPU against the CPU, then times them beside smp.

It needs only segcore and its libraries, makes its own data, and downloads nothing: all networks start from
random weights. Without a GPU it runs at a small size, which shows that it works and measures nothing of use.
"""

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import torch

import segcore
from benchmarks import gpu_checks
from benchmarks.gpu_peer import Peer
from segcore.data import Dataset, scan_dataset
from segcore.data.synthetic import draw_shapes, write_shapes
from segcore.inference.batcher import Batcher
from segcore.inference.evaluation import evaluate
from segcore.inference.rendering import render
from segcore.training.task import Observer

CLIENTS = 8
TARGET_SPEEDUP = 2
PEER_S_NETWORK = "the peer's network"


@dataclass(frozen=True)
class Scale:
    images: int
    image_size: tuple[int, int]
    preset: str
    encoder: str
    side: int
    batch: int
    steps: int
    budgets_s: Sequence[float]
    mious: Sequence[float]
    requests: int

    def peer_s_recipe(self) -> dict[str, Any]:
        """The peer's network, resolution and loss, for our trainer."""
        return {
            "preset": "unet-resnet34-scratch",
            "encoder": self.encoder,
            "decoder": "smp-unet",
            "loss": {"cross_entropy": 1, "dice": 1},
            "size": (self.side, self.side),
        }

    def work(self) -> dict[str, Any]:
        return {"patch": self.side, "batch": self.batch, "steps": self.steps, "epochs": 1}


class Trial(NamedTuple):
    seconds: float
    miou: float


class Rates(NamedTuple):
    """Images a second."""

    trained: float
    served: float


class Figures(NamedTuple):
    by_network: dict[str, Rates]
    trials: list[Trial]


FULL = Scale(96, (1920, 1080), "auto", "resnet34", 512, 16, 120, (2, 4, 8, 16), (0.95, 0.99), 400)
SMALL = Scale(16, (128, 72), "tiny", "resnet18", 64, 2, 6, (1, 4), (0.5,), 16)


class StepClock(Observer):
    """Times the second half of a run's steps: the first pays for caches and the choice of kernels."""

    def __init__(self, device: str) -> None:
        self._device, self._halfway, self._steps = device, 0.0, 0
        self.steps_a_second = 0.0

    def progress(self, fraction: float) -> None:
        if not self._halfway:
            self._halfway = self._now() if fraction >= 0.5 else 0
            return
        self._steps += 1
        if fraction >= 1:
            self.steps_a_second = self._steps / (self._now() - self._halfway)

    def _now(self) -> float:
        if self._device != "cpu":
            torch.cuda.synchronize(self._device)
        return time.perf_counter()


def measure_peer(scale: Scale, dataset: Dataset, device: str) -> Figures:
    peer, clock = Peer(dataset, scale.encoder, scale.side, scale.batch, device), StepClock(device)
    peer.train(clock.progress, steps=scale.steps)
    served = _images_a_second(peer.segment, scale)

    def trial(budget_s: float) -> Trial:
        started = time.monotonic()
        peer.train(seconds=budget_s)
        return Trial(time.monotonic() - started, peer.test_miou())

    return Figures({PEER_S_NETWORK: Rates(clock.steps_a_second * scale.batch, served)}, _trials(scale, trial))


def measure_ours(scale: Scale, dataset: Dataset, device: str, folder: Path) -> Figures:
    ours, rates = {"preset": scale.preset, "pretrained": False}, {}
    for name, recipe in {PEER_S_NETWORK: scale.peer_s_recipe(), f"{scale.preset}'s network": ours}.items():
        clock = StepClock(device)
        run = gpu_checks.train(dataset, recipe | scale.work(), device, folder / name, clock)
        served = _images_a_second(_segmenter(run.bundle, device), scale)
        rates[name] = Rates(clock.steps_a_second * scale.batch, served)

    def trial(budget_s: float) -> Trial:
        run = gpu_checks.train(dataset, ours, device, folder / f"{budget_s}", time_budget_s=budget_s)
        names = [sample.name for sample in dataset.samples if sample.split == "test"]
        scores = evaluate(segcore.load(run.bundle, device=device), dataset, names).metrics
        return Trial(run.seconds, scores.miou or 0)

    return Figures(rates, _trials(scale, trial))


def comparison(scale: Scale, ours: Figures, peer: Figures) -> Iterator[str]:
    theirs = peer.by_network[PEER_S_NETWORK]
    for name, rates in ours.by_network.items():
        yield _compare(f"training images a second, {name}", rates.trained, theirs.trained)
        yield _compare(f"JPEG to PNG mask a second, {CLIENTS} clients, {name}", rates.served, theirs.served)
    for miou in scale.mious:
        seconds = (
            min((one.seconds for one in side.trials if one.miou >= miou), default=None)
            for side in (ours, peer)
        )
        yield _compare(f"seconds to {miou} test mIoU", *seconds, less_is_better=True)


def shapes(scale: Scale, folder: Path) -> Dataset:
    write_shapes(folder, count=scale.images, size=scale.image_size, test=scale.images // 6)
    return scan_dataset(folder)


def _alone(measure: Callable[..., Figures], *arguments: Any) -> Figures:
    """In one process, each side would be handed the kernels that cuDNN chose for the other."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        figures = process.submit(measure, *arguments).result()
    print(figures, flush=True)
    return figures


def _trials(scale: Scale, trial: Callable[[float], Trial]) -> list[Trial]:
    """Ever longer runs until the highest score is reached, each with a schedule fitted to its budget."""
    trials = []
    for budget_s in scale.budgets_s:
        trials.append(trial(budget_s))
        if trials[-1].miou >= max(scale.mious):
            break
    return trials


def _segmenter(bundle: Path, device: str) -> Callable[[bytes], bytes]:
    """What the infer worker does with a request."""
    predictor, batcher = segcore.load(bundle, device=device), Batcher()
    return lambda image: render(predictor, image, scheduler=lambda *turn: batcher.run(*turn)[0]).content


def _images_a_second(segment: Callable[[bytes], bytes], scale: Scale) -> float:
    scenes = (draw_shapes(scale.image_size, seed)[0] for seed in range(CLIENTS))
    images = [cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes() for pixels in scenes]
    with ThreadPoolExecutor(CLIENTS) as pool:
        for _ in ("warming up", "timed"):
            started = time.perf_counter()
            list(pool.map(segment, images * (scale.requests // len(images))))
    return scale.requests / (time.perf_counter() - started)


def _compare(what: str, ours: float | None, theirs: float | None, *, less_is_better: bool = False) -> str:
    figures = ["not reached" if figure is None else f"{figure:.1f}" for figure in (ours, theirs)]
    line = f"{what}: segserve {figures[0]}, smp {figures[1]}"
    if ours and theirs:
        speedup = theirs / ours if less_is_better else ours / theirs
        line += f"; {speedup:.2f} times as fast (target {TARGET_SPEEDUP})"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", choices=["checks", "speed"])
    parser.add_argument("--paths", nargs="+", choices=gpu_checks.PATHS, default=gpu_checks.PATHS)
    arguments = parser.parse_args()
    device = arguments.device
    logging.basicConfig(level=logging.WARNING)
    print(f"{'No GPU' if device == 'cpu' else torch.cuda.get_device_name(device)}, torch {torch.__version__}")

    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "speed":
            for check in gpu_checks.check_paths(arguments.paths, device, Path(folder, "checks")):
                print(check, flush=True)
                failures += not check.passed
        if arguments.only != "checks":
            scale = SMALL if device == "cpu" else FULL
            dataset = shapes(scale, Path(folder, "shapes"))
            ours = _alone(measure_ours, scale, dataset, device, Path(folder, "speed"))
            print(*comparison(scale, ours, _alone(measure_peer, scale, dataset, device)), sep="\n")
    sys.exit(f"{failures} checks failed." if failures else 0)


if __name__ == "__main__":
    main()
