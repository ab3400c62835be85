"""Whole HTTP requests, a 1080p JPEG in and a 1080p mask out: segserve beside two LitServe peers."""

import argparse
import shutil
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks import serving_strain
from benchmarks.serving_load import Answer, Target, median_ms
from benchmarks.serving_setup import SETUPS, SIZES, frames, peer, running, target, train, upload
from segcore.inference.formats import FORMATS
from tests.services import Service

PARTS = ("peers", *SETUPS, "formats", "strain")
MASK_FORMATS = [name for name, format in FORMATS.items() if not format.evidence_of]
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
        self.formats = Table("median ms", *MASK_FORMATS, title="Formats, embedded")

    def measure(self, label: str, server: Target, alone: int, together: int) -> list[Answer]:
        answers = server.one_at_a_time(self.images, alone)
        latency, rate = median_ms(answers), server.per_second(self.images, together)
        self.speeds[label] = latency, rate, answers[0].precision
        print(f"{label}: {latency:.1f} ms, {rate:.2f} a second", flush=True)
        return answers

    def measure_stages(self, setup: str, service: Service) -> None:
        auto = target(service, "auto")
        self.add_stages(f"1080p, {setup}", self.measure(f"automatic model, {setup}", auto, 60, 120))
        self.add_stages(f"256x256, {setup}", auto.one_at_a_time(frames((256, 256)), 100))

    def measure_peer_s_network(self, setup: str, service: Service) -> None:
        label = f"peer's network, {setup}"
        self.add_stages(label, self.measure(label, target(service, "unet"), alone=20, together=32))

    def add_stages(self, label: str, answers: list[Answer]) -> None:
        rest = statistics.median(answer.milliseconds - answer.stages["network"] for answer in answers)
        network, *stages = (
            statistics.median(answer.stages[stage] for answer in answers) for stage in ("network", *STAGES)
        )
        self.stages.add_row(label, *(f"{ms:.1f}" for ms in [median_ms(answers), network, rest, *stages]))

    def measure_formats(self, service: Service) -> None:
        for size in SIZES:
            images = frames(size, count=5)
            timings = (
                target(service, "auto", format).one_at_a_time(images, 5, warm_up=1) for format in MASK_FORMATS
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

    # The graphs that one service has converted save the next one the time.
    report, engines = Report(), tempfile.TemporaryDirectory()
    try:
        with running("embedded") as service:
            bundles = _models(service, arguments, parts)
            _measure_embedded(report, service, bundles, parts)
            shutil.copytree(service.home / "engines", engines.name, dirs_exist_ok=True)
        if "Redis" in parts:
            _measure_over_redis(report, bundles, parts, Path(engines.name))
        if "peers" in parts:
            for kind, alone, together in [("tuned", 20, 24), ("stock", 5, 8)]:
                with peer(kind, bundles["unet"]) as server:
                    report.measure(f"{kind} peer", server, alone, together)
    finally:
        engines.cleanup()
        report.show()


def _models(service: Service, arguments: argparse.Namespace, parts: set[str]) -> dict[str, bytes]:
    """Uploads the bundles that are given, and trains the others."""
    bundles = {"auto": arguments.bundle.read_bytes()} if arguments.bundle else {}
    if "peers" in parts and arguments.peer_bundle and arguments.peer_bundle.exists():
        bundles["unet"] = arguments.peer_bundle.read_bytes()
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
    return bundles


def _measure_embedded(report: Report, service: Service, bundles: dict[str, bytes], parts: set[str]) -> None:
    if "strain" in parts:
        upload(service, "windows", serving_strain.in_windows(bundles["auto"]))
        print(serving_strain.beside_a_huge_image(service, report.images), flush=True)
    if "embedded" in parts:
        report.measure_stages("embedded", service)
    if "peers" in parts:
        report.measure_peer_s_network("embedded", service)
    if "formats" in parts:
        report.measure_formats(service)
    if "strain" in parts:
        print(serving_strain.while_training(service, report.images), flush=True)


def _measure_over_redis(report: Report, bundles: dict[str, bytes], parts: set[str], engines: Path) -> None:
    with running("Redis") as service:
        shutil.copytree(engines, service.home / "engines", dirs_exist_ok=True)
        _upload_all(service, bundles)
        report.measure_stages("Redis", service)
        if "peers" in parts:
            report.measure_peer_s_network("Redis", service)


def _upload_all(service: Service, bundles: dict[str, bytes]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: upload(service, name, bundles[name]), bundles))
