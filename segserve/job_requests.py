"""What each kind of job is asked to do. The API validates these, and workers read them back."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter

from segcore.inference.formats import FORMATS, find_format
from segcore.inference.options import PredictOptions
from segcore.training.presets import PresetName
from segcore.training.recipe import Recipe
from segcore.training.tuning import SearchSpace

from .names import Name, Ref, Text

TimeBudget = Annotated[
    float | None,
    Field(gt=0, le=30 * 86_400, description="Worker seconds, shared among the job's folds or trials."),
]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Folds = Annotated[int | None, Field(ge=2, le=20, description="Cross-validate, with one run for each fold.")]
RecipeInput = Annotated[
    Recipe, BeforeValidator(lambda value: value, json_schema_input_type=PresetName | Recipe)
]


def _check_format(name: str) -> str:
    find_format(name)
    return name


class _JobRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    description: Text | None = None


class TrainChoices(_JobRequest):
    """The part of a training request that a tuning job does not settle."""

    model_name: Name
    folds: Folds = None
    time_budget_s: TimeBudget = None
    seed: Seed = 0
    test_dataset: Name | None = None
    """Score on all of this dataset, instead of the declared test split."""


class TrainRequest(TrainChoices):
    kind: Literal["train"] = "train"
    dataset: Name
    recipe: RecipeInput = Field(default_factory=Recipe)
    init_from: Ref | None = None


class TuneRequest(_JobRequest):
    kind: Literal["tune"]
    dataset: Name
    trials: int = Field(ge=1, le=200)
    space: SearchSpace | None = None
    recipe: RecipeInput = Field(default_factory=Recipe)
    """The recipe whose settings the trials vary."""
    time_budget_s: TimeBudget = None
    seed: Seed = 0
    init_from: Ref | None = None


class EvaluateRequest(_JobRequest):
    kind: Literal["evaluate"]
    model: Ref
    dataset: Name
    split: Literal["train", "val", "test", "all"] | None = None
    """By default the test split, else the validation split, else all samples."""
    options: PredictOptions = Field(default_factory=PredictOptions)


class PredictRequest(_JobRequest):
    kind: Literal["predict"]
    model: Ref
    path: Text
    """A folder, relative to the data root."""
    format: Annotated[str, AfterValidator(_check_format)] = Field(
        default="png", json_schema_extra={"enum": [*FORMATS]}
    )
    options: PredictOptions = Field(default_factory=PredictOptions)


class LabelRequest(_JobRequest):
    kind: Literal["label"]
    model: Ref
    name: Name
    """The new dataset, which is marked model-labelled."""
    dataset: Name | None = None
    """Whose images to label; by default the one that the model was trained on. Test images are left out."""
    options: PredictOptions = Field(default_factory=PredictOptions)


JobKind = Literal["train", "tune", "evaluate", "predict", "label"]
JobRequest = TrainRequest | TuneRequest | EvaluateRequest | PredictRequest | LabelRequest
_REQUESTS: TypeAdapter[JobRequest] = TypeAdapter(Annotated[JobRequest, Field(discriminator="kind")])


def parse_request(stored: dict[str, Any]) -> JobRequest:
    return _REQUESTS.validate_python(stored)
