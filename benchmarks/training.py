"""Test scores of the automatic recipe beside the baselines, each alone on the machine in a fresh process.

python -m benchmarks training                 every case; about two and a half hours
python -m benchmarks training football-180    the cases whose names start so
"""

import argparse
import logging
import resource
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.data import real_data
from segcore.data import Dataset, scan_dataset
from segcore.metrics import Metrics


class Case(NamedTuple):
    data: str
    seconds: int
    method: str
    seeds: int = 1

    @property
    def name(self) -> str:
        return f"{self.data}-{self.seconds}-{self.method}"


CASES = [
    Case("football", 180, "auto", seeds=3),
    Case("football", 180, "lean", seeds=3),
    Case("football", 900, "auto"),
    Case("football", 900, "lean"),
    Case("football", 900, "stock"),
    Case("voc-masks", 180, "auto"),
    Case("voc-masks", 180, "lean"),
    Case("idrid", 1800, "auto", seeds=2),
]


def with_test_split(dataset: Dataset) -> Dataset:
    """A set that declares no test split gets a fixed quarter of its groups as one."""
    if "test" not in dataset.splits:
        groups = sorted({sample.group for sample in dataset.samples})
        held_out = set(np.random.default_rng(0).permutation(groups)[: len(groups) // 4])
        for sample in dataset.samples:
            sample.split = "test" if sample.group in held_out else None
    return dataset


def automatic(dataset: Dataset, case: Case, seed: int, keep: Path | None) -> tuple[Metrics, str]:
    from benchmarks.network_share import timing_the_network
    from segcore.training.publish import publish_model
    from segcore.training.recipe import Recipe, split_for
    from segcore.training.run import train_run
    from segcore.training.task import RunTask

    splits = split_for(Recipe(), dataset, folds=None, seed=seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        task = RunTask(
            dataset=dataset,
            fold=splits.folds[0],
            seed=seed,
            time_budget_s=case.seconds,
            output_dir=folder,
            cache_dir=folder / "cache",
        )
        with timing_the_network() as spent:
            result = train_run(task)
        model = publish_model([result], dataset, splits, output_dir=folder)
        if keep:
            shutil.copy(model.bundle, keep / f"{case.name}-{seed}{model.bundle.suffix}")
    on_top = sum(model.seconds.values())
    return model.test, (
        f"{result.steps} steps in {result.seconds:.0f} s, the first after {spent.before_first_step:.1f} s, "
        f"{spent.network / result.seconds:.1%} of it in the network (+{on_top:.0f} s to build and test), "
        f"val mIoU {model.val.miou:.3f}, {model.manifest.precision}, {model.latency_ms:.0f} ms an image"
    )


def measure(case: Case, seed: int, keep: Path | None) -> tuple[float, str]:
    logging.basicConfig(level=logging.ERROR)
    dataset = with_test_split(scan_dataset(real_data() / case.data))
    if case.method == "auto":
        metrics, details = automatic(dataset, case, seed, keep)
    else:
        from benchmarks import baselines

        train, test = (
            [one for one in dataset.samples if (one.split == "test") == is_test] for is_test in (0, 1)
        )
        metrics, details = (
            getattr(baselines, case.method)(dataset, train, test, case.seconds, seed),
            "baseline",
        )
    field = "aupr" if dataset.overlapping else "iou"
    # The optic disc is no lesion, and would inflate the mean.
    means = metrics.averaged_without([one.name for one in metrics.per_class if "disc" in one.name.lower()])
    score = means.aupr if dataset.overlapping else means.miou
    classes = ", ".join(f"{one.name} {getattr(one, field) or 0:.3f}" for one in metrics.per_class)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return score, f"test mean {field} {score:.4f}; {details}; peak {peak:.2f} GB\n    {classes}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=[""], help=", ".join(case.name for case in CASES))
    parser.add_argument("--seeds", type=int, nargs="+", help="instead of each case's own")
    parser.add_argument("--seconds", type=int, help="instead of each case's own budget")
    parser.add_argument("--keep", type=Path, help="a folder to save our models in")
    arguments = parser.parse_args()
    if not (cases := [case for case in CASES if case.name.startswith(tuple(arguments.cases))]):
        parser.error("no case has such a name")
    for case in cases:
        case, scores = case._replace(seconds=arguments.seconds or case.seconds), []
        for seed in arguments.seeds or range(case.seeds):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                score, line = process.submit(measure, case, seed, arguments.keep).result()
            print(f"{case.name}, seed {seed}: {line}", flush=True)
            scores.append(score)
        print(f"{case.name}: mean of {len(scores)}: {statistics.fmean(scores):.4f}\n", flush=True)
