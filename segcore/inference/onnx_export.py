"""A bundle as one ONNX file that needs nothing from this package."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.onnx import register_custom_op_symbolic  # type: ignore[attr-defined]

from segcore.errors import InputError
from segcore.inference.bundle import load_network
from segcore.inference.files import replacing
from segcore.inference.manifest import Manifest, read_manifest
from segcore.inference.options import PredictOptions
from segcore.standardising import standard_levels

_OPSET = 18


class _Standalone(nn.Module):
    """Pixels at the working size in; full-size labels and the network's own logits out."""

    def __init__(self, network: nn.Module, manifest: Manifest) -> None:
        super().__init__()
        self.network = network
        self.overlapping = manifest.overlapping
        self.standardise = manifest.preprocessing.standardise
        self.ids = torch.tensor([info.id for info in manifest.classes])
        self.thresholds = torch.tensor(PredictOptions().logit_thresholds(manifest))[:, None, None]

    def forward(self, image: Tensor, mask_size: Tensor) -> tuple[Tensor, Tensor]:
        pixels = image.float()
        if self.standardise:
            pixels = standard_levels(pixels, pixels)
        logits = self.network(pixels.permute(0, 3, 1, 2))
        size: Any = mask_size[0], mask_size[1]  # Tensors, so that the trace keeps the size variable.
        full = nn.functional.interpolate(logits, size, mode="bilinear")
        labels = full > self.thresholds if self.overlapping else self.ids[full.argmax(dim=1)]
        return labels.to(torch.uint8), logits


def _antialiased_bicubic(graph: Any, values: Any, size: Any, *_: Any) -> Any:
    """Vision transformers resize their position table this way. ONNX can, but the exporter has no rule."""
    leading = graph.op("Constant", value_t=torch.tensor(values.type().sizes()[:2]))
    sizes = graph.op("Concat", leading, graph.op("Cast", size, to_i=onnx.TensorProto.INT64), axis_i=0)
    absent = graph.op("prim::Constant")
    absent.setType(torch.OptionalType.ofTensor())
    cubic = {"mode_s": "cubic", "cubic_coeff_a_f": -0.5, "exclude_outside_i": 1, "antialias_i": 1}
    return graph.op("Resize", values, absent, absent, sizes, **cubic)


def export_onnx(bundle: Path, path: Path) -> None:
    manifest = read_manifest(bundle)
    if manifest.network.decoder == "prm":
        raise InputError("prm's masks need a backward pass, which ONNX cannot hold. Use the bundle instead.")
    model = _Standalone(load_network(bundle), manifest).eval()
    unit = manifest.preprocessing.multiple
    example = torch.zeros((1, 4 * unit, 6 * unit, 3), dtype=torch.uint8), torch.tensor([50, 70])
    mask_axes = ["batch", "class", "mask_height", "mask_width"]
    if not manifest.overlapping:
        mask_axes.remove("class")
    traced = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        register_custom_op_symbolic("aten::_upsample_bicubic2d_aa", _antialiased_bicubic, _OPSET)
        try:
            torch.onnx.export(
                model,
                example,
                traced,  # type: ignore[arg-type]
                input_names=["image", "mask_size"],
                output_names=["mask", "logits"],
                dynamic_axes={
                    "image": {0: "batch", 1: "height", 2: "width"},
                    "mask": dict(enumerate(mask_axes)),
                    "logits": {0: "batch", 2: "rows", 3: "columns"},
                },
                opset_version=_OPSET,
                dynamo=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(f"This network has no ONNX form ({error}). Use the bundle instead.") from error
    exported = onnx.load_from_string(traced.getvalue())
    described = manifest.model_dump(mode="json", include={"classes", "preprocessing", "overlapping"})
    onnx.helper.set_model_props(exported, {key: json.dumps(value) for key, value in described.items()})
    with replacing(path) as partial:
        partial.write_bytes(exported.SerializeToString())
