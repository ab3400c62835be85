"""The automatic recipe for masks, from the training images' counts, the hardware and the time."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segcore.data import Sample
from segcore.data.duplicates import thumbnail
from segcore.data.measuring import class_totals
from segcore.networks.spec import TOKEN_ENCODER, TOKEN_GFLOP, TOKEN_SIDE
from segcore.training.hardware import Hardware
from segcore.training.task import Choice, RunTask

_LIGHT_ENCODER = "mobilenetv3_large_100.ra_in1k"
_DETAIL_ENCODER = "mobilenetv2_100.ra_in1k"
_GPU_ENCODER = "resnet34.tv_in1k"
_SCENE_PIXELS = 640 * 352
_SMALLEST_PIXELS = 128 * 128
_TINY_OBJECT = 4.0
"""An object whose side would be fewer pixels than this in a whole view needs patches."""
_SELDOM = 0.25
_UNEVEN_EXPOSURE = 15
"""Under steady light, as in a dark field, standardising would only squeeze the objects' own brightness."""
_MOST_THUMBNAILS = 500
_GPU_BYTES_A_PIXEL = 2500


@dataclass(frozen=True)
class _Facts:
    images: int
    size: tuple[float, float]
    """The median image."""
    one_size: bool
    smallest_object: float
    """The side of an average object, in the class that has the smallest."""
    usual_object: float
    """The same, in the median class."""
    class_frequency: float
    """The share of images that show the median class."""
    exposure_range: float
    """The grey levels between a dark image and a bright one."""
    overlapping: bool
    hardware: Hardware
    seconds: float

    @property
    def pixels(self) -> float:
        return self.size[0] * self.size[1]

    def shrink_to(self, pixels: float) -> float:
        return min(1, math.sqrt(pixels / self.pixels))

    def object_side_at(self, pixels: float) -> float:
        return self.smallest_object * self.shrink_to(pixels)

    @property
    def has_tiny_objects(self) -> bool:
        return self.pixels > 2 * _SCENE_PIXELS and self.object_side_at(_SCENE_PIXELS) < _TINY_OBJECT

    @property
    def token_pixels(self) -> int:
        """The largest area at which all images, mirrored too, pass the transformer in half the time."""
        tokens = 0.5 * self.seconds * self.hardware.gflops / (2 * self.images * TOKEN_GFLOP)
        return int(min(tokens, 1024)) * TOKEN_SIDE**2

    @property
    def suits_tokens(self) -> bool:
        """Whether telling what a thing is matters more than tracing its edge."""
        if self.token_pixels < 224 * 224 or self.has_tiny_objects:
            return False
        side = self.usual_object if self.class_frequency < _SELDOM else self.smallest_object
        return side * self.shrink_to(self.token_pixels) >= 3 * TOKEN_SIDE


def default_seconds(task: RunTask, hardware: Hardware) -> int:
    return 1800 if _gather(task, hardware, 0).has_tiny_objects and not hardware.on_gpu else 300


def _gather(task: RunTask, hardware: Hardware, seconds: float) -> _Facts:
    dataset, samples = task.dataset, task.dataset.select(task.fold.train)
    totals = class_totals(samples)
    widths, heights = zip(*(sample.size for sample in samples), strict=True)
    size = statistics.median(widths), statistics.median(heights)
    # From the mean area: stray specks outnumber real objects in many masks, and would set the median.
    sides = [math.sqrt(totals.pixels[class_id] / count) for class_id, count in totals.objects.items()]
    return _Facts(
        images=len(samples),
        size=size,
        one_size=len(set(widths)) == len(set(heights)) == 1,
        smallest_object=min(sides, default=min(size)),
        usual_object=statistics.median(sides or size),
        class_frequency=statistics.median(totals.images[info.id] for info in dataset.classes) / len(samples),
        exposure_range=_exposure_range(samples),
        overlapping=dataset.overlapping,
        hardware=hardware,
        seconds=seconds,
    )


