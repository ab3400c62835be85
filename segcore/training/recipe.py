"""What a user may say about how to train. Whatever is left unsaid comes from the preset or the planner."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from segcore.data import Dataset, SplitPlan, plan_splits
from segcore.errors import InputError
from segcore.inference.manifest import Flips
from segcore.networks.spec import NetworkSpec
from segcore.training.presets import PRESETS, TAG_PRESETS, PresetName
from segcore.weak.checks import check_tags

Side = Annotated[int, Field(ge=32, le=4096)]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1000)]
Zoom = Annotated[float, Field(ge=0.2, le=5)]
LossName = Literal["cross_entropy", "focal", "dice", "tversky"]
SIZE_FIELDS = ("size", "pixels", "scale")
PREPROCESSING_FIELDS = {*SIZE_FIELDS, "window", "standardise"}
_ONLY_FOR_MASKS = {
    "outputs", "patch", "average_flips", "rotation", "color", "foreground", "by_object", "paste", "mosaic",
    "loss", "gamma", "recall_weight", "class_weights", "loss_stride", "average", "prior",
}  # fmt: skip


def _hide_defaults(schema: dict[str, Any]) -> None:
    for field in schema.get("properties", {}).values():
        field.pop("default", None)


class Recipe(NetworkSpec):
    """A preset's name, or a preset with overrides. Only the fields that were given are stored and dumped."""

    model_config = ConfigDict(allow_inf_nan=False, json_schema_extra=_hide_defaults)

    preset: PresetName = "auto"

    pretrained: bool = True
    outputs: Literal["softmax", "sigmoid"] = "softmax"
    prior: bool = False
    """Start each output of a new network at its class's share of the training pixels, not at even odds."""

    size: tuple[Side, Side] | None = None
    """Stretch images to this width and height."""
    pixels: int | None = Field(default=None, ge=32 * 32, le=4096 * 4096)
    """Resize images to this area, keeping their shape."""
    scale: float | None = Field(default=None, ge=0.01, le=8)
    """Resize images by this factor."""
    window: Side | None = None
    """Predict in overlapping windows of this side."""
    standardise: bool = False
    """Even out each image's exposure, contrast and tint, in training and in serving."""
    patch: Side = 512
    """The side of a training crop, after resizing."""
    batch: int = Field(default=4, ge=1, le=1024)

    zoom: tuple[Zoom, Zoom] = (1.0, 1.0)
    """The range of magnifications of a crop."""
    flips: Flips = "horizontal"
    """`all` gives the eight flips and quarter turns."""
    average_flips: bool = False
    """Serve the average over those flips: two passes of the network, or four with `all`."""
    rotation: float = Field(default=0, ge=0, le=180)
    """The most that a crop is turned, in degrees."""
    color: Share = 0
    """The strength of changes to brightness, contrast, saturation and tint."""
    foreground: Share = 0
    """The share of crops that are placed on a class drawn evenly."""
    by_object: bool = False
    """Place those crops more on small objects, and on classes that have many."""
    paste: Share = 0
    """The share of crops that get an object of a rare class pasted in."""
    mosaic: bool = False
    """Join crops in fours, so that the network meets fewer borders, as in whole images."""

    loss: dict[LossName, Weight] = Field(default={"cross_entropy": 1, "dice": 1}, min_length=1)
    """The weight of each term."""
    gamma: float = Field(default=2, ge=0, le=10)
    """The focal loss's exponent."""
    recall_weight: Share = 0.7
    """What a missed pixel costs in the Tversky loss; a false one costs the rest."""
    class_weights: dict[str, Weight] = Field(default={}, max_length=255)
    """By class name; the others weigh 1. A class of weight 0 is ignored in training."""
    unscored: list[str] = Field(default=[], max_length=255)
    """Names of classes to leave out of mean scores."""
    temperature: float = Field(default=1, ge=0.1, le=10)
    """Served logits are divided by this to give probabilities. It changes no mask."""
    loss_stride: Literal[1, 2, 4] = 1
    """Compute the loss on a grid this many times coarser than the crop."""

    optimiser: Literal["adamw", "sgd"] = "adamw"
    """SGD has a momentum of 0.9."""
    learning_rate: float = Field(default=5e-4, gt=0, le=1)
    encoder_rate: Share = 1
    """The encoder's learning rate as a share of `learning_rate`."""
    frozen_stride: Literal[0, 2, 4, 8, 16, 32] = 0
    """Freeze the encoder's layers down to this stride."""
    weight_decay: float = Field(default=0.01, ge=0, le=10)
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    warmup: Share = 0
    """The share of training over which the learning rate rises."""
    average: Share = 0
    """Average the weights over about this share of training, and serve the average."""

    epochs: int = Field(default=50, ge=1, le=10_000)
    """How many times validation runs."""
    views: int = Field(default=1, ge=1, le=1000)
    """Crops of each training image in an epoch."""
    steps: int | None = Field(default=None, ge=1, le=10_000_000)
    """Train for exactly this many batches."""
    patience: int | None = Field(default=None, ge=1)
    """Stop after this many epochs without a gain of `min_gain` in validation Dice."""
    min_gain: Share = 0
    keep: Literal["best", "last"] = "best"
    """Which epoch's weights make the model."""
    images: int | None = Field(default=None, ge=1, le=10_000_000)
    """With tags, train on at most this many images, chosen so that rare tags keep theirs."""
    val_fraction: float = Field(default=0.2, ge=0, le=0.9)
    precision: Literal["auto", "float", "int8"] = "auto"
    """`auto` serves int8 where it keeps the validation scores."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"preset": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(getattr(self, name) is not None for name in SIZE_FIELDS) > 1:
            raise ValueError("give only one of size, pixels and scale")
        if self.zoom[0] > self.zoom[1]:
            raise ValueError("zoom is [lowest, highest]")
        if not any(self.loss.values()):
            raise ValueError("give at least one loss a weight above 0")
        return self

    @model_serializer(mode="wrap")
    def _only_what_was_given(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A return annotation would replace the fields in the OpenAPI schema.
        return {
            name: value for name, value in dump(self).items() if name in {"preset", *self.model_fields_set}
        }

    @property
    def mirrorings(self) -> tuple[bool, ...]:
        """Whether each view of an image that frozen features are computed for is its mirror image."""
        return (False,) if self.flips == "none" else (False, True)

    def stated(self, dataset: Dataset | None = None) -> dict[str, Any]:
        """The preset's settings, for this kind of dataset, under the user's overrides."""
        presets = PRESETS | TAG_PRESETS if dataset and dataset.kind == "tags" else PRESETS
        return overridden(presets[self.preset], self.model_dump())


def overridden(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """One way of sizing images replaces any other."""
    if any(overrides.get(name) for name in SIZE_FIELDS):
        return settings | dict.fromkeys(SIZE_FIELDS) | overrides
    return settings | {name: value for name, value in overrides.items() if name not in SIZE_FIELDS}


def split_for(
    recipe: Recipe, dataset: Dataset, *, folds: int | None, seed: int, test_dataset: Dataset | None = None
) -> SplitPlan:
    """The splits that a job trains on. Raises `InputError` if the recipe cannot train on this dataset."""
    stated = Recipe(**recipe.stated(dataset))
    from_tags, names = dataset.kind == "tags", [info.name for info in dataset.classes]
    if "decoder" in stated.model_fields_set and stated.learns_from_tags != from_tags:
        raise InputError(
            "This dataset has only tags, and the recipe needs masks. Use the recipe 'auto' or 'prm'."
            if from_tags
            else f"The decoder '{stated.decoder}' learns from tags, and this dataset has masks. Use 'auto'."
        )
    if from_tags and (
        unused := sorted(name for name in _ONLY_FOR_MASKS if getattr(recipe, name) != getattr(Recipe(), name))
    ):
        raise InputError(f"Training on tags has no use for {', '.join(unused)}. Take that out of the recipe.")
    if not from_tags and test_dataset and test_dataset.kind == "tags":
        raise InputError("The test dataset has only tags. Scoring a model trained on masks needs masks.")
    if not from_tags and len(shown := [info.name for info in dataset.classes if info.pixels]) < 2:
        raise InputError(f"Training needs pixels of at least two classes, and the masks show only {shown}.")
    if unknown := sorted({*recipe.class_weights, *recipe.unscored} - set(names)):
        raise InputError(f"The recipe names the classes {unknown}, but the dataset has {names}.")
    splits = plan_splits(
        dataset, folds=folds, val_fraction=stated.val_fraction, seed=seed, test_dataset=test_dataset
    )
    if from_tags:
        splits.notes += check_tags(dataset, splits.folds)
    return splits
