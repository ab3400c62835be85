"""Seconds for each feature through each interface, on a small generated dataset and on football."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import segcore
from benchmarks.console import Console, open_console
from benchmarks.data import real_data
from benchmarks.jobs import row
from segcore.data import scan_dataset
from segcore.data.synthetic import write_shapes
from segcore.inference.evaluation import evaluate
from segcore.inference.folder import predict_folder
from segcore.inference.onnx_export import export_onnx
from segcore.training.recipe import Recipe, split_for
from segcore.training.task import RunTask
from segserve import Client
from tests.services import Service, embedded_service, wait_for

INTERFACES = ("segcore", "HTTP", "client", "CLI", "console")
_RUNS = 5
_BRIEFLY = {"steps": 300, "epochs": 1}
_ONE_STEP = {"steps": 1, "epochs": 1, "precision": "float"}

Figures = dict[str, float]


class Tour:
    """One dataset, and the model that is trained on it, under one name. Features run in their order here."""

    def __init__(self, name: str, service: Service, client: Client, console: Console) -> None:
        self.name, self.service, self.client, self.console = name, service, client, console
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
            self._seconds(console=partial(self.console.visit, f"datasets/{self.name}", ".gallery img")),
        )
        yield from self._train()
        yield "first request of a model", self._seconds(HTTP=self._post_photo)
        yield from self._export()
        yield "load a bundle", self._seconds(segcore=lambda: self._predictor)
        yield "one image", self._segment()
        yield f"evaluate {len(self.dataset.samples)} images", self._evaluate()
        yield "segment as many in a folder", self._segment_folder()
        yield from self._overheads()

    def _scan(self) -> Figures:
        client = self.client
        return self._seconds(
            segcore=partial(scan_dataset, self.folder),
            HTTP=partial(self.service.register, self.name),
            client=lambda: client.wait_for_dataset(client.add_dataset(f"{self.name}-2", self.name).name),
            CLI=partial(self._command, "inspect", self.folder),
            console=partial(self.console.scan, self.name, f"{self.name}-3"),
        )

    def _train(self) -> Iterator[tuple[str, Figures]]:
        name, service = self.name, self.service
        over_http = partial(service.submit, dataset=name, model_name=name)
        yield (
            "submit to first training step",
            self._to_first_step(
                HTTP=partial(over_http, recipe=_BRIEFLY),
                client=partial(self.client.train, name, name, recipe=_BRIEFLY),
                CLI=partial(self._start_command, "train", name, *_assignments(_BRIEFLY)),
                console=partial(self.console.start_training, name, _BRIEFLY),
            ),
        )
        on_tokens = partial(over_http, recipe=_BRIEFLY | {"decoder": "tokens"})
        yield "the same on DINOv2", self._to_first_step(HTTP=on_tokens)

        path = f"/v1/jobs/{over_http(recipe=_BRIEFLY)}"
        job = service.wait_until(path, lambda job: job["finished_at"] or job["stage"] == "publish")
        publishing = self._seconds(HTTP=partial(service.finished, job["id"]))["HTTP"]
        run = service.get(f"/v1/runs/{job['runs'][0]['id']}")
        yield "last step to servable", {"HTTP": run["seconds"] - run["history"][-1]["seconds"] + publishing}
        yield "a job's page", self._seconds(console=partial(self.console.visit, f"jobs/{job['id']}", "svg"))

    def _to_first_step(self, **starts: Callable[[], Any]) -> Figures:
        """With no time budget, a run reports progress with its first training step."""

        def stepping(start: Callable[[], Any]) -> None:
            start()
            wait_for(lambda: any(job.progress for job in self.client.jobs(status="running")))

        figures = {}
        for interface, start in starts.items():
            figures |= self._seconds(**{interface: partial(stepping, start)})
            (job,) = self.client.jobs(status="running")
            self.client.cancel(job.id)
            self.service.finished(job.id, "cancelled")
            shutil.rmtree(self.service.home / "cache")
            (self.service.home / "cache").mkdir()
        return figures

    def _export(self) -> Iterator[tuple[str, Figures]]:
        for format in ("bundle", "onnx"):
            figures = self._seconds(
                HTTP=partial(self.client.request, "GET", f"/v1/models/{self.name}/{format}"),
                client=partial(self.client.export, self.name, self.out / format, format=format),
                CLI=partial(self._command, "export", self.name, "--format", format),
                console=partial(self.console.download, self.name, format),
            )
            if format == "onnx":
                figures |= self._seconds(segcore=partial(export_onnx, self.out / "bundle", self.out / "onnx"))
            yield f"export {format}", figures

    def _segment(self) -> Figures:
        self._predictor.predict(self.photo)
        figures = self._seconds(
            segcore=partial(self._predictor.predict, self.photo),
            HTTP=self._post_photo,
            client=partial(self.client.segment, self.name, self.photo),
            CLI=partial(self._command, "segment", self.name, self.photo, "--format", "png"),
        )
        self.console.visit(f"try/{self.name}:1", "input[type=file]")
        return figures | self._seconds(console=partial(self.console.segment, self.photo))

    def _evaluate(self) -> Figures:
        names = [sample.name for sample in self.dataset.samples]
        return self._job("evaluate", model=self.name, dataset=self.name, split="all") | self._seconds(
            segcore=partial(evaluate, self._predictor, self.dataset, names),
            console=partial(self._in_console, self.console.start_evaluation, self.name, self.name),
        )

    def _segment_folder(self) -> Figures:
        return self._job("predict", model=self.name, path=self.photos.name) | self._seconds(
            segcore=partial(predict_folder, self._predictor, self.photos, self.out),
            CLI=partial(self._command, "segment", self.name, self.photos, "--format", "png"),
        )

    def _overheads(self) -> Iterator[tuple[str, Figures]]:
        """With one step to a run, all else is overhead: setting up, validating, reporting and publishing."""
        name, request = self.name, {"dataset": self.name, "recipe": _ONE_STEP}
        in_console = partial(self._in_console, self.console.start_training, name, _ONE_STEP)
        folds = self._job("train", model_name="folds", folds=_RUNS, **request) | self._seconds(
            segcore=self._cross_validate,
            CLI=partial(self._command, "train", name, "--folds", _RUNS, *_assignments(_ONE_STEP)),
            console=partial(in_console, folds=_RUNS),
        )
        yield f"{_RUNS} folds of one step", folds
        trials = self._job("tune", trials=_RUNS, **request)
        yield f"{_RUNS} trials of one step", trials | self._seconds(console=partial(in_console, trials=_RUNS))

    def _cross_validate(self) -> None:
        # Imported late, so that the figures before this one include the loading of PyTorch.
        from segcore.training.publish import publish_model
        from segcore.training.run import train_run

        recipe = Recipe(**_ONE_STEP)
        splits = split_for(recipe, self.dataset, folds=_RUNS, seed=0)
        task = partial(RunTask, dataset=self.dataset, recipe=recipe, cache_dir=self.out / "cache")
        runs = [
            train_run(task(fold=fold, output_dir=self.out / str(at))) for at, fold in enumerate(splits.folds)
        ]
        publish_model(runs, self.dataset, splits, output_dir=self.out)

    @cached_property
    def _predictor(self) -> Any:
        return segcore.load(self.out / "bundle")

    def _job(self, kind: Any, **request: Any) -> Figures:
        return self._seconds(
            HTTP=lambda: self.service.finished(self.service.submit(kind=kind, **request)),
            client=lambda: self.client.wait_for_job(self.client.submit(kind, **request).id),
        )

    def _post_photo(self) -> None:
        self.service.http.post(
            f"/v1/models/{self.name}/segment", content=self.photo.read_bytes()
        ).raise_for_status()

    def _in_console(self, start_job: Callable[..., None], *arguments: Any, **fields: Any) -> None:
        start_job(*arguments, **fields)
        self.console.await_success()

    def _start_command(self, *arguments: Any) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", "segserve", *map(str, arguments)]
        output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.service.environment, cwd=self.out, text=True, **output)

    def _command(self, *arguments: Any) -> None:
        process = self._start_command(*arguments)
        _, errors = process.communicate()
        assert process.returncode == 0, errors

    def _seconds(self, **actions: Callable[[], Any]) -> Figures:
        figures = {}
        for interface, action in actions.items():
            started = time.perf_counter()
            action()
            figures[interface] = time.perf_counter() - started
            self.console.leave()
        return figures


def _assignments(recipe: dict[str, Any]) -> list[str]:
    return [f"--set={name}={value}" for name, value in recipe.items()]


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
        open_console(service) as console,
    ):
        for name in [only] if only else makers:
            makers[name](service.data_root / name)
            row(name, *INTERFACES)
            for feature, figures in Tour(name, service, client, console).features():
                row(feature, *map(figures.get, INTERFACES))
