"""A bundle's network as an OpenVINO graph, kept on disk so that serving need not import PyTorch."""

import hashlib
import logging
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from segcore.errors import InputError
from segcore.inference.archive import read_entry, weights_entry, write_entries
from segcore.inference.bundle import load_network
from segcore.inference.engines.runtime import core, ov
from segcore.inference.manifest import Manifest

logger = logging.getLogger(__name__)

MAX_CACHE_BYTES = 4 * 1024**3
_GRAPH_FORMAT = 1
_tracing = threading.Lock()


class NotCompilable(Exception):
    """OpenVINO cannot run this network, or gives other answers than PyTorch."""


def load_graph(bundle: Path, manifest: Manifest, member: int, engine_dir: Path | None) -> ov.Model:
    """The float graph, for input of any size. A cached copy that is missing or unfit is made again."""
    if engine_dir is None:
        return _convert(bundle, manifest, member)
    digest = hashlib.sha256(read_entry(bundle, weights_entry(member)))
    digest.update(f"{_GRAPH_FORMAT} {ov.get_version()} {manifest.network.model_dump_json()}".encode())
    path = engine_dir / f"{digest.hexdigest()[:32]}.engine"
    try:
        graph = core().read_model(read_entry(path, "graph.xml"), read_entry(path, "graph.bin"))
    except FileNotFoundError:
        pass
    except (InputError, RuntimeError, OSError):
        logger.warning("The cached engine %s cannot be used, and is rebuilt from its bundle.", path.name)
    else:
        with suppress(OSError):
            path.touch()
        return graph
    graph = _convert(bundle, manifest, member)
    try:
        _save(graph, path)
        _prune(engine_dir)
    except OSError as error:
        logger.warning("The engine could not be cached, so the next start will be slower: %s", error)
    return graph


def _convert(bundle: Path, manifest: Manifest, member: int) -> ov.Model:
    import torch

    network = load_network(bundle, member)
    unit = manifest.preprocessing.multiple
    unit *= -(-32 // unit)
    random = np.random.default_rng(0)
    traced, other = (
        torch.from_numpy(random.uniform(0, 255, (1, 3, rows * unit, columns * unit)).astype(np.float32))
        for rows, columns in [(2, 3), (4, 2)]
    )
    try:
        with _tracing, _keeping_log_level(), warnings.catch_warnings(action="ignore"), torch.no_grad():
            graph = ov.convert_model(network, example_input=traced, input=[1, 3, -1, -1])
            expected = network(other).numpy()
        # Tracing can bake one size into the graph, which only an input of another size reveals.
        actual = core().compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(other.numpy())[0]
    except Exception as error:
        raise NotCompilable(str(error)) from error
    if actual.shape != expected.shape or np.abs(actual - expected).max() > 0.01 * np.abs(expected).max():
        raise NotCompilable("the converted graph disagrees with PyTorch")
    return graph


@contextmanager
def _keeping_log_level() -> Iterator[None]:
    """OpenVINO's converter silences the root logger, and restores it only if it succeeds."""
    level = logging.root.level
    try:
        yield
    finally:
        logging.root.setLevel(level)


def _save(graph: ov.Model, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ov.save_model(graph, Path(folder, "graph.xml"), compress_to_fp16=False)
        write_entries(path, ((part.name, part.read_bytes()) for part in Path(folder).iterdir()))


def _prune(engine_dir: Path) -> None:
    """Deletes the engines used longest ago, once the folder passes its limit."""
    used = 0
    for path in sorted(engine_dir.glob("*.engine"), key=lambda path: -path.stat().st_mtime):
        if used > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)
        else:
            used += path.stat().st_size
