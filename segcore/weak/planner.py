"""Recipes for tags: what the features cost decides the resolution, and how many images there is time for."""

import math
import statistics
from collections.abc import Iterator
from typing import Any

from segcore.networks.spec import TOKEN_ENCODER, TOKEN_GFLOP, TOKEN_SIDE
from segcore.preprocessing import Preprocessing
from segcore.training.hardware import Hardware
from segcore.training.recipe import SIZE_FIELDS
from segcore.training.task import Choice, RunTask

_SERVED_TOKENS = 900
_FEWEST_TOKENS, _USUAL_TOKENS = 144, 400
_FEATURE_SHARE = 0.7
"""Of the budget."""
_LONGEST_DEFAULT_MINUTES = 15
_HEAD_MINUTES = 2
_STEPS = 2100


def default_seconds(task: RunTask, hardware: Hardware) -> int:
    feature_seconds = _images(task) * _USUAL_TOKENS * TOKEN_GFLOP / hardware.gflops
    return 60 * min(
        math.ceil(feature_seconds / _FEATURE_SHARE / 60) + _HEAD_MINUTES, _LONGEST_DEFAULT_MINUTES
    )


def choices(task: RunTask, hardware: Hardware, seconds: float, stated: dict[str, Any]) -> Iterator[Choice]:
    if stated.get("decoder") == "prm":
        yield from _prm(hardware)
    elif task.recipe.preset == "auto":
        affordable = _FEATURE_SHARE * seconds * hardware.gflops / TOKEN_GFLOP
        yield from _automatic(task, affordable, _served_tokens(task, stated))


def _prm(hardware: Hardware) -> Iterator[Choice]:
    if hardware.on_gpu:
        yield (
            {"encoder": "resnet50.a1_in1k", "size": (448, 448)},
            "A GPU trains it all, at the published size.",
        )
    else:
        yield {"frozen_stride": 32}, "On a CPU the backbone would train for days, so its features are cached."
        yield (
            {"encoder": "resnet50.a1_in1k", "size": (256, 256)},
            "Each peak costs a backward pass, which a CPU affords at this size.",
        )


def _automatic(task: RunTask, affordable_tokens: float, served_tokens: float) -> Iterator[Choice]:
    yield (
        {"encoder": TOKEN_ENCODER, "decoder": "tags", "pixels": _SERVED_TOKENS * TOKEN_SIDE**2},
        "Frozen self-supervised features already group an object's parts, so tags need only name them.",
    )
    each = affordable_tokens / _images(task)
    if each < _FEWEST_TOKENS:
        count = max(1, int(len(task.fold.train) * each / _FEWEST_TOKENS))
        yield {"images": count}, "There is no time for the features of more images."
    mirrored = each >= 2 * min(_USUAL_TOKENS, served_tokens)
    tokens = min(max(each / (1 + mirrored), _FEWEST_TOKENS), served_tokens)
    zoom = max(round(math.sqrt(tokens / served_tokens), 2), 0.2)
    yield (
        {"zoom": (zoom, zoom), "flips": "horizontal" if mirrored else "none"},
        f"There is time for {tokens:.0f} tokens of each image{', and of its mirror image' * mirrored}.",
    )
    yield (
        {"batch": 16, "steps": _STEPS, "learning_rate": 3e-3, "weight_decay": 0.05},
        "The heads are small, and have learnt what they can after this many steps.",
    )
    yield (
        {"schedule": "linear", "warmup": 0.02, "keep": "last", "precision": "float"},
        "Validation sees only tags, which cannot tell which epoch's masks are best, or what int8 costs them.",
    )


def _served_tokens(task: RunTask, stated: dict[str, Any]) -> float:
    """Of an average training image."""
    if not (sizing := {name: stated[name] for name in SIZE_FIELDS if stated.get(name)}):
        return _SERVED_TOKENS
    working_size = Preprocessing(**sizing, multiple=TOKEN_SIDE).working_size
    areas = (math.prod(working_size(one.size)) for one in task.dataset.select(task.fold.train))
    return statistics.fmean(areas) / TOKEN_SIDE**2


def _images(task: RunTask) -> int:
    return len(task.fold.train) + len(task.fold.val)
