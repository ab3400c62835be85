"""Hold-out and k-fold splits that keep groups whole and spread rare classes."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .duplicates import are_copies, similar_pairs
from .runs import Integers, connect
from .schema import Dataset, Fold, Sample, SplitPlan

_RESTARTS = 8
_MOST_MOVES = 200


def plan_splits(
    dataset: Dataset,
    *,
    folds: int | None = None,
    val_fraction: float = 0.2,
    seed: int = 0,
    test_dataset: Dataset | None = None,
) -> SplitPlan:
    """With `folds`, declared training and validation images are pooled; without, a declared one is used."""
    if folds is not None and folds < 1:
        raise InputError("folds must be 1 or more")
    if not 0 <= val_fraction < 1:
        raise InputError("val_fraction must be at least 0 and below 1")
    test = [sample for sample in dataset.samples if sample.split == "test"]
    pool = [sample for sample in dataset.samples if sample.split != "test"]
    scored = test_dataset.samples if test_dataset else test
    plan = SplitPlan(folds=[], test=[sample.name for sample in scored])
    pool = _without_copies(pool, test + (test_dataset.samples if test_dataset else []), "test", plan)
    declared = [sample for sample in pool if sample.split == "val"]
    rng = np.random.default_rng(seed)
    if folds and folds > 1 and pool:
        sides = _k_folds(pool, folds, rng)
        if declared:
            plan.notes.append("The folds pool the declared training and validation images.")
    elif declared:
        train = _without_copies(
            [sample for sample in pool if sample.split != "val"], declared, "validation", plan
        )
        pool, sides = train + declared, [np.arange(len(train) + len(declared)) >= len(train)]
    else:
        sides = [_hold_out(pool, val_fraction, rng)]
        if val_fraction and len(pool) == 1:
            raise InputError(
                "the dataset is too small: one image cannot both train and validate, so add more"
            )
        if val_fraction and pool and not sides[0].any():
            plan.notes.append("The dataset is too small to validate on: all of its images form one group.")
    if sides[0].all():
        raise InputError(_why_nothing_trains(dataset, plan))
    for in_val in sides:
        names = [
            [sample.name for sample, side in zip(pool, in_val, strict=True) if side == v] for v in (0, 1)
        ]
        plan.folds.append(Fold(train=names[0], val=names[1]))
    plan.notes += _class_notes(dataset, plan)
    return plan


def _why_nothing_trains(dataset: Dataset, plan: SplitPlan) -> str:
    if plan.left_out:
        return "every training image copies a validation or test image: add others, or change the splits"
    counts = " and ".join(f"{count} as {split}" for split, count in dataset.splits.items())
    return (
        f"no image is left to train on, because the dataset declares {counts}: "
        'register it with {"ignore_splits": true} to have it split afresh'
    )


def _without_copies(pool: list[Sample], held: list[Sample], side: str, plan: SplitPlan) -> list[Sample]:
    if not held or not pool:
        return pool
    both = pool + held
    left, right, scores = similar_pairs(both)
    roots = connect(len(both), left[scores == 1], right[scores == 1])
    resaved = left[are_copies(both, left, right, scores) & (left < len(pool)) & (right >= len(pool))]
    is_copy = np.isin(roots[: len(pool)], np.r_[roots[len(pool) :], roots[resaved]])
    if is_copy.any():
        plan.left_out += [sample.name for sample, copy in zip(pool, is_copy, strict=True) if copy]
        plan.notes.append(f"{is_copy.sum()} training images copy a {side} image and are left out.")
    kept = [sample for sample, copy in zip(pool, is_copy, strict=True) if not copy]
    held_groups = {sample.group for sample in held} - {""}
    if shared := sum(sample.group in held_groups for sample in kept):
        plan.notes.append(
            f"{shared} training images share a group with {side} images, as the splits are declared."
        )
    return kept


def _tabulate(pool: list[Sample]) -> tuple[Integers, NDArray[np.float64]]:
    """Each sample's group; and each group's share of all images, then of the images of each class."""
    _, groups = np.unique([sample.group or sample.name for sample in pool], return_inverse=True)
    counts: dict[int, NDArray[np.float64]] = defaultdict(lambda: np.zeros(groups.max() + 1))
    for sample, group in zip(pool, groups, strict=True):
        for column in (-1, *(sample.tags or sample.class_pixels)):
            counts[column][group] += 1
    table = np.stack([counts[column] for column in sorted(counts)], axis=1)
    return groups, table / table.sum(axis=0)


def _hold_out(pool: list[Sample], fraction: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Search for the groups that come closest to `fraction` of the images and of every class."""
    if not pool or not fraction:
        return np.zeros(len(pool), bool)
    groups, shares = _tabulate(pool)
    if len(shares) < 2:
        return np.zeros(len(pool), bool)
    most = max(0.5, fraction + 0.1) + 1e-9

    def cost(held: NDArray[np.float64]) -> NDArray[np.float64]:
        size, classes = held[..., 0], held[..., 1:]
        stripped, unseen = (classes > most).sum(axis=-1), (classes < 1e-9).sum(axis=-1)
        off_size = np.maximum(np.abs(size - fraction) - 0.5 / len(pool), 0) / fraction
        off_classes = np.abs(classes - fraction).sum(axis=-1) / max(1, classes.shape[-1])
        is_empty = (size < 1e-9) | (size > 1 - 1e-9)
        # Coarse steps leave many splits equally good, so that the seed has a choice.
        total: NDArray[np.float64] = (
            1e6 * is_empty
            + 100 * stripped
            + unseen
            + 10 * off_size**2
            + off_size
            + np.floor(off_classes * 20) / 20
        )
        return total

    results = []
    for _ in range(_RESTARTS):
        order = rng.permutation(len(shares))
        ordered = shares[order]
        chosen = np.cumsum(ordered[:, 0]) <= fraction + 1e-9
        for _ in range(_MOST_MOVES):
            held = ordered[chosen].sum(axis=0)
            inside, outside = np.flatnonzero(chosen)[:40], np.flatnonzero(~chosen)
            flips = cost(held + np.where(chosen[:, None], -ordered, ordered))
            outside = outside[np.argsort(flips[outside], kind="stable")[:100]]
            swaps = cost(held - ordered[inside, None] + ordered[outside])
            if min(flips.min(), swaps.min(initial=np.inf)) >= cost(held) - 1e-9:
                break
            if flips.min() <= swaps.min(initial=np.inf):
                chosen[flips.argmin()] ^= True
            else:
                leaving, joining = divmod(int(swaps.argmin()), len(outside))
                chosen[[inside[leaving], outside[joining]]] ^= True
        results.append((float(cost(ordered[chosen].sum(axis=0))), order[chosen]))
    return np.isin(groups, min(results, key=lambda result: result[0])[1])


