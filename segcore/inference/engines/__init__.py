"""Engines run a network. Each imports its runtime only when it is chosen."""

import ctypes
import logging
import sys
from functools import cache
from pathlib import Path

from segcore.inference.arrays import Size
from segcore.inference.bundle import load_network, read_ranges
from segcore.inference.engines.base import Engine
from segcore.inference.manifest import Manifest, Precision
from segcore.inference.windows import plan_windows

logger = logging.getLogger(__name__)


def load_engine(
    bundle: Path,
    manifest: Manifest,
    member: int,
    *,
    device: str,
    precision: Precision,
    engine_dir: Path | None,
) -> Engine:
    if manifest.network.decoder == "prm":
        from segcore.weak.engine import ExplainingEngine

        return ExplainingEngine.load(bundle, member, device)
    if serves_on_gpu(device):
        from segcore.inference.engines.cuda import CudaEngine

        return CudaEngine(load_network(bundle, member), "cuda" if device == "auto" else device)

    from segcore.inference.engines.compiled import CompiledEngine
    from segcore.inference.engines.graph import NotCompilable, load_graph
    from segcore.inference.engines.int8 import RangesDoNotFit

    try:
        graph = load_graph(bundle, manifest, member, engine_dir)
    except NotCompilable as error:
        from segcore.inference.engines.eager import EagerEngine

        logger.warning("This network cannot be compiled, so PyTorch runs it, more slowly: %s", error)
        return EagerEngine(load_network(bundle, member))
    if precision == "int8":
        try:
            return CompiledEngine(graph, usual_tile_size(manifest), read_ranges(bundle))
        except RangesDoNotFit:
            logger.warning("The int8 ranges do not fit the graph that this OpenVINO builds; serving float.")
    return CompiledEngine(graph, usual_tile_size(manifest))


def usual_tile_size(manifest: Manifest) -> Size | None:
    preprocessing = manifest.preprocessing
    image_size = manifest.typical_size or preprocessing.size
    return plan_windows(preprocessing, image_size).size if image_size else None


@cache
def serves_on_gpu(device: str) -> bool:
    # Without a driver there is no need to spend seconds importing PyTorch to ask.
    if device == "cpu" or (device == "auto" and not _has_cuda_driver()):
        return False
    from segcore.training.hardware import detect_hardware

    return detect_hardware(device).on_gpu


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
