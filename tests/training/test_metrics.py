import numpy as np
import pytest
from sklearn import metrics as reference

from segcore.classes import ClassInfo
from segcore.metrics import Scorer, mean_metrics


def classes(*ids):
    return [ClassInfo(id=one, name=f"class {one}", color="#000000") for one in ids]


def score(truth, predicted, ids=(0, 1, 2)):
    scorer = Scorer(classes(*ids), overlapping=False)
    for pair in zip(truth, predicted, strict=True):
        scorer.add(*(np.array(labels, np.uint8, ndmin=2) for labels in pair))
    return scorer.result()


def test_counts_are_pooled_and_an_absent_class_leaves_the_mean():
    result = score([[0, 0, 1, 1], [0, 0, 0, 0]], [[0, 0, 1, 1], [0, 0, 0, 1]])
    assert [one.iou for one in result.per_class] == [pytest.approx(5 / 6), pytest.approx(2 / 3), None]
    assert result.miou == pytest.approx(0.75)
    assert result.averaged_without(["class 0"]).miou == pytest.approx(2 / 3)


@pytest.mark.parametrize("seed", range(5))
def test_exclusive_classes_agree_with_scikit_learn(seed):
    random, ids = np.random.default_rng(seed), [0, 2, 5, 9]
    truth, predicted = random.choice([*ids, 255], (3, 17, 23)), random.choice(ids, (3, 17, 23))
    result = score(truth, predicted, ids)
    pair = truth[truth != 255], predicted[truth != 255]
    assert result.miou == pytest.approx(reference.jaccard_score(*pair, average="macro"))
    assert result.dice == pytest.approx(reference.f1_score(*pair, average="macro"))
    assert result.dice_pooled == pytest.approx(reference.f1_score(*pair, average="micro"))
    assert result.pixel_accuracy == pytest.approx(reference.accuracy_score(*pair))
    precision, recall, *_ = reference.precision_recall_fscore_support(*pair)
    assert [one.precision for one in result.per_class] == pytest.approx(precision)
    assert [one.recall for one in result.per_class] == pytest.approx(recall)
    assert result.confusion == reference.confusion_matrix(*pair).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_classes_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth = random.choice([0, 0, 1, 255], (2, 3, 17, 23)).astype(np.uint8)
    levels = (random.integers(0, 200, truth.shape) + 55 * (truth == 1)).astype(np.uint8)
    scorer = Scorer(classes(0, 1, 2, 3), overlapping=True)
    for true, level in zip(truth, levels, strict=True):
        scorer.add(true, (level > 127).astype(np.uint8), level)
    assert [one.id for one in scorer.result().per_class] == [1, 2, 3]
    for plane, scores in enumerate(scorer.result().per_class):
        valid = truth[:, plane] != 255
        true, level = truth[:, plane][valid], levels[:, plane][valid]
        assert scores.aupr == pytest.approx(reference.average_precision_score(true, level))
        assert scores.iou == pytest.approx(reference.jaccard_score(true, level > 127))


def test_counts_stay_exact_past_the_precision_of_float32():
    labels = np.zeros((4099, 4099), np.uint8)
    assert score([labels], [labels]).per_class[0].pixels == 4099**2


def test_folds_give_a_mean_and_a_spread():
    mean = mean_metrics([score([[0, 1]], [[0, 1]]), score([[0, 1]], [[0, 0]])])
    assert mean.miou == pytest.approx((1 + 0.25) / 2)
    assert mean.std["miou"] == pytest.approx(np.std([1, 0.25], ddof=1))
    assert [one.iou for one in mean.per_class] == [0.75, 0.5, None]
