import cv2
import numpy as np
import pytest

from segcore.data.synthetic import draw_shapes
from segcore.weak.evidence import Peak
from segcore.weak.instances import pick_instances
from segcore.weak.proposals import propose

PIXELS, MASK = draw_shapes((352, 288))


@pytest.fixture(scope="module")
def proposals():
    return propose(PIXELS, cv2.resize(PIXELS, (14, 10)).transpose(2, 0, 1).astype(np.float32))


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_each_object_is_among_the_proposals(proposals):
    truths = np.stack([MASK == 1, MASK == 2, np.ones_like(MASK)]).astype(np.float32)
    *shared, areas = proposals.sums(truths).T
    assert areas.max() <= 0.85 * MASK.size
    for overlap, truth in zip(shared, truths, strict=False):
        assert (overlap / (areas + truth.sum() - overlap)).max() > 0.9


def test_sums_are_those_over_the_masks_and_their_contours(proposals):
    weights = np.random.default_rng(0).random((1, *MASK.shape), np.float32)
    sums, contour_sums = proposals.sums(weights), proposals.contour_sums(weights)
    for index in np.flatnonzero(sums[:, 0] > 3000)[::40]:
        mask = proposals.mask(index)
        contour = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
        assert sums[index, 0] == pytest.approx(weights[0, mask].sum(), rel=1e-4)
        assert contour_sums[index, 0] == pytest.approx(weights[0, contour > 0].sum(), rel=0.08)


def test_peaks_take_their_objects_and_repeats_are_dropped_within_a_class(proposals):
    shown, tags = [1, 1, 2, 1], [0, 0, 1, 1]
    class_maps = np.stack([one == MASK for one in shown]).astype(np.float32)
    peaks = [Peak("A", tag, (0.5, 0.5), 1) for tag in tags]
    edges = np.stack([one - cv2.erode(one, np.ones((3, 3))) for one in class_maps])
    found = pick_instances(proposals, peaks, edges / edges.sum((1, 2), keepdims=True), class_maps)
    matches = [(one.tag, shape) for one in found for shape in (1, 2) if iou(one.mask, shape == MASK) > 0.8]
    assert (sorted(matches), len(found)) == ([(0, 1), (1, 1), (1, 2)], 3)


def test_a_blank_image_has_proposals_too():
    blank = propose(np.zeros((32, 32, 3), np.uint8), np.zeros((4, 2, 2), np.float32))
    assert len(blank.members)
    assert np.isfinite(blank.members).all()