def _exposure_range(samples: Sequence[Sample]) -> float:
    some = samples[:: len(samples) // _MOST_THUMBNAILS + 1]
    levels = [float(np.median(thumbnail(sample))) for sample in some if sample.signature]
    return float(np.ptp(np.percentile(levels or [0], [10, 90])))


def choices(task: RunTask, hardware: Hardware, seconds: float, stated: dict[str, Any]) -> Iterator[Choice]:
    if task.recipe.preset != "auto":
        return
    facts = _gather(task, hardware, seconds)
    if facts.overlapping:
        yield {"outputs": "sigmoid"}, "Classes overlap, so each has an output of its own."
        yield {"temperature": 2}, "Dice makes sigmoids too sure, and 256 levels would then rank pixels badly."
    yield (
        {"loss": {"cross_entropy": 1, "dice": 1}},
        "Dice gives small classes their share; cross-entropy keeps probabilities meaningful.",
    )
    yield (
        {"schedule": "linear", "warmup": 0.05, "keep": "last"},
        "The rate falls to zero as the time ends. A few validation images are too noisy to pick an epoch by.",
    )
    free_choice = not {"encoder", "decoder", "pretrained"} & stated.keys()
    if stated.get("decoder") == "tokens" or (free_choice and facts.suits_tokens):
        yield from _large_objects(facts)
    else:
        yield from _network(facts, stated)
        yield from _tiny_objects(facts) if facts.has_tiny_objects else _scenes(facts)


def _network(facts: _Facts, stated: dict[str, Any]) -> Iterator[Choice]:
    if facts.hardware.on_gpu:
        yield {"encoder": _GPU_ENCODER, "decoder": "pyramid", "width": 128}, "A GPU affords a larger encoder."
    elif facts.has_tiny_objects:
        yield (
            {"encoder": _DETAIL_ENCODER, "decoder": "pyramid"},
            "This light network spends its time on the fine levels, where tiny objects are told apart.",
        )
    else:
        yield (
            {"encoder": _LIGHT_ENCODER, "decoder": "pyramid"},
            "On a CPU, a light network learns most in the time.",
        )
    if stated.get("pretrained", True) and not facts.hardware.on_gpu and not facts.has_tiny_objects:
        yield (
            {"frozen_stride": 8},
            "Pretrained early layers serve as they are, and freezing them doubles the steps.",
        )
    if stated.get("encoder", _LIGHT_ENCODER if not facts.hardware.on_gpu else "") in (
        _LIGHT_ENCODER,
        _DETAIL_ENCODER,
    ):
        yield (
            {"learning_rate": 6e-3, "encoder_rate": 0.25},
            "The pretrained encoder moves slower than the decoder.",
        )
    else:
        yield {"learning_rate": 2e-3, "encoder_rate": 0.15}, "A larger encoder needs a gentler rate."


def _scenes(facts: _Facts) -> Iterator[Choice]:
    pixels = int(
        min(max(facts.pixels, _SMALLEST_PIXELS), _SCENE_PIXELS * (4 if facts.hardware.on_gpu else 1))
    )
    yield (
        {"pixels": pixels, "loss_stride": 2},
        f"A whole view gives context; the smallest objects stay {facts.object_side_at(pixels):.0f} px wide.",
    )
    patch = 384 if facts.hardware.on_gpu else 160
    yield _crops(facts, patch, 8), "Many small crops teach more in the time than a few whole images."
    yield (
        {"zoom": (0.5, 2.0), "color": 0.4, "foreground": 0.6, "paste": 0.5},
        "Crops favour rare classes and paste them into new surroundings, at many sizes.",
    )


def _tiny_objects(facts: _Facts) -> Iterator[Choice]:
    scale = round(min(1, (10 if facts.hardware.on_gpu else 6) / facts.smallest_object), 2)
    resolution = (
        {"scale": scale} if facts.one_size else {"pixels": int(min(facts.pixels * scale**2, 4096**2))}
    )
    yield (
        resolution | {"window": 1024, "output_stride": 2},
        f"The smallest objects are {facts.smallest_object:.0f} px wide and would vanish from a whole view.",
    )
    patch = 256 if facts.hardware.on_gpu else 224
    yield _crops(facts, patch, 4), "A patch shows enough around a larger object to tell it from a shadow."
    if facts.exposure_range >= _UNEVEN_EXPOSURE:
        yield (
            {"standardise": True},
            "The images differ in brightness, and a patch cannot tell a dark object from a dark image.",
        )
    yield (
        {"zoom": (0.8, 1.25), "flips": "all", "rotation": 45, "color": 0.4},
        "Images of tiny objects seldom have a right way up.",
    )
    yield {"prior": True}, "From even odds, the first steps would only teach that objects are rare."
    yield {"average_flips": True}, "A false find seldom survives a flip, so four views are served as one."
    yield (
        {"foreground": 0.6, "by_object": True},
        "Most patches are placed on an object. Placed by area, they would keep showing the few large ones.",
    )
    yield (
        {"loss": {"cross_entropy": 4, "dice": 1}},
        "Dice no longer pulls on an object that is missed with confidence, so cross-entropy weighs more.",
    )


def _large_objects(facts: _Facts) -> Iterator[Choice]:
    yield (
        {
            "encoder": TOKEN_ENCODER,
            "decoder": "tokens",
            "width": 64,
            "pixels": max(facts.token_pixels, 224 * 224),
        },
        "Objects are large, so frozen self-supervised features, computed once, teach most from few images.",
    )
    yield (
        {
            "patch": 224,
            "batch": 16,
            "foreground": 0.5,
            "learning_rate": 2e-3,
            "weight_decay": 0.05,
            "loss_stride": 4,
        },
        "Only a small head trains, on crops of the features that favour rare classes.",
    )


def _crops(facts: _Facts, patch: int, batch: int) -> dict[str, Any]:
    if facts.hardware.on_gpu:
        batch = min(max(facts.hardware.gpu_bytes // (2 * patch**2 * _GPU_BYTES_A_PIXEL) // 4 * 4, 4), 32)
    return {"patch": patch, "batch": batch, "mosaic": True}