def _k_folds(pool: list[Sample], folds: int, rng: np.random.Generator) -> list[NDArray[np.bool_]]:
    """Deal out the groups, the weightiest in any class first, each to the fold that lacks it most."""
    groups, shares = _tabulate(pool)
    if len(shares) < folds:
        raise InputError(
            f"{folds} folds need {folds} groups, but the {len(pool)} images form only {len(shares)}, as near "
            f"duplicates and declared groups stay together: ask for {len(shares)} folds or fewer"
        )
    weights = np.r_[max(1, shares.shape[1] - 1), np.ones(shares.shape[1] - 1)]
    held, fold_of = np.zeros((folds, shares.shape[1])), np.empty(len(shares), int)
    for dealt, group in enumerate(np.argsort(-shares.max(axis=1) * rng.uniform(0.7, 1, len(shares)))):
        fold_of[group] = dealt if dealt < folds else (held @ (weights * shares[group])).argmin()
        held[fold_of[group]] += shares[group]
    return [fold_of[groups] == fold for fold in range(folds)]


def _class_notes(dataset: Dataset, plan: SplitPlan) -> list[str]:
    present = {sample.name: sample.tags or list(sample.class_pixels) for sample in dataset.samples}
    notes = []
    for number, fold in enumerate(plan.folds):
        train, val = ({tag for name in names for tag in present[name]} for names in (fold.train, fold.val))
        where = f" in fold {number}" if len(plan.folds) > 1 else ""
        for side, lacking in (("training", val - train), ("validation", train - val if fold.val else set())):
            if names := [info.name for info in dataset.classes if info.id in lacking]:
                notes.append(f"No {side} image{where} shows {', '.join(names)}.")
    return notes
