"""Bundle operations that need PyTorch, as a program, for callers that must not import it.

python -m segcore.inference.tools check BUNDLE ENGINE_DIR
python -m segcore.inference.tools onnx BUNDLE OUTPUT
"""

import gc
import os
import sys
from pathlib import Path

from segcore.errors import InputError

REFUSED = 3
"""The exit status when the bundle is at fault. The reason is then the last line of standard output."""


def check_bundle(bundle: Path, engine_dir: Path) -> None:
    """Raises InputError unless every network in the bundle loads and runs. Leaves the engine ready."""
    import torch

    from segcore.inference.bundle import load_network
    from segcore.inference.manifest import read_manifest
    from segcore.inference.predictor import Predictor

    manifest = read_manifest(bundle)
    unit = manifest.preprocessing.multiple
    for member in range(manifest.members):
        network = load_network(bundle, member)
        if not all(torch.isfinite(values).all() for values in network.state_dict().values()):
            raise InputError("The bundle's weights are not all finite numbers. Train the model again.")
        try:
            with torch.no_grad():
                network(torch.zeros(1, 3, 9 * unit, 7 * unit))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(f"The bundle's network does not run as its manifest says: {error}") from error
    Predictor.load(bundle, device="cpu", engine_dir=engine_dir)


def main() -> None:
    gc.disable()  # Loading torch makes millions of objects, and almost no garbage.
    from segcore.inference.onnx_export import export_onnx

    operation, bundle, target = sys.argv[1:]
    try:
        {"check": check_bundle, "onnx": export_onnx}[operation](Path(bundle), Path(target))
    except InputError as error:
        print(*str(error).split())  # On one line: the exporter prints too.
        sys.exit(REFUSED)
    os._exit(0)  # Unloading torch takes a second.


if __name__ == "__main__":
    main()
