"""Whole HTTP requests, a 1080p JPEG in and a 1080p mask out: segserve beside two LitServe peers."""

import argparse
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.serving_load import Answer, Target, median_ms
from benchmarks.serving_setup import SETUPS, SIZES, frames, peer, running, target, train, upload
from segcore.inference.formats import FORMATS
from tests.services import Service

PARTS = ("peers", *SETUPS, "formats")
STAGES = ("receive", "queue", "decode", "resize", "upsample", "encode")
# The peer's own network, trained just enough to draw real regions: noise would slow every encoder.
PEER_RECIPE = {
    "encoder": "resnet34.tv_in1k",
    "decoder": "smp-unet",
    "size": [512, 512],
    "patch": 128,
    "batch": 4,
    "learning_rate": 1e-3,
    "epochs": 1,
    "val_fraction": 0.08,
    "precision": "int8",
}
PEER_SECONDS = 30


class Report:
    def __init__(self) -> None:
        self.images = frames()
        self.speeds: dict[str, tuple[float, float, str]] = {}
        self.stages = Table("median ms", "whole", "network", "all else", *STAGES, title="Where the time goes")
        self.formats = Table("median ms", *FORMATS, title="Formats, embedded")

    def measure(self, label: str, server: Target, alone: int, together: int) -> list[Answer]:
        print(f"Timing {label} ...", flush=True)
        answers = server.one_at_a_time(self.images, alone)
        self.speeds[label] = (
            median_ms(answers),
            server.per_second(self.images, together),
            answers[0].precision,
        )
        return answers

    def measure_stages(self, setup: str, service: Service) -> None:
        auto = target(service, "auto")
        large = self.measure(f"automatic model, {setup}", auto, alone=100, together=200)
        small = auto.one_at_a_time(frames((256, 256)), 100)
        for size, answers in {"1080p": large, "256x256": small}.items():
            rest = statistics.median(answer.milliseconds - answer.stages["network"] for answer in answers)
            network, *stages = (
                statistics.median(answer.stages[stage] for answer in answers)
                for stage in ("network", *STAGES)
            )
            figures = [median_ms(answers), network, rest, *stages]
            self.stages.add_row(f"{size}, {setup}", *(f"{figure:.1f}" for figure in figures))

    def measure_formats(self, service: Service) -> None:
        for size in SIZES:
            images = frames(size, count=5)
            timings = (
                target(service, "auto", format).one_at_a_time(images, 5, warm_up=1) for format in FORMATS
            )
            self.formats.add_row(
                f"{size[0]}x{size[1]}", *(f"{median_ms(answers):.0f}" for answers in timings)
            )

    def show(self) -> None:
        columns = ("precision", "median ms", "speed-up", "per second, 8 clients", "speed-up")
        speeds = Table("", *columns, title="1080p requests; speed-ups are over the tuned peer")
        tuned = self.speeds.get("tuned peer")
        for label, (latency, rate, precision) in self.speeds.items():
            gains = (f"{tuned[0] / latency:.2f}", f"{rate / tuned[1]:.2f}") if tuned else ("", "")
            speeds.add_row(label, precision, f"{latency:.1f}", gains[0], f"{rate:.2f}", gains[1])
        for table in (speeds, self.stages, self.formats):
            if table.row_count:
                Console(width=120).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", nargs="?", type=Path, help="a football model; by default one is trained")
    parser.add_argument("--seconds", type=float, default=180, help="the time budget of that training")
    parser.add_argument("--peer-bundle", type=Path, help="keep the peers' weights in this file between runs")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    parts = set(arguments.only)
    if "Redis" in parts and not shutil.which("redis-server"):
        print("Leaving out the set-up over Redis: install redis-server and postgresql to time it.")
        parts.remove("Redis")

    bundles = {"auto": arguments.bundle.read_bytes()} if arguments.bundle else {}
    if "peers" in parts and arguments.peer_bundle and arguments.peer_bundle.exists():
        bundles["unet"] = arguments.peer_bundle.read_bytes()
    report = Report()
    with running("embedded") as service:
        _upload_all(service, bundles)
        if "auto" not in bundles:
            bundles["auto"] = train(service, "auto", "auto", arguments.seconds)
        if "peers" in parts and "unet" not in bundles:
            bundles["unet"] = train(service, "unet", PEER_RECIPE, PEER_SECONDS)
            if arguments.peer_bundle:
                arguments.peer_bundle.write_bytes(bundles["unet"])
        for name in bundles:
            model = service.get(f"/v1/models/{name}")
            test = model["metrics"]["test"]
            score = f"{test['miou']:.3f}" if test else "unknown"
            print(f"{name}: test mIoU {score}. {model['precision_reason']}")
        if "embedded" in parts:
            report.measure_stages("embedded", service)
        if "peers" in parts:
            report.measure("peer's network, embedded", target(service, "unet"), alone=20, together=32)
        if "formats" in parts:
            report.measure_formats(service)
    if "Redis" in parts:
        with running("Redis") as service:
            _upload_all(service, bundles)
            report.measure_stages("Redis", service)
            if "peers" in parts:
                report.measure("peer's network, Redis", target(service, "unet"), alone=20, together=32)
    if "peers" in parts:
        for kind, alone, together in [("tuned", 20, 24), ("stock", 5, 8)]:
            with peer(kind, bundles["unet"]) as server:
                report.measure(f"{kind} peer", server, alone, together)
    report.show()


def _upload_all(service: Service, bundles: dict[str, bytes]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: upload(service, name, bundles[name]), bundles))
