import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from segcore.data.duplicates import signature
from segcore.data.measuring import count_classes
from segcore.data.schema import Dataset, DatasetClass, Fold, Sample
from segcore.errors import InputError
from segcore.training.hardware import Hardware
from segcore.training.planner import plan_run
from segcore.training.recipe import Recipe, split_for
from segcore.training.task import RunTask
from segcore.training.tuning import SearchSpace, Trial, should_prune, suggest

CPU = Hardware("cpu", 2)


def showing(size, object_side, split=None, count=100):
    counts = {"class_pixels": {1: object_side**2}, "class_objects": {1: 1}, "tags": [0, 1]}
    return [Sample(name=f"{split}-{number}", size=size, split=split, **counts) for number in range(count)]


def plan(
    size,
    object_side,
    *,
    recipe="auto",
    budget=300,
    hardware=CPU,
    name="thing",
    overlapping=False,
    test=(),
    greys=(),
):
    classes = [
        DatasetClass(id=0, name="background", color="#000000"),
        DatasetClass(id=1, name=name, color="#ff0000"),
    ]
    samples = showing(size, object_side)
    for sample, grey in zip(samples, greys, strict=False):
        sample.signature = signature(np.full((64, 64, 3), grey, np.uint8))
    dataset = Dataset(root=".", classes=classes, samples=[*samples, *test], overlapping=overlapping)
    count_classes(dataset)
    task = RunTask(
        dataset=dataset,
        fold=Fold(train=[sample.name for sample in samples], val=[]),
        recipe=recipe,
        time_budget_s=budget,
        output_dir=".",
        cache_dir=".",
    )
    return plan_run(task, hardware)


def test_tiny_objects_in_large_images_get_patches():
    recipe = plan((6000, 4000), 12, overlapping=True).recipe
    assert recipe.window
    assert 12 * recipe.scale >= 5
    assert recipe.outputs == "sigmoid"


@pytest.mark.parametrize(
    ("greys", "standardised"), [(range(70, 110), True), (range(2, 12), False), ([4] * 39 + [200], False)]
)
def test_tiny_objects_are_standardised_only_where_exposure_varies(greys, standardised):
    assert plan((6000, 4000), 12, greys=greys).recipe.standardise == standardised


def test_scenes_are_seen_whole():
    recipe = plan((2048, 1024), 40).recipe
    assert (recipe.decoder, recipe.window) == ("pyramid", None)


def test_large_objects_get_frozen_features_if_the_time_allows():
    assert plan((500, 400), 120).recipe.decoder == "tokens"
    assert plan((500, 400), 120, budget=20).recipe.decoder == "pyramid"


@pytest.mark.parametrize("trained", [((6000, 4000), 12), ((2048, 1024), 40), ((500, 400), 120)])
@pytest.mark.parametrize("tested", [((8000, 8000), 2), ((300, 300), 250)])
def test_the_test_split_has_no_say_in_the_plan(trained, tested):
    assert plan(*trained, test=showing(*tested, "test", count=1000)) == plan(*trained)


def test_overrides_win_and_every_other_choice_has_a_reason():
    result = plan((2048, 1024), 40, recipe={"size": (256, 128), "batch": 3})
    assert (result.recipe.size, result.recipe.pixels, result.recipe.batch) == ((256, 128), None, 3)
    chosen = {name for name, value in result.recipe if value != getattr(Recipe(), name)}
    assert chosen - result.reasons.keys() == {"size", "batch", "val_fraction"}


def test_a_resolved_recipe_plans_to_itself_on_other_hardware():
    recipe = plan((2048, 1024), 40).recipe
    again = plan(
        (2048, 1024), 40, recipe=recipe.model_dump(mode="json"), hardware=Hardware("cuda", 8, 10**10)
    )
    assert again.recipe == recipe


def test_with_no_budget_auto_picks_one_and_says_so():
    result = plan((2048, 1024), 40, budget=None)
    assert f"{result.time_budget_s / 60:.0f} minutes" in result.reasons["time_budget_s"]
    assert plan((2048, 1024), 40, budget=None, recipe={"steps": 10}).time_budget_s is None


def test_a_gpu_batch_is_sized_to_its_memory():
    small, large = (plan((2048, 1024), 40, hardware=Hardware("cuda", 8, gb * 10**9)) for gb in (6, 80))
    assert small.recipe.batch < large.recipe.batch


def test_sided_classes_are_not_mirrored():
    assert plan((512, 512), 20, name="Left_Lung").recipe.flips == "none"
    assert plan((512, 512), 20, name="cleft").recipe.flips != "none"


@pytest.mark.parametrize(
    "recipe",
    ["u-net", {"lr": 1}, {"encoder": "hf-hub:a/b"}, {"size": (64, 64), "scale": 1}, {"loss": {"dice": 0}}],
)
def test_bad_recipes_are_refused(recipe):
    with pytest.raises(ValidationError):
        Recipe.model_validate(recipe)


def test_a_recipe_cannot_name_a_missing_class(shapes):
    with pytest.raises(InputError, match="unicorn"):
        split_for(Recipe(class_weights={"unicorn": 2}), shapes, folds=None, seed=0)


def test_tuning_closes_in_on_good_values():
    space = TypeAdapter(SearchSpace).validate_python({"loss.dice": {"low": 0, "high": 10}, "batch": [2, 4]})
    trials = []
    for number in range(25):
        params, recipe = suggest(Recipe(preset="unet"), space, trials, seed=0, number=number)
        assert (recipe.loss, recipe.batch) == ({"focal": 1, "dice": params["loss.dice"]}, params["batch"])
        trials.append(Trial(params=params, score=-abs(params["loss.dice"] - 7)))
    assert sorted(trial.score for trial in trials[-9:])[4] > -1.2


@pytest.mark.parametrize("space", [{"speed": [1]}, {"batch": [0]}, {"gamma": {"low": 2, "high": 1}}])
def test_bad_spaces_are_refused(space):
    with pytest.raises(ValidationError):
        TypeAdapter(SearchSpace).validate_python(space)


def test_only_lagging_trials_are_pruned():
    earlier = [Trial(params={}, curve=[0.3, 0.5, 0.6, 0.7], score=0.7)] * 2
    assert should_prune([0.1, 0.2], earlier)
    assert not should_prune([0.1, 0.6], earlier)
    assert not should_prune([0.1], earlier)
