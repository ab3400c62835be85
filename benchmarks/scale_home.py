"""Fills a home with synthetic records, as years of use would. No network is trained for them."""

import random
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Text, cast, insert, literal, select, true

from segcore.classes import ClassInfo
from segcore.data.colors import display_color, to_hex
from segcore.inference.manifest import Manifest
from segcore.metrics import ClassMetrics, Metrics
from segcore.networks.spec import NetworkSpec
from segcore.preprocessing import Preprocessing
from segcore.training.recipe import Recipe
from segserve.backend import Backend
from segserve.store import tables
from segserve.store.base import Json, UtcDateTime, new_id, now

USUAL_CLASSES, MANY_CLASSES = 11, 150
_ARTIFACTS = {
    "job": ("splits.json", "test_scores.csv", "suspect_labels.csv"),
    "run": ("curves.png", "val_scores.csv"),
}
_JOBS_IN_A_BATCH = 500


@dataclass
class Filled:
    """Job ids, oldest first."""

    usual: list[str] = field(default_factory=list)
    many_classes: list[str] = field(default_factory=list)


def fill(backend: Backend, *, jobs: int, epochs: int, versions: int) -> Filled:
    """The oldest `versions` jobs have 150 classes, the rest 11. The oldest and the newest made versions."""
    filled = Filled()
    with backend.database.engine.begin() as connection:
        rows = _Rows(connection)
        kinds = {
            "many": _Kind(rows, "many", MANY_CLASSES, versions),
            "usual": _Kind(rows, "usual", USUAL_CLASSES, versions),
        }
        for number in range(jobs):
            is_many = number < versions
            job_id = _add_job(
                rows, kinds["many" if is_many else "usual"], epochs, is_many or number >= jobs - versions
            )
            (filled.many_classes if is_many else filled.usual).append(job_id)
            if number % _JOBS_IN_A_BATCH == 0:
                rows.flush()
        rows.flush()
        _add_epochs(connection, epochs)
    return filled


def _add_epochs(connection: Connection, epochs: int) -> None:
    """The database multiplies them, many times faster than Python could send them."""
    first = select(literal(1).label("epoch")).cte(recursive=True)
    numbers = first.union_all(select(first.c.epoch + 1).where(first.c.epoch < epochs))
    epoch = numbers.c.epoch
    columns = {
        "id": tables.Run.id + "-" + cast(10**6 + epoch, Text),
        "created_at": literal(now(), UtcDateTime),
        "run_id": tables.Run.id,
        **dict.fromkeys(("epoch", "step", "seconds"), epoch),
        **dict.fromkeys(("loss", "val_loss", "learning_rate", "miou", "dice"), 1.0 / epoch),
    }
    values = select(*(value.label(name) for name, value in columns.items())).select_from(tables.Run)
    ordered = values.join(numbers, true()).order_by(tables.Run.id, epoch)
    connection.execute(insert(tables.EpochMetrics).from_select(list(columns), ordered))


def add_queued(backend: Backend, count: int) -> list[str]:
    """Jobs that stay active and wake no worker, as they wait for a scan that never comes."""
    with backend.database.write() as session:
        waiting = [
            tables.Job(kind="train", request={"dataset": "usual", "model_name": "waiting"})
            for _ in range(count)
        ]
        session.add_all(waiting)
    return [job.id for job in waiting]


class _Rows:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._pending: dict[str, list[Json]] = {}

    def add(self, table: type[tables.Base], **values: Any) -> str:
        if "id" in table.__table__.c:
            values.setdefault("id", new_id())
        self._pending.setdefault(table.__tablename__, []).append(values)
        return values.get("id", "")

    def flush(self) -> None:
        for table in tables.Base.metadata.sorted_tables:
            if rows := self._pending.pop(table.name, None):
                self.connection.execute(insert(table), rows)


class _Kind:
    """A model, and the scores that all of its jobs repeat."""

    def __init__(self, rows: _Rows, name: str, class_count: int, versions: int) -> None:
        rng = random.Random(0)
        classes = [
            ClassInfo(id=n, name=f"class {n}", color=to_hex(display_color(n))) for n in range(class_count)
        ]

        def scores(*names: str) -> Json:
            return {name: rng.random() for name in names}

        metrics = Metrics(
            **scores("miou", "dice", "pixel_accuracy", "dice_pooled"),
            per_class=[
                ClassMetrics(
                    id=one.id, name=one.name, pixels=10**6, **scores("iou", "dice", "precision", "recall")
                )
                for one in classes
            ],
            confusion=[[rng.randrange(10 ** rng.randrange(6)) for _ in classes] for _ in classes],
        )
        self.name, self.numbers, self.metrics = name, iter(range(1, versions + 1)), metrics.model_dump()
        self.recipe = dict(Recipe())
        self.manifest = Manifest(
            network=NetworkSpec(encoder="mobilenetv3_small_050", decoder="pyramid"),
            preprocessing=Preprocessing(pixels=96 * 96),
            classes=classes,
            recipe=self.recipe,
            metrics={"float": {"val": metrics, "test": metrics}},
        ).model_dump(mode="json")
        self.model_id = rows.add(tables.Model, name=name, last_number=versions)


def _add_job(rows: _Rows, kind: _Kind, epochs: int, has_version: bool) -> str:
    done = {"status": tables.Status.SUCCEEDED, "started_at": now(), "finished_at": now()}
    job_id, run_id = new_id(), ""
    for step in ("prepare", "train", "publish"):
        step_id = rows.add(
            tables.Step, kind=step, queue="train", job_id=job_id, attempt=1, progress=1.0, **done
        )
        run_id = step_id if step == "train" else run_id
    suspects = [{"sample": f"images/{n}.jpg", "miou": 0.5, "fold": 0} for n in range(20)]
    result = {"best_run": run_id, "precision": "float", "latency_ms": 30.0, "suspect_labels": suspects}
    request = {"kind": "train", "dataset": kind.name, "model_name": kind.name, "time_budget_s": 180}
    rows.add(tables.Job, id=job_id, kind="train", request=request, result=result, **done)
    plan = {"recipe": kind.recipe, "reasons": {}, "time_budget_s": 180}
    rows.add(
        tables.Run, id=run_id, job_id=job_id, fold=0, plan=plan, parameters=10**6, seconds=180.0, steps=epochs
    )
    for owner, split in ((run_id, "val"), (None, "val"), (None, "test")):
        rows.add(tables.FoldMetrics, job_id=job_id, run_id=owner, split=split, document=kind.metrics)
    for owner, names in _ARTIFACTS.items():
        for name in names:
            place = {"job_id": job_id, "run_id": run_id if owner == "run" else None}
            rows.add(tables.Artifact, name=name, path=name, size=1, sha256="0" * 64, **place)
    if has_version:
        columns = {"manifest": kind.manifest, "size": 1, "sha256": "0" * 64}
        rows.add(
            tables.ModelVersion, model_id=kind.model_id, number=next(kind.numbers), job_id=job_id, **columns
        )
    return job_id
