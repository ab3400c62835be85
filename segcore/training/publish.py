"""A job's last step: choose a fold, build its engine, score the test split and write the model's bundle."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from segcore.data import Dataset, SplitPlan
from segcore.inference.bundle import BUNDLE_SUFFIX, load_weights, update_manifest, write_bundle
from segcore.inference.evaluation import evaluate
from segcore.inference.manifest import Manifest, read_manifest
from segcore.inference.optimise import optimise_bundle
from segcore.inference.predictor import Predictor
from segcore.metrics import Metrics, mean_metrics
from segcore.training.charts import write_scores
from segcore.training.task import RunResult


class Published(BaseModel):
    bundle: Path
    manifest: Manifest
    best: int
    """The index of the fold that is served."""
    val: Metrics | None
    """Of the served model; with folds, the mean over all of them."""
    test: Metrics | None
    test_per_source: dict[str, Metrics] = {}
    seconds: dict[str, float]
    latency_ms: float
    """From an image file's bytes to its mask."""
    artifacts: dict[str, Path] = {}


def publish_model(
    results: Sequence[RunResult],
    dataset: Dataset,
    splits: SplitPlan,
    *,
    test_dataset: Dataset | None = None,
    output_dir: Path,
    device: str = "auto",
    engine_dir: Path | None = None,
) -> Published:
    """`results` has one run for each fold of `splits`. Every choice is made before the test split is read."""
    started = time.monotonic()
    engine_dir = engine_dir or output_dir / "engines"
    best = max(range(len(results)), key=lambda fold: _merit(results[fold].val))
    members = [results[best], *(result for fold, result in enumerate(results) if fold != best)]
    bundle = output_dir / f"model{BUNDLE_SUFFIX}"
    write_bundle(bundle, read_manifest(results[best].bundle), [load_weights(one.bundle) for one in members])
    precision = results[best].plan.recipe.precision
    manifest = optimise_bundle(
        bundle, bundle, dataset, splits.folds[best], precision=precision, device=device, engine_dir=engine_dir
    )
    predictor = Predictor.load(bundle, device=device, engine_dir=engine_dir)
    served = manifest.metrics.setdefault(manifest.precision, {})
    if dataset.kind == "tags" and (tag_scores := results[best].val):
        served["val"] = tag_scores
        update_manifest(bundle, manifest)
    fold_scores = [result.val for result in results if result.val]
    published = Published(
        bundle=bundle,
        manifest=manifest,
        best=best,
        val=mean_metrics(fold_scores) if len(fold_scores) > 1 else served.get("val"),
        test=None,
        latency_ms=_latency_ms(predictor, dataset.image_path(dataset.select(splits.folds[best].train)[0])),
        seconds={"engine": time.monotonic() - started},
    )

    if splits.test:
        started = time.monotonic()
        evaluation = evaluate(predictor, test_dataset or dataset, splits.test)
        published.test = served["test"] = evaluation.metrics
        published.test_per_source = evaluation.per_source
        update_manifest(bundle, manifest)
        published.artifacts = write_scores(output_dir, evaluation, "test_scores.csv", "test_confusion.png")
        published.seconds["test"] = time.monotonic() - started
    return published


def _merit(val: Metrics | None) -> float:
    if val and val.tags:
        return val.tags.aupr or 0
    return (val.dice or 0) + (val.miou or 0) if val else 0


def _latency_ms(predictor: Predictor, image: Path) -> float:
    content = image.read_bytes()
    predictor.predict(content)  # An image of an unusual size first waits for a compilation.
    seconds: list[float] = []
    while len(seconds) < 7 and sum(seconds) < 1.5:
        started = time.perf_counter()
        predictor.predict(content)
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median_low(seconds)
