"""Whether a dataset's tags can teach where things are."""

from collections import Counter
from collections.abc import Sequence

from segcore.data import Dataset, Fold
from segcore.errors import InputError

_LEAST_IMAGES = 3
_FEW_IMAGES = 20


def check_tags(dataset: Dataset, folds: Sequence[Fold]) -> list[str]:
    """Notes on the classes that will be learnt badly. Raises `InputError` for those that cannot be learnt.

    A class is located by what sets the images that carry it apart from those that do not.
    """
    carrying: dict[str, int] = {}
    lacking: dict[str, int] = {}
    for fold in folds:
        counts = Counter(tag for sample in dataset.select(fold.train) for tag in sample.tags)
        for info in dataset.classes[1:]:
            if info.images:
                with_it, without = counts[info.id], len(fold.train) - counts[info.id]
                carrying[info.name] = min(with_it, carrying.get(info.name, with_it))
                lacking[info.name] = min(without, lacking.get(info.name, without))
    if max(carrying.values(), default=0) < _LEAST_IMAGES:
        raise InputError(
            f"There are too few images: no tag is on {_LEAST_IMAGES} training images. "
            f"Tag at least {_FEW_IMAGES} with each class, and add as many without it."
        )
    if everywhere := [name for name, count in lacking.items() if not count]:
        raise InputError(
            f"Every training image is tagged {', '.join(everywhere)}, so nothing shows where that lies. "
            "Add images without it (those with no tags count), or ignore the class."
        )
    return [
        f"Fewer than {_FEW_IMAGES} training images {verb} {', '.join(few)}: expect poor masks there."
        for verb, counted in (("carry", carrying), ("lack", lacking))
        if (few := [name for name, count in counted.items() if count < _FEW_IMAGES])
    ]
