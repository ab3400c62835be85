"""Encoders from timm, and where their weights come from."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from torch import nn

from segcore.errors import InputError
from segcore.networks.spec import PLAIN_ENCODER

_WEIGHTS_FILE = "model.safetensors"

# It would warn in every run that the encoder's classifier goes unused.
logging.getLogger("timm.models._builder").addFilter(lambda record: "Unexpected keys" not in str(record.msg))


def weights_options(encoder: str, pretrained: bool, weights_dir: Path | None) -> dict[str, Any]:
    """Arguments for `timm.create_model`. Never falls back to random weights, and never reads a pickle."""
    if encoder != PLAIN_ENCODER and not timm.is_model(encoder):
        raise InputError(f"Unknown encoder '{encoder}'. Use a timm model's name, such as 'resnet34.tv_in1k'.")
    if not pretrained:
        return {"pretrained": False}
    file = _weights_file(encoder, weights_dir)
    return {"pretrained": True, "pretrained_cfg_overlay": {"file": file, "custom_load": False}}


def _weights_file(encoder: str, weights_dir: Path | None) -> str:
    if weights_dir and (local := weights_dir / f"{encoder}.safetensors").is_file():
        _check_weights(encoder, local)
        return str(local)
    try:
        repository = timm.get_pretrained_cfg_value(encoder, "hf_hub_id")
    except RuntimeError:
        repository = None
    if not repository:
        raise InputError(
            f"No pretrained weights are known for '{encoder}'. Check its tag, or set pretrained to false."
        )
    if isinstance(cached := try_to_load_from_cache(repository, _WEIGHTS_FILE), str):
        return cached
    try:
        return hf_hub_download(repository, _WEIGHTS_FILE)
    except Exception as error:
        raise InputError(
            f"The weights of '{encoder}' could not be downloaded ({type(error).__name__}). Save "
            f"https://huggingface.co/{repository}/resolve/main/{_WEIGHTS_FILE} as {encoder}.safetensors "
            "in the folder that SEGSERVE_WEIGHTS_DIR names, then resume the job."
        ) from error


def _check_weights(encoder: str, file: Path) -> None:
    """timm would leave the layers that a file lacks at random, and say nothing."""
    try:
        with safe_open(file, "pt") as weights:
            stored = set(weights.keys())
    except SafetensorError as error:
        raise InputError(f"{file} is damaged or cut short ({error}). Download it again.") from error
    with torch.device("meta"):
        needed = timm.create_model(encoder.partition(".")[0], num_classes=0).named_parameters()
    if missing := [name for name, _ in needed if name not in stored]:
        raise InputError(f"{file} lacks {missing[0]}, so it is not the weights of '{encoder}'. Replace it.")


def feature_encoder(
    name: str, options: dict[str, Any], max_stride: int = 32
) -> tuple[nn.Module, list[int], list[int]]:
    """An encoder that gives feature maps from fine to coarse, with their channel counts and strides."""
    try:
        encoder: Any = timm.create_model(name, features_only=True, **options)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"The encoder '{name}' cannot be used: {error}") from error
    strides = encoder.feature_info.reduction()
    if len(set(strides)) < len(strides) or str(getattr(encoder, "output_fmt", "NCHW")).endswith("NHWC"):
        raise InputError(
            f"'{name}' gives no pyramid of convolutional features. Use the decoder 'tokens' for a plain "
            "vision transformer, or one of smp's, such as 'smp-upernet', for a hierarchical one."
        )
    if strides[-1] > max_stride:
        kept = [index for index, stride in enumerate(strides) if stride <= max_stride]
        encoder = timm.create_model(name, features_only=True, out_indices=kept, **options)
        if hasattr(encoder, "blocks"):
            # timm's MobileNets would still run the stages that no output needs.
            del encoder.blocks[encoder.feature_info.get("stage")[-1] :]
    return encoder, encoder.feature_info.channels(), encoder.feature_info.reduction()
