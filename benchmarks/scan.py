"""How long a scan takes: football, IDRiD, and generated sets of small pairs up to 50,000."""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

from benchmarks.data import real_data
from segcore.data import plan_splits, scan_dataset
from segcore.data.synthetic import write_shapes

REAL_SETS = ("football", "idrid")
PAIR_SIZE = (64, 64)


def _measure(folder: Path) -> str:
    start, cpu_start = time.perf_counter(), time.process_time()
    reports = [start]
    dataset = scan_dataset(folder, progress=lambda _: reports.append(time.perf_counter()))
    scanned, cpu = time.perf_counter(), time.process_time() - cpu_start
    plan_splits(dataset)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    silence = max(later - earlier for earlier, later in pairwise(reports))
    return (
        f"{len(dataset.samples):>6} images  scan {scanned - start:5.1f} s ({cpu:.1f} s of CPU)  "
        f"split {time.perf_counter() - scanned:4.1f} s  peak {peak / 1e6:4.0f} MB  "
        f"longest wait for progress {silence:.1f} s"
    )


def _report(name: str, folder: Path) -> None:
    """Each scan has a fresh process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(f"{name:<10}{pool.submit(_measure, folder).result()}", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sets", nargs="*", default=[*REAL_SETS, "5000", "50000"], help="names, or pair counts"
    )
    for name in parser.parse_args(arguments).sets:
        if name.isdecimal():
            with tempfile.TemporaryDirectory() as folder:
                write_shapes(folder, count=int(name), size=PAIR_SIZE, test=int(name) // 10)
                _report("generated", Path(folder))
        else:
            _report(name, real_data() / name)


if __name__ == "__main__":
    main()
