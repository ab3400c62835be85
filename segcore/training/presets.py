"""Named recipes. What a preset omits keeps the default of `Recipe`; `auto` leaves it to the planner."""

from typing import Any, Literal

PresetName = Literal["auto", "unet", "unet-resnet34-scratch", "unet-resnet34", "unet-vgg16", "prm", "tiny"]

_FOOTBALL_UNET: dict[str, Any] = {
    "decoder": "unet",
    "size": (512, 512),
    "zoom": (1.0, 1.118),  # crops of 80% to 100% of the area
    "loss": {"focal": 1, "dice": 1},
}

PRESETS: dict[PresetName, dict[str, Any]] = {
    "auto": {"val_fraction": 0.15},
    "unet": _FOOTBALL_UNET | {"encoder": "plain", "pretrained": False},
    "unet-resnet34-scratch": _FOOTBALL_UNET | {"encoder": "resnet34.tv_in1k", "pretrained": False},
    "unet-resnet34": _FOOTBALL_UNET | {"encoder": "resnet34.tv_in1k"},
    "unet-vgg16": {
        "encoder": "vgg16.tv_in1k",
        "decoder": "unet",
        "size": (512, 512),
        "batch": 1,
        "flips": "all",
        "views": 8,
        "loss": {"focal": 1},
        "learning_rate": 5e-5,
        "weight_decay": 0,
        "schedule": "constant",
        "epochs": 100,
        "patience": 5,
        "min_gain": 0.01,
    },
    # The planner chooses the backbone, the resolution, and whether the backbone trains.
    "prm": {
        "decoder": "prm",
        "width": 64,
        "batch": 8,
        "optimiser": "sgd",
        "learning_rate": 0.01,
        "encoder_rate": 0.01,
        "weight_decay": 1e-4,
        "epochs": 20,
        "keep": "last",
        "val_fraction": 0.1,
    },
    # Trains in seconds and downloads nothing: for trying an installation.
    "tiny": {
        "encoder": "mobilenetv3_small_050",
        "pretrained": False,
        "depth": 3,
        "width": 16,
        "output_stride": 2,
        "pixels": 96 * 96,
        "patch": 64,
        "batch": 8,
        "foreground": 0.5,
        "learning_rate": 2e-2,
        "epochs": 3,
        "views": 10,
        "keep": "last",
        "precision": "float",
    },
}

TAG_PRESETS: dict[PresetName, dict[str, Any]] = {
    "auto": {"val_fraction": 0.1},
    "tiny": {
        "encoder": "test_vit",
        "pretrained": False,
        "decoder": "tags",
        "pixels": 192 * 192,
        "flips": "none",
        "batch": 8,
        "learning_rate": 0.1,
        "epochs": 3,
        "steps": 600,
        "keep": "last",
        "precision": "float",
    },
}
"""What those names mean on a dataset of tags."""
