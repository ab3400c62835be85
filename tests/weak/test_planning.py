import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_score, recall_score

from segcore.data.schema import Dataset, DatasetClass, Fold, Sample
from segcore.errors import InputError
from segcore.metrics import mean_metrics, score_tags
from segcore.training.hardware import Hardware
from segcore.training.planner import plan_run
from segcore.training.recipe import Recipe, split_for
from segcore.training.task import RunTask
from segcore.weak.batches import thinned
from segcore.weak.checks import check_tags

CLASSES = [
    DatasetClass(id=number, name=name, color="#000000", images=1)
    for number, name in enumerate(["background", "cat", "dog"])
]


def tagged_as(tags):
    samples = [Sample(name=str(at), size=(400, 300), tags=one) for at, one in enumerate(tags)]
    dataset = Dataset(root=".", kind="tags", classes=CLASSES, samples=samples)
    return dataset, Fold(train=[sample.name for sample in samples], val=[])


def plan(images, budget, recipe="auto", device="cpu"):
    dataset, fold = tagged_as([[1], [2]] * (images // 2))
    task = RunTask(
        dataset=dataset, fold=fold, recipe=recipe, time_budget_s=budget, output_dir=".", cache_dir="."
    )
    return plan_run(task, Hardware(device, 2)).recipe


def test_less_time_costs_mirroring_then_resolution_then_images():
    ample, tight, short = plan(100, 600), plan(3000, 600), plan(3000, 60)
    assert (ample.flips, ample.zoom, ample.images) == ("horizontal", (1, 1), None)
    assert (tight.flips, tight.images) == ("none", None)
    assert short.zoom < tight.zoom < ample.zoom
    assert 0 < short.images < 3000


def test_the_backbone_of_prm_trains_by_default_only_on_a_gpu():
    assert plan(100, None, "prm").frozen_stride == 32
    assert plan(100, None, "prm", "cuda").frozen_stride == 0


def test_thinning_keeps_rare_tags_and_untagged_images():
    dataset, _ = tagged_as([[1]] * 90 + [[2]] * 5 + [[]] * 5)
    kept = [sample.tags for sample in thinned(dataset.samples, 20, seed=0)]
    assert (kept.count([1]), kept.count([2]), kept.count([])) == (10, 5, 5)


@pytest.mark.parametrize(
    ("tags", "message"),
    [([[1], [1, 2]] * 20, "Every training image is tagged cat,"), ([[1], [2], [], [1]], "too few images")],
)
def test_tags_that_cannot_teach_are_refused(tags, message):
    dataset, fold = tagged_as(tags)
    with pytest.raises(InputError, match=message):
        check_tags(dataset, [fold])


def test_untagged_images_are_negatives_and_rare_tags_get_a_note():
    dataset, fold = tagged_as([[1]] * 30 + [[1, 2]] * 4 + [[]] * 30)
    assert check_tags(dataset, [fold]) == [
        "Fewer than 20 training images carry dog: expect poor masks there."
    ]


def test_a_recipe_must_suit_the_labels(tagged, masked):
    for recipe, dataset, message in [
        ("unet", tagged, "needs masks"),
        ("prm", masked, "learns from tags"),
        ({"paste": 0.5}, tagged, "no use for paste"),
    ]:
        with pytest.raises(InputError, match=message):
            split_for(Recipe.model_validate(recipe), dataset, folds=None, seed=0)


def test_tag_scores_agree_with_scikit_learn_and_average_over_folds():
    random = np.random.default_rng(0)
    truth, scores = random.random((60, 2)) < 0.3, random.random((60, 2), np.float32).round(1)
    whole, half = score_tags(CLASSES[1:], truth, scores), score_tags(CLASSES[1:], truth[:30], scores[:30])
    assert whole.tags.precision == pytest.approx(precision_score(truth, scores >= 0.5, average="macro"))
    assert whole.tags.recall == pytest.approx(recall_score(truth, scores >= 0.5, average="macro"))
    assert whole.tags.aupr == pytest.approx(average_precision_score(truth, scores))
    assert mean_metrics([whole, half]).tags.aupr == pytest.approx((whole.tags.aupr + half.tags.aupr) / 2)
