"""From peak response maps to instances: each peak takes its best proposal, and repeats are dropped."""

from collections.abc import Sequence

import numpy as np

from segcore.inference.arrays import Floats
from segcore.weak.evidence import Instance, Peak
from segcore.weak.proposals import Proposals

_INSIDE_WEIGHT = 0.8
_BACKGROUND_COST = 2.0
"""What a proposal would lose by covering a whole image of background."""
_BACKGROUND_BELOW = 0.95
_REPEAT_IOU = 0.3


def pick_instances(
    proposals: Proposals, peaks: Sequence[Peak], responses: Floats, class_maps: Floats
) -> list[Instance]:
    """Best first. Both arrays are [peaks, H, W]; the class maps are scaled to run from 0 to 1."""
    if not len(proposals.members):
        return []
    background = class_maps < _BACKGROUND_BELOW * class_maps.mean((1, 2), keepdims=True)
    gains = _INSIDE_WEIGHT * responses - np.float32(_BACKGROUND_COST / background[0].size) * background
    scores = proposals.sums(gains) + proposals.contour_sums(responses)
    kept: list[Instance] = []
    for index in np.argsort(-scores.max(0)):
        best = int(scores[:, index].argmax())
        found = Instance(peaks[index].tag, float(scores[best, index]), proposals.mask(best))
        if not any(one.tag == found.tag and _iou(one, found) > _REPEAT_IOU for one in kept):
            kept.append(found)
    return kept


def _iou(first: Instance, second: Instance) -> float:
    return float(np.count_nonzero(first.mask & second.mask) / np.count_nonzero(first.mask | second.mask))
