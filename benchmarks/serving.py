"""Whole HTTP requests, a 1080p JPEG in and a 1080p mask out: segserve beside two LitServe peers."""

import argparse
import shutil
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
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
ROUNDS = 3
TUNED_PEER = "tuned peer"


@dataclass
class Entrant:
    server: Target
    together: int
    """How many requests its eight clients send in a round."""
    rounds: list[list[Answer]] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)

    def run_round(self, images: list[bytes]) -> None:
        self.rounds.append(self.server.one_at_a_time(images, len(images)))
        self.rates.append(self.server.per_second(images, self.together))

    @property
    def answers(self) -> list[Answer]:
        return [answer for answers in self.rounds for answer in answers]

    @property
    def rate(self) -> float:
        return statistics.harmonic_mean(self.rates)


class Report:
    def __init__(self) -> None:
        self.images = frames()
        columns = ("precision", "median ms", "speed-up", "by round", "per second, 8 clients", "speed-up")
        self.speeds = Table("", *columns, title="1080p requests; speed-ups are over the tuned peer")
        self.stages = Table("median ms", "whole", "network", "all else", *STAGES, title="Where the time goes")
        self.formats = Table("median ms", *MASK_FORMATS, title="Formats, embedded")

    def race(self, setup: str, service: Service, tuned: Target | None) -> None:
        """The servers take turns, because a machine's speed drifts by a tenth within minutes."""
        ours = {"automatic model": Entrant(target(service, "auto"), 80)}
        if tuned:
            ours["peer's network"] = Entrant(target(service, "unet"), 16)
        peers = {TUNED_PEER: Entrant(tuned, 16)} if tuned else {}
        for _ in range(ROUNDS):
            for entrant in (ours | peers).values():
                entrant.run_round(self.images)
        for name, entrant in (ours | peers).items():
            self.add_speed(f"{name}, {setup}", entrant, peers.get(TUNED_PEER))
        for name, entrant in ours.items():
            self.add_stages(f"{name}, {setup}", entrant.answers)
        small = target(service, "auto").one_at_a_time(frames((256, 256)), 100)
        self.add_stages(f"256x256, {setup}", small)

    def measure_stock_peer(self, server: Target) -> None:
        entrant = Entrant(server, 8)
        entrant.run_round(self.images[:5])
        self.add_speed("stock peer", entrant, None)

    def add_speed(self, label: str, entrant: Entrant, tuned: Entrant | None) -> None:
        latency, gains = median_ms(entrant.answers), ["", "", ""]
        if tuned:
            rounds = zip(tuned.rounds, entrant.rounds, strict=True)
            gains = [
                f"{median_ms(tuned.answers) / latency:.2f}",
                " ".join(f"{median_ms(theirs) / median_ms(ours):.2f}" for theirs, ours in rounds),
                f"{entrant.rate / tuned.rate:.2f}",
            ]
        precision = entrant.answers[0].precision
        self.speeds.add_row(label, precision, f"{latency:.1f}", *gains[:2], f"{entrant.rate:.2f}", gains[2])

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
        for table in (self.speeds, self.stages, self.formats):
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

    report = Report()
    with ExitStack() as stack:
        stack.callback(report.show)
        # The graphs that one service has converted save the next one the time.
        engines = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with running("embedded") as service:
            bundles = _models(service, arguments, parts)
            tuned = stack.enter_context(peer("tuned", bundles["unet"])) if "peers" in parts else None
            _measure_embedded(report, service, bundles, parts, tuned)
            shutil.copytree(service.home / "engines", engines, dirs_exist_ok=True)
        if "Redis" in parts:
            with running("Redis") as service:
                shutil.copytree(engines, service.home / "engines", dirs_exist_ok=True)
                _upload_all(service, bundles)
                report.race("Redis", service, tuned)
        if "peers" in parts:
            with peer("stock", bundles["unet"]) as server:
                report.measure_stock_peer(server)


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


def _measure_embedded(
    report: Report, service: Service, bundles: dict[str, bytes], parts: set[str], tuned: Target | None
) -> None:
    if "strain" in parts:
        upload(service, "windows", serving_strain.in_windows(bundles["auto"]))
        print(serving_strain.beside_a_huge_image(service, report.images), flush=True)
    if "embedded" in parts or tuned:
        report.race("embedded", service, tuned)
    if "formats" in parts:
        report.measure_formats(service)
    if "strain" in parts:
        print(serving_strain.while_training(service, report.images), flush=True)


def _upload_all(service: Service, bundles: dict[str, bytes]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: upload(service, name, bundles[name]), bundles))
