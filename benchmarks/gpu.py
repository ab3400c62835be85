"""Checks every training and inference path on a GPU against the CPU, then times them beside smp.

It needs only segcore and its libraries, makes its own data, and downloads nothing: all networks start from
random weights. Without a GPU it runs at a small size, which shows that it works and measures nothing of use.
"""

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
from segcore.training.task import Observer, RunResult

CLIENTS = 8
TARGET_SPEEDUP = 2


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
    miou: float
    requests: int

    def peer_s_recipe(self) -> dict[str, Any]:
        """The peer's network, crops and loss, for our trainer."""
        return {
            "preset": "unet-resnet34-scratch",
            "encoder": self.encoder,
            "decoder": "smp-unet",
            "loss": {"cross_entropy": 1, "dice": 1},
            "size": (self.side, self.side),
            "patch": self.side,
            "batch": self.batch,
            "steps": self.steps,
            "epochs": 1,
        }


FULL = Scale(96, (1920, 1080), "auto", "resnet34", 512, 16, 200, (4, 8, 16, 32, 64), 0.95, 800)
SMALL = Scale(16, (128, 72), "tiny", "resnet18", 64, 2, 6, (1, 4), 0.5, 16)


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


def measure(scale: Scale, device: str, folder: Path) -> list[str]:
    write_shapes(folder / "shapes", count=scale.images, size=scale.image_size, test=scale.images // 6)
    dataset = scan_dataset(folder / "shapes")
    peer = Peer(dataset, scale.encoder, scale.side, scale.batch, device)

    ours, theirs = StepClock(device), StepClock(device)
    same_network = gpu_checks.train(dataset, scale.peer_s_recipe(), device, folder / "same", ours)
    peer.train(theirs.progress, steps=scale.steps)
    rates = (clock.steps_a_second * scale.batch for clock in (ours, theirs))
    lines = [_compare("training images a second, the peer's network", *rates)]

    runs: list[RunResult] = []

    def our_miou(budget_s: float) -> float:
        recipe = {"preset": scale.preset, "pretrained": False}
        runs.append(gpu_checks.train(dataset, recipe, device, folder / f"{budget_s}", time_budget_s=budget_s))
        return _test_miou(runs[-1], dataset, device)

    def peer_miou(budget_s: float) -> float:
        peer.train(seconds=budget_s)
        return peer.test_miou()

    ours_s, theirs_s = (_seconds_to_accuracy(scale, miou) for miou in (our_miou, peer_miou))
    lines.append(_compare(f"seconds to {scale.miou} test mIoU", ours_s, theirs_s, less_is_better=True))

    scenes = (draw_shapes(scale.image_size, seed)[0] for seed in range(CLIENTS))
    images = [cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes() for pixels in scenes]
    peer_rate = _images_a_second(peer.segment, images, scale.requests)
    for name, run in {f"the {scale.preset} model": runs[-1], "the peer's network": same_network}.items():
        rate = _images_a_second(_segmenter(run.bundle, device), images, scale.requests)
        lines.append(_compare(f"JPEG to PNG mask a second, {CLIENTS} clients, {name}", rate, peer_rate))
    return lines


def _test_miou(run: RunResult, dataset: Dataset, device: str) -> float:
    names = [sample.name for sample in dataset.samples if sample.split == "test"]
    return evaluate(segcore.load(run.bundle, device=device), dataset, names).metrics.miou or 0


def _seconds_to_accuracy(scale: Scale, miou_after: Callable[[float], float]) -> float | None:
    """The least budget that reaches the score. Each is a run of its own, with a schedule fitted to it."""
    return next((budget for budget in scale.budgets_s if miou_after(budget) >= scale.miou), None)


def _segmenter(bundle: Path, device: str) -> Callable[[bytes], bytes]:
    """What the infer worker does with a request."""
    predictor, batcher = segcore.load(bundle, device=device), Batcher()
    return lambda image: render(predictor, image, scheduler=lambda *turn: batcher.run(*turn)[0]).content


def _images_a_second(segment: Callable[[bytes], bytes], images: list[bytes], count: int) -> float:
    with ThreadPoolExecutor(CLIENTS) as pool:
        for _ in ("warming up", "timed"):
            started = time.perf_counter()
            list(pool.map(segment, images * (count // len(images))))
    return count / (time.perf_counter() - started)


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
            print(*measure(SMALL if device == "cpu" else FULL, device, Path(folder, "speed")), sep="\n")
    sys.exit(f"{failures} checks failed." if failures else 0)


if __name__ == "__main__":
    main()
