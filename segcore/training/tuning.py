"""Choosing and pruning trials with Optuna. The caller keeps the trials, so any worker can run one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from segcore.errors import InputError
from segcore.training.recipe import Recipe, overridden

if TYPE_CHECKING:
    import optuna

_RANDOM_TRIALS = 4
_TRIALS_BEFORE_PRUNING = 2


class Range(BaseModel):
    """Both ends are included."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must be at most high, and above 0 on a log scale")
        return self


Dimension = Range | Annotated[list[bool | int | float | str], Field(min_length=1, max_length=100)]


def _fits_recipes(space: dict[str, Dimension]) -> dict[str, Dimension]:
    for name, dimension in space.items():
        if name in {"preset", "val_fraction", "unscored"}:
            raise ValueError(f"{name} cannot be searched: the trials' scores would not be comparable")
        for value in (dimension.low, dimension.high) if isinstance(dimension, Range) else dimension:
            try:
                with_params(Recipe(), {name: value})
            except InputError as error:
                raise ValueError(str(error)) from error
    return space


SearchSpace = Annotated[
    dict[str, Dimension], Field(min_length=1, max_length=32), AfterValidator(_fits_recipes)
]
"""By recipe field (`loss.dice` for a loss's weight): a range, or a list of choices."""


class Trial(BaseModel):
    params: dict[str, Any]
    curve: list[float] = []
    """Validation mIoU after each epoch."""
    score: float | None = None
    """None if the trial was pruned or is unfinished."""


def default_space(recipe: Recipe) -> dict[str, Dimension]:
    space: dict[str, Dimension] = {
        "learning_rate": Range(low=1e-4, high=1e-2, log=True),
        "weight_decay": Range(low=1e-4, high=0.3, log=True),
        "loss.dice": Range(low=0.2, high=3, log=True),
    }
    if "focal" in Recipe(**recipe.stated()).loss:
        space["gamma"] = Range(low=0, high=4)
    return space


def with_params(recipe: Recipe, params: dict[str, Any]) -> Recipe:
    """The recipe that a trial with these parameters trains."""
    changes = {name: value for name, value in params.items() if not name.startswith("loss.")}
    if terms := {name.removeprefix("loss."): params[name] for name in params.keys() - changes.keys()}:
        changes["loss"] = {**Recipe(**recipe.stated()).loss, **dict(sorted(terms.items()))}
    try:
        return Recipe(**overridden(recipe.model_dump(), changes))
    except ValidationError as error:
        raise InputError(f"{params} does not fit a recipe: {error.errors()[0]['msg']}") from error


def suggest(
    recipe: Recipe, space: dict[str, Dimension] | None, earlier: Sequence[Trial], *, seed: int, number: int
) -> tuple[dict[str, Any], Recipe]:
    """The parameters and the recipe of trial `number`."""
    import optuna

    distributions = {name: _distribution(name, one) for name, one in (space or default_space(recipe)).items()}
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_TRIALS, seed=(seed * 10_007 + number) % 2**32
    )
    params = _study(earlier, distributions, sampler=sampler).ask(distributions).params
    return params, with_params(recipe, params)


def should_prune(curve: Sequence[float], earlier: Sequence[Trial]) -> bool:
    """Whether a trial has stayed below the median of the finished ones. The first epoch is never judged."""
    import optuna

    pruner = optuna.pruners.MedianPruner(n_startup_trials=_TRIALS_BEFORE_PRUNING, n_warmup_steps=1)
    if len(curve) >= max((len(trial.curve) for trial in earlier), default=0):
        return False  # Nothing is left to save.
    trial = _study(earlier, {}, pruner=pruner).ask()
    for epoch, value in enumerate(curve):
        trial.report(value, epoch)
    return trial.should_prune()


def _distribution(name: str, dimension: Dimension) -> "optuna.distributions.BaseDistribution":
    from optuna import distributions

    if not isinstance(dimension, Range):
        return distributions.CategoricalDistribution(dimension)
    field = Recipe.model_fields.get(name)
    if field and field.annotation in (int, int | None):
        return distributions.IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return distributions.FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _study(earlier: Sequence[Trial], distributions: dict[str, Any], **options: Any) -> "optuna.Study":
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", **options)
    states = optuna.trial.TrialState
    study.add_trials(
        optuna.trial.create_trial(
            state=states.PRUNED if trial.score is None else states.COMPLETE,
            value=trial.score,
            params={name: trial.params[name] for name in distributions},
            distributions=distributions,
            intermediate_values=dict(enumerate(trial.curve)),
        )
        for trial in earlier
        if trial.curve or trial.score is not None
    )
    return study
