"""Seconds for each feature through each interface, on a small generated dataset and on football."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

import segcore
from benchmarks.data import real_data
from benchmarks.jobs import row
from segcore.data import scan_dataset
from segcore.data.synthetic import write_shapes
from segcore.inference.evaluation import evaluate
from segcore.inference.folder import predict_folder
from segcore.inference.onnx_export import export_onnx
from segserve import Client
from segserve.launcher import login_link
from segserve.settings import Settings
from tests.console.conftest import OFFLINE
from tests.services import Service, embedded_service, wait_for

INTERFACES = ("segcore", "HTTP", "client", "CLI", "console")
_RUNS = 5
_SETTLED = """() => [...document.querySelectorAll(".loading, img")].every(
    (one) => one.complete || !one.checkVisibility() || one.getBoundingClientRect().top > innerHeight)"""

Figures = dict[str, float]


def seconds(**actions: Callable[[], Any]) -> Figures:
    figures = {}
    for interface, action in actions.items():
        started = time.perf_counter()
        action()
        figures[interface] = time.perf_counter() - started
    return figures


class Tour:
    """One dataset, and the model that is trained on it, under one name. Features run in their order here."""

    def __init__(self, name: str, service: Service, client: Client, page: Page) -> None:
        self.name, self.service, self.client, self.page = name, service, client, page
        self.folder, self.out = service.data_root / name, service.folder / f"{name}-out"
        self.dataset = scan_dataset(self.folder)
        self.photos = service.data_root / f"{name}-photos"
        for folder in (self.out, self.photos):
            folder.mkdir()
        for sample in self.dataset.samples:
            self.photo = Path(shutil.copy(self.dataset.image_path(sample), self.photos))

    def features(self) -> Iterator[tuple[str, Figures]]:
        yield "scan", self._scan()
        yield (
            "gallery, first screen",
            seconds(console=partial(self._visit, f"datasets/{self.name}", ".gallery img")),
        )
        yield from self._train()
        yield "first request of a model", seconds(HTTP=self._post_photo)
        yield from self._export()
        yield "load a bundle", seconds(segcore=lambda: self._predictor)
        yield "one image", self._segment()
        yield f"evaluate {len(self.dataset.samples)} images", self._evaluate()
        yield "segment as many in a folder", self._segment_folder()
        yield from self._overheads()

    def _scan(self) -> Figures:
        client = self.client
        return seconds(
            segcore=partial(scan_dataset, self.folder),
            HTTP=partial(self.service.register, self.name),
            client=lambda: client.wait_for_dataset(client.add_dataset(f"{self.name}-2", self.name).name),
            CLI=partial(self._command, "inspect", self.folder),
        )

    def _train(self) -> Iterator[tuple[str, Figures]]:
        service = self.service
        path, figures = self._first_step(decoder="tokens")
        yield "submit to first training step, on DINOv2", figures
        service.call("POST", f"{path}/cancel")
        service.wait_until(path, lambda job: job["finished_at"])
        path, figures = self._first_step()
        yield "submit to first training step", figures
        job = service.wait_until(path, lambda job: job["stage"] != "train")
        publishing = seconds(HTTP=partial(service.finished, job["id"]))["HTTP"]
        run = service.get(f"/v1/runs/{job['runs'][0]['id']}")
        yield "last step to servable", {"HTTP": run["seconds"] - run["history"][-1]["seconds"] + publishing}
        yield "a job's page", seconds(console=partial(self._visit, f"jobs/{job['id']}", "svg"))

    def _first_step(self, **recipe: Any) -> tuple[str, Figures]:
        """With no time budget, a run reports progress with its first training step."""
        service, started = self.service, time.perf_counter()
        recipe |= {"steps": 300, "epochs": 1}
        path = f"/v1/jobs/{service.submit(dataset=self.name, model_name=self.name, recipe=recipe)}"
        service.wait_until(path, lambda job: job["finished_at"] or job["progress"])
        return path, {"HTTP": time.perf_counter() - started}

    def _export(self) -> Iterator[tuple[str, Figures]]:
        for format in ("bundle", "onnx"):
            figures = seconds(
                HTTP=partial(self.client.request, "GET", f"/v1/models/{self.name}/{format}"),
                client=partial(self.client.export, self.name, self.out / format, format=format),
                CLI=partial(self._command, "export", self.name, "--format", format),
            )
            if format == "onnx":
                figures |= seconds(segcore=partial(export_onnx, self.out / "bundle", self.out / "onnx"))
            yield f"export {format}", figures

    def _segment(self) -> Figures:
        def try_it() -> None:
            self.page.locator("input[type=file]").set_input_files(self.photo)
            self.page.wait_for_selector(".viewer path", state="attached")

        self._visit(f"try/{self.name}:1", "input[type=file]")
        self._predictor.predict(self.photo)
        return seconds(
            segcore=partial(self._predictor.predict, self.photo),
            HTTP=self._post_photo,
            client=partial(self.client.segment, self.name, self.photo),
            CLI=partial(self._command, "segment", self.name, self.photo, "--format", "png"),
            console=try_it,
        )

    def _evaluate(self) -> Figures:
        names = [sample.name for sample in self.dataset.samples]
        in_process = seconds(segcore=partial(evaluate, self._predictor, self.dataset, names))
        return in_process | self._job("evaluate", model=self.name, dataset=self.name, split="all")

    def _segment_folder(self) -> Figures:
        return self._job("predict", model=self.name, path=self.photos.name) | seconds(
            segcore=partial(predict_folder, self._predictor, self.photos, self.out),
            CLI=partial(self._command, "segment", self.name, self.photos, "--format", "png"),
        )

    def _overheads(self) -> Iterator[tuple[str, Figures]]:
        """With one step to a run, all else is overhead: setting up, validating, reporting and publishing."""
        request = {"dataset": self.name, "recipe": {"steps": 1, "epochs": 1, "precision": "float"}}
        for what, more in {
            "folds": {"model_name": "folds", "folds": _RUNS},
            "trials": {"kind": "tune", "trials": _RUNS},
        }.items():
            job = partial(self.service.submit, **request, **more)
            yield f"{_RUNS} {what} of one step", seconds(HTTP=lambda job=job: self.service.finished(job()))

    @cached_property
    def _predictor(self) -> Any:
        return segcore.load(self.out / "bundle")

    def _job(self, kind: Any, **request: Any) -> Figures:
        return seconds(
            HTTP=lambda: self.service.finished(self.service.submit(kind=kind, **request)),
            client=lambda: self.client.wait_for_job(self.client.submit(kind, **request).id),
        )

    def _post_photo(self) -> None:
        self.service.http.post(
            f"/v1/models/{self.name}/segment", content=self.photo.read_bytes()
        ).raise_for_status()

    def _command(self, *arguments: Any) -> None:
        command = [sys.executable, "-m", "segserve", *map(str, arguments)]
        subprocess.run(
            command, env=self.service.environment, cwd=self.out, check=True, stdout=subprocess.DEVNULL
        )

    def _visit(self, address: str, shown: str) -> None:
        self.page.goto(f"{self.service.url}/#/{address}")
        self.page.wait_for_selector(f"main {shown}", state="attached")
        wait_for(lambda: self.page.evaluate(_SETTLED), timeout=20)


@contextmanager
def _console(service: Service) -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        page.goto(login_link(Settings(**service.settings), service.url))
        page.get_by_role("heading", name="Datasets").first.wait_for()
        yield page


def main() -> None:
    makers: dict[str, Callable[[Path], Any]] = {
        "small": partial(write_shapes, count=30, size=(160, 120)),
        "football": partial(shutil.copytree, real_data() / "football"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=makers)
    only = parser.parse_args().only
    with (
        tempfile.TemporaryDirectory() as folder,
        embedded_service(folder) as service,
        Client(service.url, service.key) as client,
        _console(service) as page,
    ):
        for name in [only] if only else makers:
            makers[name](service.data_root / name)
            row(name, *INTERFACES)
            for feature, figures in Tour(name, service, client, page).features():
                row(feature, *map(figures.get, INTERFACES))
